/* Makes a tensor dense whose entries often share a cell.
 *
 * Each thread takes a share of the terms, and has a running sum of its own for every cell. The
 * sums of the shares are added at the end.
 *
 * Floats are simply added, and the processor's inexact flag tells afterwards whether that was
 * exact. One double nearly always holds a sum of float32 values. Where it does not, each term is
 * split in two at one place value, and the parts are summed apart. */
#include "sparse/entries.h"

#include "kernels/kernels.h"
#include "number/sum.h"
#include "runtime/pool.h"

#include <fenv.h>
#include <math.h>

enum {
    BLOCK = 1024,    /* terms */
    STEP = 8,        /* terms between two prefetches */
    BATCH = 1 << 20, /* terms of a share between two polls */
    WORK = 60,       /* of a term, or of a sum; see pool.h */
    SAMPLES = 256,
    HEADROOM = 4096, /* how many times the mean count of terms a cell may get */
    GAP = 128,       /* bytes, which keep two shares out of one cache line */
};

typedef enum { INTEGERS, DOUBLES, PAIRS } sum_kind;
typedef double pair PS_VECTOR(16); /* high and low, as in a ps_short_sum */

/* The inline functions are compiled for each of these. */
typedef struct {
    sum_kind kind; /* an integer sum is as wide as its cell */
    int log2_size; /* of a cell */
} form;

#define WITH_FORM(job, function, ...)                                                              \
    switch (4 * (int)(job)->kind + (job)->type->log2_size) {                                       \
    case 4 * INTEGERS + 0: function(__VA_ARGS__, (form){INTEGERS, 0}); break;                      \
    case 4 * INTEGERS + 1: function(__VA_ARGS__, (form){INTEGERS, 1}); break;                      \
    case 4 * INTEGERS + 2: function(__VA_ARGS__, (form){INTEGERS, 2}); break;                      \
    case 4 * INTEGERS + 3: function(__VA_ARGS__, (form){INTEGERS, 3}); break;                      \
    case 4 * DOUBLES + 2: function(__VA_ARGS__, (form){DOUBLES, 2}); break;                        \
    case 4 * DOUBLES + 3: function(__VA_ARGS__, (form){DOUBLES, 3}); break;                        \
    case 4 * PAIRS + 2: function(__VA_ARGS__, (form){PAIRS, 2}); break;                            \
    default: function(__VA_ARGS__, (form){PAIRS, 3});                                              \
    }

typedef struct {
    const ps_sparse *t;
    const ps_dtype *type; /* of a cell */
    char *dense;
    sum_kind kind;
    double splitter; /* a float's high part is what is left of it beside this */
    char *sums;      /* by share and cell */
    size_t n_shares, share_bytes;
    size_t first_term, share_terms; /* of this batch */
    atomic_bool *gave_up;
} accumulation;

/* ---- Adding the terms ---- */

PS_INLINE void add_term(char *sums, size_t cell, const char *terms, size_t i, const ps_dtype *type,
                        ps_wrapping wrapping, form f) {
    if (f.kind == PAIRS)
        ((pair *)sums)[cell] += ((const pair *)terms)[i];
    else if (f.kind == DOUBLES)
        ((double *)sums)[cell] += ps_load_float(type, terms + (i << f.log2_size), f.log2_size);
    else
        ps_add_integer(sums + (cell << f.log2_size), terms + (i << f.log2_size), wrapping,
                       f.log2_size);
}

/* Returns whether the sums are still right. The next block is fetched meanwhile. */
PS_INLINE bool add_block(const accumulation *job, char *sums, size_t first, size_t n, char *scratch,
                         form f) {
    const ps_sparse *t = job->t;
    const ps_wrapping wrapping = ps_wrapping_of(job->type);
    const char *const values = t->values->data + (first << f.log2_size);
    const char *const terms = f.kind == PAIRS ? scratch : values;
    _Alignas(64) uint32_t cells[BLOCK];
    if (!ps_sparse_cells(t, first, n, cells)) return false;
    /* The sums start as positive zeros, which would hide a negative one. */
    if (f.kind != INTEGERS && ps_sparse_has_negative_zero(t, first, n)) return false;
    if (f.kind == PAIRS)
        ps_active.sparse.split[f.log2_size == 3]((double *)scratch, values, n, job->splitter);
    if (f.kind != INTEGERS && fetestexcept(FE_INEXACT)) feclearexcept(FE_INEXACT);

    const int log2_index = t->log2_index_size;
    const size_t next = (first + n) >> ps_is_complex(t->values->dtype) << log2_index;
    const uintptr_t next_values = (uintptr_t)values + (n << f.log2_size);
    const uintptr_t next_rows = (uintptr_t)t->indices[0] + next;
    const uintptr_t next_columns = (uintptr_t)t->indices[t->sparse_axes - 1] + next;
    size_t i = 0;
    for (; i + STEP <= n; i += STEP) {
        PS_PREFETCH((const void *)(next_values + (i << f.log2_size)));
        PS_PREFETCH((const void *)(next_rows + (i << log2_index)));
        PS_PREFETCH((const void *)(next_columns + (i << log2_index)));
        PS_UNROLL for (size_t k = 0; k < STEP; k++) {
            add_term(sums, cells[i + k], terms, i + k, job->type, wrapping, f);
        }
    }
    for (; i < n; i++) add_term(sums, cells[i], terms, i, job->type, wrapping, f);
    return f.kind == INTEGERS || !fetestexcept(FE_INEXACT);
}

PS_INLINE void add_batch(const accumulation *job, size_t share, char *scratch, form f) {
    char *const sums = job->sums + share * job->share_bytes;
    if (job->first_term == 0) memset(sums, 0, job->share_bytes);
    const size_t begin = job->first_term + share * job->share_terms;
    const size_t end = PS_MIN(begin + job->share_terms, term_count(job->t));
    for (size_t first = begin; first < end && !*job->gave_up; first += BLOCK)
        if (!add_block(job, sums, first, PS_MIN(BLOCK, end - first), scratch, f))
            *job->gave_up = true;
}

static void add_to_shares(const void *context, size_t begin, size_t end, char *scratch) {
    const accumulation *job = context;
    for (size_t share = begin; share < end; share++) {
        WITH_FORM(job, add_batch, job, share, scratch)
    }
}

/* ---- Adding the shares ---- */

/* Returns false for a NaN, which may have lost its payload or come from splitting an infinity. */
PS_INLINE bool round_totals(const accumulation *job, size_t begin, size_t end, form f) {
    const double *const totals = (const double *)job->sums;
    char *const dense = job->dense;
    const int log2_parts = f.kind == PAIRS;
    if (f.kind == DOUBLES && f.log2_size == 2) {
        ps_active.convert[PS_AS_F64][PS_AS_F32](dense + 4 * begin, totals + begin, end - begin,
                                                &(ps_params){0}, NULL);
    } else {
        for (size_t cell = begin; cell < end; cell++) {
            const ps_short_sum total = {totals[cell << log2_parts],
                                        log2_parts ? totals[2 * cell + 1] : 0};
            ps_store_bits(dense + (cell << f.log2_size), f.log2_size,
                          ps_short_sum_bits(job->type, total, f.log2_size));
        }
    }
    return ps_active.all_within(totals + (begin << log2_parts), (end - begin) << log2_parts,
                                -INFINITY, INFINITY);
}

PS_INLINE void write_totals(const accumulation *job, size_t begin, size_t end, form f) {
    char *const totals = job->sums, *const dense = job->dense;
    const ps_wrapping wrapping = ps_wrapping_of(job->type);
    const form of_sums = {f.kind, f.kind == INTEGERS ? f.log2_size : 3};
    if (f.kind != INTEGERS) feclearexcept(FE_INEXACT);
    for (size_t share = 1; share < job->n_shares; share++) {
        const char *sums = totals + share * job->share_bytes;
        for (size_t cell = begin; cell < end; cell++)
            add_term(totals, cell, sums, cell, job->type, wrapping, of_sums);
    }
    if (f.kind == INTEGERS) {
        memcpy(dense + (begin << f.log2_size), totals + (begin << f.log2_size),
               (end - begin) << f.log2_size);
        return;
    }
    if (fetestexcept(FE_INEXACT) || !round_totals(job, begin, end, f)) *job->gave_up = true;
}

static void write_cells(const void *context, size_t begin, size_t end, PS_UNUSED char *scratch) {
    const accumulation *job = context;
    WITH_FORM(job, write_totals, job, begin, end)
}

/* ---- The whole ---- */

static ps_status run(accumulation job, bool *done) {
    const size_t n = term_count(job.t), n_cells = cell_count(job.t);
    const size_t n_threads = n * WORK < PS_SMALL_JOB ? 1 : (size_t)ps_get_num_threads();
    const size_t sum_bytes = job.kind == PAIRS     ? sizeof(pair)
                             : job.kind == DOUBLES ? sizeof(double)
                                                   : (size_t)job.type->itemsize;
    atomic_bool gave_up = false;
    job.gave_up = &gave_up;
    job.n_shares = PS_MIN(n_threads, n / (n_cells + GAP) + 1);
    job.share_bytes = n_cells * sum_bytes + (job.n_shares > 1 ? GAP : 0);
    job.share_terms = (PS_MIN(n / job.n_shares, BATCH) / BLOCK + 1) * BLOCK;
    PS_ASSERT(job.n_shares * job.share_bytes <= n * PS_WORK_PER_TERM);
    for (; job.first_term < n && !gave_up; job.first_term += job.n_shares * job.share_terms) {
        PS_TRY(ps_poll_at(0, job.share_terms));
        PS_TRY(ps_parallel_for(job.n_shares, job.share_terms * WORK,
                               job.kind == PAIRS ? BLOCK * sizeof(pair) : 0, add_to_shares, &job));
    }
    if (!gave_up) PS_TRY(ps_parallel_for(n_cells, job.n_shares * WORK, 0, write_cells, &job));
    *done = !gave_up;
    return PS_OK;
}

/* Some emulators never raise it. */
static bool has_inexact_flag(void) {
    volatile double third = 1;
    feclearexcept(FE_INEXACT);
    third = third / 3;
    return fetestexcept(FE_INEXACT);
}

/* Chooses the kind of sum from a sample, and a splitter that leaves the high parts room to grow. A
 * poor choice is never wrong: it only makes an addition inexact. */
static void look_at_floats(accumulation *job) {
    const size_t n = term_count(job->t), step = n / SAMPLES | 1;
    const int log2_size = job->type->log2_size;
    double largest = 0;
    job->kind = DOUBLES;
    for (size_t i = 0; i < n; i += step) {
        const double value =
            ps_load_float(job->type, job->t->values->data + (i << log2_size), log2_size);
        largest = PS_MAX(largest, fabs(value));
        if ((float)value != value) job->kind = PAIRS;
    }
    job->splitter = largest * (double)PS_MIN((n / cell_count(job->t) + 1) * HEADROOM, n);
}

ps_status ps_sparse_accumulate(const ps_tensor *dst, const ps_sparse *t, void *work, bool *done) {
    PS_ASSERT(cell_count(t) && 2 * term_count(t) >= cell_count(t));
    accumulation job = {
        .t = t, .type = dst->dtype->part, .dense = dst->data, .kind = INTEGERS, .sums = work};
    if (!ps_is_float(job.type)) return run(job, done);

    const ps_float_state saved = ps_float_enter();
    const bool can_tell = has_inexact_flag();
    look_at_floats(&job);
    ps_float_leave(saved);
    if (!can_tell) return PS_OK;
    if (job.kind == DOUBLES) PS_TRY(run(job, done));
    job.kind = PAIRS;
    return *done ? PS_OK : run(job, done);
}
