/* AVX-512 VBMI, whose byte permutes look up 64 entries of a table at once. Each byte of the entries
 * is a table of its own, and the results are interleaved. */
#include "kernels/kernels.h"

#if defined(__x86_64__) && !defined(PS_WITHOUT_AVX512)

#ifdef PS_EMULATE_AVX512
#include PS_EMULATE_AVX512
#else
#include <immintrin.h>
PS_TARGET_BEGIN("avx2,avx512f,avx512bw,avx512vbmi")
#endif

enum { WIDTH = 64, N_QUARTERS = 4, MIN_LOOKUPS = 2 * WIDTH };

typedef struct {
    __m512i quarters[N_QUARTERS];
} byte_table;

/* Bytes `first`, `first + step` and so on of 128 bytes, starting over at their end. */
PS_INLINE __m512i every_nth_byte(const char *src, int first, int step) {
    char indices[WIDTH];
    for (int i = 0; i < WIDTH; i++) indices[i] = (char)((first + i * step) % (2 * WIDTH));
    return _mm512_permutex2var_epi8(_mm512_loadu_si512(src), _mm512_loadu_si512(indices),
                                    _mm512_loadu_si512(src + WIDTH));
}

/* Byte `k` of each of 64 entries. */
PS_INLINE __m512i load_quarter(const char *entries, int size, int k) {
    if (size == 1) return _mm512_loadu_si512(entries);
    const __m512i x = every_nth_byte(entries, k, size);
    if (size == 2) return x;
    return _mm512_mask_blend_epi64(0xf0, x, every_nth_byte(entries + 2 * WIDTH, k, size));
}

PS_INLINE __m512i look_up(const byte_table *t, __m512i indices) {
    const __m512i low = _mm512_permutex2var_epi8(t->quarters[0], indices, t->quarters[1]);
    const __m512i high = _mm512_permutex2var_epi8(t->quarters[2], indices, t->quarters[3]);
    return _mm512_mask_blend_epi8(_mm512_movepi8_mask(indices), low, high);
}

/* Interleaving works within each 16 bytes, so the indices are first put in the order that it
 * undoes. */
PS_INLINE void look_up_vector(char *dst, __m512i indices, const byte_table *tables, int size) {
    if (size == 2)
        indices = _mm512_permutexvar_epi64(_mm512_setr_epi64(0, 4, 1, 5, 2, 6, 3, 7), indices);
    if (size == 4)
        indices = _mm512_permutexvar_epi32(
            _mm512_setr_epi32(0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15), indices);
    __m512i x[4];
    PS_UNROLL for (int k = 0; k < size; k++) x[k] = look_up(&tables[k], indices);
    PS_UNROLL for (int k = 0; k + 1 < size; k += 2) {
        const __m512i low = _mm512_unpacklo_epi8(x[k], x[k + 1]);
        x[k + 1] = _mm512_unpackhi_epi8(x[k], x[k + 1]);
        x[k] = low;
    }
    PS_UNROLL for (int k = 0; k < size; k++) {
        const __m512i result = size < 4 ? x[k]
                               : k % 2  ? _mm512_unpackhi_epi16(x[k / 2], x[k / 2 + 2])
                                        : _mm512_unpacklo_epi16(x[k / 2], x[k / 2 + 2]);
        _mm512_storeu_si512(dst + k * WIDTH, result);
    }
}

/* The last vector overlaps the one before it, in place of a tail. */
PS_INLINE void look_up_all(char *dst, const char *src, size_t n, const ps_params *params,
                           int log2_size) {
    if (n < MIN_LOOKUPS) {
        ps_portable.lookup[log2_size](dst, src, n, params, NULL);
        return;
    }
    const int size = 1 << log2_size;
    byte_table tables[4];
    PS_UNROLL for (int k = 0; k < size; k++) {
        PS_UNROLL for (int q = 0; q < N_QUARTERS; q++) {
            tables[k].quarters[q] =
                load_quarter((const char *)params->table + q * WIDTH * size, size, k);
        }
    }
    for (size_t next = 0; next < n; next += WIDTH) {
        const size_t i = PS_MIN(next, n - WIDTH);
        look_up_vector(dst + (i << log2_size), _mm512_loadu_si512(src + i), tables, size);
    }
}

PS_KERNEL(lookup_8) { look_up_all(dst, src, n, params, 0); }
PS_KERNEL(lookup_16) { look_up_all(dst, src, n, params, 1); }
PS_KERNEL(lookup_32) { look_up_all(dst, src, n, params, 2); }

void ps_install_avx512_vbmi(ps_kernels *table) {
    table->lookup[0] = lookup_8;
    table->lookup[1] = lookup_16;
    table->lookup[2] = lookup_32;
}

#ifndef PS_EMULATE_AVX512
PS_TARGET_END
#endif

#endif
