/* SIMD kernels that pack and unpack the widths which a compiler does not vectorize well. */

/* A vector with these two words in every 16 bytes. */
PS_INLINE vec repeated_words(uint64_t low, uint64_t high) {
    return zip_low((vec)((vec_u64){0} + low), (vec)((vec_u64){0} + high), 8);
}

static void vector_pack_1(uint8_t *restrict dst, const uint8_t *restrict src, size_t n, int bits) {
    for (; n >= 4 * VECTOR_BYTES; n -= 4 * VECTOR_BYTES) EACH(k) {
            const uint64_t word = top_bits_of_bytes(vec_load(src) << 7);
            __builtin_memcpy(dst, &word, VECTOR_BYTES / 8);
            src += VECTOR_BYTES, dst += VECTOR_BYTES / 8;
        }
    inherited.packing.pack[1](dst, src, n, bits);
}

/* Each lane gets the source byte that holds its bit, and tests that bit. */
static void vector_unpack_1(uint8_t *restrict dst, const uint8_t *restrict src, size_t n,
                            int bits) {
    vec_u8 holder, bit;
    for (int i = 0; i < VECTOR_BYTES; i++) holder[i] = (uint8_t)(i / 8), bit[i] = 1 << i % 8;
    for (; n >= 128; n -= 128, src += 16) {
        const vec bytes = load_pieces((const char *)src, 0);
        PS_UNROLL for (int first = 0; first < 16; first += VECTOR_BYTES / 8, dst += VECTOR_BYTES) {
            const vec spread = lookup_bytes(bytes, (vec)(holder + (uint8_t)first));
            vec_store(dst, vec_min_u8(spread & (vec)bit, splat(0x01010101)));
        }
    }
    inherited.packing.unpack[1](dst, src, n, bits);
}

/* Four elements of 6 bits are three bytes, so 16 elements are 12. Moving those as 16 bytes needs
 * a few more elements to remain. */
enum { SIX_BIT_MARGIN = 8 };

static void vector_pack_6(uint8_t *restrict dst, const uint8_t *restrict src, size_t n, int bits) {
    const vec three_of_four = repeated_words(0x0908060504020100, 0x0e0d0c0a);
    for (; n >= VECTOR_BYTES + SIX_BIT_MARGIN; n -= VECTOR_BYTES, src += VECTOR_BYTES) {
        vec x = vec_load(src);
        x = (x & 0x003f003f) | (x >> 2 & 0x0fc00fc0);
        x = lookup_bytes((x & 0xfff) | x >> 16 << 12, three_of_four);
        PS_UNROLL for (int at = 0; at < VECTOR_BYTES; at += 16, dst += 12) {
            __builtin_memcpy(dst, (const char *)&x + at, 16);
        }
    }
    inherited.packing.pack[6](dst, src, n, bits);
}

static void vector_unpack_6(uint8_t *restrict dst, const uint8_t *restrict src, size_t n,
                            int bits) {
    const vec four_of_three = repeated_words(0x0005040300020100, 0x000b0a0900080706);
    for (; n >= VECTOR_BYTES + SIX_BIT_MARGIN; n -= VECTOR_BYTES, dst += VECTOR_BYTES) {
        vec x = lookup_bytes(load_pieces((const char *)src, 12), four_of_three);
        x = (x & 0xfff) | x >> 12 << 16;
        vec_store(dst, (x & 0x003f003f) | (x << 2 & 0x3f003f00));
        src += VECTOR_BYTES / 4 * 3;
    }
    inherited.packing.unpack[6](dst, src, n, bits);
}

static void install_vector_packing(ps_kernels *table) {
    table->packing.pack[1] = vector_pack_1, table->packing.unpack[1] = vector_unpack_1;
    table->packing.pack[6] = vector_pack_6, table->packing.unpack[6] = vector_unpack_6;
}
