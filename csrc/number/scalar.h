/* One tagged value, of the kinds that a host language has. */
#ifndef PS_SCALAR_H
#define PS_SCALAR_H

#include "number/reference.h"

/* `type` is bool, int64, uint64, float64 or complex128, and the union is an element of it. */
typedef struct {
    const ps_dtype *type;
    union {
        bool boolean;
        int64_t signed_integer;
        uint64_t unsigned_integer;
        double parts[2];
    } as;
} ps_scalar;

/* The exact value of a float's bits, whatever the floating-point environment. */
double ps_float_value(const ps_dtype *type, uint64_t bits);

/* 2^exponent, from 2^-1074 to 2^1023, whatever the floating-point environment. */
PS_INLINE double ps_power_of_two(int exponent) {
    const uint64_t bits =
        exponent < -1022 ? UINT64_C(1) << (exponent + 1074) : (uint64_t)(exponent + 1023) << 52;
    double value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

/* The exact value of an element. */
PS_INLINE ps_scalar ps_load_scalar(const ps_dtype *type, const char *src) {
    const ps_dtype *part = type->part;
    uint64_t bits = ps_load_bits(src, part->log2_size);
    switch (type->kind) {
    case 'f': return (ps_scalar){PS_TYPE(FLOAT64), .as.parts = {ps_float_value(type, bits)}};
    case 'b': return (ps_scalar){PS_TYPE(BOOL), .as.boolean = bits != 0};
    case 'u':
        return (ps_scalar){PS_TYPE(UINT64), .as.unsigned_integer = bits & ps_value_mask(type)};
    case 'i':
        bits = ((bits & ps_value_mask(type)) ^ ps_sign_bit(type)) - ps_sign_bit(type);
        return (ps_scalar){PS_TYPE(INT64), .as.unsigned_integer = bits};
    default:
        return (ps_scalar){PS_TYPE(COMPLEX128),
                           .as.parts = {ps_float_value(part, bits),
                                        ps_float_value(part, ps_load_bits(src + part->itemsize,
                                                                          part->log2_size))}};
    }
}

/* Fails unless a tensor of `size` elements has an item. */
PS_INLINE ps_status ps_require_one_element(ptrdiff_t size) {
    if (size == 1) return PS_OK;
    return ps_fail(PS_VALUE_ERROR, "a Tensor with %td elements cannot be converted to Scalar",
                   size);
}

/* Rounds a double to the nearest of a narrower float, in the usual case that needs no reference:
 * well within the normal range, and not on a tie. Returns false in any other. */
PS_INLINE bool ps_round_ordinary(const ps_dtype *type, double value, uint64_t *bits) {
    const int dropped = 52 - type->mantissa_bits;
    const uint64_t all = ps_load_bits(&value, 3), wide = all & INT64_MAX;
    const uint64_t half = UINT64_C(1) << (dropped - 1);
    const int exponent = (int)(wide >> 52) - 1023;
    if (!ps_sign_bit(type) || exponent < ps_min_exponent(type) ||
        exponent >= ps_max_exponent(type) || (wide & (2 * half - 1)) == half)
        return false;
    *bits = (wide + half - ((uint64_t)(1023 - type->bias) << 52)) >> dropped |
            ps_sign_bit(type) * (all >> 63);
    return true;
}

#endif
