/* DLPack's description of a tensor, which version 1 of that standard fixes, and its view. */
#ifndef PS_DLPACK_H
#define PS_DLPACK_H

#include "layout/tensor.h"

enum { DL_CPU = 1, DL_CUDA_HOST = 3, DL_ROCM_HOST = 11 };

typedef struct {
    void *data;
    int32_t device_type, device_id;
    int32_t ndim;
    uint8_t code, bits;
    uint16_t lanes;
    int64_t *shape, *strides; /* strides count elements; NULL is row-major */
    uint64_t byte_offset;
} dl_tensor;

/* Checks `t`. The view's shape and strides go in `dims`, which has room for 2 * PS_MAX_RANK. */
ps_status ps_view_dlpack(ps_tensor *view, ptrdiff_t *dims, const dl_tensor *t);
/* The same from its address, shape and strides alone, where the rank is known to be valid. */
ps_status ps_view_dlpack_as(ps_tensor *view, ptrdiff_t *dims, const dl_tensor *t,
                            const ps_dtype *type);

#endif
