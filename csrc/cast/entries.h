/* Converting scattered elements of an array, such as a sparse one's entries. */
#ifndef PS_ENTRIES_H
#define PS_ENTRIES_H

#include "layout/plan.h"

/* Gives each element of `src` the result that it would have at its row-major index in `frame`.
 * `dst`, `src` and the int64 `indices` are row-major and of one size. With a `format` this is
 * ps_round, and with NULL it is ps_convert. */
ps_status ps_convert_entries(const ps_tensor *dst, const ps_tensor *src, const ps_tensor *indices,
                             const ps_dtype *format, const ps_cast *cast, const ps_frame *frame);

#endif
