/* Writes a large target with streaming stores, which go straight to memory and so need not read the
 * lines that they replace. */
#ifndef PS_STREAM_H
#define PS_STREAM_H

#include "layout/loops.h"

/* Whether they pay for a job from `src` to `dst`. Then `dst` is row-major.
 *
 * `eager` is for a kernel that streams by itself, and for a job whose accesses are scattered. In
 * any other, the detour through a buffer pays only if writing is most of the work. */
bool ps_should_stream(const ps_tensor *dst, const ps_tensor *src, bool eager);

/* Copies the box `finished` to its target. The reads of memory would pause meanwhile, so it also
 * prefetches the source of the box `next`. Both sets of loops are used up.
 * Other threads may not see the target until ps_active.finish_streaming. */
void ps_stream_box(ps_loops *finished, ptrdiff_t itemsize, ps_loops *next, ptrdiff_t next_itemsize);

#endif
