#include "xla/wire.h"

enum { MAX_VARINT_BYTES = 10 };

PS_INLINE bool take_varint(const uint8_t **at, const uint8_t *end, uint64_t *value) {
    *value = 0;
    for (int n = 0; n < MAX_VARINT_BYTES && *at < end; n++) {
        const uint8_t byte = *(*at)++;
        *value |= (uint64_t)(byte & 0x7f) << 7 * n;
        if (byte < 0x80) return true;
    }
    return false;
}

static bool take_record(const uint8_t **at, const uint8_t *end, ps_record *record) {
    uint64_t tag, value, length = 0;
    if (!take_varint(at, end, &tag) || tag < 8 || tag > UINT32_MAX) return false;
    const uint8_t *after = *at;
    switch (tag & 7) {
    case PS_VARINT:
        if (!take_varint(&after, end, &value)) return false;
        length = (uint64_t)(after - *at);
        break;
    case PS_DELIMITED:
        if (!take_varint(at, end, &length)) return false;
        break;
    case PS_FIXED32: length = 4; break;
    case PS_FIXED64: length = 8; break;
    case PS_GROUP_START:
    case PS_GROUP_END: break;
    default: return false;
    }
    if (length > (uint64_t)(end - *at)) return false;
    *record = (ps_record){(uint32_t)tag, *at, length};
    *at += length;
    return true;
}

ps_status ps_next_record(const uint8_t **at, const uint8_t *end, ps_record *record) {
    bool ok = take_record(at, end, record) && (record->tag & 7) != PS_GROUP_END;
    for (size_t depth = ok && (record->tag & 7) == PS_GROUP_START; ok && depth;) {
        ps_record inner = {0};
        ok = take_record(at, end, &inner);
        if ((inner.tag & 7) == PS_GROUP_START) depth++;
        if ((inner.tag & 7) == PS_GROUP_END) depth--;
    }
    return ok ? PS_OK : ps_fail(PS_VALUE_ERROR, "not an XLA proto, or one that is truncated");
}

ps_status ps_decode_varints(const ps_tensor *dst, const uint8_t *bytes, size_t length) {
    const ps_dtype *type = dst->dtype;
    const uint8_t *end = bytes + length;
    ptrdiff_t count = 0;
    for (; bytes < end; count++) {
        uint64_t value;
        if (!take_varint(&bytes, end, &value))
            return ps_fail(PS_VALUE_ERROR, "value %td is a truncated or overlong varint", count);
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
