/* Whether the scales and zero points that a user gives make sense. Both are row-major. */
#ifndef PS_QUANTIZED_CHECK_H
#define PS_QUANTIZED_CHECK_H

#include "layout/tensor.h"

/* Fails on a scale that is negative or not finite. */
ps_status ps_check_scales(const ps_tensor *scales);

/* Fails on a zero point that is not one of the `codes`, or if `fractional`, between two. Float
 * codes take only 0. */
ps_status ps_check_zero_points(const ps_tensor *zeros, const ps_dtype *codes, bool fractional);

#endif
