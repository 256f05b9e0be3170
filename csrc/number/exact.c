#include "number/exact.h"

#include <math.h>

#include "kernels/scalar/elements.h"

__extension__ typedef unsigned __int128 wide_natural;

enum { FINITE = 1, MINUS_ZERO = 2, PLUS_INFINITY = 4, MINUS_INFINITY = 8 };
enum { NOT_A_NUMBER = PLUS_INFINITY | MINUS_INFINITY };

static void carry_into(ps_exact_sum *sum, int at, uint64_t amount, bool subtracts) {
    for (; amount && at < PS_EXACT_WORDS; at++) {
        const uint64_t before = sum->words[at];
        sum->words[at] = subtracts ? before - amount : before + amount;
        amount = subtracts ? before < amount : sum->words[at] < amount;
    }
}

static void add_magnitude(ps_exact_sum *sum, uint64_t magnitude, int exponent, bool negative) {
    PS_ASSERT(exponent >= PS_EXACT_UNIT);
    const int place = exponent - PS_EXACT_UNIT, shift = place % 64;
    carry_into(sum, place / 64, magnitude << shift, negative);
    carry_into(sum, place / 64 + 1, magnitude >> 1 >> (63 - shift), negative);
    sum->seen |= FINITE;
}

void ps_exact_add_scaled(ps_exact_sum *sum, int64_t count, int exponent) {
    add_magnitude(sum, count < 0 ? -(uint64_t)count : (uint64_t)count, exponent, count < 0);
}

void ps_exact_add(ps_exact_sum *sum, const ps_real *x) {
    switch (x->category) {
    case PS_FINITE: add_magnitude(sum, x->significand, x->exponent - 63, x->negative); break;
    case PS_ZERO: sum->seen |= x->negative ? MINUS_ZERO : FINITE; break;
    case PS_INFINITE: sum->seen |= x->negative ? MINUS_INFINITY : PLUS_INFINITY; break;
    default: sum->seen |= NOT_A_NUMBER;
    }
}

void ps_exact_add_product(ps_exact_sum *sum, const ps_real *x, const ps_real *y) {
    const bool negative = x->negative != y->negative;
    if (x->category == PS_FINITE && y->category == PS_FINITE) {
        const wide_natural product = (wide_natural)x->significand * y->significand;
        const int exponent = x->exponent + y->exponent - 126;
        add_magnitude(sum, (uint64_t)product, exponent, negative);
        add_magnitude(sum, (uint64_t)(product >> 64), exponent + 64, negative);
        return;
    }
    ps_real special = {.category = PS_MAX(x->category, y->category), .negative = negative};
    if (x->category == PS_ZERO || y->category == PS_ZERO)
        special.category = special.category <= PS_FINITE ? PS_ZERO : PS_NAN;
    ps_exact_add(sum, &special);
}

void ps_exact_merge(ps_exact_sum *sum, const ps_exact_sum *other) {
    for (int at = 0; at < PS_EXACT_WORDS; at++) carry_into(sum, at, other->words[at], false);
    sum->seen |= other->seen;
}

ps_real ps_exact_value(const ps_exact_sum *sum) {
    const uint64_t infinities = sum->seen & NOT_A_NUMBER;
    if (infinities == NOT_A_NUMBER) return (ps_real){.category = PS_NAN};
    if (infinities)
        return (ps_real){.category = PS_INFINITE, .negative = infinities == MINUS_INFINITY};

    ps_exact_sum magnitude = *sum;
    uint64_t *words = magnitude.words;
    const bool negative = words[PS_EXACT_WORDS - 1] >> 63;
    if (negative) {
        for (int at = 0; at < PS_EXACT_WORDS; at++) words[at] = ~words[at];
        carry_into(&magnitude, 0, 1, false);
    }
    int top = PS_EXACT_WORDS - 1;
    while (top >= 0 && !words[top]) top--;
    if (top < 0) return (ps_real){.category = PS_ZERO, .negative = sum->seen == MINUS_ZERO};

    ps_real value = ps_real_from(negative, words[top], PS_EXACT_UNIT + 64 * top);
    const int shift = ps_leading_zeros(words[top]);
    const uint64_t second = top > 0 ? words[top - 1] : 0, third = top > 1 ? words[top - 2] : 0;
    value.significand |= second >> 1 >> (63 - shift);
    value.tail = second << shift | third >> 1 >> (63 - shift) | (third << shift != 0);
    for (int at = 0; at < top - 2; at++) value.tail |= words[at] != 0;
    return value;
}

/* ---- Rounded products ---- */

void ps_exact_add_rounded(ps_exact_sum *sum, double x, double y, int scale) {
    PS_ASSERT(isfinite(x) && isfinite(y));
    int x_exponent, y_exponent;
    /* Unless it is zero, this lies in [1/4, 1), so it is a whole number of 2^-54. */
    const double product = frexp(x, &x_exponent) * frexp(y, &y_exponent);
    ps_exact_add_scaled(sum, (int64_t)(product * 0x1p54), x_exponent + y_exponent + scale - 54);
}

static double power_of_two(int exponent) {
    PS_ASSERT(exponent >= -1074 && exponent <= 1023);
    return f64_from_bits(exponent < -1022 ? UINT64_C(1) << (exponent + 1074)
                                          : (uint64_t)(exponent + 1023) << 52);
}

static int exponent_of(double magnitude) { return (int)(f64_bits(magnitude) >> 52) - 1023; }

/* The terms are whole numbers of 2^bottom, up to 2^top. Each round takes the next 101 bits of all
 * of them, and for most blocks one is enough. */
void ps_exact_add_block(ps_exact_sum *sum, const ps_factors *x, const ps_factors *y, size_t n,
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
        int64_t counts[2];
        ps_active.compare.split_sum(counts, top - 101 > bottom ? rest : NULL, terms, others, n,
                                    units, n_units);
        for (int k = 0; k < n_units; k++) ps_exact_add_scaled(sum, counts[k], top - 50 - 51 * k);
    }
}
