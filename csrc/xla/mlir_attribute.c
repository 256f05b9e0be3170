/* MLIR's attributes of elements:
 *
 *   attribute = ("dense" "<" [element | list | hex-string] ">" | "dense_resource" "<" key ">")
 *               ":" ("tensor" | "vector") "<" (dimension "x")... element-type ["," encoding] ">" */
#include "xla/elements.h"
#include "xla/mlir.h"

bool ps_starts_attribute(ps_scanner s) {
    const ps_span word = ps_take_any_word(&s);
    return ps_peek(&s) == '<' && (ps_spells(word, "dense") || ps_spells(word, "dense_resource") ||
                                  ps_spells(word, "sparse") || ps_spells(word, "opaque"));
}

/* Moves to the '>' that closes a '<' which has been taken. */
static ps_status skip_to_closing_angle(ps_scanner *s) {
    for (ptrdiff_t depth = 0;;) {
        /* Long lists of numbers have none of these. */
        const char *c = s->at;
        while (c < s->end && *c != '>' && *c != '<' && *c != '"' && *c != '/') c++;
        const bool is_arrow = c > s->at && c[-1] == '-';
        s->at = c;
        if (ps_touches(s, '>') && !is_arrow && !depth--) return PS_OK;
        depth += ps_touches(s, '<');
        if (ps_touches(s, '/')) ps_skip_blanks(s);
        const bool is_comment = s->at != c;
        if (c == s->end) return ps_expected(s, "'>'");
        if (!is_comment) PS_TRY(ps_skip_token(s));
    }
}

/* ---- Types ---- */

static const ps_dtype *dtype_with(char kind, int bits, const ps_dtype *part) {
    for (const ps_dtype *type = ps_dtypes; type < ps_dtypes + PS_N_DTYPES; type++)
        if (type->kind == kind && type->bits == bits && (!part || type->part == part)) return type;
    return NULL;
}

/* Floats have XLA's names, but for the case. Integers are i8, si8, ui8 and so on. */
static const ps_dtype *real_dtype_named(ps_span name, ps_spelling *spelling) {
    *spelling = PS_SPELLING_MLIR;
    if (ps_spells(name, "i1")) return PS_TYPE(BOOL);
    if (ps_spells(name, "index")) return PS_TYPE(INT64);
    const size_t prefix = name.length && (*name.at == 's' || *name.at == 'u') ? 2 : 1;
    uint64_t bits;
    bool huge;
    if (name.length > prefix && name.at[prefix - 1] == 'i' &&
        ps_read_unsigned((ps_span){name.at + prefix, name.length - prefix}, 10, &bits, &huge)) {
        if (prefix == 1) *spelling = PS_SPELLING_SIGNLESS;
        return huge || bits > 64 ? NULL : dtype_with(*name.at == 'u' ? 'u' : 'i', (int)bits, NULL);
    }
    for (const ps_dtype *type = ps_dtypes; type < ps_dtypes + PS_N_DTYPES; type++)
        if (ps_is_float(type) && type->xla_name && ps_spells(name, type->xla_name)) return type;
    return NULL;
}

static ps_status parse_element_type(ps_scanner *s, const ps_dtype **type, ps_spelling *spelling) {
    ps_peek(s);
    const ps_scanner start = *s;
    const bool is_complex = ps_take_word(s, "complex") && ps_take(s, '<');
    const bool is_foreign = ps_take(s, '!');
    const ps_span name = ps_take_any_word(s);
    if (!name.length) return ps_expected(s, "a dimension or an element type, such as 2xf32");
    *type = is_foreign ? NULL : real_dtype_named(name, spelling);
    if (*type && is_complex) *type = dtype_with('c', 2 * (*type)->bits, *type);
    if (*type) return is_complex ? ps_expect(s, '>') : PS_OK;
    return ps_syntax_error(&start, "pyscalar has no dtype for the element type '%s%s%.*s%s'",
                           is_complex ? "complex<" : "", is_foreign ? "!" : "",
                           (int)PS_MIN(name.length, PS_MAX_QUOTED), name.at, is_complex ? ">" : "");
}

static ps_status parse_dimension(ps_scanner *s, ptrdiff_t *dimension) {
    ps_span digits = {s->at, 0};
    while (digits.at + digits.length < s->end && ps_is_digit(digits.at[digits.length]))
        digits.length++;
    uint64_t value;
    bool huge;
    if (!ps_read_unsigned(digits, 10, &value, &huge) || huge || value > PTRDIFF_MAX)
        return ps_expected(s, "a dimension from 0 to 2**63 - 1");
    s->at += digits.length;
    *dimension = (ptrdiff_t)value;
    return ps_expect(s, 'x');
}

static ps_status parse_type(ps_scanner *s, ps_literal **slot, ps_spelling *spelling) {
    if (!ps_take(s, ':')) return ps_expected(s, "':' and a type such as tensor<2xf32>");
    if (!ps_take_word(s, "tensor") && !ps_take_word(s, "vector"))
        return ps_expected(s, "a type such as tensor<2xf32>");
    PS_TRY(ps_expect(s, '<'));
    ptrdiff_t shape[PS_MAX_RANK];
    int ndim = 0;
    for (; ps_is_digit(ps_peek(s)); ndim++) {
        if (ndim == PS_MAX_RANK)
            return ps_syntax_error(s, "the rank is past the limit of %d", PS_MAX_RANK);
        PS_TRY(parse_dimension(s, &shape[ndim]));
    }
    if (ps_peek(s) == '?' || ps_peek(s) == '*')
        return ps_syntax_error(s, "a constant's shape cannot be dynamic");
    const ps_dtype *type = NULL;
    PS_TRY(parse_element_type(s, &type, spelling));
    if (ps_take(s, ',')) PS_TRY(skip_to_closing_angle(s));
    PS_TRY(ps_expect(s, '>'));
    return ps_new_array(slot, type, shape, ndim);
}

/* ---- Values ---- */

/* A splat stays one element, as its size is not bounded by the text's. Up to this many bytes it is
 * written out, which gives an ordinary contiguous array for little. */
enum { MOST_SPLAT_BYTES_WRITTEN = 4096 };

static ps_status write_out_splat(ps_literal *array, ptrdiff_t size) {
    const size_t itemsize = (size_t)array->dtype->itemsize, n_bytes = (size_t)size * itemsize;
    if (n_bytes > MOST_SPLAT_BYTES_WRITTEN) return PS_OK;
    char *data = ps_alloc_or_fail(n_bytes);
    if (!data) return PS_MEMORY_ERROR;
    for (size_t at = 0; at < n_bytes; at += itemsize) memcpy(data + at, array->data, itemsize);
    ps_free(array->data);
    array->data = data;
    array->splat = false;
    return PS_OK;
}

static ps_status parse_values(ps_scanner *s, ps_spelling spelling, ps_literal *array) {
    ptrdiff_t size;
    ps_span hex;
    const int first = ps_peek(s);
    PS_TRY(ps_size_of_array(s, array, &size));
    if (first == '[') {
        PS_TRY(ps_parse_elements(s, spelling, array));
    } else if (ps_take_string(s, &hex)) {
        PS_TRY(ps_read_hex_elements(s, hex, array, size));
    } else if (first == '>' && size) {
        return ps_syntax_error(s, "too few values: the shape needs %td, found 0", size);
    } else {
        if (!(array->data = ps_alloc_or_fail((size_t)array->dtype->itemsize)))
            return PS_MEMORY_ERROR;
        array->splat = first != '>';
        if (array->splat) PS_TRY(ps_parse_element(s, spelling, array->dtype, array->data));
    }
    PS_TRY(ps_expect(s, '>'));
    return array->splat ? write_out_splat(array, size) : PS_OK;
}

static ps_status parse_resource_key(ps_scanner *s, ps_constant *constant) {
    constant->resource = ps_take_name(s);
    return constant->resource.length ? PS_OK : ps_expected(s, "the name of a resource");
}

ps_status ps_parse_attribute(ps_scanner *s, ps_constant *constant) {
    if (!ps_starts_attribute(*s)) return ps_expected(s, "dense<...> or dense_resource<...>");
    const ps_span kind = ps_peek_word(s);
    const ps_scanner start = *s;
    s->at += kind.length;
    PS_TRY(ps_expect(s, '<'));
    /* The type comes last, and the values cannot be read without it. */
    ps_scanner values = *s;
    if (ps_spells(kind, "dense_resource")) {
        PS_TRY(parse_resource_key(s, constant));
    } else if (ps_spells(kind, "dense")) {
        PS_TRY(skip_to_closing_angle(s));
    } else if (ps_spells(kind, "opaque") && ps_take_text(s, "\"elided_large_const\"")) {
        constant->resource = (ps_span){values.at, 0}; /* how MLIR left values out until 2022 */
        PS_TRY(skip_to_closing_angle(s));
    } else {
        return ps_syntax_error(&start, "pyscalar does not read MLIR's %.*s<...> attributes",
                               (int)kind.length, kind.at);
    }
    PS_TRY(ps_expect(s, '>'));
    ps_spelling spelling = PS_SPELLING_MLIR;
    PS_TRY(parse_type(s, &constant->value, &spelling));
    return constant->resource.at ? PS_OK : parse_values(&values, spelling, constant->value);
}
