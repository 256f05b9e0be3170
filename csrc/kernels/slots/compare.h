/* The slots of the kernels that compare two tensors, or describe one. kernels.h includes this.
 *
 * Most work on blocks of float64. A block's length is a multiple of PS_COMPARE_GROUP and at most
 * PS_COMPARE_BLOCK. But for `extent`, they take only ordinary values: zeros, and magnitudes between
 * PS_ORDINARY_MIN and PS_ORDINARY_MAX, whose differences and products stay normal. */

enum { PS_COMPARE_GROUP = 16, PS_COMPARE_BLOCK = 512 };
#define PS_ORDINARY_MIN 0x1p-400
#define PS_ORDINARY_MAX 0x1p400

#define PS_F32_EXPONENT_MASK (UINT32_C(0xff) << 23)
#define PS_F64_EXPONENT_MASK (UINT64_C(0x7ff) << 52)
/* Less the bits of a normal power of two, this gives the bits of its reciprocal. */
#define PS_F32_RECIPROCAL_BITS (UINT32_C(254) << 23)
#define PS_F64_RECIPROCAL_BITS (UINT64_C(2046) << 52)
/* Adding this many units to a value within 2^51 units leaves a count of units in the low bits. */
#define PS_SPLITTING_UNITS 0x1.8p52

PS_INLINE bool ps_is_compare_block(size_t n) {
    return n % PS_COMPARE_GROUP == 0 && n <= PS_COMPARE_BLOCK;
}

/* Of the values that are not NaN. With a NaN, `below_least` means nothing. */
typedef struct {
    double low, high;   /* a zero is positive */
    double below_least; /* the float64 just below the smallest magnitude but zero, or infinity */
    bool has_nan;
} ps_extent;

/* A working format and tolerances, for values within the format's range.
 *
 * A value's binade is the power of two at or below its magnitude, kept within two limits, and it
 * has `steps` steps. So an integer format is one whose only binade is 1, with one step. */
typedef struct {
    double min_binade, max_binade, steps;
    double skipped; /* the steps below the lowest binade that a format without subnormals lacks */
    /* Adding this to a count of steps, and taking it off again, rounds to nearest even. It is 2^52,
     * or 0 for a format in which every count is whole already. */
    double rounder;
    bool nearest_even;
    double round_up[2]; /* otherwise a larger fraction than this rounds up; by the sign bit */
    bool whole_only;    /* a fraction is not rounded, and lies at an infinite distance */
    double ulps, ulp_error, atol, rtol;
} ps_judging;

/* The same in float32, for a signed format with subnormals, and rounding to nearest.
 *
 * Once one of two values is rounded, they are within `ulps` steps if they were less than `reach`
 * times the smaller one's binade apart, and they are not if it was more than `reach` times the
 * larger one's. Magnitudes above `highest` are out of range, which keeps the products finite. */
typedef struct {
    float min_binade, highest;
    float reach, per_binade; /* ulps + 1/2 and ulp_error, over the steps of a binade */
    float atol, rtol;
    float ulps, steps, rounder; /* as in ps_judging, but the last is over the steps */
} ps_screening;

/* More than float32's roundings can change a bound or an error by, relatively and absolutely. */
#define PS_RELATIVE_DOUBT 0x1p-21f
#define PS_ABSOLUTE_DOUBT 0x1p-126f

/* A pair is misrounded if the actual value is not the expected one, correctly rounded. */
typedef struct {
    double max_abs, max_rel, max_ulp_error, max_used;
    uint64_t misrounded, larger, smaller; /* the last two compare the magnitudes of those */
    uint64_t became_zero;
} ps_measures;

/* The counts are exact. The maxima are within PS_RELATIVE_DOUBT, and `max_ulp_error` is in binades
 * and not steps. `max_used` is no less than the true one, times the larger of `ulps` and 1. The
 * extents are of the magnitudes, with a `low` of zero, and their `below_least` is the float32 just
 * below. */
typedef struct {
    ps_measures measures;
    ps_extent actual, expected;
} ps_estimate;

/* How much of its allowance a pair uses: its error over what the tolerances allow, or its distance
 * over `ulps` if that is less. With `ulps` of 0, a distance of 0 counts only where the error would
 * fail. A distance of NaN allows nothing. */
PS_INLINE double ps_tolerance_used(double error, double allowed, double distance, double ulps) {
    if (distance != distance) return __builtin_inf();
    const double by_error = error != 0 ? error / allowed : 0;
    if (ulps == 0) return distance == 0 && by_error > 1 ? 0 : by_error;
    return PS_MIN(distance / ulps, by_error);
}

/* What the kernels find of each pair of a block. */
typedef struct {
    double errors[PS_COMPARE_BLOCK];    /* in ulps, and negated for a mismatch */
    double distances[PS_COMPARE_BLOCK]; /* NaN where the format does not hold the actual value */
    double used[PS_COMPARE_BLOCK];      /* as ps_tolerance_used gives */
} ps_judgments;

/* Counts the mismatches. `atol`, unless it is NULL, stands in for the rule's. */
typedef size_t ps_judge_kernel(ps_judgments *restrict found, const double *actual,
                               const double *expected, const double *atol, size_t n,
                               const ps_judging *rule, bool stores_used);

typedef struct {
    ps_extent (*extent)(const double *x, size_t n);
    ps_judge_kernel *judge;
    /* Needs `ulps` of 0, `nearest_even`, and actual values that the format holds. Its distances are
     * just 0 or 1, and are stored only with `used`. */
    ps_judge_kernel *judge_plainly;
    /* Also stores the magnitudes of the differences. No error of up to `forgiven` ulps counts as
     * misrounded. */
    ps_measures (*measure)(double *restrict differences, const double *actual,
                           const double *expected, const ps_judgments *found, size_t n,
                           double forgiven);
    /* Splits each term x * y, or x alone if `y` is NULL, into whole numbers of one or two units,
     * and sums those. The units are powers of two: the terms are within 2^50 of the first, which is
     * 2^51 of the second. With two, what is left goes to `rest`, which may be NULL or `x`. */
    void (*split_sum)(int64_t sums[2], double *rest, const double *x, const double *y, size_t n,
                      const double units[2], int n_units);

    /* The last two take float32, at any alignment, and so twice as many values at a time. */

    /* Counts the mismatches, or returns -1 if a pair is out of range or too close to call.
     * `atol`, unless it is NULL, stands in for the rule's. */
    ptrdiff_t (*count_surely)(const void *actual, const void *expected, const void *atol, size_t n,
                              const ps_screening *rule);
    /* It means nothing if a pair is out of range, or an atol is negative or NaN. */
    ps_estimate (*estimate)(const void *actual, const void *expected, const void *atol, size_t n,
                            const ps_screening *rule);
} ps_compare_kernels;
