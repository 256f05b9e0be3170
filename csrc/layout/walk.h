/* Runs a function over contiguous runs of a tensor in any layout, in parallel. */
#ifndef PS_WALK_H
#define PS_WALK_H

#include "layout/plan.h"

/* Turns `n` contiguous elements into as many. `index` is the first one's, given a frame. */
typedef void ps_run(const void *context, char *dst, const char *src, size_t n, uint64_t index);

/* `dst` and `frame` are as for ps_plan_init. With no `run`, the elements are copied as they are.
 * The tensors have one shape and do not overlap. `work` is per element; see pool.h. */
ps_status ps_walk(const ps_tensor *dst, const ps_tensor *src, const ps_frame *frame, size_t work,
                  ps_run *run, const void *context);

#endif
