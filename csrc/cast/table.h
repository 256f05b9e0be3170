/* Cached results of the reference for sources of one byte. */
#ifndef PS_TABLE_H
#define PS_TABLE_H

#include "number/reference.h"

/* The 256 elements of the real dtype `to` that the bytes of `from` give, or NULL with a memory
 * error recorded. Stochastic rounding must have nothing to round. Tables are never freed. */
const void *ps_cast_table(const ps_dtype *to, const ps_dtype *from, const ps_cast *cast);

#endif
