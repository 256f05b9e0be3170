/* Packed integer fields, in bulk. The protobuf library finds them in a message. */
#include "xla/literal.h"

enum { MAX_VARINT_BYTES = 10 };

ps_status ps_decode_varints(const ps_tensor *dst, const uint8_t *bytes, size_t length) {
    const ps_dtype *type = dst->dtype;
    const uint8_t *end = bytes + length;
    ptrdiff_t count = 0;
    for (; bytes < end; count++) {
        uint64_t value = 0;
        int n = 0;
        do {
            if (bytes == end || n == MAX_VARINT_BYTES)
                return ps_fail(PS_VALUE_ERROR, "value %td is a truncated or overlong varint",
                               count);
            value |= (uint64_t)(*bytes & 0x7f) << 7 * n++;
        } while (*bytes++ & 0x80);
        /* A negative number is extended to 64 bits, though some writers stop at the type's. */
        const uint64_t high = value & ~ps_value_mask(type);
        if (type->kind == 'b')
            value = value != 0;
        else if (high && !(value & ps_sign_bit(type) && high == ~ps_value_mask(type)))
            return ps_fail(PS_VALUE_ERROR, "%s cannot hold value %td of the data", type->xla_name,
                           count);
        if (count < dst->size)
            ps_store_bits(dst->data + (count << type->log2_size), type->log2_size, value);
    }
    if (count == dst->size) return PS_OK;
    return ps_fail(PS_VALUE_ERROR, "too %s values: the shape needs %td, but the data holds %td",
                   count < dst->size ? "few" : "many", dst->size, count);
}

size_t ps_encode_varints(uint8_t *bytes, const ps_tensor *src) {
    const ps_dtype *type = src->dtype;
    size_t length = 0;
    for (ptrdiff_t i = 0; i < src->size; i++) {
        ps_scalar scalar = ps_load_scalar(type, src->data + (i << type->log2_size));
        uint64_t value = type->kind == 'b' ? scalar.as.boolean : scalar.as.unsigned_integer;
        do {
            if (bytes) bytes[length] = (uint8_t)(value > 0x7f ? value | 0x80 : value);
            length++;
        } while (value >>= 7);
    }
    return length;
}
