/* Writes a large target with streaming stores, which go straight to memory and so need not read the
 * lines that they replace. */
#ifndef PS_STREAM_H
#define PS_STREAM_H

#include "layout/loops.h"
#include "layout/walk.h"

/* Streaming pays from PS_BEYOND_CACHES_BYTES on. A detour through a buffer pays only from this many
 * bytes, read and written in all, unless the job's accesses are scattered. */
enum { PS_DETOUR_FROM_BYTES = 40 << 20 };

/* Whether a job from `src` to `dst` is that large, and suits streaming. Then `dst` is row-major.
 * Other threads may not see what was streamed until ps_active.finish_streaming. */
bool ps_should_stream(const ps_tensor *dst, const ps_tensor *src, ptrdiff_t least_bytes);

/* As `run`, but through a small buffer. `log2_size` is as in ps_plan. */
void ps_stream_run(ps_run *run, const void *context, char *dst, const char *src, size_t n,
                   uint64_t index, const int log2_size[2]);

/* Copies the box `finished` to its target. The reads of memory would pause meanwhile, so it also
 * prefetches the source of the box `next`. Both sets of loops are used up. */
void ps_stream_box(ps_loops *finished, ptrdiff_t itemsize, ps_loops *next, ptrdiff_t next_itemsize);

#endif
