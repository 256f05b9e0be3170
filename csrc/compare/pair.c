#include "compare/pair.h"

#include "kernels/kernels.h"

#include <float.h>
#include <math.h>

__extension__ typedef __int128 wide_integer;

/* These two take no negative number. A plain cast would call a library that clang-cl lacks. */
static double double_of(wide_integer x) {
    if (!(x >> 64)) return (double)(uint64_t)x;
    const int shift = 64 - ps_leading_zeros((uint64_t)(x >> 64));
    const uint64_t top = (uint64_t)(x >> shift), sticky = (wide_integer)top << shift != x;
    return ldexp((double)(top | sticky), shift);
}

static wide_integer whole_of(double x) {
    const uint64_t high = (uint64_t)(x * 0x1p-64);
    return (wide_integer)high << 64 | (uint64_t)(x - (double)high * 0x1p64);
}

double ps_modulus(double real, double imaginary) {
    const double larger = PS_MAX(fabs(real), fabs(imaginary));
    if (real == 0 || imaginary == 0) return larger;
    const double scale = larger > PS_ORDINARY_MAX   ? 0x1p-600
                         : larger < PS_ORDINARY_MIN ? 0x1p600
                                                    : 1;
    real *= scale;
    imaginary *= scale;
    const double modulus = sqrt(real * real + imaginary * imaginary) / scale;
    return PS_MIN(modulus, DBL_MAX);
}

double ps_highest_value(const ps_dtype *type) {
    return ps_is_float(type) ? ps_float_value(type, ps_max_code(type)) : (double)ps_max_code(type);
}

double ps_lowest_value(const ps_dtype *type) {
    if (!ps_is_float(type)) return 0 - (double)ps_sign_bit(type);
    return ps_sign_bit(type) ? -ps_highest_value(type) : ps_float_value(type, 0);
}

/* ---- Exact values ---- */

static bool is_finite(const ps_real *x) { return x->category <= PS_FINITE; }

static bool same_value(const ps_real *x, const ps_real *y) {
    if (x->category != y->category) return false;
    if (x->category == PS_ZERO || x->category == PS_NAN) return true;
    return x->negative == y->negative &&
           (x->category == PS_INFINITE ||
            (x->exponent == y->exponent && x->significand == y->significand));
}

/* The sign of abs(x) - abs(y), for finite values. */
static int compare_magnitudes(const ps_real *x, const ps_real *y) {
    if (x->category != y->category || x->category == PS_ZERO)
        return (int)x->category - (int)y->category;
    if (x->exponent != y->exponent) return x->exponent > y->exponent ? 1 : -1;
    return (x->significand > y->significand) - (x->significand < y->significand);
}

static double nearest_double(const ps_real *x) {
    const double magnitude = x->category == PS_FINITE
                                 ? ldexp((double)x->significand, x->exponent - 63)
                             : x->category == PS_ZERO     ? 0
                             : x->category == PS_INFINITE ? INFINITY
                                                          : NAN;
    return x->negative ? -magnitude : magnitude;
}

static bool is_fraction(const ps_real *x) {
    if (x->category != PS_FINITE || x->exponent >= 63) return false;
    return x->exponent < 0 || x->significand << (x->exponent + 1);
}

/* Gives a finite value as an integer, if it is whole and small enough to subtract. */
static bool as_whole(const ps_real *x, wide_integer *whole) {
    *whole = 0;
    if (x->category == PS_ZERO) return true;
    if (is_fraction(x) || x->exponent > 120) return false;
    const wide_integer significand = x->significand;
    *whole =
        x->exponent < 63 ? significand >> (63 - x->exponent) : significand << (x->exponent - 63);
    if (x->negative) *whole = -*whole;
    return true;
}

/* ---- The working format ---- */

/* Counts the format's values from zero to a finite one. */
static wide_integer rank_of(const ps_dtype *format, uint64_t bits) {
    const bool negative = bits & ps_sign_bit(format);
    wide_integer code = bits & ~ps_sign_bit(format);
    if (!ps_is_float(format)) return code - (negative ? ps_sign_bit(format) : 0);
    if (code && format->flushes) code -= ps_format_min_code(&format->float_format) - 1;
    return negative ? -code : code;
}

/* The exponent of the format's spacing at a finite value. */
static int gap_exponent(const ps_dtype *format, const ps_real *x) {
    if (!ps_is_float(format)) return 0;
    const int lowest = ps_min_exponent(format), highest = ps_max_exponent(format);
    const int exponent = x->category == PS_ZERO ? lowest : PS_MIN(x->exponent, highest);
    return PS_MAX(exponent, lowest) - format->mantissa_bits;
}

/* The dtype that says which values the format holds. Any number casts to bool, but only 0 and 1 are
 * among its values. */
static const ps_dtype *holder_of(const ps_dtype *format) {
    return format->kind == 'b' ? PS_TYPE(UINT1) : format;
}

static bool holds(const ps_dtype *format, const ps_real *x, uint64_t *bits) {
    ps_encode(holder_of(format), x, PS_TOWARD_ZERO, false, 0, bits);
    const ps_real stored = ps_decode(holder_of(format), *bits);
    return same_value(&stored, x);
}

/* Rounds each part of the expected value. Returns what stands in the way of any match. */
static ps_reason round_expected(const ps_rule *rule, const ps_number *expected, uint64_t index,
                                uint64_t codes[2]) {
    const bool raises = rule->cast.overflow == PS_RAISE;
    const ps_dtype *format = raises ? holder_of(rule->format) : rule->format;
    const ps_number real = {.real = expected->real}, imaginary = {.real = expected->imaginary};
    ps_fit fit =
        ps_write_number(format, &codes[0], rule->is_complex ? &real : expected, &rule->cast, index);
    if (rule->is_complex && ps_write_number(format, &codes[1], &imaginary, &rule->cast, ~index))
        fit = PS_OUT_OF_RANGE;
    if (!raises || !fit) return PS_BY_DISTANCE;
    return fit == PS_IMAGINARY ? PS_LOST_IMAGINARY : PS_UNHELD_EXPECTED;
}

/* Finds the distance from one actual part to the rounded expected one, unless it returns why there
 * is none. */
static ps_reason find_distance(const ps_rule *rule, const ps_real *actual, const ps_real *expected,
                               uint64_t *actual_code, uint64_t expected_code, uint64_t *distance) {
    const ps_dtype *format = rule->format;
    const ps_real rounded = ps_decode(format, expected_code);
    *distance = 0;
    if (!holds(format, actual, actual_code)) return PS_UNHELD_ACTUAL;
    if (!rule->equal_nan && expected->category == PS_NAN) return PS_NOT_FINITE;
    if (!is_finite(actual) || !is_finite(&rounded)) {
        const bool matches =
            same_value(actual, &rounded) && (rule->equal_nan || actual->category != PS_NAN);
        return matches ? PS_BY_DISTANCE : PS_NOT_FINITE;
    }
    if (rule->signed_zeros && actual->category == PS_ZERO && rounded.category == PS_ZERO &&
        *actual_code != expected_code)
        return PS_ZERO_SIGN;
    /* A fraction just past an end of the range has only one neighbour, and becomes that. */
    if (ps_rule_is_whole_only(rule) && is_fraction(expected) &&
        nearest_double(expected) > ps_lowest_value(format) &&
        nearest_double(expected) < ps_highest_value(format))
        return PS_FRACTION;
    const wide_integer steps = rank_of(format, *actual_code) - rank_of(format, expected_code);
    *distance = (uint64_t)(steps < 0 ? -steps : steps);
    return PS_BY_DISTANCE;
}

/* ---- The errors ---- */

/* x * 2^exponent, rounded down where that is subnormal. */
static double scaled_down(double x, int exponent) {
    const double scaled = ldexp(x, exponent);
    return scaled < DBL_MIN && ldexp(scaled, -exponent) > x ? nextafter(scaled, 0) : scaled;
}

/* Adds one finite part's error to the pair's, and returns it over what the tolerances allow. */
static double measure_part(const ps_rule *rule, const ps_real *actual, const ps_real *expected,
                           int k, double atol, ps_pair *pair, ps_pair_details *details) {
    const double shrink = details->scale ? 0.5 : 1;
    const int gap = gap_exponent(rule->format, expected);
    const double magnitude = pair->finite ? pair->magnitude : fabs(pair->expected[k]);
    const double slack = atol * shrink + rule->rtol * (magnitude * shrink);
    const double allowed = scaled_down(rule->ulp_error, gap - details->scale) + slack;
    double difference = fabs(pair->actual[k] * shrink - pair->expected[k] * shrink);
    bool within = difference <= allowed;

    /* float64 cannot hold every 64-bit integer, nor every difference of two. */
    wide_integer a, e;
    if ((actual->is_integer || expected->is_integer) && as_whole(actual, &a) &&
        as_whole(expected, &e)) {
        const wide_integer exact = a > e ? a - e : e - a;
        difference = double_of(exact) * shrink;
        within = allowed >= 0x1p122 || (allowed >= 0 && exact <= whole_of(allowed / shrink));
    }
    const double absolute = difference / shrink, error = ldexp(difference, details->scale - gap);
    details->difference[k] = difference;
    pair->absolute = PS_MAX(pair->absolute, absolute);
    pair->ulp_error = PS_MAX(pair->ulp_error, error);
    /* The verdict needs a subnormal allowance rounded down. The ratio takes it as the kernels do.
     */
    const double nearest = ldexp(rule->ulp_error, gap - details->scale) + slack;
    const double used = difference != 0 ? difference / nearest : 0;
    return within ? fmin(used, 1) : fmax(used, 1 + DBL_EPSILON);
}

void ps_judge_pair(const ps_rule *rule, const ps_number *actual, const ps_number *expected,
                   double atol, uint64_t index, ps_pair *pair, ps_pair_details *details) {
    const ps_real *a[2] = {&actual->real, &actual->imaginary};
    const ps_real *e[2] = {&expected->real, &expected->imaginary};
    const int n_parts = actual->is_complex || expected->is_complex ? 2 : 1;
    *pair = (ps_pair){.finite = true};
    *details = (ps_pair_details){0};
    for (int k = 0; k < n_parts; k++) {
        const bool finite = is_finite(a[k]) && is_finite(e[k]);
        pair->actual[k] = nearest_double(a[k]);
        pair->expected[k] = nearest_double(e[k]);
        pair->finite &= finite;
        details->nonfinite |= !finite && !same_value(a[k], e[k]);
        details->scale |= finite && isinf(pair->actual[k] - pair->expected[k]);
    }
    if (pair->finite) {
        const double size = ps_modulus(pair->actual[0], pair->actual[1]);
        pair->magnitude = ps_modulus(pair->expected[0], pair->expected[1]);
        pair->slack = atol + rule->rtol * pair->magnitude;
        details->growth = n_parts == 1 ? compare_magnitudes(a[0], e[0])
                                       : (size > pair->magnitude) - (size < pair->magnitude);
    }

    pair->reason = round_expected(rule, expected, index, details->codes[1]);
    /* An atol that is worked out from the data is NaN where the data is. */
    if (atol < 0 || (isnan(atol) && pair->finite)) pair->reason = PS_BAD_ATOL;
    for (int k = 0; k < n_parts; k++) {
        const double by_error = is_finite(a[k]) && is_finite(e[k])
                                    ? measure_part(rule, a[k], e[k], k, atol, pair, details)
                                    : INFINITY;
        if (k && !rule->is_complex) break;
        uint64_t distance;
        const ps_reason reason =
            find_distance(rule, a[k], e[k], &details->codes[0][k], details->codes[1][k], &distance);
        pair->reason = PS_MAX(pair->reason, reason);
        pair->distance = PS_MAX(pair->distance, distance);
        const bool mismatch = by_error > 1 && (reason || distance > rule->ulps);
        const double steps = reason ? INFINITY : (double)distance;
        const double used = ps_tolerance_used(by_error, 1, steps, (double)rule->ulps);
        details->used = fmax(details->used, mismatch ? fmax(used, 1 + DBL_EPSILON) : used);
        pair->mismatch |= mismatch;
    }
    details->misrounded =
        (pair->reason || pair->distance) && pair->ulp_error > ps_forgiven_ulps(rule);
    if (pair->reason > PS_FRACTION) {
        pair->mismatch = true;
        details->used = INFINITY;
    }
}
