#include "compare/blocks.h"

#include <math.h>

enum { ACTUAL, EXPECTED, ATOL };
/* The cost of judging a part, as pool.h counts it. */
enum { JUDGING_WORK = 40 };

/* ---- From a rule to the kernels' constants ---- */

static ps_judging judging_of(const ps_rule *rule) {
    const ps_dtype *format = rule->format;
    const bool whole_only = ps_rule_is_whole_only(rule);
    const ps_rounding rounding =
        whole_only ? PS_NEAREST_EVEN : ps_rounding_to(format, rule->cast.rounding);
    ps_judging j = {.min_binade = 1,
                    .max_binade = 1,
                    .steps = 1,
                    .rounder = 0x1p52,
                    .nearest_even = rounding == PS_NEAREST_EVEN,
                    .whole_only = whole_only,
                    .ulps = (double)rule->ulps,
                    .ulp_error = rule->ulp_error,
                    .atol = rule->atol,
                    .rtol = rule->rtol};
    for (int negative = 0; negative < 2; negative++) {
        const bool outward = rounding == (negative ? PS_TOWARD_NEGATIVE : PS_TOWARD_POSITIVE);
        j.round_up[negative] = rounding == PS_NEAREST_AWAY ? nextafter(0.5, 0) : outward ? 0 : 1;
    }
    if (!ps_is_float(format)) return j;
    j.min_binade = ldexp(1, ps_min_exponent(format));
    j.max_binade = PS_MAX(ldexp(1, ps_max_exponent(format)), j.min_binade);
    j.steps = ldexp(1, format->mantissa_bits);
    j.skipped = format->flushes ? j.steps - 1 : 0;
    j.rounder = format->mantissa_bits == 52 ? 0 : 0x1p52;
    return j;
}

/* Whether the kernels' arithmetic can follow the rule at all. */
static bool suits_kernels(const ps_rule *rule) {
    const ps_dtype *format = rule->format;
    if (rule->cast.rounding == PS_STOCHASTIC || rule->ulps >> 52) return false;
    if (format->kind == 'b') return rule->cast.overflow == PS_RAISE;
    if (!ps_is_float(format)) return true;
    /* Without a mantissa, a signed format sends ties to the even exponent. */
    return ps_min_exponent(format) >= -1022 && ps_min_exponent(format) <= 400 &&
           (format->mantissa_bits || !ps_sign_bit(format));
}

static bool is_wide_integer(const ps_dtype *type) {
    return ps_is_integer(type) && type->bits == 64;
}

static ps_limits limits_of(const ps_comparison *c, const ps_judging *judging) {
    const ps_dtype *format = c->rule.format;
    if (!suits_kernels(&c->rule)) return (ps_limits){INFINITY, -INFINITY, 0};
    /* Up to 2^52, integers and their differences are exact in float64. */
    const bool has_integers = !ps_is_float(format) || is_wide_integer(c->actual->dtype) ||
                              is_wide_integer(c->expected->dtype);
    const double most = has_integers ? 0x1p52 : PS_ORDINARY_MAX;
    const bool normal_only = ps_is_float(format) && (format->flushes || !judging->rounder);
    return (ps_limits){fmax(ps_lowest_value(format), -most), fmin(ps_highest_value(format), most),
                       fmax(PS_ORDINARY_MIN, normal_only ? judging->min_binade : 0)};
}

static ps_status check_inputs(const ps_comparison *c) {
    const ps_tensor *others[] = {c->expected, c->atol};
    for (size_t i = 0; i < PS_COUNT(others); i++)
        if (others[i] && !ps_broadcasts_to(others[i], c->actual))
            return ps_fail(PS_VALUE_ERROR, "%s has shape %s, which does not broadcast to %s",
                           i ? "atol" : "expected",
                           ps_tuple_label(others[i]->shape, others[i]->ndim).text,
                           ps_tuple_label(c->actual->shape, c->actual->ndim).text);
    if (c->atol && ps_is_complex(c->atol->dtype))
        return ps_fail(PS_TYPE_ERROR, "atol must be real, not %s", c->atol->dtype->name);
    return PS_OK;
}

ps_status ps_judge_init(ps_judge *j, const ps_comparison *c, ps_purpose purpose) {
    PS_TRY(check_inputs(c));
    const ps_rule *rule = j->rule = &c->rule;
    j->inputs[ACTUAL] = c->actual;
    j->inputs[EXPECTED] = c->expected;
    j->inputs[ATOL] = c->atol;
    j->purpose = purpose;
    j->n_inputs = c->atol ? 3 : 2;
    j->n_parts = ps_is_complex(c->actual->dtype) || ps_is_complex(c->expected->dtype) ? 2 : 1;
    j->block_size = PS_COMPARE_BLOCK / j->n_parts;
    j->work = JUDGING_WORK * j->n_parts;
    for (int i = 0; i < j->n_inputs; i++) {
        const ps_dtype *wide =
            j->n_parts == 2 && i != ATOL ? PS_TYPE(COMPLEX128) : PS_TYPE(FLOAT64);
        PS_TRY(ps_route_init(&j->widen[i], wide, false, j->inputs[i]->dtype, j->inputs[i]->swapped,
                             PS_PLAIN_CAST));
        j->work += j->widen[i].work;
    }

    const ps_float_state saved = ps_float_enter();
    j->judging = judging_of(rule);
    j->limits = limits_of(c, &j->judging);
    ps_float_leave(saved);
    if (j->n_parts == 2) j->judging.rtol = 0; /* it needs both parts, so it joins atol */
    j->checks_each = rule->signed_zeros || (j->n_parts == 2 && !rule->is_complex);
    const ps_float_format *format = &rule->format->float_format;
    const bool is_float = ps_is_float(rule->format);
    j->nan_matches = is_float && ps_format_has_nan(format) && rule->equal_nan;
    j->infinity_matches =
        is_float && ps_format_has_infinity(format) && rule->cast.overflow != PS_SATURATE;
    const ps_dtype *stored = c->actual->dtype->part;
    j->holds_actual =
        stored == rule->format ||
        (ps_is_listed(rule->format) && rule->format->kind != 'b' && ps_holds(rule->format, stored));
    const bool plainly =
        purpose != PS_FOR_PROFILE && !rule->ulps && j->judging.nearest_even && j->holds_actual;
    j->kernel = plainly ? ps_active.compare.judge_plainly : ps_active.compare.judge;
    return PS_OK;
}

/* ---- Setting pairs aside ---- */

static bool all_ordinary(const ps_extent *extent, const ps_limits *limits) {
    return !extent->has_nan && extent->low >= limits->low && extent->high <= limits->high &&
           extent->below_least >= limits->least;
}

PS_INLINE bool is_ordinary(double x, const ps_limits *limits) {
    return x >= limits->low && x <= limits->high && (fabs(x) >= limits->least || x == 0);
}

PS_INLINE bool kernels_take(const ps_judge *j, const ps_block *b, size_t i) {
    const double *a = b->actual + i * j->n_parts, *e = b->expected + i * j->n_parts;
    if (j->inputs[ATOL] && !(b->atol[i] >= 0)) return false;
    if (j->n_parts == 2 && !j->rule->is_complex && e[1] != 0) return false;
    for (size_t k = 0; k < j->n_parts; k++) {
        if (!is_ordinary(a[k], &j->limits) || !is_ordinary(e[k], &j->limits)) return false;
        if (j->rule->signed_zeros && a[k] == 0 && !signbit(a[k]) != !signbit(e[k])) return false;
    }
    return true;
}

PS_INLINE bool matches_itself(const ps_judge *j, const ps_block *b, size_t i) {
    const double a = b->actual[i], e = b->expected[i];
    if (j->n_parts == 2 || (j->inputs[ATOL] && b->atol[i] < 0)) return false;
    return isnan(a) ? j->nan_matches && isnan(e) : j->infinity_matches && isinf(a) && a == e;
}

static void set_aside(const ps_judge *j, ps_block *b) {
    for (size_t i = 0; i < b->size; i++) {
        b->aside[i] = PS_TAKEN;
        if (kernels_take(j, b, i)) continue;
        b->aside[i] = matches_itself(j, b, i) ? PS_SELF_MATCHING : PS_SET_ASIDE;
        b->n_aside++;
        b->atol[i] = 0;
        for (size_t at = i * j->n_parts; at < (i + 1) * j->n_parts; at++)
            b->actual[at] = b->expected[at] = 0;
    }
}

/* Finds the extents of a block, and returns whether all its pairs are sure to be ordinary. */
static bool screen(const ps_judge *j, ps_block *b) {
    b->actual_extent = ps_active.compare.extent(b->actual, b->padded);
    b->expected_extent = ps_active.compare.extent(b->expected, b->padded);
    return all_ordinary(&b->actual_extent, &j->limits) &&
           all_ordinary(&b->expected_extent, &j->limits) && !j->checks_each &&
           (!j->inputs[ATOL] || ps_active.all_within(b->atol, b->size, 0, INFINITY));
}

/* ---- Complex pairs, which the kernels see as two real ones ---- */

static void spread_tolerance(const ps_judge *j, ps_block *b) {
    const ps_rule *rule = j->rule;
    for (size_t i = b->padded / 2; i-- > 0;) {
        double allowed = j->inputs[ATOL] ? b->atol[i] : rule->atol;
        if (rule->rtol)
            allowed += rule->rtol * ps_modulus(b->expected[2 * i], b->expected[2 * i + 1]);
        b->atol[2 * i] = b->atol[2 * i + 1] = allowed;
    }
}

static void join_parts(const ps_judge *j, ps_block *b) {
    double *errors = b->found.errors, *distances = b->found.distances, *used = b->found.used;
    b->n_mismatches = 0;
    for (size_t i = 0; i < b->padded / 2; i++) {
        const size_t real = 2 * i, imaginary = real + 1;
        const bool mismatch = signbit(errors[real]) || signbit(errors[imaginary]);
        errors[i] =
            copysign(PS_MAX(fabs(errors[real]), fabs(errors[imaginary])), mismatch ? -1 : 1);
        b->n_mismatches += mismatch;
        if (j->purpose == PS_FOR_COUNT) continue;
        distances[i] = isnan(distances[real]) ? NAN : PS_MAX(distances[real], distances[imaginary]);
        if (j->purpose == PS_FOR_FIGURES) used[i] = PS_MAX(used[real], used[imaginary]);
    }
}

/* ---- Blocks ---- */

static const char *stored_at(const ps_judge *j, const ps_block *b, int input, size_t i) {
    return b->tile->data[input] + ((b->start + i) << j->inputs[input]->dtype->log2_size);
}

static void prefetch_next(const ps_judge *j, const ps_block *b, int input) {
    ps_prefetch_after(stored_at(j, b, input, 0), b->size << j->inputs[input]->dtype->log2_size);
}

void ps_judge_block(const ps_judge *j, const ps_tile *tile, size_t start, ps_block *b) {
    b->tile = tile;
    b->start = start;
    b->size = PS_MIN(j->block_size, tile->size - start);
    b->padded = (b->size * j->n_parts + PS_COMPARE_GROUP - 1) / PS_COMPARE_GROUP * PS_COMPARE_GROUP;
    b->n_aside = 0;
    double *const arrays[] = {b->actual, b->expected, b->atol};
    for (int input = 0; input < j->n_inputs; input++) {
        ps_route_run(&j->widen[input], (char *)arrays[input], stored_at(j, b, input, 0), b->size,
                     0);
        for (size_t at = b->size * (input == ATOL ? 1 : j->n_parts); at < b->padded; at++)
            arrays[input][at] = 0;
    }
    prefetch_next(j, b, ACTUAL);
    if (!screen(j, b)) {
        set_aside(j, b);
        if (b->n_aside) screen(j, b);
    }
    if (b->n_aside == b->size) {
        b->n_mismatches = 0;
        return;
    }
    prefetch_next(j, b, EXPECTED);
    if (j->n_parts == 2) spread_tolerance(j, b);
    const double *atol = j->inputs[ATOL] || j->n_parts == 2 ? b->atol : NULL;
    b->n_mismatches = j->kernel(&b->found, b->actual, b->expected, atol, b->padded, &j->judging,
                                j->purpose == PS_FOR_FIGURES);
    if (j->n_parts == 2) join_parts(j, b);
}

static ps_number read_element(const ps_tensor *t, const char *stored, char *element) {
    ps_copy_element(t, element, stored);
    return ps_read_number(t->dtype, element);
}

static void judge_stored(const ps_rule *rule, const ps_tensor *const *inputs,
                         const char *const *stored, ps_example *example) {
    const ps_number actual = read_element(inputs[ACTUAL], stored[ACTUAL], example->actual);
    const ps_number expected = read_element(inputs[EXPECTED], stored[EXPECTED], example->expected);
    double atol = rule->atol;
    if (inputs[ATOL]) {
        char element[16];
        ps_copy_element(inputs[ATOL], element, stored[ATOL]);
        ps_cast_element(PS_TYPE(FLOAT64), &atol, inputs[ATOL]->dtype, element, PS_PLAIN_CAST, 0);
    }
    ps_judge_pair(rule, &actual, &expected, atol, example->index, &example->pair,
                  &example->details);
}

void ps_judge_aside(const ps_judge *j, const ps_block *b, size_t i, ps_example *example) {
    const char *stored[PS_ZIP_INPUTS] = {NULL};
    for (int input = 0; input < j->n_inputs; input++) stored[input] = stored_at(j, b, input, i);
    /* Only stochastic rounding needs the index, which is slow to find. */
    const bool noisy = j->rule->cast.rounding == PS_STOCHASTIC;
    example->index = noisy ? ps_tile_index(b->tile, b->start + i) : 0;
    judge_stored(j->rule, j->inputs, stored, example);
}

void ps_find_example(const ps_comparison *c, uint64_t index, ps_example *example) {
    const ps_tensor *inputs[] = {c->actual, c->expected, c->atol};
    const char *stored[PS_ZIP_INPUTS] = {NULL};
    ptrdiff_t position[PS_MAX_RANK];
    ps_unravel(c->actual->shape, c->actual->ndim, index, position);
    for (int input = 0; input < PS_ZIP_INPUTS && inputs[input]; input++) {
        const ps_tensor *t = inputs[input];
        stored[input] = t->data;
        for (int axis = 0; axis < t->ndim; axis++)
            if (t->shape[axis] > 1)
                stored[input] += position[c->actual->ndim - t->ndim + axis] * t->strides[axis];
    }
    example->index = index;
    const ps_float_state saved = ps_float_enter();
    judge_stored(&c->rule, inputs, stored, example);
    ps_float_leave(saved);
}
