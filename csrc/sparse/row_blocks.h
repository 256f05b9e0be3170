/* Hands the terms of a sparse tensor to the threads that add them up.
 *
 * The dense tensor is cut into row blocks. One thread clears and fills a row block,
 * since memory that passes between cores costs more than reading every index twice. */
#ifndef PS_SPARSE_ROW_BLOCKS_H
#define PS_SPARSE_ROW_BLOCKS_H

#include "sparse/entries.h"

enum {
    PS_TERM_BLOCK = 1024,
    PS_MAX_ROW_BLOCKS = 8, /* each reads every index, so more gain little */
};

/* Some of the terms of a block, a bit for each. */
typedef struct {
    uint64_t words[PS_TERM_BLOCK / 64];
} ps_subset;

ps_subset ps_subset_of(const uint8_t *flags, size_t n);

typedef struct {
    size_t first, n;
    const uint32_t *cells;
    const char *values;
    const ps_subset *picked; /* the terms that lie in the row block, or NULL if all do */
    bool untouched;          /* their cells are distinct, and no earlier term had one of them */
} ps_term_block;

/* Runs `statement` for each member `i` of a subset. */
#define FOR_EACH_IN(subset, statement)                                                             \
    for (size_t word = 0; word < PS_TERM_BLOCK / 64; word++)                                       \
        for (uint64_t rest = (subset).words[word]; rest; rest &= rest - 1) {                       \
            const size_t i = 64 * word + (size_t)ps_trailing_zeros(rest);                          \
            statement;                                                                             \
        }

/* Runs it for each term `i` that is the row block's. A statement that reaches scattered cells
 * should do little else, so that many of their cache misses overlap. */
#define FOR_EACH_TERM(block, statement)                                                            \
    do {                                                                                           \
        if ((block).picked) {                                                                      \
            FOR_EACH_IN(*(block).picked, statement)                                                \
        } else {                                                                                   \
            PS_PRAGMA(GCC unroll 4) for (size_t i = 0; i < (block).n; i++) statement;              \
        }                                                                                          \
    } while (0)

typedef enum { PS_GO_ON, PS_START_OVER, PS_GIVE_UP } ps_next_step;

/* A way to add. Its functions get the number of the row block. */
typedef struct {
    void *context;
    char *dense;
    size_t n_row_blocks;
    ps_next_step (*add)(void *context, size_t row_block, ps_term_block block);
    void (*finish)(void *context, size_t row_block); /* or NULL */
} ps_adder;

/* How many row blocks are worth cutting. */
size_t ps_count_row_blocks(const ps_sparse *t);

/* `*done` stays false if the adder gives up, or an index is out of bounds. */
ps_status ps_add_in_row_blocks(const ps_sparse *t, const ps_adder *adder, bool *done);

#endif
