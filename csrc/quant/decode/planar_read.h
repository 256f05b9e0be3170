/* A planar decoder, as planar.c plans it and planar_read.c reads it. */
#ifndef PS_PLANAR_READ_H
#define PS_PLANAR_READ_H

#include "cast/route.h"
#include "quant/decode/planar.h"

enum { CODES, SCALES, OFFSETS, OUTER, N_PLANES };

typedef struct {
    ps_plane plane;
    ptrdiff_t strides[PS_MAX_RANK]; /* along the decoder's axes; 0 where one entry serves all */
    ps_route widen;                 /* from a row's entries to what the kernel takes */
    float table[256];
    size_t stage, unpacked, widened; /* places in the scratch */
    size_t band_pitch; /* from those last two to the same for the next row of a band */
    size_t by_group;   /* the place of a band's entries, as a ps_grouped_band has them */
} plane_reader;

typedef struct {
    ps_decoder base;
    ps_planar planar;
    ptrdiff_t block[PS_MAX_RANK];
    /* Scales in a row, if a tile takes them all: with groups, or where they repeat along it. */
    size_t period;
    size_t spread; /* the copies that are made of each of those, in place of a short block */
    size_t cycle;  /* a few whole periods of columns that each have a scale, or else SIZE_MAX */
    plane_reader planes[N_PLANES];
    /* Whether each tile copies its codes, whose strides above are then those of a row-major array.
     */
    bool copies_codes;
    ps_dequantizing how;
    bool wide;     /* whether scales and offsets are float64 */
    size_t groups; /* the place in the scratch of each column's group */
} planar_decoder;

/* At the start of the scratch. */
typedef struct {
    ps_window windows[N_PLANES];
    size_t widened_row; /* of the scales that are ready, or SIZE_MAX */
    const char *scales, *offsets;
} open_tile_state;

PS_INLINE bool is_present(const planar_decoder *s, int plane) {
    return s->planes[plane].plane.stored;
}

/* A ps_decoder's `open` and `read`. One with groups reads bands. */
void ps_planar_open(const ps_decoder *decoder, const ps_decoder_tile *tile, char *scratch);
void ps_planar_read_band(const ps_decoder *decoder, const ps_decoder_tile *tile, size_t row,
                         ps_rows dst, ps_writing writing, char *scratch);
void ps_planar_read(const ps_decoder *decoder, const ps_decoder_tile *tile, size_t row, ps_rows dst,
                    ps_writing writing, char *scratch);

#endif
