/* The decoder of ggml's blocks, in which scales and codes lie together. */
#ifndef PS_GGML_H
#define PS_GGML_H

#include "quant/decode/decoder.h"
#include "quant/ggml_types.h"

/* Checks the sizes and makes a decoder, which ps_free frees. `blocks` is row-major, and so is
 * `grid`, which holds a byte for each number and is NULL for a type that has none. `factors` is
 * NULL, or row-major float32s that multiply the values: one, or one for each index along the first
 * axis. */
ps_status ps_ggml_decoder(const ps_ggml_type *type, int ndim, const ptrdiff_t *shape,
                          const ps_tensor *blocks, const ps_tensor *grid, const ps_tensor *factors,
                          ps_decoder **decoder);

#endif
