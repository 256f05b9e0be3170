/* SIMD kernels that quantize. They take four vectors at a time, and leave the rest. */
#include "kernels/simd/extremes.h"

/* The values that a SIMD kernel takes, and where it finds their groups' entries. */
typedef struct {
    size_t n;
    int shift;                   /* from a value's place to its group's */
    size_t first, count, repeat; /* the groups that it leaves, which begin at value `n` */
} vector_share;

/* A vector must lie within one group, unless `takes_singles` and each value is a group. */
PS_INLINE vector_share share_of(size_t count, size_t repeat, bool takes_singles) {
    const size_t n = count * repeat / GROUP * GROUP;
    if (count == 1 && repeat > 1) return (vector_share){n, 63, 0, n < repeat, repeat - n};
    if (repeat & (repeat - 1) || (repeat < LANES && !(takes_singles && repeat == 1)))
        return (vector_share){0, 0, 0, count, repeat};
    const int shift = ps_trailing_zeros(repeat);
    return (vector_share){n, shift, n >> shift, count - (n >> shift), repeat};
}

PS_INLINE vec_f32 splat_entry(float x) { return x - (vec_f32){0}; }

PS_INLINE vec_f32 entries_at(const float *entries, size_t i, int shift, bool singles) {
    return singles ? (vec_f32)vec_load(entries + i) : splat_entry(entries[i >> shift]);
}

PS_INLINE const char *unscaled_at(const void *src, size_t i, bool is_bf16) {
    return (const char *)src + i * (is_bf16 ? 2 : 4);
}

PS_INLINE vec_f32 load_unscaled(const void *src, size_t i, bool is_bf16) {
    const char *at = unscaled_at(src, i, is_bf16);
    return (vec_f32)(is_bf16 ? widen_high(*(const loose_half *)at) : vec_load(at));
}

/* Asks for the values that lie well after `n` of them from `i` on. A kernel that does so as it goes
 * hides the wait, which its caller's prefetches, coming all at once, cannot. */
PS_INLINE void fetch_far_ahead(const void *src, size_t i, size_t n, bool is_bf16) {
    enum { DISTANCE = 16384 };
    const size_t size = is_bf16 ? 2 : 4;
    PS_UNROLL for (size_t at = 0; at < n * size; at += PS_CACHE_LINE) {
        PS_PREFETCH((const void *)((uintptr_t)src + (i + DISTANCE) * size + at));
    }
}

PS_INLINE vec_f32 without_nans(vec_f32 x) { return (vec_f32)((vec)x & (vec)(x == x)); }

/* Runs `statement` for each vector k of the four from value `start`, with `i` its first value. */
#define EACH_VECTOR_FROM(start, statement)                                                         \
    do {                                                                                           \
        EACH(k) {                                                                                  \
            const size_t i = (start) + (size_t)k * LANES;                                          \
            statement;                                                                             \
        }                                                                                          \
    } while (0)

/* ---- In bfloat16 ---- */

PS_INLINE vec rounded_product(vec x, vec_f32 factors, float zero) {
    return (vec)fma_f32((vec_f32)x, factors, splat_entry(zero)) + 0x8000;
}

static void vector_scale_in_bf16(void *restrict dst, const void *restrict src,
                                 const float *restrict factors, size_t count, size_t repeat,
                                 float zero) {
    const char *in = src;
    char *out = dst;
    size_t j = 0;
    if (repeat == 1) {
        for (; j + 2 * LANES <= count; j += 2 * LANES, in += VECTOR_BYTES, out += VECTOR_BYTES) {
            const vec x = order_for_zip(vec_load(in));
            const vec first =
                rounded_product(zip_low(splat(0), x, 2), entries_at(factors, j, 0, true), zero);
            const vec second = rounded_product(zip_high(splat(0), x, 2),
                                               entries_at(factors, j + LANES, 0, true), zero);
            vec_store(out, pack_u16(first >> 16, second >> 16));
        }
    } else if (repeat % (2 * LANES) == 0) {
        /* A lane holds two values, and each is scaled where it lies. */
        for (; j < count; j++) {
            const vec_f32 factor = splat_entry(factors[j]);
            for (size_t i = 0; i < repeat;
                 i += 2 * LANES, in += VECTOR_BYTES, out += VECTOR_BYTES) {
                const vec x = vec_load(in), low = rounded_product(x << 16, factor, zero);
                const vec high = rounded_product(x & 0xffff0000u, factor, zero);
                vec_store(out, low >> 16 | (high & 0xffff0000u));
            }
        }
    }
    if (j < count) inherited.encode.scale_in_bf16(out, in, factors + j, count - j, repeat, zero);
}

/* ---- Straight to codes ---- */

/* Adding this rounds a small value to a whole number, which the sum's low bits then hold. */
#define ROUNDING_ADDEND 0x1.8p23f

PS_INLINE void multiply_vectors_to_bytes(uint8_t *dst, const void *src, const float *factors,
                                         const float *zeros, vector_share s, ps_code_range range,
                                         bool singles, bool is_bf16) {
    const vec_f32 low = splat_entry(ROUNDING_ADDEND + range.low);
    const vec_f32 high = splat_entry(ROUNDING_ADDEND + range.high);
    for (size_t start = 0; start < s.n; start += GROUP) {
        vec y[4];
        if (!singles) fetch_far_ahead(src, start, GROUP, is_bf16);
        EACH_VECTOR_FROM(start, y[k] = (vec)(load_unscaled(src, i, is_bf16) *
                                             entries_at(factors, i, s.shift, singles)));
        if (PS_UNLIKELY(any_nan(y))) EACH(k) y[k] = (vec)without_nans((vec_f32)y[k]);
        EACH_VECTOR_FROM(start, y[k] = (vec)((vec_f32)y[k] + ROUNDING_ADDEND +
                                             entries_at(zeros, i, s.shift, singles)));
        EACH(k) y[k] = (vec)min_f32(max_f32((vec_f32)y[k], low), high) & range.mask;
        vec_store(dst + start, order_bytes(pack_u8(y)));
    }
}

/* Codes rise by 2, 1 and 1/2 for each unit of magnitude, so a code is the least of three lines. */
PS_INLINE vec e2m1_magnitude_codes(vec y) {
    const vec_f32 a = (vec_f32)(y & INT32_MAX), zero = splat_entry(ROUNDING_ADDEND);
    const vec steep = (vec)fma_f32(a, splat_entry(2), zero), middle = (vec)(a + (zero + 2));
    const vec flat = (vec)fma_f32(a, splat_entry(0.5f), zero + 4);
    return vec_min(vec_min(steep, middle), flat) - (vec)zero;
}

PS_INLINE void divide_vectors(vec_f32 y[4], const void *src, const float *factors, size_t start,
                              int shift, bool singles, bool is_bf16) {
    EACH_VECTOR_FROM(start, y[k] = load_unscaled(src, i, is_bf16) /
                                   entries_at(factors, i, shift, singles));
}

/* Division is slow, so that of four vectors begins while the four before are encoded. */
PS_INLINE void divide_vectors_to_e2m1(uint8_t *dst, const void *src, const float *factors,
                                      vector_share s, bool singles, bool is_bf16) {
    if (!s.n) return;
    vec_f32 next[4];
    divide_vectors(next, src, factors, 0, s.shift, singles, is_bf16);
    for (size_t start = 0; start < s.n; start += GROUP) {
        vec y[4], codes[4];
        if (!singles) fetch_far_ahead(src, start, GROUP, is_bf16);
        EACH(k) y[k] = (vec)(next[k] + 0.0f);
        divide_vectors(next, src, factors, PS_MIN(start + GROUP, s.n - GROUP), s.shift, singles,
                       is_bf16);
        if (PS_UNLIKELY(any_nan(y))) EACH(k) y[k] = (vec)without_nans((vec_f32)y[k]);
        EACH(k) codes[k] = e2m1_magnitude_codes(y[k]);
        const vec signs = (vec)((vec_i8)pack_i8(y) < 0) & 0x08080808;
        vec_store(dst + start, order_bytes(vec_min_u8(pack_u8(codes), splat(0x07070707)) | signs));
    }
}

/* A binary search of the eight bounds in each 16 bytes. Lanes of 16 bits look a bound up by the
 * indices of its two bytes. */
PS_INLINE vec search_nvfp4_bounds(vec x, vec bounds) {
    const vec_i16 magnitude = (vec_i16)x & INT16_MAX, none = {0};
    const vec_i16 zeroth = (vec_i16)lookup_bytes(bounds, (vec)(none + 0x0100));
    const vec_i16 fourth = (vec_i16)lookup_bytes(bounds, (vec)(none + 0x0908));
    const vec_i16 upper = (magnitude > fourth) & 0x0808;
    const vec_i16 quarter =
        upper | ((magnitude > (vec_i16)lookup_bytes(bounds, (vec)(upper | 0x0504))) & 0x0404);
    const vec_i16 odd = magnitude > (vec_i16)lookup_bytes(bounds, (vec)(quarter | 0x0302));
    const vec_i16 negative = ((vec_i16)x ^ INT16_MIN) > zeroth;
    return (vec)(((quarter >> 9) - odd) | (negative & 8));
}

/* Each 16 bytes of a vector have a group's bounds, half of its values, and in the end its codes. */
static void vector_bf16_to_nvfp4(uint8_t *restrict dst, const void *restrict src,
                                 const uint8_t *restrict scales, size_t count,
                                 const ps_nvfp4_bounds *bounds) {
    enum { PIECES = VECTOR_BYTES / 16, GROUP_BYTES = 2 * PS_NVFP4_GROUP };
    const char *in = src;
    size_t j = 0;
    for (; j + PIECES <= count; j += PIECES, in += 2 * VECTOR_BYTES, dst += VECTOR_BYTES) {
        char rows[VECTOR_BYTES];
        fetch_far_ahead(in, 0, PIECES * PS_NVFP4_GROUP, true);
        PS_UNROLL for (size_t g = 0; g < PIECES; g++) {
            memcpy(rows + 16 * g, bounds->of_scale[scales[j + g] % PS_NVFP4_SCALES], 16);
        }
        const vec own = load_pieces(rows, 16);
        const vec first = search_nvfp4_bounds(load_pieces(in, GROUP_BYTES), own);
        const vec second = search_nvfp4_bounds(load_pieces(in + 16, GROUP_BYTES), own);
        vec_store(dst, pack_shorts_u8(first, second));
    }
    if (j < count) inherited.encode.bf16_to_nvfp4(dst, in, scales + j, count - j, bounds);
}

/* A value's sixteenth tells the one bound that it must be compared with. Zips undo the order in
 * which bytes are packed, and so bring each bound to its value's lane. */
PS_INLINE void count_bounds_of_vectors(uint8_t *dst, const void *src, const float *factors,
                                       vector_share s, const ps_bounds *b, bool is_bf16) {
    const vec below_negative = load_pieces((const char *)b->below, 0);
    const vec below_positive = load_pieces((const char *)b->below + 16, 0);
    vec tables[4];
    EACH(k) tables[k] = load_pieces((const char *)b->bytes[k], 0);
    for (size_t start = 0; start < s.n; start += GROUP) {
        vec_f32 y[4];
        vec cells[4], bytes[4], reached[4];
        EACH_VECTOR_FROM(start, y[k] = load_unscaled(src, i, is_bf16) *
                                       entries_at(factors, i, s.shift, false));
        EACH(k)
        cells[k] = f32_to_i32(
            (vec)min_f32(fma_f32(y[k], splat_entry(16), splat_entry(16)), splat_entry(31)));
        const vec cell = pack_u8(cells), place = cell & 0x0f0f0f0f;
        const vec below = choose((vec)((vec_i8)cell > 15), lookup_bytes(below_positive, place),
                                 lookup_bytes(below_negative, place));
        EACH(k) bytes[k] = lookup_bytes(tables[k], below);
        EACH(k) {
            const vec low =
                k < 2 ? zip_low(bytes[0], bytes[1], 1) : zip_high(bytes[0], bytes[1], 1);
            const vec high =
                k < 2 ? zip_low(bytes[2], bytes[3], 1) : zip_high(bytes[2], bytes[3], 1);
            reached[k] =
                (vec)(y[k] <= (vec_f32)(k % 2 ? zip_high(low, high, 2) : zip_low(low, high, 2)));
        }
        vec_store(dst + start, order_bytes((vec)((vec_i8)below + 1 + (vec_i8)pack_i8(reached))));
    }
}

/* ---- ggml ---- */

/* A NaN converts to 0 or to the least int32, and either packs to 0. */
PS_INLINE void truncate_vectors(uint8_t *dst, uint32_t *fifth_bits, const void *src,
                                const float *factors, const float *origins, size_t n, float offset,
                                uint8_t top, bool is_bf16) {
    for (size_t start = 0; start < n; start += GROUP) {
        vec_f32 y[4];
        vec codes[4];
        EACH_VECTOR_FROM(start, y[k] = load_unscaled(src, i, is_bf16) - origins[i / 32]);
        EACH_VECTOR_FROM(start, codes[k] = f32_to_i32((vec)(y[k] * factors[i / 32] + offset)));
        const vec bytes = order_bytes(vec_min_u8(pack_u8(codes), splat(top * 0x01010101u)));
        const uint64_t bits = top_bits_of_bytes(bytes << 3);
        vec_store(dst + start, bytes);
        memcpy((char *)fifth_bits + start / 8, &bits, GROUP / 8);
    }
}

PS_INLINE vec nearest_away_codes(vec_f32 y) {
    const vec halves = ((vec)y & 0x80000000u) | (vec)splat_entry(PS_ALMOST_HALF);
    return f32_to_i32((vec)without_nans(y + (vec_f32)halves));
}

PS_INLINE void round_vectors(uint8_t *dst, const void *src, const float *factors, size_t n,
                             bool is_bf16) {
    for (size_t start = 0; start < n; start += GROUP) {
        vec codes[4];
        EACH_VECTOR_FROM(
            start, codes[k] = nearest_away_codes(load_unscaled(src, i, is_bf16) * factors[i / 32]));
        vec_store(dst + start, order_bytes(pack_i8(codes)));
    }
}

#define DEFINE_VECTOR_ENCODING(name, is_bf16)                                                      \
    static void vector_multiply_to_bytes_##name(                                                   \
        uint8_t *restrict dst, const void *restrict src, const float *restrict factors,            \
        const float *restrict zeros, size_t count, size_t repeat, const ps_code_range *range) {    \
        const vector_share s = share_of(count, repeat, true);                                      \
        if (repeat == 1)                                                                           \
            multiply_vectors_to_bytes(dst, src, factors, zeros, s, *range, true, is_bf16);         \
        else                                                                                       \
            multiply_vectors_to_bytes(dst, src, factors, zeros, s, *range, false, is_bf16);        \
        if (s.count)                                                                               \
            inherited.encode.multiply_to_bytes[is_bf16](dst + s.n, unscaled_at(src, s.n, is_bf16), \
                                                        factors + s.first, zeros + s.first,        \
                                                        s.count, s.repeat, range);                 \
    }                                                                                              \
    static void vector_divide_to_e2m1_##name(uint8_t *restrict dst, const void *restrict src,      \
                                             const float *restrict factors, size_t count,          \
                                             size_t repeat) {                                      \
        const vector_share s = share_of(count, repeat, true);                                      \
        if (repeat == 1)                                                                           \
            divide_vectors_to_e2m1(dst, src, factors, s, true, is_bf16);                           \
        else                                                                                       \
            divide_vectors_to_e2m1(dst, src, factors, s, false, is_bf16);                          \
        if (s.count)                                                                               \
            inherited.encode.divide_to_e2m1[is_bf16](dst + s.n, unscaled_at(src, s.n, is_bf16),    \
                                                     factors + s.first, s.count, s.repeat);        \
    }                                                                                              \
    static void vector_count_bounds_##name(uint8_t *restrict dst, const void *restrict src,        \
                                           const float *restrict factors, size_t count,            \
                                           size_t repeat, const ps_bounds *bounds) {               \
        const vector_share s = share_of(count, repeat, false);                                     \
        count_bounds_of_vectors(dst, src, factors, s, bounds, is_bf16);                            \
        if (s.count)                                                                               \
            inherited.encode.count_bounds[is_bf16](dst + s.n, unscaled_at(src, s.n, is_bf16),      \
                                                   factors + s.first, s.count, s.repeat, bounds);  \
    }                                                                                              \
    static void vector_truncate_blocks_##name(                                                     \
        uint8_t *restrict dst, uint32_t *restrict fifth_bits, const void *restrict src,            \
        const float *restrict factors, const float *restrict origins, size_t count, float offset,  \
        uint8_t top) {                                                                             \
        const vector_share s = share_of(count, 32, false);                                         \
        truncate_vectors(dst, fifth_bits, src, factors, origins, s.n, offset, top, is_bf16);       \
        if (s.count)                                                                               \
            inherited.encode.truncate_blocks[is_bf16](                                             \
                dst + s.n, fifth_bits + s.first, unscaled_at(src, s.n, is_bf16),                   \
                factors + s.first, origins + s.first, s.count, offset, top);                       \
    }                                                                                              \
    static void vector_round_blocks_##name(uint8_t *restrict dst, const void *restrict src,        \
                                           const float *restrict factors, size_t count) {          \
        const vector_share s = share_of(count, 32, false);                                         \
        round_vectors(dst, src, factors, s.n, is_bf16);                                            \
        if (s.count)                                                                               \
            inherited.encode.round_blocks[is_bf16](dst + s.n, unscaled_at(src, s.n, is_bf16),      \
                                                   factors + s.first, s.count);                    \
    }
DEFINE_VECTOR_ENCODING(f32, false)
DEFINE_VECTOR_ENCODING(bf16, true)

#define INSTALL_VECTOR_ENCODING(name, is_bf16)                                                     \
    table->encode.raise_keys[is_bf16] = vector_raise_keys_##name,                                  \
    table->encode.multiply_to_bytes[is_bf16] = vector_multiply_to_bytes_##name,                    \
    table->encode.divide_to_e2m1[is_bf16] = vector_divide_to_e2m1_##name,                          \
    table->encode.count_bounds[is_bf16] = vector_count_bounds_##name,                              \
    table->encode.truncate_blocks[is_bf16] = vector_truncate_blocks_##name,                        \
    table->encode.round_blocks[is_bf16] = vector_round_blocks_##name

static void install_vector_encode(ps_kernels *table) {
    INSTALL_VECTOR_ENCODING(f32, false);
    INSTALL_VECTOR_ENCODING(bf16, true);
    table->encode.scale_in_bf16 = vector_scale_in_bf16;
    table->encode.bf16_to_nvfp4 = vector_bf16_to_nvfp4;
}
