/* One step of a reference's error estimate: two sums of terms, for each element. */
#ifndef PS_DEVIATIONS_H
#define PS_DEVIATIONS_H

#include "layout/tensor.h"

enum { PS_MAX_DEVIATION_TERMS = 24 };

/* The product of a number and up to two tensors. One that is NaN, as 0 * infinity is, adds 0. */
typedef struct {
    double coefficient;
    const ps_tensor *factors[2]; /* or NULL */
    bool is_bound;
} ps_deviation_term;

typedef struct {
    const ps_tensor *values; /* float64 */
    double floor;
    int n_terms;
    ps_deviation_term terms[PS_MAX_DEVIATION_TERMS];
} ps_deviation_step;

/* `bound` gets the sum of the magnitudes of the terms that are bounds, and `floor` more unless the
 * value is zero. `noise` gets the root of the sum of the squares of the others. Both are 0 where
 * the value is not finite, and stop at the largest finite number.
 *
 * Each is NULL, or an aligned row-major tensor of the values' shape, and the factors broadcast to
 * it. All are float32 or float64, in the machine's byte order. */
ps_status ps_add_deviations(const ps_tensor *noise, const ps_tensor *bound,
                            const ps_deviation_step *step);

#endif
