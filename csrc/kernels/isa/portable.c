/* The kernels for any processor: the plain loops, and the twins of those in simd/floats.h. */
#include <math.h>
#include <string.h>

#include "kernels/scalar/loops.h"

/* Each of these gives the bits of a float32 that rounds as its argument does. */

PS_INLINE uint32_t from_f32(uint32_t x) { return x; }
PS_INLINE uint32_t from_bf16(uint32_t x) { return x << 16; }

PS_INLINE uint32_t from_f16(uint32_t x) {
    uint32_t code = x & 0x7fff, rebias = code >= 0x7c00 ? 255 - 31 : 127 - 15;
    uint32_t subnormal = f32_bits((float)(int32_t)code * 0x1p-24f);
    return (x & 0x8000) << 16 | (code < 0x400 ? subnormal : (code << 13) + (rebias << 23));
}

PS_INLINE uint32_t from_f64(uint64_t x) {
    x = (x | ((x & PS_STICKY_BITS) + PS_STICKY_BITS)) & ~PS_STICKY_BITS;
    return f32_bits((float)f64_from_bits(x));
}

PS_INLINE uint32_t quiet(uint32_t x) {
    return x | ((int32_t)(x & INT32_MAX) > 0x7f800000 ? 0x400000 : 0);
}

/* bfloat16 has float32's exponents, so the shift is always 16 and overflow takes care of itself. */
PS_INLINE uint32_t to_bf16(uint32_t x, const ps_encoding *e, const uint32_t *noise) {
    uint32_t increment = noise ? *noise : x >> 31 ? e->increment[1] : e->increment[0];
    uint32_t rounded = x + (increment >> 15) + (x >> 16 & e->ties_to_even);
    return ((int32_t)(x & INT32_MAX) > 0x7f800000 ? x | 0x400000 : rounded) >> 16;
}

MAP(f16_to_f32, u16, u32, quiet(from_f16(x)))
MAP(bf16_to_f32, u16, u32, quiet(from_bf16(x)))
MAP(f64_to_f32, f64, f32, (float)x)
NARROWING(f16_to_bf16, u16, u16, to_bf16(from_f16(x), &e, increment))
NARROWING(f32_to_bf16, u32, u16, to_bf16(from_f32(x), &e, increment))
NARROWING(f64_to_bf16, u64, u16, to_bf16(from_f64(x), &e, increment))
NARROWING(bf16_to_f16, u16, u16, narrow_32(from_bf16(x), &e, increment))
NARROWING(f32_to_f16, u32, u16, narrow_32(from_f32(x), &e, increment))
NARROWING(f64_to_f16, u64, u16, narrow_32(from_f64(x), &e, increment))
#ifndef PS_MOBILE
NARROWING(f16_to_byte, u16, u8, narrow_32(from_f16(x), &e, increment))
NARROWING(bf16_to_byte, u16, u8, narrow_32(from_bf16(x), &e, increment))
NARROWING(f32_to_byte, u32, u8, narrow_32(from_f32(x), &e, increment))
NARROWING(f64_to_byte, u64, u8, narrow_32(from_f64(x), &e, increment))
#define byte_to_f16 lookup_u16
#define byte_to_bf16 lookup_u16
#define byte_to_f32 lookup_u32
#endif

/* The products need only these operations, which plain C does on pairs of numbers. */
#define VECTOR_BYTES 16
typedef double vec_f64 PS_VECTOR(VECTOR_BYTES);
typedef uint64_t vec_u64 PS_VECTOR(VECTOR_BYTES);

PS_INLINE vec_f64 min_f64(vec_f64 a, vec_f64 b) {
    return (vec_f64){PS_MIN(a[0], b[0]), PS_MIN(a[1], b[1])};
}
PS_INLINE vec_f64 max_f64(vec_f64 a, vec_f64 b) {
    return (vec_f64){PS_MAX(a[0], b[0]), PS_MAX(a[1], b[1])};
}
PS_INLINE vec_f64 fma_f64(vec_f64 a, vec_f64 b, vec_f64 c) {
    return (vec_f64){fma(a[0], b[0], c[0]), fma(a[1], b[1], c[1])};
}
PS_INLINE vec_f64 multiply_add_f64(vec_f64 a, vec_f64 b, vec_f64 c) { return a * b + c; }
PS_INLINE vec_f64 trunc_f64(vec_f64 x) { return (vec_f64){trunc(x[0]), trunc(x[1])}; }

#include "kernels/simd/products.h"

#define INSTALL_PAIR(from, FROM, to, TO) table->convert[PS_AS_##FROM][PS_AS_##TO] = from##_to_##to;

void ps_install_portable(ps_kernels *table) {
    install_loops(table);
    install_products(table);
    PS_FLOAT_PAIRS(INSTALL_PAIR)
}
