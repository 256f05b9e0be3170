/* The check behind overflow="raise". */
#ifndef PS_RANGE_H
#define PS_RANGE_H

#include "layout/plan.h"

/* Fails, naming the first element in row-major order that does not fit `to`, if there is one. */
ps_status ps_check_range(const ps_dtype *to, const ps_tensor *src, const ps_cast *cast,
                         const ps_frame *frame);

/* Records why a value did not fit. `frame` may be NULL. */
ps_status ps_refuse(ps_fit fit, const ps_dtype *to, const char *value, const ps_frame *frame,
                    uint64_t index);

#endif
