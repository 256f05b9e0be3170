/* Adds entries straight into a dense tensor of their own dtype.
 *
 * Integers simply wrap. A float is stored in its cell, which most often was empty. If it displaces
 * another, the cell gets an exact running sum, and until the end holds that sum's number as the
 * payload of a NaN. The stores of a block come first and do not branch, so that their cache misses
 * overlap. */
#include "sparse/entries.h"

#include "cast/convert.h"
#include "kernels/kernels.h"
#include "number/sum.h"
#include "runtime/pool.h"

enum { BLOCK = 256, MAX_SUMS = 1 << 22 /* what float32's payload can count */ };

typedef struct {
    char *cell;
    double high, low, lost;
} open_sum;
_Static_assert(sizeof(open_sum) <= 32, "the room for work holds one for each entry");

typedef struct {
    const ps_dtype *type; /* of a cell; a complex element is two */
    char *cells;
    open_sum *sums;
    size_t n_sums, capacity;
    bool has_negative_zero;
} accumulation;

/* Takes `n` values and the numbers of their cells. Returns false to give up. */
typedef bool block_step(accumulation *a, const uint64_t *keys, const char *values, size_t n);

PS_INLINE uint64_t quiet_nan(int log2_size) {
    return log2_size == 2 ? 0x7fc00000 : UINT64_C(0x7ff8) << 48;
}

/* The sum of `cell` that these bits stand for, or NULL if they are a value. */
PS_INLINE open_sum *sum_named(const accumulation *a, uint64_t bits, const char *cell,
                              int log2_size) {
    const uint64_t number = bits ^ quiet_nan(log2_size);
    return number < a->n_sums && a->sums[number].cell == cell ? &a->sums[number] : NULL;
}

/* Makes `cell` stand for the sum of what it holds and of what that displaced. */
PS_INLINE bool join(accumulation *a, char *cell, uint64_t displaced, int log2_size) {
    uint64_t value = ps_load_bits(cell, log2_size);
    open_sum *sum = sum_named(a, displaced, cell, log2_size);
    if (!sum && (sum = sum_named(a, value, cell, log2_size))) value = displaced;
    if (!sum) {
        if (a->n_sums == a->capacity) return false;
        sum = &a->sums[a->n_sums++];
        *sum = (open_sum){cell, ps_load_float(a->type, &displaced, log2_size), 0, 0};
    }
    ps_short_sum_add(&sum->high, &sum->low, &sum->lost, ps_load_float(a->type, &value, log2_size));
    ps_store_bits(cell, log2_size, quiet_nan(log2_size) | (uint64_t)(sum - a->sums));
    return true;
}

PS_INLINE bool add_floats_of(accumulation *a, const uint64_t *keys, const char *values, size_t n,
                             int log2_size) {
    char *const cells = a->cells;
    uint64_t displaced[BLOCK];
    uint8_t collisions[BLOCK];
    size_t n_collisions = 0;
    PS_PRAGMA(GCC unroll 4)
    for (size_t i = 0; i < n; i++) {
        char *cell = cells + (keys[i] << log2_size);
        displaced[i] = ps_load_bits(cell, log2_size);
        ps_store_bits(cell, log2_size, ps_load_bits(values + (i << log2_size), log2_size));
    }
    PS_PRAGMA(GCC unroll 4)
    for (size_t i = 0; i < n; i++)
        collisions[n_collisions] = (uint8_t)i, n_collisions += displaced[i] != 0;
    for (size_t k = 0; k < n_collisions; k++)
        if (!join(a, cells + (keys[collisions[k]] << log2_size), displaced[collisions[k]], log2_size))
            return false;

    const uint64_t mask = ps_value_mask(a->type);
    const ps_field_test not_negative_zero = {mask - ps_sign_bit(a->type), mask, mask - 1};
    a->has_negative_zero |= !ps_active.packing.all_pass[log2_size](values, n, &not_negative_zero);
    return true;
}

static bool add_floats(accumulation *a, const uint64_t *keys, const char *values, size_t n) {
    return a->type->log2_size == 2 ? add_floats_of(a, keys, values, n, 2)
                                   : add_floats_of(a, keys, values, n, 3);
}

/* A positive zero is displaced unseen, yet it makes a sum of zeros positive. */
static bool add_positive_zeros(accumulation *a, const uint64_t *keys, const char *values, size_t n) {
    const int log2_size = a->type->log2_size;
    for (size_t i = 0; i < n; i++) {
        if (ps_load_bits(values + (i << log2_size), log2_size)) continue;
        char *cell = a->cells + (keys[i] << log2_size);
        if (ps_load_bits(cell, log2_size) == ps_sign_bit(a->type)) ps_store_bits(cell, log2_size, 0);
    }
    return true;
}

PS_INLINE void add_integers_of(accumulation *a, const uint64_t *keys, const char *values, size_t n,
                               int log2_size) {
    char *const cells = a->cells;
    const uint64_t mask = ps_value_mask(a->type);
    const bool is_boolean = log2_size == 0 && a->type->kind == 'b';
    PS_PRAGMA(GCC unroll 4)
    for (size_t i = 0; i < n; i++) {
        char *cell = cells + (keys[i] << log2_size);
        const uint64_t sum =
            ps_load_bits(cell, log2_size) + ps_load_bits(values + (i << log2_size), log2_size);
        ps_store_bits(cell, log2_size, is_boolean ? sum != 0 : log2_size ? sum : sum & mask);
    }
}

static bool add_integers(accumulation *a, const uint64_t *keys, const char *values, size_t n) {
    switch (a->type->log2_size) {
    case 0: add_integers_of(a, keys, values, n, 0); break;
    case 1: add_integers_of(a, keys, values, n, 1); break;
    case 2: add_integers_of(a, keys, values, n, 2); break;
    default: add_integers_of(a, keys, values, n, 3);
    }
    return true;
}

/* Clears `*ok` if the step gives up. */
static ps_status for_each_block(accumulation *a, const ps_sparse *t, block_step *step, bool *ok) {
    const ps_dtype *type = t->values->dtype;
    const size_t parts = ps_is_complex(type) ? 2 : 1;
    uint64_t keys[BLOCK];
    for (size_t first = 0, n; *ok && first < entry_count(t); first += n) {
        n = PS_MIN(BLOCK / parts, entry_count(t) - first);
        PS_TRY(ps_poll_at(first, n));
        if (!ps_sparse_keys(t, first, n, keys)) return ps_sparse_refuse(t);
        for (size_t i = 2 * n; parts == 2 && i--;) keys[i] = 2 * keys[i / 2] + i % 2;
        *ok = step(a, keys, t->values->data + (first << type->log2_size), n * parts);
    }
    return PS_OK;
}

static ps_status add_all(accumulation *a, const ps_sparse *t, bool *ok) {
    *ok = true;
    PS_TRY(for_each_block(a, t, ps_is_float(a->type) ? add_floats : add_integers, ok));
    for (const open_sum *sum = a->sums; *ok && sum < a->sums + a->n_sums; sum++)
        if ((*ok = sum->lost == 0))
            ps_store_bits(sum->cell, a->type->log2_size,
                          ps_short_sum_bits(a->type, sum->high, sum->low));
    return a->has_negative_zero ? for_each_block(a, t, add_positive_zeros, ok) : PS_OK;
}

ps_status ps_sparse_accumulate(const ps_tensor *dst, const ps_sparse *t, void *work, bool *done) {
    const ps_dtype *type = t->values->dtype;
    if (dst->dtype != type || (ps_is_float(type->part) && type->part->bits < 32) ||
        entry_size(t) != 1 || dst->swapped || !ps_is_row_major(dst) ||
        ps_may_overlap(dst, t->values) || ps_may_overlap(dst, t->indices))
        return PS_OK;
    PS_TRY(ps_sparse_check_bounds(t));
    PS_TRY(ps_fill(dst, (const char[16]){0}));
    accumulation a = {type->part, dst->data, work, .capacity = PS_MIN(entry_count(t), MAX_SUMS)};
    const ps_float_state saved = ps_float_enter();
    const ps_status status = add_all(&a, t, done);
    ps_float_leave(saved);
    return status;
}
