#include "sparse/row_blocks.h"

#include "kernels/kernels.h"
#include "runtime/pool.h"

enum {
    WORK = 50,            /* of a term; see pool.h */
    BATCH = WORK << 20,   /* the work of a row block between two polls */
    MAX_CLEARED = 1 << 22 /* cells at a time */
};

typedef struct {
    size_t first_row, end_row;
    uint32_t first_cell, end_cell;
    uint32_t cleared;           /* the cells from here on are untouched */
    size_t next_term, end_term; /* among which the row block's own are */
    bool finished, gave_up;
} row_block;

typedef struct {
    const ps_sparse *t;
    const ps_adder *adder;
    row_block *row_blocks;
} adding;

ps_subset ps_subset_of(const uint8_t *flags, size_t n) {
    ps_subset set = {{0}};
    ps_active.packing.pack[1]((uint8_t *)set.words, flags, n, 1);
    return set;
}

static size_t cell_bytes(const ps_sparse *t) { return (size_t)t->values->dtype->part->itemsize; }

static void start_over(const ps_sparse *t, row_block *s) {
    const int log2_parts = ps_is_complex(t->values->dtype);
    s->next_term = 0;
    s->end_term = term_count(t);
    s->cleared = s->first_cell;
    if (t->compressed_axis != 0) return;
    s->next_term = PS_MIN(start_of_line(t, s->first_row), entry_count(t)) << log2_parts;
    s->end_term = PS_MIN(start_of_line(t, s->end_row), entry_count(t)) << log2_parts;
}

/* Cells are cleared only when they are reached, so sorted entries find theirs in the cache. Returns
 * false if it stopped short. */
static bool clear_up_to(const adding *job, row_block *s, uint32_t cell) {
    if (cell <= s->cleared) return true;
    const size_t first = s->cleared, n = PS_MIN(cell - s->cleared, MAX_CLEARED);
    memset(job->adder->dense + first * cell_bytes(job->t), 0, n * cell_bytes(job->t));
    s->cleared += (uint32_t)n;
    return s->cleared == cell;
}

/* Whether the next terms all lie above the row block or all below it, as most sorted ones do. */
static bool lie_elsewhere(const ps_sparse *t, const row_block *s, size_t n_terms) {
    if (t->compressed_axis == 0) return false;
    const int log2_parts = ps_is_complex(t->values->dtype);
    const size_t first = s->next_term >> log2_parts, n = n_terms >> log2_parts;
    const bool above = (size_t)index_at(t, 0, first) < s->first_row;
    const size_t low = above ? 0 : s->end_row, end = above ? s->first_row : (size_t)t->shape[0];
    for (size_t i = 0; i < PS_MIN(n, 8); i++) /* which settles it for shuffled ones */
        if ((size_t)index_at(t, 0, first + i) - low >= end - low) return false;
    return ps_sparse_all_within(t, 0, first, n, low, end);
}

/* Adds the next `n` terms, unless their cells take more than one step to clear. */
static ps_next_step add_block(const adding *job, size_t number, row_block *s, size_t n) {
    _Alignas(64) uint32_t cells[PS_TERM_BLOCK];
    if (!ps_sparse_cells(job->t, s->next_term, n, cells)) return PS_GIVE_UP;
    const ps_key_range range = ps_active.sparse.range_of(cells, n);
    ps_term_block block = {
        .first = s->next_term,
        .n = n,
        .cells = cells,
        .values = job->t->values->data + s->next_term * cell_bytes(job->t),
        .untouched = range.ascending && range.lowest >= s->cleared,
    };
    if (!clear_up_to(job, s, PS_MIN(range.highest + 1, s->end_cell))) return PS_GO_ON;

    ps_subset picked;
    if (range.lowest < s->first_cell || range.highest >= s->end_cell) {
        uint8_t flags[PS_TERM_BLOCK];
        ps_active.sparse.flag_within[0](flags, cells, n, s->first_cell,
                                        s->end_cell - s->first_cell);
        picked = ps_subset_of(flags, n);
        block.picked = &picked;
    }
    s->next_term += n;
    return job->adder->add(job->adder->context, number, block);
}

/* Takes one step toward finishing the row block, and returns the work of its terms. Those that are
 * skipped count for little, so the row blocks of sorted entries work side by side. */
static size_t advance(const adding *job, size_t number, row_block *s) {
    const ps_adder *adder = job->adder;
    if (s->next_term >= s->end_term) {
        s->finished = clear_up_to(job, s, s->end_cell);
        if (s->finished && adder->finish) adder->finish(adder->context, number);
        return 0;
    }
    const size_t n = PS_MIN(PS_TERM_BLOCK, s->end_term - s->next_term);
    if (lie_elsewhere(job->t, s, n)) {
        s->next_term += n;
        return n * WORK / 16;
    }
    const ps_next_step next = add_block(job, number, s, n);
    if (next == PS_START_OVER) start_over(job->t, s);
    s->gave_up = next == PS_GIVE_UP;
    return n * WORK;
}

static bool has_more(const row_block *s) { return !s->finished && !s->gave_up; }

static void add_batches(const void *context, size_t begin, size_t end, PS_UNUSED char *scratch) {
    const adding *job = context;
    for (size_t number = begin; number < end; number++) {
        row_block s = job->row_blocks[number];
        for (size_t work = 0; work < BATCH && has_more(&s);) {
            const uint32_t cleared = s.cleared;
            work += advance(job, number, &s);
            work += (size_t)(PS_MAX(s.cleared, cleared) - cleared) * cell_bytes(job->t);
        }
        job->row_blocks[number] = s;
    }
}

static size_t total_work(const ps_sparse *t) {
    return term_count(t) * WORK + cell_count(t) * cell_bytes(t);
}

size_t ps_count_row_blocks(const ps_sparse *t) {
    if (total_work(t) < PS_SMALL_JOB) return 1;
    return (size_t)PS_MIN(PS_MIN(ps_get_num_threads(), PS_MAX_ROW_BLOCKS), t->shape[0]);
}

ps_status ps_add_in_row_blocks(const ps_sparse *t, const ps_adder *adder, bool *done) {
    const size_t n_row_blocks = adder->n_row_blocks, work = total_work(t);
    const size_t n_rows = (size_t)t->shape[0], width = cell_count(t) / n_rows;
    PS_ASSERT(n_row_blocks >= 1 && n_row_blocks <= PS_MAX_ROW_BLOCKS && n_row_blocks <= n_rows);
    row_block row_blocks[PS_MAX_ROW_BLOCKS];
    for (size_t i = 0; i < n_row_blocks; i++) {
        const size_t first = n_rows * i / n_row_blocks, end = n_rows * (i + 1) / n_row_blocks;
        row_blocks[i] = (row_block){.first_row = first,
                                    .end_row = end,
                                    .first_cell = (uint32_t)(first * width),
                                    .end_cell = (uint32_t)(end * width)};
        start_over(t, &row_blocks[i]);
    }
    for (size_t i = 0; i < n_row_blocks; i++) {
        while (has_more(&row_blocks[i])) {
            PS_TRY(ps_poll_at(0, work / WORK));
            PS_TRY(ps_parallel_for(n_row_blocks, work / n_row_blocks, 0, add_batches,
                                   &(adding){t, adder, row_blocks}));
        }
        if (row_blocks[i].gave_up) return PS_OK;
    }
    *done = true;
    return PS_OK;
}
