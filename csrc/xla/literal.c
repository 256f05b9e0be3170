#include "xla/literal.h"

static ps_status allocate(ps_literal **slot, ps_literal_kind kind, int ndim) {
    *slot = ps_alloc_or_fail(sizeof(ps_literal) + 2 * (size_t)ndim * sizeof(ptrdiff_t));
    if (!*slot) return PS_MEMORY_ERROR;
    **slot = (ps_literal){.kind = kind, .ndim = ndim};
    return PS_OK;
}

ps_status ps_new_literal(ps_literal **slot, ps_literal_kind kind) {
    return allocate(slot, kind, 0);
}

ps_status ps_new_array(ps_literal **slot, const ps_dtype *dtype, const ptrdiff_t *shape, int ndim) {
    PS_TRY(ps_require_available(dtype));
    PS_TRY(allocate(slot, PS_LITERAL_ARRAY, ndim));
    (*slot)->dtype = dtype;
    for (int axis = 0; axis < ndim; axis++) {
        (*slot)->dims[axis] = shape[axis];
        (*slot)->dims[ndim + axis] = ndim - 1 - axis;
    }
    return PS_OK;
}

ps_constant *ps_append_constant(ps_constant ***tail, ps_span function, ps_span name) {
    ps_constant *constant = ps_alloc_or_fail(sizeof *constant);
    if (!constant) return NULL;
    *constant = (ps_constant){.function = function, .name = name, .lender = -1};
    **tail = constant;
    *tail = &constant->next;
    return constant;
}

void ps_free_literal(ps_literal *literal) {
    while (literal) {
        ps_literal *next = literal->next;
        ps_free_literal(literal->first);
        ps_free(literal->data);
        ps_free(literal);
        literal = next;
    }
}

void ps_free_constants(ps_constant *first) {
    while (first) {
        ps_constant *next = first->next;
        ps_free_literal(first->value);
        ps_free(first);
        first = next;
    }
}
