#include "compare/survey.h"

#include <math.h>

#include "kernels/scalar/elements.h"

/* The cost of surveying a pair, as pool.h counts it. */
enum { SURVEY_WORK = 500 };

/* The upper ends of the histogram's bins, but for the last two, which have none. */
static const double error_edges[PS_ERROR_BINS - 2] = {0, 0.5, 1, 2, 4, 16, 256};

typedef struct {
    ps_judge judge;
    const ps_whole *whole;
    ps_sample *sample;
    int ndim;
    double smallest_normal;
    uint64_t columns;                 /* of the whole */
    uint64_t cell_rows, cell_columns; /* of a cell of the map; the last ones may have fewer */
} job;

/* ---- Where a pair lies in the whole ---- */

typedef struct {
    ptrdiff_t position[PS_MAX_RANK];
    uint64_t row, column;
    int axis;          /* the one along which the tile runs */
    ptrdiff_t left;    /* the steps to the end of this run */
    uint64_t row_step; /* 0 if the run is along a row */
} cursor;

static void seek(const job *j, const ps_tile *tile, size_t i, cursor *c) {
    c->row = c->column = c->row_step = 0;
    c->left = c->axis = 0;
    if (!j->ndim) return;
    ps_tile_position(tile, i, c->position);
    c->axis = tile->order[0];
    c->left = tile->corner[c->axis] + tile->extent[c->axis] - 1 - c->position[c->axis];
    for (int axis = 0; axis < j->ndim; axis++) c->position[axis] += j->whole->corner[axis];
    for (int axis = 0; axis < j->ndim - 1; axis++) {
        const uint64_t length = (uint64_t)j->whole->shape[axis];
        c->row = c->row * length + (uint64_t)c->position[axis];
        c->row_step = c->row_step * length + (axis == c->axis);
    }
    c->column = (uint64_t)c->position[j->ndim - 1];
}

PS_INLINE void advance(cursor *c) {
    c->left--, c->position[c->axis]++;
    c->row += c->row_step, c->column += !c->row_step;
}

/* ---- Adding a pair ---- */

PS_INLINE int bin_of(const ps_pair *p) {
    if (!p->finite) return p->mismatch ? PS_ERROR_BINS - 1 : 0;
    int bin = 0;
    for (int edge = 0; edge < PS_ERROR_BINS - 2; edge++) bin += p->ulp_error > error_edges[edge];
    return bin;
}

PS_INLINE void note_needs(ps_survey *s, const ps_pair *p) {
    const uint64_t distance = p->obstacle == PS_FRACTION ? UINT64_MAX : p->distance;
    if (!distance || p->obstacle > PS_FRACTION) return;
    ps_needs *needs = &s->needs;
    s->needed_ulps = PS_MAX(s->needed_ulps, distance);
    if (!p->finite) {
        *needs = (ps_needs){INFINITY, INFINITY, INFINITY, INFINITY};
        return;
    }
    needs->ulp_error = PS_MAX(needs->ulp_error, p->ulp_error);
    needs->atol = PS_MAX(needs->atol, p->absolute);
    double rtol = p->absolute / p->magnitude;
    if (rtol * p->magnitude < p->absolute) rtol = f64_from_bits(f64_bits(rtol) + 1);
    needs->rtol = PS_MAX(rtol, needs->rtol);
    if (p->mismatch)
        needs->kept_ulp_error =
            PS_MAX(p->ulp_error * (1 - p->slack / p->absolute), needs->kept_ulp_error);
}

PS_INLINE int grade_of(const job *j, const ps_pair *p) {
    if (!p->finite) return PS_GRADES - 1;
    if (p->ulp_error <= 1) return 0;
    const double excess = p->absolute * (1 - 1 / p->ulp_error) / (p->magnitude + j->whole->rms);
    const int grade = (int)(f64_bits(fabs(excess)) >> 52) - 1023 + PS_GRADES;
    return PS_MAX(0, PS_MIN(grade, PS_GRADES - 1));
}

PS_INLINE void widen_span(ptrdiff_t span[2], ptrdiff_t first, ptrdiff_t last) {
    span[0] = PS_MIN(span[0], first), span[1] = PS_MAX(span[1], last);
}

PS_INLINE void note_mismatch(const job *j, ps_survey *s, const ps_pair *p, const cursor *c) {
    const int grade = grade_of(j, p);
    s->grades[grade]++;
    for (int axis = 0; axis < j->ndim; axis++)
        widen_span(s->spans[grade * j->ndim + axis], c->position[axis], c->position[axis]);
}

PS_INLINE ps_stratum stratum_of(const job *j, const ps_pair *p) {
    const double magnitude = p->magnitude ? p->magnitude : INFINITY;
    if (magnitude < j->smallest_normal) return PS_SUBNORMAL_PAIRS;
    if (p->mismatch && (!p->finite || p->absolute * 16 >= j->whole->max_abs)) return PS_GROSS_PAIRS;
    if (magnitude < 0x1p-14) return PS_TINY_PAIRS;
    if (p->mismatch) return PS_MISMATCHES;
    return fabs(p->ulp_error - 0.5) < 0x1p-12 ? PS_NEAR_TIES : PS_OTHER_PAIRS;
}

PS_INLINE void add_pair(const job *j, ps_survey *s, const ps_pair *p, const cursor *c) {
    const uint64_t down = c->row / j->cell_rows, across = c->column / j->cell_columns;
    const float error = p->finite ? (float)p->ulp_error : p->mismatch ? INFINITY : 0;
    s->map_counts[down][across] += p->mismatch;
    s->map_errors[down][across] = PS_MAX(s->map_errors[down][across], error);
    s->histogram[bin_of(p)]++;
    for (size_t k = 0; k < j->judge.n_parts; k++) {
        if (!isfinite(p->actual[k])) continue;
        s->lowest = PS_MIN(s->lowest, p->actual[k]), s->highest = PS_MAX(s->highest, p->actual[k]);
    }
    note_needs(s, p);
    if (p->mismatch) note_mismatch(j, s, p, c);
    ps_sample_offer(j->sample, stratum_of(j, p), c->row * j->columns + c->column, p);
}

static void visit(const void *context, void *state, const ps_tile *tile, void *scratch) {
    const job *j = context;
    ps_survey *s = state;
    ps_block *b = scratch;
    const uint64_t first_index = ps_tile_index(tile, 0);
    cursor c;
    c.left = 0;
    for (size_t start = 0; start < tile->size; start += b->size) {
        ps_judge_block(&j->judge, tile, start, b);
        for (size_t i = 0; i < b->size; i++) {
            ps_example example;
            const ps_pair *p = &example.pair;
            if (b->n_aside && b->aside[i])
                ps_judge_aside(&j->judge, b, i, &example);
            else
                ps_block_pair(&j->judge, b, i, &example.pair);
            if (c.left)
                advance(&c);
            else
                seek(j, tile, start + i, &c);
            add_pair(j, s, p, &c);
            if (!p->mismatch || !p->obstacle) continue;
            s->obstacles[p->obstacle]++;
            if (first_index >= s->first_with[p->obstacle]) continue;
            const uint64_t index = ps_tile_index(tile, start + i);
            s->first_with[p->obstacle] = PS_MIN(s->first_with[p->obstacle], index);
        }
    }
}

static void merge(const void *context, void *state, const void *other_state) {
    const job *j = context;
    ps_survey *s = state;
    const ps_survey *other = other_state;
    for (int bin = 0; bin < PS_ERROR_BINS; bin++) s->histogram[bin] += other->histogram[bin];
    for (int kind = 0; kind < PS_OBSTACLES; kind++) {
        s->obstacles[kind] += other->obstacles[kind];
        s->first_with[kind] = PS_MIN(s->first_with[kind], other->first_with[kind]);
    }
    s->needed_ulps = PS_MAX(s->needed_ulps, other->needed_ulps);
    const ps_needs *a = &s->needs, *b = &other->needs;
    s->needs = (ps_needs){fmax(a->ulp_error, b->ulp_error), fmax(a->atol, b->atol),
                          fmax(a->rtol, b->rtol), fmax(a->kept_ulp_error, b->kept_ulp_error)};
    /* Adding zero makes a zero positive, whichever came first. */
    s->lowest = fmin(s->lowest, other->lowest) + 0.0;
    s->highest = fmax(s->highest, other->highest) + 0.0;
    for (int down = 0; down < PS_MAP_SIDE; down++)
        for (int across = 0; across < PS_MAP_SIDE; across++) {
            float *error = &s->map_errors[down][across];
            *error = PS_MAX(*error, other->map_errors[down][across]);
            s->map_counts[down][across] += other->map_counts[down][across];
        }
    for (int grade = 0; grade < PS_GRADES; grade++) s->grades[grade] += other->grades[grade];
    for (int i = 0; i < PS_GRADES * j->ndim; i++)
        widen_span(s->spans[i], other->spans[i][0], other->spans[i][1]);
}

static void clear(ps_survey *s, int ndim) {
    memset(s, 0, sizeof *s);
    s->lowest = INFINITY, s->highest = -INFINITY;
    for (int kind = 0; kind < PS_OBSTACLES; kind++) s->first_with[kind] = UINT64_MAX;
    for (int i = 0; i < PS_GRADES * ndim; i++) s->spans[i][0] = PTRDIFF_MAX, s->spans[i][1] = -1;
}

ps_status ps_take_survey(const ps_comparison *c, const ps_whole *whole, ps_survey *survey,
                         ps_sample *sample) {
    job j;
    PS_TRY(ps_judge_init(&j.judge, c, true));
    j.whole = whole, j.sample = sample, j.ndim = c->actual->ndim;
    j.smallest_normal = ps_is_float(c->rule.format) ? j.judge.judging.min_binade : 0;
    uint64_t rows = j.columns = 1;
    for (int axis = 0; axis < j.ndim; axis++) {
        PS_ASSERT(whole->corner[axis] + c->actual->shape[axis] <= whole->shape[axis]);
        rows *= j.columns;
        j.columns = (uint64_t)whole->shape[axis];
    }
    j.cell_rows = (rows - 1) / PS_MAP_SIDE + 1, j.cell_columns = (j.columns - 1) / PS_MAP_SIDE + 1;
    clear(survey, j.ndim);
    ps_sample_init(sample);
    const ps_reduction reduction = {
        visit, merge, &j, ps_survey_bytes(j.ndim), sizeof(ps_block), j.judge.work + SURVEY_WORK};
    return ps_zip_reduce(&reduction, survey, j.judge.inputs, j.judge.n_inputs);
}
