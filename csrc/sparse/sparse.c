#include "sparse/sparse.h"

#include "cast/convert.h"
#include "runtime/pool.h"
#include "cast/range.h"
#include "number/sum.h"

#include <inttypes.h>

static int sparse_axes(const ps_sparse *t) { return (int)t->indices->shape[0]; }
static size_t entries(const ps_sparse *t) { return (size_t)t->indices->shape[1]; }

/* The elements in one entry. */
static size_t dense_size(const ps_sparse *t) {
    size_t size = 1;
    for (int axis = sparse_axes(t); axis < t->ndim; axis++) size *= (size_t)t->shape[axis];
    return size;
}

/* An entry's row-major index among the sparse axes. */
static ps_status key_of(const ps_sparse *t, size_t entry, uint64_t *key) {
    *key = 0;
    PS_TRY(ps_poll_at(entry, 1));
    for (int axis = 0; axis < sparse_axes(t); axis++) {
        uint64_t at = ps_load_bits(t->indices->data + 8 * ((size_t)axis * entries(t) + entry), 3);
        if (at >= (uint64_t)t->shape[axis])
            return ps_fail(PS_VALUE_ERROR,
                           "index %" PRId64
                           " of entry %zu is out of bounds for axis %d of shape %s",
                           (int64_t)at, entry, axis, ps_tuple_label(t->shape, t->ndim).text);
        *key = *key * (uint64_t)t->shape[axis] + at;
    }
    return PS_OK;
}

ps_status ps_sparse_check(const ps_sparse *t) {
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
    uint64_t key, previous = 0;
    for (size_t entry = 0; entry < entries(t); entry++, previous = key) {
        PS_TRY(key_of(t, entry, &key));
        if (t->coalesced && entry && key <= previous)
            return ps_fail(PS_VALUE_ERROR,
                           "is_coalesced is set, but entry %zu repeats an index or is out of order",
                           entry);
    }
    return PS_OK;
}

ps_status ps_sparse_item(const ps_sparse *t, ps_scalar *value) {
    const ps_dtype *type = t->values->dtype;
    ptrdiff_t size;
    PS_TRY(ps_count_elements(t->shape, t->ndim, 1, &size));
    PS_TRY(ps_require_one_element(size));
    char element[16] = {0};
    if (!entries(t)) {
        *value = ps_load_scalar(ps_is_float(type) ? PS_TYPE(FLOAT64) : type, element);
    } else if (entries(t) == 1) {
        *value = ps_load_scalar(type, t->values->data);
    } else if (ps_is_float(type->part)) {
        ps_sum(type, element, t->values->data, NULL, (size_t)type->itemsize, entries(t));
        *value = ps_load_scalar(type, element);
    } else {
        *value = (ps_scalar){.type = type->kind == 'u' ? PS_TYPE(UINT64) : PS_TYPE(INT64)};
        for (size_t i = 0; i < entries(t); i++)
            value->as.unsigned_integer +=
                ps_read_number(type, t->values->data + (i << type->log2_size)).real.wrapped;
    }
    return PS_OK;
}

/* The entries' keys in ascending order, and the entry that each came from. */
typedef struct {
    uint64_t *keys;
    size_t *rows;
} ordering;

enum { DIGIT_BITS = 8 };

/* A radix sort. It leaves the result in `o`, and uses `spare` on the way. */
static ps_status sort_entries(ordering *o, ordering spare, size_t n, uint64_t all_bits) {
    for (int shift = 0; shift < 64 && all_bits >> shift; shift += DIGIT_BITS) {
        size_t next[(1 << DIGIT_BITS) + 1] = {0};
        for (size_t i = 0; i < n; i++) next[(uint8_t)(o->keys[i] >> shift) + 1]++;
        for (int digit = 0; digit < 1 << DIGIT_BITS; digit++) next[digit + 1] += next[digit];
        for (size_t i = 0; i < n; i++) {
            PS_TRY(ps_poll_at(i, 1));
            size_t at = next[(uint8_t)(o->keys[i] >> shift)]++;
            spare.keys[at] = o->keys[i], spare.rows[at] = o->rows[i];
        }
        ordering sorted = spare;
        spare = *o, *o = sorted;
    }
    return PS_OK;
}

/* Coalesces into `values`, and points `*keys` at the entries' keys, within `work`. */
static ps_status merge(const ps_sparse *t, uint64_t *work, char *values, const uint64_t **keys,
                       size_t *n_merged) {
    const ps_dtype *type = t->values->dtype;
    const size_t n = entries(t), pitch = dense_size(t) << type->log2_size;
    ordering o = {work, (size_t *)(work + n)};
    uint64_t all_bits = 0;
    bool sorted = true;
    for (size_t i = 0; i < n; i++) {
        PS_TRY(key_of(t, i, &o.keys[i]));
        o.rows[i] = i, all_bits |= o.keys[i];
        sorted &= !i || o.keys[i - 1] <= o.keys[i];
    }
    if (!sorted)
        PS_TRY(sort_entries(&o, (ordering){work + 2 * n, (size_t *)(work + 3 * n)}, n, all_bits));

    *keys = o.keys, *n_merged = 0;
    for (size_t first = 0, end; first < n; first = end, values += pitch) {
        for (end = first + 1; end < n && o.keys[end] == o.keys[first];) end++;
        PS_TRY(ps_poll_at(first * dense_size(t), (end - first) * dense_size(t)));
        o.keys[(*n_merged)++] = o.keys[first];
        if (end - first == 1 && pitch)
            memcpy(values, t->values->data + o.rows[first] * pitch, pitch);
        for (size_t at = 0; end - first > 1 && at < pitch; at += (size_t)type->itemsize)
            ps_sum(type, values + at, t->values->data + at, o.rows + first, pitch, end - first);
    }
    return PS_OK;
}

/* Room for `merge` to work in, followed by `extra` bytes. */
static uint64_t *alloc_work(const ps_sparse *t, size_t extra) {
    return ps_alloc_or_fail(entries(t) < SIZE_MAX / 64 ? 32 * entries(t) + extra : SIZE_MAX);
}

ps_status ps_sparse_coalesce(const ps_sparse *t, int64_t *indices, char *values,
                             size_t *n_entries) {
    uint64_t *work = alloc_work(t, 0);
    if (!work) return PS_MEMORY_ERROR;
    const uint64_t *keys;
    ps_status status = merge(t, work, values, &keys, n_entries);
    for (size_t i = 0; !status && i < *n_entries; i++) {
        ptrdiff_t position[PS_MAX_RANK];
        status = ps_poll_at(i, 1);
        ps_unravel(t->shape, sparse_axes(t), keys[i], position);
        for (int axis = 0; axis < sparse_axes(t); axis++)
            indices[(size_t)axis * *n_entries + i] = position[axis];
    }
    ps_free(work);
    return status;
}

static ps_status scatter(const ps_tensor *dst, const ps_sparse *t, const uint64_t *keys,
                         char *values, size_t n, const ps_cast *cast) {
    const int skipped = sparse_axes(t);
    const size_t size = dense_size(t), pitch = size << t->values->dtype->log2_size;
    ptrdiff_t strides[PS_MAX_RANK];
    ps_tensor slice = *dst;
    slice.ndim -= skipped, slice.shape += skipped, slice.strides += skipped;
    slice.size = (ptrdiff_t)size;
    ps_tensor entry = ps_row_major_like(&slice, t->values->dtype, values, strides);
    ps_frame frame = {t->ndim, t->shape, 0};

    char zero[16];
    ps_fit zero_fit = ps_write_number(dst->dtype, zero, &(ps_number){0}, cast, 0);
    for (size_t i = 0; cast->overflow == PS_RAISE && i * size < (size_t)dst->size; i++) {
        if (zero_fit && (i == n || keys[i] != i))
            return ps_refuse(zero_fit, dst->dtype, "0", &frame, i * size);
        if (i == n) break;
        PS_TRY(ps_poll_at(i * size, size));
        entry.data = values + i * pitch, frame.origin = keys[i] * size;
        PS_TRY(ps_check_range(dst->dtype, &entry, cast, &frame));
    }
    PS_TRY(ps_fill(dst, zero));
    for (size_t i = 0; i < n; i++) {
        entry.data = values + i * pitch, frame.origin = keys[i] * size;
        slice.data = ps_element_at(dst, frame.origin);
        PS_TRY(ps_poll_at(i * size, size));
        PS_TRY(ps_convert(&slice, &entry, cast, &frame));
    }
    return PS_OK;
}

ps_status ps_sparse_to_dense(const ps_tensor *dst, const ps_sparse *t, const ps_cast *cast) {
    if (!dst->size) return PS_OK;
    uint64_t *work = alloc_work(t, (size_t)t->values->size << t->values->dtype->log2_size);
    if (!work) return PS_MEMORY_ERROR;
    char *values = (char *)(work + 4 * entries(t));
    const uint64_t *keys;
    size_t n;
    ps_status status = merge(t, work, values, &keys, &n);
    if (!status) status = scatter(dst, t, keys, values, n, cast);
    ps_free(work);
    return status;
}
