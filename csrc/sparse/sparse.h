/* Sparse tensors: in coordinate form, or as compressed rows or columns. */
#ifndef PS_SPARSE_H
#define PS_SPARSE_H

#include "layout/tensor.h"

/* The parts are contiguous, in the machine's byte order, and agree with the shape. Their memory may
 * be someone else's to change, so every function checks the indices as it reads them. */
typedef struct {
    int ndim, sparse_axes;
    const ptrdiff_t *shape;
    /* For each sparse axis, every entry's index along it. A matrix's compressed axis has instead
     * the first entry of each of its lines (the rows of CSR, the columns of CSC), and then their
     * total. */
    const char *indices[PS_MAX_RANK];
    int log2_index_size;     /* they are int32 or int64 */
    int compressed_axis;     /* or -1 */
    const ps_tensor *values; /* (entries, dense axes...) */
    bool coalesced;          /* the entries ascend strictly */
} ps_sparse;

/* Fails on an index that is out of bounds, and if `coalesced` is untrue. */
ps_status ps_sparse_check_indices(const ps_sparse *t);

ps_status ps_sparse_item(const ps_sparse *t, ps_scalar *value);

/* Writes every entry's indices, in the shape (sparse axes, entries). */
ps_status ps_sparse_coordinates(const ps_sparse *t, int64_t *indices);

/* Sorts the entries and sums those with equal indices. The buffers have room for all of `t`'s, and
 * get the coordinates and the values of `*n_entries` entries. */
ps_status ps_sparse_coalesce(const ps_sparse *t, int64_t *indices, char *values, size_t *n_entries);

/* As ps_convert. */
ps_status ps_sparse_to_dense(const ps_tensor *dst, const ps_sparse *t, const ps_cast *cast);

#endif
