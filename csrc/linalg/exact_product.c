/* Each element is first estimated, with a bound on the error. If both ends of that interval round
 * to one value, so does the exact sum. Three ways are tried, each slower and closer:
 *
 * 1. a float64 product, unless an operand or the result is float64;
 * 2. a compensated product of about twice that precision, if many elements of a tile need it;
 * 3. the exact sum, for each element that is left.
 *
 * No interval settles a tie. But ties come of numbers with few bits, and then the first two ways
 * can prove that they rounded nothing. */
#include "linalg/panels.h"

#include <float.h>
#include <math.h>

#include "kernels/scalar/elements.h"
#include "number/exact.h"
#include "number/sum.h"
#include "runtime/pool.h"

typedef struct {
    ps_product_plan plan;
    ps_rounding rounding;
    double lowest, highest; /* a cast from float64 is right between these */
    /* A bit for each element that is not settled yet. Tiles share no word. */
    uint16_t *unsettled;
    size_t words_per_row;
    atomic_bool *overflowed;
} job;

/* What is known of a row of the left operand, or of a column of the right one. */
typedef struct {
    double *norms;
    double *quanta; /* every element is a whole multiple of this power of two, or it is 0 */
} line_facts;

typedef struct {
    ps_product_tile tile;
    ps_panels panels;
    line_facts rows, columns;
    /* An element is within `errors` of high + low. The errors are those of one row. */
    double *high, *low, *magnitudes, *errors;
    double *addends, *below, *above, *codes[2], *stage;
} workspace;

static size_t workspace_size(const ps_product_plan *p) {
    return ps_panels_size(p) + 3 * ps_sums_size(p) + 2 * p->tile_rows * PS_PANEL_LANES +
           8 * p->right_pitch + ps_stage_size(p);
}

static workspace workspace_for(const ps_product_plan *p, size_t index, double *scratch) {
    workspace w = {.tile = ps_tile_of_product(p, index)};
    w.panels = ps_panels_of(p, &w.tile, ps_take(&scratch, ps_panels_size(p)));
    w.high = ps_take(&scratch, ps_sums_size(p));
    w.low = ps_take(&scratch, ps_sums_size(p));
    w.magnitudes = ps_take(&scratch, ps_sums_size(p));
    w.rows.norms = ps_take(&scratch, p->tile_rows * PS_PANEL_LANES);
    w.rows.quanta = ps_take(&scratch, p->tile_rows * PS_PANEL_LANES);
    double **const one_row[] = {&w.columns.norms, &w.columns.quanta, &w.errors,   &w.addends,
                                &w.below,         &w.above,          &w.codes[0], &w.codes[1]};
    for (size_t i = 0; i < PS_COUNT(one_row); i++) *one_row[i] = ps_take(&scratch, p->right_pitch);
    w.stage = scratch;
    return w;
}

static bool is_long_integer(const ps_dtype *type) {
    return ps_is_integer(type) && type->bits == 64;
}

/* ---- Rounding an estimate ---- */

static void add_double(ps_exact_sum *sum, double x) {
    const ps_real value = ps_decode(PS_TYPE(FLOAT64), f64_bits(x));
    ps_exact_add(sum, &value);
}

static ps_real element_of(const ps_matrix *m, size_t row, size_t column) {
    return ps_decode(m->dtype, ps_load_bits(ps_matrix_at(m, row, column), m->dtype->log2_size));
}

/* A sum of products, with its addend if there is one. */
static ps_exact_sum sum_from(const ps_matrix *addend, size_t row, size_t column) {
    ps_exact_sum sum = {0};
    add_double(&sum, 0);
    if (addend->dtype) {
        const ps_real value = element_of(addend, row, column);
        ps_exact_add(&sum, &value);
    }
    return sum;
}

/* Returns false for an integer that does not fit. */
static bool encode(const job *j, const ps_real *value, uint64_t *bits) {
    const ps_dtype *type = j->plan.result->dtype;
    return ps_encode(type, value, j->rounding, false, 0, bits) || ps_is_float(type);
}

/* Rounds both ends of an interval in integer arithmetic, and stores the result if they agree. */
static bool settle_slowly(const job *j, const workspace *w, size_t row, size_t column) {
    const size_t at = row * w->panels.right_pitch + column;
    const double error = w->errors[column];
    if (!isfinite(error)) return false;
    ps_exact_sum sum = sum_from(&w->tile.addend, row, column);
    add_double(&sum, w->high[at]);
    add_double(&sum, w->low[at]);
    add_double(&sum, -error);
    const ps_real below = ps_exact_value(&sum);
    add_double(&sum, 2 * error);
    const ps_real above = error ? ps_exact_value(&sum) : below;
    uint64_t bits[2];
    if (below.negative != above.negative || below.category != above.category ||
        !encode(j, &below, &bits[0]) || !encode(j, &above, &bits[1]) || bits[0] != bits[1])
        return false;
    ps_store_bits(ps_matrix_at(&w->tile.result, row, column), w->tile.result.dtype->log2_size,
                  bits[0]);
    return true;
}

/* Two float64 numbers that enclose each element of a row, or that round as its interval's ends do.
 * Both are NaN where that will not do: across zero, a format need not keep the order of numbers. */
static void enclose(const job *j, workspace *w, size_t row) {
    const double *restrict high = w->high + row * w->panels.right_pitch;
    const double *restrict low = w->low + row * w->panels.right_pitch;
    const double *restrict addends = w->addends, *restrict errors = w->errors;
    double *restrict below = w->below, *restrict above = w->above;
    const bool rounds_here =
        j->plan.result->dtype == PS_TYPE(FLOAT64) && j->rounding == PS_NEAREST_EVEN;
    const double most_addend =
        j->plan.addend && is_long_integer(j->plan.addend->dtype) ? 0x1p53 : INFINITY;
    const double lowest = j->lowest, highest = j->highest;
    const size_t n = w->tile.columns;
    for (size_t i = 0; i < n; i++) {
        const double first = high[i] + addends[i];
        const double carried = ps_rounding_error(high[i], addends[i], first);
        const double second = low[i] + carried, value = first + second;
        const double rest = ps_rounding_error(first, second, value);
        const double error = errors[i] + fabs(ps_rounding_error(low[i], carried, second));
        /* The factors and the last terms make up for the roundings in these lines. */
        const double margin = error == 0 ? 0 : 1.01 * error + 0x1p-51 * fabs(rest);
        const double width = error + fabs(rest);
        const double reach = width == 0 ? 0 : 1.01 * width + 0x1p-51 * fabs(value);
        const double from = value + (rounds_here ? rest - margin : -reach);
        const double to = value + (rounds_here ? rest + margin : reach);
        const bool usable = (from >= lowest) & (to <= highest) & (fabs(addends[i]) < most_addend) &
                            ((width == 0) | (from > 0) | (to < 0));
        below[i] = usable ? from : NAN;
        above[i] = usable ? to : NAN;
    }
}

static bool any_nan(const double *values, size_t n) {
    return !ps_active.all_within(values, n, -INFINITY, INFINITY);
}

/* Stores a row of the tile, and marks and counts the elements that are not settled. */
static size_t settle_row(const job *j, workspace *w, size_t row) {
    const ps_product_plan *p = &j->plan;
    const ps_product_tile *t = &w->tile;
    const int log2_size = t->result.dtype->log2_size;
    ps_read_addend(w->addends, p, t, row, w->stage);
    enclose(j, w, row);
    char *const codes[] = {(char *)w->codes[0], (char *)w->codes[1]};
    ps_route_run(&p->to_result, codes[0], (const char *)w->below, t->columns, 0);
    ps_route_run(&p->to_result, codes[1], (const char *)w->above, t->columns, 0);
    ps_write_result(t, row, codes[0]);

    uint16_t *marks = j->unsettled + (t->matrix * p->rows + t->first_row + row) * j->words_per_row +
                      t->first_column / PS_PANEL_LANES;
    memset(marks, 0, w->panels.columns / PS_PANEL_LANES * sizeof *marks);
    if (!any_nan(w->below, t->columns) && !memcmp(codes[0], codes[1], t->columns << log2_size))
        return 0;
    size_t count = 0;
    for (size_t i = 0; i < t->columns; i++) {
        const bool agree = ps_load_bits(codes[0] + (i << log2_size), log2_size) ==
                           ps_load_bits(codes[1] + (i << log2_size), log2_size);
        if ((agree && !isnan(w->below[i])) || settle_slowly(j, w, row, i)) continue;
        marks[i / PS_PANEL_LANES] |= (uint16_t)(1 << i % PS_PANEL_LANES);
        count++;
    }
    return count;
}

/* ---- Estimating ---- */

static void start_measuring(const line_facts *facts, size_t n) {
    for (size_t i = 0; i < n; i++) {
        facts->norms[i] = 0;
        facts->quanta[i] = INFINITY;
    }
}

/* A row is measured as if it were PS_PANEL_LANES columns. */
static void measure_panels(const workspace *w) {
    const ps_panels *p = &w->panels;
    const size_t folded = ps_round_up(p->depth, PS_PANEL_LANES) / PS_PANEL_LANES;
    for (size_t i = 0; i < p->rows; i++)
        ps_active.products.measure(w->rows.norms + i * PS_PANEL_LANES,
                                   w->rows.quanta + i * PS_PANEL_LANES, p->left + i * p->left_pitch,
                                   PS_PANEL_LANES, folded, PS_PANEL_LANES);
    ps_active.products.measure(w->columns.norms, w->columns.quanta, p->right, p->right_pitch,
                               p->depth, p->columns);
}

/* Merges the `lanes` results of each line. A line of integers that float64 may have rounded gets
 * a norm of NaN, which no bound survives. */
static void finish_measuring(const line_facts *facts, size_t n, size_t lanes,
                             const ps_dtype *type) {
    for (size_t i = 0; i < n; i++) {
        double squares = 0, least_bit = INFINITY;
        for (size_t at = i * lanes; at < (i + 1) * lanes; at++) {
            squares += facts->norms[at];
            least_bit = PS_MIN(least_bit, facts->quanta[at]);
        }
        facts->norms[i] = is_long_integer(type) && squares >= 0x1p106 ? NAN : 1.01 * sqrt(squares);
        facts->quanta[i] = f64_from_bits(f64_bits(least_bit) >> 52 << 52);
    }
}

static void take_magnitudes(double *values, size_t pitch, size_t rows, size_t columns) {
    for (size_t i = 0; i < rows; i++)
        for (size_t k = 0; k < columns; k++) values[i * pitch + k] = fabs(values[i * pitch + k]);
}

/* The float64 product of the operands or of their magnitudes, and the facts of their lines. */
static void multiply(const ps_product_plan *plan, workspace *w, double *sums, bool of_magnitudes) {
    ps_panels *p = &w->panels;
    memset(sums, 0, p->rows * p->right_pitch * sizeof *sums);
    start_measuring(&w->rows, p->rows * PS_PANEL_LANES);
    start_measuring(&w->columns, p->columns);
    for (size_t k = 0; k < plan->depth; k += plan->panel_depth) {
        const size_t depth = PS_MIN(plan->panel_depth, plan->depth - k);
        ps_fill_panels(p, plan, &w->tile, k, depth, false, w->stage);
        measure_panels(w);
        if (of_magnitudes) {
            take_magnitudes(p->left, p->left_pitch, p->rows, depth);
            take_magnitudes(p->right, p->right_pitch, depth, p->columns);
        }
        ps_active.products.multiply(sums, p);
    }
    finish_measuring(&w->rows, p->rows, PS_PANEL_LANES, plan->left->dtype);
    finish_measuring(&w->columns, p->columns, 1, plan->right->dtype);
}

/* The relative error of a sum that is taken a panel at a time, against the sum of magnitudes. */
static double relative_error(const ps_product_plan *p) {
    const size_t n_roundings = PS_MIN(p->depth, p->panel_depth) + p->depth / p->panel_depth + 4;
    return 1.01 * 0x1p-53 * (double)n_roundings;
}

/* The product of two norms bounds the sum of the terms' magnitudes. Nothing overflows or underflows
 * here, so a sum that is not finite is as IEEE 754 says. */
static size_t estimate_in_float64(const job *j, workspace *w) {
    const size_t pitch = w->panels.right_pitch, columns = w->tile.columns;
    const double relative = relative_error(&j->plan);
    multiply(&j->plan, w, w->high, false);
    size_t n_unsettled = 0;
    for (size_t row = 0; row < w->tile.rows; row++) {
        const double *restrict high = w->high + row * pitch;
        const double *restrict norms = w->columns.norms, *restrict quanta = w->columns.quanta;
        const double norm = w->rows.norms[row], exact_below = 0x1p53 * w->rows.quanta[row];
        double *restrict errors = w->errors;
        for (size_t i = 0; i < columns; i++) {
            const double bound = norm * norms[i];
            const bool exact = (bound < exact_below * quanta[i]) | !(fabs(high[i]) <= DBL_MAX);
            errors[i] = exact ? 0 : relative * bound;
        }
        memset(w->low + row * pitch, 0, columns * sizeof(double));
        n_unsettled += settle_row(j, w, row);
    }
    return n_unsettled;
}

/* The error of the compensated product. Each sum starts at four times its terms' magnitudes, so it
 * keeps within a factor of two, and each term leaves less than 2^-50 of them for the low part. */
static double compensated_error(const ps_product_plan *p, double magnitudes, double quantum) {
    const double low_parts = 0x1p-50 * (double)p->depth * magnitudes;
    if (magnitudes > 0x1p1000) return INFINITY;
    if (quantum >= DBL_MIN && low_parts < 0x1p52 * quantum) return 0;
    return magnitudes < 0x1p-900 ? INFINITY : relative_error(p) * low_parts;
}

static void estimate_compensated(const job *j, workspace *w) {
    const ps_product_plan *plan = &j->plan;
    ps_panels *p = &w->panels;
    multiply(plan, w, w->magnitudes, true);
    for (size_t at = 0; at < p->rows * p->right_pitch; at++) {
        w->high[at] = 4 * w->magnitudes[at];
        w->low[at] = 0;
    }
    for (size_t k = 0; k < plan->depth; k += plan->panel_depth) {
        const size_t depth = PS_MIN(plan->panel_depth, plan->depth - k);
        ps_fill_panels(p, plan, &w->tile, k, depth, false, w->stage);
        ps_active.products.multiply_compensated(w->high, w->low, p);
    }
    for (size_t row = 0; row < p->rows; row++) {
        for (size_t i = 0, at = row * p->right_pitch; i < w->tile.columns; i++, at++) {
            const double magnitudes = w->magnitudes[at];
            const double quantum = w->rows.quanta[row] * w->columns.quanta[i];
            w->high[at] -= 4 * magnitudes;
            w->errors[i] = isnan(magnitudes) ? 0
                           : isnan(w->rows.norms[row] + w->columns.norms[i])
                               ? INFINITY
                               : compensated_error(plan, magnitudes, quantum);
        }
        settle_row(j, w, row);
    }
}

static void estimate_tiles(const void *context, size_t begin, size_t end, char *scratch) {
    const job *j = context;
    const ps_product_plan *p = &j->plan;
    const ps_dtype *wide = PS_TYPE(FLOAT64);
    const bool is_wide =
        p->left->dtype == wide || p->right->dtype == wide || p->result->dtype == wide;
    for (size_t index = begin; index < end; index++) {
        workspace w = workspace_for(p, index, (double *)scratch);
        /* An exact sum takes as long as about a hundred compensated ones. */
        const size_t worth_another_pass = 2 + w.tile.rows * w.tile.columns / 100;
        if (is_wide || estimate_in_float64(j, &w) > worth_another_pass) estimate_compensated(j, &w);
    }
}

/* ---- Exact sums ---- */

enum { BATCH = 1024, WORK_PER_EXACT_TERM = 1000 };

typedef struct {
    const job *job;
    size_t count;
    size_t marks[BATCH]; /* the number of each element's bit */
} batch;

static void sum_exactly(const void *context, size_t begin, size_t end, PS_UNUSED char *scratch) {
    const batch *b = context;
    const ps_product_plan *p = &b->job->plan;
    const size_t bits_per_row = b->job->words_per_row * PS_PANEL_LANES;
    for (size_t i = begin; i < end; i++) {
        const size_t line = b->marks[i] / bits_per_row, column = b->marks[i] % bits_per_row;
        const size_t matrix = line / p->rows, row = line % p->rows;
        const ps_matrix left = ps_matrix_of(p, p->left, matrix);
        const ps_matrix right = ps_matrix_of(p, p->right, matrix);
        const ps_matrix addend = ps_matrix_of(p, p->addend, matrix);
        const ps_matrix result = ps_matrix_of(p, p->result, matrix);
        ps_exact_sum sum = sum_from(&addend, row, column);
        for (size_t k = 0; k < p->depth; k++) {
            const ps_real x = element_of(&left, row, k), y = element_of(&right, k, column);
            ps_exact_add_product(&sum, &x, &y);
        }
        const ps_real value = ps_exact_value(&sum);
        uint64_t bits;
        if (!encode(b->job, &value, &bits)) atomic_store(b->job->overflowed, true);
        ps_store_bits(ps_matrix_at(&result, row, column), result.dtype->log2_size, bits);
    }
}

static ps_status run_batch(batch *b) {
    const ps_product_plan *p = &b->job->plan;
    PS_TRY(ps_parallel_for(b->count, WORK_PER_EXACT_TERM * (p->depth + 8), 0, sum_exactly, b));
    b->count = 0;
    if (!atomic_load(b->job->overflowed)) return ps_poll();
    return ps_fail(PS_OVERFLOW_ERROR, "an element of the product does not fit %s",
                   p->result->dtype->name);
}

static ps_status settle_the_rest(const job *j, size_t n_words) {
    batch b = {.job = j};
    for (size_t word = 0; word < n_words; word++) {
        for (unsigned bits = j->unsettled[word]; bits; bits &= bits - 1) {
            b.marks[b.count++] = word * PS_PANEL_LANES + (size_t)ps_trailing_zeros(bits);
            if (b.count == BATCH) PS_TRY(run_batch(&b));
        }
    }
    return b.count ? run_batch(&b) : PS_OK;
}

ps_status ps_exact_product(const ps_product *product, ps_rounding rounding) {
    if (!product->result->size) return PS_OK;
    const ps_dtype *type = product->result->dtype;
    atomic_bool overflowed = false;
    job j = {.rounding = ps_rounding_to(type, rounding),
             .lowest = -DBL_MAX,
             .highest = DBL_MAX,
             .overflowed = &overflowed};
    if (ps_is_integer(type)) {
        j.lowest = -(double)PS_MIN(ps_sign_bit(type), UINT64_C(1) << 53);
        j.highest = (double)PS_MIN(ps_max_code(type), UINT64_C(1) << 53);
    }
    const ps_product_plan *p = &j.plan;
    PS_TRY(ps_plan_product(&j.plan, product, j.rounding));
    j.words_per_row = ps_round_up(p->columns, PS_PANEL_LANES) / PS_PANEL_LANES;
    const size_t n_words = p->n_matrices * p->rows * j.words_per_row;
    if (!(j.unsettled = ps_alloc_or_fail(n_words * sizeof *j.unsettled))) return PS_MEMORY_ERROR;
    const size_t work = (p->tile_rows + 16) * p->tile_columns * (2 * p->depth + 100);
    ps_status status =
        ps_parallel_for(p->n_tiles, work, workspace_size(p) * sizeof(double), estimate_tiles, &j);
    if (!status) status = settle_the_rest(&j, n_words);
    ps_free(j.unsettled);
    return status;
}
