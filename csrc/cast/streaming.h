/* Stores that go straight to memory, and so need not read the lines that they replace. */
#ifndef PS_STREAMING_H
#define PS_STREAMING_H

#include "cast/route.h"

/* Swaps a route's kernel for its streaming twin, and returns whether it has one. */
PS_INLINE bool ps_use_streaming_stores(ps_route *route) {
    if (route->n_steps != 1 || route->cast.rounding != PS_NEAREST_EVEN) return false;
    for (int from = 0; from < PS_FLOAT_LAYOUTS; from++)
        for (int to = 0; to < PS_FLOAT_LAYOUTS; to++) {
            ps_kernel *twin = ps_active.convert_streaming[from][to];
            if (!twin || route->steps[0].kernel != ps_active.convert[from][to]) continue;
            route->steps[0].kernel = twin;
            return true;
        }
    return false;
}

#endif
