/* Sparse tensors in coordinate form. */
#ifndef PS_SPARSE_H
#define PS_SPARSE_H

#include "layout/tensor.h"

/* Both parts are row-major, in the machine's byte order. Their memory may be someone else's to
 * change, so every function checks the indices as it reads them. */
typedef struct {
    int ndim;
    const ptrdiff_t *shape;
    const ps_tensor *indices; /* int64, (sparse axes, entries) */
    const ps_tensor *values;  /* (entries, dense axes...) */
    bool coalesced;           /* the indices ascend strictly */
} ps_sparse;

/* The other functions need a tensor whose parts have passed this. */
ps_status ps_sparse_check_shapes(const ps_sparse *t);
/* Fails on an index that is out of bounds, and if `coalesced` is untrue. */
ps_status ps_sparse_check_indices(const ps_sparse *t);

ps_status ps_sparse_item(const ps_sparse *t, ps_scalar *value);

/* Sorts the entries and sums those with equal indices. Each buffer has room for its part of `t`,
 * and gets the row-major part of a tensor of `*n_entries` entries. */
ps_status ps_sparse_coalesce(const ps_sparse *t, int64_t *indices, char *values, size_t *n_entries);

/* As ps_convert. */
ps_status ps_sparse_to_dense(const ps_tensor *dst, const ps_sparse *t, const ps_cast *cast);

#endif
