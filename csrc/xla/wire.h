/* The parts of protobuf's wire format that carry bulk data, which the protobuf library would copy
 * twice or hand over a number at a time. */
#ifndef PS_WIRE_H
#define PS_WIRE_H

#include "layout/tensor.h"

typedef enum {
    PS_VARINT,
    PS_FIXED64,
    PS_DELIMITED,
    PS_GROUP_START,
    PS_GROUP_END,
    PS_FIXED32,
} ps_wire_type;

typedef struct {
    uint32_t tag; /* the field's number times 8, plus the wire type */
    const uint8_t *payload;
    size_t length;
} ps_record;

/* Reads the record at `*at` and moves past it. A group is one record, with no payload. */
ps_status ps_next_record(const uint8_t **at, const uint8_t *end, ps_record *record);

/* The payload of a packed repeated field, as proto3 writes integers and booleans. */
/* Fills a row-major tensor, and fails unless the payload holds exactly its elements. */
ps_status ps_decode_varints(const ps_tensor *dst, const uint8_t *bytes, size_t length);
/* Returns the length. With no `bytes`, it only measures. */
size_t ps_encode_varints(uint8_t *bytes, const ps_tensor *src);

#endif
