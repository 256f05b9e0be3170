/* Quantizing to formats that store a stream of blocks in row-major order: ggml's, and NF4. */
#ifndef PS_QUANTIZE_BLOCKS_H
#define PS_QUANTIZE_BLOCKS_H

#include "kernels/kernels.h"
#include "layout/tensor.h"

/* Writes the bytes of the ggml type of that name to `blocks`. The source's rows are whole blocks.
 */
ps_status ps_quantize_ggml(const ps_tensor *blocks, const ps_tensor *src, const char *type);

/* As bitsandbytes does: each 64 elements of the flattened source share a float32 scale, and each
 * gets the place of the nearest of the 16 ascending float32 in `table`, high nibble first. */
ps_status ps_quantize_by_table(const ps_tensor *codes, const ps_tensor *scale, const ps_tensor *src,
                               const ps_tensor *table);

/* The midpoints of a table. Returns whether its values lie from -1 to 1, and ascend by more than
 * 1/15, as the kernels need. */
bool ps_bounds_init(ps_bounds *b, const float values[16]);

#endif
