/* Float-to-float kernels.
 *
 * Each reads a group of four vectors as float32 and writes it in the target's layout. A group
 * with a value that the short way cannot handle takes a longer one. */

enum { F32_INFINITY = 0x7f800000, F32_QUIET = 0x400000 };

typedef enum { NEAREST, INCREMENTED, NOISY } rounding_style;

PS_INLINE size_t layout_size(ps_layout layout) {
    return layout == PS_AS_BYTE ? 1 : layout == PS_AS_F32 ? 4 : layout == PS_AS_F64 ? 8 : 2;
}

PS_INLINE vec magnitude_of(vec x) { return x & INT32_MAX; }
PS_INLINE vec is_nan(vec x) { return (vec)((vec_f32)x != (vec_f32)x); }

PS_INLINE bool any_above(const vec x[4], uint32_t bound) {
    vec most = vec_max(vec_max(magnitude_of(x[0]), magnitude_of(x[1])),
                       vec_max(magnitude_of(x[2]), magnitude_of(x[3])));
    return vec_any(greater(most, splat(bound)));
}

/* ---- Reading ---- */

PS_INLINE vec_u64 load_f64(const char *src, bool sticky) {
    vec_u64 x = (vec_u64)vec_load(src);
    return sticky ? (x | ((x & PS_STICKY_BITS) + PS_STICKY_BITS)) & ~PS_STICKY_BITS : x;
}

/* A small float's bits, moved to a float16's places, are its value times a power of two. */
PS_INLINE vec load_byte(const char *src, const ps_decoding *d, bool eight_bits) {
    const uint16_t spare = eight_bits ? 0 : (uint16_t)(8 - d->bits);
    const uint16_t up = (uint16_t)(10 - d->mantissa_bits);
    half x = load_i8(src), code_mask = (half){0} + (uint16_t)((0x7f >> spare) << up);
    half moved = x * (uint16_t)(1 << up);
    half bits = eight_bits ? moved & (code_mask | 0x8000)
                           : (moved & code_mask) | (x * (uint16_t)(0x100 << spare) & 0x8000);
    return (vec)((vec_f32)widen_f16(bits) * d->scale);
}

PS_INLINE bool any_special_byte(const char *src, const ps_decoding *d) {
    vec_i8 x = (vec_i8)vec_load(src);
    return vec_any((vec)(((x & 0x7f) > (int8_t)d->max_code) | (x == (int8_t)d->nan)));
}

PS_INLINE vec load_as_f32(ps_layout from, ps_layout to, const char *src) {
    switch (from) {
    case PS_AS_F16: return widen_f16(*(const loose_half *)src);
    case PS_AS_BF16: return widen_high(*(const loose_half *)src);
    case PS_AS_F32: return vec_load(src);
    default:
        return narrow_f64(load_f64(src, to != PS_AS_F32),
                          load_f64(src + VECTOR_BYTES, to != PS_AS_F32));
    }
}

/* ---- Rounding ---- */

/* The increment, cut to `bits` bits. */
PS_INLINE vec increment_for(vec x, int bits, const ps_encoding *e, rounding_style style,
                            const uint32_t *noise) {
    if (style == NOISY) return vec_load(noise) >> (31 - bits);
    return choose_by_sign(x, splat(e->increment[1] >> (31 - bits)),
                          splat(e->increment[0] >> (31 - bits)));
}

/* The code of a finite value, in any mode; see DEFINE_NARROW in scalar/floats.h. */
PS_INLINE vec encode_finite(vec x, const ps_encoding *e, rounding_style style,
                            const uint32_t *noise) {
    const uint32_t min_field = (uint32_t)(e->min_exponent + 127);
    vec magnitude = magnitude_of(x);
    vec field = vec_min(vec_max(magnitude >> 23, splat(1)), splat(min_field));
    vec fixed = magnitude - ((field - 1) << 23);
    vec full_shift = (23 - e->mantissa_bits + min_field) - field;
    vec shift = vec_min(full_shift, splat(31));
    if (style == NOISY) fixed >>= vec_min(full_shift - shift, splat(31));
    vec increment = style == NEAREST
                        ? (splat(e->increment[0]) >> (31 - shift)) + (fixed >> shift & 1)
                        : increment_for(x, 31, e, style, noise) >> (31 - shift);
    vec limit = style == INCREMENTED ? choose_by_sign(x, splat(e->limit[1]), splat(e->limit[0]))
                                     : splat(e->limit[0]);
    return vec_min((fixed + increment) >> shift, limit);
}

/* The code of any value. */
PS_INLINE vec encode_any(vec x, const ps_encoding *e, rounding_style style, const uint32_t *noise) {
    vec code = encode_finite(x, e, style, noise);
    code = choose((vec)(magnitude_of(x) == F32_INFINITY), splat(e->infinity), code);
    return choose(is_nan(x), (x >> (23 - e->mantissa_bits) & e->payload) | e->nan, code);
}

/* The code of a value, to nearest. It goes on growing past the format's range, and is anything for
 * a NaN. Adding a power of two so large that its last place is the target's step makes the hardware
 * round, and leaves the significand in the low half, beside the exponent in the high one. The
 * addend's own low half, an even number, cancels the exponent's bias. */
PS_INLINE vec encode_nearest_byte(vec x, const ps_encoding *e) {
    const uint32_t dropped = 23 - e->mantissa_bits, spare = 7 - e->mantissa_bits;
    const uint32_t min_field = (uint32_t)(e->min_exponent + 127);
    const uint32_t bias = (min_field + dropped) << e->mantissa_bits;
    const vec power = vec_max(x & F32_INFINITY, splat(min_field << 23));
    const vec to_addend = splat((127 + dropped) << 23 | (uint16_t)-bias);
    const vec sum = (vec)fma_f32((vec_f32)power, (vec_f32)to_addend, (vec_f32)magnitude_of(x));
    return multiply_add_shorts(sum, splat(1 << 16 | 1u << spare)) >> splat(spare);
}

/* ---- Writing ---- */

/* Gives bytes of codes the top bits of `values` as their signs. */
PS_INLINE vec with_signs(vec codes, vec values, const ps_encoding *e) {
    vec_i8 signs = ((vec_i8)values < 0) & (int8_t)e->sign_bit;
    if (!e->zero_sign) signs &= (vec_i8)codes != 0;
    return codes | (vec)signs;
}

/* Gives the bytes in `nans` the format's NaN. One that has none makes them a positive zero. */
PS_INLINE void put_nans(vec *codes, vec *signs, vec nans, const ps_encoding *e) {
    *codes = choose(nans, splat(e->nan * 0x01010101), *codes);
    if (!e->nan) *signs &= ~nans;
}

PS_INLINE void store_nearest_bytes(char *dst, const vec x[4], const ps_encoding *e) {
    vec lanes[4];
    EACH(k) lanes[k] = encode_nearest_byte(x[k], e);
    vec codes = vec_min_u8(pack_u8(lanes), splat(e->limit[0] * 0x01010101)), signs = pack_i8(x);
    if (PS_UNLIKELY(any_nan(x))) {
        EACH(k) lanes[k] = is_nan(x[k]);
        put_nans(&codes, &signs, pack_i8(lanes), e);
    }
    vec_store(dst, order_bytes(with_signs(codes, signs, e)));
}

PS_INLINE void store_bytes(char *dst, vec x[4], const ps_encoding *e, rounding_style style,
                           const uint32_t *noise) {
    if (style == NEAREST) {
        store_nearest_bytes(dst, x, e);
        return;
    }
    vec code[4];
    if (PS_UNLIKELY(any_above(x, F32_INFINITY - 1))) {
        EACH(k) code[k] = encode_any(x[k], e, style, noise + k * LANES);
        if (!e->nan) EACH(k) x[k] &= ~is_nan(x[k]);
    } else {
        EACH(k) code[k] = encode_finite(x[k], e, style, noise + k * LANES);
    }
    vec_store(dst, order_bytes(with_signs(pack_u8(code), pack_i8(x), e)));
}

PS_INLINE void store_halves(char *dst, const vec x[4]) {
    vec_store(dst, pack_u16(x[0], x[1]));
    vec_store(dst + VECTOR_BYTES, pack_u16(x[2], x[3]));
}

PS_INLINE void store_high_halves(char *dst, const vec x[4]) {
    vec_store(dst, high_shorts(x[0], x[1]));
    vec_store(dst + VECTOR_BYTES, high_shorts(x[2], x[3]));
}

/* The nearest bfloat16s of two vectors without NaNs. Once half a step is added, a tie is what has a
 * low half of zero, and clearing its last bit makes it even. */
PS_INLINE vec nearest_bf16(vec a, vec b) {
    static const uint8_t lows_first[16] = {0, 1, 4, 5, 8, 9, 12, 13, 2, 3, 6, 7, 10, 11, 14, 15};
    const vec order = load_pieces((const char *)lows_first, 0);
    a = lookup_bytes(a + 0x8000, order);
    b = lookup_bytes(b + 0x8000, order);
    const vec is_tie = subtract_saturated_u16(splat(0x10001), zip_low(a, b, 8));
    return order_halves(zip_high(a, b, 8) & ~is_tie);
}

PS_INLINE void store_nearest_bf16(char *dst, const vec x[4]) {
    const vec first = nearest_bf16(x[0], x[1]), second = nearest_bf16(x[2], x[3]);
    vec_store(dst, first);
    vec_store(dst + VECTOR_BYTES, second);
}

PS_INLINE void store_bf16(char *dst, vec x[4], const ps_encoding *e, rounding_style style,
                          const uint32_t *noise) {
    if (style == NEAREST) {
        if (PS_UNLIKELY(any_nan(x)))
            EACH(k) x[k] = choose(is_nan(x[k]), (x[k] | F32_QUIET) & 0xffff0000, x[k]);
        store_nearest_bf16(dst, x);
        return;
    }
    vec rounded[4];
    EACH(k) rounded[k] = x[k] + increment_for(x[k], 16, e, style, noise + k * LANES);
    if (PS_UNLIKELY(any_nan(x)))
        EACH(k) rounded[k] = choose(is_nan(x[k]), x[k] | F32_QUIET, rounded[k]);
    store_high_halves(dst, rounded);
}

/* The hardware has every fixed mode but ties-away, which is what INCREMENTED means here. A tie's
 * last bit is clear, so setting it moves just the ties; it also makes an infinity a NaN. A
 * stochastic shift is the same for zero and for every value in float16's normal range. */
PS_INLINE void store_f16(char *dst, vec x[4], const ps_encoding *e, rounding_style style,
                         const uint32_t *noise) {
    if (style == INCREMENTED) {
        vec odd[4];
        EACH(k) odd[k] = x[k] | 1;
        if (PS_UNLIKELY(any_nan(odd))) EACH(k) odd[k] = choose(is_nan(odd[k]), x[k], odd[k]);
        EACH(k) x[k] = odd[k];
    } else if (style == NOISY) {
        const uint32_t min_normal = (127 - 14) << 23, max_finite = 0x477fe000;
        vec least = splat(min_normal - 1);
        EACH(k) least = vec_min(least, magnitude_of(x[k]) - 1);
        if (PS_UNLIKELY(vec_any((vec)(least != min_normal - 1)) || any_above(x, max_finite))) {
            EACH(k) x[k] = encode_any(x[k], e, style, noise + k * LANES) | (x[k] >> 16 & 0x8000);
            store_halves(dst, x);
            return;
        }
        EACH(k) x[k] = (x[k] + increment_for(x[k], 13, e, style, noise + k * LANES)) & ~0x1fffu;
    }
    vec_store(dst, concatenate(narrow_f16(x[0]), narrow_f16(x[1])));
    vec_store(dst + VECTOR_BYTES, concatenate(narrow_f16(x[2]), narrow_f16(x[3])));
}

/* ---- Between bytes and 16 bits, in lanes of 16 ---- */

PS_INLINE vec splat_u16(uint32_t x) { return splat(x * 0x10001); }

/* The codes of bfloat16 magnitudes, to nearest, where a NaN counts as infinite.
 *
 * Few instruction sets can shift each lane of 16 bits by its own count, so a looked-up power of two
 * moves the code into the high byte, with its fraction in the low one. `level` counts binades: 0 is
 * below half of the least subnormal, and `normal_level` is any normal one. */
PS_INLINE vec encode_nearest_shorts(vec magnitude, const ps_encoding *e) {
    static const char powers[16] = {0, 1, 2, 4, 8, 16, 32, 64, (char)128};
    const uint32_t normal_level = e->mantissa_bits + 2;
    const uint32_t lowest = ((uint32_t)(e->min_exponent + 127) - normal_level) << 7;
    const uint32_t limit = (e->limit[0] << (7 - e->mantissa_bits)) + ((normal_level - 1) << 7);
    const vec_u16 x = (vec_u16)vec_min_u16(subtract_saturated_u16(magnitude, splat_u16(lowest)),
                                           splat_u16(limit));
    const vec_u16 level = (vec_u16)vec_min_u16((vec)(x >> 7), splat_u16(normal_level));
    const vec_u16 factor = (vec_u16)lookup_bytes(load_pieces(powers, 0), (vec)level);
    const vec_u16 fixed = (x + 128 - (level << 7)) * factor;
    return (vec)((fixed + 0x7f + (fixed >> 8 & 1)) >> 8);
}

PS_INLINE void bf16_to_nearest_bytes(char *dst, const char *src, size_t n,
                                     const ps_params *params) {
    const ps_encoding e = params->encode;
    PS_ASSERT(e.mantissa_bits <= 6 && e.min_exponent + 127 >= (int32_t)e.mantissa_bits + 2);
    for (size_t i = 0; i < n; i += GROUP) {
        const vec a = vec_load(src + 2 * i), b = vec_load(src + 2 * i + VECTOR_BYTES);
        const vec first = a & 0x7fff7fff, second = b & 0x7fff7fff;
        vec codes =
            pack_shorts_u8(encode_nearest_shorts(first, &e), encode_nearest_shorts(second, &e));
        vec signs = pack_shorts_i8(a, b);
        if (PS_UNLIKELY(vec_any((vec)((vec_i16)vec_max_u16(first, second) > 0x7f80)))) {
            const vec nans =
                pack_shorts_i8((vec)((vec_i16)first > 0x7f80), (vec)((vec_i16)second > 0x7f80));
            put_nans(&codes, &signs, nans, &e);
        }
        vec_store(dst + i, order_halves(with_signs(codes, signs, &e)));
    }
}

PS_INLINE int mantissa_bits_of(ps_layout layout) { return layout == PS_AS_F16 ? 10 : 7; }

/* Whether code 15 is normal in both formats, as decode_to_shorts needs. */
PS_INLINE bool decodes_by_offsets(ps_layout to, const ps_params *params) {
    return layout_size(to) == 2 && params->decode.mantissa_bits <= 3 &&
           (((const uint16_t *)params->table)[15] & 0x7fff) >> mantissa_bits_of(to);
}

/* A result is its code, moved to the target's places, plus an offset. That is the same for all
 * normal values, so the first 16 results of the cast's table give every offset. */
PS_INLINE void decode_to_shorts(ps_layout to, bool eight_bits, char *dst, const char *src, size_t n,
                                const ps_params *params) {
    static const uint16_t first_codes[16] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    const ps_decoding d = params->decode;
    const uint16_t up = (uint16_t)(1 << (mantissa_bits_of(to) - (int)d.mantissa_bits));
    const int spare = eight_bits ? 0 : 8 - (int)d.bits;
    vec_u16 offsets[2];
    for (int k = 0; k < 2; k++)
        offsets[k] = (vec_u16)load_pieces((const char *)params->table + 16 * k, 0) -
                     (vec_u16)load_pieces((const char *)first_codes + 16 * k, 0) * up;
    const vec lows = pack_shorts_u8((vec)(offsets[0] & 0xff), (vec)(offsets[1] & 0xff));
    const vec highs = pack_shorts_u8((vec)(offsets[0] >> 8), (vec)(offsets[1] >> 8));
    for (size_t i = 0; i < n; i += GROUP) {
        char *out = dst + 2 * i;
        if (eight_bits && PS_UNLIKELY(any_special_byte(src + i, &d))) {
            ps_portable.convert[PS_AS_BYTE][to](out, src + i, GROUP, params, NULL);
            continue;
        }
        const vec x = order_for_zip(vec_load(src + i));
        const vec codes = x & (0x7fu >> spare) * 0x01010101;
        const vec index = vec_min_u8(codes, splat(0x0f0f0f0f));
        const vec low = lookup_bytes(lows, index);
        const vec high = lookup_bytes(highs, index) ^ (x << spare & 0x80808080);
        vec_store(
            out, (vec)((vec_u16)zip_low(codes, splat(0), 1) * up + (vec_u16)zip_low(low, high, 1)));
        vec_store(out + VECTOR_BYTES, (vec)((vec_u16)zip_high(codes, splat(0), 1) * up +
                                            (vec_u16)zip_high(low, high, 1)));
    }
}

/* ---- Loops ---- */

PS_INLINE void convert_groups(ps_layout from, ps_layout to, rounding_style style, char *dst,
                              const char *src, size_t n, const ps_params *params,
                              const uint32_t *noise) {
    static const uint32_t no_noise[GROUP];
    const ps_encoding e = params->encode;
    for (size_t i = 0; i < n; i += GROUP) {
        const uint32_t *increments = style == NOISY ? noise + i : no_noise;
        char *out = dst + i * layout_size(to);
        vec x[4];
        EACH(k) x[k] = load_as_f32(from, to, src + (i + (size_t)k * LANES) * layout_size(from));
        if (from == PS_AS_BF16 && to == PS_AS_F32 && PS_UNLIKELY(any_nan(x)))
            EACH(k) x[k] |= is_nan(x[k]) & F32_QUIET;
        if (to == PS_AS_BYTE) store_bytes(out, x, &e, style, increments);
        if (to == PS_AS_BF16) store_bf16(out, x, &e, style, increments);
        if (to == PS_AS_F16) store_f16(out, x, &e, style, increments);
        if (to == PS_AS_F32) EACH(k) vec_store(out + k * VECTOR_BYTES, x[k]);
    }
}

/* Rounding to float32 first changes the result only if that lands on a tie, which is rare. Without
 * ties, adding half a step rounds to nearest. */
PS_INLINE void f64_to_nearest_bf16(char *dst, const char *src, size_t n, const ps_params *params) {
    for (size_t i = 0; i < n; i += GROUP) {
        vec x[4], raised[4], least = splat(UINT32_MAX);
        EACH(k) {
            x[k] = load_as_f32(PS_AS_F64, PS_AS_F32, src + 8 * (i + (size_t)k * LANES));
            raised[k] = x[k] + 0x8000;
            least = vec_min_u16(least, raised[k]);
        }
        if (PS_UNLIKELY(vec_any((vec)(least << 16 == 0)) || any_nan(x))) {
            convert_groups(PS_AS_F64, PS_AS_BF16, NEAREST, dst + 2 * i, src + 8 * i, GROUP, params,
                           NULL);
            continue;
        }
        store_high_halves(dst + 2 * i, raised);
    }
}

/* A group to float32, from a format whose only special code is the last, a NaN. load_byte reads
 * that as a number above all the others. */
PS_INLINE void decode_with_nans(char *dst, const char *src, const ps_decoding *d,
                                const uint32_t *table) {
    const vec largest = splat(table[0x7e]), nan = splat(table[0x7f]);
    EACH(k) {
        const vec x = load_byte(src + k * LANES, d, true), magnitude = magnitude_of(x);
        vec_store(dst + k * VECTOR_BYTES, x ^ (greater(magnitude, largest) & (magnitude ^ nan)));
    }
}

/* Every target here holds every value of a small float, so nothing rounds. */
PS_INLINE void decode_groups(ps_layout to, bool eight_bits, char *dst, const char *src, size_t n,
                             const ps_params *params) {
    if (decodes_by_offsets(to, params)) {
        decode_to_shorts(to, eight_bits, dst, src, n, params);
        return;
    }
    const ps_decoding d = params->decode;
    for (size_t i = 0; i < n; i += GROUP) {
        char *out = dst + i * layout_size(to);
        if (eight_bits && PS_UNLIKELY(any_special_byte(src + i, &d))) {
            if (to == PS_AS_F32 && d.max_code == 0x7e && d.nan == 0x7f)
                decode_with_nans(out, src + i, &d, params->table);
            else
                ps_portable.convert[PS_AS_BYTE][to](out, src + i, GROUP, params, NULL);
            continue;
        }
        vec x[4];
        EACH(k) x[k] = load_byte(src + i + k * LANES, &d, eight_bits);
        if (to == PS_AS_F32) EACH(k) vec_store(out + k * VECTOR_BYTES, x[k]);
        if (to == PS_AS_F16) store_f16(out, x, NULL, NEAREST, NULL);
        if (to == PS_AS_BF16) store_high_halves(out, x);
    }
}

PS_INLINE void nearest_groups(ps_layout from, ps_layout to, char *dst, const char *src, size_t n,
                              const ps_params *params) {
    if (from == PS_AS_BYTE && params->decode.bits == 8)
        decode_groups(to, true, dst, src, n, params);
    else if (from == PS_AS_BYTE)
        decode_groups(to, false, dst, src, n, params);
    else if (from == PS_AS_BF16 && to == PS_AS_BYTE)
        bf16_to_nearest_bytes(dst, src, n, params);
    else if (from == PS_AS_F64 && to == PS_AS_BF16)
        f64_to_nearest_bf16(dst, src, n, params);
    else
        convert_groups(from, to, NEAREST, dst, src, n, params, NULL);
}

/* Toward an infinity or zero, by the hardware. The calls stay outside the loop, which compilers do
 * not move across them. ps_float_leave puts the caller's own mode back. */
PS_INLINE void direct_to_f16(ps_layout from, char *dst, const char *src, size_t n,
                             const ps_params *params) {
    const uint32_t *increment = params->encode.increment;
    fesetround(increment[0] ? FE_UPWARD : increment[1] ? FE_DOWNWARD : FE_TOWARDZERO);
    convert_groups(from, PS_AS_F16, NEAREST, dst, src, n, params, NULL);
    fesetround(FE_TONEAREST);
}

/* How many elements lie before the first whole vector, or 0 if none of them starts one. */
PS_INLINE size_t to_alignment(const char *dst, size_t size) {
    return (uintptr_t)dst % size ? 0 : -(uintptr_t)dst % VECTOR_BYTES / size;
}

/* A store that straddles two cache lines costs double, so a long run starts at an aligned one. The
 * head and the tail are done by `self`, each as one more group that overlaps its neighbour. */
PS_INLINE void convert_floats(ps_kernel *self, ps_layout from, ps_layout to, char *dst,
                              const char *src, size_t n, const ps_params *params,
                              const uint32_t *noise) {
    enum { MIN_TO_ALIGN = 16 * GROUP };
    PS_ASSERT(ps_apart(dst, n * layout_size(to), src, n * layout_size(from)));
    PS_ASSERT(from != PS_AS_F64 || to == PS_AS_F32 || params->encode.nearest_even);
    PS_ASSERT(from != PS_AS_BYTE || params->decode.bits - params->decode.mantissa_bits <= 6);
    const size_t head = to_alignment(dst, layout_size(to));
    if (head && n >= MIN_TO_ALIGN) {
        self(dst, src, GROUP, params, noise);
        dst += head * layout_size(to);
        src += head * layout_size(from);
        n -= head;
        if (noise) noise += head;
    }
    size_t bulk = n - n % GROUP;
    if (from == PS_AS_BYTE || from == PS_AS_F64 || to == PS_AS_F32 || params->encode.nearest_even)
        nearest_groups(from, to, dst, src, bulk, params);
    else if (noise)
        convert_groups(from, to, NOISY, dst, src, bulk, params, noise);
    else if (to == PS_AS_F16 && !(params->encode.increment[0] & params->encode.increment[1]))
        direct_to_f16(from, dst, src, bulk, params);
    else
        convert_groups(from, to, INCREMENTED, dst, src, bulk, params, NULL);
    if (bulk == n) return;
    const size_t at = bulk ? n - GROUP : 0;
    (bulk ? self : ps_portable.convert[from][to])(dst + at * layout_size(to),
                                                  src + at * layout_size(from), n - at, params,
                                                  noise ? noise + at : NULL);
}

/* To nearest, and past the caches. `plain` does what lies outside the aligned groups. */
PS_INLINE void stream_floats(ps_kernel *plain, ps_layout from, ps_layout to, char *dst,
                             const char *src, size_t n, const ps_params *params) {
    enum { BYTES_AHEAD = 1024 };
    const size_t in = layout_size(from), out = layout_size(to);
    const ps_params constants = *params;
    size_t i = (uintptr_t)dst % out ? n : PS_MIN(n, -(uintptr_t)dst % PS_CACHE_LINE / out);
    if (i) plain(dst, src, i, params, NULL);
    for (; i + GROUP <= n; i += GROUP) {
        vec results[4];
        PS_UNROLL for (size_t at = 0; at < GROUP * in; at += PS_CACHE_LINE) {
            PS_PREFETCH((const void *)((uintptr_t)src + i * in + at + BYTES_AHEAD));
        }
        nearest_groups(from, to, (char *)results, src + i * in, GROUP, &constants);
        PS_UNROLL for (size_t k = 0; k < out; k++) {
            vec_stream(dst + i * out + k * VECTOR_BYTES, results[k]);
        }
    }
    if (i < n) plain(dst + i * out, src + i * in, n - i, params, NULL);
    finish_streaming();
}

#define DEFINE_PAIR(from, FROM, to, TO)                                                            \
    PS_KERNEL(vector_##from##_to_##to) {                                                           \
        convert_floats(vector_##from##_to_##to, PS_AS_##FROM, PS_AS_##TO, dst, src, n, params,     \
                       noise);                                                                     \
    }                                                                                              \
    PS_KERNEL(streaming_##from##_to_##to) {                                                        \
        stream_floats(vector_##from##_to_##to, PS_AS_##FROM, PS_AS_##TO, dst, src, n, params);     \
    }
PS_FLOAT_PAIRS(DEFINE_PAIR)

PS_KERNEL(vector_f64_to_c64) {
    const size_t bulk = n - n % LANES;
    const char *in = src;
    char *out = dst;
    for (size_t i = 0; i < bulk; i += LANES, in += 2 * VECTOR_BYTES, out += 2 * VECTOR_BYTES)
        store_zipped(out, order_for_zip(load_as_f32(PS_AS_F64, PS_AS_F32, in)), splat(0), 4);
    if (bulk < n) ps_portable.recast_part[0][1](out, in, n - bulk, params, NULL);
}

#define INSTALL_PAIR(from, FROM, to, TO)                                                           \
    table->convert[PS_AS_##FROM][PS_AS_##TO] = vector_##from##_to_##to;                            \
    table->convert_streaming[PS_AS_##FROM][PS_AS_##TO] = streaming_##from##_to_##to;

static void install_vector_floats(ps_kernels *table) {
    PS_FLOAT_PAIRS(INSTALL_PAIR) table->recast_part[0][1] = vector_f64_to_c64;
}
