/* Adds terms straight into the dense tensor.
 *
 * Integers simply wrap. A float is stored in its cell, which most often was empty. If it displaces
 * another, the cell gets an exact running sum, and until the end holds that sum's number as the
 * payload of a NaN. */
#include "sparse/row_blocks.h"

#include "kernels/kernels.h"
#include "number/sum.h"

enum { MAX_SUMS = 1 << 22 }; /* what float32's payload can count */

typedef struct {
    char *cell;
    ps_short_sum total;
} open_sum;

/* The running sums of one row block. */
typedef struct {
    _Alignas(64) open_sum *sums;
    size_t n, capacity;
    bool minds_zeros; /* each positive zero gets a sum */
} ledger;

typedef struct {
    const ps_sparse *t;
    const ps_dtype *type; /* of a cell */
    char *dense;
    ledger ledgers[PS_MAX_ROW_BLOCKS];
} scattering;

PS_INLINE char *cell_of(char *dense, ps_term_block b, size_t i, int log2_size) {
    return dense + ((size_t)b.cells[i] << log2_size);
}

/* ---- Integers ---- */

PS_INLINE void add_integers_of(const scattering *job, ps_term_block b, int log2_size) {
    char *const dense = job->dense;
    const ps_wrapping wrapping = ps_wrapping_of(job->type);
    FOR_EACH_TERM(b, ps_add_integer(cell_of(dense, b, i, log2_size), b.values + (i << log2_size),
                                    wrapping, log2_size));
}

static ps_next_step add_integers(void *context, PS_UNUSED size_t row_block, ps_term_block b) {
    const scattering *job = context;
    switch (job->type->log2_size) {
    case 0: add_integers_of(job, b, 0); break;
    case 1: add_integers_of(job, b, 1); break;
    case 2: add_integers_of(job, b, 2); break;
    default: add_integers_of(job, b, 3);
    }
    return PS_GO_ON;
}

/* ---- Floats ---- */

PS_INLINE uint64_t quiet_nan(int log2_size) {
    return log2_size == 2 ? 0x7fc00000 : UINT64_C(0x7ff8) << 48;
}

/* The sum of `cell` that a stored float stands for, or NULL if that is a value. */
PS_INLINE open_sum *sum_named(const ledger *l, const char *stored, const char *cell,
                              int log2_size) {
    const uint64_t number = ps_load_bits(stored, log2_size) ^ quiet_nan(log2_size);
    return number < l->n && l->sums[number].cell == cell ? &l->sums[number] : NULL;
}

/* Makes `cell` stand for the sum of what it holds and of what that displaced. Returns false if
 * that sum cannot be kept exactly. */
PS_INLINE bool join(const ps_dtype *type, ledger *l, char *cell, const char *displaced,
                    int log2_size) {
    const char *term = cell;
    open_sum *sum = sum_named(l, displaced, cell, log2_size);
    if (!sum && (sum = sum_named(l, cell, cell, log2_size))) term = displaced;
    if (!sum) {
        if (l->n == l->capacity) return false;
        sum = &l->sums[l->n++];
        *sum = (open_sum){cell, {ps_load_float(type, displaced, log2_size), 0}};
    }
    const double value = ps_load_float(type, term, log2_size);
    ps_store_bits(cell, log2_size, quiet_nan(log2_size) | (uint64_t)(sum - l->sums));
    return ps_short_sum_add(&sum->total, value);
}

/* Joins each flagged term's cell with its element of `others`. */
PS_INLINE bool join_flagged(const scattering *job, ledger *l, ps_term_block b, const uint8_t *flags,
                            const char *others, int log2_size) {
    char *const dense = job->dense;
    ps_subset set = ps_subset_of(flags, b.n);
    for (size_t k = 0; b.picked && k < PS_COUNT(set.words); k++) set.words[k] &= b.picked->words[k];
    ledger own = *l; /* which the stores to cells cannot change, so it stays in registers */
    FOR_EACH_IN(set, {
        char *cell = cell_of(dense, b, i, log2_size);
        if (!join(job->type, &own, cell, others + (i << log2_size), log2_size)) return false;
    })
    *l = own;
    return true;
}

PS_INLINE ps_next_step add_floats_of(const scattering *job, ledger *l, ps_term_block b,
                                     char *displaced, int log2_size) {
    char *const dense = job->dense;
    const size_t size = (size_t)1 << log2_size;
    if (b.untouched && !l->minds_zeros) {
        FOR_EACH_TERM(b, memcpy(cell_of(dense, b, i, log2_size), b.values + i * size, size));
        return PS_GO_ON;
    }
    /* A positive zero passes for an empty cell, which is wrong only beside a negative one. */
    if (!l->minds_zeros && ps_sparse_has_negative_zero(job->t, b.first, b.n)) {
        l->minds_zeros = true;
        l->n = 0;
        return PS_START_OVER;
    }
    if (b.picked) memset(displaced, 0, b.n * size);
    FOR_EACH_TERM(b, {
        char *cell = cell_of(dense, b, i, log2_size);
        memcpy(displaced + i * size, cell, size);
        memcpy(cell, b.values + i * size, size);
    });
    uint8_t flags[PS_TERM_BLOCK];
    ps_active.sparse.flag_within[log2_size == 3](flags, displaced, b.n, 1, UINT64_MAX);
    if (!join_flagged(job, l, b, flags, displaced, log2_size)) return PS_GIVE_UP;
    if (!l->minds_zeros) return PS_GO_ON;
    ps_active.sparse.flag_within[log2_size == 3](flags, b.values, b.n, 0, 1);
    return join_flagged(job, l, b, flags, b.values, log2_size) ? PS_GO_ON : PS_GIVE_UP;
}

static ps_next_step add_floats(void *context, size_t row_block, ps_term_block b) {
    _Alignas(64) char displaced[PS_TERM_BLOCK * sizeof(double)];
    scattering *job = context;
    ledger *l = &job->ledgers[row_block];
    return job->type->log2_size == 2 ? add_floats_of(job, l, b, displaced, 2)
                                     : add_floats_of(job, l, b, displaced, 3);
}

static void round_sums(void *context, size_t row_block) {
    const scattering *job = context;
    const ledger l = job->ledgers[row_block];
    for (const open_sum *sum = l.sums; sum < l.sums + l.n; sum++)
        if (job->type->log2_size == 2)
            ps_store_bits(sum->cell, 2, ps_short_sum_bits(job->type, sum->total, 2));
        else
            ps_store_bits(sum->cell, 3, ps_short_sum_bits(job->type, sum->total, 3));
}

ps_status ps_sparse_scatter(const ps_tensor *dst, const ps_sparse *t, void *work, bool *done) {
    PS_TRY(ps_sparse_check_bounds(t));
    scattering job = {.t = t, .type = dst->dtype->part, .dense = dst->data};
    ps_adder adder = {&job, dst->data, ps_count_row_blocks(t), .add = add_integers};
    if (ps_is_float(job.type)) {
        const size_t room =
            term_count(t) * PS_WORK_PER_TERM / sizeof(open_sum) / adder.n_row_blocks;
        for (size_t i = 0; i < adder.n_row_blocks; i++)
            job.ledgers[i] =
                (ledger){(open_sum *)work + i * room, .capacity = PS_MIN(room, MAX_SUMS)};
        adder.add = add_floats;
        adder.finish = round_sums;
    }
    return ps_add_in_row_blocks(t, &adder, done);
}
