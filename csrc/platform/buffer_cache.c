#include "platform/buffer_cache.h"

#include "platform/system.h"

#include <stdlib.h>
#include <string.h>

enum { MAX_BUFFERS = 8, KEEP_NS = 500000000 };

static struct {
    struct {
        ps_buffer buffer;
        int64_t expiry;
    } entries[MAX_BUFFERS]; /* the oldest first */
    int count;
    size_t n_bytes, limit;
    bool has_sweeper;
} cache = {.limit = PS_DEFAULT_CACHE_BYTES};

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
    ps_lock_cache();
    while (cache.count) {
        const int64_t left = cache.entries[0].expiry - ps_clock_ns();
        if (left <= 0) {
            free(remove_entry(0));
            continue;
        }
        ps_unlock_cache();
        ps_sleep_ns(left);
        ps_lock_cache();
    }
    cache.has_sweeper = false;
    ps_unlock_cache();
    return NULL;
}

void ps_cache_forget(void) {
    shrink_to(0);
    cache.has_sweeper = false;
}

char *ps_cache_take(size_t size) {
    ps_lock_cache();
    int at = cache.count - 1; /* the newest is the likeliest to be in the processor's caches */
    while (at >= 0 && cache.entries[at].buffer.size != size) at--;
    char *base = at >= 0 ? remove_entry(at) : NULL;
    if (!base) shrink_to(cache.n_bytes - PS_MIN(cache.n_bytes, size));
    ps_unlock_cache();
    return base;
}

bool ps_cache_keep(ps_buffer buffer) {
    bool kept = ps_lock_cache() && buffer.size <= cache.limit;
    if (kept && !cache.has_sweeper) kept = cache.has_sweeper = ps_thread_start(sweep);
    if (kept) {
        shrink_to(cache.limit - buffer.size);
        if (cache.count == MAX_BUFFERS) free(remove_entry(0));
        PS_FORBID(buffer.base, buffer.size);
        cache.entries[cache.count].buffer = buffer;
        cache.entries[cache.count++].expiry = ps_clock_ns() + KEEP_NS;
        cache.n_bytes += buffer.size;
    }
    ps_unlock_cache();
    return kept;
}

void ps_set_cache_limit(size_t n_bytes) {
    ps_lock_cache();
    shrink_to(cache.limit = n_bytes);
    ps_unlock_cache();
}
