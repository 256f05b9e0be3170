/* The values next to a float, and the gaps between them. */
#ifndef PS_NEIGHBOURS_H
#define PS_NEIGHBOURS_H

#include "number/dtype.h"

/* For `n` contiguous floats, the next value in the direction of a float64. There is one of those
 * for each, or with `same_direction` one for all. A step past the largest value overflows as a
 * cast does. */
ps_status ps_next_values(const ps_dtype *type, char *dst, const char *src, size_t n,
                         const char *toward, bool same_direction);

/* For `n` contiguous floats, the gap from the magnitude to the next value above, as if the top
 * binade went on. It is NaN for what is not finite. */
ps_status ps_spacings(const ps_dtype *type, double *dst, const char *src, size_t n);

#endif
