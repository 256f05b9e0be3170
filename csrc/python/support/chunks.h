/* A tensor that is one chunk of a larger array, as Dask's are. */
#ifndef PS_PYTHON_SUPPORT_CHUNKS_H
#define PS_PYTHON_SUPPORT_CHUNKS_H

#include "python/support/arguments.h"
#include "layout/plan.h"

/* Places `chunk` at `corner` in the `full` shape, which `frame` then points to. If that shape's
 * rank is negative, the chunk is all there is. Raises ValueError if the chunk does not fit. */
bool place_chunk(ps_frame *frame, const ps_tensor *chunk, const shape_argument *full,
                 const shape_argument *corner);

#endif
