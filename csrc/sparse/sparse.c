/* Reading and checking the entries. */
#include "sparse/entries.h"

#include "kernels/kernels.h"
#include "number/sum.h"
#include "runtime/pool.h"

#include <inttypes.h>

enum { BLOCK = 512 };

bool ps_sparse_keys(const ps_sparse *t, size_t first, size_t n, uint64_t *restrict keys) {
    if (sparse_axes(t) == 2) { /* a matrix takes one pass */
        const uint64_t height = (uint64_t)t->shape[0], width = (uint64_t)t->shape[1];
        const char *rows = index_at(t, 0, first), *columns = index_at(t, 1, first);
        PS_PRAGMA(GCC unroll 4)
        for (size_t i = 0; i < n; i++) {
            const uint64_t row = ps_load_bits(rows + 8 * i, 3),
                           column = ps_load_bits(columns + 8 * i, 3);
            if (PS_UNLIKELY(row >= height || column >= width)) return false;
            keys[i] = row * width + column;
        }
        return true;
    }
    if (sparse_axes(t) == 0) memset(keys, 0, n * sizeof *keys);
    for (int axis = 0; axis < sparse_axes(t); axis++) {
        const uint64_t length = (uint64_t)t->shape[axis];
        const char *indices = index_at(t, axis, first);
        PS_PRAGMA(GCC unroll 4)
        for (size_t i = 0; i < n; i++) {
            const uint64_t at = ps_load_bits(indices + 8 * i, 3);
            if (PS_UNLIKELY(at >= length)) return false;
            keys[i] = axis ? keys[i] * length + at : at;
        }
    }
    return true;
}

ps_status ps_sparse_refuse(const ps_sparse *t) {
    for (size_t entry = 0; entry < entry_count(t); entry++) {
        PS_TRY(ps_poll_at(entry, 1));
        for (int axis = 0; axis < sparse_axes(t); axis++) {
            const uint64_t at = ps_load_bits(index_at(t, axis, entry), 3);
            if (at < (uint64_t)t->shape[axis]) continue;
            return ps_fail(PS_VALUE_ERROR,
                           "index %" PRId64
                           " of entry %zu is out of bounds for axis %d of shape %s",
                           (int64_t)at, entry, axis, ps_tuple_label(t->shape, t->ndim).text);
        }
    }
    return ps_fail(PS_VALUE_ERROR, "the indices changed while they were read");
}

typedef struct {
    const ps_sparse *t;
    atomic_bool *failed;
} bounds_check;

static void check_bounds(const void *context, size_t begin, size_t end, PS_UNUSED char *scratch) {
    const bounds_check *check = context;
    for (int axis = 0; axis < sparse_axes(check->t); axis++) {
        const uint64_t length = (uint64_t)check->t->shape[axis];
        const ps_field_test below_length = {0, UINT64_MAX, length - 1};
        if (!length || !ps_active.packing.all_pass[3](index_at(check->t, axis, begin), end - begin,
                                                      &below_length))
            atomic_store(check->failed, true);
    }
}

ps_status ps_sparse_check_bounds(const ps_sparse *t) {
    atomic_bool failed = false;
    PS_TRY(ps_parallel_for(entry_count(t), 8 * (size_t)sparse_axes(t), 0, check_bounds,
                           &(bounds_check){t, &failed}));
    return failed ? ps_sparse_refuse(t) : PS_OK;
}

ps_status ps_sparse_check_shapes(const ps_sparse *t) {
    const ps_tensor *indices = t->indices, *values = t->values;
    if (indices->ndim != 2)
        return ps_fail(PS_VALUE_ERROR, "indices must have shape (sparse axes, entries), not %s",
                       ps_tuple_label(indices->shape, indices->ndim).text);
    bool agree = values->ndim >= 1 && values->shape[0] == indices->shape[1] &&
                 indices->shape[0] == t->ndim - (values->ndim - 1);
    for (int axis = 1; agree && axis < values->ndim; axis++)
        agree = values->shape[axis] == t->shape[sparse_axes(t) + axis - 1];
    if (!agree)
        return ps_fail(
            PS_VALUE_ERROR,
            "indices of shape %s and values of shape %s do not make a tensor of shape %s",
            ps_tuple_label(indices->shape, 2).text,
            ps_tuple_label(values->shape, values->ndim).text,
            ps_tuple_label(t->shape, t->ndim).text);
    return PS_OK;
}

ps_status ps_sparse_check_indices(const ps_sparse *t) {
    if (!t->coalesced) return ps_sparse_check_bounds(t);
    uint64_t keys[BLOCK], least = 0;
    for (size_t first = 0; first < entry_count(t); first += BLOCK) {
        const size_t n = PS_MIN(BLOCK, entry_count(t) - first);
        PS_TRY(ps_poll_at(first, n));
        if (!ps_sparse_keys(t, first, n, keys)) return ps_sparse_refuse(t);
        for (size_t i = 0; i < n; least = keys[i++] + 1)
            if (keys[i] < least)
                return ps_fail(
                    PS_VALUE_ERROR,
                    "is_coalesced is set, but entry %zu repeats an index or is out of order",
                    first + i);
    }
    return PS_OK;
}

ps_status ps_sparse_item(const ps_sparse *t, ps_scalar *value) {
    const ps_dtype *type = t->values->dtype;
    const size_t n = entry_count(t);
    ptrdiff_t size;
    PS_TRY(ps_count_elements(t->shape, t->ndim, 1, &size));
    PS_TRY(ps_require_one_element(size));
    PS_TRY(ps_sparse_check_bounds(t));
    char element[16] = {0};
    if (n == 0) {
        *value = ps_load_scalar(ps_is_float(type) ? PS_TYPE(FLOAT64) : type, element);
    } else if (n == 1) {
        *value = ps_load_scalar(type, t->values->data);
    } else if (ps_is_float(type->part)) {
        const ps_float_state saved = ps_float_enter();
        const ps_status status = ps_sum(type, element, t->values->data, NULL, 1, n);
        ps_float_leave(saved);
        PS_TRY(status);
        *value = ps_load_scalar(type, element);
    } else {
        *value = (ps_scalar){.type = type->kind == 'u' ? PS_TYPE(UINT64) : PS_TYPE(INT64)};
        for (size_t i = 0; i < n; i++) {
            PS_TRY(ps_poll_at(i, 1));
            value->as.unsigned_integer +=
                ps_read_number(type, t->values->data + (i << type->log2_size)).real.wrapped;
        }
    }
    return PS_OK;
}
