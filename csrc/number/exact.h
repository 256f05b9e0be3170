/* The exact sum of any numbers and products, which does not depend on the order of its terms. */
#ifndef PS_EXACT_H
#define PS_EXACT_H

#include "kernels/kernels.h"
#include "number/reference.h"

enum { PS_EXACT_UNIT = -2304, PS_EXACT_WORDS = 70 };

/* All zero bits is the empty sum. It has room for 2^63 products of any two numbers. */
typedef struct {
    /* A two's complement integer in units of 2^PS_EXACT_UNIT, the low word first. */
    uint64_t words[PS_EXACT_WORDS];
    uint64_t seen; /* a bit for each kind of term, for infinities, NaNs and the sign of zero */
} ps_exact_sum;

/* These two take numbers of any dtype, as ps_decode gives them. */
void ps_exact_add(ps_exact_sum *sum, const ps_real *x);
void ps_exact_add_product(ps_exact_sum *sum, const ps_real *x, const ps_real *y);

/* Adds count * 2^exponent, for an exponent from PS_EXACT_UNIT to 2048. */
void ps_exact_add_scaled(ps_exact_sum *sum, int64_t count, int exponent);

void ps_exact_merge(ps_exact_sum *sum, const ps_exact_sum *other);

/* With enough bits that ps_encode rounds it once, in any mode. Infinities and NaNs add as in
 * IEEE 754. A zero is negative only if every term was a negative zero. */
ps_real ps_exact_value(const ps_exact_sum *sum);

/* ---- Products that are first rounded to 53 bits, with no limit on their exponent ---- */

/* Adds x * y * 2^scale, for finite x and y. */
void ps_exact_add_rounded(ps_exact_sum *sum, double x, double y, int scale);

/* A block of ordinary values, as in slots/compare.h, and what is known of them. */
typedef struct {
    const double *values;
    ps_extent extent;
    int mantissa_bits; /* none has more bits than this after its first */
} ps_factors;

PS_INLINE int ps_mantissa_bits_of(const ps_dtype *type) {
    return ps_is_float(type->part) ? type->part->mantissa_bits : PS_MIN(type->bits, 52);
}

/* Adds the products of two blocks, or the values of one if `y` is NULL. `rest` is room for one. */
void ps_exact_add_block(ps_exact_sum *sum, const ps_factors *x, const ps_factors *y, size_t n,
                        double *rest);

#endif
