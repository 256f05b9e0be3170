#include "quant/decode/ggml.h"

enum { MAX_BLOCK = 256, MIN_REPEAT = 16, MAX_VALUES = PS_MAX_TILE_COLUMNS + MAX_BLOCK };

typedef struct {
    ps_decoder base;
    const ps_ggml_type *type;
    const uint8_t *blocks, *grid;
    ps_dequantizing how;
    const char *factors;
    size_t factor_span; /* how many values share a factor */
} ggml_decoder;

/* The blocks that a tile touches, taken apart. */
typedef struct {
    uint8_t codes[MAX_VALUES];
    float scales[MAX_VALUES / MIN_REPEAT], offsets[MAX_VALUES / MIN_REPEAT];
} parts;

static void open_tile(const ps_decoder *decoder, const ps_decoder_tile *tile, char *scratch) {
    const ggml_decoder *s = (const ggml_decoder *)decoder;
    const ps_ggml_type *type = s->type;
    parts *p = (parts *)scratch;
    const size_t start = (size_t)tile->position[0], first = start / type->n_values;
    const size_t n_blocks = (start + tile->n_columns - 1) / type->n_values + 1 - first;
    PS_ASSERT(n_blocks * type->n_values <= MAX_VALUES && type->repeat >= MIN_REPEAT);
    ps_active.decode.ggml[type - ps_ggml_types](
        p->codes, p->scales, p->offsets, s->blocks + first * type->n_bytes, n_blocks, s->grid);
    if (!s->factors) return;
    const size_t per_block = type->n_values / type->repeat,
                 blocks_a_factor = s->factor_span / type->n_values;
    for (size_t done = 0, n; done < n_blocks; done += n) {
        float factor;
        memcpy(&factor, s->factors + (first + done) / blocks_a_factor * sizeof factor,
               sizeof factor);
        n = PS_MIN(n_blocks - done, blocks_a_factor - (first + done) % blocks_a_factor);
        for (size_t i = done * per_block; i < (done + n) * per_block; i++) p->offsets[i] = factor;
    }
}

static void read_row(const ps_decoder *decoder, const ps_decoder_tile *tile, PS_UNUSED size_t row,
                     ps_rows dst, ps_writing writing, char *scratch) {
    const ggml_decoder *s = (const ggml_decoder *)decoder;
    const parts *p = (const parts *)scratch;
    const size_t repeat = s->type->repeat, start = (size_t)tile->position[0] % s->type->n_values;
    for (size_t done = 0, n; done < tile->n_columns; done += n) {
        const size_t at = start + done, j = at / repeat;
        n = ps_aligned_run(at, tile->n_columns - done, repeat);
        ps_active.decode.scale(dst.data + done * ps_written_size(writing), writing, p->codes + at,
                               p->scales + j, p->offsets + j, n, repeat, &s->how);
    }
}

static size_t bytes_in(const ps_tensor *t) {
    return t ? (size_t)t->size << t->dtype->log2_size : 0;
}

ps_status ps_ggml_decoder(const ps_ggml_type *type, int ndim, const ptrdiff_t *shape,
                          const ps_tensor *blocks, const ps_tensor *grid, const ps_tensor *factors,
                          ps_decoder **decoder) {
    PS_ASSERT(ps_is_row_major(blocks) && (!grid || ps_is_row_major(grid)));
    ptrdiff_t size;
    PS_TRY(ps_count_elements(shape, ndim, sizeof(float), &size));
    if (!ndim || (size_t)shape[ndim - 1] % type->n_values)
        return ps_fail(PS_VALUE_ERROR, "%s needs rows of whole blocks of %zu, not the shape %s",
                       type->name, type->n_values, ps_tuple_label(shape, ndim).text);
    const size_t n_bytes = (size_t)size / type->n_values * type->n_bytes;
    if (bytes_in(blocks) != n_bytes)
        return ps_fail(PS_VALUE_ERROR, "%s of shape %s needs %zu bytes, but has %zu", type->name,
                       ps_tuple_label(shape, ndim).text, n_bytes, bytes_in(blocks));
    if (bytes_in(grid) != type->grid_bytes)
        return ps_fail(PS_VALUE_ERROR, "%s needs a grid of %zu bytes, but has %zu", type->name,
                       type->grid_bytes, bytes_in(grid));
    if (factors && (factors->dtype != PS_TYPE(FLOAT32) || type->formula != PS_TIMES_SCALE ||
                    (factors->size != 1 && (ndim < 2 || factors->size != shape[0]))))
        return ps_fail(PS_VALUE_ERROR, "%s cannot take these factors", type->name);

    ggml_decoder *s = ps_alloc_or_fail(sizeof *s);
    if (!s) return PS_MEMORY_ERROR;
    s->base = (ps_decoder){
        .ndim = ndim,
        .shape = shape,
        .rank = 1,
        .size = {size},
        .row_axis = -1,
        .tile_rows = 1,
        .tile_columns = PS_MAX_TILE_COLUMNS,
        .band_rows = 1,
        .scratch_bytes = sizeof(parts),
        .writes_16_bits = true,
        .stored = {blocks, factors},
        .open = open_tile,
        .read = read_row,
    };
    s->type = type;
    s->blocks = (const uint8_t *)blocks->data;
    s->grid = grid ? (const uint8_t *)grid->data : NULL;
    s->factors = factors ? factors->data : NULL;
    s->factor_span = factors && size ? (size_t)(size / factors->size) : 0;
    s->how = (ps_dequantizing){type->numbers ? PS_NIBBLE_CODES : PS_SIGNED_CODES,
                               factors ? PS_TIMES_FACTOR : type->formula, .table = type->numbers};
    *decoder = &s->base;
    return PS_OK;
}
