/* Sorts the entries by key, with a radix sort on the pool, and sums those that share one. */
#include "sparse/entries.h"

#include "number/sum.h"
#include "runtime/pool.h"

enum {
    DIGIT_BITS = 8,
    N_DIGITS = 1 << DIGIT_BITS,
    CHUNK = 1 << 13, /* entries that are counted and moved together */
    BLOCK = 1 << 10, /* entries whose keys are found together */
    WORK = 100,      /* of one pass over an entry; see pool.h */
    ROWS_AHEAD = 16,
};

/* Keys, and an item for each. That is the entry's value where it is as small as a number, and
 * otherwise its row of the values. */
typedef struct {
    uint64_t *keys;
    char *items;
} ordering;

typedef struct {
    const ps_sparse *t;
    bool carries_values;
    int log2_item;
    ordering now, next;
    size_t (*places)[N_DIGITS]; /* by chunk: how many have each digit, and then where they go */
    int shift;
    atomic_bool *out_of_bounds, *unsorted;
    char *sums;
} sorting;

static size_t chunk_count(const ps_sparse *t) { return (entry_count(t) + CHUNK - 1) / CHUNK; }
static size_t chunk_end(const sorting *s, size_t chunk) {
    return PS_MIN((chunk + 1) * CHUNK, entry_count(s->t));
}

size_t ps_sparse_work_bytes(const ps_sparse *t) {
    if (entry_count(t) > SIZE_MAX / 128) return SIZE_MAX / 2; /* which no allocation can give */
    const size_t needed =
        PS_WORK_PER_TERM * term_count(t) + chunk_count(t) * N_DIGITS * sizeof(size_t);
    /* malloc would give a middling block back to the system together with the result, and both
     * would be fresh pages next time. A large one stays in the buffer cache. */
    return entry_count(t) > CHUNK ? PS_MAX(needed, PS_LARGE_BLOCK) : needed;
}

/* ---- Sorting ---- */

static void find_keys(const void *context, size_t begin, size_t end, PS_UNUSED char *scratch) {
    const sorting *s = context;
    for (size_t chunk = begin; chunk < end; chunk++) {
        const size_t first = chunk * CHUNK, n = chunk_end(s, chunk) - first;
        uint64_t *keys = s->now.keys + first;
        for (size_t i = 0; i < n; i += BLOCK)
            if (!ps_sparse_keys(s->t, first + i, PS_MIN(BLOCK, n - i), keys + i))
                atomic_store(s->out_of_bounds, true);
        for (size_t i = first; !s->carries_values && i < first + n; i++)
            ((size_t *)s->now.items)[i] = i;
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

PS_INLINE void move_chunk(const sorting s, size_t chunk, int log2_item) {
    size_t *places = s.places[chunk];
    for (size_t i = chunk * CHUNK, stop = chunk_end(&s, chunk); i < stop; i++) {
        const uint64_t key = s.now.keys[i];
        const size_t at = places[(key >> s.shift) % N_DIGITS]++;
        s.next.keys[at] = key;
        memcpy(s.next.items + (at << log2_item), s.now.items + (i << log2_item),
               (size_t)1 << log2_item);
    }
}

static void move_by_digit(const void *context, size_t begin, size_t end, PS_UNUSED char *scratch) {
    const sorting *s = context;
    for (size_t chunk = begin; chunk < end; chunk++) switch (s->log2_item) {
        case 0: move_chunk(*s, chunk, 0); break;
        case 1: move_chunk(*s, chunk, 1); break;
        case 2: move_chunk(*s, chunk, 2); break;
        default: move_chunk(*s, chunk, 3);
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
            s->places[chunk][digit] = place;
            place += count;
        }
    PS_TRY(run_pass(s, move_by_digit));
    return PS_OK;
}

/* The items start where the values are, and then move between the two halves of the room. */
static ps_status sort_entries(sorting *s, uint64_t *work) {
    const ps_sparse *t = s->t;
    const size_t n = entry_count(t);
    const ordering halves[2] = {{work, (char *)(work + n)}, {work + 2 * n, (char *)(work + 3 * n)}};
    s->now = halves[0];
    s->next = halves[1];
    s->places = (void *)(work + 4 * n);
    if (s->carries_values) s->now.items = t->values->data;
    PS_TRY(run_pass(s, find_keys));
    if (*s->out_of_bounds) return ps_sparse_refuse(t);
    bool unsorted = *s->unsorted;
    for (size_t first = CHUNK; first < n; first += CHUNK)
        unsorted |= s->now.keys[first - 1] > s->now.keys[first];

    for (; unsorted && s->shift < 64 && (key_count(t) - 1) >> s->shift; s->shift += DIGIT_BITS) {
        PS_TRY(sort_by_digit(s));
        s->now = s->next;
        s->next = halves[s->now.keys == halves[0].keys];
    }
    return PS_OK;
}

/* ---- Summing runs of equal keys ---- */

/* Counts the runs that start in each chunk. */
static void count_runs(const void *context, size_t begin, size_t end, PS_UNUSED char *scratch) {
    const sorting s = *(const sorting *)context;
    for (size_t chunk = begin; chunk < end; chunk++) {
        size_t count = chunk == 0;
        for (size_t i = PS_MAX(chunk * CHUNK, 1), stop = chunk_end(&s, chunk); i < stop; i++)
            count += s.now.keys[i] != s.now.keys[i - 1];
        s.places[chunk][0] = count;
    }
}

/* Sums the runs that start in a chunk, and lists their keys in `next`. */
PS_INLINE ps_status sum_runs_of(const sorting s, size_t chunk, bool carries_values, size_t pitch) {
    const ps_tensor *values = s.t->values;
    const uint64_t *keys = s.now.keys;
    const size_t *rows = (const size_t *)s.now.items;
    const size_t n = entry_count(s.t), stop = chunk_end(&s, chunk), size = entry_size(s.t);
    size_t first = chunk * CHUNK, run = s.places[chunk][0];
    while (first && first < stop && keys[first] == keys[first - 1]) first++;
    for (size_t end; first < stop; first = end, run++) {
        for (end = first + 1; end < n && keys[end] == keys[first];) end++;
        s.next.keys[run] = keys[first];
        char *sum = s.sums + run * pitch;
        if (!carries_values) {
            PS_PREFETCH(values->data + rows[PS_MIN(first + ROWS_AHEAD, n - 1)] * pitch);
            PS_TRY(ps_poll_at(first * size, (end - first) * size));
        }
        const char *own =
            carries_values ? s.now.items + first * pitch : values->data + rows[first] * pitch;
        if (end - first == 1)
            memcpy(sum, own, pitch);
        else if (carries_values)
            PS_TRY(ps_sum(values->dtype, sum, own, NULL, 1, end - first));
        else
            PS_TRY(ps_sum(values->dtype, sum, values->data, rows + first, size, end - first));
    }
    return PS_OK;
}

static ps_status sum_runs(const sorting *s, size_t chunk) {
    if (!s->carries_values)
        return sum_runs_of(*s, chunk, false, entry_size(s->t) << s->t->values->dtype->log2_size);
    switch (s->log2_item) {
    case 0: return sum_runs_of(*s, chunk, true, 1);
    case 1: return sum_runs_of(*s, chunk, true, 2);
    case 2: return sum_runs_of(*s, chunk, true, 4);
    default: return sum_runs_of(*s, chunk, true, 8);
    }
}

/* For carried values whose keys are all distinct. */
static void copy_items(const void *context, size_t begin, size_t end, PS_UNUSED char *scratch) {
    const sorting *s = context;
    const size_t first = begin * CHUNK << s->log2_item, stop = chunk_end(s, end - 1)
                                                               << s->log2_item;
    memcpy(s->sums + first, s->now.items + first, stop - first);
}

/* For runs of carried values that are too short to poll, and so cannot fail. */
static void sum_short_runs(const void *context, size_t begin, size_t end, PS_UNUSED char *scratch) {
    for (size_t chunk = begin; chunk < end; chunk++) (void)sum_runs(context, chunk);
}

static ps_status sum_any_runs(const sorting *s) {
    for (size_t chunk = 0; chunk < chunk_count(s->t); chunk++) {
        PS_TRY(ps_poll_at(chunk * CHUNK, CHUNK));
        PS_TRY(sum_runs(s, chunk));
    }
    return PS_OK;
}

ps_status ps_sparse_merge(const ps_sparse *t, void *work, ps_merged *merged) {
    const int log2_size = t->values->dtype->log2_size;
    const bool carries_values = entry_size(t) == 1 && log2_size <= 3;
    atomic_bool out_of_bounds = false, unsorted = false;
    sorting s = {.t = t,
                 .carries_values = carries_values,
                 .log2_item = carries_values ? log2_size : 3,
                 .out_of_bounds = &out_of_bounds,
                 .unsorted = &unsorted,
                 .sums = merged->values};
    PS_TRY(sort_entries(&s, work));
    PS_TRY(run_pass(&s, count_runs));
    bool all_short = carries_values;
    merged->keys = s.next.keys;
    merged->n = 0;
    for (size_t chunk = 0; chunk < chunk_count(t); chunk++) {
        const size_t count = s.places[chunk][0];
        s.places[chunk][0] = merged->n;
        merged->n += count;
        all_short &= count || chunk + 1 == chunk_count(t);
    }
    if (carries_values && merged->n == entry_count(t)) {
        merged->keys = s.now.keys;
        return run_pass(&s, copy_items);
    }
    if (all_short) return run_pass(&s, sum_short_runs);
    const ps_float_state saved = ps_float_enter();
    const ps_status status = sum_any_runs(&s);
    ps_float_leave(saved);
    return status;
}

/* ---- From keys to indices ---- */

typedef struct {
    const ps_sparse *t;
    const ps_merged *merged;
    int64_t *indices;
} unraveling;

/* The first axis's indices hold what is left of the keys meanwhile. Those ascend, so most have the
 * quotient of the one before. */
static void unravel_keys(const void *context, size_t begin, size_t end, PS_UNUSED char *scratch) {
    const unraveling *u = context;
    const uint64_t *keys = u->merged->keys;
    uint64_t *rest = (uint64_t *)u->indices;
    if (u->t->sparse_axes == 1) memcpy(rest + begin, keys + begin, (end - begin) * sizeof *rest);
    for (int axis = u->t->sparse_axes - 1; axis > 0; axis--, keys = rest) {
        const uint64_t length = (uint64_t)u->t->shape[axis];
        uint64_t *along = rest + (size_t)axis * u->merged->n, quotient = 0, multiple = 0;
        for (size_t i = begin; i < end; i++) {
            const uint64_t key = keys[i];
            if (key - multiple >= length) {
                quotient = key / length;
                multiple = quotient * length;
            }
            rest[i] = quotient;
            along[i] = key - multiple;
        }
    }
}

ps_status ps_sparse_coalesce(const ps_sparse *t, int64_t *indices, char *values,
                             size_t *n_entries) {
    PS_TRY(ps_sparse_check_starts(t));
    void *work = ps_alloc_or_fail(ps_sparse_work_bytes(t));
    if (!work) return PS_MEMORY_ERROR;
    ps_merged merged = {.values = values};
    ps_status status = ps_sparse_merge(t, work, &merged);
    if (!status && t->sparse_axes)
        status = ps_parallel_for(merged.n, WORK * (size_t)t->sparse_axes, 0, unravel_keys,
                                 &(unraveling){t, &merged, indices});
    *n_entries = merged.n;
    ps_free(work);
    return status;
}
