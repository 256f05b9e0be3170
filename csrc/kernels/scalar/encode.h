/* Loops that quantize. */
#include "kernels/scalar/elements.h"

/* Runs `statement` for element `i` of group `j`. Runs of a fixed length vectorize best. */
#define FOR_EACH_IN_GROUPS(statement)                                                              \
    do {                                                                                           \
        if (repeat == 1)                                                                           \
            PS_UNROLL_VECTORIZED for (size_t i = 0, j = 0; i < count; i++, j++) statement;         \
        else                                                                                       \
            for (size_t j = 0, i = 0, end = repeat; j < count; j++, end += repeat) {               \
                while (i + 32 <= end)                                                              \
                    for (size_t k = 0; k < 32; k++, i++) statement;                                \
                for (; i < end; i++) statement;                                                    \
            }                                                                                      \
    } while (0)

PS_INLINE uint32_t unscaled_bits(const void *src, size_t i, bool is_bf16) {
    return is_bf16 ? (uint32_t)((const u16 *)src)[i] << 16 : ((const u32 *)src)[i];
}

PS_INLINE float unscaled_value(const void *src, size_t i, bool is_bf16) {
    return f32_from_bits(unscaled_bits(src, i, is_bf16));
}

/* Compilers vectorize this where they would branch for `?:`. */
PS_INLINE float float_if(bool condition, float yes, float no) {
    const uint32_t mask = -(uint32_t)condition;
    return f32_from_bits((f32_bits(yes) & mask) | (f32_bits(no) & ~mask));
}

PS_INLINE float zero_for_nan(float x) { return float_if(x == x, x, 0); }

/* ---- Extremes ---- */

PS_INLINE void raise_keys_by(uint32_t *restrict keys, const void *restrict src, size_t count,
                             size_t repeat, ps_key key, bool is_bf16) {
    if (repeat == 1) {
        PS_UNROLL_VECTORIZED for (size_t i = 0; i < count; i++) keys[i] =
            PS_MAX(keys[i], ps_key_of(unscaled_bits(src, i, is_bf16), key));
        return;
    }
    for (size_t j = 0; j < count; j++) {
        uint32_t largest = keys[j];
        for (size_t i = j * repeat; i < (j + 1) * repeat; i++)
            largest = PS_MAX(largest, ps_key_of(unscaled_bits(src, i, is_bf16), key));
        keys[j] = largest;
    }
}

/* ---- Scaling ---- */

/* Adding a number so large that its last place is the format's step makes the hardware round. */
PS_INLINE float rounded_to_format(float x, uint32_t mantissa_bits, int min_exponent) {
    const uint32_t least = (uint32_t)(min_exponent + 127) << 23, most = (64u + 127) << 23;
    const uint32_t power = PS_MIN(PS_MAX(f32_bits(x) & 0x7f800000, least), most);
    const float addend = f32_from_bits(power + ((23 - mantissa_bits) << 23 | 0x400000));
    return x + addend - addend;
}

PS_INLINE float scaled_by(float x, float f, ps_scaling_formula formula) {
    if (formula == PS_MULTIPLY) return x * f;
    float y = x / f;
    if (formula == PS_INVERT) y = float_if(fabsf(1 / f) < INFINITY, x * (1 / f), y);
    if (formula == PS_INVERT || formula == PS_DIVIDE) y = float_if((f == 0) & (x == x), 0, y);
    if (formula == PS_DIVIDE_STICKY) y = f32_from_bits(f32_bits(y) | ((y == 0) & (x != 0)));
    if (formula == PS_DIVIDE_IN_F32) y += 0.0f;
    if (formula == PS_DIVIDE_IN_F16) y = rounded_to_format(y, 10, -14);
    if (formula == PS_DIVIDE_IN_BF16) y = rounded_to_format(y, 7, -126);
    return float_if(y == y, y, copysignf(NAN, x));
}

#define SCALE_BY(formula)                                                                          \
    case formula:                                                                                  \
        FOR_EACH_IN_GROUPS(dst[i] =                                                                \
                               scaled_by(unscaled_value(src, i, is_bf16), factors[j], formula));   \
        break

PS_INLINE void scale_by_formula(float *restrict dst, const void *restrict src,
                                const float *restrict factors, size_t count, size_t repeat,
                                ps_scaling_formula formula, bool is_bf16) {
    switch (formula) {
        SCALE_BY(PS_MULTIPLY);
        SCALE_BY(PS_DIVIDE);
        SCALE_BY(PS_INVERT);
        SCALE_BY(PS_DIVIDE_STICKY);
        SCALE_BY(PS_DIVIDE_IN_F32);
        SCALE_BY(PS_DIVIDE_IN_F16);
        SCALE_BY(PS_DIVIDE_IN_BF16);
    }
}

static void scale_groups_in_bf16(void *restrict dst, const void *restrict src,
                                 const float *restrict factors, size_t count, size_t repeat,
                                 float zero) {
    FOR_EACH_IN_GROUPS(
        ((u16 *)dst)[i] =
            (u16)((f32_bits(unscaled_value(src, i, true) * factors[j] + zero) + 0x8000) >> 16));
}

static void shift_groups(float *restrict values, const float *restrict zeros, size_t count,
                         size_t repeat, ps_shift shift) {
    if (shift == PS_ROUND_THEN_ADD)
        FOR_EACH_IN_GROUPS(values[i] = rintf(zero_for_nan(values[i])) + zeros[j]);
    else if (shift == PS_ADD_THEN_ROUND)
        FOR_EACH_IN_GROUPS(values[i] = rintf(zero_for_nan(values[i]) + zeros[j]));
    else
        FOR_EACH_IN_GROUPS(values[i] = zero_for_nan(values[i]) + zeros[j]);
}

/* ---- Codes ---- */

PS_INLINE uint8_t byte_code(float y, float zero, ps_code_range range) {
    y = rintf(zero_for_nan(y)) + zero;
    y = y > range.low ? y : range.low;
    return (uint8_t)((uint32_t)(int32_t)(y < range.high ? y : range.high) & range.mask);
}

/* A tie goes to the even code. */
PS_INLINE uint8_t e2m1_code(float y) {
    const float a = fabsf(y);
    return (uint8_t)((a > 0.25f) + (a >= 0.75f) + (a > 1.25f) + (a >= 1.75f) + (a > 2.5f) +
                     (a >= 3.5f) + (a > 5) + 8 * (y < 0));
}

static void bf16_groups_to_nvfp4(uint8_t *restrict dst, const void *restrict src,
                                 const uint8_t *restrict scales, size_t count,
                                 const ps_nvfp4_bounds *bounds) {
    for (size_t j = 0; j < count; j++) {
        const int16_t *bound = bounds->of_scale[scales[j] % PS_NVFP4_SCALES];
        for (size_t i = j * PS_NVFP4_GROUP; i < (j + 1) * PS_NVFP4_GROUP; i++) {
            const uint16_t bits = ((const u16 *)src)[i];
            const int16_t magnitude = (int16_t)(bits & INT16_MAX);
            int code = 8 * (bits >> 15 & (magnitude > bound[0]));
            PS_UNROLL for (int k = 1; k < 8; k++) code += magnitude > bound[k];
            dst[i] = (uint8_t)code;
        }
    }
}

PS_INLINE uint8_t bounds_below(float y, const ps_bounds *b) {
    int32_t below = 15;
    PS_UNROLL for (int k = 0; k < 15; k++) below -= y <= b->bounds[k];
    return (uint8_t)below;
}

PS_INLINE void truncate_block(uint8_t *restrict dst, uint32_t *restrict fifth_bits,
                              const void *restrict src, float factor, float origin, float offset,
                              uint8_t top, bool is_bf16) {
    for (size_t i = 0; i < 32; i++) {
        const float y = zero_for_nan((unscaled_value(src, i, is_bf16) - origin) * factor + offset);
        dst[i] = (uint8_t)PS_MIN((int32_t)y, top);
    }
    uint32_t bits = 0;
    for (int k = 0; k < 4; k++) {
        const uint64_t ones = ((const u64 *)dst)[k] >> 4 & 0x0101010101010101;
        bits |= (uint32_t)(ones * 0x0102040810204080 >> 56) << 8 * k;
    }
    *fifth_bits = bits;
}

PS_INLINE uint8_t nearest_away_code(float y) {
    return (uint8_t)(int32_t)zero_for_nan(y + copysignf(PS_ALMOST_HALF, y));
}

#define DEFINE_ENCODING(name, is_bf16)                                                             \
    static void raise_keys_##name(uint32_t *restrict keys, const void *restrict src, size_t count, \
                                  size_t repeat, ps_key key) {                                     \
        if (key == PS_MAGNITUDE) raise_keys_by(keys, src, count, repeat, PS_MAGNITUDE, is_bf16);   \
        if (key == PS_HIGHEST) raise_keys_by(keys, src, count, repeat, PS_HIGHEST, is_bf16);       \
        if (key == PS_LOWEST) raise_keys_by(keys, src, count, repeat, PS_LOWEST, is_bf16);         \
    }                                                                                              \
    static void scale_groups_##name(float *restrict dst, const void *restrict src,                 \
                                    const float *restrict factors, size_t count, size_t repeat,    \
                                    ps_scaling_formula formula) {                                  \
        scale_by_formula(dst, src, factors, count, repeat, formula, is_bf16);                      \
    }                                                                                              \
    static void multiply_to_bytes_##name(                                                          \
        uint8_t *restrict dst, const void *restrict src, const float *restrict factors,            \
        const float *restrict zeros, size_t count, size_t repeat, const ps_code_range *range) {    \
        const ps_code_range r = *range;                                                            \
        FOR_EACH_IN_GROUPS(                                                                        \
            dst[i] = byte_code(unscaled_value(src, i, is_bf16) * factors[j], zeros[j], r));        \
    }                                                                                              \
    static void divide_to_e2m1_##name(uint8_t *restrict dst, const void *restrict src,             \
                                      const float *restrict factors, size_t count,                 \
                                      size_t repeat) {                                             \
        FOR_EACH_IN_GROUPS(dst[i] = e2m1_code(unscaled_value(src, i, is_bf16) / factors[j]));      \
    }                                                                                              \
    static void count_bounds_##name(uint8_t *restrict dst, const void *restrict src,               \
                                    const float *restrict factors, size_t count, size_t repeat,    \
                                    const ps_bounds *bounds) {                                     \
        const ps_bounds b = *bounds;                                                               \
        for (size_t j = 0; j < count; j++)                                                         \
            for (size_t i = j * repeat; i < (j + 1) * repeat; i++)                                 \
                dst[i] = bounds_below(unscaled_value(src, i, is_bf16) * factors[j], &b);           \
    }                                                                                              \
    static void truncate_blocks_##name(uint8_t *restrict dst, uint32_t *restrict fifth_bits,       \
                                       const void *restrict src, const float *restrict factors,    \
                                       const float *restrict origins, size_t count, float offset,  \
                                       uint8_t top) {                                              \
        for (size_t j = 0; j < count; j++)                                                         \
            truncate_block(dst + 32 * j, fifth_bits + j,                                           \
                           (const char *)src + j * (is_bf16 ? 64 : 128), factors[j], origins[j],   \
                           offset, top, is_bf16);                                                  \
    }                                                                                              \
    static void round_blocks_##name(uint8_t *restrict dst, const void *restrict src,               \
                                    const float *restrict factors, size_t count) {                 \
        for (size_t j = 0, i = 0; j < count; j++)                                                  \
            for (size_t k = 0; k < 32; k++, i++)                                                   \
                dst[i] = nearest_away_code(unscaled_value(src, i, is_bf16) * factors[j]);          \
    }
DEFINE_ENCODING(f32, false)
DEFINE_ENCODING(bf16, true)

static void install_encode(ps_kernels *table) {
    table->encode = (ps_encode_kernels){
        .raise_keys = {raise_keys_f32, raise_keys_bf16},
        .scale = {scale_groups_f32, scale_groups_bf16},
        .shift = shift_groups,
        .scale_in_bf16 = scale_groups_in_bf16,
        .multiply_to_bytes = {multiply_to_bytes_f32, multiply_to_bytes_bf16},
        .divide_to_e2m1 = {divide_to_e2m1_f32, divide_to_e2m1_bf16},
        .bf16_to_nvfp4 = bf16_groups_to_nvfp4,
        .count_bounds = {count_bounds_f32, count_bounds_bf16},
        .truncate_blocks = {truncate_blocks_f32, truncate_blocks_bf16},
        .round_blocks = {round_blocks_f32, round_blocks_bf16},
    };
}
