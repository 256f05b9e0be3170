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

ps_real ps_format_decode(const ps_float_format *f, uint64_t bits) {
    const int mantissa_bits = f->mantissa_bits, min_exponent = ps_format_min_exponent(f);
    const uint64_t max = ps_format_max_code(f), implicit = UINT64_C(1) << mantissa_bits;
    const uint64_t code = bits & ~ps_format_sign_bit(f);
    const bool negative = code != bits;
    if (ps_format_has_infinity(f) && code == max + 1)
        return (ps_real){.category = PS_INFINITE, .negative = negative};
    if (code > max || (ps_format_has_one_zero(f) && negative && !code)) {
        uint64_t payload = (code & ps_format_payload_mask(f)) << 1 << (63 - mantissa_bits);
        return (ps_real){.category = PS_NAN, .negative = negative, .significand = payload};
    }
    int exponent = (int)(code >> mantissa_bits) - f->bias;
    if (exponent < min_exponent && f->flushes)
        return ps_real_from(negative && !ps_format_has_one_zero(f), 0, 0);
    if (exponent < min_exponent) return ps_real_from(negative, code, min_exponent - mantissa_bits);
    return ps_real_from(negative, implicit | (code & (implicit - 1)), exponent - mantissa_bits);
}

ps_real ps_decode(const ps_dtype *type, uint64_t bits) {
    bits &= ps_value_mask(type);
    return ps_is_float(type) ? ps_format_decode(&type->float_format, bits)
                             : decode_integer(type, bits);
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

/* `start` plus a finite magnitude as a whole number of steps of 2^step. It must be under 2^63
 * steps. Under nearest-even, a tie makes the sum even. */
static uint64_t count_steps(const ps_real *value, int step, uint64_t start, ps_rounding rounding,
                            uint32_t noise) {
    int shift = step - (value->exponent - 63);
    uint64_t steps = start + (shift < 64 ? value->significand >> shift : 0);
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
            value->exponent == 63 ? value->significand : count_steps(value, 0, 0, rounding, noise);
        fits = magnitude <= limit;
    }
    if (!fits) magnitude = limit;
    *bits = value->negative ? -magnitude : magnitude;
    if (value->is_integer && !saturate) *bits = value->wrapped;
    *bits &= ps_value_mask(type);
    return fits;
}

/* The code of a finite value that is not zero. It is past the largest if the value overflows. */
static uint64_t finite_code(const ps_float_format *f, const ps_real *value, ps_rounding rounding,
                            uint32_t noise) {
    const int min_exponent = ps_format_min_exponent(f);
    if (value->exponent > ps_format_max_exponent(f)) return ps_format_max_code(f) + 1;
    /* Each binade above the subnormals has 2^mantissa_bits steps. */
    const int exponent = PS_MAX(value->exponent, min_exponent), step = exponent - f->mantissa_bits;
    const uint64_t below = (uint64_t)(exponent - min_exponent) << f->mantissa_bits;
    if (!ps_format_is_signed(f)) {
        /* Its codes start at the smallest normal value, and it is the significand that a tie
         * makes even: with no mantissa, ties go up. */
        const uint64_t steps = below + count_steps(value, step, 0, rounding, noise);
        return steps - PS_MIN(steps, UINT64_C(1) << f->mantissa_bits);
    }
    const uint64_t code = count_steps(value, step, below, rounding, noise);
    return code < ps_format_min_code(f) ? 0 : code;
}

bool ps_format_encode(const ps_float_format *f, const ps_real *value, ps_rounding rounding,
                      bool saturate, uint32_t noise, uint64_t *bits) {
    const bool has_nan = ps_format_has_nan(f), has_infinity = ps_format_has_infinity(f);
    const uint64_t max = ps_format_max_code(f), sign = value->negative ? ps_format_sign_bit(f) : 0;
    const uint64_t beyond = max + (!saturate && (has_infinity || has_nan));

    if (value->category == PS_NAN) {
        uint64_t payload = value->significand >> 1 >> (63 - f->mantissa_bits);
        *bits = has_nan ? sign | ps_format_nan_code(f) | (payload & ps_format_payload_mask(f)) : 0;
        return has_nan;
    }
    if (!ps_format_is_signed(f) && (value->category == PS_ZERO || value->negative)) {
        *bits = saturate ? 0 : ps_format_nan_code(f);
        return false;
    }
    if (value->category == PS_INFINITE) {
        *bits = sign | beyond;
        return has_infinity;
    }
    uint64_t code = value->category == PS_FINITE ? finite_code(f, value, rounding, noise) : 0;
    const bool fits = code <= max;
    if (!fits) code = rounds_inward(rounding, value->negative) ? max : beyond;
    *bits = code || !ps_format_has_one_zero(f) ? sign | code : 0;
    return fits;
}

bool ps_encode(const ps_dtype *type, const ps_real *value, ps_rounding rounding, bool saturate,
               uint32_t noise, uint64_t *bits) {
    if (ps_is_float(type))
        return ps_format_encode(&type->float_format, value, rounding, saturate, noise, bits);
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

void ps_fill_noise(uint32_t *noise, uint64_t seed, uint64_t counter, size_t n) {
    const size_t same_key = PS_MIN(n, (UINT64_C(1) << 32) - (uint32_t)counter);
    ps_active.noise(noise, (uint32_t)counter, ps_noise_key(seed, counter), same_key);
    if (same_key < n) ps_fill_noise(noise + same_key, seed, counter + same_key, n - same_key);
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
    if (to->part == from->part && value.real.category == PS_NAN) {
        const int log2_size = to->part->log2_size;
        ps_store_bits(dst, log2_size, ps_load_bits(src, log2_size) & ps_value_mask(to->part));
    }
    if (to == from && value.imaginary.category == PS_NAN)
        memcpy((char *)dst + size, (const char *)src + size, size);
    return fit;
}
