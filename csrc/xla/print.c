/* Values in the one-line form of XLA's printer. */
#include "xla/text.h"

#include "number/decimal.h"

#include <inttypes.h>
#include <stdio.h>

_Static_assert(PS_LEAST_PRINT_BYTES > 4 * PS_MAX_RANK + 2 * PS_FORMAT_BYTES + 16,
               "an item fits with all its braces");

static char *put(char *at, const char *text) {
    while (*text) *at++ = *text++;
    return at;
}

static char *put_real(char *at, const ps_dtype *type, const char *src) {
    const uint64_t bits = ps_load_bits(src, type->log2_size);
    const ps_real value = ps_decode(type, bits);
    /* XLA's parser loses the sign of "-0". */
    if (value.category == PS_ZERO && value.negative) return put(at, "-0.0");
    if (value.category != PS_NAN) return at + ps_format_real(at, type, bits);
    at = put(at, value.negative ? "-nan" : "nan");
    const uint64_t mantissa = (UINT64_C(1) << type->mantissa_bits) - 1;
    if ((bits ^ ps_nan_code(type)) & mantissa)
        at += snprintf(at, PS_FORMAT_BYTES - 4, "(0x%" PRIx64 ")", bits & mantissa);
    return at;
}

static char *put_element(char *at, const ps_tensor *t, const char *src) {
    const ps_dtype *part = t->dtype->part;
    if (part->kind == 'b' && !t->ndim) return put(at, *src ? "true" : "false");
    if (!ps_is_complex(t->dtype)) return put_real(at, part, src);
    at = put_real(put(at, "("), part, src);
    return put(put_real(put(at, ", "), part, src + part->itemsize), ")");
}

static char *put_brace(char *at, const ps_tensor *t, int axis, bool opens) {
    const bool spaced = t->ndim > 1 && (axis + 1 < t->ndim || t->shape[axis] > 1);
    return put(at, opens ? (spaced ? "{ " : "{") : (spaced ? " }" : "}"));
}

/* Braces nest down to the first axis of length 0. */
static int axes_with_items(const ps_tensor *t) {
    int n = 0;
    while (n < t->ndim && t->shape[n]) n++;
    return n;
}

/* Writes an element or an empty pair of braces, with the braces around it, and moves on. */
static char *put_item(char *at, ps_printer *p, int n_axes) {
    const ps_tensor *t = p->t;
    int axis = n_axes;
    while (axis && !p->position[axis - 1]) axis--;
    for (; axis < n_axes; axis++) at = put_brace(at, t, axis, true);
    at = t->size ? put_element(at, t, t->data + p->offset_bytes)
                 : put_brace(put_brace(at, t, n_axes, true), t, n_axes, false);
    while (axis--) {
        if (++p->position[axis] < t->shape[axis]) {
            p->offset_bytes += t->strides[axis];
            return put(at, ", ");
        }
        p->offset_bytes -= (t->shape[axis] - 1) * t->strides[axis];
        p->position[axis] = 0;
        at = put_brace(at, t, axis, false);
    }
    p->done = true;
    return at;
}

size_t ps_shortest_text_bytes(const ps_tensor *t) {
    ptrdiff_t n_items = 1;
    for (int axis = axes_with_items(t); axis--;) n_items *= t->shape[axis];
    return (size_t)PS_MIN(n_items, PTRDIFF_MAX / 3) * 3 - 2;
}

size_t ps_print_values(ps_printer *p, char *text, size_t capacity) {
    PS_ASSERT(capacity >= PS_LEAST_PRINT_BYTES && !p->t->swapped);
    const int n_axes = axes_with_items(p->t);
    char *at = text;
    const ps_float_state saved = ps_float_enter();
    while (!p->done && (size_t)(at - text) <= capacity - PS_LEAST_PRINT_BYTES)
        at = put_item(at, p, n_axes);
    ps_float_leave(saved);
    return (size_t)(at - text);
}
