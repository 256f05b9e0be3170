#include "number/format.h"

#include <inttypes.h>
#include <stdio.h>

const char *const ps_specials_names[] = {
    [PS_SPECIALS_FINITE] = "finite", [PS_SPECIALS_IEEE] = "ieee",   [PS_SPECIALS_FN] = "fn",
    [PS_SPECIALS_FNUZ] = "fnuz",     [PS_SPECIALS_P3109] = "p3109", NULL,
};

const ps_float_format ps_tf32 = {19, 10, 127, PS_SPECIALS_IEEE, false};
static const ps_float_format binary64 = {64, 52, 1023, PS_SPECIALS_IEEE, false};

int ps_format_usual_bias(const ps_float_format *f) {
    return (1 << (ps_format_exponent_bits(f) - 1)) - 1 + ps_format_has_one_zero(f);
}

ps_status ps_format_init(ps_float_format *f, int64_t exponent_bits, int64_t mantissa_bits,
                         const int64_t *bias, ps_specials specials, bool flushes) {
    if (exponent_bits < 1 || exponent_bits > 11)
        return ps_fail(PS_VALUE_ERROR, "exponent_bits must be from 1 to 11, not %" PRId64,
                       exponent_bits);
    if (mantissa_bits < 0 || mantissa_bits > 52)
        return ps_fail(PS_VALUE_ERROR, "mantissa_bits must be from 0 to 52, not %" PRId64,
                       mantissa_bits);
    if (bias && (*bias < INT16_MIN || *bias > INT16_MAX))
        return ps_fail(PS_VALUE_ERROR, "a bias of %" PRId64 " leaves the range of float64", *bias);
    *f = (ps_float_format){(int)(1 + exponent_bits + mantissa_bits), (int)mantissa_bits, 0,
                           specials, flushes};
    f->bias = bias ? (int)*bias : ps_format_usual_bias(f);
    if (ps_format_max_code(f) < ps_format_min_code(f))
        return ps_fail(PS_VALUE_ERROR, "the format %s has no finite value but zero",
                       ps_format_name(f).text);
    if (ps_format_covers(&binary64, f)) return PS_OK;
    return ps_fail(PS_VALUE_ERROR,
                   "the format %s is wider than float64: with a bias of %d, its bits run from "
                   "2**%d to 2**%d, and float64's from 2**-1074 to 2**1023",
                   ps_format_name(f).text, f->bias, ps_format_min_exponent(f) - f->mantissa_bits,
                   ps_format_max_exponent(f));
}

ps_label ps_format_name(const ps_float_format *f) {
    if (ps_format_equals(f, &ps_tf32)) return (ps_label){"tf32"};
    const bool is_ieee = f->specials == PS_SPECIALS_IEEE;
    char bias[16] = "";
    if (f->bias != ps_format_usual_bias(f)) snprintf(bias, sizeof bias, "_bias%d", f->bias);
    ps_label name;
    snprintf(name.text, sizeof name.text, "e%dm%d%s%s%s%s", ps_format_exponent_bits(f),
             f->mantissa_bits, is_ieee ? "" : "_", is_ieee ? "" : ps_specials_names[f->specials],
             bias, f->flushes ? "_ftz" : "");
    return name;
}
