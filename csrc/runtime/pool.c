#include "runtime/pool.h"

/* Waking a worker costs the caller a few microseconds and the worker tens of them, while one that
 * is still spinning joins at once. So only large jobs, and streams of middling ones, wake any. */
enum {
    WORK_PER_THREAD = PS_SMALL_JOB / 2,
    WORK_WORTH_WAKING = 3 << 20,
    MAX_CHUNK = 1 << 20,
    MAX_SMALL_SHARE = 3 << 19, /* moving part of one to another cache costs more than it saves */
    CONTEXT_BYTES = 448,       /* how much of a task's context a worker prefetches */
    WORK_BETWEEN_CLOCKS = 4 << 20,
    SPIN_NS = 100000,
    POLL_NS = 50000000,
};

/* Workers enter a job through one word, the door. It counts those who are inside, and above that,
 * those who have come since it opened. */
enum { INSIDE = 1, CLOSED = 1 << 15, ARRIVED = 1 << 16 };

/* The caller starts before the workers, and cores differ in speed. So its share of a small job is
 * larger or smaller than theirs, by a number of steps that follows who has been finishing last.
 * Each step moves data between caches, and so takes several votes. */
enum { STEPS_PER_SHARE = 32, MAX_STEPS = 14, VOTES_PER_STEP = 12 };

/* A thread starts on its own share, which keeps its cache and its page faults to itself, and
 * then helps with the others'. A thread that never turns up therefore delays nothing. */
typedef struct {
    _Alignas(64) atomic_size_t next;
    size_t end;
} share;

typedef struct {
    ps_task *task;
    const void *context;
    size_t n_items, n_callers_items;
    size_t chunk, chunk_work;
    char *scratch;
    size_t scratch_bytes;
    share *shares;
    int n_threads;
    bool small; /* every thread was awake, and does its share in one go */
    atomic_bool stopped;
} job;

static struct {
    _Alignas(64) atomic_uint generation; /* counts the jobs posted */
    atomic_uint door;
    _Atomic(job *) current;
    _Atomic(const void *) current_context;
    _Alignas(64) atomic_int n_asleep;
    atomic_int caller_cpu;
    /* Whoever sets `busy` owns the rest. Other callers work alone meanwhile. */
    _Alignas(64) atomic_bool busy;
    int n_workers;
    int64_t last_finish;
    int steps, votes;
    share shares[PS_MAX_THREADS];
} pool = {.door = CLOSED};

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

/* Thread 0 is the caller. */
static size_t start_of_share(const job *j, int thread) {
    if (thread == 0) return 0;
    if (thread == j->n_threads) return j->n_items;
    const size_t rest = j->n_items - j->n_callers_items, n_workers = (size_t)j->n_threads - 1;
    const size_t before = (size_t)thread - 1;
    return j->n_callers_items + rest / n_workers * before + PS_MIN(before, rest % n_workers);
}

static void do_items(const job *j, size_t begin, size_t end, int thread) {
    if (begin == end) return;
    ps_float_state saved = ps_float_enter();
    j->task(j->context, begin, end,
            j->scratch ? j->scratch + (size_t)thread * j->scratch_bytes : NULL);
    ps_float_leave(saved);
}

static void work_through(job *j, share *s, int thread, poller *p) {
    while (atomic_load_explicit(&s->next, memory_order_relaxed) < s->end &&
           !atomic_load_explicit(&j->stopped, memory_order_relaxed)) {
        size_t begin = atomic_fetch_add_explicit(&s->next, j->chunk, memory_order_relaxed);
        if (begin >= s->end) return;
        do_items(j, begin, PS_MIN(begin + j->chunk, s->end), thread);
        if (thread == 0 && interrupted(p, j->chunk_work)) atomic_store(&j->stopped, true);
    }
}

/* In a small job, every cache line that passes between cores shows in the time. So there a thread's
 * number alone gives it its items. */
static void work_on(job *j, int thread) {
    if (j->small) {
        do_items(j, start_of_share(j, thread), start_of_share(j, thread + 1), thread);
        return;
    }
    poller p = {0};
    for (int i = 0; i < j->n_threads; i++)
        work_through(j, &j->shares[(thread + i) % j->n_threads], thread, &p);
}

static void prefetch(const void *start, size_t n_bytes) {
    for (size_t at = 0; at < n_bytes + 64; at += 64)
        PS_PREFETCH((const void *)((uintptr_t)start + at));
}

void ps_prefetch_context(const void *context) {
    if (context) prefetch(context, CONTEXT_BYTES);
}

/* Helps with the current job, if there is one. Returns false if it has all the threads it wants. */
static bool visit(void) {
    prefetch(atomic_load_explicit(&pool.current, memory_order_relaxed), sizeof(job));
    ps_prefetch_context(atomic_load_explicit(&pool.current_context, memory_order_relaxed));
    const unsigned door = atomic_fetch_add(&pool.door, ARRIVED + INSIDE);
    const int thread = 1 + (int)(door / ARRIVED);
    job *j = door & CLOSED ? NULL : atomic_load_explicit(&pool.current, memory_order_relaxed);
    const bool wanted = !j || thread < j->n_threads;
    if (j && wanted) work_on(j, thread);
    atomic_fetch_sub(&pool.door, INSIDE);
    return wanted;
}

static void *worker_main(PS_UNUSED void *unused) {
    for (int64_t sleep_at = 0;;) {
        /* In a virtual machine, Linux often wakes a thread on the CPU of its waker and leaves it
         * there, though others are idle. */
        ps_thread_leave_cpu(atomic_load(&pool.caller_cpu));
        const unsigned seen = atomic_load(&pool.generation);
        const bool wanted = visit();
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
    atomic_store(&pool.door, CLOSED);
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

static void share_out(job *j) {
    const size_t even = j->n_items / (size_t)j->n_threads;
    j->n_callers_items = even;
    if (j->small) {
        j->n_callers_items += (size_t)((ptrdiff_t)even * pool.steps / STEPS_PER_SHARE);
        return;
    }
    j->shares = pool.shares;
    for (int i = 0; i < j->n_threads; i++) {
        atomic_store_explicit(&j->shares[i].next, start_of_share(j, i), memory_order_relaxed);
        j->shares[i].end = start_of_share(j, i + 1);
    }
}

static void rebalance(bool caller_was_first) {
    pool.votes += caller_was_first ? 1 : -1;
    pool.steps = PS_MAX(PS_MIN(pool.steps + pool.votes / VOTES_PER_STEP, MAX_STEPS), -MAX_STEPS);
    pool.votes %= VOTES_PER_STEP;
}

static void post(job *j) {
    atomic_store_explicit(&pool.current, j, memory_order_relaxed);
    atomic_store_explicit(&pool.current_context, j->context, memory_order_relaxed);
    atomic_fetch_and(&pool.door, CLOSED - 1);
    atomic_fetch_add(&pool.generation, 1);
}

/* Closes the door, does the shares that nobody came for, and waits for those who did come. */
static void finish(job *j) {
    const unsigned door = atomic_fetch_or(&pool.door, CLOSED);
    const int n_present = 1 + (int)(door / ARRIVED);
    if (j->small && n_present < j->n_threads)
        do_items(j, start_of_share(j, n_present), j->n_items, 0);
    else if (j->small)
        rebalance(door % CLOSED);
    for (unsigned spins = 0, now = door; now % CLOSED; spins++, now = atomic_load(&pool.door))
        spins < 1000 ? ps_cpu_relax() : ps_thread_yield();
}

static void run_with_workers(job *j, size_t work) {
    const unsigned forks_before = atomic_load(&n_forks);
    const int cpu = ps_current_cpu();
    if (atomic_load(&pool.caller_cpu) != cpu) atomic_store(&pool.caller_cpu, cpu);
    int n_helpers = j->n_threads - 1, n_needed = recruit(&n_helpers, work);
    const int n_awake = pool.n_workers - atomic_load(&pool.n_asleep);
    j->n_threads = n_helpers + 1;
    j->small = n_helpers && n_helpers <= n_awake && work / (size_t)j->n_threads <= MAX_SMALL_SHARE;
    share_out(j);
    if (n_helpers) {
        post(j);
        int missing = n_needed - (pool.n_workers - atomic_load(&pool.n_asleep));
        if (missing > 0) ps_thread_wake(missing);
    }
    work_on(j, 0);
    if (atomic_load(&n_forks) != forks_before) {
        /* A signal handler forked, and this is the child: the workers' chunks are lost. */
        atomic_store(&j->stopped, true);
        return;
    }
    if (n_helpers) finish(j);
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
    const size_t chunk =
        PS_MIN((n_items - 1) / n_threads + 1, PS_MAX(MAX_CHUNK / work_per_item, 1));

    share all = {.end = n_items};
    job j = {.task = task,
             .context = context,
             .n_items = n_items,
             .chunk = chunk,
             .chunk_work = chunk * work_per_item,
             .scratch_bytes = ps_whole_lines(scratch_bytes),
             .shares = &all,
             .n_threads = (int)n_threads};
    if (scratch_bytes && !(j.scratch = ps_alloc_or_fail(n_threads * j.scratch_bytes)))
        return PS_MEMORY_ERROR;
    if (n_threads > 1 && !atomic_exchange(&pool.busy, true)) {
        run_with_workers(&j, work);
    } else {
        j.n_threads = 1;
        work_on(&j, 0);
    }
    ps_free(j.scratch);
    return atomic_load(&j.stopped) ? stopped() : PS_OK;
}
