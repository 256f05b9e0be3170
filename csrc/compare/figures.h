/* The first pass over two tensors: how many pairs mismatch, which are worst, and the errors' maxima
 * and sums. Every figure is the same in any order of the pairs, so pieces merge exactly. */
#ifndef PS_FIGURES_H
#define PS_FIGURES_H

#include "compare/blocks.h"
#include "number/exact.h"

enum { PS_WORST = 10 };

/* The sums over the finite pairs' parts. */
typedef enum {
    PS_ACTUAL_SQUARES,
    PS_EXPECTED_SQUARES,
    PS_PRODUCTS,
    PS_ERROR_SQUARES, /* left at zero if `exact_products`, since the others then give it */
    PS_SUMS
} ps_sum_kind;

/* A mismatch. Its ulp error is infinity if and only if it is not finite. */
typedef struct {
    double used, ulp_error;
    uint64_t index;
} ps_offender;

typedef struct {
    uint64_t mismatches;
    uint64_t nonfinite; /* the pairs that differ and hold a NaN or an infinity */
    bool bad_atol;
    bool only_nans;       /* are expected */
    ps_measures measures; /* of the finite pairs, but for `became_zero` and `max_used` */
    bool exact_products;  /* float64 holds the product of any two of the values */
    ps_exact_sum sums[PS_SUMS];
    int n_worst;
    ps_offender worst[PS_WORST]; /* by falling `used`, falling ulp error, and index */
} ps_figures;

/* With `count_only`, it finds only `mismatches` and `only_nans`, which is faster. */
ps_status ps_compare(const ps_comparison *comparison, bool count_only, ps_figures *figures);

#endif
