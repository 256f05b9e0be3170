/* The grammar of literal text:
 *
 *   text    = [["ROOT"] name "="] (literal | shape "constant" "(" values ")" ["," attributes])
 *   literal = "(" literal... ")" | "token" | array-shape values
 *   shape   = "(" shape... ")" | "token" | type "[" dimensions "]" [layout] ["(" sizes ")"]
 *
 * As in XLA's own parser, the commas between values are optional. */
#include "xla/elements.h"
#include "xla/hlo.h"

/* ---- Shapes ---- */

/* Takes what could be a layout, and returns how many axes it lists, or -1. Tags are only labels. */
static int take_layout(ps_scanner *s, ptrdiff_t *order) {
    int n = 0;
    if (!ps_take(s, '{')) return -1;
    while (n <= PS_MAX_RANK && ps_take_count(s, &order[n])) {
        n++;
        ps_take(s, ',');
    }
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
    const bool touches = ps_touches(s, '{');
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
        if (axis) PS_TRY(ps_expect(s, ','));
        if (!ps_take_count(s, &size)) return ps_expected(s, "a dynamic size");
        if (size > array->dims[axis])
            return ps_syntax_error(s, "dynamic size %td is past its bound of %td", size,
                                   array->dims[axis]);
        array->dims[axis] = size;
    }
    return ps_expect(s, ')');
}

/* Not inlined, so that its arrays are not on the stack at each level of a nested tuple. */
PS_NOINLINE static ps_status parse_array_shape(ps_scanner *s, ps_literal **slot,
                                               bool values_follow) {
    ps_scanner after = *s;
    const ps_span name = ps_take_any_word(&after);
    const ps_dtype *type = ps_dtypes, *end = ps_dtypes + PS_N_DTYPES;
    while (type < end && !(type->xla_name && ps_spells(name, type->xla_name))) type++;
    if (type == end) {
        if (!name.length || ps_peek(&after) != '[')
            return ps_expected(s, "a shape such as f32[2,3], or an attribute dense<...>");
        ps_peek(s);
        return ps_syntax_error(s, "unknown element type '%.*s'",
                               (int)PS_MIN(name.length, PS_MAX_QUOTED), name.at);
    }
    *s = after;
    PS_TRY(ps_expect(s, '['));
    ptrdiff_t shape[PS_MAX_RANK];
    int ndim = 0;
    bool dynamic = false;
    for (; !ps_take(s, ']'); ndim++) {
        if (ndim && !ps_take(s, ',')) return ps_expected(s, "',' or ']'");
        if (ndim == PS_MAX_RANK)
            return ps_syntax_error(s, "the rank is past the limit of %d", PS_MAX_RANK);
        if (ps_take(s, '<')) {
            PS_TRY(ps_expect(s, '='));
            dynamic = true;
        }
        if (!ps_take_count(s, &shape[ndim]))
            return ps_expected(s, "a dimension from 0 to 2**63 - 1");
    }
    PS_TRY(ps_new_array(slot, type, shape, ndim));
    PS_TRY(parse_layout(s, *slot, values_follow));
    return dynamic && ps_take(s, '(') ? parse_dynamic_sizes(s, *slot) : PS_OK;
}

/* ---- Values ---- */

/* Why the values that should come next are not there, or NULL if they are. */
static const char *why_left_out(ps_scanner s) {
    ps_take(&s, '{');
    if (ps_take_word(&s, "..."))
        return "XLA writes {...} for a large constant unless --xla_dump_large_constants is set";
    if (ps_take_word(&s, "unknown") || ps_take_word(&s, "undetermined"))
        return "XLA did not know them";
    return NULL;
}

static ps_status refuse_left_out(const ps_scanner *s) {
    const char *why = why_left_out(*s);
    return why ? ps_syntax_error(s, "the values were not printed: %s", why) : PS_OK;
}

/* The values of a shape that was given before them. */
static ps_status parse_values(ps_scanner *s, ps_literal *literal) {
    if (literal->kind != PS_LITERAL_ARRAY && literal->kind != PS_LITERAL_TUPLE)
        return ps_take_word(s, "token") ? PS_OK : ps_expected(s, "'token'");
    PS_TRY(refuse_left_out(s));
    if (literal->kind == PS_LITERAL_ARRAY) return ps_parse_elements(s, PS_SPELLING_HLO, literal);
    PS_TRY(ps_expect(s, '('));
    for (ps_literal *element = literal->first; element; element = element->next) {
        PS_TRY(ps_poll_scanner(s));
        PS_TRY(parse_values(s, element));
        while (ps_take(s, ',')) {
        }
    }
    return ps_expect(s, ')');
}

/* ---- Literals ---- */

/* A shape, in which each array is followed by its values if `with_values`. */
static ps_status parse_tree(ps_scanner *s, ps_literal **slot, bool with_values, int depth) {
    const bool is_token = ps_take_word(s, "token");
    if (is_token || ps_take_word(s, "opaque")) {
        if (ps_take(s, '[')) PS_TRY(ps_expect(s, ']'));
        return ps_new_literal(slot, is_token ? PS_LITERAL_TOKEN : PS_LITERAL_OPAQUE);
    }
    if (!ps_take(s, '(')) {
        PS_TRY(parse_array_shape(s, slot, with_values));
        return with_values ? parse_values(s, *slot) : PS_OK;
    }
    if (depth == PS_MAX_NESTING)
        return ps_syntax_error(s, "tuples are nested past the limit of %d", PS_MAX_NESTING);
    PS_TRY(ps_new_literal(slot, PS_LITERAL_TUPLE));
    for (slot = &(*slot)->first; !ps_take(s, ')'); slot = &(*slot)->next) {
        PS_TRY(ps_poll_scanner(s));
        PS_TRY(parse_tree(s, slot, with_values, depth + 1));
        if (ps_peek(s) != ')' && !ps_take(s, ',')) return ps_expected(s, "',' or ')'");
    }
    return PS_OK;
}

static ps_status parse_values_in_parentheses(ps_scanner *s, ps_literal *literal) {
    PS_TRY(ps_expect(s, '('));
    PS_TRY(parse_values(s, literal));
    return ps_expect(s, ')');
}

ps_status ps_parse_hlo_constant(ps_scanner *s, ps_literal **result) {
    PS_TRY(parse_tree(s, result, false, 0));
    if (!ps_take_word(s, "constant")) return ps_expected(s, "'constant'");
    ps_scanner inside = *s;
    if (!ps_take(&inside, '(') || !why_left_out(inside))
        return parse_values_in_parentheses(s, *result);
    ps_free_literal(*result);
    *result = NULL;
    return ps_skip_group(s);
}

ps_status ps_parse_hlo_literal(ps_scanner *s, ps_literal **result) {
    ps_skip_assignment(s);
    const ps_scanner start = *s;
    const ps_status status = parse_tree(s, result, false, 0);
    if (status == PS_MEMORY_ERROR || status == PS_INTERRUPTED) return status;
    if (!status && ps_take_word(s, "constant")) {
        PS_TRY(parse_values_in_parentheses(s, *result));
        if (ps_take(s, ','))
            while (s->at < s->end && *s->at != '\n' && *s->at != '\r') s->at++;
    } else {
        ps_free_literal(*result);
        *result = NULL;
        *s = start;
        PS_TRY(parse_tree(s, result, true, 0));
    }
    return ps_peek(s) < 0 ? PS_OK : ps_expected(s, "the end of the literal");
}
