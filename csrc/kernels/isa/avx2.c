/* AVX2, with F16C and FMA. */
#include "kernels/kernels.h"

#ifdef __x86_64__

#include <fenv.h>
#include <immintrin.h>
#include <math.h>
#include <string.h>

PS_TARGET_BEGIN("avx2,f16c,fma")

#define VECTOR_BYTES 32
#include "kernels/simd/operations.h"

#define INTRINSIC(name) _mm256_##name
typedef __m256i integers;
typedef __m256 floats;
typedef __m256d doubles;
#include "kernels/isa/x86.h"

PS_INLINE bool vec_any(vec mask) { return _mm256_movemask_epi8((__m256i)mask); }
PS_INLINE uint64_t top_bits_of_bytes(vec x) { return (uint32_t)_mm256_movemask_epi8((__m256i)x); }

PS_INLINE bool any_nan(const vec x[4]) {
    return vec_any((vec)_mm256_cmp_ps((__m256)x[0], (__m256)x[1], _CMP_UNORD_Q) |
                   (vec)_mm256_cmp_ps((__m256)x[2], (__m256)x[3], _CMP_UNORD_Q));
}

PS_INLINE vec choose_by_sign(vec x, vec negative, vec positive) {
    return (vec)_mm256_blendv_ps((__m256)positive, (__m256)negative, (__m256)x);
}

PS_INLINE vec load_extended(const void *src, size_t size, bool is_signed) {
    const __m128i x = size == 1 ? _mm_loadl_epi64(src) : _mm_loadu_si128(src);
    if (size == 1) return (vec)(is_signed ? _mm256_cvtepi8_epi32(x) : _mm256_cvtepu8_epi32(x));
    return (vec)(is_signed ? _mm256_cvtepi16_epi32(x) : _mm256_cvtepu16_epi32(x));
}

PS_INLINE half load_i8(const void *src) { return (half)_mm_cvtepi8_epi16(_mm_loadl_epi64(src)); }
PS_INLINE vec widen_high(half x) { return (vec)_mm256_cvtepu16_epi32((__m128i)x) << 16; }
PS_INLINE vec widen_f16(half x) { return (vec)_mm256_cvtph_ps((__m128i)x); }
PS_INLINE half narrow_f16(vec x) {
    return (half)_mm256_cvtps_ph((__m256)x, _MM_FROUND_CUR_DIRECTION);
}

PS_INLINE vec high_shorts(vec a, vec b) { return pack_u16(a >> 16, b >> 16); }
PS_INLINE vec concatenate(half first, half second) {
    return (vec)_mm256_set_m128i((__m128i)second, (__m128i)first);
}

PS_INLINE vec narrow_f64(vec_u64 first, vec_u64 second) {
    return (vec)_mm256_set_m128(_mm256_cvtpd_ps((__m256d)second), _mm256_cvtpd_ps((__m256d)first));
}

PS_INLINE vec_f64 trunc_f64(vec_f64 x) {
    return (vec_f64)_mm256_round_pd((__m256d)x, _MM_FROUND_TO_ZERO | _MM_FROUND_NO_EXC);
}

PS_INLINE vec f32_to_i32(vec x) { return (vec)_mm256_cvttps_epi32((__m256)x); }

PS_INLINE vec f64_to_i32(vec_u64 first, vec_u64 second) {
    return (vec)_mm256_set_m128i(_mm256_cvttpd_epi32((__m256d)second),
                                 _mm256_cvttpd_epi32((__m256d)first));
}

PS_INLINE vec order_halves(vec packed) {
    return (vec)_mm256_permute4x64_epi64((__m256i)packed, 0xd8);
}
PS_INLINE vec order_for_zip(vec x) { return order_halves(x); }
PS_INLINE vec order_bytes(vec packed) {
    return BINARY(permutevar8x32_epi32, packed, _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7));
}
PS_INLINE vec order_for_two_zips(vec x) {
    return BINARY(permutevar8x32_epi32, x, _mm256_setr_epi32(0, 2, 4, 6, 1, 3, 5, 7));
}

PS_INLINE vec gather_pieces(const char *const src[N_PIECES]) {
    return (vec)_mm256_loadu2_m128i((const void *)src[1], (const void *)src[0]);
}

PS_INLINE vec even_lanes(vec a, vec b) {
    return (vec)_mm256_shuffle_ps((__m256)a, (__m256)b, 0x88);
}

PS_INLINE void vec_stream(void *dst, vec x) { _mm256_stream_si256(dst, (__m256i)x); }

/* A shuffle reaches 16 entries, and gives zero for a negative index. So each row of a half of the
 * table is kept XORed with the row before, and an entry is the XOR of the rows up to its own. */
typedef struct {
    vec rows[2][8];
} byte_table;

PS_INLINE void load_byte_table(byte_table *t, const char *entries) {
    PS_UNROLL for (int r = 0; r < 16; r++) {
        t->rows[r / 8][r % 8] = load_pieces(entries + 16 * r, 0);
        if (r % 8) t->rows[r / 8][r % 8] ^= load_pieces(entries + 16 * (r - 1), 0);
    }
}

PS_INLINE vec look_up(const byte_table *t, vec indices) {
    vec low = {0}, high = {0};
    vec_u8 column = (vec_u8)indices & 0x7f;
    PS_UNROLL for (int r = 0; r < 8; r++, column -= 16) {
        low ^= lookup_bytes(t->rows[0][r], (vec)column);
        high ^= lookup_bytes(t->rows[1][r], (vec)column);
    }
    return (vec)_mm256_blendv_epi8((__m256i)low, (__m256i)high, (__m256i)indices);
}

#include "kernels/scalar/loops.h"
#include "kernels/simd/lookups.h"
#include "kernels/simd/simd.h"

/* Only whole cache lines gain from streaming. */
static void stream_lines(char *restrict dst, const char *restrict src, size_t n_bytes) {
    size_t i = PS_MIN(n_bytes, -(uintptr_t)dst % 64);
    if (i) memcpy(dst, src, i);
    for (; i + 64 <= n_bytes; i += 64) {
        vec_stream(dst + i, vec_load(src + i));
        vec_stream(dst + i + 32, vec_load(src + i + 32));
    }
    if (i < n_bytes) memcpy(dst + i, src + i, n_bytes - i);
}

static void fence_streamed(void) { finish_streaming(); }

void ps_install_avx2(ps_kernels *table) {
    table->stream = stream_lines;
    table->finish_streaming = fence_streamed;
    install_loops(table);
    install_vector_kernels(table);
    install_vector_lookups(table);
}

PS_TARGET_END

#endif
