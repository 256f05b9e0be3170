/* Bit-packing of elements narrower than a byte, first element in the lowest bits. */
#ifndef PS_PACK_H
#define PS_PACK_H

#include "runtime/status.h"

PS_INLINE size_t ps_packed_bytes(size_t n, int bits) {
    return n / 8 * (size_t)bits + (n % 8 * (size_t)bits + 7) / 8;
}

/* These run on the calling thread, so a task may use them. The last byte is padded with zeros. */
void ps_pack(uint8_t *dst, const uint8_t *src, size_t n, int bits);
void ps_unpack(uint8_t *dst, const uint8_t *src, size_t n, int bits);

/* The same on the pool, for whole tensors. They fail only if they are interrupted. */
ps_status ps_pack_parallel(uint8_t *dst, const uint8_t *src, size_t n, int bits);
ps_status ps_unpack_parallel(uint8_t *dst, const uint8_t *src, size_t n, int bits);

#endif
