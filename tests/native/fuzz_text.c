/* Parses the input as literal text. What is accepted must print and read back to the same bits. */
#include "harness.h"

#include "xla/literal.h"

static void check_round_trip(const ps_literal *array) {
    ptrdiff_t strides[PS_MAX_RANK];
    ps_tensor t = {array->data, array->dtype, array->ndim, .shape = (ptrdiff_t *)array->dims,
                   strides};
    REQUIRE(!ps_count_elements(t.shape, t.ndim, t.dtype->itemsize, &t.size), "%s",
            ps_error_message());
    char *values;
    size_t length;
    REQUIRE(!ps_print_values(&t, &values, &length), "%s", ps_error_message());
    char *text = malloc(length + 2048);
    int at = sprintf(text, "%s[", t.dtype->xla_name);
    for (int axis = 0; axis < t.ndim; axis++)
        at += sprintf(text + at, axis ? ",%td" : "%td", t.shape[axis]);
    at += sprintf(text + at, "] %.*s", (int)length, values);
    ps_literal *again;
    REQUIRE(!ps_parse_literal(text, (size_t)at, &again), "%s: %s", text, ps_error_message());
    REQUIRE(!memcmp(again->data, t.data, (size_t)t.size << t.dtype->log2_size), "%s", text);
    ps_free_literal(again), ps_free(values), free(text);
}

static void check_all(const ps_literal *literal) {
    for (; literal; literal = literal->next)
        literal->kind == PS_LITERAL_ARRAY ? check_round_trip(literal) : check_all(literal->first);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    ps_literal *literal;
    ps_status status = ps_parse_literal((const char *)data, size, &literal);
    REQUIRE(!status || (status == PS_VALUE_ERROR && !strncmp(ps_error_message(), "line ", 5)), "%s",
            ps_error_message());
    check_all(literal);
    ps_free_literal(literal);
    return 0;
}
