#include "layout/dlpack.h"

static const ps_dtype *find_dtype(const dl_tensor *t) {
    for (const ps_dtype *type = ps_dtypes; type < ps_dtypes + PS_N_DTYPES; type++)
        if (type->dlpack_code == t->code && type->bits == t->bits)
            return t->lanes == 1 || t->lanes * t->bits == 8 ? type : NULL;
    return NULL;
}

ps_status ps_view_dlpack_as(ps_tensor *view, ptrdiff_t *dims, const dl_tensor *t,
                            const ps_dtype *type) {
    *view = (ps_tensor){(char *)((uintptr_t)t->data + t->byte_offset), type, t->ndim, .shape = dims,
                        dims + t->ndim};
    for (int axis = 0; axis < t->ndim; axis++) view->shape[axis] = t->shape[axis];
    PS_TRY(ps_count_elements(view->shape, view->ndim, type->itemsize * t->lanes, &view->size));
    if (!t->strides) ps_row_major_strides(view->shape, view->ndim, type->itemsize, view->strides);
    for (int axis = 0; t->strides && axis < t->ndim; axis++)
        if (ps_multiply_overflows(t->strides[axis], type->itemsize, &view->strides[axis]))
            return ps_fail(PS_VALUE_ERROR, "the tensor's strides overflow");
    return ps_check_reach(view);
}

ps_status ps_view_dlpack(ps_tensor *view, ptrdiff_t *dims, const dl_tensor *t) {
    const ps_dtype *type = find_dtype(t);
    if (!type)
        return ps_fail(PS_TYPE_ERROR, "unknown DLPack type: code %d, %d bits, %d lanes", t->code,
                       t->bits, t->lanes);
    PS_TRY(ps_require_available(type));
    if (t->device_type != DL_CPU && t->device_type != DL_CUDA_HOST &&
        t->device_type != DL_ROCM_HOST)
        return ps_fail(PS_VALUE_ERROR, "the DLPack tensor is on device type %d, not the CPU",
                       t->device_type);
    if (t->ndim < 0 || t->ndim > PS_MAX_RANK || (t->ndim && !t->shape))
        return ps_fail(PS_VALUE_ERROR,
                       "the DLPack tensor has no shape, or a rank (%d) past the limit of %d",
                       t->ndim, PS_MAX_RANK);
    PS_TRY(ps_view_dlpack_as(view, dims, t, type));
    if (!t->data && view->size) return ps_fail(PS_VALUE_ERROR, "the DLPack tensor has no data");
    return PS_OK;
}
