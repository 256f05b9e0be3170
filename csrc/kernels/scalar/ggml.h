/* A function for each of ggml's types, which takes one block `b` apart into a byte for each code
 * `q`, the scales `s` and the offsets `c`. Every product that makes a scale is exact, so the order
 * of its factors does not matter. kernels/slots/ggml_blocks.h has the structs. */
#include "kernels/scalar/elements.h"

#define GGML_BLOCK(name)                                                                           \
    PS_INLINE void ggml_block_##name(                                                              \
        u8 *restrict q, float *restrict s, PS_UNUSED float *restrict c,                            \
        const ps_block_##name *restrict b, PS_UNUSED const u8 *restrict grid)

/* ---- Fields ---- */

/* Sixteen bytes, which every target holds in one register. */
typedef uint8_t bytes16 PS_VECTOR(16) PS_LOOSE;
typedef uint8_t bytes8 PS_VECTOR(8); /* half of one */
typedef uint16_t shorts8 PS_VECTOR(16);
typedef uint32_t words4 PS_VECTOR(16);
typedef uint64_t longs2 PS_VECTOR(16);
#define AT16(address) (*(bytes16 *)(address))
/* A loop to unroll, and one to vectorize: GCC would unroll a short one first, and then not. */
#define EACH_OF(i, n) PS_UNROLL for (int i = 0; i < (n); i++)
#ifdef __clang__
#define IN_LANES(i, n) for (int i = 0; i < (n); i++)
#else
#define IN_LANES(i, n) PS_PRAGMA(GCC unroll 1) for (int i = 0; i < (n); i++)
#endif

PS_INLINE uint32_t u16_at(const u8 *b) { return *(const u16 *)b; }
PS_INLINE uint32_t u32_at(const u8 *b) { return *(const u32 *)b; }
PS_INLINE uint64_t u64_at(const u8 *b) { return *(const u64 *)b; }
PS_INLINE bytes16 join_halves(uint64_t low, uint64_t high) { return (bytes16)(longs2){low, high}; }

PS_INLINE float f16_value(uint32_t bits) {
    const uint32_t magnitude = bits & 0x7fff, sign = (bits & 0x8000) << 16;
    if (PS_UNLIKELY(magnitude - 0x400 >= 0x7c00 - 0x400))
        return f32_from_bits(sign | (magnitude < 0x400 ? f32_bits((float)magnitude * 0x1p-24f)
                                                       : magnitude << 13 | 0x7f800000));
    return f32_from_bits(sign | ((magnitude << 13) + ((127 - 15) << 23)));
}

PS_INLINE float f16_at(const u8 *b) { return f16_value(u16_at(b)); }

/* Most planes of a block come in runs of `run` bytes. A run gives the lowest `bits` bits of each
 * of its bytes, then the next of each, and so on. These are the `i`th sixteen fields. */
PS_INLINE bytes16 fields_in_runs(const u8 *plane, int bits, int run, int i) {
    const int per_byte = 8 / bits, round = 16 * i / run;
    const bytes16 stored = AT16(plane + round / per_byte * run + 16 * i % run);
    return stored >> round % per_byte * bits & (uint8_t)((1 << bits) - 1);
}

/* Field `i` of a little-endian string of fields that divide a byte. */
PS_INLINE int field_at(const u8 *plane, int bits, int i) {
    return plane[i * bits / 8] >> i * bits % 8 & ((1 << bits) - 1);
}

/* Each bit of the index as a byte, 0 or 0xff. Every bit that is set also flips `p`. */
#define MASKS_1(x, p) (x), (x) ^ (p) ^ UINT64_C(0xff)
#define MASKS_2(x, p) MASKS_1(x, p), MASKS_1((x) ^ (p) ^ UINT64_C(0xff) << 8, p)
#define MASKS_3(x, p) MASKS_2(x, p), MASKS_2((x) ^ (p) ^ UINT64_C(0xff) << 16, p)
#define MASKS_4(x, p) MASKS_3(x, p), MASKS_3((x) ^ (p) ^ UINT64_C(0xff) << 24, p)
#define MASKS_5(x, p) MASKS_4(x, p), MASKS_4((x) ^ (p) ^ UINT64_C(0xff) << 32, p)
#define MASKS_6(x, p) MASKS_5(x, p), MASKS_5((x) ^ (p) ^ UINT64_C(0xff) << 40, p)
#define MASKS_7(x, p) MASKS_6(x, p), MASKS_6((x) ^ (p) ^ UINT64_C(0xff) << 48, p)
static const uint64_t masks_of_bits[256] = {MASKS_7(0, 0), MASKS_7(UINT64_C(0xff) << 56, 0)};
/* The same for seven bits, with an eighth that makes the count of set ones even. */
static const uint64_t even_masks_of_bits[128] = {MASKS_7(0, UINT64_C(0xff) << 56)};

PS_INLINE bytes16 sixteen_masks(const u8 *b) {
    return join_halves(masks_of_bits[b[0]], masks_of_bits[b[1]]);
}

/* The sixteen halves of eight bytes, the low one of each first. */
PS_INLINE bytes16 sixteen_nibbles(uint64_t bytes) {
    const shorts8 wide = PS_CONVERT_LANES((bytes8)bytes, shorts8);
    return (bytes16)(wide | wide << 4) & 15;
}

/* The same of eight bytes that each hold a nibble. */
PS_INLINE bytes16 halves_of_nibbles(uint64_t nibbles) {
    const shorts8 wide = PS_CONVERT_LANES((bytes8)nibbles, shorts8);
    return (bytes16)(wide | wide << 6) & 3;
}

/* Multiplies the first `n` signed bytes by `d`. */
PS_INLINE void store_scales(float *s, float d, bytes16 small, int n) {
    int8_t each[16];
    AT16(each) = small;
    IN_LANES(i, n) s[i] = d * each[i];
}

/* ---- One scale to a block ---- */

PS_INLINE bytes16 five_bit_codes(const u8 *low, const u8 *high, int i) {
    return fields_in_runs(low, 4, 16, i) | (sixteen_masks(high + 2 * i) & 16);
}

GGML_BLOCK(Q4_0) {
    *s = f16_at(b->d);
    EACH_OF(i, 2) AT16(q + 16 * i) = fields_in_runs(b->codes, 4, 16, i) - 8;
}

GGML_BLOCK(Q4_1) {
    *s = f16_at(b->d);
    *c = f16_at(b->m);
    EACH_OF(i, 2) AT16(q + 16 * i) = fields_in_runs(b->codes, 4, 16, i);
}

GGML_BLOCK(Q5_0) {
    *s = f16_at(b->d);
    EACH_OF(i, 2) AT16(q + 16 * i) = five_bit_codes(b->low, b->high, i) - 16;
}

GGML_BLOCK(Q5_1) {
    *s = f16_at(b->d);
    *c = f16_at(b->m);
    EACH_OF(i, 2) AT16(q + 16 * i) = five_bit_codes(b->low, b->high, i);
}

GGML_BLOCK(Q8_0) {
    *s = f16_at(b->d);
    memcpy(q, b->codes, 32);
}
GGML_BLOCK(Q8_1) {
    *s = f16_at(b->d);
    memcpy(q, b->codes, 32);
}
GGML_BLOCK(Q8_K) {
    *s = f32_from_bits(u32_at(b->d));
    memcpy(q, b->codes, 256);
}

GGML_BLOCK(Q1_0) {
    *s = f16_at(b->d);
    EACH_OF(i, 8) AT16(q + 16 * i) = ~sixteen_masks(b->codes + 2 * i) | 1;
}

GGML_BLOCK(Q2_0) {
    *s = f16_at(b->d);
    EACH_OF(i, 2) {
        const longs2 pairs = (longs2)sixteen_nibbles(u64_at(b->codes + 8 * i));
        EACH_OF(k, 2) AT16(q + 32 * i + 16 * k) = halves_of_nibbles(pairs[k]) - 1;
    }
}

GGML_BLOCK(TQ2_0) {
    *s = f16_at(b->d);
    EACH_OF(i, 16) AT16(q + 16 * i) = fields_in_runs(b->codes, 2, 32, i) - 1;
}

/* A byte is a fraction of 256 in base 3. This is its first digit, less one. */
PS_INLINE bytes16 first_trit(bytes16 x) { return (bytes16)(x <= 85) - (bytes16)(x > 170); }

GGML_BLOCK(TQ1_0) {
    *s = f16_at(b->d);
    bytes16 x[3] = {AT16(b->fives), AT16(b->fives + 16), AT16(b->fives + 32)}, last;
    EACH_OF(digit, 5) {
        AT16(q + 32 * digit) = first_trit(x[0]);
        AT16(q + 32 * digit + 16) = first_trit(x[1]);
        AT16(q + 160 + 16 * digit) = first_trit(x[2]);
        EACH_OF(i, 3) x[i] += x[i] + x[i];
    }
    const uint64_t twice = u32_at(b->fours) * UINT64_C(0x100000001);
    last =
        join_halves(twice, twice) * (bytes16){1, 1, 1, 1, 3, 3, 3, 3, 9, 9, 9, 9, 27, 27, 27, 27};
    AT16(q + 240) = first_trit(last);
}

/* ---- K-quants: small integer scales under one float16 ---- */

GGML_BLOCK(Q2_K) {
    store_scales(s, f16_at(b->d), AT16(b->scales) & 15, 16);
    store_scales(c, -f16_at(b->m), AT16(b->scales) >> 4, 16);
    EACH_OF(i, 16) AT16(q + 16 * i) = fields_in_runs(b->codes, 2, 32, i);
}

GGML_BLOCK(Q3_K) {
    const uint64_t low = u64_at(b->scales), high = u32_at(b->high_scales),
                   both = high | high >> 2 << 32;
    const bytes16 scales = (join_halves(low, low >> 4) & 15) | (join_halves(both, both >> 4) & 3)
                                                                   << 4;
    store_scales(s, f16_at(b->d), scales - 32, 16);
    EACH_OF(i, 16)
    AT16(q + 16 * i) =
        (fields_in_runs(b->low, 2, 32, i) | fields_in_runs(b->high, 1, 32, i) << 2) - 4;
}

/* Eight scales (0) or eight minimums (1), from twelve bytes that hold both in six bits each. */
PS_INLINE bytes16 six_bit_scales(const u8 *packed, int which) {
    const uint64_t six = 0x3f3f3f3f, four = 0x0f0f0f0f, top = 0x30303030;
    const uint64_t own = u32_at(packed + 4 * which), rest = u32_at(packed + 8) >> 4 * which;
    return join_halves((own & six) | ((rest & four) | (own >> 2 & top)) << 32, 0);
}

GGML_BLOCK(Q4_K) {
    store_scales(s, f16_at(b->d), six_bit_scales(b->scales, 0), 8);
    store_scales(c, -f16_at(b->m), six_bit_scales(b->scales, 1), 8);
    EACH_OF(i, 16) AT16(q + 16 * i) = fields_in_runs(b->codes, 4, 32, i);
}

GGML_BLOCK(Q5_K) {
    store_scales(s, f16_at(b->d), six_bit_scales(b->scales, 0), 8);
    store_scales(c, -f16_at(b->m), six_bit_scales(b->scales, 1), 8);
    EACH_OF(i, 16)
    AT16(q + 16 * i) = fields_in_runs(b->low, 4, 32, i) | fields_in_runs(b->high, 1, 32, i) << 4;
}

GGML_BLOCK(Q6_K) {
    store_scales(s, f16_at(b->d), AT16(b->scales), 16);
    EACH_OF(i, 16)
    AT16(q + 16 * i) =
        (fields_in_runs(b->low, 4, 64, i) | fields_in_runs(b->high, 2, 32, i) << 4) - 32;
}

/* ---- Four bits that choose among sixteen numbers ---- */

GGML_BLOCK(IQ4_NL) {
    *s = f16_at(b->d);
    EACH_OF(i, 2) AT16(q + 16 * i) = fields_in_runs(b->codes, 4, 16, i);
}

GGML_BLOCK(IQ4_XS) {
    const float d = f16_at(b->d);
    EACH_OF(i, 8)
    s[i] = d * (float)((field_at(b->scales, 4, i) | field_at(b->high_scales, 2, i) << 4) - 32);
    EACH_OF(i, 16) AT16(q + 16 * i) = fields_in_runs(b->codes, 4, 16, i);
}

/* These two halve their scales, since their numbers are doubled. No scale is NaN. */
GGML_BLOCK(MXFP4) {
    *s = f32_from_bits(b->exponent < 2 ? 0x200000u << b->exponent : (b->exponent - 1u) << 23);
    EACH_OF(i, 2) AT16(q + 16 * i) = fields_in_runs(b->codes, 4, 16, i);
}

GGML_BLOCK(NVFP4) {
    IN_LANES(i, 4) {
        const int32_t stored = (int32_t)(u32_at(b->scales) >> 8 * i & 0xff);
        const int32_t e4m3 = stored == 0x7f ? 0 : stored & 0x7f;
        const float normal = f32_from_bits((uint32_t)(e4m3 << 20) + ((127 - 8) << 23));
        s[i] = e4m3 < 8 ? (float)e4m3 * 0x1p-10f : normal;
    }
    EACH_OF(i, 4) {
        const uint64_t pairs = u64_at(b->codes[i]);
        AT16(q + 16 * i) = join_halves(pairs, pairs >> 4) & 15;
    }
}

/* ---- Indices into a grid of short vectors ---- */

/* Sixteen numbers from a grid of vectors of eight, or of four. */
PS_INLINE bytes16 two_vectors(const u8 *grid, size_t first, size_t second) {
    return join_halves(u64_at(grid + 8 * first), u64_at(grid + 8 * second));
}
#define FOUR_VECTORS(grid, at)                                                                     \
    (bytes16)(words4) {                                                                            \
        ((const u32 *)(grid))[(at)[0]], ((const u32 *)(grid))[(at)[1]],                            \
            ((const u32 *)(grid))[(at)[2]], ((const u32 *)(grid))[(at)[3]]                         \
    }

PS_INLINE bytes16 negated_where(bytes16 mask, bytes16 x) { return (x ^ mask) - mask; }

/* Sixteen signs, from the low seven bits of two numbers. */
PS_INLINE bytes16 even_signs(uint32_t first, uint32_t second) {
    return join_halves(even_masks_of_bits[first & 0x7f], even_masks_of_bits[second & 0x7f]);
}

/* Joins sixteen bytes with the high bits of their indices. */
PS_INLINE void join_indices(uint16_t *indices, const u8 *low, bytes16 high) {
    typedef uint16_t shorts16 PS_VECTOR(32) PS_LOOSE;
    const shorts16 upper = PS_CONVERT_LANES(high, shorts16) << 8;
    *(shorts16 *)indices = PS_CONVERT_LANES(AT16(low), shorts16) | upper;
}

PS_INLINE float odd_multiple(float d, uint32_t n) { return d * (float)(int)(2 * n + 1); }

GGML_BLOCK(IQ2_XXS) {
    const float d = f16_at(b->d) / 8;
    for (int i = 0; i < 8; i++) {
        const u8 *at = b->parts[i].low;
        const uint32_t rest = u32_at(b->parts[i].rest);
        s[i] = odd_multiple(d, rest >> 28);
        EACH_OF(k, 2) {
            const bytes16 signs = even_signs(rest >> 14 * k, rest >> (14 * k + 7));
            AT16(q + 32 * i + 16 * k) =
                negated_where(signs, two_vectors(grid, at[2 * k], at[2 * k + 1]));
        }
    }
}

GGML_BLOCK(IQ2_XS) {
    store_scales(s, f16_at(b->d) / 8, 2 * sixteen_nibbles(u64_at(b->scales)) + 1, 16);
    EACH_OF(i, 16) {
        const uint32_t first = u16_at(b->codes[2 * i]), second = u16_at(b->codes[2 * i + 1]);
        AT16(q + 16 * i) = negated_where(even_signs(first >> 9, second >> 9),
                                         two_vectors(grid, first & 511, second & 511));
    }
}

GGML_BLOCK(IQ2_S) {
    store_scales(s, f16_at(b->d) / 8, 2 * sixteen_nibbles(u64_at(b->scales)) + 1, 16);
    /* A nibble has the high bits of two indices. */
    uint16_t at[32];
    EACH_OF(i, 2) {
        const longs2 nibbles = (longs2)sixteen_nibbles(u32_at(b->high + 4 * i));
        join_indices(at + 16 * i, b->low + 16 * i, halves_of_nibbles(nibbles[0]));
    }
    EACH_OF(i, 16) {
        const bytes16 magnitudes = two_vectors(grid, at[2 * i], at[2 * i + 1]);
        AT16(q + 16 * i) = negated_where(sixteen_masks(b->signs + 2 * i), magnitudes);
    }
}

GGML_BLOCK(IQ3_XXS) {
    const float d = f16_at(b->d) / 4;
    for (int i = 0; i < 8; i++) {
        const uint32_t rest = u32_at(b->rest[i]);
        s[i] = odd_multiple(d, rest >> 28);
        EACH_OF(k, 2) {
            const bytes16 signs = even_signs(rest >> 14 * k, rest >> (14 * k + 7));
            AT16(q + 32 * i + 16 * k) =
                negated_where(signs, FOUR_VECTORS(grid, b->low + 8 * i + 4 * k));
        }
    }
}

GGML_BLOCK(IQ3_S) {
    store_scales(s, f16_at(b->d), 2 * sixteen_nibbles(u32_at(b->scales)) + 1, 8);
    uint16_t at[64];
    EACH_OF(i, 4) join_indices(at + 16 * i, b->low + 16 * i, sixteen_masks(b->high + 2 * i) & 1);
    EACH_OF(i, 16) {
        const bytes16 magnitudes = FOUR_VECTORS(grid, at + 4 * i);
        AT16(q + 16 * i) = negated_where(sixteen_masks(b->signs + 2 * i), magnitudes);
    }
}

/* The IQ1 types move each of -1, 0 and 1 up or down by an eighth. Here a zero point does that. */
GGML_BLOCK(IQ1_S) {
    const float d = f16_at(b->d);
    IN_LANES(i, 8) {
        const uint32_t rest = u16_at(b->rest[i]);
        s[i] = odd_multiple(d, rest >> 12 & 7);
        c[i] = rest >> 15 ? 0.125f : -0.125f;
    }
    EACH_OF(i, 16) {
        const uint32_t high = u16_at(b->rest[i / 2]) >> i % 2 * 6;
        AT16(q + 16 * i) = two_vectors(grid, b->low[2 * i] | (high & 7) << 8,
                                       b->low[2 * i + 1] | (high >> 3 & 7) << 8);
    }
}

/* Here the direction changes every eight values, so the codes count eighths. The block's float16
 * is spread over the top four bits of the words that hold the small scales. */
GGML_BLOCK(IQ1_M) {
    uint32_t bits = 0;
    EACH_OF(i, 4) bits |= u16_at(b->scales[i]) >> 12 << 4 * i;
    words4 small = {u16_at(b->scales[0]), u16_at(b->scales[1]), u16_at(b->scales[2]),
                    u16_at(b->scales[3])};
    small = (small & 7) | (small << 5 & 7 << 8) | (small << 10 & 7 << 16) | (small << 15 & 7 << 24);
    store_scales(s, f16_value(bits) / 8, 2 * (bytes16)small + 1, 16);

    static const uint64_t up_or_down[2] = {UINT64_MAX / 0xff, UINT64_MAX};
    uint8_t down[32];
    uint16_t at[32];
    EACH_OF(i, 2) {
        const bytes16 rest = sixteen_nibbles(u64_at(b->high + 8 * i));
        join_indices(at + 16 * i, b->low + 16 * i, rest & 7);
        AT16(down + 16 * i) = rest >> 3;
    }
    EACH_OF(i, 16) {
        const bytes16 eighth = join_halves(up_or_down[down[2 * i]], up_or_down[down[2 * i + 1]]);
        AT16(q + 16 * i) = (two_vectors(grid, at[2 * i], at[2 * i + 1]) << 3) + eighth;
    }
}

/* ---- The kernels ---- */

#define PS_GGML_TYPE(name, number, n_values, n_bytes, repeat, ...)                                 \
    static void ggml_blocks_##name(u8 *restrict q, float *restrict s, float *restrict c,           \
                                   const u8 *restrict b, size_t n, const u8 *restrict grid) {      \
        for (size_t i = 0; i < n; i++)                                                             \
            ggml_block_##name(q + i * n_values, s + i * (n_values / repeat),                       \
                              c + i * (n_values / repeat), (const ps_block_##name *)b + i, grid);  \
    }
#include "kernels/slots/ggml_types.def"
#undef PS_GGML_TYPE

static void install_ggml(ps_decode_kernels *slots) {
#define PS_GGML_TYPE(name, ...) slots->ggml[PS_GGML_##name] = ggml_blocks_##name;
#include "kernels/slots/ggml_types.def"
#undef PS_GGML_TYPE
}
