/* The arithmetic is done here, in integers, since C libraries differ in how strtod and printf
 * treat long numbers, rounding directions and locales. */
#include "number/decimal.h"

#include "number/natural.h"
#include "number/scalar.h"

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

/* log2(10^exponent) and log10(2^exponent), each less than 1 away. */
static int bits_in(int exponent) { return (int)(exponent * 3.321928094887362); }
static int digits_in(int exponent) { return (int)(exponent * 0.301029995663981); }

/* ---- Reading ---- */

/* No double but zero lies outside 10^-this to 10^this. */
enum { BEYOND_DOUBLES = 330 };

/* digits * 10^exponent to 60 bits or more, and a sticky one. Any dtype can round that. */
static ps_real real_of(bool negative, const char *digits, int n, int exponent) {
    if (!n) return ps_real_from(negative, 0, 0);
    if (abs(n + exponent) > BEYOND_DOUBLES)
        return ps_real_from(negative, 1,
                            bits_in(n + exponent > 0 ? BEYOND_DOUBLES : -BEYOND_DOUBLES));
    ps_natural x;
    ps_natural_set(&x, 0);
    for (int i = 0; i < n; i++) ps_natural_multiply_add(&x, 10, (uint32_t)(digits[i] - '0'));
    const int shift = 61 - ps_natural_bits(&x) - bits_in(exponent);
    const bool inexact = ps_natural_scale(&x, exponent + shift, exponent);
    PS_ASSERT(x.n == 2 && ps_natural_bits(&x) >= 60);
    return ps_real_from(negative, (uint64_t)x.limbs[1] << 32 | x.limbs[0] | inexact, -shift);
}

static bool round_real(const ps_dtype *type, ps_real value, uint64_t *bits) {
    return ps_encode(type, &value, PS_NEAREST_EVEN, false, 0, bits) &&
           value.category != PS_INFINITE;
}

static bool is_short(int n, int exponent) { return n <= 15 && abs(exponent) <= 22; }

/* Both factors are exact, so the one operation is the only rounding. */
static double short_to_double(const char *digits, int n, int exponent) {
    int64_t integer = 0;
    for (int i = 0; i < n; i++) integer = integer * 10 + (digits[i] - '0');
    return exponent < 0 ? (double)integer / POWERS[-exponent] : (double)integer * POWERS[exponent];
}

bool ps_parse_decimal(const ps_dtype *type, bool negative, const char *digits, int n, int exponent,
                      uint64_t *bits) {
    PS_ASSERT(n <= PS_MAX_DIGITS + 1);
    if (is_short(n, exponent)) {
        const double magnitude = short_to_double(digits, n, exponent);
        const double value = negative ? -magnitude : magnitude;
        if (type->bits == 64) {
            *bits = ps_load_bits(&value, 3);
            return true;
        }
        /* Rounding again is harmless unless the double is a tie, which this leaves alone. */
        if (ps_round_ordinary(type, value, bits)) return true;
    }
    return round_real(type, real_of(negative, digits, n, exponent), bits);
}

/* ---- Writing ---- */

typedef struct {
    char digits[PS_FORMAT_BYTES];
    int n, exponent; /* the value is digits * 10^exponent */
} decimal;

/* XLA reads by way of a double, so the digits must survive that too. */
static bool reads_back(const ps_dtype *type, uint64_t code, decimal d) {
    uint64_t direct, wide, twice;
    if (!ps_parse_decimal(type, false, d.digits, d.n, d.exponent, &direct) || direct != code)
        return false;
    if (type->bits == 64) return true;
    ps_parse_decimal(PS_TYPE(FLOAT64), false, d.digits, d.n, d.exponent, &wide);
    if (!ps_round_ordinary(type, ps_float_value(PS_TYPE(FLOAT64), wide), &twice) &&
        !round_real(type, ps_decode(PS_TYPE(FLOAT64), wide), &twice))
        return false;
    return twice == code;
}

/* The first `n` digits of `full`, plus one in the last place if `up`. */
static decimal cut(const decimal *full, int n, bool up) {
    decimal d = *full;
    d.n = n;
    d.exponent += full->n - n;
    if (!up) return d;
    while (d.n && d.digits[d.n - 1] == '9') {
        d.n--;
        d.exponent++;
    }
    if (d.n)
        d.digits[d.n - 1]++;
    else
        d.digits[d.n++] = '1';
    return d;
}

/* The first 21 to 23 digits of a finite value that is not zero. */
static decimal leading_digits(ps_real value) {
    enum { GROUP = 1000000000, GROUP_DIGITS = 9, ROOM = 3 * GROUP_DIGITS };
    decimal d = {.exponent = digits_in(value.exponent) - 21};
    ps_natural x;
    ps_natural_set(&x, value.significand);
    ps_natural_scale(&x, value.exponent - 63 - d.exponent, -d.exponent);
    char text[ROOM];
    for (int end = ROOM; end > 0; end -= GROUP_DIGITS) {
        uint32_t group = ps_natural_divide(&x, GROUP);
        for (int i = 1; i <= GROUP_DIGITS; i++, group /= 10)
            text[end - i] = (char)('0' + group % 10);
    }
    for (d.n = ROOM; text[ROOM - d.n] == '0';) d.n--;
    memcpy(d.digits, text + ROOM - d.n, (size_t)d.n);
    return d;
}

static decimal shortest(const ps_dtype *type, uint64_t code) {
    const decimal full = leading_digits(ps_decode(type, code));

    /* If some number of digits is enough, so is any greater number. */
    int low = 1, high = type->mantissa_bits * 3 / 10 + 3;
    decimal best = full;
    while (low <= high) {
        int n = (low + high) / 2;
        bool up = full.digits[n] >= '5';
        decimal near = cut(&full, n, up), far = cut(&full, n, !up);
        if (reads_back(type, code, near)) {
            best = near;
            high = n - 1;
        } else if (reads_back(type, code, far)) {
            best = far;
            high = n - 1;
        } else
            low = n + 1;
    }
    while (best.digits[best.n - 1] == '0') {
        best.n--;
        best.exponent++;
    }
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
