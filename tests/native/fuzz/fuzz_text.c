/* Parses the input as HLO or MLIR text, a literal or a module. What is accepted must print and
 * read back to the same bits, and what is refused must say where. */
#include "harness.h"

#include "xla/text.h"

enum { MOST_PRINTED_BYTES = 1 << 16 };

/* `data` is the array's own, or its lender's. */
static void check_round_trip(const ps_literal *array, char *data) {
    ptrdiff_t strides[PS_MAX_RANK] = {0};
    ps_tensor t = {data, array->dtype, array->ndim, .shape = (ptrdiff_t *)array->dims, strides};
    REQUIRE(!ps_count_elements(t.shape, t.ndim, t.dtype->itemsize, &t.size), "%s",
            ps_error_message());
    if (!array->splat) ps_row_major_strides(t.shape, t.ndim, t.dtype->itemsize, strides);

    static char text[4096 + MOST_PRINTED_BYTES];
    const char *name = t.dtype->xla_name;
    size_t length = (size_t)sprintf(text, "%s[", name ? name : "");
    for (int axis = 0; axis < t.ndim; axis++)
        length += (size_t)sprintf(text + length, axis ? ",%td" : "%td", t.shape[axis]);
    length += (size_t)sprintf(text + length, "] ");
    if (ps_shortest_text_bytes(&t) > MOST_PRINTED_BYTES / 16) return;
    ps_printer printer = {.t = &t};
    length += ps_print_values(&printer, text + length, MOST_PRINTED_BYTES);
    if (!printer.done || !name) return;

    ps_literal *again;
    REQUIRE(!ps_parse_literal(text, length, &again), "%.*s: %s", (int)length, text,
            ps_error_message());
    for (ptrdiff_t i = 0; i < t.size; i++) {
        char element[16];
        memcpy(element, ps_element_at(&t, (uint64_t)i), (size_t)t.dtype->itemsize);
        /* A resource keeps whatever bits lie above the value. */
        if (t.dtype->bits < 8) *element &= (char)ps_value_mask(t.dtype);
        if (t.dtype->kind == 'b') *element = *element != 0;
        REQUIRE(!memcmp(again->data + i * t.dtype->itemsize, element, (size_t)t.dtype->itemsize),
                "%.*s", (int)length, text);
    }
    ps_free_literal(again);
}

static void check_all(const ps_literal *literal) {
    for (; literal; literal = literal->next)
        literal->kind == PS_LITERAL_ARRAY ? check_round_trip(literal, literal->data)
                                          : check_all(literal->first);
}

static void check_constants(const ps_constant *first) {
    for (const ps_constant *constant = first; constant; constant = constant->next) {
        const ps_constant *lender = first;
        for (ptrdiff_t i = 0; i < constant->lender; i++) lender = lender->next;
        constant->lender < 0 ? check_all(constant->value)
                             : check_round_trip(constant->value, lender->value->data);
    }
}

int LLVMFuzzerInitialize(PS_UNUSED int *argc, PS_UNUSED char ***argv) {
    REQUIRE(use_isa("portable"), "there are no kernels");
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    const char *text = (const char *)data;
    const ps_text_kind kind = ps_kind_of_text(text, size);
    ps_literal *literal = NULL;
    ps_constant *first = NULL;
    const ps_status status = kind == PS_HLO_MODULE || kind == PS_MLIR_MODULE
                                 ? ps_parse_module(text, size, &first)
                                 : ps_parse_literal(text, size, &literal);
    REQUIRE(!status || (status == PS_VALUE_ERROR && !strncmp(ps_error_message(), "line ", 5)), "%s",
            ps_error_message());
    check_all(literal);
    check_constants(first);
    ps_free_literal(literal);
    ps_free_constants(first);
    return 0;
}
