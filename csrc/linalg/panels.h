/* What both products share. The result is cut into tiles, each for one thread, which walks along
 * the sum and converts a panel of each operand to float64 at each step. */
#ifndef PS_PANELS_H
#define PS_PANELS_H

#include "cast/route.h"
#include "linalg/product.h"

typedef struct {
    char *data;
    ptrdiff_t row_step, column_step; /* in bytes */
    const ps_dtype *dtype;
} ps_matrix;

PS_INLINE char *ps_matrix_at(const ps_matrix *m, size_t row, size_t column) {
    return m->data + (ptrdiff_t)row * m->row_step + (ptrdiff_t)column * m->column_step;
}

typedef struct {
    /* Vectors lie along the columns, so a product with few of them is worked as its transpose.
     * `left` is then b, and `right` is a. */
    bool transposed;
    const ps_tensor *result, *left, *right, *addend;
    size_t n_matrices, rows, depth, columns;
    size_t tile_rows, panel_depth, tile_columns;
    size_t tiles_down, tiles_across, n_tiles;
    size_t left_pitch, right_pitch;
    ps_route from_left, from_right, from_addend, to_result;
} ps_product_plan;

/* Panels are a multiple of this deep, which every unit's instruction divides. */
enum { PS_PANEL_STEP = 64 };

ps_status ps_plan_product(ps_product_plan *plan, const ps_product *product, ps_rounding rounding);

/* One matrix of a batch, transposed if the plan is. */
ps_matrix ps_matrix_of(const ps_product_plan *plan, const ps_tensor *t, size_t matrix);

/* A tile, with each matrix moved to the tile's corner. */
typedef struct {
    size_t matrix, first_row, first_column;
    size_t rows, columns;
    ps_matrix result, left, right, addend;
} ps_product_tile;

ps_product_tile ps_tile_of_product(const ps_product_plan *plan, size_t index);

/* The float64 elements of a tile's sums, of its two panels together, and of a stage for either. */
PS_INLINE size_t ps_sums_size(const ps_product_plan *p) { return p->tile_rows * p->right_pitch; }
PS_INLINE size_t ps_panels_size(const ps_product_plan *p) {
    return p->tile_rows * p->left_pitch + p->panel_depth * p->right_pitch;
}
PS_INLINE size_t ps_stage_size(const ps_product_plan *p) {
    return PS_MAX(p->tile_rows, p->tile_columns) * p->panel_depth;
}

PS_INLINE size_t ps_round_up(size_t n, size_t unit) { return (n + unit - 1) / unit * unit; }

/* Takes `n` float64 elements from a thread's scratch memory. */
PS_INLINE double *ps_take(double **scratch, size_t n) {
    *scratch += n;
    return *scratch - n;
}

/* Lays a tile's two panels over ps_panels_size elements. */
ps_panels ps_panels_of(const ps_product_plan *plan, const ps_product_tile *tile, double *memory);

/* Converts the terms from `start` on, `depth` of them, and fills the panels up with zeros to a
 * multiple of PS_PANEL_STEP. With `as_tf32`, each float32 first loses its low 13 bits. */
void ps_fill_panels(ps_panels *panels, const ps_product_plan *plan, const ps_product_tile *tile,
                    size_t start, size_t depth, bool as_tf32, double *stage);

/* Converts a row of the tile's addend, or gives zeros if there is none. */
void ps_read_addend(double *values, const ps_product_plan *plan, const ps_product_tile *tile,
                    size_t row, double *stage);
/* Stores a row of the tile's result, from contiguous elements of its dtype. */
void ps_write_result(const ps_product_tile *tile, size_t row, const void *elements);

#endif
