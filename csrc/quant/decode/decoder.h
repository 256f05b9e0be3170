/* A decoder gives the float32 values of a packed format, which ps_dequantize converts to any dtype.
 */
#ifndef PS_DECODER_H
#define PS_DECODER_H

#include "kernels/kernels.h"
#include "layout/tensor.h"

/* The most values that a decoder is asked for at once. */
enum { PS_MAX_TILE_COLUMNS = 4096 };

/* Consecutive columns of consecutive rows. Columns run along a decoder's last axis. */
typedef struct {
    const ptrdiff_t *position; /* of the first element */
    size_t n_rows, n_columns;
} ps_decoder_tile;

/* A format puts this first in a struct of its own, which is one block from ps_alloc. */
typedef struct ps_decoder {
    /* The tensor's shape. It belongs to whoever made the decoder, as the stored data does. */
    int ndim;
    const ptrdiff_t *shape;

    /* The axes that tiles refer to: the same, with neighbours merged where the format allows. */
    int rank;
    ptrdiff_t size[PS_MAX_RANK];
    int row_axis; /* or -1, if a tile has one row */
    size_t tile_rows, tile_columns;
    size_t band_rows; /* how many it reads at once: 1 or PS_BAND_ROWS */

    size_t scratch_bytes;
    bool writes_16_bits;
    const ps_tensor *stored[5]; /* what it reads, and then NULLs */

    /* Readies `scratch` for reading a tile. */
    void (*open)(const struct ps_decoder *decoder, const ps_decoder_tile *tile, char *scratch);
    /* Writes the rows of that tile from `row` on, up to `band_rows` of them. */
    void (*read)(const struct ps_decoder *decoder, const ps_decoder_tile *tile, size_t row,
                 ps_rows dst, ps_writing writing, char *scratch);
} ps_decoder;

/* How many of the `n` elements from `at` one call of a scaling kernel can take: all, if they start
 * a block of `repeat`, and otherwise the rest of that block. */
PS_INLINE size_t ps_aligned_run(size_t at, size_t n, size_t repeat) {
    return at % repeat ? PS_MIN(n, repeat - at % repeat) : n;
}

/* Part of a tensor: the first index and the step along each axis. */
typedef struct {
    const ptrdiff_t *start, *step;
} ps_slices;

/* As ps_convert, from the decoder's values. With `slices`, `dst` takes only that part of them, and
 * its shape says how many steps to take. */
ps_status ps_dequantize(const ps_tensor *dst, const ps_decoder *decoder, const ps_slices *slices,
                        const ps_cast *cast);

#endif
