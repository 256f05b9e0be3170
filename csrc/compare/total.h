/* Sums of products that do not depend on the order of their terms. Each product is rounded to 53
 * bits, with no limit on its exponent, and the sum of those is exact. */
#ifndef PS_TOTAL_H
#define PS_TOTAL_H

#include "kernels/kernels.h"

enum { PS_TOTAL_UNIT = -2240, PS_TOTAL_WORDS = 70 };

/* A two's complement integer in units of 2^PS_TOTAL_UNIT, the low word first. It has room for 2^63
 * products of any two float64. */
typedef struct {
    uint64_t words[PS_TOTAL_WORDS];
} ps_total;

/* Adds x * y * 2^scale, for finite x and y. */
void ps_total_add(ps_total *total, double x, double y, int scale);

/* Adds x[i] * y[i], or x[i] if `y` is NULL, for a block of ordinary values; see slots/compare.h.
 * No term's magnitude is above `bound`. `rest` is room for the block. */
void ps_total_add_block(ps_total *total, const double *x, const double *y, size_t n, double bound,
                        double *rest);

void ps_total_merge(ps_total *total, const ps_total *other);

#endif
