/* SIMD kernels that compare two tensors, or describe one. Each follows its twin in
 * scalar/compare.h, operation for operation. */
#include "kernels/scalar/elements.h"
#include "kernels/simd/screening.h"

enum { DOUBLES_PER_VECTOR = VECTOR_BYTES / 8 };
#define EACH_DOUBLE(lane) for (int lane = 0; lane < DOUBLES_PER_VECTOR; lane++)

PS_INLINE vec_f64 doubles_at(const double *src) { return (vec_f64)vec_load(src); }
PS_INLINE vec_f64 all_doubles(double x) { return x - (vec_f64){0}; }
PS_INLINE vec_f64 magnitudes_of(vec_f64 x) { return (vec_f64)((vec_u64)x & INT64_MAX); }
PS_INLINE vec_u64 signs_of(vec_f64 x) { return (vec_u64)x & ~(uint64_t)INT64_MAX; }
PS_INLINE vec_f64 flip_signs(vec_f64 x, vec_u64 signs) { return (vec_f64)((vec_u64)x ^ signs); }
/* `x` where a comparison holds, and zero elsewhere. */
#define ONLY_WHERE(comparison, x) ((vec_f64)((vec_i64)(comparison) & (vec_i64)(x)))

PS_INLINE double largest_lane(vec_f64 x) {
    double most = x[0];
    EACH_DOUBLE(lane) most = PS_MAX(x[lane], most);
    return most;
}

PS_INLINE uint64_t sum_of_lanes(vec_u64 x) {
    uint64_t sum = 0;
    EACH_DOUBLE(lane) sum += x[lane];
    return sum;
}

static ps_extent vector_extent(const double *x, size_t n) {
    PS_ASSERT(ps_is_compare_block(n));
    /* Two of each, so that one need not wait for the other. */
    const vec_f64 infinity = all_doubles(INFINITY);
    vec_f64 low[2] = {infinity, infinity}, high[2] = {-infinity, -infinity};
    vec_f64 least[2] = {infinity, infinity};
    vec nan = {0};
    for (size_t i = 0; i < n; i += 2 * DOUBLES_PER_VECTOR) {
        PS_UNROLL for (int k = 0; k < 2; k++) {
            const vec_f64 value = doubles_at(x + i + k * DOUBLES_PER_VECTOR);
            low[k] = min_f64(value, low[k]);
            high[k] = max_f64(value, high[k]);
            least[k] = min_f64((vec_f64)((vec_u64)magnitudes_of(value) - 1), least[k]);
            nan = vec_max(nan, (vec)(value != value));
        }
    }
    return (ps_extent){0.0 - largest_lane(-min_f64(low[0], low[1])),
                       0.0 + largest_lane(max_f64(high[0], high[1])),
                       -largest_lane(-min_f64(least[0], least[1])), vec_any(nan)};
}

PS_INLINE vec_f64 binades_of(vec_f64 x, const ps_judging *rule) {
    /* A power of two has no bit in its low half, so 32-bit lanes compare it. */
    const vec power = (vec)((vec_u64)x & PS_F64_EXPONENT_MASK);
    return (vec_f64)vec_min(vec_max(power, (vec)all_doubles(rule->min_binade)),
                            (vec)all_doubles(rule->max_binade));
}

PS_INLINE vec_f64 lanes_in_steps(vec_f64 magnitude, vec_f64 binade, const ps_judging *rule) {
    return magnitude * (vec_f64)(PS_F64_RECIPROCAL_BITS - (vec_u64)binade) * rule->steps;
}

PS_INLINE vec_f64 lanes_steps_below(vec_f64 x, vec_f64 binade, const ps_judging *rule) {
    const vec_u64 count = ((vec_u64)binade - f64_bits(rule->min_binade)) >> 52;
    const vec_f64 binades = (vec_f64)(count | f64_bits(0x1p52)) - 0x1p52;
    return binades * rule->steps - ONLY_WHERE(x != 0, all_doubles(rule->skipped));
}

PS_INLINE vec_f64 distances_in_format(vec_f64 a, vec_f64 e, vec_f64 binade,
                                      const ps_judging *rule) {
    const vec_f64 a_binade = binades_of(a, rule), one = all_doubles(1);
    const vec_f64 a_steps = lanes_in_steps(magnitudes_of(a), a_binade, rule);
    const vec_f64 e_steps = lanes_in_steps(magnitudes_of(e), binade, rule);
    vec_f64 rounded = e_steps + rule->rounder - rule->rounder;
    const vec_f64 barred =
        ONLY_WHERE(rounded != e_steps, all_doubles(rule->whole_only ? INFINITY : 0));
    if (!rule->nearest_even) {
        const vec_f64 down = rounded - ONLY_WHERE(rounded > e_steps, one);
        const vec_f64 threshold = (vec_f64)choose((vec)(e < 0), (vec)all_doubles(rule->round_up[1]),
                                                  (vec)all_doubles(rule->round_up[0]));
        rounded = down + ONLY_WHERE(e_steps - down > threshold, one);
    }
    const vec_f64 within = flip_signs(a_steps, signs_of(a)) - flip_signs(rounded, signs_of(e));
    const vec_f64 between = flip_signs(lanes_steps_below(a, a_binade, rule), signs_of(a)) -
                            flip_signs(lanes_steps_below(e, binade, rule), signs_of(e));
    const vec unheld = (vec)(a_steps + rule->rounder - rule->rounder != a_steps);
    return (vec_f64)choose(unheld, (vec)all_doubles(NAN),
                           (vec)(magnitudes_of(within + between) + barred));
}

PS_INLINE vec_f64 lanes_used(vec_f64 error, vec_f64 allowed, vec_f64 distance, double ulps) {
    const vec_f64 by_error = ONLY_WHERE(error != 0, error / allowed);
    if (ulps != 0) return min_f64(distance / ulps, by_error);
    return ONLY_WHERE((distance != 0) | (by_error <= 1), by_error);
}

PS_INLINE size_t judge_lanes(ps_judgments *restrict found, const double *actual,
                             const double *expected, const double *atol, size_t n,
                             const ps_judging rule, bool plainly, bool stores_used) {
    PS_ASSERT(ps_is_compare_block(n) && (!plainly || (rule.nearest_even && !rule.ulps)));
    const double per_binade = rule.ulp_error / rule.steps;
    const double rounder = rule.whole_only ? 0 : rule.rounder / rule.steps;
    vec_u64 matches = {0};
    for (size_t i = 0; i < n; i += DOUBLES_PER_VECTOR) {
        const vec_f64 a = doubles_at(actual + i), e = doubles_at(expected + i);
        const vec_f64 binade = binades_of(e, &rule), difference = magnitudes_of(a - e);
        const vec_f64 slack =
            (atol ? doubles_at(atol + i) : all_doubles(rule.atol)) + rule.rtol * magnitudes_of(e);
        const vec_f64 allowed = per_binade * binade + slack;
        const vec_f64 rounded = magnitudes_of(e) + rounder * binade - rounder * binade;
        const vec_u64 is_nearest = (vec_u64)(a == flip_signs(rounded, signs_of(e)));
        const vec_f64 distance = plainly ? ONLY_WHERE(~is_nearest, all_doubles(1))
                                         : distances_in_format(a, e, binade, &rule);
        const vec_u64 held = plainly ? ~(vec_u64){0} : (vec_u64)(distance == distance);
        const vec_u64 passes = (plainly ? is_nearest : (vec_u64)(distance <= rule.ulps)) |
                               (held & (vec_u64)(difference <= allowed));
        const vec_f64 error = lanes_in_steps(difference, binade, &rule);
        vec_store(found->errors + i, (vec)flip_signs(error, signs_of((vec_f64)~passes)));
        if (stores_used || !plainly) vec_store(found->distances + i, (vec)distance);
        if (stores_used) {
            const vec_f64 used = lanes_used(difference, allowed, distance, plainly ? 0 : rule.ulps);
            vec_store(found->used + i, choose((vec)held, (vec)used, (vec)all_doubles(INFINITY)));
        }
        matches -= passes;
    }
    return n - sum_of_lanes(matches);
}

static size_t vector_judge(ps_judgments *restrict found, const double *actual,
                           const double *expected, const double *atol, size_t n,
                           const ps_judging *rule, bool stores_used) {
    return judge_lanes(found, actual, expected, atol, n, *rule, false, stores_used);
}

static size_t vector_judge_plainly(ps_judgments *restrict found, const double *actual,
                                   const double *expected, const double *atol, size_t n,
                                   const ps_judging *rule, bool stores_used) {
    return judge_lanes(found, actual, expected, atol, n, *rule, true, stores_used);
}

static ps_measures vector_measure(double *restrict differences, const double *actual,
                                  const double *expected, const ps_judgments *found, size_t n,
                                  double forgiven) {
    PS_ASSERT(ps_is_compare_block(n));
    vec_f64 max_abs = {0}, max_rel = {0}, max_ulp_error = {0}, max_used = {0};
    vec_u64 misrounded = {0}, larger = {0}, smaller = {0}, became_zero = {0};
    for (size_t i = 0; i < n; i += DOUBLES_PER_VECTOR) {
        const vec_f64 a = magnitudes_of(doubles_at(actual + i));
        const vec_f64 e = magnitudes_of(doubles_at(expected + i));
        const vec_f64 difference = magnitudes_of(doubles_at(actual + i) - doubles_at(expected + i));
        vec_store(differences + i, (vec)difference);
        max_abs = max_f64(difference, max_abs);
        max_rel = max_f64(ONLY_WHERE(e != 0, difference / e), max_rel);
        const vec_f64 error = magnitudes_of(doubles_at(found->errors + i));
        const vec_u64 wrong =
            (vec_u64)(ONLY_WHERE(doubles_at(found->distances + i) != 0, error) > forgiven);
        max_ulp_error = max_f64(error, max_ulp_error);
        max_used = max_f64(doubles_at(found->used + i), max_used);
        misrounded -= wrong;
        larger -= wrong & (vec_u64)(a > e);
        smaller -= wrong & (vec_u64)(a < e);
        became_zero -= (vec_u64)(ONLY_WHERE(a == 0, e) != 0);
    }
    return (ps_measures){largest_lane(max_abs),       largest_lane(max_rel),
                         largest_lane(max_ulp_error), largest_lane(max_used),
                         sum_of_lanes(misrounded),    sum_of_lanes(larger),
                         sum_of_lanes(smaller),       sum_of_lanes(became_zero)};
}

PS_INLINE void split_lanes(int64_t sums[2], double *rest, const double *x, const double *y,
                           size_t n, const double units[2], int n_units) {
    const double splitters[2] = {PS_SPLITTING_UNITS * units[0], PS_SPLITTING_UNITS * units[1]};
    vec_u64 totals[2] = {{0}, {0}};
    for (size_t i = 0; i < n; i += 2 * DOUBLES_PER_VECTOR) {
        PS_UNROLL for (int second = 0; second < 2; second++) {
            const size_t at = i + (size_t)second * DOUBLES_PER_VECTOR;
            vec_f64 term = y ? doubles_at(x + at) * doubles_at(y + at) : doubles_at(x + at);
            PS_UNROLL for (int k = 0; k < n_units; k++) {
                const vec_f64 shifted = term + splitters[k];
                totals[k] += (vec_u64)shifted;
                term -= shifted - splitters[k];
            }
            if (rest) vec_store(rest + at, (vec)term);
        }
    }
    for (int k = 0; k < n_units; k++)
        sums[k] = (int64_t)(sum_of_lanes(totals[k]) - n * f64_bits(splitters[k]));
}

static void vector_split_sum(int64_t sums[2], double *rest, const double *x, const double *y,
                             size_t n, const double units[2], int n_units) {
    PS_ASSERT(ps_is_compare_block(n) && (n_units == 2 || (n_units == 1 && !rest)));
    if (rest)
        split_lanes(sums, rest, x, y, n, units, 2);
    else if (n_units == 2)
        split_lanes(sums, NULL, x, y, n, units, 2);
    else
        split_lanes(sums, NULL, x, y, n, units, 1);
}

static void install_vector_compare(ps_kernels *table) {
    table->compare = (ps_compare_kernels){vector_extent,  vector_judge,     vector_judge_plainly,
                                          vector_measure, vector_split_sum, vector_count_surely,
                                          vector_estimate};
}
