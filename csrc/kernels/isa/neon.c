/* NEON, which every AArch64 processor has. The portable loops are already compiled for it. */
#include "kernels/kernels.h"

#ifdef __aarch64__

#include <arm_neon.h>
#include <fenv.h>
#include <math.h>
#include <string.h>

#define VECTOR_BYTES 16
#include "kernels/simd/operations.h"

PS_INLINE vec vec_min(vec a, vec b) { return (vec)vminq_u32((uint32x4_t)a, (uint32x4_t)b); }
PS_INLINE vec vec_max(vec a, vec b) { return (vec)vmaxq_u32((uint32x4_t)a, (uint32x4_t)b); }
PS_INLINE vec vec_max_u16(vec a, vec b) { return (vec)vmaxq_u16((uint16x8_t)a, (uint16x8_t)b); }
PS_INLINE vec vec_min_u16(vec a, vec b) { return (vec)vminq_u16((uint16x8_t)a, (uint16x8_t)b); }
PS_INLINE vec vec_min_u8(vec a, vec b) { return (vec)vminq_u8((uint8x16_t)a, (uint8x16_t)b); }
PS_INLINE vec subtract_saturated_u16(vec a, vec b) {
    return (vec)vqsubq_u16((uint16x8_t)a, (uint16x8_t)b);
}
PS_INLINE vec multiply_add_shorts(vec a, vec b) {
    const int16x8_t x = (int16x8_t)a, y = (int16x8_t)b;
    return (vec)vpaddq_s32(vmull_s16(vget_low_s16(x), vget_low_s16(y)), vmull_high_s16(x, y));
}
PS_INLINE vec_f32 min_f32(vec_f32 a, vec_f32 b) {
    return (vec_f32)choose((vec)(a < b), (vec)a, (vec)b);
}
PS_INLINE vec_f32 max_f32(vec_f32 a, vec_f32 b) {
    return (vec_f32)choose((vec)(a > b), (vec)a, (vec)b);
}
PS_INLINE vec_f64 min_f64(vec_f64 a, vec_f64 b) {
    return (vec_f64)choose((vec)(a < b), (vec)a, (vec)b);
}
PS_INLINE vec_f64 max_f64(vec_f64 a, vec_f64 b) {
    return (vec_f64)choose((vec)(a > b), (vec)a, (vec)b);
}
PS_INLINE vec_f32 fma_f32(vec_f32 a, vec_f32 b, vec_f32 c) {
    return (vec_f32)vfmaq_f32((float32x4_t)c, (float32x4_t)a, (float32x4_t)b);
}
PS_INLINE vec_f64 fma_f64(vec_f64 a, vec_f64 b, vec_f64 c) {
    return (vec_f64)vfmaq_f64((float64x2_t)c, (float64x2_t)a, (float64x2_t)b);
}
PS_INLINE vec_f64 trunc_f64(vec_f64 x) { return (vec_f64)vrndq_f64((float64x2_t)x); }
PS_INLINE vec lookup_bytes(vec table, vec indices) {
    return (vec)vqtbl1q_u8((uint8x16_t)table, (uint8x16_t)indices);
}
PS_INLINE piece pick_bytes(piece x, piece indices) {
    return (piece)vqtbl1q_u8((uint8x16_t)x, (uint8x16_t)indices);
}

PS_INLINE uint64_t top_bits_of_bytes(vec x) {
    const vec_i8 weights = {1, 2, 4, 8, 16, 32, 64, -128, 1, 2, 4, 8, 16, 32, 64, -128};
    const uint8x16_t bits = (uint8x16_t)(((vec_i8)x < 0) & weights);
    return vaddv_u8(vget_low_u8(bits)) | (uint64_t)vaddv_u8(vget_high_u8(bits)) << 8;
}

PS_INLINE bool vec_any(vec mask) { return vmaxvq_u32((uint32x4_t)mask); }

/* These maxima pass a NaN on. */
PS_INLINE bool any_nan(const vec x[4]) {
    float most = vmaxvq_f32(vmaxq_f32(vmaxq_f32((float32x4_t)x[0], (float32x4_t)x[1]),
                                      vmaxq_f32((float32x4_t)x[2], (float32x4_t)x[3])));
    return most != most;
}

PS_INLINE vec choose_by_sign(vec x, vec negative, vec positive) {
    return choose((vec)((vec_i32)x >> 31), negative, positive);
}

PS_INLINE half load_i8(const void *src) {
    typedef uint32_t loose_u32 PS_LOOSE;
    return (half)vget_low_s16(vmovl_s8((int8x8_t)vdup_n_u32(*(const loose_u32 *)src)));
}

PS_INLINE vec load_extended(const void *src, size_t size, bool is_signed) {
    half x;
    if (size == 2)
        x = *(const loose_half *)src;
    else
        x = load_i8(src) & (uint16_t)(is_signed ? 0xffff : 0xff);
    return is_signed ? (vec)vmovl_s16((int16x4_t)x) : (vec)vmovl_u16((uint16x4_t)x);
}

PS_INLINE vec widen_high(half x) { return (vec)vshll_n_u16((uint16x4_t)x, 16); }
PS_INLINE vec widen_f16(half x) { return (vec)vcvt_f32_f16((float16x4_t)x); }
PS_INLINE half narrow_f16(vec x) { return (half)vcvt_f16_f32((float32x4_t)x); }

PS_INLINE vec high_shorts(vec a, vec b) { return (vec)vuzp2q_u16((uint16x8_t)a, (uint16x8_t)b); }
PS_INLINE vec concatenate(half first, half second) {
    return (vec)vcombine_u16((uint16x4_t)first, (uint16x4_t)second);
}

PS_INLINE vec narrow_f64(vec_u64 first, vec_u64 second) {
    return (vec)vcvt_high_f32_f64(vcvt_f32_f64((float64x2_t)first), (float64x2_t)second);
}

PS_INLINE vec f32_to_i32(vec x) { return (vec)vcvtq_s32_f32((float32x4_t)x); }

PS_INLINE vec f64_to_i32(vec_u64 first, vec_u64 second) {
    return (vec)vqmovn_high_s64(vqmovn_s64(vcvtq_s64_f64((float64x2_t)first)),
                                vcvtq_s64_f64((float64x2_t)second));
}

PS_INLINE vec pack_u16(vec a, vec b) {
    return (vec)vqmovun_high_s32(vqmovun_s32((int32x4_t)a), (int32x4_t)b);
}

PS_INLINE vec pack_i16(vec a, vec b) {
    return (vec)vqmovn_high_s32(vqmovn_s32((int32x4_t)a), (int32x4_t)b);
}
PS_INLINE vec pack_shorts_u8(vec a, vec b) {
    return (vec)vqmovun_high_s16(vqmovun_s16((int16x8_t)a), (int16x8_t)b);
}
PS_INLINE vec pack_shorts_i8(vec a, vec b) {
    return (vec)vqmovn_high_s16(vqmovn_s16((int16x8_t)a), (int16x8_t)b);
}

PS_INLINE vec pack_u8(const vec x[4]) {
    return (vec)vqmovun_high_s16(vqmovun_s16((int16x8_t)pack_i16(x[0], x[1])),
                                 (int16x8_t)pack_i16(x[2], x[3]));
}

PS_INLINE vec pack_i8(const vec x[4]) {
    return (vec)vqmovn_high_s16(vqmovn_s16((int16x8_t)pack_i16(x[0], x[1])),
                                (int16x8_t)pack_i16(x[2], x[3]));
}

PS_INLINE vec order_halves(vec x) { return x; }
PS_INLINE vec order_for_zip(vec x) { return x; }
PS_INLINE vec order_bytes(vec packed) { return packed; }
PS_INLINE vec order_for_two_zips(vec x) { return x; }
PS_INLINE vec gather_pieces(const char *const src[N_PIECES]) { return vec_load(src[0]); }

#define ZIP(side)                                                                                  \
    (size == 1   ? (vec)side##_u8((uint8x16_t)a, (uint8x16_t)b)                                    \
     : size == 2 ? (vec)side##_u16((uint16x8_t)a, (uint16x8_t)b)                                   \
     : size == 4 ? (vec)side##_u32((uint32x4_t)a, (uint32x4_t)b)                                   \
                 : (vec)side##_u64((uint64x2_t)a, (uint64x2_t)b))
PS_INLINE vec zip_low(vec a, vec b, int size) { return ZIP(vzip1q); }
PS_INLINE vec zip_high(vec a, vec b, int size) { return ZIP(vzip2q); }
PS_INLINE vec even_lanes(vec a, vec b) { return (vec)vuzp1q_u32((uint32x4_t)a, (uint32x4_t)b); }

/* Arm cores notice a stream of whole lines by themselves. */
PS_INLINE void vec_stream(void *dst, vec x) { vec_store(dst, x); }
PS_INLINE void vec_stream_pieces(void *dst, vec x) { vec_store(dst, x); }
PS_INLINE void finish_streaming(void) {}

typedef struct {
    uint8x16x4_t quarters[4];
} byte_table;

PS_INLINE void load_byte_table(byte_table *t, const char *entries) {
    __builtin_memcpy(t, entries, sizeof *t);
}

/* An index past a quarter leaves its lane as it was. */
PS_INLINE vec look_up(const byte_table *t, vec indices) {
    uint8x16_t found = vqtbl4q_u8(t->quarters[0], (uint8x16_t)indices);
    PS_UNROLL for (int q = 1; q < 4; q++) {
        found =
            vqtbx4q_u8(found, t->quarters[q], (uint8x16_t)((vec_u8)indices - (uint8_t)(64 * q)));
    }
    return (vec)found;
}

#include "kernels/simd/lookups.h"
#include "kernels/simd/simd.h"

void ps_install_neon(ps_kernels *table) {
    install_vector_kernels(table);
    install_vector_lookups(table);
}

#endif
