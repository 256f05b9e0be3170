/* Copies a small box of elements between any two layouts. */
#ifndef PS_BOX_H
#define PS_BOX_H

#include "layout/tensor.h"

void ps_copy_box(char *dst, const ptrdiff_t *dst_step, const char *src, const ptrdiff_t *src_step,
                 const ptrdiff_t *extent, int rank, int log2_size);

#endif
