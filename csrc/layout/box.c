#include "layout/box.h"

#include "kernels/kernels.h"

enum { MIN_ROW_BYTES = 32, MIN_ROW = 16 };

static int unit_axis(const ptrdiff_t *step, const ptrdiff_t *extent, int rank, int log2_size) {
    for (int a = 0; a < rank; a++)
        if (extent[a] > 1 && step[a] == 1 << log2_size) return a;
    return -1;
}

void ps_copy_box(char *dst, const ptrdiff_t *dst_step, const char *src, const ptrdiff_t *src_step,
                 const ptrdiff_t *extent, int rank, int log2_size) {
    ptrdiff_t outer[PS_MAX_RANK], position[PS_MAX_RANK];
    int longest = 0;
    for (int a = 0; a < rank; a++) {
        outer[a] = extent[a], position[a] = 0;
        if (extent[a] > extent[longest]) longest = a;
    }

    /* One kernel call covers the axis `along`, and in a transpose `across` too. */
    int along = unit_axis(dst_step, extent, rank, log2_size);
    int across = unit_axis(src_step, extent, rank, log2_size);
    ptrdiff_t row_bytes = along >= 0 && along == across ? extent[along] << log2_size : 0;
    if (row_bytes && row_bytes <= 16 && !(row_bytes & (row_bytes - 1))) {
        outer[along] = 1; /* such a row is one wider element */
        ps_copy_box(dst, dst_step, src, src_step, outer, rank,
                    ps_trailing_zeros((uint64_t)row_bytes));
        return;
    }
    bool transposes = along >= 0 && across >= 0 && along != across &&
                      extent[along] * extent[across] >= PS_MIN(extent[longest], 2 * MIN_ROW);
    if (transposes)
        outer[across] = 1;
    else if (row_bytes < MIN_ROW_BYTES && (along < 0 || extent[along] < MIN_ROW))
        along = longest;
    outer[along] = 1;

    for (;;) {
        if (transposes)
            ps_active.transpose[log2_size](dst, dst_step[across], src, src_step[along],
                                           (size_t)extent[along], (size_t)extent[across]);
        else if (row_bytes >= MIN_ROW_BYTES)
            memcpy(dst, src, (size_t)row_bytes);
        else
            ps_active.copy_strided[log2_size](dst, dst_step[along], src, src_step[along],
                                              (size_t)extent[along]);
        int a = 0;
        for (; a < rank && position[a] + 1 == outer[a]; position[a++] = 0)
            dst -= position[a] * dst_step[a], src -= position[a] * src_step[a];
        if (a == rank) return;
        position[a]++, dst += dst_step[a], src += src_step[a];
    }
}
