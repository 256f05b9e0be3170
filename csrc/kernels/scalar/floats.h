/* Loops from floats to floats. */
#include "kernels/scalar/elements.h"

/* Rounds an IEEE float of `bits` bits to the format `e`, in integer arithmetic.
 *
 * With the exponent rebased to the target's, a normal value is its code followed by `shift`
 * fraction bits. A value in the target's subnormal range is the same with a longer shift.
 * A fixed increment repeats its last bit for ever, so all ones carries any fraction but zero. */
#define DEFINE_NARROW(bits, mantissa, bias)                                                        \
    PS_INLINE uint32_t narrow_##bits(u##bits x, const ps_encoding *e, const uint32_t *noise) {     \
        const i##bits infinity = (i##bits)(2 * bias + 1) << mantissa, longest = bits - 1;          \
        const i##bits min_field = e->min_exponent + bias, dropped = mantissa - e->mantissa_bits;   \
        u##bits negative = -(x >> longest);                                                        \
        i##bits magnitude = (i##bits)(x << 1 >> 1);                                                \
        i##bits field = PS_MIN(PS_MAX(magnitude >> mantissa, 1), min_field);                       \
        u##bits fixed = (u##bits)(magnitude - ((field - 1) << mantissa));                          \
        i##bits full_shift = dropped + min_field - field, shift = PS_MIN(full_shift, longest);     \
        u##bits increment =                                                                        \
            noise ? *noise : e->increment[0] ^ (negative & (e->increment[0] ^ e->increment[1]));   \
        increment = increment << (bits - 32) | (noise ? 0 : -(increment & 1) >> 31 >> 1);          \
        if (noise) fixed >>= PS_MIN(full_shift - shift, longest);                                  \
        increment = (increment >> (longest - shift)) + ((fixed >> shift) & e->ties_to_even);       \
        i##bits limit = (i##bits)(e->limit[0] ^ (negative & (e->limit[0] ^ e->limit[1])));         \
        u##bits code = (u##bits)PS_MIN((i##bits)((fixed + increment) >> shift), limit);            \
        code = magnitude == infinity ? e->infinity : code;                                         \
        code |= negative & (code ? e->sign_bit : e->zero_sign);                                    \
        u##bits nan = e->nan | ((u##bits)(magnitude >> dropped) & e->payload) |                    \
                      (negative & (e->nan ? e->sign_bit : 0));                                     \
        return (uint32_t)(magnitude > infinity ? nan : code);                                      \
    }
DEFINE_NARROW(32, 23, 127)
DEFINE_NARROW(64, 52, 1023)

/* narrow_64 with noise, in words of 32 bits, of which a vector has twice as many. The top of the
 * significand is cut into whole steps and 31 bits of a fraction, which is all that noise reaches.
 */
PS_INLINE uint32_t narrow_64_noisily(uint64_t x, const ps_encoding *e, uint32_t noise) {
    const uint32_t high = (uint32_t)(x >> 32), low = (uint32_t)x, negative = -(high >> 31);
    const int32_t infinity = 0x7ff00000, magnitude = (int32_t)((high & INT32_MAX) | (low != 0));
    const int32_t field = magnitude >> 20, binades = PS_MAX(field, 1) - (e->min_exponent + 1023);
    const uint32_t significand = (field ? 1u << 31 : 0) | (high << 11 & INT32_MAX) | low >> 21;

    /* A shift may be longer than a word, and so is made in two parts. */
    const int32_t shift = 31 - (int32_t)e->mantissa_bits - PS_MIN(binades, 0);
    const int32_t first = PS_MIN(shift, 31), second = PS_MIN(shift - first, 31);
    const uint32_t moved = significand << (31 - first) | low << 11 >> 1 >> first;
    const uint32_t whole = second ? 0 : significand >> first;
    const uint32_t fraction = shift > 62 ? 0 : moved >> second & INT32_MAX;

    /* Every target overflows within 256 binades. */
    uint32_t code = (uint32_t)PS_MIN(PS_MAX(binades, 0), 256) << e->mantissa_bits;
    code = PS_MIN(code + whole + ((fraction + noise) >> 31), e->limit[0]);
    code = magnitude == infinity ? e->infinity : code;
    code |= negative & (code ? e->sign_bit : e->zero_sign);
    const uint32_t nan = e->nan | (significand >> (31 - e->mantissa_bits) & e->payload) |
                         (negative & (e->nan ? e->sign_bit : 0));
    return magnitude > infinity ? nan : code;
}

PS_INLINE uint32_t narrow_any_64(uint64_t x, const ps_encoding *e, const uint32_t *noise) {
    return noise ? narrow_64_noisily(x, e, *noise) : narrow_64(x, e, NULL);
}

#define NARROWING(name, from, to, result)                                                          \
    PS_KERNEL(name) {                                                                              \
        const ps_encoding e = params->encode;                                                      \
        for (size_t i = 0; noise && i < n; i++) {                                                  \
            const from x = ((const from *)src)[i];                                                 \
            const uint32_t *increment = &(uint32_t){noise[i]};                                     \
            ((to *)dst)[i] = (to)(result);                                                         \
        }                                                                                          \
        for (size_t i = 0; !noise && i < n; i++) {                                                 \
            const from x = ((const from *)src)[i];                                                 \
            const uint32_t *increment = NULL;                                                      \
            ((to *)dst)[i] = (to)(result);                                                         \
        }                                                                                          \
    }

NARROWING(narrow_f64_16, u64, u16, narrow_any_64(x, &e, increment))
NARROWING(narrow_f64_32, u64, u32, narrow_any_64(x, &e, increment))

#ifndef PS_MOBILE
NARROWING(narrow_f64_8, u64, u8, narrow_any_64(x, &e, increment))

/* Finishes a cast to a format with no mantissa, sign or zero, whose limit[1] is the code of what is
 * not positive. `x` and `infinity` are the source's top 32 bits, with a sticky last one. */
PS_INLINE uint32_t power_of_two_code(int32_t rounded, uint32_t x, int32_t infinity,
                                     const ps_encoding *e) {
    const int32_t magnitude = (int32_t)(x & INT32_MAX);
    uint32_t code = (uint32_t)PS_MIN(PS_MAX(rounded, 0), (int32_t)e->limit[0]);
    code = magnitude == infinity ? e->infinity : code;
    code = (int32_t)x <= 0 ? e->limit[1] : code;
    return magnitude > infinity ? e->nan : code;
}

PS_INLINE uint32_t power_of_two_64(uint64_t x, const ps_encoding *e, const uint32_t *noise) {
    uint64_t increment = noise ? *noise : e->increment[0];
    increment = (increment << 21 | (noise ? 0 : -(increment & 1) >> 43)) + e->ties_to_even;
    const int32_t rounded = (int32_t)((x + increment) >> 52) - (1023 + e->min_exponent);
    return power_of_two_code(rounded, (uint32_t)(x >> 32) | ((uint32_t)x != 0), 0x7ff00000, e);
}

/* For a bias of 127. The lowest binade is then subnormal in float32, so its fraction is doubled. */
PS_INLINE uint32_t power_of_two_32(uint32_t x, const ps_encoding *e, const uint32_t *noise) {
    const int32_t normal = 0x800000, magnitude = (int32_t)(x & INT32_MAX);
    const int32_t fixed = PS_MAX(magnitude - PS_MAX(normal - magnitude, 0), 0);
    const uint32_t increment = ((noise ? *noise : e->increment[0]) >> 8) + e->ties_to_even;
    return power_of_two_code((int32_t)(((uint32_t)fixed + increment) >> 23), x, 0x7f800000, e);
}
NARROWING(f64_to_power_of_two, u64, u8, power_of_two_64(x, &e, increment))
NARROWING(f32_to_power_of_two, u32, u8, power_of_two_32(x, &e, increment))

/* The top mantissa bit makes code 0 the subnormal 2^-127, and code 255 a NaN. */
MAP(power_of_two_to_f32, u8, u32, (uint32_t)x << 23 | ((uint32_t)x - 1 > 253 ? 0x400000u : 0))
MAP(power_of_two_to_bf16, u8, u16, (u16)(x << 7 | ((u16)(x - 1) > 253 ? 0x40 : 0)))
#endif

/* A tie's last bit is clear, so setting it moves just the ties. It would make an infinity a NaN. */
MAP(f64_to_f32_away, f64, f32, (float)f64_from_bits(f64_bits(x) | (fabs(x) < INFINITY)))
MAP(f32_to_f64, f32, f64, x)
MAP(f64_to_c64, f64, u64, f32_bits((float)x))
MAP(c64_to_f64, u64, f64, f32_from_bits((uint32_t)x))

PS_KERNEL(f32_to_c128) {
    for (size_t i = 0; i < n; i++) {
        ((f64 *)dst)[2 * i] = ((const f32 *)src)[i];
        ((f64 *)dst)[2 * i + 1] = 0;
    }
}

PS_KERNEL(c128_to_f32) {
    for (size_t i = 0; i < n; i++) ((f32 *)dst)[i] = (float)((const f64 *)src)[2 * i];
}
MAP(clamp_infinity_16, u16, u16, (u16)(x - ((u16)(x & 0x7fff) == (u16)p.infinity)))
MAP(clamp_infinity_32, u32, u32, x - ((x & INT32_MAX) == (u32)p.infinity))
MAP(clamp_infinity_64, u64, u64, x - ((x & INT64_MAX) == p.infinity))

static void install_floats(ps_kernels *table) {
#ifndef PS_MOBILE
    table->narrow_f64[0] = narrow_f64_8;
    table->f64_to_power_of_two = f64_to_power_of_two;
    table->f32_to_power_of_two = f32_to_power_of_two;
    table->power_of_two_to_f32 = power_of_two_to_f32;
    table->power_of_two_to_bf16 = power_of_two_to_bf16;
#endif
    table->narrow_f64[1] = narrow_f64_16;
    table->narrow_f64[2] = narrow_f64_32;
    table->f64_to_f32_away = f64_to_f32_away;
    table->convert[PS_AS_F32][PS_AS_F64] = f32_to_f64;
    table->recast_part[0][0] = f32_to_c128;
    table->recast_part[0][1] = f64_to_c64;
    table->recast_part[1][0] = c64_to_f64;
    table->recast_part[1][1] = c128_to_f32;
    table->clamp_infinity[1] = clamp_infinity_16;
    table->clamp_infinity[2] = clamp_infinity_32;
    table->clamp_infinity[3] = clamp_infinity_64;
}
