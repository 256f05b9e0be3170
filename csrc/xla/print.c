/* Values in the one-line form of XLA's printer. */
#include "xla/literal.h"

#include "number/decimal.h"
#include "runtime/pool.h"

#include <inttypes.h>
#include <stdio.h>

enum { ITEMS_BETWEEN_POLLS = 1 << 16 };

typedef struct {
    const ps_tensor *t;
    const char *src;
    char *at;
    size_t n_items;
} printer;

static void put(printer *p, const char *text) {
    while (*text) *p->at++ = *text++;
}

static void print_real(printer *p, const ps_dtype *type) {
    const uint64_t bits = ps_load_bits(p->src, type->log2_size);
    const ps_real value = ps_decode(type, bits);
    p->src += type->itemsize;
    if (type->kind == 'b' && !p->t->ndim) {
        put(p, bits ? "true" : "false");
    } else if (value.category == PS_ZERO && value.negative) {
        put(p, "-0.0"); /* XLA's parser loses the sign of "-0" */
    } else if (value.category == PS_NAN) {
        put(p, value.negative ? "-nan" : "nan");
        const uint64_t mantissa = (UINT64_C(1) << type->mantissa_bits) - 1;
        if ((bits ^ ps_nan_code(type)) & mantissa)
            p->at += snprintf(p->at, PS_FORMAT_BYTES - 4, "(0x%" PRIx64 ")", bits & mantissa);
    } else {
        p->at += ps_format_real(p->at, type, bits);
    }
}

static ps_status print_axis(printer *p, int axis) {
    const ps_tensor *t = p->t;
    if (++p->n_items % ITEMS_BETWEEN_POLLS == 0) PS_TRY(ps_poll());
    if (axis == t->ndim && ps_is_complex(t->dtype)) {
        put(p, "("), print_real(p, t->dtype->part), put(p, ", ");
        print_real(p, t->dtype->part), put(p, ")");
    } else if (axis == t->ndim) {
        print_real(p, t->dtype);
    } else {
        const bool spaced = t->ndim > 1 && (axis + 1 < t->ndim || t->shape[axis] > 1);
        put(p, spaced ? "{ " : "{");
        for (ptrdiff_t i = 0; i < t->shape[axis]; i++) {
            if (i) put(p, ", ");
            PS_TRY(print_axis(p, axis + 1));
        }
        put(p, spaced ? " }" : "}");
    }
    return PS_OK;
}

ps_status ps_print_values(const ps_tensor *t, char **text, size_t *length) {
    ptrdiff_t room = (PS_FORMAT_BYTES + 2) << ps_is_complex(t->dtype);
    for (int axis = t->ndim - 1; axis >= 0; axis--)
        if (ps_multiply_overflows(room, t->shape[axis], &room) || ps_add_overflows(room, 6, &room))
            room = PTRDIFF_MAX;
    if (!(*text = ps_alloc_or_fail((size_t)room))) return PS_MEMORY_ERROR;
    printer p = {t, t->data, *text, 0};
    ps_float_state saved = ps_float_enter();
    ps_status status = print_axis(&p, 0);
    ps_float_leave(saved);
    *length = (size_t)(p.at - *text);
    if (status) ps_free(*text);
    return status;
}
