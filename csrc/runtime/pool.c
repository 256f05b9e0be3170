#include "runtime/pool.h"

/* Waking a worker costs the caller a few microseconds and the worker tens of them, while one that
 * is still spinning joins at once. So only large jobs, and streams of middling ones, wake any. */
enum {
    WORK_PER_THREAD = PS_SMALL_JOB / 2,
    WORK_WORTH_WAKING = 3 << 20,
    MAX_CHUNK = 1 << 20,
    WORK_BETWEEN_CLOCKS = 4 << 20,
    SPIN_NS = 100000,
    POLL_NS = 50000000,
};

/* A thread starts on its own share, which keeps its cache and its page faults to itself, and
 * then helps with the others'. A thread that never turns up therefore delays nothing. */
typedef struct {
    _Alignas(64) atomic_size_t next;
    size_t end;
} share;

typedef struct {
    ps_task *task;
    const void *context;
    size_t chunk, chunk_work;
    char *scratch;
    size_t scratch_bytes;
    share *shares;
    int n_threads;
    bool small; /* each share is one chunk, and every thread was awake */
    atomic_int n_joined;
    atomic_bool stopped;
} job;

static struct {
    _Alignas(64) atomic_uint generation; /* counts the jobs posted */
    _Atomic(job *) current;
    atomic_int n_inside; /* workers that may be looking at `current` */
    atomic_int n_asleep;
    atomic_int caller_cpu;
    /* Whoever sets `busy` owns the rest. Other callers work alone meanwhile. */
    _Alignas(64) atomic_bool busy;
    int n_workers;
    int64_t last_finish;
    share shares[PS_MAX_THREADS];
} pool;

static atomic_int thread_limit = 1;
static atomic_uint n_forks;
bool (*ps_should_stop)(void);

void ps_set_num_threads(int n) { atomic_store(&thread_limit, PS_MIN(n, PS_MAX_THREADS)); }
int ps_get_num_threads(void) { return atomic_load(&thread_limit); }

static ps_status stopped(void) { return ps_fail(PS_INTERRUPTED, "the job was interrupted"); }
ps_status ps_poll(void) { return ps_should_stop && ps_should_stop() ? stopped() : PS_OK; }

typedef struct {
    size_t work;
    int64_t due;
} poller;

static bool interrupted(poller *p, size_t work) {
    if (!ps_should_stop || (p->work += work) < WORK_BETWEEN_CLOCKS) return false;
    int64_t now = ps_clock_ns();
    p->work = 0;
    if (!p->due) p->due = now + POLL_NS;
    if (now < p->due) return false;
    p->due = 0;
    return ps_should_stop();
}

static void work_through(job *j, share *s, int thread, poller *p) {
    char *scratch = j->scratch ? j->scratch + (size_t)thread * j->scratch_bytes : NULL;
    const size_t end = s->end;
    for (size_t stop = 0; stop < end && !atomic_load_explicit(&j->stopped, memory_order_relaxed);) {
        size_t begin = atomic_fetch_add_explicit(&s->next, j->chunk, memory_order_relaxed);
        if (begin >= end) return;
        stop = PS_MIN(begin + j->chunk, end);
        ps_float_state saved = ps_float_enter();
        j->task(j->context, begin, stop, scratch);
        ps_float_leave(saved);
        if (thread == 0 && interrupted(p, j->chunk_work)) atomic_store(&j->stopped, true);
    }
}

/* Thread 0 is the caller. In a small job, every cache line that passes between cores shows in
 * the time, so a thread writes to another's share only if there is work in it. */
static void work_on(job *j, int thread) {
    poller p = {0};
    work_through(j, &j->shares[thread], thread, &p);
    for (int i = 1; i < j->n_threads && (thread == 0 || !j->small); i++) {
        share *s = &j->shares[(thread + i) % j->n_threads];
        if (atomic_load_explicit(&s->next, memory_order_relaxed) < s->end)
            work_through(j, s, thread, &p);
    }
}

static void *worker_main(PS_UNUSED void *unused) {
    for (int64_t sleep_at = 0;;) {
        /* In a virtual machine, Linux often wakes a thread on the CPU of its waker and leaves it
         * there, though others are idle. */
        ps_thread_leave_cpu(atomic_load(&pool.caller_cpu));
        unsigned seen = atomic_load(&pool.generation);
        atomic_fetch_add(&pool.n_inside, 1);
        job *j = atomic_load(&pool.current);
        int thread = j ? atomic_fetch_add(&j->n_joined, 1) : 0;
        bool wanted = !j || thread < j->n_threads;
        if (j && wanted) work_on(j, thread);
        atomic_fetch_sub(&pool.n_inside, 1);

        if (wanted) sleep_at = ps_clock_ns() + SPIN_NS;
        while (atomic_load(&pool.generation) == seen && ps_clock_ns() < sleep_at) ps_cpu_relax();
        if (atomic_load(&pool.generation) != seen && wanted) continue;
        atomic_fetch_add(&pool.n_asleep, 1);
        ps_thread_sleep(&pool.generation, seen);
        atomic_fetch_sub(&pool.n_asleep, 1);
    }
    return NULL;
}

static void forget_workers(void) {
    pool.n_workers = 0;
    atomic_store(&pool.current, NULL);
    atomic_store(&pool.n_inside, 0);
    atomic_store(&pool.n_asleep, 0);
    atomic_store(&pool.busy, false);
    atomic_fetch_add(&n_forks, 1);
}

/* Readies up to `wanted` workers for a job, and returns how many of them must be woken. */
static int recruit(int *wanted, size_t work) {
    static bool watching_forks;
    if (!watching_forks) watching_forks = ps_on_fork(forget_workers);
    bool worth_waking = work >= WORK_WORTH_WAKING || ps_clock_ns() - pool.last_finish < SPIN_NS / 2;
    while (worth_waking && watching_forks && pool.n_workers < *wanted &&
           ps_thread_start(worker_main))
        pool.n_workers++;
    int awake = pool.n_workers - atomic_load(&pool.n_asleep);
    *wanted = PS_MIN(*wanted, worth_waking ? pool.n_workers : awake);
    return worth_waking ? *wanted : 0;
}

static void run_with_workers(job *j, size_t n_items, size_t work) {
    const unsigned forks_before = atomic_load(&n_forks);
    const int cpu = ps_current_cpu();
    if (atomic_load(&pool.caller_cpu) != cpu) atomic_store(&pool.caller_cpu, cpu);
    int n_helpers = j->n_threads - 1, n_needed = recruit(&n_helpers, work);
    const int n_awake = pool.n_workers - atomic_load(&pool.n_asleep);
    j->n_threads = n_helpers + 1;
    j->shares = pool.shares;
    size_t each = n_items / (size_t)j->n_threads, extra = n_items % (size_t)j->n_threads;
    for (size_t i = 0, begin = 0; i < (size_t)j->n_threads; i++) {
        atomic_store_explicit(&j->shares[i].next, begin, memory_order_relaxed);
        j->shares[i].end = begin += each + (i < extra);
    }
    j->small = j->chunk >= each + (extra > 0) && n_helpers <= n_awake;
    if (n_helpers) {
        atomic_store(&pool.current, j);
        atomic_fetch_add(&pool.generation, 1);
        int missing = n_needed - (pool.n_workers - atomic_load(&pool.n_asleep));
        if (missing > 0) ps_thread_wake(missing);
    }
    work_on(j, 0);
    if (atomic_load(&n_forks) != forks_before) {
        /* A signal handler forked, and this is the child: the workers' chunks are lost. */
        atomic_store(&j->stopped, true);
        return;
    }
    atomic_store(&pool.current, NULL);
    for (unsigned spins = 0; atomic_load(&pool.n_inside); spins++)
        spins < 1000 ? ps_cpu_relax() : ps_thread_yield();
    pool.last_finish = ps_clock_ns();
    atomic_store(&pool.busy, false);
}

ps_status ps_parallel_for(size_t n_items, size_t work_per_item, size_t scratch_bytes, ps_task *task,
                          const void *context) {
    if (!n_items) return PS_OK;
    work_per_item = PS_MAX(work_per_item, 1);
    size_t work = n_items < SIZE_MAX / work_per_item ? n_items * work_per_item : SIZE_MAX;
    size_t n_threads =
        PS_MIN(PS_MIN(work / WORK_PER_THREAD, n_items), (size_t)ps_get_num_threads());
    n_threads = PS_MAX(n_threads, 1);
    /* A small share is one chunk: moving part of it to another core's cache would cost more than
     * the help is worth. */
    const size_t chunk =
        PS_MIN((n_items - 1) / n_threads + 1, PS_MAX(MAX_CHUNK / work_per_item, 1));

    share all = {.end = n_items};
    job j = {.task = task,
             .context = context,
             .chunk = chunk,
             .chunk_work = chunk * work_per_item,
             .scratch_bytes = (scratch_bytes + 63) / 64 * 64,
             .shares = &all,
             .n_threads = (int)n_threads,
             .n_joined = 1};
    if (scratch_bytes && !(j.scratch = ps_alloc_or_fail(n_threads * j.scratch_bytes)))
        return PS_MEMORY_ERROR;
    if (n_threads > 1 && !atomic_exchange(&pool.busy, true)) {
        run_with_workers(&j, n_items, work);
    } else {
        j.n_threads = 1;
        work_on(&j, 0);
    }
    ps_free(j.scratch);
    return atomic_load(&j.stopped) ? stopped() : PS_OK;
}
