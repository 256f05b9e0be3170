#include "xla/elements.h"

#include "number/decimal.h"

enum { MAX_EXPONENT = 100000 };

/* ---- One element ---- */

typedef enum { READ, MALFORMED, OUT_OF_RANGE } verdict;

static ps_span after_first(ps_span word, size_t n) {
    return (ps_span){word.at + n, word.length - n};
}

static bool is_hex(ps_span word) { return word.length > 2 && word.at[1] == 'x' && *word.at == '0'; }

static verdict read_integer(const ps_dtype *type, ps_spelling spelling, bool negative, ps_span word,
                            uint64_t *bits) {
    uint64_t magnitude;
    bool huge;
    if (spelling != PS_SPELLING_HLO && is_hex(word)
            ? !ps_read_unsigned(after_first(word, 2), 16, &magnitude, &huge)
            : !ps_read_unsigned(word, 10, &magnitude, &huge))
        return MALFORMED;
    if (type->kind == 'b') {
        *bits = magnitude || huge;
        return spelling != PS_SPELLING_HLO && (huge || magnitude > 1) ? OUT_OF_RANGE : READ;
    }
    *bits = (negative ? -magnitude : magnitude) & ps_value_mask(type);
    const uint64_t most = negative                           ? ps_sign_bit(type)
                          : spelling == PS_SPELLING_SIGNLESS ? ps_value_mask(type)
                                                             : ps_max_code(type);
    return huge || magnitude > most ? OUT_OF_RANGE : READ;
}

static verdict read_bit_pattern(const ps_dtype *type, ps_span word, uint64_t *bits) {
    bool huge;
    if (!ps_read_unsigned(after_first(word, 2), 16, bits, &huge)) return MALFORMED;
    return huge || *bits > ps_value_mask(type) ? OUT_OF_RANGE : READ;
}

static verdict read_decimal(const ps_dtype *type, ps_spelling spelling, bool negative, ps_span word,
                            uint64_t *bits) {
    const char *c = word.at, *end = c + word.length;
    char digits[PS_MAX_DIGITS + 1];
    int n = 0;
    int64_t exponent = 0;
    bool any = false, after_point = false, dropped = false;
    for (; c < end && ps_lower(*c) != 'e'; c++) {
        if (*c == '.' && !after_point) {
            after_point = true;
            continue;
        }
        if (!ps_is_digit(*c)) return MALFORMED;
        any = true;
        exponent -= after_point;
        if (n == PS_MAX_DIGITS) {
            dropped |= *c != '0';
            exponent++;
        } else if (n || *c != '0')
            digits[n++] = *c;
    }
    if (!any) return MALFORMED;
    if (dropped) {
        digits[n++] = '1';
        exponent--;
    }
    if (c < end) {
        bool minus = ++c < end && *c == '-', huge;
        uint64_t written;
        c += minus || (c < end && *c == '+');
        if (!ps_read_unsigned((ps_span){c, (size_t)(end - c)}, 10, &written, &huge))
            return MALFORMED;
        written = huge || written > INT64_MAX / 2 ? INT64_MAX / 2 : written;
        exponent += minus ? -(int64_t)written : (int64_t)written;
    }
    /* MLIR reads 0.0 as the smallest value of a type that has no zero. */
    if (!n && !negative && spelling != PS_SPELLING_HLO) {
        *bits = 0;
        return READ;
    }
    exponent = PS_MIN(PS_MAX(exponent, -MAX_EXPONENT), MAX_EXPONENT);
    return ps_parse_decimal(type, negative, digits, n, (int)exponent, bits) ? READ : OUT_OF_RANGE;
}

/* Reads "(0x1f)" at `*end`, the whole mantissa of a NaN, and moves `*end` past it. */
static verdict read_payload(const ps_dtype *type, const char **end, const char *limit,
                            uint64_t *bits) {
    const char *close = memchr(*end, ')', (size_t)(limit - *end));
    if (!close || close - *end < 3 || !ps_spells((ps_span){*end, 3}, "(0x")) return MALFORMED;
    uint64_t payload;
    bool huge;
    if (!ps_read_unsigned((ps_span){*end + 3, (size_t)(close - *end - 3)}, 16, &payload, &huge))
        return MALFORMED;
    const uint64_t mantissa = (UINT64_C(1) << type->mantissa_bits) - 1;
    *end = close + 1;
    *bits = (*bits & ~mantissa) | payload;
    const bool fits = type->specials == PS_SPECIALS_IEEE && !huge && payload && payload <= mantissa;
    return fits ? READ : OUT_OF_RANGE;
}

static verdict read_special(const ps_dtype *type, bool negative, ps_span word, const char **end,
                            const char *limit, uint64_t *bits) {
    ps_real value = {.category = ps_spells(word, "nan") ? PS_NAN : PS_INFINITE,
                     .negative = negative};
    if (value.category == PS_INFINITE && !ps_spells(word, "inf")) return MALFORMED;
    if (!ps_encode(type, &value, PS_NEAREST_EVEN, false, 0, bits)) return OUT_OF_RANGE;
    bool has_payload = value.category == PS_NAN && *end < limit && **end == '(';
    return has_payload ? read_payload(type, end, limit, bits) : READ;
}

static ps_status parse_real(ps_scanner *s, ps_spelling spelling, const ps_dtype *type, char *dst) {
    ps_span word = ps_peek_word(s);
    const bool negative = word.length && *word.at == '-';
    const bool has_sign = negative || (word.length && *word.at == '+');
    word = after_first(word, has_sign);
    if (has_sign && !word.length && spelling != PS_SPELLING_HLO) { /* a token of its own in MLIR */
        ps_scanner after = ps_scanner_at(s, word.at);
        word = ps_peek_word(&after);
    }
    const char *end = word.at + word.length;
    const bool is_name = word.length && *word.at > '9';
    const bool is_one_bit = type->kind == 'b' || (type->bits == 1 && spelling != PS_SPELLING_HLO);
    uint64_t bits = 0;
    verdict result;
    if (is_one_bit && is_name && !has_sign)
        result = (bits = ps_spells(word, "true")) || ps_spells(word, "false") ? READ : MALFORMED;
    else if (!ps_is_float(type))
        result = read_integer(type, spelling, negative, word, &bits);
    else if (is_name)
        result = read_special(type, negative, word, &end, s->end, &bits);
    else if (spelling != PS_SPELLING_HLO && is_hex(word) && !has_sign)
        result = read_bit_pattern(type, word, &bits);
    else
        result = read_decimal(type, spelling, negative, word, &bits);

    if (result == MALFORMED)
        return ps_expected(s, ps_is_float(type)   ? "a number"
                              : type->kind == 'b' ? "true or false"
                                                  : "an integer");
    if (result == OUT_OF_RANGE)
        return ps_syntax_error(s, "%s cannot hold the value %s%.*s",
                               spelling == PS_SPELLING_HLO ? type->xla_name : type->name,
                               negative ? "-" : "", (int)PS_MIN(end - word.at, PS_MAX_QUOTED),
                               word.at);
    ps_store_bits(dst, type->log2_size, bits);
    s->at = end;
    return PS_OK;
}

ps_status ps_parse_element(ps_scanner *s, ps_spelling spelling, const ps_dtype *type, char *dst) {
    if (!ps_is_complex(type)) return parse_real(s, spelling, type, dst);
    if (!ps_take(s, '(')) return ps_expected(s, "a complex pair such as (1, 2)");
    PS_TRY(parse_real(s, spelling, type->part, dst));
    PS_TRY(ps_expect(s, ','));
    PS_TRY(parse_real(s, spelling, type->part, dst + type->part->itemsize));
    return ps_expect(s, ')');
}

/* ---- Nested lists ---- */

typedef struct {
    ps_scanner *s;
    ps_spelling spelling;
    char open, close;
    const ps_literal *array;
    char *dst;
} list_reader;

/* Takes what stands before item `i` of a list, and returns whether that is enough. */
PS_INLINE bool take_separator(list_reader *r, ptrdiff_t i) {
    if (r->spelling != PS_SPELLING_HLO) return !i || ps_take(r->s, ',');
    while (ps_take(r->s, ',')) {
    }
    return true;
}

static ps_status parse_list(list_reader *r, int axis) {
    ps_scanner *s = r->s;
    const ps_dtype *type = r->array->dtype;
    if (axis == r->array->ndim) {
        r->dst += type->itemsize;
        return ps_parse_element(s, r->spelling, type, r->dst - type->itemsize);
    }
    PS_TRY(ps_expect(s, r->open));
    const ptrdiff_t length = r->array->dims[axis];
    for (ptrdiff_t i = 0; i < length; i++) {
        const bool separated = take_separator(r, i);
        if (ps_peek(s) == r->close)
            return ps_syntax_error(s, "too few values: axis %d needs %td, found %td", axis, length,
                                   i);
        if (!separated) return ps_expected(s, "','");
        PS_TRY(ps_poll_scanner(s));
        PS_TRY(parse_list(r, axis + 1));
    }
    const bool took_comma = take_separator(r, length) && length && r->spelling != PS_SPELLING_HLO;
    if (ps_peek_word(s).length || ps_peek(s) == r->open || ps_peek(s) == '(')
        return ps_syntax_error(s, "too many values: axis %d needs %td", axis, length);
    return took_comma ? ps_expected(s, "a value after the comma") : ps_expect(s, r->close);
}

ps_status ps_size_of_array(const ps_scanner *s, const ps_literal *array, ptrdiff_t *size) {
    if (!ps_count_elements(array->dims, array->ndim, array->dtype->itemsize, size)) return PS_OK;
    return ps_syntax_error(s, "%s", ps_error_message());
}

ps_status ps_parse_elements(ps_scanner *s, ps_spelling spelling, ps_literal *array) {
    ptrdiff_t size;
    PS_TRY(ps_size_of_array(s, array, &size));
    if (size > 1 && size > s->end - s->at)
        return ps_syntax_error(s, "too few values: the shape needs %td, but only %td bytes remain",
                               size, s->end - s->at);
    array->data = ps_alloc_or_fail((size_t)size << array->dtype->log2_size);
    if (!array->data) return PS_MEMORY_ERROR;
    const char *brackets = spelling == PS_SPELLING_HLO ? "{}" : "[]";
    list_reader r = {s, spelling, brackets[0], brackets[1], array, array->data};
    return parse_list(&r, 0);
}
