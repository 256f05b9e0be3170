/* A unit aligns its terms by the exponents that the factors are stored with, which a product's
 * value does not tell. So each panel of values has a panel of those powers of two beside it. */
#include "linalg/panels.h"

#include <math.h>

#include "kernels/scalar/elements.h"
#include "number/sum.h"
#include "runtime/pool.h"

typedef struct {
    ps_product_plan plan;
    const ps_unit *unit;
    const ps_unit_operand *left, *right;
    size_t promote;
} job;

typedef struct {
    ps_product_tile tile;
    ps_panels values, powers;
    double *sums, *parts, *stage;
} workspace;

static size_t workspace_size(const ps_product_plan *p) {
    return 2 * ps_panels_size(p) + 2 * ps_sums_size(p) + ps_stage_size(p);
}

static workspace workspace_for(const ps_product_plan *p, size_t index, double *scratch) {
    workspace w = {.tile = ps_tile_of_product(p, index)};
    w.values = ps_panels_of(p, &w.tile, ps_take(&scratch, ps_panels_size(p)));
    w.powers = ps_panels_of(p, &w.tile, ps_take(&scratch, ps_panels_size(p)));
    w.sums = ps_take(&scratch, ps_sums_size(p));
    w.parts = ps_take(&scratch, ps_sums_size(p));
    w.stage = scratch;
    return w;
}

static void flush_subnormals(double *values, size_t n) {
    for (size_t i = 0; i < n; i++) values[i] *= fabs(values[i]) < 0x1p-126 ? 0 : 1;
}

/* Readies the rows of one panel. Only a unit that aligns its terms needs their powers. */
static void prepare(const job *j, double *values, double *powers, size_t pitch, size_t rows,
                    size_t columns, const ps_unit_operand *operand) {
    const double least = ps_power_of_two(operand->min_exponent);
    for (size_t i = 0; i < rows; i++) {
        if (j->unit->summation == PS_SWAPPED_PAIRS)
            flush_subnormals(values + i * pitch, columns);
        else
            ps_active.products.powers(powers + i * pitch, values + i * pitch, columns, least);
    }
}

/* Multiplies the values and powers of one block, which lie `step` apart, by its scale. A scale has
 * no sign. Where runs of terms are added before they are cut, only the scales' exponents count. */
static void scale_block(const job *j, double *values, double *powers, size_t step, size_t n,
                        const ps_dtype *type, const char *element) {
    const double scale = fabs(ps_load_float(type, element, type->log2_size));
    const double stored = f64_from_bits(f64_bits(isnan(scale) ? 1 : scale) >> 52 << 52);
    const double power = scale == 0 ? 0 : PS_MAX(stored, ps_power_of_two(ps_min_exponent(type)));
    const bool in_runs = j->unit->run > 1;
    for (size_t at = 0; at < n * step; at += step) {
        values[at] *= scale;
        powers[at] = (in_runs ? powers[at] != 0 : powers[at]) * power;
    }
}

static void scale_panels(const job *j, const workspace *w, size_t start, size_t depth) {
    const ps_product_tile *t = &w->tile;
    const ps_panels *v = &w->values, *p = &w->powers;
    const ps_matrix left = ps_matrix_of(&j->plan, j->left->scales, t->matrix);
    const ps_matrix right = ps_matrix_of(&j->plan, j->right->scales, t->matrix);
    const size_t block = (size_t)j->left->block;
    for (size_t k = 0; k < depth; k += block) {
        const size_t number = (start + k) / block;
        for (size_t i = 0, at = k; i < t->rows; i++, at += v->left_pitch)
            scale_block(j, v->left + at, p->left + at, 1, block, left.dtype,
                        ps_matrix_at(&left, t->first_row + i, number));
        for (size_t i = 0, at = k * v->right_pitch; i < t->columns; i++, at++)
            scale_block(j, v->right + at, p->right + at, v->right_pitch, block, right.dtype,
                        ps_matrix_at(&right, number, t->first_column + i));
    }
}

/* Adds the terms from `start` to `end`. The last instruction is filled up with zeros. */
static void add_terms(const job *j, workspace *w, double *sums, size_t start, size_t end) {
    const ps_product_plan *plan = &j->plan;
    const size_t instruction =
        (size_t)j->unit->group * (j->unit->summation == PS_ALIGNED_GROUPS ? 1 : 2);
    ps_panels *v = &w->values;
    for (size_t k = start; k < end; k += plan->panel_depth) {
        const size_t depth = PS_MIN(plan->panel_depth, end - k);
        ps_fill_panels(v, plan, &w->tile, k, depth, plan->left->dtype->bits == 32, w->stage);
        v->depth = ps_round_up(depth, instruction);
        prepare(j, v->left, w->powers.left, v->left_pitch, v->rows,
                ps_round_up(depth, PS_PANEL_STEP), j->left);
        prepare(j, v->right, w->powers.right, v->right_pitch, v->depth, v->columns, j->right);
        if (j->left->scales) scale_panels(j, w, k, depth);
        ps_active.products.multiply_as_unit(sums, v, &w->powers, j->unit);
    }
}

static void multiply_tile(const job *j, workspace *w) {
    const ps_product_plan *plan = &j->plan;
    const size_t pitch = plan->right_pitch, rows = w->tile.rows, columns = w->tile.columns;
    memset(w->sums, 0, rows * pitch * sizeof(double));
    for (size_t i = 0; i < rows; i++)
        ps_read_addend(w->sums + i * pitch, plan, &w->tile, i, w->stage);
    if (!j->promote) {
        if (j->unit->summation == PS_SWAPPED_PAIRS && plan->depth)
            flush_subnormals(w->sums, rows * pitch);
        add_terms(j, w, w->sums, 0, plan->depth);
    }
    for (size_t k = 0; j->promote && k < plan->depth; k += j->promote) {
        memset(w->parts, 0, rows * pitch * sizeof(double));
        add_terms(j, w, w->parts, k, PS_MIN(k + j->promote, plan->depth));
        for (size_t at = 0; at < rows * pitch; at += pitch)
            ps_active.products.add_rounded(w->sums + at, w->parts + at, w->values.columns, j->unit);
    }
    for (size_t i = 0; i < rows; i++) {
        double *row = w->sums + i * pitch;
        for (size_t n = 0; n < columns; n++)
            row[n] = isnan(row[n]) ? f64_from_bits(INT64_MAX) : row[n];
        ps_route_run(&plan->to_result, (char *)w->stage, (const char *)row, columns, 0);
        ps_write_result(&w->tile, i, w->stage);
    }
}

static void multiply_tiles(const void *context, size_t begin, size_t end, char *scratch) {
    const job *j = context;
    for (size_t index = begin; index < end; index++) {
        workspace w = workspace_for(&j->plan, index, (double *)scratch);
        multiply_tile(j, &w);
    }
}

ps_status ps_unit_product(const ps_product *product, const ps_unit *unit,
                          const ps_unit_operand operands[2], size_t promote) {
    PS_ASSERT(!operands[0].scales == !operands[1].scales && !(operands[0].scales && promote));
    if (!product->result->size) return PS_OK;
    job j = {.unit = unit, .promote = promote};
    const ps_product_plan *p = &j.plan;
    PS_TRY(ps_plan_product(&j.plan, product, PS_NEAREST_EVEN));
    j.left = &operands[p->transposed];
    j.right = &operands[!p->transposed];
    const size_t work = (p->tile_rows + 4) * p->tile_columns * (12 * p->depth + 100);
    return ps_parallel_for(p->n_tiles, work, workspace_size(p) * sizeof(double), multiply_tiles,
                           &j);
}
