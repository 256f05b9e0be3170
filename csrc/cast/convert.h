/* Conversion of whole tensors. */
#ifndef PS_CONVERT_H
#define PS_CONVERT_H

#include "layout/plan.h"

/* Converts `src` into `dst`, which has its shape, may overlap it, and must not overlap itself.
 * `frame` may be NULL. After any failure but PS_INTERRUPTED, `dst` is untouched. */
ps_status ps_convert(const ps_tensor *dst, const ps_tensor *src, const ps_cast *cast,
                     const ps_frame *frame);

/* The same into new row-major memory, which any failure may leave partly written. That lets the
 * range check share one pass with the conversion. */
ps_status ps_convert_fresh(const ps_tensor *dst, const ps_tensor *src, const ps_cast *cast);

/* Writes one element, in the machine's byte order, everywhere in `dst`. */
ps_status ps_fill(const ps_tensor *dst, const char *element);

#endif
