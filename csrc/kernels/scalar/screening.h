/* Loops that compare float32 values, and say so where that is too coarse. */
#include "kernels/scalar/elements.h"

PS_INLINE float single_binade(float x, float least) {
    return f32_from_bits(PS_MAX(f32_bits(x) & PS_F32_EXPONENT_MASK, f32_bits(least)));
}

static ptrdiff_t block_count_surely(const void *actual_values, const void *expected_values,
                                    const void *atol_values, size_t n, const ps_screening *rule) {
    PS_ASSERT(ps_is_compare_block(n));
    const f32 *actual = actual_values, *expected = expected_values, *atol = atol_values;
    const ps_screening s = *rule;
    uint32_t matches = 0, mismatches = 0, out_of_range = 0;
    for (size_t i = 0; i < n; i++) {
        const float a = fabsf(actual[i]), e = fabsf(expected[i]), own = atol ? atol[i] : s.atol;
        const float difference = fabsf(actual[i] - expected[i]);
        const float a_binade = single_binade(a, s.min_binade),
                    e_binade = single_binade(e, s.min_binade);
        const float tolerated = s.per_binade * e_binade + (own + s.rtol * e);
        const float near = s.reach * PS_MIN(a_binade, e_binade),
                    far = s.reach * PS_MAX(a_binade, e_binade);
        const float within = PS_MAX(tolerated, near) * (1 - PS_RELATIVE_DOUBT) - PS_ABSOLUTE_DOUBT;
        matches += difference <= PS_MAX(within, 0);
        mismatches +=
            difference > PS_MAX(tolerated, far) * (1 + PS_RELATIVE_DOUBT) + PS_ABSOLUTE_DOUBT;
        out_of_range |= !((PS_MAX(a, e) <= s.highest) & (own >= 0));
    }
    return out_of_range || matches + mismatches != n ? -1 : (ptrdiff_t)mismatches;
}

static ps_estimate block_estimate(const void *actual_values, const void *expected_values,
                                  const void *atol_values, size_t n, const ps_screening *rule) {
    PS_ASSERT(ps_is_compare_block(n));
    const f32 *actual = actual_values, *expected = expected_values, *atol = atol_values;
    const ps_screening s = *rule;
    /* Magnitudes are ordered as their bits are. */
    uint32_t max_abs = 0, max_rel = 0, max_binades = 0, max_used = 0, high[2] = {0, 0};
    uint32_t below[2] = {PS_F32_EXPONENT_MASK, PS_F32_EXPONENT_MASK};
    uint32_t misrounded = 0, larger = 0, smaller = 0, became_zero = 0;
    for (size_t i = 0; i < n; i++) {
        const float a = fabsf(actual[i]), e = fabsf(expected[i]);
        const float difference = fabsf(actual[i] - expected[i]), relative = difference / e;
        const float binade = single_binade(e, s.min_binade);
        const float per_binade = f32_from_bits(PS_F32_RECIPROCAL_BITS - f32_bits(binade));
        const float rounded = copysignf(e + s.rounder * binade - s.rounder * binade, expected[i]);
        const bool wrong = actual[i] != rounded;

        const float tolerated = s.per_binade * binade + ((atol ? atol[i] : s.atol) + s.rtol * e);
        const float least = tolerated * (1 - PS_RELATIVE_DOUBT) - PS_ABSOLUTE_DOUBT;
        const float most = tolerated * (1 + PS_RELATIVE_DOUBT) + PS_ABSOLUTE_DOUBT;
        const float by_error = difference != 0 ? difference / PS_MAX(least, 0) : 0;
        const float distance =
            fabsf(actual[i] - rounded) / PS_MIN(single_binade(a, s.min_binade), binade) * s.steps;
        const float used = s.ulps != 0                      ? PS_MIN(by_error * s.ulps, distance)
                           : (wrong | (difference <= most)) ? by_error
                                                            : 0;

        max_abs = PS_MAX(max_abs, f32_bits(difference));
        max_rel = PS_MAX(max_rel, e != 0 ? f32_bits(relative) : 0);
        max_binades = PS_MAX(max_binades, f32_bits(difference * per_binade));
        max_used = PS_MAX(max_used, f32_bits(used));
        high[0] = PS_MAX(high[0], f32_bits(a));
        below[0] = PS_MIN(below[0], f32_bits(a) - 1);
        high[1] = PS_MAX(high[1], f32_bits(e));
        below[1] = PS_MIN(below[1], f32_bits(e) - 1);
        misrounded += wrong;
        larger += wrong & (a > e);
        smaller += wrong & (a < e);
        became_zero += (a == 0) & (e != 0);
    }
    return (ps_estimate){{f32_from_bits(max_abs), f32_from_bits(max_rel),
                          f32_from_bits(max_binades), f32_from_bits(max_used), misrounded, larger,
                          smaller, became_zero},
                         {0, f32_from_bits(high[0]), f32_from_bits(below[0]), false},
                         {0, f32_from_bits(high[1]), f32_from_bits(below[1]), false}};
}
