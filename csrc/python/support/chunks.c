#include "python/support/chunks.h"

bool place_chunk(ps_frame *frame, const ps_tensor *chunk, const shape_argument *full,
                 const shape_argument *corner) {
    *frame = (ps_frame){chunk->ndim, full->ndim < 0 ? chunk->shape : full->dims, 0};
    if (full->ndim < 0) return true;
    ptrdiff_t size;
    bool ok = full->ndim == chunk->ndim && corner->ndim == chunk->ndim &&
              !ps_count_elements(full->dims, full->ndim, 2, &size);
    for (int axis = 0; ok && axis < full->ndim; axis++) {
        ok = corner->dims[axis] >= 0 && corner->dims[axis] <= full->dims[axis] - chunk->shape[axis];
        frame->origin = frame->origin * (uint64_t)full->dims[axis] + (uint64_t)corner->dims[axis];
    }
    return ok ||
           PyErr_Format(PyExc_ValueError, "the source does not have the shape that was declared");
}
