/* Loops for quantized data. */
#include "kernels/scalar/elements.h"

#define AFFINE_KERNEL(name)                                                                        \
    static void name(void *restrict dst, const void *restrict src, const void *restrict scale,     \
                     PS_UNUSED const void *restrict zero, size_t count, size_t repeat,             \
                     PS_UNUSED int variant)

/* Runs `statement` for element `i` and entry `j`. Loops of the usual block's length are unrolled.
 */
#define FOR_EACH_REPEAT(statement)                                                                 \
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

AFFINE_KERNEL(dequantize_f32) {
    const f32 *x = src, *s = scale, *z = zero;
    FOR_EACH_REPEAT(((f32 *)dst)[i] = (x[i] - z[j]) * s[j]);
}

/* The product rounded to odd, which float32 then rounds as it would the exact one. */
PS_INLINE double odd_product(double a, double b) {
    double product = a * b, error = fma(a, b, -product);
    uint64_t bits = f64_bits(product);
    if (error == 0 || !isfinite(product) || product == 0) return product;
    return f64_from_bits((bits - ((error < 0) != (product < 0))) | 1);
}

AFFINE_KERNEL(dequantize_f64) {
    const f64 *x = src, *s = scale, *z = zero;
    f32 *out = dst;
    if (variant == PS_SCALE_SINGLE)
        FOR_EACH_REPEAT(out[i] = (float)(x[i] - z[j]) * (float)s[j]);
    else if (variant == PS_SCALE_DOUBLE)
        FOR_EACH_REPEAT(out[i] = (float)(((float)x[i] - (float)z[j]) * s[j]));
    else if (variant == PS_SCALE_DOUBLE_SMALL)
        FOR_EACH_REPEAT(out[i] = (float)((((const f32 *)src)[i] - z[j]) * s[j]));
    else if (variant == PS_SCALE_SINGLE_ZERO)
        FOR_EACH_REPEAT(out[i] = ((float)x[i] - (float)z[j]) * (float)s[j]);
    else
        FOR_EACH_REPEAT(out[i] = (float)odd_product(x[i] - z[j], s[j]));
}

PS_INLINE float nan_to_zero(float x) { return f32_from_bits(f32_bits(x) & -(uint32_t)(x == x)); }

AFFINE_KERNEL(quantize_f32) {
    const f32 *x = src, *r = scale, *z = zero;
    f32 *out = dst;
    if (variant == PS_FUSED)
        FOR_EACH_REPEAT(out[i] = rintf(fmaf(nan_to_zero(x[i]), r[j], z[j])));
    else if (variant == PS_UNFUSED)
        FOR_EACH_REPEAT(out[i] = rintf(nan_to_zero(x[i]) * r[j] + z[j]));
    else if (variant == PS_SHIFT_LAST)
        FOR_EACH_REPEAT(out[i] = rintf(nan_to_zero(x[i]) * r[j]) + z[j]);
    else
        FOR_EACH_REPEAT(out[i] = x[i] * r[j]);
}

#define DEFINE_SCALING(type, bits)                                                                 \
    PS_INLINE u##bits sticky_product_##type(type x, type s) {                                      \
        type product = x * s;                                                                      \
        return type##_bits(product) | ((product == 0) & (x != 0));                                 \
    }                                                                                              \
    AFFINE_KERNEL(rescale_##type) {                                                                \
        const type *x = src, *s = scale;                                                           \
        FOR_EACH_REPEAT(((u##bits *)dst)[i] = sticky_product_##type(x[i], s[j]));                  \
    }                                                                                              \
    /* Without its sign, a float's bits order like an integer's. */                                \
    PS_INLINE i##bits largest_of_##type(const i##bits *x, size_t n) {                              \
        int##bits##_t most = 0;                                                                    \
        for (size_t i = 0; i < n; i++) most = PS_MAX(most, x[i] & INT##bits##_MAX);                \
        return most;                                                                               \
    }                                                                                              \
    static void largest_##type(void *restrict dst, const void *restrict src, size_t count,         \
                               size_t repeat) {                                                    \
        for (size_t j = 0; j < count; j++)                                                         \
            ((i##bits *)dst)[j] = largest_of_##type((const i##bits *)src + j * repeat, repeat);    \
    }                                                                                              \
    static void accumulate_largest_##type(void *restrict dst, const void *restrict src,            \
                                          size_t n) {                                              \
        i##bits *most = dst;                                                                       \
        PS_UNROLL_VECTORIZED for (size_t i = 0; i < n; i++) most[i] =                              \
            PS_MAX(most[i], ((const i##bits *)src)[i] & INT##bits##_MAX);                          \
    }
DEFINE_SCALING(f32, 32)
DEFINE_SCALING(f64, 64)

#define INSTALL_SCALING(wide, type)                                                                \
    table->dequantize[wide] = dequantize_##type, table->rescale[wide] = rescale_##type,            \
    table->largest[wide] = largest_##type,                                                         \
    table->accumulate_largest[wide] = accumulate_largest_##type

static void install_scaling(ps_kernels *table) {
    INSTALL_SCALING(0, f32);
    INSTALL_SCALING(1, f64);
    table->quantize = quantize_f32;
}
