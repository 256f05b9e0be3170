/* The grammar of literal text:
 *
 *   text    = [["ROOT"] name "="] (literal | shape "constant" "(" values ")" ["," attributes])
 *   literal = "(" literal... ")" | "token" | array-shape values
 *   shape   = "(" shape... ")" | "token" | type "[" dimensions "]" [layout] ["(" sizes ")"]
 *
 * As in XLA's own parser, the commas between values are optional. */
#include "xla/literal.h"

#include "runtime/pool.h"
#include "xla/scanner.h"

enum { BYTES_BETWEEN_POLLS = 4 << 20 };

typedef struct {
    ps_scanner s;
    const char *polled;
} parser;

void ps_free_literal(ps_literal *literal) {
    while (literal) {
        ps_literal *next = literal->next;
        ps_free_literal(literal->first);
        ps_free(literal->data);
        ps_free(literal);
        literal = next;
    }
}

static ps_status new_literal(ps_literal **slot, int kind, int ndim) {
    *slot = ps_alloc_or_fail(sizeof(ps_literal) + 2 * (size_t)ndim * sizeof(ptrdiff_t));
    if (!*slot) return PS_MEMORY_ERROR;
    **slot = (ps_literal){.kind = kind, .ndim = ndim};
    return PS_OK;
}

static ps_status expect(ps_scanner *s, char c) {
    return ps_take(s, c) ? PS_OK : ps_expected(s, (const char[]){'\'', c, '\'', '\0'});
}

static void skip_commas(ps_scanner *s) {
    while (ps_take(s, ',')) {
    }
}

/* ---- Shapes ---- */

/* Takes what could be a layout, and returns how many axes it lists, or -1. Tags are only labels. */
static int take_layout(ps_scanner *s, ptrdiff_t *order) {
    int n = 0;
    if (!ps_take(s, '{')) return -1;
    while (n <= PS_MAX_RANK && ps_take_count(s, &order[n])) n++, ps_take(s, ',');
    if (!ps_take(s, ':')) return ps_take(s, '}') ? n : -1;
    for (size_t depth = 1; s->at < s->end;) {
        char c = *s->at++;
        if (c == '{') depth++;
        if (c == '}' && !--depth) return n;
    }
    return -1;
}

static bool is_permutation(const ptrdiff_t *order, int n, int ndim) {
    uint64_t seen = 0;
    for (int i = 0; i < n; i++) {
        if (order[i] >= ndim || seen >> order[i] & 1) return false;
        seen |= UINT64_C(1) << order[i];
    }
    return n == ndim;
}

/* The braces after a shape hold its layout or, if values are due, perhaps those. They are a
 * layout if the values follow them, or if they touch the shape and list its axes. */
static ps_status parse_layout(ps_scanner *s, ps_literal *array, bool values_follow) {
    ptrdiff_t order[PS_MAX_RANK + 1], *minor_to_major = array->dims + array->ndim;
    for (int i = 0; i < array->ndim; i++) minor_to_major[i] = array->ndim - 1 - i;
    const bool touches = s->at < s->end && *s->at == '{';
    if (ps_peek(s) != '{') return PS_OK;

    ps_scanner after = *s;
    const int n = take_layout(&after, order);
    const bool valid = is_permutation(order, n, array->ndim);
    if (n < 0)
        for (after.at = s->at + 1; after.at < s->end && after.at[-1] != '}' && *after.at != '{';)
            after.at++;
    const int next = after.at[-1] == '}' ? ps_peek(&after) : -1;
    if (values_follow && array->ndim && !(touches && valid) && next != '{' && next != '(' &&
        !ps_take_word(&after, "constant"))
        return PS_OK;
    if (!valid)
        return ps_syntax_error(s, "bad layout: minor_to_major must list each of the %d axes once",
                               array->ndim);
    memcpy(minor_to_major, order, (size_t)n * sizeof *order);
    *s = after;
    return PS_OK;
}

/* The true sizes of a dynamic array take the place of its bounds. */
static ps_status parse_dynamic_sizes(ps_scanner *s, ps_literal *array) {
    for (int axis = 0; axis < array->ndim; axis++) {
        ptrdiff_t size;
        if (axis) PS_TRY(expect(s, ','));
        if (!ps_take_count(s, &size)) return ps_expected(s, "a dynamic size");
        if (size > array->dims[axis])
            return ps_syntax_error(s, "dynamic size %td is past its bound of %td", size,
                                   array->dims[axis]);
        array->dims[axis] = size;
    }
    return expect(s, ')');
}

static ps_status parse_array_shape(ps_scanner *s, ps_literal **slot, bool values_follow) {
    const ps_dtype *type = ps_dtypes, *end = ps_dtypes + PS_N_DTYPES;
    while (type < end && !(type->xla_name && ps_take_word(s, type->xla_name))) type++;
    if (type == end) {
        ps_scanner after = *s;
        int length = (int)PS_MIN(ps_word_length(&after), 40);
        after.at += length;
        if (!length || ps_peek(&after) != '[') return ps_expected(s, "a shape such as f32[2,3]");
        return ps_syntax_error(s, "unknown element type '%.*s'", length, s->at);
    }
    PS_TRY(ps_require_available(type));
    PS_TRY(expect(s, '['));
    ptrdiff_t shape[PS_MAX_RANK];
    int ndim = 0;
    bool dynamic = false;
    for (; !ps_take(s, ']'); ndim++) {
        if (ndim && !ps_take(s, ',')) return ps_expected(s, "',' or ']'");
        if (ndim == PS_MAX_RANK)
            return ps_syntax_error(s, "the rank is past the limit of %d", PS_MAX_RANK);
        if (ps_take(s, '<')) {
            PS_TRY(expect(s, '='));
            dynamic = true;
        }
        if (!ps_take_count(s, &shape[ndim]))
            return ps_expected(s, "a dimension from 0 to 2**63 - 1");
    }
    PS_TRY(new_literal(slot, PS_LITERAL_ARRAY, ndim));
    (*slot)->dtype = type;
    memcpy((*slot)->dims, shape, (size_t)ndim * sizeof *shape);
    PS_TRY(parse_layout(s, *slot, values_follow));
    return dynamic && ps_take(s, '(') ? parse_dynamic_sizes(s, *slot) : PS_OK;
}

/* ---- Values ---- */

static ps_status refuse_elided(ps_scanner *s) {
    ps_scanner inside = *s;
    ps_take(&inside, '{');
    if (ps_take_word(&inside, "..."))
        return ps_syntax_error(s, "the values were not printed: XLA writes {...} for a large "
                                  "constant unless --xla_dump_large_constants is set");
    if (ps_take_word(&inside, "unknown") || ps_take_word(&inside, "undetermined"))
        return ps_syntax_error(s, "the values were not printed: XLA did not know them");
    return PS_OK;
}

static ps_status parse_element(ps_scanner *s, const ps_dtype *type, char *dst) {
    if (!ps_is_complex(type)) return ps_scan_real(s, type, dst);
    if (!ps_take(s, '(')) return ps_expected(s, "a complex pair such as (1, 2)");
    PS_TRY(ps_scan_real(s, type->part, dst));
    PS_TRY(expect(s, ','));
    PS_TRY(ps_scan_real(s, type->part, dst + type->part->itemsize));
    return expect(s, ')');
}

static ps_status parse_braces(parser *p, const ps_literal *array, int axis, char **dst) {
    ps_scanner *s = &p->s;
    if (axis == array->ndim) {
        *dst += array->dtype->itemsize;
        return parse_element(s, array->dtype, *dst - array->dtype->itemsize);
    }
    PS_TRY(expect(s, '{'));
    const ptrdiff_t length = array->dims[axis];
    for (ptrdiff_t i = 0; i < length; i++) {
        skip_commas(s);
        if (ps_peek(s) == '}')
            return ps_syntax_error(s, "too few values: axis %d needs %td, found %td", axis, length,
                                   i);
        if (s->at - p->polled > BYTES_BETWEEN_POLLS) {
            p->polled = s->at;
            PS_TRY(ps_poll());
        }
        PS_TRY(parse_braces(p, array, axis + 1, dst));
    }
    skip_commas(s);
    if (ps_word_length(s) || ps_peek(s) == '{' || ps_peek(s) == '(')
        return ps_syntax_error(s, "too many values: axis %d needs %td", axis, length);
    return expect(s, '}');
}

static ps_status parse_array_values(parser *p, ps_literal *array) {
    ps_scanner *s = &p->s;
    PS_TRY(refuse_elided(s));
    ptrdiff_t size;
    if (ps_count_elements(array->dims, array->ndim, array->dtype->itemsize, &size))
        return ps_syntax_error(s, "%s", ps_error_message());
    if (size > 1 && size > s->end - s->at)
        return ps_syntax_error(s, "too few values: the shape needs %td, but only %td bytes remain",
                               size, s->end - s->at);
    char *dst = array->data = ps_alloc_or_fail((size_t)size << array->dtype->log2_size);
    return dst ? parse_braces(p, array, 0, &dst) : PS_MEMORY_ERROR;
}

/* The values of a shape that was given before them. */
static ps_status parse_values(parser *p, ps_literal *literal) {
    ps_scanner *s = &p->s;
    if (literal->kind == PS_LITERAL_ARRAY) return parse_array_values(p, literal);
    if (literal->kind != PS_LITERAL_TUPLE)
        return ps_take_word(s, "token") ? PS_OK : ps_expected(s, "'token'");
    PS_TRY(refuse_elided(s));
    PS_TRY(expect(s, '('));
    for (ps_literal *element = literal->first; element; element = element->next) {
        PS_TRY(parse_values(p, element));
        skip_commas(s);
    }
    return expect(s, ')');
}

/* ---- Literals ---- */

/* A shape, in which each array is followed by its values if `with_values`. */
static ps_status parse_tree(parser *p, ps_literal **slot, bool with_values, int depth) {
    ps_scanner *s = &p->s;
    const bool is_token = ps_take_word(s, "token");
    if (is_token || ps_take_word(s, "opaque")) {
        if (ps_take(s, '[')) PS_TRY(expect(s, ']'));
        return new_literal(slot, is_token ? PS_LITERAL_TOKEN : PS_LITERAL_OPAQUE, 0);
    }
    if (!ps_take(s, '(')) {
        PS_TRY(parse_array_shape(s, slot, with_values));
        return with_values ? parse_array_values(p, *slot) : PS_OK;
    }
    if (depth == PS_MAX_NESTING)
        return ps_syntax_error(s, "tuples are nested past the limit of %d", PS_MAX_NESTING);
    PS_TRY(new_literal(slot, PS_LITERAL_TUPLE, 0));
    for (slot = &(*slot)->first; !ps_take(s, ')'); slot = &(*slot)->next) {
        PS_TRY(parse_tree(p, slot, with_values, depth + 1));
        if (ps_peek(s) != ')' && !ps_take(s, ',')) return ps_expected(s, "',' or ')'");
    }
    return PS_OK;
}

static void skip_assignment(ps_scanner *s) {
    ps_scanner after = *s;
    ps_take_word(&after, "root");
    size_t length = ps_word_length(&after);
    after.at += length;
    if (ps_take(&after, '=')) *s = after;
}

static ps_status parse_text(parser *p, ps_literal **result) {
    ps_scanner *s = &p->s;
    skip_assignment(s);
    const ps_scanner start = *s;
    ps_status status = parse_tree(p, result, false, 0);
    if (status == PS_MEMORY_ERROR) return status;
    if (!status && ps_take_word(s, "constant")) {
        PS_TRY(expect(s, '('));
        PS_TRY(parse_values(p, *result));
        PS_TRY(expect(s, ')'));
        if (ps_take(s, ','))
            while (s->at < s->end && *s->at != '\n' && *s->at != '\r') s->at++;
    } else {
        ps_free_literal(*result);
        *result = NULL, *s = start;
        PS_TRY(parse_tree(p, result, true, 0));
    }
    return ps_peek(s) < 0 ? PS_OK : ps_expected(s, "the end of the literal");
}

ps_status ps_parse_literal(const char *text, size_t length, ps_literal **result) {
    size_t mark = length >= 3 && memcmp(text, "\xef\xbb\xbf", 3) == 0 ? 3 : 0;
    parser p = {{text + mark, text + mark, text + length}, text};
    *result = NULL;
    ps_float_state saved = ps_float_enter();
    ps_status status = parse_text(&p, result);
    ps_float_leave(saved);
    if (status) ps_free_literal(*result), *result = NULL;
    return status;
}
