#include "number/reference.h"

#include "kernels/kernels.h"

static const uint64_t ONE_HALF = UINT64_C(1) << 63;

ps_real ps_real_from(bool negative, uint64_t magnitude, int scale) {
    if (!magnitude) return (ps_real){.category = PS_ZERO, .negative = negative};
    int zeros = ps_leading_zeros(magnitude);
    return (ps_real){.category = PS_FINITE,
                     .negative = negative,
                     .exponent = scale + 63 - zeros,
                     .significand = magnitude << zeros};
}

static ps_real decode_integer(const ps_dtype *type, uint64_t bits) {
    bool negative = bits & ps_sign_bit(type);
    uint64_t wrapped = type->kind == 'b' ? bits != 0
                       : negative        ? bits | ~ps_value_mask(type)
                                         : bits;
    ps_real value = ps_real_from(negative, negative ? -wrapped : wrapped, 0);
    value.is_integer = true;
    value.wrapped = wrapped;
    return value;
}

static ps_real decode_float(const ps_dtype *type, uint64_t bits) {
    const int mantissa_bits = type->mantissa_bits;
    bool negative = bits & ps_sign_bit(type);
    uint64_t code = bits & ~ps_sign_bit(type), implicit = UINT64_C(1) << mantissa_bits;
    if (type->specials == PS_SPECIALS_IEEE && code == ps_max_code(type) + 1)
        return (ps_real){.category = PS_INFINITE, .negative = negative};
    if (code > ps_max_code(type) || (type->specials == PS_SPECIALS_FNUZ && negative && !code)) {
        uint64_t payload = (code & ps_payload_mask(type)) << 1 << (63 - mantissa_bits);
        return (ps_real){.category = PS_NAN, .negative = negative, .significand = payload};
    }
    int exponent = (int)(code >> mantissa_bits) - type->bias;
    if (exponent < ps_min_exponent(type))
        return ps_real_from(negative, code, ps_min_exponent(type) - mantissa_bits);
    return ps_real_from(negative, implicit | (code & (implicit - 1)), exponent - mantissa_bits);
}

ps_real ps_decode(const ps_dtype *type, uint64_t bits) {
    bits &= ps_value_mask(type);
    return ps_is_float(type) ? decode_float(type, bits) : decode_integer(type, bits);
}

/* x / 2^shift, with the last bit set if that drops anything. */
static uint64_t shift_sticky(uint64_t x, int shift) {
    if (shift >= 64) return x != 0;
    return x >> shift | ((x & ((UINT64_C(1) << shift) - 1)) != 0);
}

/* Whether a directed mode moves a value of this sign toward zero. */
static bool rounds_inward(ps_rounding rounding, bool negative) {
    return rounding == PS_TOWARD_ZERO ||
           rounding == (negative ? PS_TOWARD_POSITIVE : PS_TOWARD_NEGATIVE);
}

/* A finite magnitude as a whole number of steps of 2^step. It must be under 2^63 steps. */
static uint64_t count_steps(const ps_real *value, int step, ps_rounding rounding, uint32_t noise) {
    int shift = step - (value->exponent - 63);
    uint64_t steps = shift < 64 ? value->significand >> shift : 0;
    uint64_t fraction = shift < 64
                            ? value->significand << (64 - shift) | shift_sticky(value->tail, shift)
                            : shift_sticky(value->significand, shift - 64) | (value->tail != 0);
    switch (rounding) {
    case PS_NEAREST_EVEN:
        return steps + (fraction > ONE_HALF || (fraction == ONE_HALF && steps & 1));
    case PS_NEAREST_AWAY: return steps + (fraction >= ONE_HALF);
    case PS_STOCHASTIC: return steps + (((fraction >> 33) + noise) >> 31);
    default: return steps + (fraction && !rounds_inward(rounding, value->negative));
    }
}

static bool encode_integer(const ps_dtype *type, const ps_real *value, ps_rounding rounding,
                           bool saturate, uint32_t noise, uint64_t *bits) {
    *bits = 0;
    if (value->category == PS_NAN || value->category == PS_ZERO) return value->category == PS_ZERO;
    uint64_t limit = value->negative ? ps_sign_bit(type) : ps_max_code(type), magnitude = limit;
    bool fits = value->category == PS_FINITE && value->exponent < 64;
    if (fits) {
        /* From 2^63 up, a number of any dtype is whole already. */
        magnitude =
            value->exponent == 63 ? value->significand : count_steps(value, 0, rounding, noise);
        fits = magnitude <= limit;
    }
    if (!fits) magnitude = limit;
    *bits = value->negative ? -magnitude : magnitude;
    if (value->is_integer && !saturate) *bits = value->wrapped;
    *bits &= ps_value_mask(type);
    return fits;
}

static bool encode_float(const ps_dtype *type, const ps_real *value, ps_rounding rounding,
                         bool saturate, uint32_t noise, uint64_t *bits) {
    const int mantissa_bits = type->mantissa_bits, min_exponent = ps_min_exponent(type);
    const bool has_nan = type->specials != PS_SPECIALS_FINITE;
    const bool is_unsigned = type->specials == PS_SPECIALS_FNU;
    const uint64_t max = ps_max_code(type), sign = value->negative ? ps_sign_bit(type) : 0;
    const uint64_t beyond = saturate || !has_nan ? max : max + 1; /* infinity, or else NaN */

    if (value->category == PS_NAN) {
        uint64_t payload = value->significand >> 1 >> (63 - mantissa_bits) & ps_payload_mask(type);
        *bits = has_nan ? sign | ps_nan_code(type) | payload : 0;
        return has_nan;
    }
    if (is_unsigned && (value->category == PS_ZERO || value->negative)) {
        *bits = saturate ? 0 : ps_nan_code(type);
        return false;
    }
    if (value->category == PS_INFINITE) {
        *bits = sign | beyond;
        return type->specials == PS_SPECIALS_IEEE;
    }

    /* Codes count the steps up from zero: each binade above the subnormals has 2^mantissa_bits. */
    uint64_t code = 0;
    if (value->category == PS_FINITE && value->exponent > ps_max_exponent(type)) {
        code = max + 1;
    } else if (value->category == PS_FINITE) {
        int exponent = PS_MAX(value->exponent, min_exponent);
        code = ((uint64_t)(exponent - min_exponent) << mantissa_bits) +
               count_steps(value, exponent - mantissa_bits, rounding, noise);
        if (is_unsigned && code) code--; /* its codes start at the first step, not at zero */
    }
    bool fits = code <= max;
    if (!fits) code = rounds_inward(rounding, value->negative) ? max : beyond;
    *bits = code || type->specials != PS_SPECIALS_FNUZ ? sign | code : 0;
    return fits;
}

bool ps_encode(const ps_dtype *type, const ps_real *value, ps_rounding rounding, bool saturate,
               uint32_t noise, uint64_t *bits) {
    if (ps_is_float(type)) return encode_float(type, value, rounding, saturate, noise, bits);
    if (ps_is_integer(type)) return encode_integer(type, value, rounding, saturate, noise, bits);
    *bits = value->category != PS_ZERO;
    return true;
}

/* SplitMix64's finalizer. */
static uint64_t mix(uint64_t x) {
    x = (x ^ (x >> 30)) * UINT64_C(0xbf58476d1ce4e5b9);
    x = (x ^ (x >> 27)) * UINT64_C(0x94d049bb133111eb);
    return x ^ (x >> 31);
}

uint64_t ps_noise_key(uint64_t seed, uint64_t counter) {
    return mix(mix(seed) + ((counter >> 32) + 1) * UINT64_C(0x9e3779b97f4a7c15));
}

ps_number ps_read_number(const ps_dtype *type, const void *src) {
    const ps_dtype *part = type->part;
    ps_number value = {.real = ps_decode(part, ps_load_bits(src, part->log2_size)),
                       .is_complex = ps_is_complex(type)};
    if (value.is_complex)
        value.imaginary =
            ps_decode(part, ps_load_bits((const char *)src + part->itemsize, part->log2_size));
    return value;
}

static bool write_part(const ps_dtype *part, char *dst, const ps_real *value, const ps_cast *cast,
                       uint64_t counter) {
    uint32_t noise = 0;
    if (cast->rounding == PS_STOCHASTIC)
        noise = ps_noise_at((uint32_t)counter, ps_noise_key(cast->seed, counter));
    uint64_t bits;
    bool fits = ps_encode(part, value, ps_rounding_to(part, cast->rounding),
                          cast->overflow == PS_SATURATE, noise, &bits);
    ps_store_bits(dst, part->log2_size, bits);
    return fits;
}

ps_fit ps_write_number(const ps_dtype *type, void *dst, const ps_number *value, const ps_cast *cast,
                       uint64_t index) {
    const ps_dtype *part = type->part;
    const bool has_imaginary = value->imaginary.category != PS_ZERO;
    if (type->kind == 'b') {
        *(uint8_t *)dst = value->real.category != PS_ZERO || has_imaginary;
        return PS_FITS;
    }
    uint64_t counter = value->is_complex && ps_is_complex(type) ? 2 * index : index;
    bool fits = write_part(part, dst, &value->real, cast, counter);
    if (ps_is_complex(type))
        fits &=
            write_part(part, (char *)dst + part->itemsize, &value->imaginary, cast, counter + 1);
    else if (has_imaginary)
        return PS_IMAGINARY;
    return fits ? PS_FITS : PS_OUT_OF_RANGE;
}

ps_fit ps_cast_element(const ps_dtype *to, void *dst, const ps_dtype *from, const void *src,
                       const ps_cast *cast, uint64_t index) {
    ps_number value = ps_read_number(from, src);
    ps_fit fit = ps_write_number(to, dst, &value, cast, index);
    /* Within one format, a NaN keeps every bit. */
    size_t size = (size_t)to->part->itemsize;
    if (to->part == from->part && value.real.category == PS_NAN) memcpy(dst, src, size);
    if (to == from && value.imaginary.category == PS_NAN)
        memcpy((char *)dst + size, (const char *)src + size, size);
    return fit;
}
