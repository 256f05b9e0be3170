/* Makes a sparse tensor dense. The usual entries are added up where they belong. Any others are
 * merged, converted and put among zeros. */
#include "sparse/entries.h"

#include "cast/convert.h"
#include "cast/range.h"
#include "kernels/kernels.h"
#include "runtime/pool.h"

enum {
    KEYS_AHEAD = 16,
    GLANCE = 64,         /* terms */
    MAX_TEMPORARY = 128, /* bytes for each entry; beyond that, a sort costs less */
};

/* ---- Merged entries ---- */

/* Converts the first `n` entries, each knowing its place in the dense tensor. */
static ps_status convert_one_by_one(char *dst, const ps_dtype *to, const ps_sparse *t,
                                    const ps_merged *merged, size_t n, const ps_cast *cast) {
    const size_t size = entry_size(t);
    const ps_dtype *from = t->values->dtype;
    ptrdiff_t from_strides[PS_MAX_RANK], to_strides[PS_MAX_RANK];
    const ps_tensor like = {
        .ndim = t->values->ndim - 1, .size = (ptrdiff_t)size, .shape = t->values->shape + 1};
    ps_tensor source = ps_row_major_like(&like, from, NULL, from_strides);
    ps_tensor target = ps_row_major_like(&like, to, NULL, to_strides);
    for (size_t i = 0; i < n; i++) {
        PS_TRY(ps_poll_at(i * size, size));
        source.data = merged->values + (i * size << from->log2_size);
        target.data = dst + (i * size << to->log2_size);
        PS_TRY(ps_convert(&target, &source, cast,
                          &(ps_frame){t->ndim, t->shape, merged->keys[i] * size}));
    }
    return PS_OK;
}

/* All at once, unless their places matter: for stochastic rounding, or to name a misfit. */
static ps_status convert_entries(char *dst, const ps_dtype *to, const ps_sparse *t,
                                 const ps_merged *merged, size_t n, const ps_cast *cast) {
    if (cast->rounding != PS_STOCHASTIC) {
        ptrdiff_t size = (ptrdiff_t)(n * entry_size(t)), from_stride, to_stride;
        const ps_tensor flat = {.ndim = 1, .size = size, .shape = &size};
        const ps_tensor source =
            ps_row_major_like(&flat, t->values->dtype, merged->values, &from_stride);
        const ps_tensor target = ps_row_major_like(&flat, to, dst, &to_stride);
        const ps_status status = ps_convert_fresh(&target, &source, cast);
        if (status != PS_OVERFLOW_ERROR && status != PS_TYPE_ERROR) return status;
    }
    return convert_one_by_one(dst, to, t, merged, n, cast);
}

static ps_status place_entries(const ps_tensor *dst, const ps_merged *merged, const char *entries,
                               size_t size) {
    const int log2_size = dst->dtype->log2_size;
    const size_t pitch = size << log2_size;
    const bool plain = ps_is_row_major(dst) && !dst->swapped;
    for (size_t i = 0; i < merged->n; i++, entries += pitch) {
        PS_TRY(ps_poll_at(i * size, size));
        if (!plain) {
            for (size_t k = 0; k < size; k++)
                ps_copy_element(dst, ps_element_at(dst, merged->keys[i] * size + k),
                                entries + (k << log2_size));
            continue;
        }
        PS_PREFETCH(dst->data + merged->keys[PS_MIN(i + KEYS_AHEAD, merged->n - 1)] * pitch);
        char *place = dst->data + merged->keys[i] * pitch;
        if (size == 1 && log2_size < 4)
            ps_store_bits(place, log2_size, ps_load_bits(entries, log2_size));
        else
            memcpy(place, entries, pitch);
    }
    return PS_OK;
}

/* `entries` has room for the merged entries in the target's dtype. */
static ps_status write_merged(const ps_tensor *dst, const ps_sparse *t, const ps_merged *merged,
                              char *entries, const ps_cast *cast) {
    const size_t size = entry_size(t);
    char zero[16];
    const ps_fit zero_fit = ps_write_number(dst->dtype, zero, &(ps_number){0}, cast, 0);
    if (zero_fit && cast->overflow == PS_RAISE && merged->n * size < (size_t)dst->size) {
        /* The first gap is refused, unless an entry before it is. */
        size_t gap = 0;
        while (gap < merged->n && merged->keys[gap] == gap) gap++;
        PS_TRY(convert_entries(entries, dst->dtype, t, merged, gap, cast));
        return ps_refuse(zero_fit, dst->dtype, "0", &(ps_frame){t->ndim, t->shape, 0}, gap * size);
    }
    PS_TRY(convert_entries(entries, dst->dtype, t, merged, merged->n, cast));
    PS_TRY(ps_fill(dst, zero));
    return place_entries(dst, merged, entries, size);
}

/* ---- Choosing a way ---- */

static bool has_plain_cells(const ps_sparse *t) {
    const ps_dtype *cell = t->values->dtype->part;
    return (!ps_is_float(cell) || cell->bits >= 32) && t->sparse_axes > 0 && entry_size(t) == 1 &&
           cell_count(t) <= INT32_MAX;
}

static bool overlaps_indices(const ps_tensor *dst, const ps_sparse *t, int axis) {
    const ptrdiff_t n = axis == t->compressed_axis ? t->shape[axis] + 1 : t->values->shape[0];
    ptrdiff_t n_bytes = n << t->log2_index_size, one = 1;
    const ps_tensor bytes = {(char *)t->indices[axis], PS_TYPE(UINT8), 1,
                             .size = n_bytes,          &n_bytes,       &one};
    return ps_may_overlap(dst, &bytes);
}

/* Whether sums can be written to `dst` as they are. Saturating would change an infinity. */
static bool takes_sums(const ps_tensor *dst, const ps_sparse *t, const ps_cast *cast) {
    for (int axis = 0; axis < t->sparse_axes; axis++)
        if (overlaps_indices(dst, t, axis)) return false;
    return dst->dtype == t->values->dtype && cast->overflow != PS_SATURATE && !dst->swapped &&
           ps_is_row_major(dst) && !ps_may_overlap(dst, t->values);
}

/* Whether the first entries look as if all were sorted and distinct. */
static bool starts_in_order(const ps_sparse *t) {
    uint32_t cells[GLANCE];
    const size_t n = PS_MIN(GLANCE, term_count(t));
    return t->compressed_axis >= 0 ||
           (ps_sparse_cells(t, 0, n, cells) && ps_active.sparse.range_of(cells, n).ascending);
}

/* Whether so many entries share a cell that it pays to keep a sum for every one. */
static bool is_crowded(const ps_sparse *t) {
    const ps_dtype *cell = t->values->dtype->part;
    const size_t n = entry_count(t), n_elements = key_count(t);
    if (!ps_is_float(cell)) return n >= 2 * n_elements;
    return n > n_elements || (cell->bits == 32 && 2 * n >= n_elements && !starts_in_order(t));
}

static ps_status add_up(const ps_tensor *dst, const ps_sparse *t, void *work, bool *done) {
    if (is_crowded(t)) PS_TRY(ps_sparse_accumulate(dst, t, work, done));
    return *done ? PS_OK : ps_sparse_scatter(dst, t, work, done);
}

/* Adds the entries up in a temporary, and converts that. */
static ps_status add_up_and_convert(const ps_tensor *dst, const ps_sparse *t, void *work,
                                    const ps_cast *cast, bool *done) {
    const ps_dtype *type = t->values->dtype;
    char *data = ps_alloc_or_fail((size_t)dst->size << type->log2_size);
    if (!data) return PS_MEMORY_ERROR;
    ptrdiff_t strides[PS_MAX_RANK];
    const ps_tensor sums = ps_row_major_like(dst, type, data, strides);
    ps_status status = add_up(&sums, t, work, done);
    if (!status && *done) status = ps_convert(dst, &sums, cast, NULL);
    ps_free(data);
    return status;
}

static ps_status try_without_sorting(const ps_tensor *dst, const ps_sparse *t, void *work,
                                     const ps_cast *cast, bool *done) {
    if (!has_plain_cells(t)) return PS_OK;
    if (takes_sums(dst, t, cast)) return add_up(dst, t, work, done);
    const size_t temporary_bytes = key_count(t) << t->values->dtype->log2_size;
    if (temporary_bytes / MAX_TEMPORARY > entry_count(t)) return PS_OK;
    return add_up_and_convert(dst, t, work, cast, done);
}

ps_status ps_sparse_to_dense(const ps_tensor *dst, const ps_sparse *t, const ps_cast *cast) {
    if (!dst->size) return ps_sparse_check_bounds(t);
    PS_TRY(ps_sparse_check_starts(t));
    /* All memory is taken first, so that its lack leaves the target untouched. What a path does not
     * use costs address space only. */
    const size_t work_bytes = ps_sparse_work_bytes(t), n_values = (size_t)t->values->size;
    const size_t merged_bytes = n_values << t->values->dtype->log2_size;
    const size_t converted_bytes = PS_MIN(n_values, (size_t)dst->size) << dst->dtype->log2_size;
    char *work = ps_alloc_or_fail(work_bytes + merged_bytes + converted_bytes);
    if (!work) return PS_MEMORY_ERROR;
    ps_merged merged = {.values = work + work_bytes};
    bool done = false;
    ps_status status = try_without_sorting(dst, t, work, cast, &done);
    if (!status && !done) status = ps_sparse_merge(t, work, &merged);
    if (!status && !done)
        status = write_merged(dst, t, &merged, merged.values + merged_bytes, cast);
    ps_free(work);
    return status;
}
