/* Loops that move elements without reading their values. */
#include "kernels/scalar/elements.h"

/* The common steps and the thin transposes get loops of their own, whose constants let a compiler
 * vectorize them. */
#define DEFINE_MOVES(type)                                                                         \
    PS_INLINE void gather_##type(type *restrict dst, const char *restrict src, ptrdiff_t step,     \
                                 ptrdiff_t n) {                                                    \
        PS_UNROLL_VECTORIZED                                                                       \
        for (ptrdiff_t i = 0; i < n; i++) dst[i] = ((const type *)src)[i * step];                  \
    }                                                                                              \
    static void copy_strided_##type(char *restrict dst, ptrdiff_t dst_step,                        \
                                    const char *restrict src, ptrdiff_t src_step, size_t count) {  \
        const ptrdiff_t size = sizeof(type), n = (ptrdiff_t)count;                                 \
        if (dst_step == size && src_step == size)                                                  \
            memcpy(dst, src, count * sizeof(type));                                                \
        else if (dst_step == size && src_step == 0)                                                \
            gather_##type((type *)dst, src, 0, n);                                                 \
        else if (dst_step == size && src_step == -size)                                            \
            gather_##type((type *)dst, src, -1, n);                                                \
        else if (dst_step == size && src_step == 2 * size)                                         \
            gather_##type((type *)dst, src, 2, n);                                                 \
        else if (dst_step == size && src_step == 3 * size && size <= 4)                            \
            gather_##type((type *)dst, src, 3, n);                                                 \
        else if (dst_step == size && src_step == 4 * size && size <= 4)                            \
            gather_##type((type *)dst, src, 4, n);                                                 \
        else {                                                                                     \
            PS_PRAGMA(GCC unroll 4)                                                                \
            for (ptrdiff_t i = 0; i < n; i++)                                                      \
                *(type *)(dst + i * dst_step) = *(const type *)(src + i * src_step);               \
        }                                                                                          \
    }                                                                                              \
    PS_INLINE void interleave_##type(type *restrict dst, const char *restrict src,                 \
                                     ptrdiff_t pitch, ptrdiff_t ways, ptrdiff_t n) {               \
        for (ptrdiff_t i = 0; i < n; i++)                                                          \
            for (ptrdiff_t k = 0; k < ways; k++)                                                   \
                dst[i * ways + k] = ((const type *)(src + k * pitch))[i];                          \
    }                                                                                              \
    PS_INLINE void separate_##type(char *restrict dst, ptrdiff_t pitch, const type *restrict src,  \
                                   ptrdiff_t ways, ptrdiff_t n) {                                  \
        for (ptrdiff_t k = 0; k < ways; k++)                                                       \
            gather_##type((type *)(dst + k * pitch), (const char *)(src + k), ways, n);            \
    }                                                                                              \
    static void transpose_##type(char *restrict dst, ptrdiff_t dst_pitch,                          \
                                 const char *restrict src, ptrdiff_t src_pitch, size_t n_rows,     \
                                 size_t n_columns) {                                               \
        const ptrdiff_t size = sizeof(type), rows = (ptrdiff_t)n_rows;                             \
        const ptrdiff_t columns = (ptrdiff_t)n_columns;                                            \
        if (rows == 2 && dst_pitch == 2 * size)                                                    \
            interleave_##type((type *)dst, src, src_pitch, 2, columns);                            \
        else if (rows == 3 && dst_pitch == 3 * size)                                               \
            interleave_##type((type *)dst, src, src_pitch, 3, columns);                            \
        else if (rows == 4 && dst_pitch == 4 * size)                                               \
            interleave_##type((type *)dst, src, src_pitch, 4, columns);                            \
        else if (columns == 3 && src_pitch == 3 * size)                                            \
            separate_##type(dst, dst_pitch, (const type *)src, 3, rows);                           \
        else if (rows < columns && rows < 16)                                                      \
            for (ptrdiff_t r = 0; r < rows; r++)                                                   \
                copy_strided_##type(dst + r * size, dst_pitch, src + r * src_pitch, size,          \
                                    n_columns);                                                    \
        else                                                                                       \
            for (ptrdiff_t c = 0; c < columns; c++)                                                \
                copy_strided_##type(dst + c * dst_pitch, size, src + c * size, src_pitch, n_rows); \
    }
DEFINE_MOVES(u8)
DEFINE_MOVES(u16)
DEFINE_MOVES(u32)
DEFINE_MOVES(u64)
DEFINE_MOVES(u128)

#define DEFINE_LOOKUP(type)                                                                        \
    PS_KERNEL(lookup_##type) {                                                                     \
        const type *table = params->table;                                                         \
        const u8 *in = src;                                                                        \
        type *out = dst;                                                                           \
        size_t i = 0;                                                                              \
        for (; i + 8 <= n; i += 8) {                                                               \
            uint64_t codes = *(const u64 *)(in + i);                                               \
            PS_UNROLL for (size_t k = 0; k < 8; k++) out[i + k] = table[(u8)(codes >> 8 * k)];     \
        }                                                                                          \
        for (; i < n; i++) out[i] = table[in[i]];                                                  \
    }
DEFINE_LOOKUP(u8)
DEFINE_LOOKUP(u16)
DEFINE_LOOKUP(u32)
DEFINE_LOOKUP(u64)

PS_INLINE uint32_t swap_32(uint32_t x) {
    return x << 24 | (x & 0xff00) << 8 | (x >> 8 & 0xff00) | x >> 24;
}
MAP(swap_bytes_16, u16, u16, (u16)(x << 8 | x >> 8))
MAP(swap_bytes_32, u32, u32, swap_32(x))
MAP(swap_bytes_64, u64, u64, (uint64_t)swap_32((uint32_t)x) << 32 | swap_32((uint32_t)(x >> 32)))

#define INSTALL_MOVES(log2_size, type)                                                             \
    table->copy_strided[log2_size] = copy_strided_##type,                                          \
    table->transpose[log2_size] = transpose_##type

static void install_moves(ps_kernels *table) {
    INSTALL_MOVES(0, u8);
    INSTALL_MOVES(1, u16);
    INSTALL_MOVES(2, u32);
    INSTALL_MOVES(3, u64);
    INSTALL_MOVES(4, u128);
    table->lookup[0] = lookup_u8;
    table->lookup[1] = lookup_u16;
    table->lookup[2] = lookup_u32;
    table->lookup[3] = lookup_u64;
    table->swap_bytes[1] = swap_bytes_16;
    table->swap_bytes[2] = swap_bytes_32;
    table->swap_bytes[3] = swap_bytes_64;
}
