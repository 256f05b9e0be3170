/* ggml's blocks, in which scales and codes lie together, as a source. */
#ifndef PS_GGML_H
#define PS_GGML_H

#include "kernels/kernels.h"
#include "quant/source.h"

typedef struct {
    const char *name;
    int number;
    size_t n_values, n_bytes; /* in a block */
    size_t repeat;            /* values to a scale */
    ps_formula formula;
    const float *numbers; /* that codes of four bits stand for, or NULL */
    size_t grid_bytes;
} ps_ggml_type;

extern const ps_ggml_type ps_ggml_types[PS_N_GGML_TYPES];

/* Checks the sizes and makes a source, which ps_free frees. `blocks` is row-major, and so is
 * `grid`, which holds a byte for each number and is NULL for a type that has none. */
ps_status ps_ggml_source(const ps_ggml_type *type, int ndim, const ptrdiff_t *shape,
                         const ps_tensor *blocks, const ps_tensor *grid, ps_source **source);

#endif
