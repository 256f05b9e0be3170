#include "number/natural.h"

#include <string.h>

/* 5^13 is the greatest that fits a limb. */
enum { FIVES_PER_LIMB = 13 };
static const uint32_t POWERS_OF_FIVE[] = {1,       5,        25,        125,       625,
                                          3125,    15625,    78125,     390625,    1953125,
                                          9765625, 48828125, 244140625, 1220703125};

static void trim(ps_natural *x) {
    while (x->n && !x->limbs[x->n - 1]) x->n--;
}

void ps_natural_set(ps_natural *x, uint64_t value) {
    for (x->n = 0; value; value >>= 32) x->limbs[x->n++] = (uint32_t)value;
}

int ps_natural_bits(const ps_natural *x) {
    return x->n ? 32 * (x->n - 1) + 64 - ps_leading_zeros(x->limbs[x->n - 1]) : 0;
}

void ps_natural_multiply_add(ps_natural *x, uint32_t factor, uint32_t addend) {
    uint64_t carry = addend;
    for (int i = 0; i < x->n; i++, carry >>= 32) {
        carry += (uint64_t)x->limbs[i] * factor;
        x->limbs[i] = (uint32_t)carry;
    }
    if (!carry) return;
    PS_ASSERT(x->n < PS_NATURAL_LIMBS);
    x->limbs[x->n++] = (uint32_t)carry;
}

uint32_t ps_natural_divide(ps_natural *x, uint32_t divisor) {
    uint64_t rest = 0;
    for (int i = x->n - 1; i >= 0; i--) {
        rest = rest << 32 | x->limbs[i];
        x->limbs[i] = (uint32_t)(rest / divisor);
        rest %= divisor;
    }
    trim(x);
    return (uint32_t)rest;
}

static void shift_left(ps_natural *x, int shift) {
    ps_natural_multiply_add(x, UINT32_C(1) << shift % 32, 0);
    const int added = x->n ? shift / 32 : 0;
    PS_ASSERT(x->n + added <= PS_NATURAL_LIMBS);
    memmove(x->limbs + added, x->limbs, (size_t)x->n * sizeof *x->limbs);
    memset(x->limbs, 0, (size_t)added * sizeof *x->limbs);
    x->n += added;
}

/* Returns whether it dropped a bit that was set. */
static bool shift_right(ps_natural *x, int shift) {
    const int removed = PS_MIN(shift / 32, x->n);
    uint32_t dropped = 0;
    for (int i = 0; i < removed; i++) dropped |= x->limbs[i];
    x->n -= removed;
    memmove(x->limbs, x->limbs + removed, (size_t)x->n * sizeof *x->limbs);
    return dropped | ps_natural_divide(x, UINT32_C(1) << shift % 32);
}

/* Every multiplication comes before any division, so only the result is rounded. */
bool ps_natural_scale(ps_natural *x, int twos, int fives) {
    for (int left = fives; left > 0; left -= FIVES_PER_LIMB)
        ps_natural_multiply_add(x, POWERS_OF_FIVE[PS_MIN(left, FIVES_PER_LIMB)], 0);
    if (twos > 0) shift_left(x, twos);
    bool inexact = twos < 0 && shift_right(x, -twos);
    for (int left = -fives; left > 0; left -= FIVES_PER_LIMB)
        inexact |= ps_natural_divide(x, POWERS_OF_FIVE[PS_MIN(left, FIVES_PER_LIMB)]) != 0;
    return inexact;
}
