/* AVX-512 F, BW, DQ and VL. The plain loops stay as AVX2 compiled them. */
#include "kernels/kernels.h"

#if defined(__x86_64__) && !defined(PS_WITHOUT_AVX512)

#include <fenv.h>
#include <math.h>
#include <string.h>

#ifdef PS_EMULATE_AVX512
#include PS_EMULATE_AVX512 /* names a header that defines the intrinsics for other processors */
#define ps_cpu_has_avx512_vbmi() true
#else
#include <immintrin.h>
PS_TARGET_BEGIN("avx2,f16c,fma,avx512f,avx512bw,avx512dq,avx512vl")
#endif

#define VECTOR_BYTES 64
#include "kernels/simd/operations.h"

#define INTRINSIC(name) _mm512_##name
typedef __m512i integers;
typedef __m512 floats;
typedef __m512d doubles;
#include "kernels/isa/x86.h"

PS_INLINE bool vec_any(vec mask) { return _mm512_test_epi32_mask((__m512i)mask, (__m512i)mask); }
PS_INLINE uint64_t top_bits_of_bytes(vec x) { return _mm512_movepi8_mask((__m512i)x); }

PS_INLINE bool any_nan(const vec x[4]) {
    const __mmask16 ordered = _mm512_cmp_ps_mask((__m512)x[0], (__m512)x[1], _CMP_ORD_Q);
    return _mm512_mask_cmp_ps_mask(ordered, (__m512)x[2], (__m512)x[3], _CMP_ORD_Q) != 0xffff;
}

PS_INLINE vec choose_by_sign(vec x, vec negative, vec positive) {
    return choose((vec)((vec_i32)x >> 31), negative, positive);
}

PS_INLINE vec load_extended(const void *src, size_t size, bool is_signed) {
    if (size == 1) {
        const __m128i x = _mm_loadu_si128(src);
        return (vec)(is_signed ? _mm512_cvtepi8_epi32(x) : _mm512_cvtepu8_epi32(x));
    }
    const __m256i x = _mm256_loadu_si256(src);
    return (vec)(is_signed ? _mm512_cvtepi16_epi32(x) : _mm512_cvtepu16_epi32(x));
}

PS_INLINE half load_i8(const void *src) { return (half)_mm256_cvtepi8_epi16(_mm_loadu_si128(src)); }
PS_INLINE vec widen_high(half x) { return (vec)_mm512_cvtepu16_epi32((__m256i)x) << 16; }
PS_INLINE vec widen_f16(half x) { return (vec)_mm512_cvtph_ps((__m256i)x); }
PS_INLINE half narrow_f16(vec x) {
    return (half)_mm512_cvtps_ph((__m512)x, _MM_FROUND_CUR_DIRECTION);
}

PS_INLINE vec high_shorts(vec a, vec b) {
    const vec_u16 odd = {1,  3,  5,  7,  9,  11, 13, 15, 17, 19, 21, 23, 25, 27, 29, 31,
                         33, 35, 37, 39, 41, 43, 45, 47, 49, 51, 53, 55, 57, 59, 61, 63};
    return (vec)_mm512_permutex2var_epi16((__m512i)a, (__m512i)odd, (__m512i)b);
}

PS_INLINE vec concatenate(half first, half second) {
    return (vec)_mm512_inserti64x4(_mm512_castsi256_si512((__m256i)first), (__m256i)second, 1);
}

PS_INLINE vec narrow_f64(vec_u64 first, vec_u64 second) {
    __m512 low = _mm512_castps256_ps512(_mm512_cvtpd_ps((__m512d)first));
    return (vec)_mm512_insertf32x8(low, _mm512_cvtpd_ps((__m512d)second), 1);
}

PS_INLINE vec_f64 trunc_f64(vec_f64 x) {
    return (vec_f64)_mm512_roundscale_pd((__m512d)x, _MM_FROUND_TO_ZERO | _MM_FROUND_NO_EXC);
}

PS_INLINE vec f32_to_i32(vec x) { return (vec)_mm512_cvttps_epi32((__m512)x); }

PS_INLINE vec f64_to_i32(vec_u64 first, vec_u64 second) {
    __m512i low = _mm512_castsi256_si512(_mm512_cvttpd_epi32((__m512d)first));
    return (vec)_mm512_inserti64x4(low, _mm512_cvttpd_epi32((__m512d)second), 1);
}

PS_INLINE vec order_halves(vec packed) {
    const vec_u64 order = {0, 2, 4, 6, 1, 3, 5, 7};
    return BINARY(permutexvar_epi64, order, packed);
}

PS_INLINE vec order_for_zip(vec x) {
    const vec_u64 order = {0, 4, 1, 5, 2, 6, 3, 7};
    return BINARY(permutexvar_epi64, order, x);
}

PS_INLINE vec order_bytes(vec packed) {
    const vec order = {0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15};
    return BINARY(permutexvar_epi32, order, packed);
}

/* A transpose of 4 by 4 is its own inverse. */
PS_INLINE vec order_for_two_zips(vec x) { return order_bytes(x); }

PS_INLINE vec gather_pieces(const char *const src[N_PIECES]) {
    __m512i x = _mm512_castsi128_si512(_mm_loadu_si128((const void *)src[0]));
    x = _mm512_inserti32x4(x, _mm_loadu_si128((const void *)src[1]), 1);
    x = _mm512_inserti32x4(x, _mm_loadu_si128((const void *)src[2]), 2);
    return (vec)_mm512_inserti32x4(x, _mm_loadu_si128((const void *)src[3]), 3);
}

PS_INLINE vec even_lanes(vec a, vec b) {
    return (vec)_mm512_shuffle_ps((__m512)a, (__m512)b, 0x88);
}

PS_INLINE void vec_stream(void *dst, vec x) { _mm512_stream_si512(dst, (__m512i)x); }

#include "kernels/simd/simd.h"

void ps_install_avx512(ps_kernels *table) {
    install_vector_kernels(table);
    if (ps_cpu_has_avx512_vbmi()) ps_install_avx512_vbmi(table);
}

#ifndef PS_EMULATE_AVX512
PS_TARGET_END
#endif

#endif
