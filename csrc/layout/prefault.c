#include "layout/prefault.h"

#include "runtime/pool.h"

enum {
    PIECE = 16 << 10,
    MIN_BYTES = 2 * PIECE,
    WORK_PER_BYTE = 16,
    FAULT_NS = 400, /* longer than a store to memory takes, and shorter than a page fault */
};

typedef struct {
    char *start;
    size_t n_bytes;
} span;

/* Asking the system would add a microsecond to every call whose memory is reused. */
static bool store_faults(volatile char *address) {
    const int64_t before = ps_clock_ns();
    *address = 0;
    return ps_clock_ns() - before > FAULT_NS;
}

static void populate_pieces(const void *context, size_t begin, size_t end,
                            PS_UNUSED char *scratch) {
    const span *s = context;
    ps_populate(s->start + begin * PIECE, PS_MIN(end * PIECE, s->n_bytes) - begin * PIECE);
}

ps_status ps_prefault(const ps_tensor *t) {
    PS_ASSERT(ps_is_row_major(t));
    const size_t n_bytes = (size_t)t->size << t->dtype->log2_size;
    if (n_bytes < MIN_BYTES) return PS_OK;
    const size_t skipped = PS_MIN(ps_bytes_in_huge_pages(n_bytes), n_bytes);
    const span s = {t->data + skipped, n_bytes - skipped};
    if (s.n_bytes < MIN_BYTES || !store_faults(s.start + s.n_bytes / 2)) return PS_OK;
    return ps_parallel_for((s.n_bytes - 1) / PIECE + 1, PIECE * WORK_PER_BYTE, 0, populate_pieces,
                           &s);
}
