#include "compare/figures.h"

#include "compare/screener.h"
#include "runtime/pool.h"

#include <float.h>
#include <math.h>

/* The cost of a part's figures, as pool.h counts it. */
enum { MEASURING_WORK = 60 };
/* Once this many blocks of a tile have needed float64, the rest go straight there. */
enum { SCREENING_TRIES = 3 };

typedef struct {
    ps_judge judge;
    bool count_only;
    ps_screener screen;
    bool equal_bytes_match;
} job;

/* ---- The worst mismatches ---- */

static bool is_worse(ps_offender a, ps_offender b) {
    if (a.used != b.used) return a.used > b.used;
    return a.ulp_error != b.ulp_error ? a.ulp_error > b.ulp_error : a.index < b.index;
}

static bool would_rank(const ps_figures *f, ps_offender offender) {
    return f->n_worst < PS_WORST || is_worse(offender, f->worst[PS_WORST - 1]);
}

static void rank(ps_figures *f, ps_offender offender) {
    if (!would_rank(f, offender)) return;
    f->n_worst = PS_MIN(f->n_worst + 1, PS_WORST);
    int at = f->n_worst - 1;
    for (; at > 0 && is_worse(offender, f->worst[at - 1]); at--) f->worst[at] = f->worst[at - 1];
    f->worst[at] = offender;
}

/* It comes with the tile's first index, which is no higher than its own and cheaper to know. */
PS_INLINE void offer(ps_figures *f, const ps_block *b, size_t i, ps_offender offender) {
    if (!would_rank(f, offender)) return;
    offender.index = ps_tile_index(b->tile, b->start + i);
    rank(f, offender);
}

/* ---- Adding pairs ---- */

static void add_counts(ps_measures *m, const ps_measures *other) {
    m->misrounded += other->misrounded;
    m->larger += other->larger;
    m->smaller += other->smaller;
    m->became_zero += other->became_zero;
}

static void merge_measures(ps_measures *m, const ps_measures *other) {
    m->max_abs = PS_MAX(m->max_abs, other->max_abs);
    m->max_rel = PS_MAX(m->max_rel, other->max_rel);
    m->max_ulp_error = PS_MAX(m->max_ulp_error, other->max_ulp_error);
    m->max_used = PS_MAX(m->max_used, other->max_used);
    add_counts(m, other);
}

/* The kernel sees parts, but these figures are of whole complex numbers. */
static void remeasure_complex(const ps_block *b, const double *differences, double forgiven,
                              ps_measures *m) {
    *m = (ps_measures){
        .max_abs = m->max_abs, .max_ulp_error = m->max_ulp_error, .max_used = m->max_used};
    for (size_t at = 0; at < 2 * b->size; at += 2) {
        const double a = ps_modulus(b->actual[at], b->actual[at + 1]);
        const double e = ps_modulus(b->expected[at], b->expected[at + 1]);
        const double difference = PS_MAX(differences[at], differences[at + 1]);
        if (e != 0) m->max_rel = PS_MAX(m->max_rel, difference / e);
        m->became_zero += a == 0 && e != 0;
        if (b->found.distances[at / 2] == 0 || fabs(b->found.errors[at / 2]) <= forgiven) continue;
        m->misrounded++;
        m->larger += a > e;
        m->smaller += a < e;
    }
}

static void add_products(const job *j, ps_figures *f, ps_block *b) {
    const ps_tensor *const *inputs = j->judge.inputs;
    const ps_factors a = {b->actual, b->actual_extent, ps_mantissa_bits_of(inputs[0]->dtype)};
    const ps_factors e = {b->expected, b->expected_extent, ps_mantissa_bits_of(inputs[1]->dtype)};
    ps_exact_add_block(&f->sums[PS_ACTUAL_SQUARES], &a, &a, b->padded, b->spare);
    ps_exact_add_block(&f->sums[PS_EXPECTED_SQUARES], &e, &e, b->padded, b->spare);
    ps_exact_add_block(&f->sums[PS_PRODUCTS], &a, &e, b->padded, b->spare);
}

static void add_ordinary(const job *j, ps_figures *f, ps_block *b, uint64_t first_index) {
    double *differences = b->atol; /* that has done its work */
    const double forgiven = ps_forgiven_ulps(j->judge.rule), *errors = b->found.errors;
    const size_t n = b->padded;
    ps_measures m =
        ps_active.compare.measure(differences, b->actual, b->expected, &b->found, n, forgiven);
    if (j->judge.n_parts == 2) remeasure_complex(b, differences, forgiven, &m);
    merge_measures(&f->measures, &m);
    add_products(j, f, b);
    if (!f->exact_products) {
        const ps_factors d = {differences, ps_active.compare.extent(differences, n), 52};
        ps_exact_add_block(&f->sums[PS_ERROR_SQUARES], &d, &d, n, b->spare);
    }

    if (!b->n_mismatches || !would_rank(f, (ps_offender){m.max_used, m.max_ulp_error, first_index}))
        return;
    for (size_t i = 0; i < b->size; i++)
        if (signbit(errors[i]))
            offer(f, b, i,
                  (ps_offender){b->found.used[i], PS_MIN(-errors[i], DBL_MAX), first_index});
}

static void add_example(ps_figures *f, const ps_example *example) {
    const ps_pair *p = &example->pair;
    const ps_pair_details *d = &example->details;
    f->nonfinite += d->nonfinite;
    f->measures.became_zero +=
        p->actual[0] == 0 && p->actual[1] == 0 && (p->expected[0] != 0 || p->expected[1] != 0);
    f->measures.max_used = PS_MAX(f->measures.max_used, d->used);
    if (!p->finite) return;

    const double difference = PS_MAX(d->difference[0], d->difference[1]);
    const double relative = p->magnitude ? ldexp(difference / p->magnitude, d->scale) : 0;
    merge_measures(&f->measures, &(ps_measures){.max_abs = p->absolute,
                                                .max_rel = relative,
                                                .max_ulp_error = p->ulp_error,
                                                .misrounded = d->misrounded,
                                                .larger = d->misrounded && d->growth > 0,
                                                .smaller = d->misrounded && d->growth < 0});
    for (int k = 0; k < 2; k++) {
        const double a = p->actual[k], e = p->expected[k], error = d->difference[k];
        if (a == 0 && e == 0) continue;
        ps_exact_add_rounded(&f->sums[PS_ACTUAL_SQUARES], a, a, 0);
        ps_exact_add_rounded(&f->sums[PS_EXPECTED_SQUARES], e, e, 0);
        ps_exact_add_rounded(&f->sums[PS_PRODUCTS], a, e, 0);
        if (!f->exact_products)
            ps_exact_add_rounded(&f->sums[PS_ERROR_SQUARES], error, error, 2 * d->scale);
    }
}

static void add_set_aside(const job *j, ps_figures *f, const ps_block *b, uint64_t first_index) {
    for (size_t i = 0; i < b->size; i++) {
        if (b->aside[i] != PS_SET_ASIDE) continue;
        ps_example example;
        ps_judge_aside(&j->judge, b, i, &example);
        const ps_pair *p = &example.pair;
        f->mismatches += p->mismatch;
        f->bad_atol |= p->reason == PS_BAD_ATOL;
        if (j->count_only) continue;
        add_example(f, &example);
        const double ulp_error = p->finite ? PS_MIN(p->ulp_error, DBL_MAX) : INFINITY;
        if (p->mismatch)
            offer(f, b, i, (ps_offender){example.details.used, ulp_error, first_index});
    }
}

/* Counts a block's mismatches in float32 and adds its figures. Returns -1, and adds nothing, if it
 * is too close to call or may set a record. */
static ptrdiff_t add_estimated(const job *j, ps_figures *f, const char *const *values, size_t n,
                               ps_block *b) {
    PS_ASSERT(f->exact_products);
    const ps_screening *rule = &j->screen.rule;
    const ps_estimate found = ps_active.compare.estimate(values[0], values[1], values[2], n, rule);
    const ps_measures *m = &found.measures, *so_far = &f->measures;
    const double margin = 1 + PS_RELATIVE_DOUBT;
    const double ulp_error = m->max_ulp_error * j->judge.judging.steps * margin;
    /* A NaN makes its extent's `high` one too. */
    if (!(found.actual.high <= rule->highest && found.expected.high <= rule->highest) ||
        m->max_abs * margin > so_far->max_abs || m->max_rel * margin > so_far->max_rel ||
        ulp_error > so_far->max_ulp_error)
        return -1;

    /* float32 may have rounded a distance of more than half a binade down. */
    double used = m->max_used / PS_MAX(j->judge.judging.ulps, 1);
    if (ulp_error > j->judge.judging.steps / 4 || rule->ulps > 0x1p20) used *= margin;
    ptrdiff_t mismatches = 0;
    if (values[2] || (m->misrounded && used > 1))
        mismatches = ps_active.compare.count_surely(values[0], values[1], values[2], n, rule);
    if (mismatches < 0 || (mismatches ? used : PS_MIN(used, 1)) > so_far->max_used ||
        (mismatches && would_rank(f, (ps_offender){used, ulp_error, 0})))
        return -1;

    add_counts(&f->measures, m);
    ps_kernel *widen = ps_active.convert[PS_AS_F32][PS_AS_F64];
    widen(b->actual, values[0], n, &j->screen.widen[0].params, NULL);
    widen(b->expected, values[1], n, &j->screen.widen[1].params, NULL);
    b->actual_extent = found.actual;
    b->expected_extent = found.expected;
    b->padded = n;
    add_products(j, f, b);
    return mismatches;
}

/* Returns whether float32 was enough for a block. */
static bool add_screened(const job *j, ps_figures *f, const ps_tile *tile, size_t start, size_t n,
                         ps_block *b) {
    const char *values[PS_ZIP_INPUTS];
    if (!ps_is_compare_block(n)) return false;
    ps_screen_read(&j->screen, tile, start, n, b, values);
    const ptrdiff_t mismatches =
        j->count_only
            ? ps_active.compare.count_surely(values[0], values[1], values[2], n, &j->screen.rule)
            : add_estimated(j, f, values, n, b);
    if (mismatches < 0) return false;
    f->mismatches += (uint64_t)mismatches;
    return true;
}

static void visit(const void *context, void *state, const ps_tile *tile, void *scratch) {
    const job *j = context;
    ps_figures *f = state;
    ps_block *b = scratch;
    const size_t n_bytes = tile->size << j->judge.inputs[0]->dtype->log2_size;
    if (j->equal_bytes_match && !memcmp(tile->data[0], tile->data[1], n_bytes)) return;
    const uint64_t first_index = ps_tile_index(tile, 0);
    int tries = j->screen.applies ? SCREENING_TRIES : 0;
    for (size_t start = 0; start < tile->size; start += j->judge.block_size) {
        const size_t n = PS_MIN(j->judge.block_size, tile->size - start);
        if (tries && add_screened(j, f, tile, start, n, b)) continue;
        tries -= tries > 0;
        ps_judge_block(&j->judge, tile, start, b);
        f->mismatches += b->n_mismatches;
        if (b->n_aside) add_set_aside(j, f, b, first_index);
        if (b->n_aside < b->size && !j->count_only) add_ordinary(j, f, b, first_index);
    }
}

static void merge(PS_UNUSED const void *context, void *state, const void *other_state) {
    ps_figures *f = state;
    const ps_figures *other = other_state;
    f->mismatches += other->mismatches;
    f->nonfinite += other->nonfinite;
    f->bad_atol |= other->bad_atol;
    merge_measures(&f->measures, &other->measures);
    for (int kind = 0; kind < PS_SUMS; kind++) ps_exact_merge(&f->sums[kind], &other->sums[kind]);
    for (int i = 0; i < other->n_worst; i++) rank(f, other->worst[i]);
}

static bool equal_bytes_match(const ps_comparison *c) {
    const ps_dtype *type = c->actual->dtype;
    return type == c->expected->dtype && type->part == c->rule.format && !c->atol &&
           c->actual->swapped == c->expected->swapped && c->rule.equal_nan &&
           c->rule.cast.overflow != PS_SATURATE;
}

/* The first element nearly always settles it. */
static ps_status holds_only_nans(const ps_tensor *t, bool *only_nans) {
    *only_nans = t->size > 0;
    for (size_t i = 0; *only_nans && i < (size_t)t->size; i++) {
        PS_TRY(ps_poll_at(i, 1));
        char element[16];
        ps_copy_element(t, element, ps_element_at(t, i));
        const ps_number x = ps_read_number(t->dtype, element);
        *only_nans = x.real.category == PS_NAN || x.imaginary.category == PS_NAN;
    }
    return PS_OK;
}

ps_status ps_compare(const ps_comparison *c, bool count_only, ps_figures *figures) {
    job j;
    PS_TRY(ps_judge_init(&j.judge, c, count_only ? PS_FOR_COUNT : PS_FOR_FIGURES));
    j.count_only = count_only;
    j.equal_bytes_match = count_only && equal_bytes_match(c);
    PS_TRY(ps_screener_init(&j.screen, &j.judge));
    memset(figures, 0, sizeof *figures);
    figures->exact_products =
        ps_fits_float32(c->actual->dtype) && ps_fits_float32(c->expected->dtype);
    const size_t work = j.judge.work + (count_only ? 0 : MEASURING_WORK * j.judge.n_parts);
    const ps_reduction reduction = {visit, merge, &j, sizeof *figures, sizeof(ps_block), work};
    PS_TRY(ps_zip_reduce(&reduction, figures, j.judge.inputs, j.judge.n_inputs));
    if (figures->bad_atol) return ps_fail(PS_VALUE_ERROR, "atol must not be negative or NaN");
    return holds_only_nans(c->expected, &figures->only_nans);
}
