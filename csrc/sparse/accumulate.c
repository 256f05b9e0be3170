/* Adds entries straight into a dense tensor of their own dtype.
 *
 * The tensor is cut into slabs of rows, and a thread picks out the entries of one slab. Integers
 * simply wrap. A float is stored in its cell, which most often was empty. If it displaces another,
 * the cell gets an exact running sum, and until the end holds that sum's number as the payload of a
 * NaN. The stores of a block come first and do not branch, so that their cache misses overlap. */
#include "sparse/entries.h"

#include "cast/convert.h"
#include "kernels/kernels.h"
#include "number/sum.h"
#include "runtime/pool.h"

enum {
    BLOCK = 256,
    BATCH = 1 << 20,               /* entries between two polls */
    WORK = 100,                    /* of an entry; see pool.h */
    MAX_SLABS = 4,                 /* each reads every index, so more gain little */
    MAX_SUMS = 1 << 22,            /* what float32's payload can count */
    CLEARED_AHEAD = 1 << 11,       /* cells */
    MAX_LATE_CLEARING = 256 << 20, /* bytes; more would keep Ctrl-C waiting */
};

typedef struct {
    char *cell;
    double high, low, lost;
} open_sum;
_Static_assert(sizeof(open_sum) <= 32, "the room for work holds one for each entry");

typedef struct {
    _Alignas(64) const ps_dtype *type; /* of a cell; a complex element is two */
    char *cells;                       /* of the whole tensor */
    uint64_t first_row, n_rows, cells_per_row;
    size_t next_entry;
    uint64_t cleared; /* the slab's cells below this one are in use */
    open_sum *sums;
    size_t n_sums, capacity;
    bool has_negative_zero, gave_up;
} slab;

/* Some of a slab's values, and the numbers of their cells. */
typedef struct {
    uint64_t keys[BLOCK], bits[BLOCK];
    size_t n;
} block;

/* ---- Adding a block ---- */

PS_INLINE uint64_t quiet_nan(int log2_size) {
    return log2_size == 2 ? 0x7fc00000 : UINT64_C(0x7ff8) << 48;
}

/* The sum of `cell` that these bits stand for, or NULL if they are a value. */
PS_INLINE open_sum *sum_named(const slab *s, uint64_t bits, const char *cell, int log2_size) {
    const uint64_t number = bits ^ quiet_nan(log2_size);
    return number < s->n_sums && s->sums[number].cell == cell ? &s->sums[number] : NULL;
}

/* Makes `cell` stand for the sum of what it holds and of what that displaced. */
PS_INLINE void join(slab *s, char *cell, uint64_t displaced, int log2_size) {
    uint64_t value = ps_load_bits(cell, log2_size);
    open_sum *sum = sum_named(s, displaced, cell, log2_size);
    if (!sum && (sum = sum_named(s, value, cell, log2_size))) value = displaced;
    if (!sum) {
        if (s->n_sums == s->capacity) {
            s->gave_up = true;
            return;
        }
        sum = &s->sums[s->n_sums++];
        *sum = (open_sum){cell, ps_load_float(s->type, &displaced, log2_size), 0, 0};
    }
    ps_short_sum_add(&sum->high, &sum->low, &sum->lost, ps_load_float(s->type, &value, log2_size));
    ps_store_bits(cell, log2_size, quiet_nan(log2_size) | (uint64_t)(sum - s->sums));
}

PS_INLINE void add_floats(slab *s, block *b, int log2_size) {
    char *const cells = s->cells;
    const size_t n = b->n;
    const uint64_t negative_zero = ps_sign_bit(s->type);
    const ps_field_test other_bits = {~negative_zero, UINT64_MAX, UINT64_MAX - 1};
    s->has_negative_zero |= !ps_active.packing.all_pass[3](b->bits, n, &other_bits);

    PS_PRAGMA(GCC unroll 4)
    for (size_t i = 0; i < n; i++) {
        char *cell = cells + (b->keys[i] << log2_size);
        const uint64_t displaced = ps_load_bits(cell, log2_size);
        ps_store_bits(cell, log2_size, b->bits[i]);
        b->bits[i] = displaced;
    }
    uint8_t collisions[BLOCK];
    size_t n_collisions = 0;
    PS_PRAGMA(GCC unroll 4)
    for (size_t i = 0; i < n; i++)
        collisions[n_collisions] = (uint8_t)i, n_collisions += b->bits[i] != 0;
    for (size_t k = 0; k < n_collisions; k++)
        join(s, cells + (b->keys[collisions[k]] << log2_size), b->bits[collisions[k]], log2_size);
}

/* A positive zero is displaced unseen, yet it makes a sum of zeros positive. */
PS_INLINE void add_positive_zeros(slab *s, const block *b, int log2_size) {
    for (size_t i = 0; i < b->n; i++) {
        char *cell = s->cells + (b->keys[i] << log2_size);
        if (!b->bits[i] && ps_load_bits(cell, log2_size) == ps_sign_bit(s->type))
            ps_store_bits(cell, log2_size, 0);
    }
}

PS_INLINE void add_integers(slab *s, const block *b, int log2_size) {
    char *const cells = s->cells;
    const uint64_t mask = log2_size ? UINT64_MAX : ps_value_mask(s->type);
    const bool is_boolean = log2_size == 0 && s->type->kind == 'b';
    PS_PRAGMA(GCC unroll 4)
    for (size_t i = 0, n = b->n; i < n; i++) {
        char *cell = cells + (b->keys[i] << log2_size);
        const uint64_t sum = ps_load_bits(cell, log2_size) + b->bits[i];
        ps_store_bits(cell, log2_size, is_boolean ? sum != 0 : sum & mask);
    }
}

/* Cells are cleared only when they are reached, so sorted entries find theirs in the cache. */
static void clear_up_to(slab *s, uint64_t cell) {
    const int log2_size = s->type->log2_size;
    if (cell <= s->cleared) return;
    memset(s->cells + (s->cleared << log2_size), 0, (cell - s->cleared) << log2_size);
    s->cleared = cell;
}

static uint64_t end_of(const slab *s) { return (s->first_row + s->n_rows) * s->cells_per_row; }

/* ---- Passes over the entries ---- */

typedef struct {
    const ps_sparse *t;
    slab *slabs;
    size_t n_slabs;
    bool zeros_only;
} pass;

/* Fills `b` with the slab's share of `n` entries. In sorted entries, that is often none. */
PS_INLINE void pick_entries(block *b, slab *s, const ps_sparse *t, size_t first, size_t n,
                            int log2_size) {
    const ps_field_test other_rows = {-(s->first_row + s->n_rows), UINT64_MAX, ~s->n_rows};
    b->n = 0;
    if (ps_active.packing.all_pass[3](index_at(t, 0, first), n, &other_rows)) return;
    if (!ps_sparse_keys(t, first, n, b->keys)) {
        s->gave_up = true;
        return;
    }
    const char *values = t->values->data + (first << t->values->dtype->log2_size);
    if (ps_is_complex(t->values->dtype))
        for (size_t i = n *= 2; i--;) b->keys[i] = 2 * b->keys[i / 2] + i % 2;
    const uint64_t low = s->first_row * s->cells_per_row, span = s->n_rows * s->cells_per_row;
    size_t kept = 0;
    PS_PRAGMA(GCC unroll 4)
    for (size_t i = 0; i < n; i++) {
        const uint64_t key = b->keys[i];
        b->keys[kept] = key, b->bits[kept] = ps_load_bits(values + (i << log2_size), log2_size);
        kept += key - low < span;
    }
    b->n = kept;
}

static bool has_more(const pass *p, const slab *s) {
    return s->next_entry < entry_count(p->t) && !s->gave_up;
}

/* Entries that are skipped count for little, so the slabs of sorted entries work side by side. */
PS_INLINE void add_batch(const pass *p, slab *s, int log2_size) {
    const size_t step = BLOCK >> ps_is_complex(p->t->values->dtype);
    block b;
    for (size_t done = 0; done < BATCH && has_more(p, s); done += b.n + BLOCK / 16) {
        const size_t n = PS_MIN(step, entry_count(p->t) - s->next_entry);
        pick_entries(&b, s, p->t, s->next_entry, n, log2_size);
        s->next_entry += n;
        if (s->cleared < end_of(s)) {
            uint64_t reach = 0;
            for (size_t i = 0; i < b.n; i++) reach = PS_MAX(reach, b.keys[i] + 1);
            clear_up_to(s, PS_MIN(reach + CLEARED_AHEAD, end_of(s)));
        }
        if (log2_size < 2 || !ps_is_float(s->type))
            add_integers(s, &b, log2_size);
        else if (p->zeros_only)
            add_positive_zeros(s, &b, log2_size);
        else
            add_floats(s, &b, log2_size);
    }
}

static void add_to_slabs(const void *context, size_t begin, size_t end, PS_UNUSED char *scratch) {
    const pass *p = context;
    for (slab *s = p->slabs + begin; s < p->slabs + end; s++) switch (s->type->log2_size) {
        case 0: add_batch(p, s, 0); break;
        case 1: add_batch(p, s, 1); break;
        case 2: add_batch(p, s, 2); break;
        default: add_batch(p, s, 3);
        }
}

static ps_status run_pass(const pass *p) {
    const size_t batch = PS_MIN(entry_count(p->t), BATCH);
    for (size_t i = 0; i < p->n_slabs; i++) p->slabs[i].next_entry = 0;
    for (size_t i = 0; i < p->n_slabs; i++)
        while (has_more(p, &p->slabs[i])) {
            PS_TRY(ps_poll_at(0, batch));
            PS_TRY(ps_parallel_for(p->n_slabs, batch * WORK, 0, add_to_slabs, p));
        }
    return PS_OK;
}

static void finish_slabs(const void *context, size_t begin, size_t end, PS_UNUSED char *scratch) {
    const pass *p = context;
    for (slab *s = p->slabs + begin; s < p->slabs + end; s++) {
        clear_up_to(s, end_of(s));
        for (const open_sum *sum = s->sums; sum < s->sums + s->n_sums && !s->gave_up; sum++) {
            s->gave_up = sum->lost != 0;
            ps_store_bits(sum->cell, s->type->log2_size,
                          ps_short_sum_bits(s->type, sum->high, sum->low));
        }
    }
}

static bool can_accumulate(const ps_tensor *dst, const ps_sparse *t) {
    const ps_dtype *type = t->values->dtype;
    return dst->dtype == type && (!ps_is_float(type->part) || type->part->bits >= 32) &&
           sparse_axes(t) > 0 && entry_size(t) == 1 && !dst->swapped && ps_is_row_major(dst) &&
           !ps_may_overlap(dst, t->values) && !ps_may_overlap(dst, t->indices);
}

ps_status ps_sparse_accumulate(const ps_tensor *dst, const ps_sparse *t, void *work, bool *done) {
    if (!can_accumulate(dst, t)) return PS_OK;
    PS_TRY(ps_sparse_check_bounds(t));
    const size_t n = entry_count(t), n_rows = (size_t)dst->shape[0];
    const size_t n_threads = n * WORK < PS_SMALL_JOB ? 1 : (size_t)ps_get_num_threads();
    slab slabs[MAX_SLABS];
    pass p = {t, slabs, .n_slabs = PS_MIN(PS_MIN(n_threads, MAX_SLABS), n_rows)};
    const size_t room = n / p.n_slabs, height = n_rows / p.n_slabs;
    const bool clears_late =
        p.n_slabs > 1 && dst->size <= MAX_LATE_CLEARING >> dst->dtype->log2_size;
    if (!clears_late) PS_TRY(ps_fill(dst, (const char[16]){0}));
    for (size_t i = 0; i < p.n_slabs; i++) {
        slab *s = &slabs[i];
        *s = (slab){
            .type = dst->dtype->part,
            .cells = dst->data,
            .first_row = i * height,
            .n_rows = i + 1 < p.n_slabs ? height : n_rows - i * height,
            .cells_per_row = (size_t)dst->size / n_rows << ps_is_complex(dst->dtype),
            .sums = (open_sum *)work + i * room,
            .capacity = PS_MIN(room, MAX_SUMS),
        };
        s->cleared = clears_late ? s->first_row * s->cells_per_row : end_of(s);
    }
    PS_TRY(run_pass(&p));
    PS_TRY(ps_parallel_for(p.n_slabs, n * WORK, 0, finish_slabs, &p));
    for (size_t i = 0; i < p.n_slabs; i++) p.zeros_only |= slabs[i].has_negative_zero;
    if (p.zeros_only) PS_TRY(run_pass(&p));
    *done = true;
    for (size_t i = 0; i < p.n_slabs; i++) *done &= !slabs[i].gave_up;
    return PS_OK;
}
