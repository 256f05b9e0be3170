/* A strided view of memory that someone else owns. */
#ifndef PS_TENSOR_H
#define PS_TENSOR_H

#include "number/scalar.h"

enum { PS_MAX_RANK = 64 };

typedef struct {
    char *data;
    const ps_dtype *dtype;
    int ndim;
    bool swapped; /* big-endian */
    bool readonly;
    bool wrapped; /* it stands for a plain number in promotion */
    ptrdiff_t size;
    ptrdiff_t *shape;
    ptrdiff_t *strides; /* in bytes */
} ps_tensor;

/* Counts a shape's elements. Fails on a negative dimension, or if the dimensions that are not
 * zero, times `itemsize`, overflow. */
ps_status ps_count_elements(const ptrdiff_t *shape, int ndim, int itemsize, ptrdiff_t *size);

PS_INLINE void ps_row_major_strides(const ptrdiff_t *shape, int ndim, ptrdiff_t itemsize,
                                    ptrdiff_t *strides) {
    for (int axis = ndim - 1; axis >= 0; axis--) {
        strides[axis] = itemsize;
        itemsize *= PS_MAX(shape[axis], 1);
    }
}

/* A row-major view of `data` with the shape of `like`. It keeps both pointers. */
ps_tensor ps_row_major_like(const ps_tensor *like, const ps_dtype *dtype, void *data,
                            ptrdiff_t *strides);

bool ps_is_row_major(const ps_tensor *t);
bool ps_is_column_major(const ps_tensor *t);
bool ps_same_shape(const ps_tensor *a, const ps_tensor *b);
/* Fails if the strides reach further than an address can. */
ps_status ps_check_reach(const ps_tensor *t);
/* Whether the address ranges of two views meet. */
bool ps_may_overlap(const ps_tensor *a, const ps_tensor *b);
/* Fails if two elements share a byte. */
ps_status ps_check_distinct_elements(const ps_tensor *t);

/* The position of a row-major index, and the element there. */
void ps_unravel(const ptrdiff_t *shape, int ndim, uint64_t index, ptrdiff_t *position);
char *ps_element_at(const ps_tensor *t, uint64_t index);

/* Copies an element between `t`'s byte order and the machine's. */
void ps_copy_element(const ps_tensor *t, char *dst, const char *src);

/* The one element of a tensor. */
ps_status ps_item(const ps_tensor *t, ps_scalar *value);

#endif
