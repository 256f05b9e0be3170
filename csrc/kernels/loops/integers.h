/* Loops that read integers. */
#include "elements.h"

/* Each pair of widths extends two ways and truncates one. */
#define WIDTH_PAIRS(X)                                                                             \
    X(8, 0, 16, 1) X(8, 0, 32, 2) X(8, 0, 64, 3) X(16, 1, 32, 2) X(16, 1, 64, 3) X(32, 2, 64, 3)

#define DEFINE_RESIZES(narrow, narrow_width, wide, wide_width)                                     \
    MAP(extend_u##narrow##_##wide, u##narrow, u##wide, x)                                          \
    MAP(extend_i##narrow##_##wide, i##narrow, i##wide, x)                                          \
    MAP(truncate_##wide##_##narrow, u##wide, u##narrow, (u##narrow)x)
WIDTH_PAIRS(DEFINE_RESIZES)

PS_KERNEL(extend_u64_128) {
    for (size_t i = 0; i < n; i++) {
        ((u64 *)dst)[2 * i] = ((const u64 *)src)[i];
        ((u64 *)dst)[2 * i + 1] = 0;
    }
}

PS_KERNEL(truncate_128_64) {
    for (size_t i = 0; i < n; i++) ((u64 *)dst)[i] = ((const u64 *)src)[2 * i];
}

#define WIDTHS(X) X(8, 0) X(16, 1) X(32, 2) X(64, 3)

#define DEFINE_BY_WIDTH(bits, width)                                                               \
    MAP(clamp_u##bits, u##bits, u##bits, PS_MIN(x, (u##bits)p.high))                               \
    MAP(clamp_i##bits, i##bits, i##bits,                                                           \
        PS_MAX((i##bits)PS_MIN(x, (i##bits)p.high), (i##bits)p.low))                               \
    MAP(bool_to_u##bits, u8, u##bits, (u8)PS_MIN(x, 1))                                            \
    MAP(nonzero_##bits, u##bits, u8, (u##bits)(x & (u##bits)p.source_mask) != 0)
WIDTHS(DEFINE_BY_WIDTH)

PS_KERNEL(nonzero_128) {
    const u64 *in = src;
    const uint64_t mask = params->source_mask;
    for (size_t i = 0; i < n; i++) ((u8 *)dst)[i] = ((in[2 * i] | in[2 * i + 1]) & mask) != 0;
}

MAP(extend_sub_byte, u8, u8, (u8)(((x & (u8)p.source_mask) ^ p.source_sign) - p.source_sign))
MAP(mask_sub_byte, u8, u8, (u8)(p.target_mask & x))

/* Below AVX-512 only int32 converts to a float in hardware. The wider integers are written into
 * the mantissas of two doubles, 32 bits each, so that the one addition is the only rounding. */
PS_INLINE double sum_of_halves(uint64_t x, bool is_signed) {
    uint64_t offset = is_signed ? UINT64_C(1) << 31 : 0;
    double high = f64_from_bits((x >> 32) ^ (offset | f64_bits(0x1p84)));
    double low = f64_from_bits((x & UINT32_MAX) | f64_bits(0x1p52));
    return (high - (0x1p84 + 0x1p52 + (is_signed ? 0x1p63 : 0))) + low;
}

/* Folds the 11 bits that a double may have to drop into the bit above them. That rounds to odd
 * in two's complement too. */
PS_INLINE uint64_t sticky_53(uint64_t x, bool is_signed) {
    bool fits = (x + (is_signed ? UINT64_C(1) << 52 : 0)) >> 53 == 0;
    uint64_t dropped = fits ? 0 : 0x7ff;
    return (x | ((x & dropped) + dropped)) & ~dropped;
}

MAP(u8_to_f32, u8, f32, (float)x)
MAP(i8_to_f32, i8, f32, (float)x)
MAP(u16_to_f32, u16, f32, (float)x)
MAP(i16_to_f32, i16, f32, (float)x)
MAP(u32_to_f32, u32, f32, (float)(int32_t)(x >> 16) * 65536.0f + (float)(int32_t)(x & 0xffff))
MAP(i32_to_f32, i32, f32, (float)x)
MAP(u8_to_f64, u8, f64, (double)x)
MAP(i8_to_f64, i8, f64, (double)x)
MAP(u16_to_f64, u16, f64, (double)x)
MAP(i16_to_f64, i16, f64, (double)x)
MAP(u32_to_f64, u32, f64, f64_from_bits(x | f64_bits(0x1p52)) - 0x1p52)
MAP(i32_to_f64, i32, f64, (double)x)
MAP(u64_to_f64, u64, f64, sum_of_halves(x, false))
MAP(i64_to_f64, u64, f64, sum_of_halves(x, true))
MAP(u64_to_odd, u64, f64, sum_of_halves(sticky_53(x, false), false))
MAP(i64_to_odd, u64, f64, sum_of_halves(sticky_53(x, true), true))

#define INSTALL_SIGNS(slot, if_unsigned, if_signed) (slot)[0] = if_unsigned, (slot)[1] = if_signed

#define INSTALL_RESIZES(narrow, narrow_width, wide, wide_width)                                    \
    INSTALL_SIGNS(table->resize[narrow_width][wide_width], extend_u##narrow##_##wide,              \
                  extend_i##narrow##_##wide);                                                      \
    INSTALL_SIGNS(table->resize[wide_width][narrow_width], truncate_##wide##_##narrow,             \
                  truncate_##wide##_##narrow);

#define INSTALL_BY_WIDTH(bits, width)                                                              \
    INSTALL_SIGNS(table->clamp[width], clamp_u##bits, clamp_i##bits);                              \
    INSTALL_SIGNS(table->int_to_f64[width], u##bits##_to_f64, i##bits##_to_f64);                   \
    table->bool_to_int[width] = bool_to_u##bits;                                                   \
    table->nonzero[width] = nonzero_##bits;

static void install_integers(ps_kernels *table) {
    WIDTH_PAIRS(INSTALL_RESIZES)
    WIDTHS(INSTALL_BY_WIDTH)
    table->resize[3][4][0] = extend_u64_128;
    table->resize[4][3][0] = truncate_128_64;
    table->nonzero[4] = nonzero_128;
    table->extend = extend_sub_byte;
    table->mask = mask_sub_byte;
    INSTALL_SIGNS(table->int_to_f32[0], u8_to_f32, i8_to_f32);
    INSTALL_SIGNS(table->int_to_f32[1], u16_to_f32, i16_to_f32);
    INSTALL_SIGNS(table->int_to_f32[2], u32_to_f32, i32_to_f32);
    INSTALL_SIGNS(table->int64_to_odd, u64_to_odd, i64_to_odd);
}
