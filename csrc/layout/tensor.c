#include "layout/tensor.h"

#include "runtime/pool.h"

#include <stdlib.h>

ps_status ps_count_elements(const ptrdiff_t *shape, int ndim, int itemsize, ptrdiff_t *size) {
    ptrdiff_t n_bytes = itemsize, count = 1;
    for (int axis = 0; axis < ndim; axis++) {
        if (shape[axis] < 0)
            return ps_fail(PS_VALUE_ERROR, "shape %s has a negative dimension",
                           ps_tuple_label(shape, ndim).text);
        if (ps_multiply_overflows(n_bytes, PS_MAX(shape[axis], 1), &n_bytes))
            return ps_fail(PS_VALUE_ERROR, "the size of shape %s overflows",
                           ps_tuple_label(shape, ndim).text);
        count *= shape[axis];
    }
    *size = count;
    return PS_OK;
}

ps_tensor ps_row_major_like(const ps_tensor *like, const ps_dtype *dtype, void *data,
                            ptrdiff_t *strides) {
    ps_row_major_strides(like->shape, like->ndim, dtype->itemsize, strides);
    return (ps_tensor){data, dtype, like->ndim, .size = like->size, like->shape, strides};
}

static bool is_dense(const ps_tensor *t, int fastest, int step) {
    ptrdiff_t expected = t->dtype->itemsize;
    for (int i = 0, axis = fastest; t->size && i < t->ndim; i++, axis += step) {
        if (t->shape[axis] != 1 && t->strides[axis] != expected) return false;
        expected *= t->shape[axis];
    }
    return true;
}

bool ps_is_row_major(const ps_tensor *t) { return is_dense(t, t->ndim - 1, -1); }
bool ps_is_column_major(const ps_tensor *t) { return is_dense(t, 0, 1); }

bool ps_same_shape(const ps_tensor *a, const ps_tensor *b) {
    if (a->ndim != b->ndim) return false;
    for (int axis = 0; axis < a->ndim; axis++)
        if (a->shape[axis] != b->shape[axis]) return false;
    return true;
}

ps_status ps_check_reach(const ps_tensor *t) {
    ptrdiff_t total = t->dtype->itemsize, reach;
    for (int axis = 0; t->size && axis < t->ndim; axis++)
        if (ps_multiply_overflows(t->strides[axis], t->shape[axis] - 1, &reach) ||
            reach == PTRDIFF_MIN || ps_add_overflows(total, llabs(reach), &total))
            return ps_fail(PS_VALUE_ERROR, "strides %s overflow the address space",
                           ps_tuple_label(t->strides, t->ndim).text);
    return PS_OK;
}

typedef struct {
    uintptr_t begin, end;
} address_range;

static address_range range_of(const ps_tensor *t) {
    address_range range = {(uintptr_t)t->data, (uintptr_t)t->data + (uintptr_t)t->dtype->itemsize};
    for (int axis = 0; axis < t->ndim; axis++) {
        uintptr_t reach = (uintptr_t)t->strides[axis] * (uintptr_t)(t->shape[axis] - 1);
        *(t->strides[axis] < 0 ? &range.begin : &range.end) += reach;
    }
    return range;
}

bool ps_may_overlap(const ps_tensor *a, const ps_tensor *b) {
    if (!a->size || !b->size) return false;
    address_range x = range_of(a), y = range_of(b);
    return x.begin < y.end && y.begin < x.end;
}

/* Whether each axis steps over all that the axes with shorter strides cover. */
static bool axes_nest(const ps_tensor *t) {
    for (int a = 0; a < t->ndim; a++) {
        if (t->shape[a] < 2) continue;
        ptrdiff_t stride = llabs(t->strides[a]), covered = t->dtype->itemsize;
        for (int b = 0; b < t->ndim; b++)
            if (b != a && t->shape[b] > 1 && llabs(t->strides[b]) <= stride)
                covered += llabs(t->strides[b]) * (t->shape[b] - 1);
        if (stride < covered) return false;
    }
    return true;
}

ps_status ps_check_distinct_elements(const ps_tensor *t) {
    if (t->size < 2 || axes_nest(t)) return PS_OK;
    /* Interleaved axes may still miss each other: mark every byte to find out. */
    address_range range = range_of(t);
    size_t span = range.end - range.begin, itemsize = (size_t)t->dtype->itemsize;
    bool shared = span / itemsize < (size_t)t->size;
    if (!shared) {
        uint8_t *seen = ps_alloc_or_fail(span / 8 + 1);
        if (!seen) return PS_MEMORY_ERROR;
        memset(seen, 0, span / 8 + 1);
        ps_status status = PS_OK;
        for (uint64_t index = 0; !shared && !status && index < (uint64_t)t->size; index++) {
            status = ps_poll_at(index, 1);
            size_t first = (uintptr_t)ps_element_at(t, index) - range.begin;
            for (size_t byte = first; byte < first + itemsize; byte++) {
                shared |= seen[byte / 8] >> byte % 8 & 1;
                seen[byte / 8] |= (uint8_t)(1 << byte % 8);
            }
        }
        ps_free(seen);
        PS_TRY(status);
    }
    if (!shared) return PS_OK;
    return ps_fail(PS_VALUE_ERROR, "the target overlaps itself: shape %s has strides %s",
                   ps_tuple_label(t->shape, t->ndim).text,
                   ps_tuple_label(t->strides, t->ndim).text);
}

void ps_unravel(const ptrdiff_t *shape, int ndim, uint64_t index, ptrdiff_t *position) {
    for (int axis = ndim - 1; axis >= 0; axis--) {
        position[axis] = (ptrdiff_t)(index % (uint64_t)shape[axis]);
        index /= (uint64_t)shape[axis];
    }
}

char *ps_element_at(const ps_tensor *t, uint64_t index) {
    ptrdiff_t position[PS_MAX_RANK], offset = 0;
    ps_unravel(t->shape, t->ndim, index, position);
    for (int axis = 0; axis < t->ndim; axis++) offset += position[axis] * t->strides[axis];
    return t->data + offset;
}

void ps_copy_element(const ps_tensor *t, char *dst, const char *src) {
    const ps_dtype *type = t->dtype;
    if (!t->swapped && type->log2_size < 4) {
        ps_store_bits(dst, type->log2_size, ps_load_bits(src, type->log2_size));
        return;
    }
    int flip = t->swapped ? type->part->itemsize - 1 : 0;
    for (int i = 0; i < type->itemsize; i++) dst[i] = src[i ^ flip];
}

ps_status ps_item(const ps_tensor *t, ps_scalar *value) {
    PS_TRY(ps_require_one_element(t->size));
    char element[16];
    ps_copy_element(t, element, t->data);
    *value = ps_load_scalar(t->dtype, element);
    return PS_OK;
}
