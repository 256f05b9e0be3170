#include "layout/pack.h"

#include "kernels/kernels.h"
#include "runtime/pool.h"

void ps_pack(uint8_t *dst, const uint8_t *src, size_t n, int bits) {
    PS_ASSERT(bits >= 1 && bits < 8 && ps_apart(dst, ps_packed_bytes(n, bits), src, n));
    ps_active.packing.pack[bits](dst, src, n, bits);
}

void ps_unpack(uint8_t *dst, const uint8_t *src, size_t n, int bits) {
    PS_ASSERT(bits >= 1 && bits < 8 && ps_apart(dst, n, src, ps_packed_bytes(n, bits)));
    ps_active.packing.unpack[bits](dst, src, n, bits);
}

/* This many elements fill whole cache lines, so no two threads write to one. */
enum { BLOCK = 512 };

typedef struct {
    uint8_t *dst;
    const uint8_t *src;
    size_t n;
    int bits;
} packing;

static void pack_blocks(const void *context, size_t begin, size_t end, PS_UNUSED char *scratch) {
    const packing *p = context;
    const size_t first = begin * BLOCK, n = PS_MIN(end * BLOCK, p->n) - first;
    ps_pack(p->dst + ps_packed_bytes(first, p->bits), p->src + first, n, p->bits);
}

static void unpack_blocks(const void *context, size_t begin, size_t end, PS_UNUSED char *scratch) {
    const packing *p = context;
    const size_t first = begin * BLOCK, n = PS_MIN(end * BLOCK, p->n) - first;
    ps_unpack(p->dst + first, p->src + ps_packed_bytes(first, p->bits), n, p->bits);
}

static ps_status run(ps_task *task, const packing *p) {
    return ps_parallel_for((p->n + BLOCK - 1) / BLOCK, 2 * BLOCK, 0, task, p);
}

ps_status ps_pack_parallel(uint8_t *dst, const uint8_t *src, size_t n, int bits) {
    return run(pack_blocks, &(packing){dst, src, n, bits});
}

ps_status ps_unpack_parallel(uint8_t *dst, const uint8_t *src, size_t n, int bits) {
    return run(unpack_blocks, &(packing){dst, src, n, bits});
}
