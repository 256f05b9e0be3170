/* Loops that read integers. */
#include "kernels/scalar/elements.h"

#define SIZE_PAIRS(X)                                                                              \
    X(16, 1, 8, 0) X(32, 2, 8, 0) X(64, 3, 8, 0) X(32, 2, 16, 1) X(64, 3, 16, 1) X(64, 3, 32, 2)

#define DEFINE_LOW_BITS(from, from_log2_size, to, to_log2_size)                                    \
    MAP(low_##to##_of_##from, u##from, u##to, (u##to)x)
SIZE_PAIRS(DEFINE_LOW_BITS)

PS_KERNEL(pad_64) {
    for (size_t i = 0; i < n; i++) {
        ((u64 *)dst)[2 * i] = ((const u64 *)src)[i];
        ((u64 *)dst)[2 * i + 1] = 0;
    }
}

PS_KERNEL(low_64_of_128) {
    for (size_t i = 0; i < n; i++) ((u64 *)dst)[i] = ((const u64 *)src)[2 * i];
}

#define SIZES(X) X(8, 0) X(16, 1) X(32, 2) X(64, 3)

#define DEFINE_BY_SIZE(bits, log2_size)                                                            \
    MAP(clamp_u##bits, u##bits, u##bits, PS_MIN(x, (u##bits)p.high))                               \
    MAP(clamp_i##bits, i##bits, i##bits,                                                           \
        PS_MAX((i##bits)PS_MIN(x, (i##bits)p.high), (i##bits)p.low))                               \
    MAP(nonzero_##bits, u##bits, u8, (u##bits)(x & (u##bits)p.source_mask) != 0)
SIZES(DEFINE_BY_SIZE)

PS_KERNEL(nonzero_128) {
    const u64 *in = src;
    const uint64_t mask = params->source_mask;
    for (size_t i = 0; i < n; i++) ((u8 *)dst)[i] = ((in[2 * i] | in[2 * i + 1]) & mask) != 0;
}

MAP(bool_to_byte, u8, u8, (u8)PS_MIN(x, 1))
MAP(bool_to_16, u8, u16, (u8)PS_MIN(x, 1))
MAP(u8_to_16, u8, u16, x)
MAP(i8_to_16, i8, i16, x)
MAP(extend_sub_byte, u8, u8, (u8)(((x & (u8)p.source_mask) ^ p.source_sign) - p.source_sign))
MAP(mask_sub_byte, u8, u8, (u8)(p.target_mask & x))

PS_INLINE int32_t narrow_at(const void *src, size_t i, ps_narrow from) {
    switch (from) {
    case PS_BOOL8: return (u8)PS_MIN(((const u8 *)src)[i], 1);
    case PS_U8: return ((const u8 *)src)[i];
    case PS_I8: return ((const i8 *)src)[i];
    case PS_U16: return ((const u16 *)src)[i];
    case PS_I16: return ((const i16 *)src)[i];
    default: return ((const i32 *)src)[i];
    }
}

PS_INLINE float single_of(uint32_t x, bool is_signed) {
    return is_signed ? (float)(int32_t)x
                     : (float)(int32_t)(x >> 16) * 65536.0f + (float)(int32_t)(x & 0xffff);
}

PS_INLINE void widen_each(ps_narrow from, ps_wide to, void *restrict dst, const void *restrict src,
                          size_t n) {
    for (size_t i = 0; i < n; i++) {
        const int32_t x = narrow_at(src, i, from);
        const uint32_t u = (uint32_t)x;
        const float single = single_of(u, from != PS_U32);
        const double exact = from == PS_U32 ? f64_from_bits(u | f64_bits(0x1p52)) - 0x1p52 : x;
        if (to == PS_32) ((i32 *)dst)[i] = x;
        if (to == PS_64) ((i64 *)dst)[i] = from == PS_U32 ? (int64_t)u : x;
        if (to == PS_F32) ((f32 *)dst)[i] = single;
        if (to == PS_F64) ((f64 *)dst)[i] = exact;
        if (to == PS_C64) ((u64 *)dst)[i] = f32_bits(single);
        if (to == PS_C128) {
            ((f64 *)dst)[2 * i] = exact;
            ((f64 *)dst)[2 * i + 1] = 0;
        }
    }
}

#define DEFINE_WIDEN(from, to)                                                                     \
    PS_KERNEL(widen_##from##_##to) { widen_each(PS_##from, PS_##to, dst, src, n); }
PS_WIDENINGS(DEFINE_WIDEN)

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

/* The same for the 8 bits that a float32 may have to drop. */
PS_INLINE uint32_t sticky_24(uint32_t x, bool is_signed) {
    const bool fits = (x + (is_signed ? 1u << 23 : 0)) >> 24 == 0;
    const uint32_t dropped = fits ? 0 : 0xff;
    return (x | ((x & dropped) + dropped)) & ~dropped;
}

MAP(u32_to_odd, u32, f32, single_of(sticky_24(x, false), false))
MAP(i32_to_odd, u32, f32, single_of(sticky_24(x, true), true))
MAP(u64_to_f64, u64, f64, sum_of_halves(x, false))
MAP(i64_to_f64, u64, f64, sum_of_halves(x, true))

/* Most 64-bit integers are below 2^51, and adding one to the bits of 1.5 * 2^52 adds it to the
 * value. The rare block with a larger one is then done again. */
PS_INLINE void to_odd(f64 *restrict out, const u64 *restrict in, size_t n, bool is_signed) {
    const double magic = 0x1.8p52;
    uint64_t large = 0;
    for (size_t i = 0; i < n; i++) {
        uint64_t bits = in[i] + f64_bits(magic);
        large |= is_signed ? bits ^ f64_bits(magic) : in[i] | in[i] << 1;
        out[i] = f64_from_bits(bits) - magic;
    }
    for (size_t i = 0; large >> 52 && i < n; i++)
        out[i] = sum_of_halves(sticky_53(in[i], is_signed), is_signed);
}
PS_KERNEL(u64_to_odd) { to_odd(dst, src, n, false); }
PS_KERNEL(i64_to_odd) { to_odd(dst, src, n, true); }

#define INSTALL_SIGNS(slot, if_unsigned, if_signed) (slot)[0] = if_unsigned, (slot)[1] = if_signed
#define INSTALL_WIDEN(from, to) table->widen[PS_##from][PS_##to] = widen_##from##_##to;
#define INSTALL_LOW_BITS(from, from_log2_size, to, to_log2_size)                                   \
    table->low_bits[from_log2_size][to_log2_size] = low_##to##_of_##from;
#define INSTALL_BY_SIZE(bits, log2_size)                                                           \
    INSTALL_SIGNS(table->clamp[log2_size], clamp_u##bits, clamp_i##bits);                          \
    table->nonzero[log2_size] = nonzero_##bits;

static void install_integers(ps_kernels *table) {
    PS_WIDENINGS(INSTALL_WIDEN)
    SIZE_PAIRS(INSTALL_LOW_BITS)
    SIZES(INSTALL_BY_SIZE)
    table->byte_to_16[PS_BOOL8] = bool_to_16;
    table->byte_to_16[PS_U8] = u8_to_16;
    table->byte_to_16[PS_I8] = i8_to_16;
    table->pad_64 = pad_64;
    table->low_bits[4][3] = low_64_of_128;
    table->nonzero[4] = nonzero_128;
    table->bool_to_byte = bool_to_byte;
    table->extend = extend_sub_byte;
    table->mask = mask_sub_byte;
    INSTALL_SIGNS(table->int64_to_f64, u64_to_f64, i64_to_f64);
    INSTALL_SIGNS(table->int32_to_odd, u32_to_odd, i32_to_odd);
    INSTALL_SIGNS(table->int64_to_odd, u64_to_odd, i64_to_odd);
}
