/* Eight elements fill a whole number of bytes, so they move together. */
#include "layout/pack.h"

void ps_pack(uint8_t *dst, const uint8_t *src, size_t n, int bits) {
    const unsigned mask = (1u << bits) - 1;
    for (size_t done = 0; done < n; done += 8) {
        size_t count = PS_MIN(8, n - done);
        uint64_t word = 0;
        for (size_t i = 0; i < count; i++) word |= (uint64_t)(*src++ & mask) << i * (size_t)bits;
        for (size_t i = ps_packed_bytes(count, bits); i; i--, word >>= 8) *dst++ = (uint8_t)word;
    }
}

void ps_unpack(uint8_t *dst, const uint8_t *src, size_t n, int bits) {
    const unsigned mask = (1u << bits) - 1;
    for (size_t done = 0; done < n; done += 8) {
        size_t count = PS_MIN(8, n - done);
        uint64_t word = 0;
        for (size_t i = 0; i < ps_packed_bytes(count, bits); i++) word |= (uint64_t)*src++ << 8 * i;
        for (size_t i = 0; i < count; i++, word >>= bits) *dst++ = (uint8_t)(word & mask);
    }
}
