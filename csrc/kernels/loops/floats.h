/* Loops that read floats. */
#include "elements.h"

/* Rounds an IEEE float of `bits` bits to the format `e`, in integer arithmetic.
 *
 * With the exponent rebased to the target's, a normal value is its code followed by `shift`
 * fraction bits. A value in the target's subnormal range is the same with a longer shift.
 * A fixed nudge repeats its last bit for ever, so all ones carries any fraction but zero. */
#define DEFINE_NARROW(bits, mantissa, bias)                                                        \
    PS_INLINE uint32_t narrow_##bits(u##bits x, const ps_encoding *e, const uint32_t *noise) {     \
        const i##bits infinity = (i##bits)(2 * bias + 1) << mantissa, longest = bits - 1;          \
        const i##bits min_field = e->min_exponent + bias, dropped = mantissa - e->mantissa_bits;   \
        u##bits negative = -(x >> longest);                                                        \
        i##bits magnitude = (i##bits)(x << 1 >> 1);                                                \
        i##bits field = PS_MIN(PS_MAX(magnitude >> mantissa, 1), min_field);                       \
        u##bits fixed = (u##bits)(magnitude - ((field - 1) << mantissa));                          \
        i##bits full_shift = dropped + min_field - field, shift = PS_MIN(full_shift, longest);     \
        u##bits nudge = noise ? *noise : e->nudge[0] ^ (negative & (e->nudge[0] ^ e->nudge[1]));   \
        nudge = nudge << (bits - 32) | (noise ? 0 : -(nudge & 1) >> 31 >> 1);                      \
        if (noise) fixed >>= PS_MIN(full_shift - shift, longest);                                  \
        nudge = (nudge >> (longest - shift)) + ((fixed >> shift) & e->ties_to_even);               \
        i##bits limit = (i##bits)(e->limit[0] ^ (negative & (e->limit[0] ^ e->limit[1])));         \
        u##bits code = (u##bits)PS_MIN((i##bits)((fixed + nudge) >> shift), limit);                \
        code = magnitude == infinity ? e->infinity : code;                                         \
        code |= negative & (code ? e->sign_bit : e->zero_sign);                                    \
        u##bits nan = e->nan | ((u##bits)(magnitude >> dropped) & e->payload) |                    \
                      (negative & (e->nan ? e->sign_bit : 0));                                     \
        return (uint32_t)(magnitude > infinity ? nan : code);                                      \
    }
DEFINE_NARROW(32, 23, 127)
DEFINE_NARROW(64, 52, 1023)

#define NARROWING(name, from, to, result)                                                          \
    PS_KERNEL(name) {                                                                              \
        const ps_encoding e = params->encode;                                                      \
        for (size_t i = 0; noise && i < n; i++) {                                                  \
            const from x = ((const from *)src)[i];                                                 \
            const uint32_t *nudge = &(uint32_t){noise[i]};                                         \
            ((to *)dst)[i] = (to)(result);                                                         \
        }                                                                                          \
        for (size_t i = 0; !noise && i < n; i++) {                                                 \
            const from x = ((const from *)src)[i];                                                 \
            const uint32_t *nudge = NULL;                                                          \
            ((to *)dst)[i] = (to)(result);                                                         \
        }                                                                                          \
    }

NARROWING(narrow_f64_16, u64, u16, narrow_64(x, &e, nudge))
NARROWING(narrow_f64_32, u64, u32, narrow_64(x, &e, nudge))

#ifndef PS_MOBILE
NARROWING(narrow_f64_8, u64, u8, narrow_64(x, &e, nudge))

/* The format has no mantissa, sign or zero. limit[1] is the code of what is not positive. */
PS_INLINE uint32_t to_power_of_two(uint64_t x, const ps_encoding *e, const uint32_t *noise) {
    const int64_t infinity = INT64_C(0x7ff) << 52, magnitude = (int64_t)(x & INT64_MAX);
    uint64_t nudge = noise ? *noise : e->nudge[0];
    nudge = (nudge << 21 | (noise ? 0 : -(nudge & 1) >> 43)) + e->ties_to_even;
    int64_t code = (int64_t)(((uint64_t)magnitude + nudge) >> 52) - (1023 + e->min_exponent);
    code = PS_MIN(PS_MAX(code, 0), (int64_t)e->limit[0]);
    code = magnitude == infinity ? e->infinity : code;
    code = (int64_t)x <= 0 ? e->limit[1] : code;
    return (uint32_t)(magnitude > infinity ? e->nan : code);
}
NARROWING(f64_to_power_of_two, u64, u8, to_power_of_two(x, &e, nudge))
/* The top mantissa bit makes code 0 the subnormal 2^-127, and code 255 a NaN. */
MAP(power_of_two_to_f32, u8, u32, (uint32_t)x << 23 | ((uint32_t)x - 1 > 253 ? 0x400000u : 0))
#endif

MAP(f32_to_f64, f32, f64, x)
MAP(clamp_infinity_16, u16, u16, (u16)(x - ((u16)(x & 0x7fff) == (u16)p.infinity)))
MAP(clamp_infinity_32, u32, u32, x - ((x & INT32_MAX) == (u32)p.infinity))
MAP(clamp_infinity_64, u64, u64, x - ((x & INT64_MAX) == p.infinity))

PS_INLINE double round_by_nudge(double x, int32_t nudge) {
    double whole = trunc(fabs(x)), fraction = fabs(x) - whole;
    return copysign(whole + (fraction >= 1 - nudge * 0x1p-31 ? 1.0 : 0.0), x);
}

PS_KERNEL(round_f64) {
    const f64 *in = src;
    f64 *out = dst;
    const int32_t up = (int32_t)params->encode.nudge[0], down = (int32_t)params->encode.nudge[1];
    if (noise)
        for (size_t i = 0; i < n; i++) out[i] = round_by_nudge(in[i], (int32_t)noise[i]);
    else if (params->encode.nearest_even)
        for (size_t i = 0; i < n; i++) out[i] = rint(in[i]);
    else if (up == down)
        for (size_t i = 0; i < n; i++) out[i] = round_by_nudge(in[i], up);
    else if (up)
        for (size_t i = 0; i < n; i++) out[i] = ceil(in[i]);
    else
        for (size_t i = 0; i < n; i++) out[i] = floor(in[i]);
}

/* NaN is masked to zero last: with a branch for it, compilers vectorize this badly. */
#define DEFINE_TRUNCATE(type, bits)                                                                \
    PS_INLINE int32_t truncate_##type(type x, type low, type high) {                               \
        type clamped = x > low ? x : low;                                                          \
        clamped = clamped < high ? clamped : high;                                                 \
        return (int32_t)type##_from_bits(type##_bits(clamped) & -(u##bits)(x == x));               \
    }
DEFINE_TRUNCATE(f32, 32)
DEFINE_TRUNCATE(f64, 64)

MAP(f32_to_int8, f32, u8, (u8)truncate_f32(x, (float)p.low, (float)p.high))
MAP(f32_to_int16, f32, u16, (u16)truncate_f32(x, (float)p.low, (float)p.high))
/* The last float32 below 2^31 is 127 short of the largest int32. */
MAP(f32_to_int32, f32, i32, truncate_f32(x, -0x1p31f, 0x1p31f - 128) | (x >= 0x1p31f ? 127 : 0))
/* From 2^31 up, a float32 is even, so its half converts exactly. */
MAP(f32_to_uint32, f32, u32,
    (u32)truncate_f32(x < 0x1p31f ? x : x / 2, 0, 0x1p31f - 128) << (x >= 0x1p31f) |
        (x >= 0x1p32f ? 255 : 0))
MAP(f64_to_int8, f64, u8, (u8)truncate_f64(x, (double)p.low, (double)p.high))
MAP(f64_to_int16, f64, u16, (u16)truncate_f64(x, (double)p.low, (double)p.high))
MAP(f64_to_int32, f64, i32, truncate_f64(x, (double)p.low, (double)p.high))

/* Adding 1.5 * 2^52 to a whole number below 2^51 leaves its two's complement in the mantissa.
 * That vectorizes; the rare block with a larger number or a NaN is then done again. */
PS_KERNEL(f64_to_int64) {
    const f64 *in = src;
    u64 *out = dst;
    const double low = (double)params->low, high = (double)params->high, magic = 0x1.8p52;
    uint64_t changed = 0;
    for (size_t i = 0; i < n; i++) {
        double x = low > in[i] ? low : in[i];
        uint64_t bits = f64_bits(trunc(high < x ? high : x) + magic);
        changed |= bits ^ f64_bits(magic);
        out[i] = bits - f64_bits(magic);
    }
    for (size_t i = 0; changed >> 52 && i < n; i++) {
        double x = in[i];
        if (x >= high)
            out[i] = params->high;
        else if (x <= low)
            out[i] = (uint64_t)params->low;
        else if (x >= 0x1p63)
            out[i] = (uint64_t)x;
        else
            out[i] = x == x ? (uint64_t)(int64_t)x : 0;
    }
}

static void install_floats(ps_kernels *table) {
#ifndef PS_MOBILE
    table->narrow_f64[0] = narrow_f64_8;
    table->f64_to_power_of_two = f64_to_power_of_two;
    table->power_of_two_to_f32 = power_of_two_to_f32;
#endif
    table->narrow_f64[1] = narrow_f64_16;
    table->narrow_f64[2] = narrow_f64_32;
    table->convert[PS_AS_F32][PS_AS_F64] = f32_to_f64;
    table->clamp_infinity[1] = clamp_infinity_16;
    table->clamp_infinity[2] = clamp_infinity_32;
    table->clamp_infinity[3] = clamp_infinity_64;
    table->round_f64 = round_f64;
    table->f32_to_int[0] = f32_to_int8;
    table->f32_to_int[1] = f32_to_int16;
    table->f32_to_int[2] = f32_to_int32;
    table->f32_to_uint32 = f32_to_uint32;
    table->f64_to_int[0] = f64_to_int8;
    table->f64_to_int[1] = f64_to_int16;
    table->f64_to_int[2] = f64_to_int32;
    table->f64_to_int[3] = f64_to_int64;
}
