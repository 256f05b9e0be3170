/* Exact sums. */
#ifndef PS_SUM_H
#define PS_SUM_H

#include "number/reference.h"

/* Adds `n` elements: entry i is at `values + rows[i] * pitch`, or with no `rows`, `i * pitch`.
 * Floats sum exactly and round once, integers wrap, and booleans combine by "or". */
void ps_sum(const ps_dtype *type, char *dst, const char *values, const size_t *rows, size_t pitch,
            size_t n);

#endif
