/* Rounding to a float format, with the results kept in a dtype that holds them. */
#ifndef PS_ROUND_H
#define PS_ROUND_H

#include "cast/route.h"
#include "layout/plan.h"

/* A source is widened to float32 or float64, rounded there by one kernel, and stored exactly. */
typedef struct {
    ps_route enter, leave;
    ps_rounding_kernel *kernel; /* NULL where `enter` rounds already */
    ps_rounding_params params;
    ps_dtype format; /* the target of the rounding; complex if the source and the result both are */
    ps_cast cast;
    bool by_reference;
    size_t work; /* per element; see pool.h */
} ps_rounder;

/* Fails unless `format` is a real float, listed or not, and `to` has all its values. */
ps_status ps_check_rounding(const ps_dtype *to, const ps_dtype *format);

/* `to` and `format` pass that check, and `format` outlives the rounder. PS_RAISE counts as the
 * default policy here. */
ps_status ps_rounder_init(ps_rounder *r, const ps_dtype *to, const ps_dtype *format,
                          const ps_dtype *from, bool swap_from, const ps_cast *cast);

/* As ps_route_run. */
void ps_rounder_run(const ps_rounder *r, char *dst, const char *src, size_t n, uint64_t index);

/* Rounds `src` to `format` into `dst`, which has its shape and the machine's byte order, and does
 * not overlap it. `frame` may be NULL. */
ps_status ps_round(const ps_tensor *dst, const ps_tensor *src, const ps_dtype *format,
                   const ps_cast *cast, const ps_frame *frame);

#endif
