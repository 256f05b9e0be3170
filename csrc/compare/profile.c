#include "compare/profile.h"

#include <math.h>

#include "kernels/scalar/elements.h"

/* The cost of profiling a pair, as pool.h counts it. */
enum { PROFILE_WORK = 200 };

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

/* Pairs of a block that lie along one axis. */
typedef struct {
    size_t first, n;                 /* within the block */
    ptrdiff_t position[PS_MAX_RANK]; /* of the first */
    uint64_t row, column;
    int axis;
    uint64_t row_step; /* 0 if the run is along a row */
} run;

static void find_run(const job *j, const ps_block *b, size_t first, run *r) {
    const ps_tile *tile = b->tile;
    r->first = first;
    r->n = 1;
    r->row = r->column = r->row_step = 0;
    if (!j->ndim) return;
    ps_tile_position(tile, b->start + first, r->position);
    r->axis = tile->order[0];
    const ptrdiff_t left = tile->corner[r->axis] + tile->extent[r->axis] - r->position[r->axis];
    r->n = PS_MIN((size_t)left, b->size - first);
    for (int axis = 0; axis < j->ndim; axis++) r->position[axis] += j->whole->corner[axis];
    for (int axis = 0; axis < j->ndim - 1; axis++) {
        const uint64_t length = (uint64_t)j->whole->shape[axis];
        r->row = r->row * length + (uint64_t)r->position[axis];
        r->row_step = r->row_step * length + (axis == r->axis);
    }
    r->column = (uint64_t)r->position[j->ndim - 1];
}

/* ---- Adding pairs ---- */

/* Where `is_plain`, which the compiler knows, the pairs are real and none is set aside. */
PS_INLINE ps_pair pair_at(const job *j, const ps_block *b, size_t i, bool is_plain) {
    if (!is_plain && b->n_aside && b->aside[i]) {
        ps_example example;
        ps_judge_aside(&j->judge, b, i, &example);
        return example.pair;
    }
    const double distance = b->found.distances[i], error = b->found.errors[i];
    const bool is_complex = !is_plain && j->judge.n_parts == 2;
    const size_t at = i << is_complex;
    ps_pair p = {.actual = {b->actual[at], is_complex ? b->actual[at + 1] : 0},
                 .expected = {b->expected[at], is_complex ? b->expected[at + 1] : 0},
                 .mismatch = signbit(error),
                 .finite = true,
                 .ulp_error = fabs(error)};
    if (distance < 0x1p53)
        p.distance = (uint64_t)(int64_t)distance;
    else if (isfinite(distance)) /* the kernel's count may have been rounded down */
        p.distance = (uint64_t)distance + 4096;
    else
        p.reason = isnan(distance) ? PS_UNHELD_ACTUAL : PS_FRACTION;
    p.absolute = PS_MAX(fabs(p.actual[0] - p.expected[0]), fabs(p.actual[1] - p.expected[1]));
    p.magnitude = is_complex ? ps_modulus(p.expected[0], p.expected[1]) : fabs(p.expected[0]);
    const double atol = j->judge.n_inputs > 2 || is_complex ? b->atol[at] : j->judge.rule->atol;
    p.slack = atol + j->judge.judging.rtol * p.magnitude;
    return p;
}

/* The bins end at 0, 1/2, 1, 2, 4, 16 and 256 ulps. */
PS_INLINE int bin_of(const ps_pair *p) {
    static const uint8_t by_exponent[] = {1, 2, 3, 4, 5, 5, 6, 6, 6, 6, 7};
    if (!p->finite) return p->mismatch ? PS_ERROR_BINS - 1 : 0;
    const int exponent = (int)((f64_bits(p->ulp_error) - 1) >> 52) - 1023;
    return (p->ulp_error != 0) * by_exponent[PS_MAX(PS_MIN(exponent, 8), -2) + 2];
}

PS_INLINE ps_group group_of(const job *j, const ps_pair *p) {
    const double magnitude = p->magnitude ? p->magnitude : INFINITY;
    if (magnitude < j->smallest_normal) return PS_SUBNORMAL_PAIRS;
    const bool is_gross = p->mismatch & (!p->finite | (p->absolute * 16 >= j->whole->max_abs));
    if (magnitude < 0x1p-14) return is_gross ? PS_GROSS_PAIRS : PS_TINY_PAIRS;
    static const uint8_t groups[] = {PS_OTHER_PAIRS, PS_NEAR_TIES,         PS_MISMATCHES,
                                     PS_MISMATCHES,  [6] = PS_GROSS_PAIRS, PS_GROSS_PAIRS};
    return groups[4 * is_gross + 2 * p->mismatch + (fabs(p->ulp_error - 0.5) < 0x1p-12)];
}

PS_INLINE void note_needs(ps_needs *needs, const ps_pair *p) {
    const uint64_t distance = p->reason == PS_FRACTION ? UINT64_MAX : p->distance;
    if (!distance || p->reason > PS_FRACTION) return;
    needs->ulps = PS_MAX(needs->ulps, distance);
    if (!p->finite) {
        *needs = (ps_needs){needs->ulps, INFINITY, INFINITY, INFINITY, INFINITY};
        return;
    }
    needs->ulp_error = PS_MAX(needs->ulp_error, p->ulp_error);
    needs->atol = PS_MAX(needs->atol, p->absolute);
    const double rtol = p->absolute / p->magnitude;
    const bool falls_short = rtol * p->magnitude < p->absolute;
    needs->rtol = PS_MAX(f64_from_bits(f64_bits(rtol) + falls_short), needs->rtol);
    if (p->mismatch && p->ulp_error > needs->kept_ulp_error)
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
    span[0] = PS_MIN(span[0], first);
    span[1] = PS_MAX(span[1], last);
}

/* `k` counts from the start of the run. */
PS_INLINE void note_mismatch(const job *j, ps_profile *s, const ps_pair *p, const run *r,
                             size_t k) {
    const uint64_t row = r->row + k * r->row_step, column = r->column + (r->row_step ? 0 : k);
    s->map[row / j->cell_rows][column / j->cell_columns]++;
    const int grade = grade_of(j, p);
    s->grades[grade]++;
    for (int axis = 0; axis < j->ndim; axis++) {
        const ptrdiff_t at = r->position[axis] + (axis == r->axis ? (ptrdiff_t)k : 0);
        widen_span(s->spans[grade * j->ndim + axis], at, at);
    }
}

/* Whether a pair is misrounded is hard to predict, so those are listed for a loop of their own. */
PS_INLINE void add_run(const job *j, ps_profile *s, const ps_block *b, const run *r,
                       bool is_plain) {
    uint16_t misrounded[PS_COMPARE_BLOCK];
    size_t n_misrounded = 0;
    double lowest = s->lowest, highest = s->highest;
    const uint64_t step = r->row_step ? r->row_step * j->columns : 1;
    uint64_t index = r->row * j->columns + r->column;
    for (size_t k = 0; k < r->n; k++, index += step) {
        const ps_pair p = pair_at(j, b, r->first + k, is_plain);
        s->histogram[bin_of(&p)]++;
        for (size_t part = 0; part < (is_plain ? 1 : j->judge.n_parts); part++) {
            if (!is_plain && !isfinite(p.actual[part])) continue;
            lowest = PS_MIN(lowest, p.actual[part]);
            highest = PS_MAX(highest, p.actual[part]);
        }
        misrounded[n_misrounded] = (uint16_t)k;
        n_misrounded += (p.distance | p.reason) != 0;
        const ps_group group = group_of(j, &p);
        const int rank = ps_sample_rank(index);
        if (PS_UNLIKELY(ps_sample_wants(j->sample, group, rank)))
            ps_sample_insert(j->sample, group,
                             &(ps_sampled){index,
                                           {p.actual[0], p.actual[1]},
                                           {p.expected[0], p.expected[1]},
                                           rank,
                                           p.mismatch});
    }
    s->lowest = lowest;
    s->highest = highest;

    ps_needs needs = s->needs;
    for (size_t i = 0; i < n_misrounded; i++) {
        const size_t at = r->first + misrounded[i];
        const ps_pair p = pair_at(j, b, at, is_plain);
        note_needs(&needs, &p);
        if (!p.mismatch) continue;
        note_mismatch(j, s, &p, r, misrounded[i]);
        if (!p.reason) continue;
        s->reasons[p.reason]++;
        s->first_with[p.reason] =
            PS_MIN(s->first_with[p.reason], ps_tile_index(b->tile, b->start + at));
    }
    s->needs = needs;
}

static void visit(const void *context, void *state, const ps_tile *tile, void *scratch) {
    const job *j = context;
    ps_block *b = scratch;
    run r;
    for (size_t start = 0; start < tile->size; start += b->size) {
        ps_judge_block(&j->judge, tile, start, b);
        for (size_t first = 0; first < b->size; first += r.n) {
            find_run(j, b, first, &r);
            if (b->n_aside || j->judge.n_parts == 2)
                add_run(j, state, b, &r, false);
            else
                add_run(j, state, b, &r, true);
        }
    }
}

static void merge(const void *context, void *state, const void *other_state) {
    const job *j = context;
    ps_profile *s = state;
    const ps_profile *other = other_state;
    for (int bin = 0; bin < PS_ERROR_BINS; bin++) s->histogram[bin] += other->histogram[bin];
    for (int kind = 0; kind < PS_REASONS; kind++) {
        s->reasons[kind] += other->reasons[kind];
        s->first_with[kind] = PS_MIN(s->first_with[kind], other->first_with[kind]);
    }
    const ps_needs *a = &s->needs, *b = &other->needs;
    s->needs = (ps_needs){PS_MAX(a->ulps, b->ulps), fmax(a->ulp_error, b->ulp_error),
                          fmax(a->atol, b->atol), fmax(a->rtol, b->rtol),
                          fmax(a->kept_ulp_error, b->kept_ulp_error)};
    /* Adding zero makes a zero positive, whichever came first. */
    s->lowest = fmin(s->lowest, other->lowest) + 0.0;
    s->highest = fmax(s->highest, other->highest) + 0.0;
    for (int down = 0; down < PS_MAP_SIDE; down++)
        for (int across = 0; across < PS_MAP_SIDE; across++)
            s->map[down][across] += other->map[down][across];
    for (int grade = 0; grade < PS_GRADES; grade++) s->grades[grade] += other->grades[grade];
    for (int i = 0; i < PS_GRADES * j->ndim; i++)
        widen_span(s->spans[i], other->spans[i][0], other->spans[i][1]);
}

static void clear(ps_profile *s, int ndim) {
    memset(s, 0, sizeof *s);
    s->lowest = INFINITY;
    s->highest = -INFINITY;
    for (int kind = 0; kind < PS_REASONS; kind++) s->first_with[kind] = UINT64_MAX;
    for (int i = 0; i < PS_GRADES * ndim; i++) {
        s->spans[i][0] = PTRDIFF_MAX;
        s->spans[i][1] = -1;
    }
}

ps_status ps_take_profile(const ps_comparison *c, const ps_whole *whole, ps_profile *profile,
                          ps_sample *sample) {
    job j;
    PS_TRY(ps_judge_init(&j.judge, c, PS_FOR_PROFILE));
    j.whole = whole;
    j.sample = sample;
    j.ndim = c->actual->ndim;
    j.smallest_normal = ps_is_float(c->rule.format) ? j.judge.judging.min_binade : 0;
    uint64_t rows = j.columns = 1;
    for (int axis = 0; axis < j.ndim; axis++) {
        PS_ASSERT(whole->corner[axis] + c->actual->shape[axis] <= whole->shape[axis]);
        rows *= j.columns;
        j.columns = (uint64_t)whole->shape[axis];
    }
    j.cell_rows = (rows - 1) / PS_MAP_SIDE + 1;
    j.cell_columns = (j.columns - 1) / PS_MAP_SIDE + 1;
    clear(profile, j.ndim);
    ps_sample_init(sample);
    const ps_reduction reduction = {
        visit, merge, &j, ps_profile_bytes(j.ndim), sizeof(ps_block), j.judge.work + PROFILE_WORK};
    return ps_zip_reduce(&reduction, profile, j.judge.inputs, j.judge.n_inputs);
}
