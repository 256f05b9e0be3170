/* Bit-packing of elements narrower than a byte, first element in the lowest bits. */
#ifndef PS_PACK_H
#define PS_PACK_H

#include "runtime/status.h"

PS_INLINE size_t ps_packed_bytes(size_t n, int bits) {
    return n / 8 * (size_t)bits + (n % 8 * (size_t)bits + 7) / 8;
}

/* The last byte is padded with zeros. */
void ps_pack(uint8_t *dst, const uint8_t *src, size_t n, int bits);
void ps_unpack(uint8_t *dst, const uint8_t *src, size_t n, int bits);

#endif
