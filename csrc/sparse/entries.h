/* What the files of this folder share. */
#ifndef PS_SPARSE_ENTRIES_H
#define PS_SPARSE_ENTRIES_H

#include "sparse/sparse.h"

PS_INLINE size_t entry_count(const ps_sparse *t) { return (size_t)t->values->shape[0]; }

PS_INLINE size_t product_of_axes(const ps_sparse *t, int begin, int end) {
    size_t product = 1;
    for (int axis = begin; axis < end; axis++) product *= (size_t)t->shape[axis];
    return product;
}

/* The elements in one entry. */
PS_INLINE size_t entry_size(const ps_sparse *t) {
    return product_of_axes(t, t->sparse_axes, t->ndim);
}

/* An entry's key is its row-major index among the sparse axes. */
PS_INLINE size_t key_count(const ps_sparse *t) { return product_of_axes(t, 0, t->sparse_axes); }
PS_INLINE size_t key_stride(const ps_sparse *t, int axis) {
    return product_of_axes(t, axis + 1, t->sparse_axes);
}

PS_INLINE int64_t index_at(const ps_sparse *t, int axis, size_t i) {
    const char *index = t->indices[axis] + (i << t->log2_index_size);
    return t->log2_index_size == 2 ? (int32_t)ps_load_bits(index, 2)
                                   : (int64_t)ps_load_bits(index, 3);
}

PS_INLINE size_t start_of_line(const ps_sparse *t, size_t line) {
    return (size_t)index_at(t, t->compressed_axis, line);
}

/* Where each entry is one element, a cell is a real number of the dense tensor, and a term is a
 * real number to add to one. A complex element is two of them. */
PS_INLINE size_t cell_count(const ps_sparse *t) {
    return key_count(t) << ps_is_complex(t->values->dtype);
}
PS_INLINE size_t term_count(const ps_sparse *t) {
    return entry_count(t) << ps_is_complex(t->values->dtype);
}

/* ---- keys.c ---- */

/* These two return false if an index is out of bounds. */
/* Finds the keys of `n` entries from `first` on. It is quickest if they fit the fastest cache. */
bool ps_sparse_keys(const ps_sparse *t, size_t first, size_t n, uint64_t *keys);
/* The same for the cells of `n` terms. There are fewer than 2^31 cells. */
bool ps_sparse_cells(const ps_sparse *t, size_t first, size_t n, uint32_t *cells);

/* Whether the indices of `n` entries along an axis all lie from `low` to `end - 1`. */
bool ps_sparse_all_within(const ps_sparse *t, int axis, size_t first, size_t n, uint64_t low,
                          uint64_t end);

/* ---- sparse.c ---- */

/* Fails, and says which index is out of bounds. */
ps_status ps_sparse_refuse(const ps_sparse *t);
ps_status ps_sparse_check_bounds(const ps_sparse *t);
/* Fails unless the starts along the compressed axis, if there is one, cover the entries in order.
 */
ps_status ps_sparse_check_starts(const ps_sparse *t);
/* Whether one is among `n` terms, which are floats. */
bool ps_sparse_has_negative_zero(const ps_sparse *t, size_t first, size_t n);

/* ---- coalesce.c ---- */

/* Room for the functions below to work in, which has at least so many bytes for each term. */
enum { PS_WORK_PER_TERM = 32 };
size_t ps_sparse_work_bytes(const ps_sparse *t);

typedef struct {
    const uint64_t *keys; /* ascending, and within the room for work */
    char *values;
    size_t n;
} ps_merged;

/* Sorts the entries and sums those with one key. `merged->values` has room for all of `t`'s. */
ps_status ps_sparse_merge(const ps_sparse *t, void *work, ps_merged *merged);

/* ---- scatter.c and accumulate.c ---- */

/* These make `t` dense with no sort. `dst` is row-major, of `t`'s dtype and apart from its parts,
 * and its cells are integers, float32 or float64. They give up on rare values: `*done` then stays
 * false, and `dst` holds anything. */

/* For entries that seldom share a cell. It refuses a bad index before it writes. */
ps_status ps_sparse_scatter(const ps_tensor *dst, const ps_sparse *t, void *work, bool *done);
/* For at least half as many entries as elements. It gives up on a bad index before it writes. */
ps_status ps_sparse_accumulate(const ps_tensor *dst, const ps_sparse *t, void *work, bool *done);

#endif
