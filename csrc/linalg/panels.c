#include "linalg/panels.h"

#include "layout/box.h"
#include "runtime/pool.h"

enum {
    TILE_SIDE = 192, /* a tile's sums and panels then about fill the second-level cache */
    PANEL_DEPTH = 128,
    THIN = 12, /* with so few rows, the time goes into reading the other operand */
    ROW_BLOCK = 6,
};
/* Ctrl-C is noticed between tiles, so none takes more multiplications than this. */
#define MAX_TILE_WORK 0x1p30

static size_t n_parts(size_t length, size_t part) { return (length + part - 1) / part; }

/* The length of `n` parts that are as equal as multiples of `unit` can be. */
static size_t part_length(size_t length, size_t n, size_t unit) {
    return ps_round_up(n_parts(length, n), unit);
}

static void choose_tiles(ps_product_plan *p) {
    size_t widest = TILE_SIDE;
    p->panel_depth = PANEL_DEPTH;
    if (p->rows <= THIN) {
        /* The panel is long in the direction in which its source is contiguous. */
        const ps_matrix right = ps_matrix_of(p, p->right, 0);
        const bool along_rows = right.column_step == right.dtype->itemsize;
        widest = along_rows ? 512 : PS_PANEL_LANES;
        p->panel_depth = along_rows ? PS_PANEL_STEP : 2 * PANEL_DEPTH;
    }
    p->panel_depth = PS_MIN(p->panel_depth, ps_round_up(PS_MAX(p->depth, 1), PS_PANEL_STEP));
    size_t down = n_parts(p->rows, TILE_SIDE), across = n_parts(p->columns, widest);
    for (;;) {
        p->tile_rows = PS_MIN(part_length(p->rows, down, ROW_BLOCK), p->rows);
        p->tile_columns = part_length(p->columns, across, PS_PANEL_LANES);
        const double work = (double)p->tile_rows * (double)p->tile_columns * (double)p->depth;
        const bool too_few = p->n_matrices * down * across < (size_t)ps_get_num_threads();
        const bool can_split = p->tile_rows > ROW_BLOCK || p->tile_columns > PS_PANEL_LANES;
        if (!can_split || !(work > MAX_TILE_WORK || (too_few && work > 0x1p17))) break;
        if (p->tile_rows > p->tile_columns || p->tile_columns == PS_PANEL_LANES)
            down *= 2;
        else
            across *= 2;
    }
    p->tiles_down = n_parts(p->rows, p->tile_rows);
    p->tiles_across = n_parts(p->columns, p->tile_columns);
    p->n_tiles = p->n_matrices * p->tiles_down * p->tiles_across;
    /* An odd number of cache lines spreads the rows over all of a cache's sets. */
    p->left_pitch = p->panel_depth + 8;
    p->right_pitch = p->tile_columns + (p->tile_columns > PS_PANEL_LANES ? 8 : 0);
}

static ps_status route_from(ps_route *route, const ps_tensor *t) {
    return t ? ps_route_init(route, PS_TYPE(FLOAT64), false, t->dtype, false, PS_PLAIN_CAST)
             : PS_OK;
}

ps_status ps_plan_product(ps_product_plan *p, const ps_product *product, ps_rounding rounding) {
    const ps_tensor *result = product->result;
    const int last = result->ndim - 1;
    const size_t m = (size_t)result->shape[last - 1], n = (size_t)result->shape[last];
    PS_ASSERT(result->size > 0);
    p->transposed = n < PS_PANEL_LANES && m > n;
    p->result = result;
    p->left = p->transposed ? product->b : product->a;
    p->right = p->transposed ? product->a : product->b;
    p->addend = product->c;
    p->n_matrices = (size_t)result->size / m / n;
    p->rows = p->transposed ? n : m;
    p->columns = p->transposed ? m : n;
    p->depth = (size_t)product->a->shape[last];
    choose_tiles(p);
    PS_TRY(route_from(&p->from_left, p->left));
    PS_TRY(route_from(&p->from_right, p->right));
    PS_TRY(route_from(&p->from_addend, p->addend));
    const ps_cast cast = {rounding, PS_OVERFLOW_DEFAULT, 0};
    return ps_route_init(&p->to_result, result->dtype, false, PS_TYPE(FLOAT64), false, &cast);
}

ps_matrix ps_matrix_of(const ps_product_plan *plan, const ps_tensor *t, size_t matrix) {
    if (!t) return (ps_matrix){0};
    const ptrdiff_t *steps = t->strides + t->ndim - 2;
    ps_matrix m = {t->data, steps[plan->transposed], steps[!plan->transposed], t->dtype};
    for (int axis = t->ndim - 3; axis >= 0; axis--) {
        m.data += (ptrdiff_t)(matrix % (size_t)t->shape[axis]) * t->strides[axis];
        matrix /= (size_t)t->shape[axis];
    }
    return m;
}

static ps_matrix from_corner(ps_matrix m, size_t row, size_t column) {
    if (m.data) m.data = ps_matrix_at(&m, row, column);
    return m;
}

ps_product_tile ps_tile_of_product(const ps_product_plan *p, size_t index) {
    const size_t matrix = index / p->tiles_across / p->tiles_down;
    const size_t row = index / p->tiles_across % p->tiles_down * p->tile_rows;
    const size_t column = index % p->tiles_across * p->tile_columns;
    return (ps_product_tile){
        .matrix = matrix,
        .first_row = row,
        .first_column = column,
        .rows = PS_MIN(p->tile_rows, p->rows - row),
        .columns = PS_MIN(p->tile_columns, p->columns - column),
        .result = from_corner(ps_matrix_of(p, p->result, matrix), row, column),
        .left = from_corner(ps_matrix_of(p, p->left, matrix), row, 0),
        .right = from_corner(ps_matrix_of(p, p->right, matrix), 0, column),
        .addend = from_corner(ps_matrix_of(p, p->addend, matrix), row, column),
    };
}

ps_panels ps_panels_of(const ps_product_plan *plan, const ps_product_tile *tile, double *memory) {
    return (ps_panels){
        .left = memory,
        .right = memory + plan->tile_rows * plan->left_pitch,
        .left_pitch = plan->left_pitch,
        .right_pitch = plan->right_pitch,
        .rows = tile->rows,
        .columns = ps_round_up(tile->columns, PS_PANEL_LANES),
    };
}

static void clear_low_bits(char *floats, size_t n) {
    for (size_t i = 0; i < n; i++)
        ps_store_bits(floats + 4 * i, 2, ps_load_bits(floats + 4 * i, 2) & 0xffffe000);
}

/* Converts the corner of a matrix into rows of `width` elements, the last of them zeros. */
static void convert(double *dst, size_t pitch, size_t width, ps_matrix src, size_t rows,
                    size_t columns, const ps_route *route, bool as_tf32, double *stage) {
    const ptrdiff_t itemsize = src.dtype->itemsize;
    if (as_tf32 || src.column_step != itemsize) {
        const ptrdiff_t shape[] = {(ptrdiff_t)rows, (ptrdiff_t)columns};
        const ptrdiff_t steps[] = {src.row_step, src.column_step};
        const ptrdiff_t staged[] = {(ptrdiff_t)columns * itemsize, itemsize};
        ps_copy_box((char *)stage, staged, src.data, steps, shape, 2, src.dtype->log2_size);
        if (as_tf32) clear_low_bits((char *)stage, rows * columns);
        src = (ps_matrix){(char *)stage, staged[0], staged[1], src.dtype};
    }
    if (columns == pitch && src.row_step == (ptrdiff_t)columns * itemsize) {
        ps_route_run(route, (char *)dst, src.data, rows * columns, 0);
        return;
    }
    for (size_t i = 0; i < rows; i++) {
        ps_route_run(route, (char *)(dst + i * pitch), ps_matrix_at(&src, i, 0), columns, 0);
        if (width > columns) memset(dst + i * pitch + columns, 0, (width - columns) * sizeof *dst);
    }
}

void ps_fill_panels(ps_panels *p, const ps_product_plan *plan, const ps_product_tile *tile,
                    size_t start, size_t depth, bool as_tf32, double *stage) {
    const size_t padded = ps_round_up(depth, PS_PANEL_STEP);
    p->depth = depth;
    convert(p->left, p->left_pitch, padded, from_corner(tile->left, 0, start), tile->rows, depth,
            &plan->from_left, as_tf32, stage);
    convert(p->right, p->right_pitch, p->columns, from_corner(tile->right, start, 0), depth,
            tile->columns, &plan->from_right, as_tf32, stage);
    memset(p->right + depth * p->right_pitch, 0,
           (padded - depth) * p->right_pitch * sizeof(double));
}

void ps_read_addend(double *values, const ps_product_plan *plan, const ps_product_tile *tile,
                    size_t row, double *stage) {
    if (plan->addend)
        convert(values, plan->right_pitch, tile->columns, from_corner(tile->addend, row, 0), 1,
                tile->columns, &plan->from_addend, false, stage);
    else
        memset(values, 0, tile->columns * sizeof *values);
}

void ps_write_result(const ps_product_tile *tile, size_t row, const void *elements) {
    const ps_matrix *m = &tile->result;
    if (m->column_step == m->dtype->itemsize)
        memcpy(ps_matrix_at(m, row, 0), elements, tile->columns << m->dtype->log2_size);
    else
        ps_active.copy_strided[m->dtype->log2_size](ps_matrix_at(m, row, 0), m->column_step,
                                                    elements, m->dtype->itemsize, tile->columns);
}
