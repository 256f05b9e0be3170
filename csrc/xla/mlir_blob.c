/* Raw data in MLIR: hex strings, in an attribute or in the resources that follow a module.
 *
 *   resources = "{-#" "dialect_resources" ":" "{" "builtin" ":" "{" (key ":" hex-string)... "}" "}"
 *               "#-}" */
#include "layout/pack.h"
#include "xla/elements.h"
#include "xla/mlir.h"

#include <stdlib.h>

/* ---- Hex strings ---- */

enum { BLOCK_BYTES = 4096, WORK_PER_BYTE = 16 };

typedef struct {
    const uint8_t *digits;
    uint8_t *dst;
    size_t n_bytes;
    uint8_t mask;
    atomic_bool *malformed;
} hex_job;

PS_INLINE uint8_t is_not_hex(uint8_t c) {
    return ((uint8_t)(c - '0') > 9) & ((uint8_t)((c | 0x20) - 'a') > 5);
}

PS_INLINE uint8_t digit_value(uint8_t c) { return (uint8_t)((c & 15) + ((int8_t)c > '9' ? 9 : 0)); }

/* The loop has no branch, so the compiler makes SIMD code of it. */
static void decode_blocks(const void *context, size_t begin, size_t end, PS_UNUSED char *scratch) {
    const hex_job job = *(const hex_job *)context;
    const size_t first = begin * BLOCK_BYTES, n = PS_MIN(end * BLOCK_BYTES, job.n_bytes) - first;
    const uint8_t *restrict digits = job.digits + 2 * first;
    uint8_t *restrict dst = job.dst + first;
    uint8_t malformed = 0;
    for (size_t i = 0; i < n; i++) {
        const uint8_t high = digits[2 * i], low = digits[2 * i + 1];
        malformed |= is_not_hex(high) | is_not_hex(low);
        dst[i] = (uint8_t)(digit_value(high) << 4 | digit_value(low)) & job.mask;
    }
    if (malformed) *job.malformed = true;
}

/* Allocates `*data`, and fills it with the bits in `mask` of each byte. */
static ps_status decode_hex(const ps_scanner *s, const char *digits, size_t n_bytes, uint8_t mask,
                            char **data) {
    if (!(*data = ps_alloc_or_fail(n_bytes))) return PS_MEMORY_ERROR;
    if (!n_bytes) return PS_OK;
    atomic_bool malformed = false;
    const hex_job job = {(const uint8_t *)digits, (uint8_t *)*data, n_bytes, mask, &malformed};
    PS_TRY(ps_parallel_for((n_bytes + BLOCK_BYTES - 1) / BLOCK_BYTES, BLOCK_BYTES * WORK_PER_BYTE,
                           0, decode_blocks, &job));
    if (!malformed) return PS_OK;
    const char *last = digits + 2 * n_bytes - 1;
    while (digits < last && !is_not_hex((uint8_t)*digits)) digits++;
    const ps_scanner at = ps_scanner_at(s, digits);
    return ps_syntax_error(&at, "expected a hex digit, found byte 0x%02x", (uint8_t)*digits);
}

/* How many bits of a byte count, where 0 stands for a boolean, which any bit makes true. */
static int bits_in_byte(const ps_dtype *type) {
    return type->kind == 'b' ? 0 : PS_MIN(type->bits, 8);
}

/* Allocates `*data`. Sub-byte elements and booleans get their usual bytes, as NumPy expects. */
static ps_status decode_elements(const ps_scanner *s, const char *digits, size_t n_bytes,
                                 const ps_dtype *type, char **data) {
    const int bits = bits_in_byte(type);
    PS_TRY(decode_hex(s, digits, n_bytes, bits ? (uint8_t)((1 << bits) - 1) : UINT8_MAX, data));
    if (bits) return PS_OK;
    char *bytes = *data;
    for (size_t i = 0; i < n_bytes; i++) bytes[i] = bytes[i] != 0;
    return PS_OK;
}

static ps_status count_bytes(const ps_scanner *at, ps_span hex, size_t *n_bytes) {
    *n_bytes = hex.length / 2 - 1;
    if (hex.length < 2 || memcmp(hex.at, "0x", 2) != 0)
        return ps_syntax_error(at, "expected hex data that starts with 0x; pyscalar does not read "
                                   "tensors of strings");
    return hex.length % 2 ? ps_syntax_error(at, "the hex data has an odd number of digits") : PS_OK;
}

static ps_status wrong_length(const ps_scanner *at, size_t needed, size_t given) {
    return ps_syntax_error(at, "too %s values: the shape needs %zu bytes, but the hex data has %zu",
                           given < needed ? "few" : "many", needed, given);
}

static ps_status unpack_bits(ps_literal *array, size_t size) {
    char *data = ps_alloc_or_fail(size);
    if (!data) return PS_MEMORY_ERROR;
    ps_unpack((uint8_t *)data, (uint8_t *)array->data, size, 1);
    ps_free(array->data);
    array->data = data;
    return PS_OK;
}

ps_status ps_read_hex_elements(const ps_scanner *s, ps_span hex, ps_literal *array,
                               ptrdiff_t size) {
    const ps_scanner at = ps_scanner_at(s, hex.at);
    const ps_dtype *type = array->dtype;
    const size_t needed = (size_t)size << type->log2_size;
    size_t given;
    PS_TRY(count_bytes(&at, hex, &given));
    /* Older releases pack booleans eight to a byte, and a lone 0x01 is all true in newer ones. */
    const bool is_one_bit = type->kind == 'b' || type->bits == 1;
    const bool packed = is_one_bit && given != needed &&
                        given == ps_packed_bytes((size_t)size, 1) && !ps_spells(hex, "0x01");
    array->splat = !packed && given == (size_t)type->itemsize;
    if (given != needed && !packed && !array->splat) return wrong_length(&at, needed, given);

    if (!packed) return decode_elements(s, hex.at + 2, given, type, &array->data);
    PS_TRY(decode_hex(s, hex.at + 2, given, UINT8_MAX, &array->data));
    return unpack_bits(array, (size_t)size);
}

/* ---- Resources ---- */

enum { ALIGNMENT_BYTES = 4 }; /* a blob starts with the alignment that it wants */

struct ps_blob {
    ps_blob *next;
    ps_span key, hex;
    /* For each bits_in_byte, which constant has decoded it so, counting from 1; or 0. */
    ptrdiff_t first_user[8 + 1];
};

void ps_free_blobs(ps_blob *blobs) {
    while (blobs) {
        ps_blob *next = blobs->next;
        ps_free(blobs);
        blobs = next;
    }
}

/* Reads `key: value, ...` up to `close`. It follows `path` down to the blobs and skips the rest. */
static ps_status parse_entries(ps_scanner *s, const char *close, const char *const *path,
                               ps_blob **blobs) {
    for (; !ps_take_text(s, close); ps_take(s, ',')) {
        const ps_span key = ps_take_name(s);
        ps_span hex;
        if (!key.length) return ps_expected(s, "the name of a resource");
        PS_TRY(ps_expect(s, ':'));
        if (*path && ps_spells(key, *path) && ps_take(s, '{')) {
            PS_TRY(parse_entries(s, "}", path + 1, blobs));
        } else if (!*path && ps_take_string(s, &hex)) {
            ps_blob *blob = ps_alloc_or_fail(sizeof *blob);
            if (!blob) return PS_MEMORY_ERROR;
            *blob = (ps_blob){.next = *blobs, .key = key, .hex = hex};
            *blobs = blob;
        } else {
            PS_TRY(ps_skip_group(s));
        }
        PS_TRY(ps_poll_scanner(s));
    }
    return PS_OK;
}

ps_status ps_parse_resources(ps_scanner *s, ps_blob **blobs) {
    static const char *const PATH[] = {"dialect_resources", "builtin", NULL};
    return ps_take_text(s, "{-#") ? parse_entries(s, "#-}", PATH, blobs) : PS_OK;
}

static int compare_text(ps_span a, ps_span b) {
    return a.length != b.length ? (a.length < b.length ? -1 : 1) : memcmp(a.at, b.at, a.length);
}

/* By the text, and then by the place in the file. */
static int compare_keys(ps_span a, ps_span b) {
    const int order = compare_text(a, b);
    return order ? order : (a.at > b.at) - (a.at < b.at);
}

static int compare_blobs(const void *a, const void *b) {
    return compare_keys((*(ps_blob *const *)a)->key, (*(ps_blob *const *)b)->key);
}

/* A file of several modules may repeat a key, so the next blob of that name is preferred. */
static ps_blob *find_blob(ps_blob **sorted, size_t n, ps_span key) {
    size_t low = 0;
    for (size_t high = n; low < high;) {
        const size_t middle = low + (high - low) / 2;
        if (compare_keys(sorted[middle]->key, key) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    if (low < n && !compare_text(sorted[low]->key, key)) return sorted[low];
    return low && !compare_text(sorted[low - 1]->key, key) ? sorted[low - 1] : NULL;
}

static ps_status use_blob(const ps_scanner *s, ps_blob *blob, ps_constant *constant,
                          ptrdiff_t index) {
    const ps_scanner at = ps_scanner_at(s, blob->hex.at);
    ps_literal *array = constant->value;
    ptrdiff_t size;
    size_t given;
    PS_TRY(ps_size_of_array(&at, array, &size));
    PS_TRY(count_bytes(&at, blob->hex, &given));
    if (given < ALIGNMENT_BYTES) return ps_syntax_error(&at, "the blob lacks its alignment");
    given -= ALIGNMENT_BYTES;
    const size_t needed = (size_t)size << array->dtype->log2_size;
    if (given != needed) return wrong_length(&at, needed, given);
    ptrdiff_t *first_user = &blob->first_user[bits_in_byte(array->dtype)];
    constant->lender = *first_user - 1;
    if (*first_user) return PS_OK;
    *first_user = index + 1;
    const char *digits = blob->hex.at + 2 + 2 * ALIGNMENT_BYTES;
    return decode_elements(s, digits, given, array->dtype, &array->data);
}

ps_status ps_resolve_resources(const ps_scanner *s, ps_blob *blobs, ps_constant *first) {
    size_t n = 0;
    for (const ps_blob *blob = blobs; blob; blob = blob->next) n++;
    ps_blob **sorted = ps_alloc_or_fail(n * sizeof *sorted);
    if (!sorted) return PS_MEMORY_ERROR;
    for (size_t i = 0; i < n; i++, blobs = blobs->next) sorted[i] = blobs;
    qsort(sorted, n, sizeof *sorted, compare_blobs);

    ps_status status = PS_OK;
    ptrdiff_t index = 0;
    for (ps_constant *constant = first; constant && !status; constant = constant->next, index++) {
        if (!constant->resource.at) continue;
        ps_blob *blob = find_blob(sorted, n, constant->resource);
        if (blob)
            status = use_blob(s, blob, constant, index);
        else {
            ps_free_literal(constant->value);
            constant->value = NULL;
        }
    }
    ps_free(sorted);
    return status;
}
