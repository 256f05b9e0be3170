/* Loops that decode quantized data. */
#include "kernels/scalar/elements.h"
#include "kernels/scalar/ggml.h"

/* Runs `statement` for each element `i` below `n`, with `j` the entry that serves it. */
#define FOR_EACH_CODE(statement)                                                                   \
    do {                                                                                           \
        if (repeat == 1)                                                                           \
            for (size_t i = 0, j = 0; i < n; i++, j++) statement;                                  \
        else                                                                                       \
            for (size_t i = 0, j = 0; i < n; j++)                                                  \
                for (const size_t end = i + PS_MIN(repeat, n - i); i < end; i++) statement;        \
    } while (0)

PS_INLINE void numbers_of_codes(f32 *restrict x, const u8 *restrict codes, size_t n,
                                const ps_dequantizing *how) {
    const float *table = how->table;
    if (how->kind == PS_SIGNED_CODES)
        for (size_t i = 0; i < n; i++) x[i] = (int8_t)codes[i];
    else if (how->kind == PS_UNSIGNED_CODES)
        for (size_t i = 0; i < n; i++) x[i] = codes[i];
    else if (how->kind == PS_FLOAT32_CODES)
        memcpy(x, codes, n * sizeof(float));
    else
        for (size_t i = 0; i < n; i++) x[i] = table[codes[i]];
}

PS_INLINE void unify_nans(f32 *x, size_t n) {
    for (size_t i = 0; i < n; i++) x[i] = x[i] == x[i] ? x[i] : NAN;
}

static void scale_codes_to_f32(f32 *restrict x, const u8 *restrict codes, const float *s,
                               const float *t, size_t n, size_t repeat,
                               const ps_dequantizing *how) {
    numbers_of_codes(x, codes, n, how);
    switch (how->formula) {
    case PS_TIMES_SCALE: FOR_EACH_CODE(x[i] = x[i] * s[j]); break;
    case PS_OVER_SCALE: FOR_EACH_CODE(x[i] = x[i] / s[j]); break;
    case PS_MINUS_ZERO: FOR_EACH_CODE(x[i] = (x[i] - t[j]) * s[j]); break;
    case PS_PLUS_BIAS: FOR_EACH_CODE(x[i] = x[i] * s[j] + t[j]); break;
    case PS_TIMES_FACTOR: FOR_EACH_CODE(x[i] = x[i] * s[j] * t[j]); break;
    }
    unify_nans(x, n);
}

/* The one NaN has no low bits to round up. */
PS_INLINE uint16_t nearest_bfloat16(float x) {
    const uint32_t bits = f32_bits(x);
    return (uint16_t)((bits + 0x7fff + (bits >> 16 & 1)) >> 16);
}

/* Beside a power of two whose last place is float16's step, the hardware rounds the magnitude. */
PS_INLINE uint16_t nearest_float16(float x) {
    const uint32_t bits = f32_bits(x), min_normal = f32_bits(0x1p-14f), infinity = 0x7f800000;
    const uint32_t magnitude = PS_MIN(bits & INT32_MAX, f32_bits(0x1p16f));
    const uint32_t power = PS_MAX(magnitude & infinity, min_normal), addend = power + (13 << 23);
    const uint32_t steps = f32_bits(f32_from_bits(magnitude) + f32_from_bits(addend)) - addend;
    const uint32_t quiet = (bits & INT32_MAX) > infinity ? 0x200 : 0;
    return (uint16_t)((steps + ((power - min_normal) >> 13)) | quiet | (bits >> 16 & 0x8000));
}

static void scale_codes(void *restrict dst, ps_writing writing, const void *restrict codes,
                        const float *scales, const float *offsets, size_t n, size_t repeat,
                        const ps_dequantizing *how) {
    PS_ASSERT(repeat > 0);
    if (writing.type == PS_WRITE_FLOAT32) {
        scale_codes_to_f32(dst, codes, scales, offsets, n, repeat, how);
        return;
    }
    enum { PIECE = 256 };
    const size_t code_size = ps_code_size(how->kind);
    for (size_t done = 0, count; done < n; done += count) {
        /* A piece is whole blocks, or lies within one. */
        const size_t most = repeat <= PIECE ? PIECE - PIECE % repeat : repeat - done % repeat;
        const size_t j = done / repeat;
        float values[PIECE];
        count = PS_MIN(PS_MIN(most, PIECE), n - done);
        scale_codes_to_f32(values, (const u8 *)codes + done * code_size, scales + j, offsets + j,
                           count, repeat, how);
        u16 *out = (u16 *)dst + done;
        if (writing.type == PS_WRITE_BFLOAT16)
            for (size_t i = 0; i < count; i++) out[i] = nearest_bfloat16(values[i]);
        else
            for (size_t i = 0; i < count; i++) out[i] = nearest_float16(values[i]);
    }
}

static void scale_codes_by_group(ps_rows dst, ps_writing writing, const ps_grouped_band *band,
                                 size_t begin, size_t end, const ps_dequantizing *how) {
    enum { PIECE = 256 };
    float s[PIECE], t[PIECE];
    for (size_t r = 0; r < dst.n; r++, dst.data += dst.pitch)
        for (size_t first = begin; first < end; first += PIECE) {
            const size_t count = PS_MIN(PIECE, end - first);
            for (size_t i = 0; i < count; i++) {
                const size_t group = band->groups[first + i];
                PS_ASSERT(group < band->n_groups);
                s[i] = band->scales[group * PS_BAND_ROWS + r];
                t[i] = band->offsets[group * PS_BAND_ROWS + r];
            }
            scale_codes(dst.data + first * ps_written_size(writing), writing,
                        band->codes[r] + first * ps_code_size(how->kind), s, t, count, 1, how);
        }
}

/* The product rounded to odd, which float32 then rounds as it would the exact one. */
PS_INLINE double product_to_odd(double a, double b) {
    double product = a * b, error = fma(a, b, -product);
    uint64_t bits = f64_bits(product);
    if (error == 0 || !isfinite(product) || product == 0) return product;
    return f64_from_bits((bits - ((error < 0) != (product < 0))) | 1);
}

#define DEFINE_SCALE_WIDE(type)                                                                    \
    static void scale_wide_##type(void *restrict dst, const void *restrict codes, const double *s, \
                                  const double *z, size_t n, size_t repeat,                        \
                                  ps_precision precision) {                                        \
        const type *x = codes;                                                                     \
        f32 *out = dst;                                                                            \
        if (precision == PS_EXACT_PRODUCT)                                                         \
            FOR_EACH_CODE(out[i] = (float)product_to_odd(x[i] - z[j], s[j]));                      \
        else if (precision == PS_SINGLE_PRODUCT)                                                   \
            FOR_EACH_CODE(out[i] = (float)(x[i] - z[j]) * (float)s[j]);                            \
        else if (precision == PS_SINGLE_PARTS)                                                     \
            FOR_EACH_CODE(out[i] = ((float)x[i] - (float)z[j]) * (float)s[j]);                     \
        else                                                                                       \
            FOR_EACH_CODE(out[i] = (float)(((float)x[i] - (float)z[j]) * s[j]));                   \
        unify_nans(out, n);                                                                        \
    }
DEFINE_SCALE_WIDE(f32)
DEFINE_SCALE_WIDE(f64)

static void split_high_first(u8 *restrict dst, const u8 *restrict src, size_t n_bytes) {
    for (size_t i = 0; i < n_bytes; i++)
        ((u16 *)dst)[i] = (uint16_t)(src[i] >> 4 | src[i] << 8) & 0x0f0f;
}

static void field_of_bytes(u8 *restrict dst, const u8 *restrict src, size_t n, int shift,
                           int bits) {
    PS_ASSERT(shift + bits <= 8);
    const uint8_t mask = (uint8_t)((1u << bits) - 1);
    for (size_t i = 0; i < n / 8; i++)
        ((u64 *)dst)[i] = ((const u64 *)src)[i] >> shift & mask * (UINT64_MAX / 0xff);
    for (size_t i = n - n % 8; i < n; i++) dst[i] = src[i] >> shift & mask;
}

static void field_of_words(u8 *restrict dst, const void *words, const void *next, size_t n,
                           int shift, int bits, uint32_t addend) {
    PS_ASSERT(shift < 32 && bits <= 8);
    const u32 *low = words, *high = next;
    const uint32_t mask = (1u << bits) - 1;
    if (shift + bits <= 32)
        for (size_t i = 0; i < n; i++) dst[i] = (uint8_t)((low[i] + addend) >> shift & mask);
    else
        for (size_t i = 0; i < n; i++)
            dst[i] = (uint8_t)((low[i] >> shift | high[i] << (32 - shift)) & mask);
}

static void need_no_fence(void) {}

static void install_decode(ps_kernels *table) {
    ps_decode_kernels *slots = &table->decode;
    slots->scale = scale_codes;
    slots->fence = need_no_fence;
    slots->scale_by_group = scale_codes_by_group;
    slots->scale_wide[0] = scale_wide_f32;
    slots->scale_wide[1] = scale_wide_f64;
    slots->split_high_first = split_high_first;
    slots->field_of_bytes = field_of_bytes;
    slots->field_of_words = field_of_words;
    install_ggml(slots);
}
