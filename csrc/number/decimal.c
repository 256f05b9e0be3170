/* The C library does the long arithmetic. What it is given has no decimal point, and the one
 * that it writes is skipped, which keeps the locale out. */
#include "number/decimal.h"

#include "number/scalar.h"

#include <fenv.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

static const double POWERS[] = {1e0,  1e1,  1e2,  1e3,  1e4,  1e5,  1e6,  1e7,
                                1e8,  1e9,  1e10, 1e11, 1e12, 1e13, 1e14, 1e15,
                                1e16, 1e17, 1e18, 1e19, 1e20, 1e21, 1e22};

static int write_integer(char *text, bool negative, uint64_t magnitude) {
    char reversed[20];
    int n = 0, length = 0;
    do reversed[n++] = (char)('0' + magnitude % 10);
    while (magnitude /= 10);
    if (negative) text[length++] = '-';
    while (n) text[length++] = reversed[--n];
    text[length] = '\0';
    return length;
}

/* The C library may read the rounding direction from a register that ps_float_enter leaves alone,
 * as glibc does from the x87's. So each call that rounds stands between these two. */
typedef struct {
    bool changed;
    fenv_t environment;
} saved_direction;

static void set_direction(saved_direction *saved, int direction) {
    saved->changed = direction != FE_TONEAREST || fegetround() != FE_TONEAREST;
    if (saved->changed) fegetenv(&saved->environment), fesetround(direction);
}

static void restore_direction(const saved_direction *saved) {
    if (saved->changed) fesetenv(&saved->environment);
}

static double long_division(char *digits, int n, int exponent, int direction) {
    digits[n] = 'e';
    write_integer(digits + n + 1, exponent < 0, (uint64_t)abs(exponent));
    saved_direction saved;
    set_direction(&saved, direction);
    const double value = strtod(digits, NULL);
    restore_direction(&saved);
    return value;
}

static double nearest_double(char *digits, int n, int exponent) {
    if (n > 15 || abs(exponent) > 22) return long_division(digits, n, exponent, FE_TONEAREST);
    /* Both factors are exact, so the one operation is the only rounding. */
    int64_t integer = 0;
    for (int i = 0; i < n; i++) integer = integer * 10 + (digits[i] - '0');
    return exponent < 0 ? (double)integer / POWERS[-exponent] : (double)integer * POWERS[exponent];
}

static bool round_double(const ps_dtype *type, bool negative, double magnitude, uint64_t *bits) {
    ps_real value = ps_decode(PS_TYPE(FLOAT64), ps_load_bits(&magnitude, 3));
    value.negative = negative;
    return ps_encode(type, &value, PS_NEAREST_EVEN, false, 0, bits) &&
           value.category != PS_INFINITE;
}

bool ps_parse_decimal(const ps_dtype *type, bool negative, char *digits, int n, int exponent,
                      uint64_t *bits) {
    double magnitude = n ? nearest_double(digits, n, exponent) : 0;
    if (type->bits == 64 || !n) return round_double(type, negative, magnitude, bits);
    if (ps_round_ordinary(type, negative ? -magnitude : magnitude, bits)) return true;
    if (magnitude == 0) magnitude = 0x1p-1000; /* tiny, but not zero */

    /* Rounding again is harmless unless the double is a tie: a value with one bit more than the
     * type has there. Then the digits decide, by rounding to a double upward and downward. */
    ps_real value = ps_decode(PS_TYPE(FLOAT64), ps_load_bits(&magnitude, 3));
    int half_step = PS_MAX(value.exponent, ps_min_exponent(type)) - type->mantissa_bits - 1;
    if (value.category == PS_FINITE &&
        value.exponent - 63 + ps_trailing_zeros(value.significand) == half_step) {
        const double below = long_division(digits, n, exponent, FE_DOWNWARD);
        magnitude = below != magnitude ? below : long_division(digits, n, exponent, FE_UPWARD);
    }
    return round_double(type, negative, magnitude, bits);
}

typedef struct {
    char digits[48];
    int n, exponent; /* the value is digits * 10^exponent */
} decimal;

/* XLA reads by way of a double, so the digits must survive that too. */
static bool reads_back(const ps_dtype *type, uint64_t code, decimal d) {
    uint64_t direct, twice;
    if (!ps_parse_decimal(type, false, d.digits, d.n, d.exponent, &direct) || direct != code)
        return false;
    return type->bits == 64 ||
           (round_double(type, false, nearest_double(d.digits, d.n, d.exponent), &twice) &&
            twice == code);
}

/* The first `n` digits of `full`, plus one in the last place if `up`. */
static decimal cut(const decimal *full, int n, bool up) {
    decimal d = *full;
    d.n = n, d.exponent += full->n - n;
    if (!up) return d;
    while (d.n && d.digits[d.n - 1] == '9') d.n--, d.exponent++;
    if (d.n)
        d.digits[d.n - 1]++;
    else
        d.digits[d.n++] = '1';
    return d;
}

static decimal shortest(const ps_dtype *type, uint64_t code) {
    char text[64];
    saved_direction saved;
    set_direction(&saved, FE_TONEAREST);
    snprintf(text, sizeof text, "%.20e", ps_float_value(type, code));
    restore_direction(&saved);
    const char *e = strrchr(text, 'e');
    decimal full = {.digits = {text[0]}, .n = 21, .exponent = atoi(e + 1) - 20};
    memcpy(full.digits + 1, e - 20, 20);

    /* If some number of digits is enough, so is any greater number. */
    int low = 1, high = type->mantissa_bits * 3 / 10 + 3;
    decimal best = full;
    while (low <= high) {
        int n = (low + high) / 2;
        bool up = full.digits[n] >= '5';
        decimal near = cut(&full, n, up), far = cut(&full, n, !up);
        if (reads_back(type, code, near))
            best = near, high = n - 1;
        else if (reads_back(type, code, far))
            best = far, high = n - 1;
        else
            low = n + 1;
    }
    while (best.digits[best.n - 1] == '0') best.n--, best.exponent++;
    return best;
}

/* Plain from 1e-4 to below 1e16, as Python prints, and with an exponent elsewhere. */
static int write_decimal(char *text, const decimal *d) {
    int leading = d->exponent + d->n - 1, length = 0;
    bool plain = leading >= -4 && leading < 16;
    int point = plain ? leading + 1 : 1; /* the digits before the point */
    for (int i = PS_MIN(point - 1, 0); i < PS_MAX(d->n, point); i++) {
        if (i == point) text[length++] = '.';
        text[length++] = i >= 0 && i < d->n ? d->digits[i] : '0';
    }
    text[length] = '\0';
    return plain ? length : length + snprintf(text + length, 8, "e%+03d", leading % 1000);
}

int ps_format_real(char *text, const ps_dtype *type, uint64_t bits) {
    ps_real value = ps_decode(type, bits);
    if (value.is_integer)
        return write_integer(text, value.negative, value.negative ? -value.wrapped : value.wrapped);
    int length = value.negative && value.category != PS_NAN;
    text[0] = '-';
    if (value.category != PS_FINITE) {
        strcpy(text + length, value.category == PS_ZERO  ? "0"
                              : value.category == PS_NAN ? "nan"
                                                         : "inf");
        return (int)strlen(text);
    }
    decimal d = shortest(type, bits & ps_value_mask(type) & ~ps_sign_bit(type));
    return length + write_decimal(text + length, &d);
}

ps_label ps_element_label(const ps_dtype *type, const char *element) {
    /* Short digits can mislead for a narrow float: bfloat16's 65536 would show as 65500. */
    const ps_dtype *shown =
        ps_is_float(type->part) && type->part->bits < 32 ? PS_TYPE(FLOAT32) : type->part;
    char parts[2][PS_FORMAT_BYTES];
    ps_float_state saved = ps_float_enter();
    for (int i = 0; i <= ps_is_complex(type); i++) {
        uint64_t bits = 0;
        ps_cast_element(shown, &bits, type->part, element + i * type->part->itemsize, PS_PLAIN_CAST,
                        0);
        int length = ps_format_real(parts[i], shown, bits);
        if (ps_is_float(type) && (int)strspn(parts[i], "-0123456789") == length)
            strcat(parts[i], ".0");
    }
    ps_float_leave(saved);
    ps_label label;
    if (ps_is_complex(type))
        snprintf(label.text, sizeof label.text, "(%s%s%sj)", parts[0],
                 parts[1][0] == '-' ? "" : "+", parts[1]);
    else
        strcpy(label.text, parts[0]);
    return label;
}
