/* From a pair of dtypes to a chain of kernels. Knows nothing of layout. */
#ifndef PS_ROUTE_H
#define PS_ROUTE_H

#include "kernels/kernels.h"
#include "number/reference.h"

enum { PS_MAX_STEPS = 8 };

typedef struct {
    const ps_dtype *from, *to;
    ps_cast cast;
    ps_params params;
    struct {
        ps_kernel *kernel;
        uint8_t per_element; /* the kernel's elements in one of ours */
    } steps[PS_MAX_STEPS];
    int n_steps;                  /* with none, the route is a copy */
    int noisy_step;               /* the one that rounds stochastically, or -1 */
    int directed_step, direction; /* the one that runs in this mode of <fenv.h>, or -1 */
    int widest;                   /* log2 of the largest element between two steps */
    bool by_reference, swap_from, swap_to;
    size_t work; /* per element; see pool.h */
} ps_route;

/* PS_RAISE counts as the default policy here: checking is a pass of its own. */
ps_status ps_route_init(ps_route *route, const ps_dtype *to, bool swap_to, const ps_dtype *from,
                        bool swap_from, const ps_cast *cast);

/* The route into float32 or float64 that later rounding can build on. It is exact, but for 64-bit
 * integers, which keep a sticky last bit in float64. */
ps_status ps_route_init_widening(ps_route *route, const ps_dtype *to, const ps_dtype *from,
                                 bool swap_from);

/* Whether `type` is a small float that kernels can read into `to` as a float16 times a scale. Only
 * then does the route between them have a `params.decode`. */
bool ps_decodes_as_f16(const ps_dtype *type, const ps_dtype *to);

PS_INLINE bool ps_route_is_copy(const ps_route *r) { return !r->n_steps && !r->by_reference; }
PS_INLINE bool ps_route_is_noisy(const ps_route *r) { return r->noisy_step >= 0; }

PS_INLINE bool ps_route_is_paired(const ps_route *r) {
    return ps_is_complex(r->from) && ps_is_complex(r->to);
}

/* Takes `n` elements through one step. `noise` is for the noisy step, and the others ignore it. */
void ps_route_step(const ps_route *route, int step, char *dst, const char *src, size_t n,
                   const uint32_t *noise);

/* Converts `n` contiguous elements, whose row-major indices run from `index`.
 * Call it between ps_float_enter and ps_float_leave. */
void ps_route_run(const ps_route *route, char *dst, const char *src, size_t n, uint64_t index);

#endif
