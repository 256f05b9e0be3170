/* What the files of this folder share. */
#ifndef PS_SPARSE_ENTRIES_H
#define PS_SPARSE_ENTRIES_H

#include "sparse/sparse.h"

PS_INLINE int sparse_axes(const ps_sparse *t) { return (int)t->indices->shape[0]; }
PS_INLINE size_t entry_count(const ps_sparse *t) { return (size_t)t->indices->shape[1]; }

PS_INLINE const char *index_at(const ps_sparse *t, int axis, size_t entry) {
    return t->indices->data + 8 * ((size_t)axis * entry_count(t) + entry);
}

/* The elements in one entry. */
PS_INLINE size_t entry_size(const ps_sparse *t) {
    size_t size = 1;
    for (int axis = sparse_axes(t); axis < t->ndim; axis++) size *= (size_t)t->shape[axis];
    return size;
}

/* ---- sparse.c ---- */

/* Finds the keys of `n` entries from `first` on. A key is a row-major index among the sparse axes.
 * Returns false if an index is out of bounds, and then ps_sparse_refuse says which. */
bool ps_sparse_keys(const ps_sparse *t, size_t first, size_t n, uint64_t *keys);
ps_status ps_sparse_refuse(const ps_sparse *t);
ps_status ps_sparse_check_bounds(const ps_sparse *t);

/* ---- coalesce.c ---- */

/* Room for ps_sparse_merge to work in, which is at least 32 bytes an entry. */
size_t ps_sparse_work_bytes(const ps_sparse *t);

typedef struct {
    const uint64_t *keys; /* ascending, and within the room for work */
    char *values;
    size_t n;
} ps_merged;

/* Sorts the entries and sums those with one key. `merged->values` has room for all of `t`'s. */
ps_status ps_sparse_merge(const ps_sparse *t, void *work, ps_merged *merged);

/* ---- accumulate.c ---- */

/* Makes `t` dense by adding each entry to its place in `dst`, with no sort. That serves the usual
 * dtypes and values. If `*done` stays false, `dst` holds anything, and the caller must merge. */
ps_status ps_sparse_accumulate(const ps_tensor *dst, const ps_sparse *t, void *work, bool *done);

#endif
