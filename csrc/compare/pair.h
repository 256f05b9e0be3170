/* The judgment of one pair of elements, of any dtypes and values. It defines what the kernels must
 * give for ordinary values, and takes all the others itself. */
#ifndef PS_PAIR_H
#define PS_PAIR_H

#include "number/scalar.h"

/* When an actual element matches an expected one. */
typedef struct {
    /* The working format, which is real; it is the format of each part if `is_complex`. */
    const ps_dtype *format;
    bool is_complex;
    ps_cast cast; /* rounds the expected value */
    uint64_t ulps;
    double ulp_error, atol, rtol; /* finite and not negative */
    bool equal_nan, signed_zeros;
} ps_rule;

/* Why a pair does not match. No number of `ulps` mends any but the first, and only that and a
 * fraction yield to other tolerances. */
typedef enum {
    PS_BY_DISTANCE,
    PS_FRACTION,        /* is expected of an integer format, and no rounding is given */
    PS_ZERO_SIGN,       /* differs, and signed_zeros is set */
    PS_NOT_FINITE,      /* a NaN or an infinity does not match */
    PS_UNHELD_ACTUAL,   /* the format lacks the actual value */
    PS_UNHELD_EXPECTED, /* the expected value is out of range, and overflow is PS_RAISE */
    PS_LOST_IMAGINARY,  /* it has an imaginary part that the format lacks, likewise */
    PS_BAD_ATOL,        /* this element's atol is negative or NaN */
    PS_REASONS,
} ps_reason;

/* Complex numbers are as far apart as their more distant parts. */
typedef struct {
    double actual[2], expected[2]; /* the parts, to nearest */
    bool mismatch;
    ps_reason reason;
    uint64_t distance; /* where there is no other reason */
    bool finite;       /* all four parts are */
    /* The rest is for a finite pair. */
    double absolute, ulp_error; /* the error */
    double magnitude;           /* of the expected value */
    double slack;               /* the absolute error that atol and rtol allow */
} ps_pair;

/* What a pair adds to the figures and the report, beyond that. */
typedef struct {
    double difference[2]; /* of each part, times 2^-scale so that it is finite */
    int scale;
    double used;          /* as ps_tolerance_used gives */
    bool misrounded;      /* as in ps_measures */
    int growth;           /* the sign of abs(actual) - abs(expected) */
    bool nonfinite;       /* a part differs and holds a NaN or an infinity */
    uint64_t codes[2][2]; /* the actual and the rounded expected parts, in the format */
} ps_pair_details;

/* `atol` stands in for the rule's. `index` is the pair's, for stochastic rounding.
 * Call it between ps_float_enter and ps_float_leave. */
void ps_judge_pair(const ps_rule *rule, const ps_number *actual, const ps_number *expected,
                   double atol, uint64_t index, ps_pair *pair, ps_pair_details *details);

/* The magnitude of a finite complex number, or the largest float64 if it is beyond that. Unlike
 * hypot, it is the same with every C library. */
double ps_modulus(double real, double imaginary);

/* Whether the rule refuses to round a fraction. */
PS_INLINE bool ps_rule_is_whole_only(const ps_rule *rule) {
    return !ps_is_float(rule->format) && rule->cast.rounding == PS_NATURAL_ROUNDING &&
           (rule->format->kind != 'b' || rule->cast.overflow == PS_RAISE);
}

/* Under such a rule, the nearest integer still does not count as misrounded. */
PS_INLINE double ps_forgiven_ulps(const ps_rule *rule) {
    return ps_rule_is_whole_only(rule) ? 0.5 : 0;
}

/* The largest and the smallest finite value of a real dtype, to nearest. */
double ps_highest_value(const ps_dtype *type);
double ps_lowest_value(const ps_dtype *type);

#endif
