#include "files/gguf.h"

#include <string.h>

enum { STRING = 8, ARRAY = 9, N_TYPES = 13, MAX_DEPTH = 16 };

/* The bytes of a number, of a string's length, or of an array's item type and count. */
static const uint8_t FIXED_BYTES[N_TYPES] = {1, 1, 2, 2, 4, 4, 4, 1, 8, 12, 8, 8, 8};

typedef struct {
    const uint8_t *bytes;
    size_t length, offset;
} cursor;

/* Moves past `count` items, or to just beyond the end if they are not all there. */
static bool advance(cursor *c, uint64_t count, size_t item_bytes) {
    const bool fits = c->offset <= c->length && count <= (c->length - c->offset) / item_bytes;
    c->offset = fits ? c->offset + (size_t)count * item_bytes : c->length + 1;
    return fits;
}

static bool read_number(cursor *c, void *number, size_t n_bytes) {
    if (!advance(c, n_bytes, 1)) return false;
    memcpy(number, c->bytes + c->offset - n_bytes, n_bytes);
    return true;
}

static ps_status skip_values(cursor *c, uint32_t type, uint64_t count, int depth) {
    if (type >= N_TYPES) return ps_fail(PS_VALUE_ERROR, "%u is not a GGUF value type", type);
    if (depth > MAX_DEPTH)
        return ps_fail(PS_VALUE_ERROR, "arrays are nested more than %d deep", MAX_DEPTH);
    const size_t start = c->offset;
    if (!advance(c, count, FIXED_BYTES[type]) || (type != STRING && type != ARRAY)) return PS_OK;
    c->offset = start;
    for (uint64_t i = 0; i < count && c->offset <= c->length; i++) {
        uint32_t item_type;
        uint64_t n;
        if (type == STRING) {
            if (read_number(c, &n, sizeof n)) advance(c, n, 1);
        } else if (read_number(c, &item_type, sizeof item_type) && read_number(c, &n, sizeof n)) {
            PS_TRY(skip_values(c, item_type, n, depth + 1));
        }
    }
    return PS_OK;
}

ps_status ps_gguf_skip_value(const uint8_t *bytes, size_t length, uint32_t type, size_t *offset) {
    cursor c = {bytes, length, *offset};
    PS_TRY(skip_values(&c, type, 1, 0));
    *offset = c.offset;
    return PS_OK;
}
