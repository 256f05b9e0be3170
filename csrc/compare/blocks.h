/* Judges two tensors a block at a time: widens both to float64, sets aside the pairs that the
 * kernels cannot take, and runs the kernels on the rest. The figures and the profile build on it.
 */
#ifndef PS_BLOCKS_H
#define PS_BLOCKS_H

#include "cast/route.h"
#include "compare/pair.h"
#include "layout/zip.h"

/* `expected` and `atol` broadcast to the shape of `actual`. `atol` is real, or NULL for the
 * rule's. */
typedef struct {
    const ps_tensor *actual, *expected, *atol;
    ps_rule rule;
} ps_comparison;

/* The values of one input that the kernels take: those in a range, but for the tiny ones. */
typedef struct {
    double low, high, least;
} ps_limits;

/* What a pass needs of each pair, besides its error. */
typedef enum { PS_FOR_COUNT, PS_FOR_FIGURES, PS_FOR_PROFILE } ps_purpose;

typedef struct {
    const ps_rule *rule;
    ps_purpose purpose;
    const ps_tensor *inputs[PS_ZIP_INPUTS];
    int n_inputs;
    size_t n_parts; /* 2 if either side is complex */
    size_t block_size, work;
    ps_route widen[PS_ZIP_INPUTS];
    ps_judging judging;
    ps_judge_kernel *kernel;
    ps_limits limits;
    bool checks_each;  /* extents alone cannot tell that a block is ordinary */
    bool holds_actual; /* the format has every value of that dtype */
    bool infinity_matches, nan_matches;
} ps_judge;

/* A real infinity or NaN that plainly matches itself, as in a mask, is set aside too, but adds to
 * no figure. */
enum { PS_TAKEN, PS_SET_ASIDE, PS_SELF_MATCHING };

/* Up to `block_size` pairs. Those set aside, and the padding, are zeros in the arrays. */
typedef struct {
    const ps_tile *tile;
    size_t start, size;           /* in elements of the tile */
    size_t padded;                /* in parts */
    size_t n_aside, n_mismatches; /* the mismatches are those not set aside */
    ps_extent actual_extent, expected_extent;
    /* By part. */
    _Alignas(64) double actual[PS_COMPARE_BLOCK], expected[PS_COMPARE_BLOCK];
    ps_judgments found;            /* by element, unless all are set aside */
    double atol[PS_COMPARE_BLOCK]; /* by part: as given, or for complex pairs, with rtol's share */
    double spare[PS_COMPARE_BLOCK];
    uint8_t aside[PS_COMPARE_BLOCK]; /* by element, if there are any */
} ps_block;

/* Asks for the block after this one. The kernels read no new memory for a while, so the processor
 * would not fetch it by itself. */
PS_INLINE void ps_prefetch_after(const char *block, size_t n_bytes) {
    for (size_t at = n_bytes; at < 2 * n_bytes; at += 64)
        PS_PREFETCH((const void *)((uintptr_t)block + at));
}

/* Checks the inputs' shapes and dtypes. `judge` keeps pointers into `comparison`. */
ps_status ps_judge_init(ps_judge *judge, const ps_comparison *comparison, ps_purpose purpose);

/* Fills a block with the pairs from `start` on. */
void ps_judge_block(const ps_judge *judge, const ps_tile *tile, size_t start, ps_block *block);

/* A pair that the reference has judged, with its elements in the machine's byte order. */
typedef struct {
    uint64_t index;
    char actual[16], expected[16];
    ps_pair pair;
    ps_pair_details details;
} ps_example;

/* Judges a pair that is set aside. It does not give the index. */
void ps_judge_aside(const ps_judge *judge, const ps_block *block, size_t i, ps_example *example);

/* Judges the pair at a row-major index. */
void ps_find_example(const ps_comparison *comparison, uint64_t index, ps_example *example);

#endif
