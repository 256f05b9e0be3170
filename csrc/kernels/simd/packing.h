/* SIMD kernels on fields of bits, for the cases that a compiler does not vectorize well. */

/* A vector with these two words in every 16 bytes. */
PS_INLINE vec repeated_words(uint64_t low, uint64_t high) {
    return zip_low((vec)((vec_u64){0} + low), (vec)((vec_u64){0} + high), 8);
}

static void vector_pack_1(uint8_t *restrict dst, const uint8_t *restrict src, size_t n, int bits) {
    for (; n >= 4 * VECTOR_BYTES; n -= 4 * VECTOR_BYTES) EACH(k) {
            const uint64_t word = top_bits_of_bytes(vec_load(src) << 7);
            __builtin_memcpy(dst, &word, VECTOR_BYTES / 8);
            src += VECTOR_BYTES;
            dst += VECTOR_BYTES / 8;
        }
    inherited.packing.pack[1](dst, src, n, bits);
}

/* Each lane gets the source byte that holds its bit, and tests that bit. */
static void vector_unpack_1(uint8_t *restrict dst, const uint8_t *restrict src, size_t n,
                            int bits) {
    vec_u8 holder, bit;
    for (int i = 0; i < VECTOR_BYTES; i++) {
        holder[i] = (uint8_t)(i / 8);
        bit[i] = 1 << i % 8;
    }
    for (; n >= 128; n -= 128, src += 16) {
        const vec bytes = load_pieces((const char *)src, 0);
        PS_UNROLL for (int first = 0; first < 16; first += VECTOR_BYTES / 8, dst += VECTOR_BYTES) {
            const vec spread = lookup_bytes(bytes, (vec)(holder + (uint8_t)first));
            vec_store(dst, vec_min_u8(spread & (vec)bit, splat(0x01010101)));
        }
    }
    inherited.packing.unpack[1](dst, src, n, bits);
}

/* Four elements of 6 bits are three bytes, so 16 elements are 12. Those are stored as 16 bytes,
 * which is safe while 8 more elements follow. */
static void vector_pack_6(uint8_t *restrict dst, const uint8_t *restrict src, size_t n, int bits) {
    const vec three_of_four = repeated_words(0x0908060504020100, 0x0e0d0c0a);
    for (; n >= VECTOR_BYTES + 8; n -= VECTOR_BYTES, src += VECTOR_BYTES) {
        vec x = vec_load(src);
        x = (x & 0x003f003f) | (x >> 2 & 0x0fc00fc0);
        x = lookup_bytes((x & 0xfff) | x >> 16 << 12, three_of_four);
        PS_UNROLL for (int at = 0; at < VECTOR_BYTES; at += 16, dst += 12) {
            __builtin_memcpy(dst, (const char *)&x + at, 16);
        }
    }
    inherited.packing.pack[6](dst, src, n, bits);
}

/* Unpacks whole vectors of any width, and reads up to 16 bytes past their elements. A lane of 16
 * bits gets the two bytes that hold an element, and a multiplication moves that to the high byte.
 */
PS_INLINE void unpack_vectors(uint8_t *dst, const uint8_t *src, size_t n_vectors, int bits) {
    const vec_u16 order = (vec_u16)repeated_words(0x0003000200010000, 0x0007000600050004);
    const vec_u16 first_bit = order * (uint16_t)bits;
    const vec_u16 first_eight = (first_bit >> 3) * 0x101 + 0x100;
    const vec_u16 next_eight = first_eight + (uint16_t)(bits * 0x101);
    const vec falling_powers = repeated_words(0x0102040810204080, 0);
    const vec_u16 factor =
        (vec_u16)lookup_bytes(falling_powers, (vec)((first_bit & 7) | 0x800)) * 2;
    const vec mask = splat(0x01010101u * ((1u << bits) - 1));
    for (; n_vectors; n_vectors--, dst += VECTOR_BYTES, src += VECTOR_BYTES / 8 * bits) {
        const vec bytes = load_pieces((const char *)src, 2 * bits);
        const vec_u16 first = (vec_u16)lookup_bytes(bytes, (vec)first_eight) * factor >> 8;
        const vec_u16 next = (vec_u16)lookup_bytes(bytes, (vec)next_eight) * factor >> 8;
        vec_store(dst, pack_shorts_u8((vec)first, (vec)next) & mask);
    }
}

/* The last elements pass through buffers that have room for what is read and written past them. */
static void vector_unpack_any(uint8_t *restrict dst, const uint8_t *restrict src, size_t n,
                              int bits) {
    enum { MARGIN = 32 }; /* elements; with 3 bits or more, they fill what is read past a vector */
    PS_ASSERT(bits >= 3);
    const size_t bulk = n < MARGIN ? 0 : (n - MARGIN) / VECTOR_BYTES * VECTOR_BYTES,
                 rest = n - bulk;
    uint8_t packed[2 * VECTOR_BYTES + MARGIN] = {0}, loose[2 * VECTOR_BYTES + MARGIN];
    if (!n) return;
    __builtin_memcpy(packed, src + bulk / 8 * (size_t)bits, (rest * (size_t)bits + 7) / 8);
    unpack_vectors(dst, src, bulk / VECTOR_BYTES, bits);
    unpack_vectors(loose, packed, (rest + VECTOR_BYTES - 1) / VECTOR_BYTES, bits);
    __builtin_memcpy(dst + bulk, loose, rest);
}

/* The quick part of a test with no offset, such as that of a float's magnitude. Of 64 bits it
 * compares only the high half, so what does not pass here may yet pass. */
PS_INLINE bool groups_surely_pass(const char *src, size_t n_bytes, const ps_field_test *test,
                                  int log2_size) {
    const vec mask = log2_size == 1   ? (vec)((vec_u16){0} + (uint16_t)test->mask)
                     : log2_size == 2 ? splat((uint32_t)test->mask)
                                      : (vec)((vec_u64){0} + (test->mask >> 32 << 32));
    vec most[4] = {{0}}, failed = {0};
    for (size_t at = 0; at < n_bytes; at += 4 * VECTOR_BYTES) EACH(k) {
            const vec field = vec_load(src + at + k * VECTOR_BYTES) & mask;
            most[k] = log2_size == 1 ? vec_max_u16(most[k], field) : vec_max(most[k], field);
        }
    EACH(k) {
        failed |= log2_size == 1   ? (vec)((vec_u16)most[k] > (uint16_t)test->limit)
                  : log2_size == 2 ? (vec)(most[k] > (uint32_t)test->limit)
                                   : (vec)(most[k] >= (uint32_t)(test->limit >> 32));
    }
    return !vec_any(failed);
}

PS_INLINE bool all_fields_pass(const char *src, size_t n, const ps_field_test *test,
                               int log2_size) {
    size_t done = n - n % (4 * VECTOR_BYTES >> log2_size);
    if (test->offset || !groups_surely_pass(src, done << log2_size, test, log2_size)) done = 0;
    return done == n ||
           inherited.packing.all_pass[log2_size](src + (done << log2_size), n - done, test);
}

#define DEFINE_VECTOR_ALL_PASS(log2_size)                                                          \
    static bool vector_all_pass_##log2_size(const void *src, size_t n,                             \
                                            const ps_field_test *test) {                           \
        return all_fields_pass(src, n, test, log2_size);                                           \
    }
DEFINE_VECTOR_ALL_PASS(1)
DEFINE_VECTOR_ALL_PASS(2)
DEFINE_VECTOR_ALL_PASS(3)

static void install_vector_packing(ps_kernels *table) {
    ps_packing_kernels *slots = &table->packing;
    slots->pack[1] = vector_pack_1;
    slots->pack[6] = vector_pack_6;
    slots->all_pass[1] = vector_all_pass_1;
    slots->all_pass[2] = vector_all_pass_2;
    slots->all_pass[3] = vector_all_pass_3;
    slots->unpack[1] = vector_unpack_1;
    slots->unpack[3] = slots->unpack[5] = slots->unpack[6] = slots->unpack[7] = vector_unpack_any;
}
