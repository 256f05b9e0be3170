/* Sums of products that do not depend on the order of their terms. Each product is rounded to 53
 * bits, with no limit on its exponent, and the sum of those is exact. */
#ifndef PS_TOTAL_H
#define PS_TOTAL_H

#include "kernels/kernels.h"
#include "number/dtype.h"

enum { PS_TOTAL_UNIT = -2240, PS_TOTAL_WORDS = 70 };

/* A two's complement integer in units of 2^PS_TOTAL_UNIT, the low word first. It has room for 2^63
 * products of any two float64. */
typedef struct {
    uint64_t words[PS_TOTAL_WORDS];
} ps_total;

/* Adds x * y * 2^scale, for finite x and y. */
void ps_total_add(ps_total *total, double x, double y, int scale);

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
void ps_total_add_block(ps_total *total, const ps_factors *x, const ps_factors *y, size_t n,
                        double *rest);

void ps_total_merge(ps_total *total, const ps_total *other);

#endif
