/* SIMD kernels that compare float32 values. Each follows its twin in scalar/screening.h. */
#include "kernels/scalar/elements.h"

PS_INLINE vec_f32 singles_at(const void *src, size_t i) {
    return (vec_f32)vec_load((const f32 *)src + i);
}
PS_INLINE vec_f32 single_magnitudes(vec_f32 x) { return (vec_f32)((vec)x & INT32_MAX); }
PS_INLINE vec_f32 single_binades(vec_f32 x, float least) {
    return (vec_f32)vec_max((vec)x & PS_F32_EXPONENT_MASK, splat(f32_bits(least)));
}

PS_INLINE uint32_t total_of_words(vec x) {
    uint32_t sum = 0;
    for (int lane = 0; lane < LANES; lane++) sum += x[lane];
    return sum;
}

/* Of the bits of magnitudes, which are ordered as the magnitudes are. */
PS_INLINE float highest_single(vec x) {
    uint32_t most = 0;
    for (int lane = 0; lane < LANES; lane++) most = PS_MAX(most, x[lane]);
    return f32_from_bits(most);
}

PS_INLINE float lowest_single(vec x) {
    uint32_t least = UINT32_MAX;
    for (int lane = 0; lane < LANES; lane++) least = PS_MIN(least, x[lane]);
    return f32_from_bits(least);
}

static ptrdiff_t vector_count_surely(const void *actual, const void *expected, const void *atol,
                                     size_t n, const ps_screening *rule) {
    PS_ASSERT(ps_is_compare_block(n));
    const ps_screening s = *rule;
    const vec_f32 zero = {0};
    vec matches = {0}, mismatches = {0}, highest = {0}, bad_atol = {0};
    for (size_t i = 0; i < n; i += LANES) {
        const vec_f32 a = single_magnitudes(singles_at(actual, i));
        const vec_f32 e = single_magnitudes(singles_at(expected, i));
        const vec_f32 difference =
            single_magnitudes(singles_at(actual, i) - singles_at(expected, i));
        const vec_f32 own = atol ? singles_at(atol, i) : s.atol - zero;
        const vec_f32 a_binade = single_binades(a, s.min_binade),
                      e_binade = single_binades(e, s.min_binade);
        const vec_f32 tolerated = s.per_binade * e_binade + (own + s.rtol * e);
        const vec_f32 near = max_f32(tolerated, s.reach * min_f32(a_binade, e_binade));
        const vec_f32 far = max_f32(tolerated, s.reach * max_f32(a_binade, e_binade));
        matches -=
            (vec)(difference <= max_f32(near * (1 - PS_RELATIVE_DOUBT) - PS_ABSOLUTE_DOUBT, zero));
        mismatches -= (vec)(difference > far * (1 + PS_RELATIVE_DOUBT) + PS_ABSOLUTE_DOUBT);
        highest = vec_max(highest, vec_max((vec)a, (vec)e));
        if (atol) bad_atol = vec_max(bad_atol, ~(vec)(own >= 0));
    }
    const bool out_of_range = vec_any(bad_atol | greater(highest, splat(f32_bits(s.highest))));
    if (out_of_range || total_of_words(matches + mismatches) != n) return -1;
    return total_of_words(mismatches);
}

PS_INLINE vec_f32 reciprocal_binades(vec_f32 x) {
    return (vec_f32)(PS_F32_RECIPROCAL_BITS - (vec)x);
}

/* Without `has_allowance`, a misrounded pair uses infinitely much, and any other nothing. */
PS_INLINE ps_estimate estimate_lanes(const void *actual, const void *expected, const void *atol,
                                     size_t n, const ps_screening s, bool has_allowance) {
    const vec_f32 zero = {0};
    vec max_abs = {0}, max_rel = {0}, max_binades = {0}, max_used = {0}, high[2] = {{0}, {0}};
    vec below[2] = {splat(PS_F32_EXPONENT_MASK), splat(PS_F32_EXPONENT_MASK)};
    vec misrounded = {0}, larger = {0}, smaller = {0}, became_zero = {0};
    for (size_t i = 0; i < n; i += LANES) {
        const vec_f32 x = singles_at(actual, i), y = singles_at(expected, i);
        const vec a = (vec)single_magnitudes(x), e = (vec)single_magnitudes(y);
        const vec_f32 difference = single_magnitudes(x - y),
                      binade = single_binades(y, s.min_binade);
        const vec_f32 magnitude = (vec_f32)e + s.rounder * binade - s.rounder * binade;
        const vec_f32 rounded = (vec_f32)((vec)magnitude | ((vec)y ^ e));
        const vec wrong = (vec)(x != rounded), nonzero = greater(e, splat(0));
        if (has_allowance) {
            const vec_f32 own = atol ? singles_at(atol, i) : s.atol - zero;
            const vec_f32 tolerated = s.per_binade * binade + (own + s.rtol * (vec_f32)e);
            const vec_f32 least = tolerated * (1 - PS_RELATIVE_DOUBT) - PS_ABSOLUTE_DOUBT;
            const vec_f32 most = tolerated * (1 + PS_RELATIVE_DOUBT) + PS_ABSOLUTE_DOUBT;
            const vec by_error = (vec)(difference / max_f32(least, zero)) & (vec)(difference != 0);
            const vec_f32 lower = min_f32(single_binades(x, s.min_binade), binade);
            const vec_f32 distance =
                single_magnitudes(x - rounded) * reciprocal_binades(lower) * s.steps;
            max_used =
                vec_max(max_used, s.ulps != 0 ? (vec)min_f32((vec_f32)by_error * s.ulps, distance)
                                              : by_error & (wrong | (vec)(difference <= most)));
        }
        max_abs = vec_max(max_abs, (vec)difference);
        max_rel = vec_max(max_rel, (vec)(difference / (vec_f32)e) & nonzero);
        max_binades = vec_max(max_binades, (vec)(difference * reciprocal_binades(binade)));
        high[0] = vec_max(high[0], a);
        below[0] = vec_min(below[0], a - 1);
        high[1] = vec_max(high[1], e);
        below[1] = vec_min(below[1], e - 1);
        misrounded -= wrong;
        larger -= wrong & greater(a, e);
        smaller -= wrong & greater(e, a);
        became_zero -= (vec)(a == 0) & nonzero;
    }
    if (!has_allowance && total_of_words(misrounded)) max_used = splat(PS_F32_EXPONENT_MASK);
    return (ps_estimate){{highest_single(max_abs), highest_single(max_rel),
                          highest_single(max_binades), highest_single(max_used),
                          total_of_words(misrounded), total_of_words(larger),
                          total_of_words(smaller), total_of_words(became_zero)},
                         {0, highest_single(high[0]), lowest_single(below[0]), false},
                         {0, highest_single(high[1]), lowest_single(below[1]), false}};
}

static ps_estimate vector_estimate(const void *actual, const void *expected, const void *atol,
                                   size_t n, const ps_screening *rule) {
    PS_ASSERT(ps_is_compare_block(n));
    if (atol || rule->ulps + rule->per_binade + rule->atol + rule->rtol != 0)
        return estimate_lanes(actual, expected, atol, n, *rule, true);
    return estimate_lanes(actual, expected, NULL, n, *rule, false);
}
