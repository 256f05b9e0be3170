/* What Linux and macOS share. */
#define _DEFAULT_SOURCE
#include "platform/buffer_cache.h"
#include "platform/system.h"

#ifndef _WIN32

#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

/* ---- Memory ---- */

char *ps_start_of_page(const void *address) {
    return (char *)address - (uintptr_t)address % (size_t)sysconf(_SC_PAGESIZE);
}

bool ps_is_resident(const void *address) {
    unsigned char state = 0;
    mincore(ps_start_of_page(address), 1, (void *)&state); /* macOS takes a plain char */
    return state & 1;
}

char *ps_map_file(int descriptor, size_t n_bytes) {
    void *start = mmap(NULL, n_bytes, PROT_READ, MAP_PRIVATE, descriptor, 0);
    return start == MAP_FAILED ? NULL : start;
}

void ps_unmap_file(char *start, size_t n_bytes) { munmap(start, n_bytes); }

/* Linux drops the pages at once. macOS makes them the first to go when memory runs short. */
void ps_release_pages(const char *start, size_t n_bytes) {
    char *first = ps_start_of_page(start);
    madvise(first, n_bytes + (size_t)(start - first), MADV_DONTNEED);
}

/* ---- Time ---- */

enum { SECOND = 1000000000 };

int64_t ps_clock_ns(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (int64_t)now.tv_sec * SECOND + now.tv_nsec;
}

void ps_sleep_ns(int64_t duration) {
    nanosleep(&(struct timespec){.tv_sec = duration / SECOND, .tv_nsec = duration % SECOND}, NULL);
}

/* ---- Threads ---- */

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t alarm_bell = PTHREAD_COND_INITIALIZER;
static void (*reset_in_child)(void);

void ps_thread_yield(void) { sched_yield(); }

/* These systems know their main thread, also in the child of a fork. */
void ps_mark_main_thread(void) {}

bool ps_thread_start(void *(*main)(void *)) {
    if (PS_INJECTED_FAULT()) return false;
    sigset_t blocked, saved;
    sigfillset(&blocked);
    /* A fault in mapped memory should still reach Python's faulthandler. */
    sigdelset(&blocked, SIGSEGV);
    sigdelset(&blocked, SIGBUS);
    pthread_sigmask(SIG_SETMASK, &blocked, &saved);
    pthread_t thread;
    bool started = pthread_create(&thread, NULL, main, NULL) == 0;
    pthread_sigmask(SIG_SETMASK, &saved, NULL);
    if (started) pthread_detach(thread);
    return started;
}

void ps_thread_sleep(const atomic_uint *word, unsigned seen) {
    pthread_mutex_lock(&lock);
    if (atomic_load(word) == seen) pthread_cond_wait(&alarm_bell, &lock);
    pthread_mutex_unlock(&lock);
}

void ps_thread_wake(int n_threads) {
    /* Passing through the lock waits out a thread that is between its check and its sleep. */
    pthread_mutex_lock(&lock);
    pthread_mutex_unlock(&lock);
    while (n_threads-- > 0) pthread_cond_signal(&alarm_bell);
}

/* The child has none of the threads that held the lock or waited. */
static void after_fork(void) {
    lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    alarm_bell = (pthread_cond_t)PTHREAD_COND_INITIALIZER;
    reset_in_child();
}

bool ps_on_fork(void (*reset)(void)) {
    reset_in_child = reset;
    return pthread_atfork(NULL, NULL, after_fork) == 0;
}

/* ---- The buffer cache's lock ---- */

static pthread_mutex_t cache_lock = PTHREAD_MUTEX_INITIALIZER;
static bool cache_watches_forks;

static void hold_cache(void) { pthread_mutex_lock(&cache_lock); }
void ps_unlock_cache(void) { pthread_mutex_unlock(&cache_lock); }

static void empty_cache_in_child(void) {
    ps_cache_forget();
    ps_unlock_cache();
}

static void watch_forks(void) {
    cache_watches_forks = pthread_atfork(hold_cache, ps_unlock_cache, empty_cache_in_child) == 0;
}

bool ps_lock_cache(void) {
    /* This comes first, so that no fork can find the lock held before it is watched. */
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, watch_forks);
    hold_cache();
    return cache_watches_forks;
}

#endif
