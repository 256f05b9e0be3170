/* Threads and time, on POSIX. */
#define _GNU_SOURCE
#include "platform/platform.h"

#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t alarm_bell = PTHREAD_COND_INITIALIZER;
static void (*reset_in_child)(void);

int ps_cpu_count(void) {
#ifdef __linux__
    cpu_set_t allowed;
    if (sched_getaffinity(0, sizeof allowed, &allowed) == 0) return CPU_COUNT(&allowed);
#endif
    long online = sysconf(_SC_NPROCESSORS_ONLN);
    return online > 0 ? (int)online : 1;
}

int64_t ps_clock_ns(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (int64_t)now.tv_sec * 1000000000 + now.tv_nsec;
}

void ps_thread_yield(void) { sched_yield(); }

#ifdef __linux__
bool ps_is_main_thread(void) { return syscall(SYS_gettid) == getpid(); }
int ps_current_cpu(void) { return sched_getcpu(); }

void ps_thread_leave_cpu(int cpu) {
    cpu_set_t allowed;
    if (cpu < 0 || cpu != sched_getcpu() || sched_getaffinity(0, sizeof allowed, &allowed)) return;
    cpu_set_t others = allowed;
    CPU_CLR(cpu, &others);
    if (sched_setaffinity(0, sizeof others, &others) == 0)
        sched_setaffinity(0, sizeof allowed, &allowed);
}
#else
bool ps_is_main_thread(void) { return pthread_main_np(); }
int ps_current_cpu(void) { return -1; }
void ps_thread_leave_cpu(PS_UNUSED int cpu) {}
#endif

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
