/* Tells the kinds of text apart, and hands each to its grammar. */
#include "xla/text.h"

#include "xla/hlo.h"
#include "xla/mlir.h"

static ps_scanner scanner_of(const char *text, size_t length) {
    const size_t mark = length >= 3 && memcmp(text, "\xef\xbb\xbf", 3) == 0 ? 3 : 0;
    return (ps_scanner){text + mark, text + mark, text + length, .polled = text};
}

static ps_text_kind kind_of(ps_scanner s) {
    if (ps_starts_mlir_module(s)) return PS_MLIR_MODULE;
    if (ps_starts_hlo_module(s)) return PS_HLO_MODULE;
    ps_skip_assignment(&s);
    if (ps_starts_attribute(s)) return PS_MLIR_ATTRIBUTE;
    return ps_starts_constant_operation(s) ? PS_MLIR_OPERATION : PS_HLO_LITERAL;
}

ps_text_kind ps_kind_of_text(const char *text, size_t length) {
    return kind_of(scanner_of(text, length));
}

static ps_status parse_literal(ps_scanner *s, ps_literal **result) {
    const ps_text_kind kind = kind_of(*s);
    if (kind == PS_HLO_LITERAL) return ps_parse_hlo_literal(s, result);
    if (kind == PS_MLIR_ATTRIBUTE || kind == PS_MLIR_OPERATION)
        return ps_parse_mlir_literal(s, kind == PS_MLIR_OPERATION, result);
    ps_peek(s);
    return ps_syntax_error(s, "this is a whole module, not one literal; to get its constants, use "
                              "pyscalar.load(path) or pyscalar.load(io.BytesIO(text.encode()))");
}

ps_status ps_parse_literal(const char *text, size_t length, ps_literal **result) {
    ps_scanner s = scanner_of(text, length);
    *result = NULL;
    const ps_float_state saved = ps_float_enter();
    const ps_status status = parse_literal(&s, result);
    ps_float_leave(saved);
    if (status) {
        ps_free_literal(*result);
        *result = NULL;
    }
    return status;
}

ps_status ps_parse_module(const char *text, size_t length, ps_constant **first) {
    ps_scanner s = scanner_of(text, length);
    *first = NULL;
    const ps_float_state saved = ps_float_enter();
    const ps_status status = kind_of(s) == PS_HLO_MODULE ? ps_parse_hlo_module(&s, first)
                                                         : ps_parse_mlir_module(&s, first);
    ps_float_leave(saved);
    if (status) {
        ps_free_constants(*first);
        *first = NULL;
    }
    return status;
}
