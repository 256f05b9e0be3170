#include "xla/scanner.h"

#include "number/decimal.h"

#include <stdarg.h>
#include <stdio.h>

enum { MAX_QUOTED = 40, MAX_EXPONENT = 100000 };

/* <ctype.h> follows the locale. */
static bool is_digit(int c) { return c >= '0' && c <= '9'; }
static int lower(int c) { return c >= 'A' && c <= 'Z' ? c + ('a' - 'A') : c; }

static bool in_word(int c) {
    return is_digit(c) || (lower(c) >= 'a' && lower(c) <= 'z') || c == '_' || c == '.' ||
           c == '-' || c == '+' || c == '%';
}

static bool starts(const ps_scanner *s, const char *text) {
    size_t n = strlen(text);
    return (size_t)(s->end - s->at) >= n && memcmp(s->at, text, n) == 0;
}

ps_status ps_syntax_error(const ps_scanner *s, const char *format, ...) {
    size_t line = 1, column = 1;
    for (const char *c = s->begin; c < s->at; c++) {
        if (*c == '\n' || (*c == '\r' && (c + 1 == s->end || c[1] != '\n')))
            line++, column = 1;
        else
            column += (*c & 0xc0) != 0x80;
    }
    char cause[400];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(cause, sizeof cause, format, arguments);
    va_end(arguments);
    return ps_fail(PS_VALUE_ERROR, "line %zu, column %zu: %s", line, column, cause);
}

ps_status ps_expected(const ps_scanner *position, const char *what) {
    ps_scanner s = *position;
    int c = ps_peek(&s);
    if (c < 0) return ps_syntax_error(&s, "expected %s, but the text ends", what);
    if (c < ' ' || c > '~') return ps_syntax_error(&s, "expected %s, found byte 0x%02x", what, c);
    size_t length = ps_word_length(&s);
    return ps_syntax_error(&s, "expected %s, found '%.*s'", what,
                           (int)PS_MIN(PS_MAX(length, 1), MAX_QUOTED), s.at);
}

void ps_skip_blanks(ps_scanner *s) {
    while (s->at < s->end) {
        if (*s->at == ' ' || (*s->at >= '\t' && *s->at <= '\r')) {
            s->at++;
        } else if (starts(s, "\xc2\xa0")) { /* the no-break space of text from a web page */
            s->at += 2;
        } else if (starts(s, "//")) {
            while (s->at < s->end && *s->at != '\n' && *s->at != '\r') s->at++;
        } else if (starts(s, "/*")) {
            ps_scanner after = {s->begin, s->at + 2, s->end};
            while (after.at < after.end && !starts(&after, "*/")) after.at++;
            if (after.at == after.end) return;
            s->at = after.at + 2;
        } else {
            return;
        }
    }
}

size_t ps_word_length(ps_scanner *s) {
    ps_peek(s);
    const char *c = s->at;
    while (c < s->end && in_word(*c)) c++;
    return (size_t)(c - s->at);
}

static bool spells(const char *text, const char *end, const char *word) {
    while (text < end && *word && lower(*text) == *word) text++, word++;
    return text == end && !*word;
}

bool ps_take_word(ps_scanner *s, const char *word) {
    size_t length = ps_word_length(s);
    if (!spells(s->at, s->at + length, word)) return false;
    s->at += length;
    return true;
}

/* Reads the digits that fill [c, end). A number past 64 bits sets `*huge`. */
static bool read_unsigned(const char *c, const char *end, uint64_t *value, bool *huge) {
    *value = 0, *huge = false;
    if (c == end) return false;
    for (; c < end; c++) {
        if (!is_digit(*c)) return false;
        unsigned digit = (unsigned)(*c - '0');
        *huge |= *value > UINT64_MAX / 10 || *value * 10 > UINT64_MAX - digit;
        *value = *value * 10 + digit;
    }
    return true;
}

bool ps_take_count(ps_scanner *s, ptrdiff_t *count) {
    size_t length = ps_word_length(s);
    uint64_t value;
    bool huge;
    if (!read_unsigned(s->at, s->at + length, &value, &huge) || huge || value > PTRDIFF_MAX)
        return false;
    s->at += length, *count = (ptrdiff_t)value;
    return true;
}

typedef enum { READ, MALFORMED, OUT_OF_RANGE } verdict;

static verdict read_integer(const ps_dtype *type, bool negative, const char *c, const char *end,
                            uint64_t *bits) {
    uint64_t magnitude;
    bool huge;
    if (!read_unsigned(c, end, &magnitude, &huge)) return MALFORMED;
    if (type->kind == 'b') return *bits = magnitude || huge, READ;
    *bits = (negative ? -magnitude : magnitude) & ps_value_mask(type);
    return huge || magnitude > (negative ? ps_sign_bit(type) : ps_max_code(type)) ? OUT_OF_RANGE
                                                                                  : READ;
}

static verdict read_decimal(const ps_dtype *type, bool negative, const char *c, const char *end,
                            uint64_t *bits) {
    char digits[PS_MAX_DIGITS + 20];
    int n = 0;
    int64_t exponent = 0;
    bool any = false, after_point = false, dropped = false;
    for (; c < end && lower(*c) != 'e'; c++) {
        if (*c == '.' && !after_point) {
            after_point = true;
            continue;
        }
        if (!is_digit(*c)) return MALFORMED;
        any = true, exponent -= after_point;
        if (n == PS_MAX_DIGITS)
            dropped |= *c != '0', exponent++;
        else if (n || *c != '0')
            digits[n++] = *c;
    }
    if (!any) return MALFORMED;
    if (dropped) digits[n++] = '1', exponent--;
    if (c < end) {
        bool minus = ++c < end && *c == '-', huge;
        uint64_t written;
        if (!read_unsigned(c + (minus || (c < end && *c == '+')), end, &written, &huge))
            return MALFORMED;
        written = huge || written > INT64_MAX / 2 ? INT64_MAX / 2 : written;
        exponent += minus ? -(int64_t)written : (int64_t)written;
    }
    exponent = PS_MIN(PS_MAX(exponent, -MAX_EXPONENT), MAX_EXPONENT);
    return ps_parse_decimal(type, negative, digits, n, (int)exponent, bits) ? READ : OUT_OF_RANGE;
}

/* Reads "(0x1f)" at `*end`, the whole mantissa of a NaN, and moves `*end` past it. */
static verdict read_payload(const ps_dtype *type, const char **end, const char *limit,
                            uint64_t *bits) {
    const uint64_t mantissa = (UINT64_C(1) << type->mantissa_bits) - 1;
    const char *c = *end;
    if (limit - c < 5 || !spells(c, c + 3, "(0x")) return MALFORMED;
    uint64_t payload = 0;
    for (c += 3; c < limit && *c != ')'; c++) {
        int letter = lower(*c);
        if (!is_digit(letter) && (letter < 'a' || letter > 'f')) return MALFORMED;
        if (payload <= mantissa)
            payload =
                payload * 16 + (uint64_t)(is_digit(letter) ? letter - '0' : letter - 'a' + 10);
    }
    if (c == limit) return MALFORMED;
    *end = c + 1;
    *bits = (*bits & ~mantissa) | payload;
    return type->specials == PS_SPECIALS_IEEE && payload && payload <= mantissa ? READ
                                                                                : OUT_OF_RANGE;
}

static verdict read_special(const ps_dtype *type, bool negative, const char *c, const char **end,
                            const char *limit, uint64_t *bits) {
    ps_real value = {.category = spells(c, *end, "nan") ? PS_NAN : PS_INFINITE,
                     .negative = negative};
    if (value.category == PS_INFINITE && !spells(c, *end, "inf")) return MALFORMED;
    if (!ps_encode(type, &value, PS_NEAREST_EVEN, false, 0, bits)) return OUT_OF_RANGE;
    bool has_payload = value.category == PS_NAN && *end < limit && **end == '(';
    return has_payload ? read_payload(type, end, limit, bits) : READ;
}

ps_status ps_scan_real(ps_scanner *s, const ps_dtype *type, char *dst) {
    const size_t length = ps_word_length(s);
    const char *c = s->at, *end = c + length;
    const bool negative = length && *c == '-';
    c += negative || (length && *c == '+');
    const bool is_name = c < end && *c > '9';
    uint64_t bits = 0;
    verdict result;
    if (type->kind == 'b' && is_name)
        result =
            (bits = spells(s->at, end, "true")) || spells(s->at, end, "false") ? READ : MALFORMED;
    else if (!ps_is_float(type))
        result = read_integer(type, negative, c, end, &bits);
    else if (is_name)
        result = read_special(type, negative, c, &end, s->end, &bits);
    else
        result = read_decimal(type, negative, c, end, &bits);

    if (result == MALFORMED)
        return ps_expected(s, ps_is_float(type)   ? "a number"
                              : type->kind == 'b' ? "true or false"
                                                  : "an integer");
    if (result == OUT_OF_RANGE)
        return ps_syntax_error(s, "%s cannot hold the value %.*s", type->xla_name,
                               (int)PS_MIN(end - s->at, MAX_QUOTED), s->at);
    ps_store_bits(dst, type->log2_size, bits);
    s->at = end;
    return PS_OK;
}
