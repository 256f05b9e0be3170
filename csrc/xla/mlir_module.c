/* Finds the constants of an MLIR module. It knows functions and the operations below, in the
 * pretty and in the generic form, and passes over the rest a token at a time:
 *
 *   func.func public @main(...) {                   "func.func"() <{sym_name = "main"}> ({
 *     %c = stablehlo.constant dense<1> : T            %c = "stablehlo.constant"() <{value = ...}>
 *
 * Older releases write the generic form's attributes without <>, and after the body. */
#include "xla/mlir.h"

typedef struct {
    const char *name;
    bool may_be_scalar; /* its value need not be an attribute of elements */
} constant_operation;

static const constant_operation CONSTANT_OPERATIONS[] = {
    {"stablehlo.constant", false}, {"mhlo.constant", false}, {"chlo.constant", false},
    {"vhlo.constant_v1", false},   {"tosa.const", false},    {"tf.const", false},
    {"sdy.constant", false},       {"arith.constant", true},
};

static const constant_operation *constant_operation_named(ps_span name) {
    for (size_t i = 0; i < PS_COUNT(CONSTANT_OPERATIONS); i++)
        if (ps_spells(name, CONSTANT_OPERATIONS[i].name)) return &CONSTANT_OPERATIONS[i];
    return NULL;
}

static bool ends_with(ps_span name, const char *suffix) {
    const size_t n = strlen(suffix);
    return name.length >= n && memcmp(name.at + name.length - n, suffix, n) == 0;
}

static bool is_function(ps_span name) {
    return ps_spells(name, "func") || ends_with(name, ".func") || ends_with(name, ".func_v1");
}

static bool is_module(ps_span name) {
    return ps_spells(name, "module") || ends_with(name, ".module");
}

bool ps_starts_constant_operation(ps_scanner s) {
    return constant_operation_named(ps_take_name(&s));
}

bool ps_starts_mlir_module(ps_scanner s) {
    if (ps_take_text(&s, "{-#")) return true;
    if (ps_take(&s, '#') || ps_take(&s, '!')) /* an alias, as locations have */
        return !ps_touches(&s, ' ') && ps_take_any_word(&s).length && ps_take(&s, '=');
    const ps_span name = ps_take_name(&s);
    if (is_module(name) || is_function(name)) return ps_peek(&s) != '=';
    return memchr(name.at, '.', name.length) && ps_peek(&s) == '@';
}

typedef struct {
    ps_scanner *s;
    ptrdiff_t depth;           /* of brackets */
    bool has_body;             /* of a module or a function */
    ps_span previous, result;  /* the last name, and what the next operation is assigned to */
    ps_span function;          /* the last one that was declared */
    ptrdiff_t function_depth;  /* at which that was */
    ps_constant **awaits_name; /* its constants, while a generic function has no name yet */
    ps_constant **tail;
    ps_blob *blobs;
} finder;

/* ---- Constants ---- */

/* Moves past `value =` in a dictionary that has been opened, or else past its end. */
static ps_status find_value(ps_scanner *s, bool *found) {
    while (!ps_take(s, '}')) {
        ps_scanner after = *s;
        const ps_span key = ps_take_name(&after);
        const bool is_value = ps_spells(key, "value") || ps_spells(key, "values"); /* TOSA's */
        *found = is_value && ps_take(&after, '=');
        if (*found) {
            *s = after;
            return PS_OK;
        }
        PS_TRY(ps_skip_group(s));
    }
    return PS_OK;
}

static ps_status visit_constant(finder *f, const constant_operation *operation) {
    ps_scanner *s = f->s;
    ps_take_text(s, "()");
    bool found = false;
    while (!found && (ps_take_text(s, "<{") || ps_take(s, '{'))) {
        PS_TRY(find_value(s, &found));
        if (!found) ps_take(s, '>');
    }
    ps_take_text(s, "#vhlo.tensor_v1<");
    const bool in_function = f->depth > f->function_depth;
    f->depth += found; /* the dictionary that holds the value is still open */
    if (operation->may_be_scalar && !ps_starts_attribute(*s)) return PS_OK;

    const ps_span none = {0}, unnamed = {"constant", 8};
    ps_constant *constant = ps_append_constant(&f->tail, in_function ? f->function : none,
                                               f->result.at ? f->result : unnamed);
    return constant ? ps_parse_attribute(s, constant) : PS_MEMORY_ERROR;
}

/* ---- Functions ---- */

static void visit_function(finder *f, bool is_generic) {
    ps_scanner after = *f->s;
    if (!is_generic) {
        ps_take_any_word(&after); /* public, private or nested */
        if (!ps_take(&after, '@')) return;
    }
    f->function = is_generic ? (ps_span){0} : ps_take_name(&after);
    f->function_depth = f->depth;
    f->awaits_name = is_generic ? f->tail : NULL;
    *f->s = after;
}

static void visit_symbol_name(finder *f) {
    if (!ps_take(f->s, '=')) return;
    ps_take_text(f->s, "#vhlo.string_v1<");
    if (!ps_take_string(f->s, &f->function)) return;
    for (ps_constant *constant = *f->awaits_name; constant; constant = constant->next)
        constant->function = f->function;
    f->awaits_name = NULL;
}

/* ---- The outline ---- */

/* Whether the name just taken is an operation's, and not an attribute's or a location's. */
static bool names_operation(ps_scanner s, bool is_quoted) {
    if (is_quoted) return ps_take_text(&s, "()");
    return ps_peek(&s) != '=' && ps_peek(&s) != ',' && ps_peek(&s) != '}';
}

/* A quick test that most names, such as types and numbers, fail. */
static bool may_matter(ps_span name) {
    return memchr(name.at, '.', name.length) || ps_spells(name, "func") ||
           ps_spells(name, "module");
}

static ps_status visit_name(finder *f, ps_span name, bool is_quoted) {
    if (f->awaits_name && f->depth == f->function_depth + 1 && ps_spells(name, "sym_name")) {
        visit_symbol_name(f);
    } else if (may_matter(name) && names_operation(*f->s, is_quoted)) {
        const constant_operation *operation = constant_operation_named(name);
        if (operation) return visit_constant(f, operation);
        if (is_function(name)) visit_function(f, is_quoted);
        if (is_module(name)) f->function = (ps_span){0};
    }
    return PS_OK;
}

static ps_status visit_token(finder *f) {
    ps_scanner *s = f->s;
    const int c = ps_peek(s);
    const char *start = s->at;
    if (c == '{' && !f->depth) PS_TRY(ps_parse_resources(s, &f->blobs));
    if (s->at != start) return PS_OK;

    const ps_span name = ps_take_name(s);
    ps_span result = {0};
    if (s->at == start) {
        f->has_body |= c == '{' && !ps_spells(f->previous, "attributes");
        if ((f->depth += ps_depth_change(c)) < 0)
            return ps_syntax_error(s, "this '%c' closes nothing", c);
        PS_TRY(ps_skip_token(s));
        if (c == '@' || c == '#' || c == '!' || c == '^') ps_take_name(s);
    } else if (c == '%') {
        ps_take_text(s, ":1");
        if (ps_take(s, '=')) result = ps_without_percent(name);
    } else {
        PS_TRY(visit_name(f, name, c == '"'));
    }
    f->previous = name;
    f->result = result;
    return ps_poll_scanner(s);
}

static ps_status visit_all(finder *f) {
    while (ps_peek(f->s) >= 0 || f->depth) PS_TRY(visit_token(f));
    return PS_OK;
}

static ps_status visit_lone_attribute(finder *f) {
    ps_skip_assignment(f->s);
    ps_constant *constant = ps_append_constant(&f->tail, (ps_span){0}, (ps_span){0});
    if (!constant) return PS_MEMORY_ERROR;
    PS_TRY(ps_parse_attribute(f->s, constant));
    PS_TRY(ps_parse_resources(f->s, &f->blobs));
    return ps_peek(f->s) < 0 ? PS_OK : ps_expected(f->s, "the end of the attribute");
}

static ps_status visit_module(finder *f) {
    PS_TRY(visit_all(f));
    return f->has_body ? PS_OK : ps_expected(f->s, "the body of a module or a function");
}

static ps_status find_constants(ps_scanner *s, ps_status (*visit)(finder *), ps_constant **first) {
    finder f = {.s = s, .tail = first};
    ps_status status = visit(&f);
    if (!status) status = ps_resolve_resources(s, f.blobs, *first);
    ps_free_blobs(f.blobs);
    return status;
}

ps_status ps_parse_mlir_module(ps_scanner *s, ps_constant **first) {
    return find_constants(s, visit_module, first);
}

static ps_status require_one_value(const ps_scanner *s, const ps_constant *first) {
    if (!first || first->next) {
        const ps_scanner start = ps_scanner_at(s, s->begin);
        return ps_syntax_error(&start, "expected one tensor constant, found %s",
                               first ? "several; pyscalar.load reads a whole module" : "none");
    }
    if (first->value) return PS_OK;
    const ps_scanner at = ps_scanner_at(s, first->resource.at);
    if (!first->resource.length || ps_spells(first->resource, "__elided__"))
        return ps_syntax_error(&at, "the values were not printed: MLIR leaves a large constant out "
                                    "under --mlir-elide-elementsattrs-if-larger "
                                    "(large_elements_limit in Python)");
    return ps_syntax_error(&at, "the values were not printed: no blob of this name follows in a "
                                "section {-# dialect_resources: ... #-}");
}

ps_status ps_parse_mlir_literal(ps_scanner *s, bool is_operation, ps_literal **result) {
    ps_constant *first = NULL;
    ps_status status = find_constants(s, is_operation ? visit_all : visit_lone_attribute, &first);
    if (!status) status = require_one_value(s, first);
    if (!status) {
        *result = first->value;
        first->value = NULL;
    }
    ps_free_constants(first);
    return status;
}
