#include "compare/total.h"

#include <math.h>
#include <string.h>

#include "kernels/scalar/elements.h"

static void carry_into(ps_total *total, int at, uint64_t amount, bool subtracts) {
    for (; amount && at < PS_TOTAL_WORDS; at++) {
        const uint64_t before = total->words[at];
        total->words[at] = subtracts ? before - amount : before + amount;
        amount = subtracts ? before < amount : total->words[at] < amount;
    }
}

/* Adds count * 2^exponent. */
static void add_units(ps_total *total, int64_t count, int exponent) {
    const int place = exponent - PS_TOTAL_UNIT, shift = place % 64;
    const uint64_t magnitude = count < 0 ? -(uint64_t)count : (uint64_t)count;
    PS_ASSERT(place >= 0);
    carry_into(total, place / 64, magnitude << shift, count < 0);
    carry_into(total, place / 64 + 1, magnitude >> 1 >> (63 - shift), count < 0);
}

void ps_total_add(ps_total *total, double x, double y, int scale) {
    PS_ASSERT(isfinite(x) && isfinite(y));
    int x_exponent, y_exponent;
    /* Unless it is zero, this lies in [1/4, 1), so it is a whole number of 2^-54. */
    const double product = frexp(x, &x_exponent) * frexp(y, &y_exponent);
    add_units(total, (int64_t)(product * 0x1p54), x_exponent + y_exponent + scale - 54);
}

static double power_of_two(int exponent) {
    PS_ASSERT(exponent >= -1074 && exponent <= 1023);
    return f64_from_bits(exponent < -1022 ? UINT64_C(1) << (exponent + 1074)
                                          : (uint64_t)(exponent + 1023) << 52);
}

static int exponent_of(double magnitude) { return (int)(f64_bits(magnitude) >> 52) - 1023; }

/* The terms are whole numbers of 2^bottom, up to 2^top. Each round takes the next 101 bits of all
 * of them, and for most blocks one is enough. */
void ps_total_add_block(ps_total *total, const ps_factors *x, const ps_factors *y, size_t n,
                        double *rest) {
    const ps_factors *const factors[] = {x, y};
    int top = 0, least = 0, mantissa_bits = 0;
    for (int k = 0; k < 2 && factors[k]; k++) {
        const ps_extent *extent = &factors[k]->extent;
        if (isinf(extent->below_least)) return; /* they are all zeros */
        top += exponent_of(PS_MAX(extent->high, -extent->low)) + 1;
        /* The float32 just below the least one is zero. */
        least += exponent_of(extent->below_least ? extent->below_least : 0x1p-149);
        mantissa_bits += factors[k]->mantissa_bits;
    }
    const int bottom = least - PS_MIN(mantissa_bits, 52);
    const double *terms = x->values, *others = y ? y->values : NULL;
    for (; top > bottom; terms = rest, others = NULL, top -= 101) {
        const double units[2] = {power_of_two(top - 50), power_of_two(top - 101)};
        const int n_units = top - 50 > bottom ? 2 : 1;
        int64_t sums[2];
        ps_active.compare.split_sum(sums, top - 101 > bottom ? rest : NULL, terms, others, n, units,
                                    n_units);
        for (int k = 0; k < n_units; k++) add_units(total, sums[k], top - 50 - 51 * k);
    }
}

void ps_total_merge(ps_total *total, const ps_total *other) {
    for (int at = 0; at < PS_TOTAL_WORDS; at++) carry_into(total, at, other->words[at], false);
}
