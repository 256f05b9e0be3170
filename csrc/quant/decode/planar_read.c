/* A tile opens a window on each plane. For each row, the scales and offsets are widened, the codes
 * are unpacked, and one kernel puts them together. */
#include "quant/decode/planar_read.h"

#include "layout/span.h"

static void open_plane(const planar_decoder *s, int plane, const ps_decoder_tile *tile,
                       size_t first_column, size_t n_columns, char *scratch) {
    const plane_reader *r = &s->planes[plane];
    const int last = s->base.rank - 1, row_axis = s->base.row_axis;
    const char *matrix = r->plane.stored->data;
    ptrdiff_t strides[2] = {0, r->strides[last]};
    size_t first[2] = {0, first_column}, count[2] = {1, n_columns};
    for (int a = 0; a < last; a++) {
        const size_t block = plane == CODES ? 1 : (size_t)s->block[a],
                     at = (size_t)tile->position[a];
        if (a == row_axis) {
            strides[0] = r->strides[a];
            first[0] = at / block;
            count[0] = (at + tile->n_rows - 1) / block + 1 - first[0];
        } else {
            matrix += (ptrdiff_t)(at / block) * r->strides[a];
        }
    }
    ((open_tile_state *)scratch)->windows[plane] =
        ps_open_window(&r->plane, matrix, strides, first, count, scratch + r->stage);
}

static void copy_codes(const planar_decoder *s, const ps_decoder_tile *tile, char *scratch) {
    const ps_tensor *codes = s->planar.codes.stored;
    const int last = s->base.rank - 1;
    const size_t length = (size_t)s->base.size[last], n = tile->n_columns;
    const size_t pitch = n << codes->dtype->log2_size;
    char *stage = scratch + s->planes[CODES].stage;
    size_t first = 0;
    for (int a = 0; a <= last; a++)
        first = first * (size_t)s->base.size[a] + (size_t)tile->position[a];
    const size_t at_once = n == length ? tile->n_rows : 1; /* whole rows make one span */
    for (size_t row = 0; row < tile->n_rows; row += at_once)
        ps_read_span(stage + row * pitch, codes, first + row * length, at_once * n);
    ((open_tile_state *)scratch)->windows[CODES] =
        (ps_window){stage, (ptrdiff_t)pitch, last ? (size_t)tile->position[last - 1] : 0,
                    (size_t)tile->position[last], n};
}

static void read_groups(const planar_decoder *s, size_t column, size_t n, uint32_t *restrict own) {
    typedef uint32_t stored_index PS_LOOSE;
    const stored_index *groups = (const stored_index *)s->planar.groups->data + column;
    const uint32_t last = (uint32_t)s->period - 1;
    for (size_t i = 0; i < n; i++) own[i] = PS_MIN(groups[i], last);
}

void ps_planar_open(const ps_decoder *decoder, const ps_decoder_tile *tile, char *scratch) {
    const planar_decoder *s = (const planar_decoder *)decoder;
    const size_t column = (size_t)tile->position[decoder->rank - 1];
    const size_t block = (size_t)s->block[decoder->rank - 1];
    const size_t first = s->period ? 0 : column / block;
    const size_t last = s->period ? s->period - 1 : (column + tile->n_columns - 1) / block;
    ((open_tile_state *)scratch)->widened_row = SIZE_MAX;
    if (s->copies_codes)
        copy_codes(s, tile, scratch);
    else
        open_plane(s, CODES, tile, column, tile->n_columns, scratch);
    open_plane(s, SCALES, tile, first, last + 1 - first, scratch);
    if (is_present(s, OFFSETS)) open_plane(s, OFFSETS, tile, first, last + 1 - first, scratch);
    if (is_present(s, OUTER)) {
        const size_t outer = (size_t)s->planar.outer_block;
        open_plane(s, OUTER, tile, first / outer, last / outer + 1 - first / outer, scratch);
    }
    if (s->planar.groups)
        read_groups(s, column, tile->n_columns, (uint32_t *)(scratch + s->groups));
}

/* A row of a plane's window, unpacked. Each row of a band has its own `slot` in the scratch. */
static const char *unpack_row(const planar_decoder *s, int plane, size_t row, size_t slot,
                              char *scratch) {
    const plane_reader *r = &s->planes[plane];
    return ps_plane_row(&r->plane, &((open_tile_state *)scratch)->windows[plane], row,
                        (uint8_t *)scratch + r->unpacked + slot * r->band_pitch);
}

/* The same, widened into the scratch. */
static char *widen_row(const planar_decoder *s, int plane, size_t row, size_t slot, char *scratch) {
    const plane_reader *r = &s->planes[plane];
    const ps_window *w = &((open_tile_state *)scratch)->windows[plane];
    const char *entries = unpack_row(s, plane, row, slot, scratch);
    char *widened = scratch + r->widened + slot * r->band_pitch;
    if (r->plane.table)
        ps_active.lookup[2](widened, entries, w->n_columns, &(ps_params){.table = r->table}, NULL);
    else
        ps_route_run(&r->widen, widened, entries, w->n_columns, 0);
    return widened;
}

static void apply_outer_scales(const planar_decoder *s, float *scales, size_t row, char *scratch) {
    const ps_window *w = &((open_tile_state *)scratch)->windows[SCALES];
    const float *outer = (const float *)widen_row(s, OUTER, row, 0, scratch);
    const size_t repeat = (size_t)s->planar.outer_block;
    const float bias = s->planar.outer_bias;
    for (size_t done = 0, n; done < w->n_columns; done += n) {
        const float factor = *outer++;
        float *x = scales + done;
        n = PS_MIN(w->n_columns - done, repeat - (w->first_column + done) % repeat);
        if (s->planar.outer_divides)
            for (size_t i = 0; i < n; i++) x[i] /= factor;
        else
            for (size_t i = 0; i < n; i++) x[i] = x[i] * factor + bias;
    }
}

/* Repeats one period's entries along a tile's row, and returns its first column's. */
static const char *repeat_period(const planar_decoder *s, const ps_decoder_tile *tile,
                                 char *entries) {
    const int log2_size = s->wide ? 3 : 2;
    const size_t period = s->period * s->spread, block = (size_t)s->block[s->base.rank - 1];
    for (size_t i = period; s->spread > 1 && i--;)
        ps_store_bits(entries + (i << log2_size), log2_size,
                      ps_load_bits(entries + (i / s->spread << log2_size), log2_size));
    const size_t start = (size_t)tile->position[s->base.rank - 1] % (period * block);
    const size_t needed = (start + PS_MIN(tile->n_columns, s->cycle) - 1) / block + 1;
    for (size_t have = period; have < needed; have *= 2)
        memcpy(entries + (have << log2_size), entries, PS_MIN(have, needed - have) << log2_size);
    return entries + (start / block << log2_size);
}

/* The scales or offsets for a row of the tile: from its first column's, or those of all groups. */
static const char *entries_for_row(const planar_decoder *s, int plane, const ps_decoder_tile *tile,
                                   size_t row, size_t slot, char *scratch) {
    char *entries = widen_row(s, plane, row, slot, scratch);
    if (plane == SCALES && is_present(s, OUTER))
        apply_outer_scales(s, (float *)entries, row, scratch);
    return s->period && !s->planar.groups ? repeat_period(s, tile, entries) : entries;
}

/* Which row of a plane serves a row of the tile. */
static size_t row_of_plane(const planar_decoder *s, int plane, const ps_decoder_tile *tile,
                           size_t row) {
    const int axis = s->base.row_axis;
    if (axis < 0) return 0;
    row += (size_t)tile->position[axis];
    return plane == CODES ? row : row / (size_t)s->block[axis];
}

static const char *codes_for_row(const planar_decoder *s, const ps_decoder_tile *tile, size_t row,
                                 size_t slot, char *scratch) {
    row = row_of_plane(s, CODES, tile, row);
    return ps_route_is_copy(&s->planes[CODES].widen) ? unpack_row(s, CODES, row, slot, scratch)
                                                     : widen_row(s, CODES, row, slot, scratch);
}

/* The scales or offsets of the rows from `first` to `last`, by group. */
static const float *entries_for_band(const planar_decoder *s, int plane,
                                     const ps_decoder_tile *tile, size_t first, size_t last,
                                     char *scratch) {
    const plane_reader *r = &s->planes[plane];
    for (size_t slot = 0; slot < PS_BAND_ROWS; slot++)
        entries_for_row(s, plane, tile, row_of_plane(s, plane, tile, PS_MIN(first + slot, last)),
                        slot, scratch);
    ps_active.transpose[2](scratch + r->by_group, PS_BAND_ROWS * sizeof(float),
                           scratch + r->widened, (ptrdiff_t)r->band_pitch, PS_BAND_ROWS, s->period);
    return (const float *)(scratch + r->by_group);
}

void ps_planar_read_band(const ps_decoder *decoder, const ps_decoder_tile *tile, size_t row,
                         ps_rows dst, ps_writing writing, char *scratch) {
    const planar_decoder *s = (const planar_decoder *)decoder;
    const size_t last = row + dst.n - 1;
    ps_grouped_band band = {.groups = (const uint32_t *)(scratch + s->groups), s->period};
    for (size_t slot = 0; slot < PS_BAND_ROWS; slot++)
        band.codes[slot] =
            slot < dst.n ? codes_for_row(s, tile, row + slot, slot, scratch) : band.codes[0];
    band.offsets = band.scales = entries_for_band(s, SCALES, tile, row, last, scratch);
    if (is_present(s, OFFSETS))
        band.offsets = entries_for_band(s, OFFSETS, tile, row, last, scratch);
    ps_active.decode.scale_by_group(dst, writing, &band, 0, tile->n_columns, &s->how);
}

void ps_planar_read(const ps_decoder *decoder, const ps_decoder_tile *tile, size_t row, ps_rows dst,
                    ps_writing writing, char *scratch) {
    const planar_decoder *s = (const planar_decoder *)decoder;
    open_tile_state *state = (open_tile_state *)scratch;
    const size_t scale_row = row_of_plane(s, SCALES, tile, row);
    if (scale_row != state->widened_row) {
        state->scales = entries_for_row(s, SCALES, tile, scale_row, 0, scratch);
        if (!is_present(s, OFFSETS))
            state->offsets = state->scales; /* which are not read */
        else if (state->widened_row == SIZE_MAX || s->planar.offsets.stored->size > 1 ||
                 s->planar.offsets.packing)
            state->offsets = entries_for_row(s, OFFSETS, tile, scale_row, 0, scratch);
        state->widened_row = scale_row;
    }

    const plane_reader *r = &s->planes[CODES];
    const char *codes = codes_for_row(s, tile, row, 0, scratch);
    const size_t column = (size_t)tile->position[decoder->rank - 1];
    const size_t repeat = (size_t)s->block[decoder->rank - 1];
    /* A second run starts with the second scale, unless it starts another cycle. */
    const bool cycles = s->cycle < tile->n_columns;
    for (size_t done = 0, j = 0, n; done < tile->n_columns; done += n, j += !cycles) {
        char *out = dst.data + done * ps_written_size(writing);
        const char *in = codes + (done << r->widen.to->log2_size);
        n = ps_aligned_run(column + done, PS_MIN(tile->n_columns - done, s->cycle), repeat);
        if (s->wide)
            ps_active.decode.scale_wide[r->widen.to == PS_TYPE(FLOAT64)](
                out, in, (const double *)state->scales + j, (const double *)state->offsets + j, n,
                repeat, s->planar.precision);
        else
            ps_active.decode.scale(out, writing, in, (const float *)state->scales + j,
                                   (const float *)state->offsets + j, n, repeat, &s->how);
    }
}
