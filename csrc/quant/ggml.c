#include "quant/ggml.h"

enum { MAX_BLOCK = 256, MIN_REPEAT = 16, MAX_VALUES = PS_MAX_TILE_COLUMNS + MAX_BLOCK };

#define INTEGERS NULL
static const float NON_LINEAR[16] = {-127, -104, -83, -65, -49, -35, -22, -10,
                                     1,    13,   25,  38,  53,  69,  89,  113};
static const float TWICE_E2M1[16] = {0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12};

const ps_ggml_type ps_ggml_types[PS_N_GGML_TYPES] = {
#define PS_GGML_TYPE(name, number, n_values, n_bytes, repeat, formula, numbers, grid_bytes)        \
    {#name, number, n_values, n_bytes, repeat, PS_##formula, numbers, grid_bytes},
#include "kernels/slots/ggml_types.def"
#undef PS_GGML_TYPE
};

typedef struct {
    ps_source base;
    const ps_ggml_type *type;
    const uint8_t *blocks, *grid;
    ps_dequantizing how;
} ggml_source;

/* The blocks that a tile touches, taken apart. */
typedef struct {
    uint8_t codes[MAX_VALUES];
    float scales[MAX_VALUES / MIN_REPEAT], offsets[MAX_VALUES / MIN_REPEAT];
} parts;

static void open_tile(const ps_source *source, const ps_tile *tile, char *scratch) {
    const ggml_source *s = (const ggml_source *)source;
    const ps_ggml_type *type = s->type;
    parts *p = (parts *)scratch;
    const size_t start = (size_t)tile->position[0], first = start / type->n_values;
    const size_t n_blocks = (start + tile->n_columns - 1) / type->n_values + 1 - first;
    PS_ASSERT(n_blocks * type->n_values <= MAX_VALUES && type->repeat >= MIN_REPEAT);
    ps_active.decode.ggml[type - ps_ggml_types](
        p->codes, p->scales, p->offsets, s->blocks + first * type->n_bytes, n_blocks, s->grid);
}

static void read_row(const ps_source *source, const ps_tile *tile, PS_UNUSED size_t row, void *dst,
                     ps_writing writing, char *scratch) {
    const ggml_source *s = (const ggml_source *)source;
    const parts *p = (const parts *)scratch;
    const size_t repeat = s->type->repeat, start = (size_t)tile->position[0] % s->type->n_values;
    for (size_t done = 0, n; done < tile->n_columns; done += n) {
        const size_t at = start + done, j = at / repeat;
        n = ps_aligned_run(at, tile->n_columns - done, repeat);
        ps_active.decode.scale((char *)dst + done * ps_written_size(writing), writing,
                               p->codes + at, p->scales + j, p->offsets + j, n, repeat, &s->how);
    }
}

static size_t bytes_in(const ps_tensor *t) {
    return t ? (size_t)t->size << t->dtype->log2_size : 0;
}

ps_status ps_ggml_source(const ps_ggml_type *type, int ndim, const ptrdiff_t *shape,
                         const ps_tensor *blocks, const ps_tensor *grid, ps_source **source) {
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

    ggml_source *s = ps_alloc_or_fail(sizeof *s);
    if (!s) return PS_MEMORY_ERROR;
    s->base = (ps_source){
        .ndim = ndim,
        .shape = shape,
        .rank = 1,
        .size = {size},
        .row_axis = -1,
        .tile_rows = 1,
        .tile_columns = PS_MAX_TILE_COLUMNS,
        .scratch_bytes = sizeof(parts),
        .writes_bfloat16 = true,
        .stored = {blocks},
        .open = open_tile,
        .read = read_row,
    };
    s->type = type, s->blocks = (const uint8_t *)blocks->data;
    s->grid = grid ? (const uint8_t *)grid->data : NULL;
    s->how = (ps_dequantizing){type->numbers ? PS_NIBBLE_CODES : PS_SIGNED_CODES, type->formula,
                               .table = type->numbers};
    *source = &s->base;
    return PS_OK;
}
