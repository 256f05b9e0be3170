/* A function for each of ggml's types, which takes one block `b` apart into a byte for each code
 * `q`, the scales `s` and the biases `c`. Every product that makes a scale is exact, so the order
 * of its factors does not matter. kernels/slots/ggml_types.def has the sizes. */
#include "kernels/scalar/elements.h"

#define GGML_BLOCK(name)                                                                           \
    PS_INLINE void ggml_block_##name(u8 *restrict q, float *restrict s,                            \
                                     PS_UNUSED float *restrict c, const u8 *restrict b,            \
                                     PS_UNUSED const u8 *restrict grid)

/* ---- Fields ---- */

#define ONE_IN_EACH_BYTE UINT64_C(0x0101010101010101)

/* Sixteen bytes, which every target holds in one register. */
typedef uint8_t bytes16 PS_VECTOR(16) PS_LOOSE;
typedef uint64_t bytes16_halves PS_VECTOR(16);
#define AT16(address) (*(bytes16 *)(address))
#define EACH_OF(i, n) PS_UNROLL for (int i = 0; i < (n); i++)

PS_INLINE uint32_t u16_at(const u8 *b) { return *(const u16 *)b; }
PS_INLINE uint32_t u32_at(const u8 *b) { return *(const u32 *)b; }
PS_INLINE uint64_t u64_at(const u8 *b) { return *(const u64 *)b; }
PS_INLINE bytes16 join_halves(uint64_t low, uint64_t high) {
    return (bytes16)(bytes16_halves){low, high};
}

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

/* Each bit of the index as a byte, 0 or 1. */
#define BYTES_OF_BITS_1(x) (x), (x) + 1
#define BYTES_OF_BITS_2(x) BYTES_OF_BITS_1(x), BYTES_OF_BITS_1((x) + (UINT64_C(1) << 8))
#define BYTES_OF_BITS_3(x) BYTES_OF_BITS_2(x), BYTES_OF_BITS_2((x) + (UINT64_C(1) << 16))
#define BYTES_OF_BITS_4(x) BYTES_OF_BITS_3(x), BYTES_OF_BITS_3((x) + (UINT64_C(1) << 24))
#define BYTES_OF_BITS_5(x) BYTES_OF_BITS_4(x), BYTES_OF_BITS_4((x) + (UINT64_C(1) << 32))
#define BYTES_OF_BITS_6(x) BYTES_OF_BITS_5(x), BYTES_OF_BITS_5((x) + (UINT64_C(1) << 40))
#define BYTES_OF_BITS_7(x) BYTES_OF_BITS_6(x), BYTES_OF_BITS_6((x) + (UINT64_C(1) << 48))
static const uint64_t bytes_of_bits[256] = {BYTES_OF_BITS_7(0), BYTES_OF_BITS_7(UINT64_C(1) << 56)};

PS_INLINE bytes16 sixteen_bits(const u8 *b) {
    return join_halves(bytes_of_bits[b[0]], bytes_of_bits[b[1]]);
}

/* ---- One scale to a block ---- */

PS_INLINE bytes16 five_bit_codes(const u8 *b, int i) {
    return fields_in_runs(b + 4, 4, 16, i) | sixteen_bits(b + 2 * i) << 4;
}

GGML_BLOCK(Q4_0) {
    *s = f16_at(b);
    EACH_OF(i, 2) AT16(q + 16 * i) = fields_in_runs(b + 2, 4, 16, i) - 8;
}

GGML_BLOCK(Q4_1) {
    *s = f16_at(b), *c = f16_at(b + 2);
    EACH_OF(i, 2) AT16(q + 16 * i) = fields_in_runs(b + 4, 4, 16, i);
}

GGML_BLOCK(Q5_0) {
    *s = f16_at(b);
    EACH_OF(i, 2) AT16(q + 16 * i) = five_bit_codes(b + 2, i) - 16;
}

GGML_BLOCK(Q5_1) {
    *s = f16_at(b), *c = f16_at(b + 2);
    EACH_OF(i, 2) AT16(q + 16 * i) = five_bit_codes(b + 4, i);
}

GGML_BLOCK(Q8_0) { *s = f16_at(b), memcpy(q, b + 2, 32); }
GGML_BLOCK(Q8_1) { *s = f16_at(b), memcpy(q, b + 4, 32); }
GGML_BLOCK(Q8_K) { *s = f32_from_bits(u32_at(b)), memcpy(q, b + 4, 256); }

GGML_BLOCK(Q1_0) {
    *s = f16_at(b);
    EACH_OF(i, 8) AT16(q + 16 * i) = 2 * sixteen_bits(b + 2 + 2 * i) - 1;
}

GGML_BLOCK(TQ2_0) {
    *s = f16_at(b + 64);
    EACH_OF(i, 16) AT16(q + 16 * i) = fields_in_runs(b, 2, 32, i) - 1;
}

/* A byte is a fraction of 256 in base 3. This is its first digit, less one. */
PS_INLINE bytes16 first_trit(bytes16 x) { return (bytes16)(x <= 85) - (bytes16)(x > 170); }

GGML_BLOCK(TQ1_0) {
    *s = f16_at(b + 52);
    bytes16 x[3] = {AT16(b), AT16(b + 16), AT16(b + 32)}, last;
    EACH_OF(digit, 5) {
        AT16(q + 32 * digit) = first_trit(x[0]), AT16(q + 32 * digit + 16) = first_trit(x[1]);
        AT16(q + 160 + 16 * digit) = first_trit(x[2]);
        EACH_OF(i, 3) x[i] += x[i] + x[i];
    }
    const uint64_t twice = u32_at(b + 48) * UINT64_C(0x100000001);
    last =
        join_halves(twice, twice) * (bytes16){1, 1, 1, 1, 3, 3, 3, 3, 9, 9, 9, 9, 27, 27, 27, 27};
    AT16(q + 240) = first_trit(last);
}

/* ---- K-quants: small integer scales under one float16 ---- */

GGML_BLOCK(Q2_K) {
    const float d = f16_at(b + 80), m = -f16_at(b + 82);
    for (int i = 0; i < 16; i++) s[i] = d * (float)(b[i] & 15), c[i] = m * (float)(b[i] >> 4);
    EACH_OF(i, 16) AT16(q + 16 * i) = fields_in_runs(b + 16, 2, 32, i);
}

GGML_BLOCK(Q3_K) {
    const float d = f16_at(b + 108);
    const uint64_t low = u64_at(b + 96), high = u32_at(b + 104), both = high | high >> 2 << 32;
    const bytes16 scales = (join_halves(low, low >> 4) & 15) | (join_halves(both, both >> 4) & 3)
                                                                   << 4;
    for (int i = 0; i < 16; i++) s[i] = d * (float)(scales[i] - 32);
    EACH_OF(i, 16)
    AT16(q + 16 * i) = (fields_in_runs(b + 32, 2, 32, i) | fields_in_runs(b, 1, 32, i) << 2) - 4;
}

/* Eight scales and eight minimums of six bits each, in the twelve bytes after two float16s. */
PS_INLINE void six_bit_scales(float *restrict s, float *restrict c, const u8 *restrict b) {
    const float d = f16_at(b), m = -f16_at(b + 2);
    const uint64_t first = u32_at(b + 4), second = u32_at(b + 8), rest = u32_at(b + 12);
    const uint64_t six = 0x3f3f3f3f, four = 0x0f0f0f0f, top = 0x30303030;
    const bytes16 both =
        join_halves((first & six) | ((rest & four) | (first >> 2 & top)) << 32,
                    (second & six) | ((rest >> 4 & four) | (second >> 2 & top)) << 32);
    for (int i = 0; i < 8; i++) s[i] = d * (float)both[i], c[i] = m * (float)both[8 + i];
}

GGML_BLOCK(Q4_K) {
    six_bit_scales(s, c, b);
    EACH_OF(i, 16) AT16(q + 16 * i) = fields_in_runs(b + 16, 4, 32, i);
}

GGML_BLOCK(Q5_K) {
    six_bit_scales(s, c, b);
    EACH_OF(i, 16)
    AT16(q + 16 * i) = fields_in_runs(b + 48, 4, 32, i) | fields_in_runs(b + 16, 1, 32, i) << 4;
}

GGML_BLOCK(Q6_K) {
    const float d = f16_at(b + 208);
    for (int i = 0; i < 16; i++) s[i] = d * (float)(int8_t)b[192 + i];
    EACH_OF(i, 16)
    AT16(q + 16 * i) = (fields_in_runs(b, 4, 64, i) | fields_in_runs(b + 128, 2, 32, i) << 4) - 32;
}

/* ---- Four bits that choose among sixteen numbers ---- */

GGML_BLOCK(IQ4_NL) {
    *s = f16_at(b);
    EACH_OF(i, 2) AT16(q + 16 * i) = fields_in_runs(b + 2, 4, 16, i);
}

GGML_BLOCK(IQ4_XS) {
    const float d = f16_at(b);
    EACH_OF(i, 8) s[i] = d * (float)((field_at(b + 4, 4, i) | field_at(b + 2, 2, i) << 4) - 32);
    EACH_OF(i, 16) AT16(q + 16 * i) = fields_in_runs(b + 8, 4, 16, i);
}

/* These two halve their scales, since their numbers are doubled. No scale is NaN. */
GGML_BLOCK(MXFP4) {
    *s = f32_from_bits(b[0] < 2 ? 0x200000u << b[0] : (b[0] - 1u) << 23);
    EACH_OF(i, 2) AT16(q + 16 * i) = fields_in_runs(b + 1, 4, 16, i);
}

GGML_BLOCK(NVFP4) {
    EACH_OF(i, 4) {
        const uint32_t e4m3 = b[i] == 0x7f ? 0 : b[i] & 0x7f;
        s[i] = e4m3 < 8 ? (float)e4m3 * 0x1p-10f : f32_from_bits((e4m3 << 20) + ((127 - 8) << 23));
        const uint64_t pairs = u64_at(b + 4 + 8 * i);
        AT16(q + 16 * i) = join_halves(pairs, pairs >> 4) & 15;
    }
}

/* ---- Indices into a grid of short vectors ---- */

PS_INLINE uint64_t grid_of_8(const u8 *grid, uint32_t index) { return u64_at(grid + 8 * index); }

PS_INLINE uint64_t grid_of_4(const u8 *grid, uint32_t first, uint32_t second) {
    return u32_at(grid + 4 * first) | (uint64_t)u32_at(grid + 4 * second) << 32;
}

/* Stores eight magnitudes, negated where `signs` has a bit. None is 0, so no byte carries. */
PS_INLINE void store_signed(u8 *q, uint64_t magnitudes, uint32_t signs) {
    const uint64_t negative = bytes_of_bits[signs];
    *(u64 *)q = (magnitudes ^ negative * 0xff) + negative;
}

/* Seven stored signs, and an eighth that makes the count of minuses even. */
PS_INLINE uint32_t even_signs(uint32_t stored) {
    stored &= 0x7f;
    return stored | (uint32_t)(bytes_of_bits[stored] * ONE_IN_EACH_BYTE >> 49 & 0x80);
}

PS_INLINE float odd_multiple(float d, uint32_t n) { return d * (float)(int)(2 * n + 1); }

GGML_BLOCK(IQ2_XXS) {
    const float d = f16_at(b) / 8;
    for (int i = 0; i < 8; i++) {
        const u8 *indices = b + 2 + 8 * i;
        const uint32_t rest = u32_at(indices + 4);
        s[i] = odd_multiple(d, rest >> 28);
        EACH_OF(k, 4)
        store_signed(q + 32 * i + 8 * k, grid_of_8(grid, indices[k]), even_signs(rest >> 7 * k));
    }
}

GGML_BLOCK(IQ2_XS) {
    const float d = f16_at(b) / 8;
    EACH_OF(i, 16) s[i] = odd_multiple(d, (uint32_t)field_at(b + 66, 4, i));
    for (int k = 0; k < 32; k++) {
        const uint32_t word = u16_at(b + 2 + 2 * k);
        store_signed(q + 8 * k, grid_of_8(grid, word & 511), even_signs(word >> 9));
    }
}

GGML_BLOCK(IQ2_S) {
    const float d = f16_at(b) / 8;
    EACH_OF(i, 16) s[i] = odd_multiple(d, (uint32_t)field_at(b + 74, 4, i));
    for (int i = 0; i < 8; i++) EACH_OF(k, 4) {
            const uint32_t index = b[2 + 4 * i + k] | (uint32_t)field_at(b + 66 + i, 2, k) << 8;
            store_signed(q + 32 * i + 8 * k, grid_of_8(grid, index), b[34 + 4 * i + k]);
        }
}

GGML_BLOCK(IQ3_XXS) {
    const float d = f16_at(b) / 4;
    for (int i = 0; i < 8; i++) {
        const u8 *indices = b + 2 + 8 * i;
        const uint32_t rest = u32_at(b + 66 + 4 * i);
        s[i] = odd_multiple(d, rest >> 28);
        EACH_OF(k, 4)
        store_signed(q + 32 * i + 8 * k, grid_of_4(grid, indices[2 * k], indices[2 * k + 1]),
                     even_signs(rest >> 7 * k));
    }
}

GGML_BLOCK(IQ3_S) {
    const float d = f16_at(b);
    EACH_OF(i, 8) s[i] = odd_multiple(d, (uint32_t)field_at(b + 106, 4, i));
    for (int i = 0; i < 8; i++) {
        uint32_t indices[8];
        EACH_OF(k, 8) indices[k] = b[2 + 8 * i + k] | (uint32_t)field_at(b + 66 + i, 1, k) << 8;
        EACH_OF(k, 4)
        store_signed(q + 32 * i + 8 * k, grid_of_4(grid, indices[2 * k], indices[2 * k + 1]),
                     b[74 + 4 * i + k]);
    }
}

/* The IQ1 types move each of -1, 0 and 1 up or down by an eighth. These codes count eighths. */
PS_INLINE void store_eighths(u8 *q, uint64_t trits, bool down) {
    const uint64_t eighths = trits << 3 & 0xf8 * ONE_IN_EACH_BYTE;
    /* With the top bit set meanwhile, no byte borrows. */
    const uint64_t top = 0x80 * ONE_IN_EACH_BYTE;
    *(u64 *)q = ((eighths ^ top) + ONE_IN_EACH_BYTE - down * 2 * ONE_IN_EACH_BYTE) ^ top;
}

GGML_BLOCK(IQ1_S) {
    const float d = f16_at(b) / 8;
    for (int i = 0; i < 8; i++) {
        const uint32_t rest = u16_at(b + 34 + 2 * i);
        s[i] = odd_multiple(d, rest >> 12 & 7);
        EACH_OF(k, 4) {
            const uint32_t index = b[2 + 4 * i + k] | (rest >> 3 * k & 7) << 8;
            store_eighths(q + 32 * i + 8 * k, grid_of_8(grid, index), rest >> 15);
        }
    }
}

/* Its float16 is spread over the top four bits of the words that hold the small scales. */
GGML_BLOCK(IQ1_M) {
    uint32_t bits = 0;
    EACH_OF(i, 4) bits |= u16_at(b + 48 + 2 * i) >> 12 << 4 * i;
    const float d = f16_value(bits) / 8;
    EACH_OF(i, 16) s[i] = odd_multiple(d, u16_at(b + 48 + i / 4 * 2) >> i % 4 * 3 & 7);
    for (int i = 0; i < 16; i++) EACH_OF(k, 2) {
            const uint32_t rest = (uint32_t)field_at(b + 32 + i, 4, k);
            const uint32_t index = b[2 * i + k] | (rest & 7) << 8;
            store_eighths(q + 16 * i + 8 * k, grid_of_8(grid, index), rest >> 3);
        }
}

/* ---- The kernels ---- */

#define PS_GGML_TYPE(name, number, n_values, n_bytes, repeat, ...)                                 \
    static void ggml_blocks_##name(u8 *restrict q, float *restrict s, float *restrict c,           \
                                   const u8 *restrict b, size_t n, const u8 *restrict grid) {      \
        for (size_t i = 0; i < n; i++)                                                             \
            ggml_block_##name(q + i * n_values, s + i * (n_values / repeat),                       \
                              c + i * (n_values / repeat), b + i * n_bytes, grid);                 \
    }
#include "kernels/slots/ggml_types.def"
#undef PS_GGML_TYPE

static void install_ggml(ps_decode_kernels *slots) {
#define PS_GGML_TYPE(name, ...) slots->ggml[PS_GGML_##name] = ggml_blocks_##name;
#include "kernels/slots/ggml_types.def"
#undef PS_GGML_TYPE
}
