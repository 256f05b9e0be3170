/* OCP microscaling: blocks of small floats that share a power of two. */
#ifndef PS_MX_H
#define PS_MX_H

#include "quant/scales.h"

/* All three tensors are row-major and in the machine's byte order. `data` has the shape of `src`,
 * and `scale` is float8_e8m0fnu with one element per block. With `round_up`, the scale is the
 * smallest under which nothing clips. */
ps_status ps_quantize_mx(const ps_tensor *data, const ps_tensor *scale, const ps_tensor *src,
                         int axis, size_t block, bool round_up, const ps_cast *cast);

#endif
