/* Quantizing to formats that store a stream of blocks in row-major order: ggml's, and NF4. */
#ifndef PS_QUANTIZE_BLOCKS_H
#define PS_QUANTIZE_BLOCKS_H

#include "layout/tensor.h"
#include "quant/ggml_types.h"

bool ps_can_quantize_ggml(const ps_ggml_type *type);

/* Writes that type's bytes to `blocks`. The source's rows are whole blocks. `all_finite` gets
 * whether every scale and minimum is. */
ps_status ps_quantize_ggml(const ps_tensor *blocks, const ps_tensor *src, const ps_ggml_type *type,
                           bool *all_finite);

/* As bitsandbytes does: each 64 elements of the flattened source share a float32 scale, and each
 * gets the place of the nearest of the 16 ascending float32 in `table`, high nibble first. */
ps_status ps_quantize_by_table(const ps_tensor *codes, const ps_tensor *scale, const ps_tensor *src,
                               const ps_tensor *table);

/* The midpoints of a table. Returns whether its values lie from -1 to 1, and ascend by more than
 * 1/15, as the kernels need. */
bool ps_bounds_init(ps_bounds *b, const float values[16]);

#endif
