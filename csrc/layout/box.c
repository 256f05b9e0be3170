#include "layout/box.h"

#include "kernels/kernels.h"
#include "layout/short_axes.h"

enum { MIN_ROW_BYTES = 32, MAX_SHORT_ROW_BYTES = 128 };
enum { MIN_ROW = 16, MIN_FOR_PATTERNS = 4 * PS_MAX_PATTERN };

/* A row of a few bytes that is contiguous on both sides is one wider element. Returns the log2 size
 * of the elements that are left. */
static int widen_elements(ps_loops *o, int log2_size) {
    for (;;) {
        const int a = ps_loop_by_dst_step(o, 1 << log2_size);
        if (a < 0 || o->loop[a].src_step != 1 << log2_size) return log2_size;
        const ptrdiff_t row_bytes = o->loop[a].extent << log2_size;
        if (row_bytes > 16 || row_bytes & (row_bytes - 1)) return log2_size;
        ps_take_loop(o, a);
        log2_size = ps_trailing_zeros((uint64_t)row_bytes);
    }
}

/* The last piece overlaps the one before it. */
PS_INLINE void copy_short_row(char *restrict dst, const char *restrict src, size_t n_bytes) {
    const size_t last = n_bytes - MIN_ROW_BYTES;
    for (size_t at = 0; at < last; at += MIN_ROW_BYTES) {
        PS_FORGET(at); /* or the loop would become a call of memcpy again */
        memcpy(dst + at, src + at, MIN_ROW_BYTES);
    }
    memcpy(dst + last, src + last, MIN_ROW_BYTES);
}

static void copy_rows(ps_loops *o, int along, int log2_size) {
    const size_t row_bytes = (size_t)ps_take_loop(o, along).extent << log2_size;
    const ps_loop l = o->depth ? ps_take_loop(o, 0) : (ps_loop){.extent = 1};
    do {
        char *const dst = o->dst;
        const char *const src = o->src;
        for (ptrdiff_t i = 0; i < l.extent; i++)
            if (row_bytes <= MAX_SHORT_ROW_BYTES)
                copy_short_row(dst + i * l.dst_step, src + i * l.src_step, row_bytes);
            else
                memcpy(dst + i * l.dst_step, src + i * l.src_step, row_bytes);
    } while (ps_advance(o));
}

static void copy_strided(ps_loops *o, int along, int log2_size) {
    const ps_loop l = ps_take_loop(o, along);
    do ps_active.copy_strided[log2_size](o->dst, l.dst_step, o->src, l.src_step, (size_t)l.extent);
    while (ps_advance(o));
}

static void transpose(ps_loops *o, int along, int across, int log2_size) {
    const ps_loop rows = o->loop[along], columns = o->loop[across];
    ps_take_loops(o, UINT64_C(1) << along | UINT64_C(1) << across);
    do
        ps_active.transpose[log2_size](o->dst, columns.dst_step, o->src, rows.src_step,
                                       (size_t)rows.extent, (size_t)columns.extent);
    while (ps_advance(o));
}

void ps_copy_box(char *dst, const ptrdiff_t *dst_step, const char *src, const ptrdiff_t *src_step,
                 const ptrdiff_t *extent, int rank, int log2_size) {
    ps_loops o;
    ps_loops_init(&o, dst, dst_step, src, src_step, extent, rank);
    log2_size = widen_elements(&o, log2_size);
    if (!o.depth) {
        memcpy(dst, src, (size_t)1 << log2_size);
        return;
    }
    int longest = 0;
    ptrdiff_t n_elements = 1;
    for (int a = 0; a < o.depth; a++) {
        if (o.loop[a].extent > o.loop[longest].extent) longest = a;
        n_elements *= o.loop[a].extent;
    }

    /* The target is contiguous `along` one axis, and the source `across` one. */
    const int along = ps_loop_by_dst_step(&o, 1 << log2_size);
    const int across = ps_loop_by_src_step(&o, 1 << log2_size);
    const ptrdiff_t rows = along < 0 ? 0 : o.loop[along].extent;
    const ptrdiff_t columns = across < 0 ? 0 : o.loop[across].extent;
    if (along == across && rows << log2_size >= MIN_ROW_BYTES) {
        copy_rows(&o, along, log2_size);
        return;
    }
    const bool transposes =
        along != across && rows * columns >= PS_MIN(o.loop[longest].extent, 2 * MIN_ROW);
    const int strided = rows >= MIN_ROW ? along : longest;

    if (n_elements >= MIN_FOR_PATTERNS) {
        const ptrdiff_t per_call = transposes ? rows * columns : o.loop[strided].extent;
        const bool is_short = per_call <= PS_MAX_PATTERN;
        const ptrdiff_t thinner = PS_MIN(rows, columns);
        const bool has_squares = transposes && thinner > 4 && thinner << log2_size >= 16;
        /* The kernels have loops for up to four columns, and past eight a shuffle needs as
         * many loads as they do. */
        const bool is_awkward =
            transposes ? is_short || (columns > 4 && columns <= 8) : strided != along;
        if (!has_squares && is_awkward && ps_copy_by_shuffles(&o, log2_size)) return;
        if (!has_squares && is_short && ps_copy_by_list(&o, PS_MIN(per_call, MIN_ROW), log2_size))
            return;
    }
    if (transposes)
        transpose(&o, along, across, log2_size);
    else
        copy_strided(&o, strided, log2_size);
}
