/* Sorts the entries by key, with a radix sort on the pool, and sums those that share one. */
#include "sparse/entries.h"

#include "number/sum.h"
#include "runtime/pool.h"

enum {
    DIGIT_BITS = 8,
    N_DIGITS = 1 << DIGIT_BITS,
    CHUNK = 1 << 13, /* entries that are counted and moved together */
    WORK = 100,      /* of one pass over an entry; see pool.h */
    ROWS_AHEAD = 16,
};

/* Keys, and the row of the values that each came from. */
typedef struct {
    uint64_t *keys;
    size_t *rows;
} ordering;

typedef struct {
    const ps_sparse *t;
    ordering now, next;
    size_t (*places)[N_DIGITS]; /* by chunk: how many have each digit, and then where they go */
    int shift;
    atomic_bool *out_of_bounds, *unsorted;
} sorting;

static size_t chunk_count(const ps_sparse *t) { return (entry_count(t) + CHUNK - 1) / CHUNK; }
static size_t chunk_end(const sorting *s, size_t chunk) {
    return PS_MIN((chunk + 1) * CHUNK, entry_count(s->t));
}

size_t ps_sparse_work_bytes(const ps_sparse *t) {
    if (entry_count(t) > SIZE_MAX / 128) return SIZE_MAX / 2; /* which no allocation can give */
    const size_t needed = 32 * entry_count(t) + chunk_count(t) * N_DIGITS * sizeof(size_t);
    /* malloc would give a middling block back to the system together with the result, and both
     * would be fresh pages next time. A large one stays in the buffer cache. */
    return entry_count(t) > CHUNK ? PS_MAX(needed, PS_LARGE_BLOCK) : needed;
}

static void find_keys(const void *context, size_t begin, size_t end, PS_UNUSED char *scratch) {
    const sorting *s = context;
    for (size_t chunk = begin; chunk < end; chunk++) {
        const size_t first = chunk * CHUNK, n = chunk_end(s, chunk) - first;
        uint64_t *keys = s->now.keys + first;
        if (!ps_sparse_keys(s->t, first, n, keys)) {
            atomic_store(s->out_of_bounds, true);
            return;
        }
        for (size_t i = 0; i < n; i++) s->now.rows[first + i] = first + i;
        size_t sorted = 1;
        while (sorted < n && keys[sorted - 1] <= keys[sorted]) sorted++;
        if (sorted < n) atomic_store(s->unsorted, true);
    }
}

static void count_digits(const void *context, size_t begin, size_t end, PS_UNUSED char *scratch) {
    const sorting s = *(const sorting *)context;
    for (size_t chunk = begin; chunk < end; chunk++) {
        size_t *counts = memset(s.places[chunk], 0, sizeof *s.places);
        for (size_t i = chunk * CHUNK, stop = chunk_end(&s, chunk); i < stop; i++)
            counts[(s.now.keys[i] >> s.shift) % N_DIGITS]++;
    }
}

static void move_by_digit(const void *context, size_t begin, size_t end, PS_UNUSED char *scratch) {
    const sorting s = *(const sorting *)context;
    for (size_t chunk = begin; chunk < end; chunk++) {
        size_t *places = s.places[chunk];
        for (size_t i = chunk * CHUNK, stop = chunk_end(&s, chunk); i < stop; i++) {
            const uint64_t key = s.now.keys[i];
            const size_t at = places[(key >> s.shift) % N_DIGITS]++;
            s.next.keys[at] = key, s.next.rows[at] = s.now.rows[i];
        }
    }
}

/* A pass may end before the pool would poll, and there are many. */
static ps_status run_pass(const sorting *s, ps_task *task) {
    PS_TRY(ps_poll_at(0, entry_count(s->t)));
    return ps_parallel_for(chunk_count(s->t), CHUNK * WORK, 0, task, s);
}

static ps_status sort_by_digit(sorting *s) {
    PS_TRY(run_pass(s, count_digits));
    for (size_t digit = 0, place = 0; digit < N_DIGITS; digit++)
        for (size_t chunk = 0; chunk < chunk_count(s->t); chunk++) {
            const size_t count = s->places[chunk][digit];
            s->places[chunk][digit] = place, place += count;
        }
    PS_TRY(run_pass(s, move_by_digit));
    const ordering sorted = s->next;
    s->next = s->now, s->now = sorted;
    return PS_OK;
}

static ps_status sort_entries(const ps_sparse *t, uint64_t *work, ordering *result) {
    const size_t n = entry_count(t);
    atomic_bool out_of_bounds = false, unsorted = false;
    sorting s = {.t = t,
                 .now = {work, (size_t *)(work + n)},
                 .next = {work + 2 * n, (size_t *)(work + 3 * n)},
                 .places = (void *)(work + 4 * n),
                 .out_of_bounds = &out_of_bounds,
                 .unsorted = &unsorted};
    PS_TRY(run_pass(&s, find_keys));
    if (out_of_bounds) return ps_sparse_refuse(t);
    for (size_t first = CHUNK; first < n; first += CHUNK)
        if (s.now.keys[first - 1] > s.now.keys[first]) unsorted = true;

    uint64_t n_keys = 1;
    for (int axis = 0; axis < sparse_axes(t); axis++) n_keys *= (uint64_t)t->shape[axis];
    for (; unsorted && s.shift < 64 && (n_keys - 1) >> s.shift; s.shift += DIGIT_BITS)
        PS_TRY(sort_by_digit(&s));
    *result = s.now;
    return PS_OK;
}

/* Sums each run of equal keys, and leaves one key of each at the front. */
static ps_status sum_runs(const ps_sparse *t, ordering o, ps_merged *merged) {
    const ps_dtype *type = t->values->dtype;
    const char *values = t->values->data;
    const size_t n = entry_count(t), size = entry_size(t), pitch = size << type->log2_size;
    const int log2_pitch = pitch && pitch <= 8 && 8 % pitch == 0 ? ps_trailing_zeros(pitch) : -1;
    char *dst = merged->values;
    size_t n_runs = 0;
    for (size_t first = 0, end; first < n; first = end, dst += pitch) {
        PS_PREFETCH(values + o.rows[PS_MIN(first + ROWS_AHEAD, n - 1)] * pitch);
        for (end = first + 1; end < n && o.keys[end] == o.keys[first];) end++;
        PS_TRY(ps_poll_at(first * size, (end - first) * size));
        o.keys[n_runs++] = o.keys[first];
        if (end - first > 1)
            PS_TRY(ps_sum(type, dst, values, o.rows + first, size, end - first));
        else if (log2_pitch >= 0)
            ps_store_bits(dst, log2_pitch,
                          ps_load_bits(values + o.rows[first] * pitch, log2_pitch));
        else
            memcpy(dst, values + o.rows[first] * pitch, pitch);
    }
    merged->keys = o.keys, merged->n = n_runs;
    return PS_OK;
}

ps_status ps_sparse_merge(const ps_sparse *t, void *work, ps_merged *merged) {
    ordering sorted = {0};
    PS_TRY(sort_entries(t, work, &sorted));
    const ps_float_state saved = ps_float_enter();
    const ps_status status = sum_runs(t, sorted, merged);
    ps_float_leave(saved);
    return status;
}

typedef struct {
    const ps_sparse *t;
    const ps_merged *merged;
    int64_t *indices;
} unraveling;

/* The first axis's indices hold what is left of the keys meanwhile. */
static void unravel_keys(const void *context, size_t begin, size_t end, PS_UNUSED char *scratch) {
    const unraveling *u = context;
    uint64_t *rest = (uint64_t *)u->indices;
    memcpy(rest + begin, u->merged->keys + begin, (end - begin) * sizeof *rest);
    for (int axis = sparse_axes(u->t) - 1; axis > 0; axis--) {
        const uint64_t length = (uint64_t)u->t->shape[axis];
        uint64_t *along = rest + (size_t)axis * u->merged->n;
        for (size_t i = begin; i < end; i++) {
            const uint64_t key = rest[i];
            rest[i] = key / length, along[i] = key % length;
        }
    }
}

ps_status ps_sparse_coalesce(const ps_sparse *t, int64_t *indices, char *values,
                             size_t *n_entries) {
    void *work = ps_alloc_or_fail(ps_sparse_work_bytes(t));
    if (!work) return PS_MEMORY_ERROR;
    ps_merged merged = {.values = values};
    ps_status status = ps_sparse_merge(t, work, &merged);
    if (!status && sparse_axes(t))
        status = ps_parallel_for(merged.n, WORK * (size_t)sparse_axes(t), 0, unravel_keys,
                                 &(unraveling){t, &merged, indices});
    *n_entries = merged.n;
    ps_free(work);
    return status;
}
