/* Loops from floats to whole numbers. */
#include "kernels/scalar/elements.h"

PS_INLINE double round_by_increment(double x, int32_t increment) {
    double integer = trunc(fabs(x)), fraction = fabs(x) - integer;
    return copysign(integer + (fraction >= 1 - increment * 0x1p-31 ? 1.0 : 0.0), x);
}

PS_KERNEL(round_f64) {
    const f64 *in = src;
    f64 *out = dst;
    const int32_t up = (int32_t)params->encode.increment[0],
                  down = (int32_t)params->encode.increment[1];
    if (noise)
        for (size_t i = 0; i < n; i++) out[i] = round_by_increment(in[i], (int32_t)noise[i]);
    else if (params->encode.nearest_even)
        for (size_t i = 0; i < n; i++) out[i] = rint(in[i]);
    else if (up == down)
        for (size_t i = 0; i < n; i++) out[i] = round_by_increment(in[i], up);
    else if (up)
        for (size_t i = 0; i < n; i++) out[i] = ceil(in[i]);
    else
        for (size_t i = 0; i < n; i++) out[i] = floor(in[i]);
}

PS_INLINE float round_half_away(float x) {
    const float integer = truncf(fabsf(x));
    return copysignf(integer + (fabsf(x) - integer >= 0.5f ? 1.0f : 0.0f), x);
}

PS_KERNEL(round_f32) {
    const f32 *in = src;
    f32 *out = dst;
    const uint32_t up = params->encode.increment[0], down = params->encode.increment[1];
    PS_ASSERT(!noise && (up || down));
    if (params->encode.nearest_even)
        for (size_t i = 0; i < n; i++) out[i] = rintf(in[i]);
    else if (up == down)
        for (size_t i = 0; i < n; i++) out[i] = round_half_away(in[i]);
    else if (up)
        for (size_t i = 0; i < n; i++) out[i] = ceilf(in[i]);
    else
        for (size_t i = 0; i < n; i++) out[i] = floorf(in[i]);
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

/* The last float32 below 2^31 is 127 short of the largest int32. */
PS_INLINE int32_t int32_of_f32(float x) {
    return truncate_f32(x, -0x1p31f, 0x1p31f - 128) | (x >= 0x1p31f ? 127 : 0);
}

/* From 2^31 up, a float32 is even, so its half converts exactly. */
PS_INLINE uint32_t uint32_of_f32(float x) {
    uint32_t bits = (uint32_t)truncate_f32(x < 0x1p31f ? x : x / 2, 0, 0x1p31f - 128);
    return bits << (x >= 0x1p31f) | (x >= 0x1p32f ? 255 : 0);
}

PS_INLINE int32_t int32_of_f64(double x) { return truncate_f64(x, INT32_MIN, INT32_MAX); }

PS_INLINE uint32_t uint32_of_f64(double x) {
    double clamped = x > 0 ? x : 0;
    clamped = clamped < UINT32_MAX ? clamped : UINT32_MAX;
    return (uint32_t)(int32_t)(trunc(clamped) - 0x1p31) ^ 0x80000000u;
}

/* The value of an element, or of its real part. */
PS_INLINE float real_of_F32(const f32 *x, size_t i) { return x[i]; }
PS_INLINE double real_of_F64(const f64 *x, size_t i) { return x[i]; }
PS_INLINE float real_of_C64(const f32 *x, size_t i) { return x[2 * i]; }
PS_INLINE double real_of_C128(const f64 *x, size_t i) { return x[2 * i]; }
PS_INLINE float real_of_BF16(const u16 *x, size_t i) { return f32_from_bits((uint32_t)x[i] << 16); }

#define DEFINE_TO_INT(name, part)                                                                  \
    PS_KERNEL(name##_to_int8) {                                                                    \
        const part low = (part)params->low, high = (part)params->high;                             \
        for (size_t i = 0; i < n; i++)                                                             \
            ((u8 *)dst)[i] = (u8)truncate_##part(real_of_##name(src, i), low, high);               \
    }                                                                                              \
    PS_KERNEL(name##_to_int16) {                                                                   \
        const part low = (part)params->low, high = (part)params->high;                             \
        for (size_t i = 0; i < n; i++)                                                             \
            ((u16 *)dst)[i] = (u16)truncate_##part(real_of_##name(src, i), low, high);             \
    }                                                                                              \
    PS_KERNEL(name##_to_int32) {                                                                   \
        if (params->low)                                                                           \
            for (size_t i = 0; i < n; i++)                                                         \
                ((i32 *)dst)[i] = int32_of_##part(real_of_##name(src, i));                         \
        else                                                                                       \
            for (size_t i = 0; i < n; i++)                                                         \
                ((u32 *)dst)[i] = uint32_of_##part(real_of_##name(src, i));                        \
    }
PS_TRUNCATED(DEFINE_TO_INT)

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

#define INSTALL_TO_INT(name, part)                                                                 \
    table->float_to_int[PS_OF_##name][0] = name##_to_int8;                                         \
    table->float_to_int[PS_OF_##name][1] = name##_to_int16;                                        \
    table->float_to_int[PS_OF_##name][2] = name##_to_int32;

static void install_to_integer(ps_kernels *table) {
    table->round_f32 = round_f32;
    table->round_f64 = round_f64;
    PS_TRUNCATED(INSTALL_TO_INT)
    table->f64_to_int64 = f64_to_int64;
}
