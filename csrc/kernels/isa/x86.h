/* The operations that differ between AVX2 and AVX-512 only in the prefix of their intrinsics. */

#define BINARY(name, a, b) ((vec)INTRINSIC(name)((integers)(a), (integers)(b)))

PS_INLINE vec vec_min(vec a, vec b) { return BINARY(min_epu32, a, b); }
PS_INLINE vec vec_max(vec a, vec b) { return BINARY(max_epu32, a, b); }
PS_INLINE vec vec_max_u16(vec a, vec b) { return BINARY(max_epu16, a, b); }
PS_INLINE vec vec_min_u16(vec a, vec b) { return BINARY(min_epu16, a, b); }
PS_INLINE vec vec_min_u8(vec a, vec b) { return BINARY(min_epu8, a, b); }
PS_INLINE vec subtract_saturated_u16(vec a, vec b) { return BINARY(subs_epu16, a, b); }
PS_INLINE vec multiply_add_shorts(vec a, vec b) { return BINARY(madd_epi16, a, b); }
PS_INLINE vec lookup_bytes(vec table, vec indices) { return BINARY(shuffle_epi8, table, indices); }
PS_INLINE piece pick_bytes(piece x, piece indices) {
    return (piece)_mm_shuffle_epi8((__m128i)x, (__m128i)indices);
}

PS_INLINE vec_f32 min_f32(vec_f32 a, vec_f32 b) {
    return (vec_f32)INTRINSIC(min_ps)((floats)a, (floats)b);
}
PS_INLINE vec_f32 max_f32(vec_f32 a, vec_f32 b) {
    return (vec_f32)INTRINSIC(max_ps)((floats)a, (floats)b);
}
PS_INLINE vec_f64 min_f64(vec_f64 a, vec_f64 b) {
    return (vec_f64)INTRINSIC(min_pd)((doubles)a, (doubles)b);
}
PS_INLINE vec_f64 max_f64(vec_f64 a, vec_f64 b) {
    return (vec_f64)INTRINSIC(max_pd)((doubles)a, (doubles)b);
}
PS_INLINE vec_f32 fma_f32(vec_f32 a, vec_f32 b, vec_f32 c) {
    return (vec_f32)INTRINSIC(fmadd_ps)((floats)a, (floats)b, (floats)c);
}
PS_INLINE vec_f64 fma_f64(vec_f64 a, vec_f64 b, vec_f64 c) {
    return (vec_f64)INTRINSIC(fmadd_pd)((doubles)a, (doubles)b, (doubles)c);
}

PS_INLINE vec pack_u16(vec a, vec b) { return order_halves(BINARY(packus_epi32, a, b)); }
PS_INLINE vec pack_i16(vec a, vec b) { return order_halves(BINARY(packs_epi32, a, b)); }
PS_INLINE vec pack_shorts_u8(vec a, vec b) { return BINARY(packus_epi16, a, b); }
PS_INLINE vec pack_shorts_i8(vec a, vec b) { return BINARY(packs_epi16, a, b); }

PS_INLINE vec pack_u8(const vec x[4]) {
    return BINARY(packus_epi16, BINARY(packs_epi32, x[0], x[1]), BINARY(packs_epi32, x[2], x[3]));
}

PS_INLINE vec pack_i8(const vec x[4]) {
    return BINARY(packs_epi16, BINARY(packs_epi32, x[0], x[1]), BINARY(packs_epi32, x[2], x[3]));
}

#define ZIP(side)                                                                                  \
    (size == 1   ? BINARY(side##_epi8, a, b)                                                       \
     : size == 2 ? BINARY(side##_epi16, a, b)                                                      \
     : size == 4 ? BINARY(side##_epi32, a, b)                                                      \
                 : BINARY(side##_epi64, a, b))
PS_INLINE vec zip_low(vec a, vec b, int size) { return ZIP(unpacklo); }
PS_INLINE vec zip_high(vec a, vec b, int size) { return ZIP(unpackhi); }

PS_INLINE void vec_stream_pieces(void *dst, vec x) {
    __m128i pieces[VECTOR_BYTES / 16];
    memcpy(pieces, &x, sizeof x);
    PS_UNROLL for (int k = 0; k < VECTOR_BYTES / 16; k++)
        _mm_stream_si128((__m128i *)dst + k, pieces[k]);
}

PS_INLINE void finish_streaming(void) { _mm_sfence(); }
