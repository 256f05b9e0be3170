#include "layout/box.h"

#include "kernels/kernels.h"

enum { MIN_ROW_BYTES = 32, MIN_ROW = 16, MAX_LISTED = 128 };

static int unit_axis(const ptrdiff_t *step, const ptrdiff_t *extent, int rank, ptrdiff_t unit) {
    for (int a = 0; a < rank; a++)
        if (extent[a] > 1 && step[a] == unit) return a;
    return -1;
}

/* The loops around whatever copies the inner axes of a box. */
typedef struct {
    char *dst;
    const char *src;
    const ptrdiff_t *dst_step, *src_step;
    int rank;
    ptrdiff_t extent[PS_MAX_RANK], position[PS_MAX_RANK];
} outer_loops;

PS_INLINE bool advance(outer_loops *o) {
    int a = 0;
    for (; a < o->rank && o->position[a] + 1 == o->extent[a]; o->position[a++] = 0)
        o->dst -= o->position[a] * o->dst_step[a], o->src -= o->position[a] * o->src_step[a];
    if (a == o->rank) return false;
    o->position[a]++, o->dst += o->dst_step[a], o->src += o->src_step[a];
    return true;
}

PS_INLINE void copy_listed(outer_loops *o, const ptrdiff_t *offsets, ptrdiff_t n, size_t size) {
    do {
        char *restrict dst = o->dst;
        const char *restrict src = o->src;
        PS_PRAGMA(GCC unroll 8)
        for (ptrdiff_t i = 0; i < n; i++) memcpy(dst + (size_t)i * size, src + offsets[i], size);
    } while (advance(o));
}

/* Where every axis is short, calling a kernel for one or two of them costs more than the copying.
 * So this lists where the source has each element of a run of the target, and follows that list for
 * every run. It does nothing, and returns false, unless runs have `least` elements. */
static PS_NOINLINE bool copy_by_list(outer_loops *o, ptrdiff_t least, int log2_size) {
    ptrdiff_t offsets[MAX_LISTED], n = 1;
    uint64_t listed = 0;
    offsets[0] = 0;
    for (int a; (a = unit_axis(o->dst_step, o->extent, o->rank, n << log2_size)) >= 0 &&
                n * o->extent[a] <= MAX_LISTED;
         n *= o->extent[a]) {
        for (ptrdiff_t i = n; i < n * o->extent[a]; i++)
            offsets[i] = offsets[i - n] + o->src_step[a];
        listed |= UINT64_C(1) << a;
    }
    if (n < least) return false;
    for (int a = 0; a < o->rank; a++)
        if (listed >> a & 1) o->extent[a] = 1;
    switch (log2_size) {
    case 0: copy_listed(o, offsets, n, 1); break;
    case 1: copy_listed(o, offsets, n, 2); break;
    case 2: copy_listed(o, offsets, n, 4); break;
    case 3: copy_listed(o, offsets, n, 8); break;
    default: copy_listed(o, offsets, n, 16);
    }
    return true;
}

void ps_copy_box(char *dst, const ptrdiff_t *dst_step, const char *src, const ptrdiff_t *src_step,
                 const ptrdiff_t *extent, int rank, int log2_size) {
    outer_loops o;
    o.dst = dst, o.src = src, o.dst_step = dst_step, o.src_step = src_step, o.rank = rank;
    for (int a = 0; a < rank; a++) o.extent[a] = extent[a], o.position[a] = 0;

    /* One kernel call covers the axis `along`, and in a transpose `across` too. */
    int along, across;
    ptrdiff_t row_bytes;
    for (;;) {
        along = unit_axis(dst_step, o.extent, rank, 1 << log2_size);
        across = unit_axis(src_step, o.extent, rank, 1 << log2_size);
        row_bytes = along >= 0 && along == across ? extent[along] << log2_size : 0;
        if (!row_bytes || row_bytes > 16 || row_bytes & (row_bytes - 1)) break;
        o.extent[along] = 1; /* such a row is one wider element */
        log2_size = ps_trailing_zeros((uint64_t)row_bytes);
    }
    int longest = 0;
    ptrdiff_t n_elements = 1;
    for (int a = 0; a < rank; a++) {
        if (o.extent[a] > o.extent[longest]) longest = a;
        n_elements *= o.extent[a];
    }
    const bool transposes =
        along >= 0 && across >= 0 && along != across &&
        extent[along] * extent[across] >= PS_MIN(o.extent[longest], 2 * MIN_ROW);
    if (!transposes && row_bytes < MIN_ROW_BYTES && (along < 0 || extent[along] < MIN_ROW))
        along = longest;

    const ptrdiff_t per_call = o.extent[along] * (transposes ? extent[across] : 1);
    const bool fills_vectors = transposes ? extent[along] << log2_size >= MIN_ROW_BYTES &&
                                                extent[across] << log2_size >= 16
                                          : row_bytes >= MIN_ROW_BYTES;
    if (!fills_vectors && per_call <= MAX_LISTED && n_elements >= 4 * MAX_LISTED &&
        copy_by_list(&o, PS_MIN(per_call, MIN_ROW), log2_size))
        return;

    const size_t length = (size_t)o.extent[along];
    o.extent[along] = 1;
    if (transposes) o.extent[across] = 1;
    do {
        if (transposes)
            ps_active.transpose[log2_size](o.dst, dst_step[across], o.src, src_step[along], length,
                                           (size_t)extent[across]);
        else if (row_bytes >= MIN_ROW_BYTES)
            memcpy(o.dst, o.src, (size_t)row_bytes);
        else
            ps_active.copy_strided[log2_size](o.dst, dst_step[along], o.src, src_step[along],
                                              length);
    } while (advance(&o));
}
