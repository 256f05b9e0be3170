/* Exact sums. */
#ifndef PS_SUM_H
#define PS_SUM_H

#include "number/scalar.h"

/* Adds `n` rows of `width` elements into one row. Row i is number `rows[i]` of those at `values`,
 * or with no `rows`, number i. Floats sum exactly and round once, integers wrap, and booleans
 * combine by "or". It runs between ps_float_enter and ps_float_leave, and polls if it is long. */
ps_status ps_sum(const ps_dtype *type, char *dst, const char *values, const size_t *rows,
                 size_t width, size_t n);

/* The value of a real float whose size the compiler knows. */
PS_INLINE double ps_load_float(const ps_dtype *type, const void *src, int log2_size) {
    typedef float loose_float PS_LOOSE;
    typedef double loose_double PS_LOOSE;
    if (log2_size < 2) return ps_float_value(type, ps_load_bits(src, log2_size));
    return log2_size == 2 ? *(const loose_float *)src : *(const loose_double *)src;
}

/* What rounding took from `sum`, the sum of `a` and `b`. It is exact, or NaN if one of the three is
 * not finite. */
PS_INLINE double ps_rounding_error(double a, double b, double sum) {
    const double part_of_b = sum - a;
    return (a - (sum - part_of_b)) + (b - part_of_b);
}

/* Adds to a running sum of two doubles, `high + low`, which holds most sums exactly. `lost` stays
 * zero as long as it does. */
PS_INLINE void ps_short_sum_add(double *high, double *low, double *lost, double value) {
    const double new_high = *high + value, error = ps_rounding_error(*high, value, new_high);
    const double new_low = *low + error;
    *lost += __builtin_fabs(ps_rounding_error(*low, error, new_low));
    *high = new_high, *low = new_low;
}

/* The bits of a sum that has lost nothing, rounded once to a real float. */
uint64_t ps_short_sum_bits(const ps_dtype *type, double high, double low);

#endif
