/* The check behind overflow="raise". */
#ifndef PS_RANGE_H
#define PS_RANGE_H

#include "kernels/kernels.h"
#include "layout/plan.h"

/* A test of a source's bits that most values pass if they fit the target, and no other does. */
typedef struct {
    ps_field_test field;
    const ps_dtype *from; /* NULL where the pair has no such test, and so nothing passes */
} ps_screen;

ps_screen ps_range_screen(const ps_dtype *to, const ps_tensor *src);
/* Whether each of `n` contiguous elements passes. */
bool ps_screen_passes(const ps_screen *screen, const char *src, size_t n);

/* Fails, naming the first element in row-major order that does not fit `to`, if there is one. */
ps_status ps_check_range(const ps_dtype *to, const ps_tensor *src, const ps_cast *cast,
                         const ps_frame *frame);

/* Records why a value did not fit. `frame` may be NULL. */
ps_status ps_refuse(ps_fit fit, const ps_dtype *to, const char *value, const ps_frame *frame,
                    uint64_t index);

#endif
