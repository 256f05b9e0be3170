/* Distances in units in the last place. */
#ifndef PS_DISTANCE_H
#define PS_DISTANCE_H

#include "layout/tensor.h"

/* `a` and `b` are row-major, in the machine's byte order, and of one dtype and size. Complex
 * numbers are as far apart as their more distant parts. */
ps_status ps_ulp_distance(uint64_t *dst, const ps_tensor *a, const ps_tensor *b);

#endif
