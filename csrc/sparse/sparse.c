/* Reading and checking the entries. */
#include "sparse/entries.h"

#include "kernels/kernels.h"
#include "number/sum.h"
#include "runtime/pool.h"

#include <inttypes.h>

enum { BLOCK = 512 };

ps_status ps_sparse_refuse(const ps_sparse *t) {
    for (size_t entry = 0; entry < entry_count(t); entry++) {
        PS_TRY(ps_poll_at(entry, 1));
        for (int axis = 0; axis < t->sparse_axes; axis++) {
            if (axis == t->compressed_axis) continue;
            const int64_t at = index_at(t, axis, entry);
            if (at >= 0 && at < t->shape[axis]) continue;
            return ps_fail(PS_VALUE_ERROR,
                           "index %" PRId64
                           " of entry %zu is out of bounds for axis %d of shape %s",
                           at, entry, axis, ps_tuple_label(t->shape, t->ndim).text);
        }
    }
    return ps_fail(PS_VALUE_ERROR, "the indices changed while they were read");
}

ps_status ps_sparse_check_starts(const ps_sparse *t) {
    if (t->compressed_axis < 0) return PS_OK;
    const size_t n_lines = (size_t)t->shape[t->compressed_axis];
    bool in_order = start_of_line(t, 0) == 0 && start_of_line(t, n_lines) == entry_count(t);
    for (size_t first = 0; first < n_lines; first += BLOCK) {
        PS_TRY(ps_poll_at(first, BLOCK));
        for (size_t line = first; line < PS_MIN(first + BLOCK, n_lines); line++)
            in_order &= start_of_line(t, line) <= start_of_line(t, line + 1);
    }
    if (in_order) return PS_OK;
    return ps_fail(PS_VALUE_ERROR,
                   "the index pointers must ascend from 0 to %zu, the number of entries",
                   entry_count(t));
}

typedef struct {
    const ps_sparse *t;
    atomic_bool *failed;
} bounds_check;

static void check_bounds(const void *context, size_t begin, size_t end, PS_UNUSED char *scratch) {
    const bounds_check *check = context;
    const ps_sparse *t = check->t;
    for (int axis = 0; axis < t->sparse_axes; axis++)
        if (axis != t->compressed_axis &&
            !ps_sparse_all_within(t, axis, begin, end - begin, 0, (uint64_t)t->shape[axis]))
            atomic_store(check->failed, true);
}

ps_status ps_sparse_check_bounds(const ps_sparse *t) {
    PS_TRY(ps_sparse_check_starts(t));
    atomic_bool failed = false;
    PS_TRY(ps_parallel_for(entry_count(t), 8 * (size_t)t->sparse_axes, 0, check_bounds,
                           &(bounds_check){t, &failed}));
    return failed ? ps_sparse_refuse(t) : PS_OK;
}

ps_status ps_sparse_check_indices(const ps_sparse *t) {
    if (!t->coalesced) return ps_sparse_check_bounds(t);
    PS_TRY(ps_sparse_check_starts(t));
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

bool ps_sparse_has_negative_zero(const ps_sparse *t, size_t first, size_t n) {
    const ps_dtype *type = t->values->dtype->part;
    const uint64_t sign = ps_sign_bit(type), all = sign | (sign - 1);
    const ps_field_test other_bits = {sign - 1, all, all - 1};
    return !ps_active.packing.all_pass[type->log2_size](
        t->values->data + (first << type->log2_size), n, &other_bits);
}

ps_status ps_sparse_coordinates(const ps_sparse *t, int64_t *indices) {
    const size_t n = entry_count(t);
    PS_TRY(ps_sparse_check_starts(t));
    for (int axis = 0; axis < t->sparse_axes; axis++, indices += n) {
        const size_t length = (size_t)t->shape[axis];
        for (size_t entry = 0, line = 0; entry < n; entry++) {
            PS_TRY(ps_poll_at(entry, 1));
            if (axis != t->compressed_axis) {
                indices[entry] = index_at(t, axis, entry);
                continue;
            }
            while (line + 1 < length && start_of_line(t, line + 1) <= entry) line++;
            indices[entry] = (int64_t)line;
        }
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
