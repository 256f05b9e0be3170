/* Loops that compare two tensors, or describe one. */
#include "kernels/scalar/elements.h"
#include "kernels/scalar/screening.h"

static ps_extent block_extent(const double *x, size_t n) {
    PS_ASSERT(ps_is_compare_block(n));
    ps_extent found = {INFINITY, -INFINITY, INFINITY, false};
    for (size_t i = 0; i < n; i++) {
        const double below = f64_from_bits(f64_bits(fabs(x[i])) - 1); /* NaN for a zero */
        found.low = PS_MIN(x[i], found.low);
        found.high = PS_MAX(x[i], found.high);
        found.below_least = PS_MIN(below, found.below_least);
        found.has_nan |= x[i] != x[i];
    }
    found.low += 0.0;
    found.high += 0.0;
    return found;
}

PS_INLINE double binade_of(double x, const ps_judging *rule) {
    const double power = f64_from_bits(f64_bits(x) & PS_F64_EXPONENT_MASK);
    const double at_least = PS_MAX(power, rule->min_binade);
    return PS_MIN(at_least, rule->max_binade);
}

PS_INLINE double in_steps(double magnitude, double binade, const ps_judging *rule) {
    return magnitude * f64_from_bits(PS_F64_RECIPROCAL_BITS - f64_bits(binade)) * rule->steps;
}

/* What to add to a value's count of steps to get its rank among the format's magnitudes. */
PS_INLINE double steps_below(double x, double binade, const ps_judging *rule) {
    const int64_t binades = (int64_t)(f64_bits(binade) - f64_bits(rule->min_binade)) >> 52;
    return (double)binades * rule->steps - (x != 0 ? rule->skipped : 0);
}

PS_INLINE double distance_in_format(double a, double e, double binade, const ps_judging *rule) {
    const double a_binade = binade_of(a, rule), a_steps = in_steps(fabs(a), a_binade, rule);
    const double e_steps = in_steps(fabs(e), binade, rule);
    double rounded = e_steps + rule->rounder - rule->rounder;
    if (a_steps + rule->rounder - rule->rounder != a_steps) return NAN;
    if (rule->whole_only && rounded != e_steps) return INFINITY;
    if (!rule->nearest_even) {
        const double down = rounded - (rounded > e_steps);
        rounded = down + (e_steps - down > rule->round_up[f64_bits(e) >> 63]);
    }
    const double a_sign = copysign(1, a), e_sign = copysign(1, e);
    return fabs((a_sign * a_steps - e_sign * rounded) +
                (a_sign * steps_below(a, a_binade, rule) - e_sign * steps_below(e, binade, rule)));
}

PS_INLINE size_t judge_pairs(ps_judgments *restrict found, const double *actual,
                             const double *expected, const double *atol, size_t n,
                             const ps_judging rule, bool plainly, bool stores_used) {
    PS_ASSERT(ps_is_compare_block(n) && (!plainly || (rule.nearest_even && !rule.ulps)));
    const double per_binade = rule.ulp_error / rule.steps;
    const double rounder = rule.whole_only ? 0 : rule.rounder / rule.steps;
    size_t mismatches = 0;
    for (size_t i = 0; i < n; i++) {
        const double a = actual[i], e = expected[i], binade = binade_of(e, &rule);
        const double difference = fabs(a - e), error = in_steps(difference, binade, &rule);
        const double slack = (atol ? atol[i] : rule.atol) + rule.rtol * fabs(e);
        const double allowed = per_binade * binade + slack;
        const double distance =
            plainly ? a != copysign(fabs(e) + rounder * binade - rounder * binade, e)
                    : distance_in_format(a, e, binade, &rule);
        const bool passes = (distance <= rule.ulps) | ((difference <= allowed) & !isnan(distance));
        found->errors[i] = passes ? error : -error;
        found->distances[i] = distance;
        if (stores_used)
            found->used[i] = ps_tolerance_used(difference, allowed, distance, rule.ulps);
        mismatches += !passes;
    }
    return mismatches;
}

static size_t block_judge(ps_judgments *restrict found, const double *actual,
                          const double *expected, const double *atol, size_t n,
                          const ps_judging *rule, bool stores_used) {
    return judge_pairs(found, actual, expected, atol, n, *rule, false, stores_used);
}

static size_t block_judge_plainly(ps_judgments *restrict found, const double *actual,
                                  const double *expected, const double *atol, size_t n,
                                  const ps_judging *rule, bool stores_used) {
    return judge_pairs(found, actual, expected, atol, n, *rule, true, stores_used);
}

static ps_measures block_measure(double *restrict differences, const double *actual,
                                 const double *expected, const ps_judgments *found, size_t n,
                                 double forgiven) {
    PS_ASSERT(ps_is_compare_block(n));
    ps_measures m = {0};
    for (size_t i = 0; i < n; i++) {
        const double a = fabs(actual[i]), e = fabs(expected[i]);
        const double difference = differences[i] = fabs(actual[i] - expected[i]);
        const double relative = e != 0 ? difference / e : 0;
        m.max_abs = PS_MAX(difference, m.max_abs);
        m.max_rel = PS_MAX(relative, m.max_rel);
        const double error = fabs(found->errors[i]);
        const bool misrounded = (found->distances[i] != 0) & (error > forgiven);
        m.max_ulp_error = PS_MAX(error, m.max_ulp_error);
        m.max_used = PS_MAX(found->used[i], m.max_used);
        m.misrounded += misrounded;
        m.larger += misrounded & (a > e);
        m.smaller += misrounded & (a < e);
        m.became_zero += (a == 0) & (e != 0);
    }
    return m;
}

static void block_split_sum(int64_t sums[2], double *rest, const double *x, const double *y,
                            size_t n, const double units[2], int n_units) {
    PS_ASSERT(ps_is_compare_block(n) && (n_units == 2 || (n_units == 1 && !rest)));
    const double splitters[2] = {PS_SPLITTING_UNITS * units[0], PS_SPLITTING_UNITS * units[1]};
    uint64_t totals[2] = {0, 0};
    for (size_t i = 0; i < n; i++) {
        double term = y ? x[i] * y[i] : x[i];
        for (int k = 0; k < 2; k++) {
            const double shifted = term + splitters[k];
            totals[k] += f64_bits(shifted);
            term -= shifted - splitters[k];
        }
        if (rest) rest[i] = term;
    }
    for (int k = 0; k < n_units; k++) sums[k] = (int64_t)(totals[k] - n * f64_bits(splitters[k]));
}

static void install_compare(ps_kernels *table) {
    table->compare = (ps_compare_kernels){block_extent,  block_judge,     block_judge_plainly,
                                          block_measure, block_split_sum, block_count_surely,
                                          block_estimate};
}
