/* Worker threads behind one parallel-for. */
#ifndef PS_POOL_H
#define PS_POOL_H

#include "runtime/status.h"

enum { PS_MAX_THREADS = 256 };

/* Does items [begin, end), between ps_float_enter and ps_float_leave. `scratch` is its thread's. */
typedef void ps_task(const void *context, size_t begin, size_t end, char *scratch);

/* Work is measured in bytes copied within the cache, of which a nanosecond does about 50.
 * A job with less work than this never leaves the calling thread. */
enum { PS_SMALL_JOB = 384 << 10 };

/* Runs `task` over all items, on as many threads as pay off. If it runs out of memory, nothing
 * has been run. Any thread may call it at any time. */
ps_status ps_parallel_for(size_t n_items, size_t work_per_item, size_t scratch_bytes, ps_task *task,
                          const void *context);

/* A task's context is in the caller's cache, and lines that are asked for together cost a worker a
 * single wait. The pool asks for the start of the context, and a task may for what that points to.
 */
void ps_prefetch_context(const void *context);

void ps_set_num_threads(int n);
int ps_get_num_threads(void);

/* If set, a long job asks this about 20 times a second, on the thread that started the job, and
 * ends with PS_INTERRUPTED on true. */
extern bool (*ps_should_stop)(void);

/* Asks it now, for long work that does not go through ps_parallel_for. */
ps_status ps_poll(void);

/* The same, now and then, in a loop that is `done` slow steps along and about to take `n` more. */
PS_INLINE ps_status ps_poll_at(size_t done, size_t n) {
    return (done + n) >> 18 != done >> 18 ? ps_poll() : PS_OK;
}

#endif
