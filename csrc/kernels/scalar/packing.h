/* Loops that pack, unpack and test fields of bits. */
#include "kernels/scalar/elements.h"

/* The low `bits` bits of every `pitch`, in a word. */
PS_INLINE uint64_t low_fields(int bits, int pitch) {
    return ((UINT64_C(1) << bits) - 1) * (UINT64_MAX / (UINT64_MAX >> (64 - pitch)));
}

/* Eight elements fill a whole number of bytes. Each step closes the gaps between neighbours. */
PS_INLINE uint64_t close_gaps(uint64_t word, int bits) {
    PS_UNROLL for (int pitch = 8; pitch < 64; pitch *= 2, bits *= 2) {
        const uint64_t mask = low_fields(bits, 2 * pitch);
        word = (word & mask) | (word >> pitch & mask) << bits;
    }
    return word;
}

PS_INLINE uint64_t open_gaps(uint64_t word, int bits) {
    bits *= 4;
    PS_UNROLL for (int pitch = 32; pitch >= 8; pitch /= 2, bits /= 2) {
        const uint64_t mask = low_fields(bits, 2 * pitch);
        word = (word & mask) | (word >> bits & mask) << pitch;
    }
    return word;
}

/* Whole words are moved while 64 elements remain, since those fill at least a word. */
static void pack_any(uint8_t *restrict dst, const uint8_t *restrict src, size_t n, int bits) {
    for (; n >= 64; n -= 8, src += 8, dst += bits)
        *(u64 *)dst = close_gaps(*(const u64 *)src, bits);
    for (size_t count; n; n -= count, src += count) {
        uint64_t word = 0;
        count = PS_MIN(n, 8);
        for (size_t i = 0; i < count; i++) word |= (uint64_t)src[i] << 8 * i;
        word = close_gaps(word, bits);
        for (size_t at = 0; at < count * (size_t)bits; at += 8) *dst++ = (uint8_t)(word >> at);
    }
}

static void unpack_any(uint8_t *restrict dst, const uint8_t *restrict src, size_t n, int bits) {
    for (; n >= 64; n -= 8, src += bits, dst += 8) *(u64 *)dst = open_gaps(*(const u64 *)src, bits);
    for (size_t count; n; n -= count, dst += count) {
        uint64_t word = 0;
        count = PS_MIN(n, 8);
        for (size_t at = 0; at < count * (size_t)bits; at += 8) word |= (uint64_t)*src++ << at;
        word = open_gaps(word, bits);
        for (size_t i = 0; i < count; i++) dst[i] = (uint8_t)(word >> 8 * i);
    }
}

static void pack_4(uint8_t *restrict dst, const uint8_t *restrict src, size_t n, int bits) {
    PS_UNROLL_VECTORIZED for (size_t i = 0; i < n / 2; i++) {
        const uint16_t pair = ((const u16 *)src)[i] & 0x0f0f;
        dst[i] = (uint8_t)(pair | pair >> 4);
    }
    pack_any(dst + n / 2, src + n / 2 * 2, n % 2, bits);
}

static void unpack_4(uint8_t *restrict dst, const uint8_t *restrict src, size_t n, int bits) {
    PS_UNROLL_VECTORIZED for (size_t i = 0; i < n / 2; i++) {
        dst[2 * i] = src[i] & 15;
        dst[2 * i + 1] = src[i] >> 4;
    }
    unpack_any(dst + n / 2 * 2, src + n / 2, n % 2, bits);
}

static void pack_2(uint8_t *restrict dst, const uint8_t *restrict src, size_t n, int bits) {
    for (size_t i = 0; i < n / 4; i++) {
        uint32_t four = ((const u32 *)src)[i] & 0x03030303;
        four |= four >> 6;
        dst[i] = (uint8_t)(four | four >> 12);
    }
    pack_any(dst + n / 4, src + n / 4 * 4, n % 4, bits);
}

static void unpack_2(uint8_t *restrict dst, const uint8_t *restrict src, size_t n, int bits) {
    for (size_t i = 0; i < n / 4; i++) {
        const uint32_t halves = src[i] | (uint32_t)src[i] << 12;
        ((u32 *)dst)[i] = (halves | halves << 6) & 0x03030303;
    }
    unpack_any(dst + n / 4 * 4, src + n / 4, n % 4, bits);
}

#define DEFINE_ALL_PASS(type)                                                                      \
    static bool all_pass_##type(const void *src, size_t n, const ps_field_test *test) {            \
        const type *x = src, offset = (type)test->offset, mask = (type)test->mask;                 \
        type most = 0;                                                                             \
        PS_UNROLL_VECTORIZED for (size_t i = 0; i < n; i++) {                                      \
            const type field = (type)(x[i] + offset) & mask;                                       \
            most = PS_MAX(most, field);                                                            \
        }                                                                                          \
        return most <= test->limit;                                                                \
    }
DEFINE_ALL_PASS(u8)
DEFINE_ALL_PASS(u16)
DEFINE_ALL_PASS(u32)

/* Few instruction sets have a maximum of 64 bits. */
static bool all_pass_u64(const void *src, size_t n, const ps_field_test *test) {
    const u64 *x = src, offset = test->offset, mask = test->mask, limit = test->limit;
    uint64_t failed = 0;
    PS_UNROLL_VECTORIZED for (size_t i = 0; i < n; i++) {
        failed |= ((x[i] + offset) & mask) > limit ? UINT64_MAX : 0;
    }
    return !failed;
}

static void install_packing(ps_kernels *table) {
    ps_packing_kernels *slots = &table->packing;
    for (int bits = 1; bits < 8; bits++) {
        slots->pack[bits] = pack_any;
        slots->unpack[bits] = unpack_any;
    }
    slots->pack[2] = pack_2;
    slots->unpack[2] = unpack_2;
    slots->pack[4] = pack_4;
    slots->unpack[4] = unpack_4;
    slots->all_pass[0] = all_pass_u8;
    slots->all_pass[1] = all_pass_u16;
    slots->all_pass[2] = all_pass_u32;
    slots->all_pass[3] = all_pass_u64;
}
