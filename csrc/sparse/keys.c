/* Reads the indices, in whichever form they are stored, as one number for each entry. */
#include "sparse/entries.h"

#include "kernels/kernels.h"

static const char *indices_from(const ps_sparse *t, int axis, size_t first) {
    return t->indices[axis] + (first << t->log2_index_size);
}

/* The line of the compressed axis that holds an entry. */
static size_t line_of(const ps_sparse *t, size_t entry) {
    size_t low = 0, high = (size_t)t->shape[t->compressed_axis];
    while (high - low > 1) {
        const size_t middle = low + (high - low) / 2;
        if (start_of_line(t, middle) <= entry)
            low = middle;
        else
            high = middle;
    }
    return low;
}

static bool find_keys(const ps_sparse *t, size_t first, size_t n, void *keys, int log2_size) {
    const ps_sparse_kernels *kernels = &ps_active.sparse;
    const int wide_keys = log2_size == 3, wide_indices = t->log2_index_size == 3;
    const int compressed = t->compressed_axis;
    if (!key_count(t)) return false;
    if (compressed < 0) {
        memset(keys, 0, n << log2_size);
    } else {
        const ps_lines lines = {t->indices[compressed], first, line_of(t, first),
                                (size_t)t->shape[compressed] - 1};
        kernels->number_lines[wide_keys][wide_indices](keys, n, lines, key_stride(t, compressed));
    }
    for (int axis = 0; axis < t->sparse_axes; axis++)
        if (axis != compressed && !kernels->add_axis[wide_keys][wide_indices](
                                      keys, indices_from(t, axis, first), n,
                                      (uint64_t)t->shape[axis], key_stride(t, axis)))
            return false;
    return true;
}

bool ps_sparse_keys(const ps_sparse *t, size_t first, size_t n, uint64_t *keys) {
    return find_keys(t, first, n, keys, 3);
}

bool ps_sparse_cells(const ps_sparse *t, size_t first, size_t n, uint32_t *cells) {
    PS_ASSERT(entry_size(t) == 1 && cell_count(t) <= INT32_MAX);
    if (!ps_is_complex(t->values->dtype)) return find_keys(t, first, n, cells, 2);
    PS_ASSERT(first % 2 == 0 && n % 2 == 0);
    if (!find_keys(t, first / 2, n / 2, cells, 2)) return false;
    for (size_t i = n; i--;) cells[i] = 2 * cells[i / 2] + i % 2;
    return true;
}

bool ps_sparse_all_within(const ps_sparse *t, int axis, size_t first, size_t n, uint64_t low,
                          uint64_t end) {
    const uint64_t mask = t->log2_index_size == 2 ? UINT32_MAX : UINT64_MAX;
    end = PS_MIN(end, mask / 2 + 1); /* the indices are signed */
    const ps_field_test within = {-low & mask, mask, end - low - 1};
    return low < end &&
           ps_active.packing.all_pass[t->log2_index_size](indices_from(t, axis, first), n, &within);
}
