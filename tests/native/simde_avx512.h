/* AVX-512 for a processor without it, from SIMDe. It lacks some conversions, which are put
 * together here from the two 256-bit halves that it has. */
#define SIMDE_ENABLE_NATIVE_ALIASES
#include <simde/x86/avx512.h>
#include <simde/x86/f16c.h>

typedef union {
    simde__m512i integers;
    simde__m512 floats;
    simde__m512d doubles;
    simde__m256i integer_halves[2];
    simde__m256 float_halves[2];
    simde__m256d double_halves[2];
} halves_of_512;

typedef union {
    simde__m256i integers;
    simde__m256 floats;
    simde__m128i integer_halves[2];
    simde__m128 float_halves[2];
} halves_of_256;

#define BY_HALVES(name, in_bits, in_type, in, out_bits, out_type, out, ...)                        \
    static inline out_type emulated_##name(in_type vector) {                                       \
        halves_of_##in_bits x = {.in##s = vector};                                                 \
        halves_of_##out_bits y;                                                                    \
        for (int i = 0; i < 2; i++)                                                                \
            y.out##_halves[i] = simde_mm256_##name(x.in##_halves[i] __VA_ARGS__);                  \
        return y.out##s;                                                                           \
    }
#ifdef __F16C__
#define simde_mm256_cvtps_ph _mm256_cvtps_ph /* SIMDe's own ignores the mode */
#define IN_CURRENT_MODE , _MM_FROUND_CUR_DIRECTION
BY_HALVES(cvtps_ph, 512, simde__m512, float, 256, simde__m256i, integer, IN_CURRENT_MODE)
#endif
#define TOWARD_ZERO , _MM_FROUND_TO_ZERO | _MM_FROUND_NO_EXC
BY_HALVES(round_pd, 512, simde__m512d, double, 512, simde__m512d, double, TOWARD_ZERO)
BY_HALVES(cvtepu16_epi32, 256, simde__m256i, integer, 512, simde__m512i, integer, )
BY_HALVES(cvtph_ps, 256, simde__m256i, integer, 512, simde__m512, float, )
BY_HALVES(cvtpd_ps, 512, simde__m512d, double, 256, simde__m256, float, )
BY_HALVES(cvtepi16_epi32, 256, simde__m256i, integer, 512, simde__m512i, integer, )
BY_HALVES(cvttps_epi32, 512, simde__m512, float, 512, simde__m512i, integer, )
BY_HALVES(cvttpd_epi32, 512, simde__m512d, double, 256, simde__m256i, integer, )

#define _mm512_cvtepi8_epi32(x) emulated_cvtepi16_epi32(simde_mm256_cvtepi8_epi16(x))
#define _mm512_cvtepu8_epi32(x) emulated_cvtepi16_epi32(simde_mm256_cvtepu8_epi16(x))
#define _mm512_cvtepi16_epi32 emulated_cvtepi16_epi32
#define _mm512_cvttps_epi32 emulated_cvttps_epi32
#define _mm512_cvttpd_epi32 emulated_cvttpd_epi32
#define _mm512_cvtepu16_epi32 emulated_cvtepu16_epi32
#define _mm512_cvtph_ps emulated_cvtph_ps
#undef _mm512_cvtps_ph
#define _mm512_cvtps_ph(x, mode) emulated_cvtps_ph(x)
#define _mm512_cvtpd_ps emulated_cvtpd_ps
#undef _mm512_roundscale_pd /* SIMDe's own leaves its argument as it is */
#define _mm512_roundscale_pd(x, mode) emulated_round_pd(x)
#undef _mm512_madd_epi16 /* SIMDe's own takes the arguments of the masked form */
#define _mm512_madd_epi16 simde_mm512_madd_epi16
#define _mm512_stream_si512 _mm512_store_si512
#undef _mm512_mask_cmp_ps_mask
#define _mm512_mask_cmp_ps_mask(mask, a, b, test) ((mask) & _mm512_cmp_ps_mask(a, b, test))
