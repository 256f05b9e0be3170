/* Products of matrices: the exact one, and that of a matrix unit. */
#ifndef PS_PRODUCT_H
#define PS_PRODUCT_H

#include "kernels/kernels.h"
#include "layout/tensor.h"

/* result = a @ b + c. All have real dtypes, the machine's byte order and one rank of at least two.
 * Their axes before the last two have the same lengths, and `c`, which may be NULL, has the shape
 * of the result. The result overlaps nothing, and a failure may leave it partly written. */
typedef struct {
    const ps_tensor *result, *a, *b, *c;
} ps_product;

/* Rounds once, in any mode but the stochastic one. A sum that is exactly zero is positive. Fails
 * with PS_OVERFLOW_ERROR if an integer result does not fit. */
ps_status ps_exact_product(const ps_product *product, ps_rounding rounding);

/* How a unit reads one of its operands. */
typedef struct {
    int min_exponent; /* a subnormal counts with this one */
    /* NULL, or the operand's shape with a scale for every `block` elements along the sum. */
    const ps_tensor *scales;
    int block;
} ps_unit_operand;

/* The result and `c` have the accumulator's dtype. float32 operands are read as TF32. The sum
 * restarts every `promote` terms, unless that is 0. A NaN has every bit set but the sign. */
ps_status ps_unit_product(const ps_product *product, const ps_unit *unit,
                          const ps_unit_operand operands[2], size_t promote);

#endif
