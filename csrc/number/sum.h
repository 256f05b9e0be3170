/* Sums of stored elements, rounded once, and the short cuts that spare most a ps_exact_sum. */
#ifndef PS_SUM_H
#define PS_SUM_H

#include "number/scalar.h"

/* Adds `n` rows of `width` elements into one row. Row i is number `rows[i]` of those at `values`,
 * or with no `rows`, number i. Floats sum exactly and round once, integers wrap, and booleans
 * combine by "or". It runs between ps_float_enter and ps_float_leave, and polls if it has over
 * 2^16 elements to add. */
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

/* Adds `value` to `*sum` and returns true, unless the result would be rounded or not finite. Of
 * the two differences, the one that takes away the larger term is always exact. */
PS_INLINE bool ps_add_if_exact(double *sum, double value) {
    const double before = *sum, after = before + value;
    if (PS_UNLIKELY(after - before != value || after - value != before)) return false;
    *sum = after;
    return true;
}

/* A running sum, `high + low`. Two doubles hold most sums exactly. */
typedef struct {
    double high, low;
} ps_short_sum;

/* Returns whether the sum is still exact. */
PS_INLINE bool ps_short_sum_add(ps_short_sum *sum, double value) {
    const double before = sum->high;
    sum->high += value;
    return ps_add_if_exact(&sum->low, ps_rounding_error(before, value, sum->high));
}

/* The nearest double. A zero `low` must leave the sign of a zero `high` alone. */
PS_INLINE double ps_short_sum_value(ps_short_sum sum) { return sum.high - (0 - sum.low); }

/* The bits of an exact sum, rounded once to a real float of under 64 bits. */
uint64_t ps_short_sum_narrow(const ps_dtype *type, ps_short_sum sum);

/* The same for any real float, whose size the compiler knows. */
PS_INLINE uint64_t ps_short_sum_bits(const ps_dtype *type, ps_short_sum sum, int log2_size) {
    if (log2_size == 3) return ps_load_bits(&(double){ps_short_sum_value(sum)}, 3);
    if (log2_size == 2 && sum.low == 0) return ps_load_bits(&(float){(float)sum.high}, 2);
    return ps_short_sum_narrow(type, sum);
}

/* How sums of a dtype of one byte are kept within it. Wider integers need no help. */
typedef struct {
    uint8_t mask;
    bool is_boolean;
} ps_wrapping;

PS_INLINE ps_wrapping ps_wrapping_of(const ps_dtype *type) {
    return (ps_wrapping){(uint8_t)ps_value_mask(type), type->kind == 'b'};
}

/* Adds one stored integer or boolean to another. */
PS_INLINE void ps_add_integer(char *sum, const char *term, ps_wrapping wrapping, int log2_size) {
    uint64_t bits = ps_load_bits(sum, log2_size) + ps_load_bits(term, log2_size);
    if (log2_size == 0) bits = wrapping.is_boolean ? bits != 0 : bits & wrapping.mask;
    ps_store_bits(sum, log2_size, bits);
}

#endif
