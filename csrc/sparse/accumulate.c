/* Adds entries straight into a dense tensor of their own dtype.
 *
 * Integers simply wrap. A float goes into its cell if that is still empty, which most are. The
 * second one for a cell opens an exact running sum, and until the end the cell holds that sum's
 * number, as the payload of a NaN. */
#include "sparse/entries.h"

#include "cast/convert.h"
#include "number/sum.h"
#include "runtime/pool.h"

enum { BLOCK = 512, KEYS_AHEAD = 24, MAX_SUMS = 1 << 22 /* what float32's payload can count */ };

typedef struct {
    char *cell;
    double high, low, lost;
} open_sum;
_Static_assert(sizeof(open_sum) <= 32, "the room for work holds one for each entry");

typedef struct {
    const ps_dtype *type; /* of a part */
    char *cells;
    open_sum *sums;
    size_t n_sums, capacity;
} accumulation;

PS_INLINE double float_of(uint64_t bits, int log2_size) {
    float narrow;
    double wide;
    memcpy(&narrow, &bits, sizeof narrow);
    memcpy(&wide, &bits, sizeof wide);
    return log2_size == 2 ? narrow : wide;
}

/* Returns false for a NaN, or if there is no room for another sum. */
PS_INLINE bool add_float(accumulation *a, char *cell, uint64_t bits, int log2_size) {
    const uint64_t infinity = log2_size == 2 ? 0x7f800000 : UINT64_C(0x7ff) << 52;
    const uint64_t nan = infinity | infinity >> 1, magnitudes = infinity | (infinity - 1);
    const uint64_t held = ps_load_bits(cell, log2_size);
    /* A zero cannot mark its cell as taken, so it opens a sum too. */
    if (!held && (bits & magnitudes) - 1 < infinity) {
        ps_store_bits(cell, log2_size, bits);
        return true;
    }
    const double value = float_of(bits, log2_size);
    if (value != value) return false;
    open_sum *sum;
    if ((held & nan) == nan) {
        /* The target is the user's memory, which another thread could write to. */
        if ((held ^ nan) >= a->n_sums) return false;
        sum = &a->sums[held ^ nan];
    } else {
        if (a->n_sums == a->capacity) return false;
        ps_store_bits(cell, log2_size, nan | a->n_sums);
        sum = &a->sums[a->n_sums++];
        *sum = (open_sum){cell, held ? float_of(held, log2_size) : -0.0, 0, 0};
    }
    ps_short_sum_add(&sum->high, &sum->low, &sum->lost, value);
    return true;
}

PS_INLINE bool add_floats(accumulation *a, const uint64_t *keys, const char *values, size_t n,
                          int log2_size, size_t parts) {
    char *const cells = a->cells;
    for (size_t i = 0; i < n; i++) {
        __builtin_prefetch(cells + (keys[i + KEYS_AHEAD] * parts << log2_size), 1);
        for (size_t part = 0; part < parts; part++, values += 1 << log2_size)
            if (!add_float(a, cells + ((keys[i] * parts + part) << log2_size),
                           ps_load_bits(values, log2_size), log2_size))
                return false;
    }
    return true;
}

PS_INLINE bool add_integers(accumulation *a, const uint64_t *keys, const char *values, size_t n,
                            int log2_size) {
    char *const cells = a->cells;
    const uint64_t mask = ps_value_mask(a->type);
    const bool is_boolean = log2_size == 0 && a->type->kind == 'b';
    for (size_t i = 0; i < n; i++) {
        __builtin_prefetch(cells + (keys[i + KEYS_AHEAD] << log2_size), 1);
        char *cell = cells + (keys[i] << log2_size);
        const uint64_t sum =
            ps_load_bits(cell, log2_size) + ps_load_bits(values + (i << log2_size), log2_size);
        ps_store_bits(cell, log2_size, is_boolean ? sum != 0 : sum & mask);
    }
    return true;
}

static bool add_block(accumulation *a, const ps_dtype *type, const uint64_t *keys,
                      const char *values, size_t n) {
    if (type == PS_TYPE(FLOAT32)) return add_floats(a, keys, values, n, 2, 1);
    if (type == PS_TYPE(FLOAT64)) return add_floats(a, keys, values, n, 3, 1);
    if (type == PS_TYPE(COMPLEX64)) return add_floats(a, keys, values, n, 2, 2);
    if (type == PS_TYPE(COMPLEX128)) return add_floats(a, keys, values, n, 3, 2);
    switch (type->log2_size) {
    case 0: return add_integers(a, keys, values, n, 0);
    case 1: return add_integers(a, keys, values, n, 1);
    case 2: return add_integers(a, keys, values, n, 2);
    default: return add_integers(a, keys, values, n, 3);
    }
}

static ps_status add_all(accumulation *a, const ps_sparse *t, bool *done) {
    const ps_dtype *type = t->values->dtype;
    uint64_t keys[BLOCK + KEYS_AHEAD] = {0};
    for (size_t first = 0; first < entry_count(t); first += BLOCK) {
        const size_t n = PS_MIN(BLOCK, entry_count(t) - first);
        PS_TRY(ps_poll_at(first, n));
        if (!ps_sparse_keys(t, first, n, keys)) return ps_sparse_refuse(t);
        if (!add_block(a, type, keys, t->values->data + (first << type->log2_size), n))
            return PS_OK;
    }
    for (const open_sum *sum = a->sums; sum < a->sums + a->n_sums; sum++) {
        if (sum->lost != 0) return PS_OK;
        ps_store_bits(sum->cell, a->type->log2_size,
                      ps_short_sum_bits(a->type, sum->high, sum->low));
    }
    *done = true;
    return PS_OK;
}

ps_status ps_sparse_accumulate(const ps_tensor *dst, const ps_sparse *t, void *work, bool *done) {
    const ps_dtype *type = t->values->dtype;
    if (dst->dtype != type || (ps_is_float(type->part) && type->part->bits < 32) ||
        entry_size(t) != 1 || dst->swapped || !ps_is_row_major(dst) ||
        ps_may_overlap(dst, t->values) || ps_may_overlap(dst, t->indices))
        return PS_OK;
    PS_TRY(ps_sparse_check_bounds(t));
    PS_TRY(ps_fill(dst, (const char[16]){0}));
    accumulation a = {type->part, dst->data, work, 0, PS_MIN(entry_count(t), MAX_SUMS)};
    const ps_float_state saved = ps_float_enter();
    const ps_status status = add_all(&a, t, done);
    ps_float_leave(saved);
    return status;
}
