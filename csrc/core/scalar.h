/* One tagged value, of the kinds that a host language has. */
#ifndef PS_SCALAR_H
#define PS_SCALAR_H

#include "reference.h"

/* `type` is bool, int64, uint64, float64 or complex128, and the union is an element of it. */
typedef struct {
    const ps_dtype *type;
    union {
        bool boolean;
        int64_t signed_integer;
        uint64_t unsigned_integer;
        double parts[2];
    } as;
} ps_scalar;

/* The exact value of a float's bits, whatever the floating-point environment. */
double ps_float_value(const ps_dtype *type, uint64_t bits);

/* The exact value of an element. */
PS_INLINE ps_scalar ps_load_scalar(const ps_dtype *type, const char *src) {
    const ps_dtype *part = type->part;
    uint64_t bits = ps_load_bits(src, part->width);
    switch (type->kind) {
    case 'f': return (ps_scalar){PS_TYPE(FLOAT64), .as.parts = {ps_float_value(type, bits)}};
    case 'b': return (ps_scalar){PS_TYPE(BOOL), .as.boolean = bits != 0};
    case 'u':
        return (ps_scalar){PS_TYPE(UINT64), .as.unsigned_integer = bits & ps_value_mask(type)};
    case 'i':
        bits = ((bits & ps_value_mask(type)) ^ ps_sign_bit(type)) - ps_sign_bit(type);
        return (ps_scalar){PS_TYPE(INT64), .as.unsigned_integer = bits};
    default:
        return (ps_scalar){
            PS_TYPE(COMPLEX128),
            .as.parts = {ps_float_value(part, bits),
                         ps_float_value(part, ps_load_bits(src + part->itemsize, part->width))}};
    }
}

/* Fails unless a tensor of `size` elements has an item. */
PS_INLINE ps_status ps_require_one_element(ptrdiff_t size) {
    if (size == 1) return PS_OK;
    return ps_fail(PS_VALUE_ERROR, "a Tensor with %td elements cannot be converted to Scalar",
                   size);
}

#endif
