#define _DEFAULT_SOURCE
#include "platform/buffer_cache.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { MAX_BUFFERS = 8, KEEP_NS = 500000000 };

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;

static struct {
    struct {
        ps_buffer buffer;
        int64_t expiry;
    } entries[MAX_BUFFERS]; /* the oldest first */
    int count;
    size_t n_bytes, limit;
    bool has_sweeper, watches_forks;
} cache = {.limit = PS_DEFAULT_CACHE_BYTES};

static void lock(void) { pthread_mutex_lock(&mutex); }
static void unlock(void) { pthread_mutex_unlock(&mutex); }

static char *remove_entry(int at) {
    const ps_buffer buffer = cache.entries[at].buffer;
    memmove(cache.entries + at, cache.entries + at + 1,
            (size_t)(--cache.count - at) * sizeof *cache.entries);
    cache.n_bytes -= buffer.size;
    return buffer.base;
}

static void shrink_to(size_t n_bytes) {
    while (cache.n_bytes > n_bytes) free(remove_entry(0));
}

/* A thread that frees each buffer when its time is up, and ends with the last. */
static void *sweep(PS_UNUSED void *unused) {
    lock();
    while (cache.count) {
        const int64_t left = cache.entries[0].expiry - ps_clock_ns();
        if (left <= 0) {
            free(remove_entry(0));
            continue;
        }
        unlock();
        nanosleep(&(struct timespec){left / 1000000000, left % 1000000000}, NULL);
        lock();
    }
    cache.has_sweeper = false;
    unlock();
    return NULL;
}

/* A forked child has no sweeper, and shares the buffers' pages with its parent. */
static void empty_in_child(void) {
    shrink_to(0);
    cache.has_sweeper = false;
    unlock();
}

static void watch_forks(void) {
    cache.watches_forks = pthread_atfork(lock, unlock, empty_in_child) == 0;
}

/* Every use starts here, so that no fork can find the mutex held before it is watched. */
static void enter(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, watch_forks);
    lock();
}

char *ps_cache_take(size_t size) {
    enter();
    int at = cache.count - 1; /* the newest is the likeliest to be in the processor's caches */
    while (at >= 0 && cache.entries[at].buffer.size != size) at--;
    char *base = at >= 0 ? remove_entry(at) : NULL;
    if (!base) shrink_to(cache.n_bytes - PS_MIN(cache.n_bytes, size));
    unlock();
    return base;
}

bool ps_cache_keep(ps_buffer buffer) {
    enter();
    bool kept = cache.watches_forks && buffer.size <= cache.limit;
    if (kept && !cache.has_sweeper) kept = cache.has_sweeper = ps_thread_start(sweep);
    if (kept) {
        shrink_to(cache.limit - buffer.size);
        if (cache.count == MAX_BUFFERS) free(remove_entry(0));
        PS_FORBID(buffer.base, buffer.size);
        cache.entries[cache.count].buffer = buffer;
        cache.entries[cache.count++].expiry = ps_clock_ns() + KEEP_NS;
        cache.n_bytes += buffer.size;
    }
    unlock();
    return kept;
}

void ps_set_cache_limit(size_t n_bytes) {
    enter();
    shrink_to(cache.limit = n_bytes);
    unlock();
}
