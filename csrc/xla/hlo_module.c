/* Finds the constants of an HLO module. It follows only the outline of the grammar, and passes
 * over the rest a token at a time, so it needs to know no other instruction:
 *
 *   module      = ["HloModule" name] (attribute | table | computation)...
 *   computation = ["ENTRY"] name ["(" parameters ")" "->" shape] "{" instruction... "}"
 *   instruction = ["ROOT"] name "=" shape opcode "(" operands ")" attribute...
 *   attribute   = "," name "=" value */
#include "xla/hlo.h"

bool ps_starts_hlo_module(ps_scanner s) {
    const ps_span name = ps_take_any_word(&s);
    if (!name.length) return false;
    if (ps_spells(name, "hlomodule") || ps_spells(name, "entry")) return ps_peek(&s) != '=';
    if (ps_take(&s, '('))
        return ps_take(&s, ')') ? ps_take_text(&s, "->")
                                : ps_take_any_word(&s).length && ps_take(&s, ':');
    if (!ps_take(&s, '{')) return false;
    ps_take_word(&s, "root");
    return ps_take_any_word(&s).length && ps_take(&s, '=');
}

static bool starts_array_shape(ps_scanner s) {
    return ps_take_any_word(&s).length && ps_peek(&s) == '[';
}

/* Passes a shape without checking it. What braces hold tells a layout from a body. */
static ps_status skip_shape(ps_scanner *s) {
    if (ps_take_any_word(s).length && ps_peek(s) != '[' && ps_peek(s) != '(') return PS_OK;
    PS_TRY(ps_skip_group(s));
    if (ps_peek(s) == '{') {
        ps_scanner inside = ps_scanner_at(s, s->at + 1);
        const int c = ps_peek(&inside);
        if (ps_is_digit(c) || c == ':' || c == '}') PS_TRY(ps_skip_group(s));
    }
    return ps_touches(s, '(') ? ps_skip_group(s) : PS_OK;
}

static bool starts_constant(ps_scanner s) {
    return ps_take_word(&s, "constant") && ps_peek(&s) == '(';
}

/* Passes a shape, and reads it as well if it is a constant's. */
static ps_status visit_shape(ps_scanner *s, ps_span function, ps_span name, ps_constant ***tail) {
    const ps_scanner start = *s;
    PS_TRY(skip_shape(s));
    if (!starts_constant(*s)) return PS_OK;
    ps_constant *constant = ps_append_constant(tail, function, ps_without_percent(name));
    *s = start;
    return constant ? ps_parse_hlo_constant(s, &constant->value) : PS_MEMORY_ERROR;
}

static ps_status parse_body(ps_scanner *s, ps_span function, ps_constant ***tail) {
    /* A constant that is written in place as an operand has no name. */
    const ps_span unnamed = {"constant", 8};
    PS_TRY(ps_expect(s, '{'));
    for (ptrdiff_t depth = 1; depth;) {
        ps_scanner after = *s;
        const ps_span word = ps_take_any_word(&after);
        if (!word.length) {
            depth += ps_depth_change(ps_peek(s));
            PS_TRY(ps_skip_token(s));
        } else if (ps_peek(&after) == '[') {
            PS_TRY(visit_shape(s, function, unnamed, tail));
        } else if (ps_take(&after, '=')) {
            *s = after;
            if (ps_peek(s) == '(' || starts_array_shape(*s))
                PS_TRY(visit_shape(s, function, word, tail));
        } else if (ps_spells(word, "constant") && ps_peek(&after) == '(') {
            ps_peek(s);
            return ps_syntax_error(s, "expected a name and a shape before 'constant'");
        } else {
            *s = after;
        }
    }
    return PS_OK;
}

static ps_status skip_signature(ps_scanner *s) {
    PS_TRY(ps_skip_group(s));
    return ps_take_text(s, "->") ? skip_shape(s) : ps_expected(s, "'->'");
}

ps_status ps_parse_hlo_module(ps_scanner *s, ps_constant **first) {
    ps_constant **tail = first;
    bool has_computation = false;
    while (ps_peek(s) >= 0) {
        const ps_span word = ps_take_any_word(s);
        const int next = ps_peek(s);
        if (!word.length) {
            ps_take(s, '='); /* so that an attribute's value is not taken for a name */
            PS_TRY(ps_skip_group(s));
        } else if (ps_spells(word, "hlomodule")) {
            ps_take_any_word(s);
        } else if (!ps_is_digit(*word.at) && (next == '(' || next == '{')) {
            if (next == '(') PS_TRY(skip_signature(s));
            PS_TRY(parse_body(s, ps_without_percent(word), &tail));
            has_computation = true;
        } else if (next < 0) {
            return ps_expected(s, "a computation");
        }
        PS_TRY(ps_poll_scanner(s));
    }
    if (has_computation) return PS_OK;
    return ps_syntax_error(s, "this HLO module has no computations, so it holds no data; to dump "
                              "arguments and results, add --xla_dump_hlo_snapshots to XLA_FLAGS");
}
