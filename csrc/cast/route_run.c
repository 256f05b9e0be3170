/* Runs the steps of a route. */
#include "cast/route.h"

#include "layout/tensor.h"

/* Steps hand over through two buffers of this size, which stay in the L1 cache. */
enum { HUB_BYTES = 4096, HUB_ELEMENTS = 1024 };

static void run_by_reference(const ps_route *r, char *dst, const char *src, size_t n,
                             uint64_t index) {
    const ps_tensor from = {.dtype = r->from, .swapped = r->swap_from};
    const ps_tensor to = {.dtype = r->to, .swapped = r->swap_to};
    for (size_t i = 0; i < n; i++, src += r->from->itemsize, dst += r->to->itemsize) {
        char before[16], after[16];
        ps_copy_element(&from, before, src);
        ps_cast_element(r->to, after, r->from, before, &r->cast, index + i);
        ps_copy_element(&to, dst, after);
    }
}

static PS_NOINLINE void run_in_blocks(const ps_route *r, char *dst, const char *src, size_t n,
                                      uint64_t index) {
    _Alignas(64) char hubs[2][HUB_BYTES];
    _Alignas(64) uint32_t noise[HUB_ELEMENTS];
    const size_t parts = ps_route_is_paired(r) ? 2 : 1;
    const size_t block = PS_MIN((size_t)HUB_BYTES >> r->widest,
                                ps_route_is_noisy(r) ? HUB_ELEMENTS / parts : SIZE_MAX);
    PS_ASSERT(block > 0);
    for (size_t done = 0; done < n; done += block) {
        size_t count = PS_MIN(block, n - done);
        if (ps_route_is_noisy(r))
            ps_fill_noise(noise, r->cast.seed, (index + done) * parts, count * parts);
        const char *in = src + (done << r->from->log2_size);
        for (int s = 0; s < r->n_steps; s++) {
            char *out = s + 1 < r->n_steps ? hubs[s % 2] : dst + (done << r->to->log2_size);
            r->steps[s].kernel(out, in, count * r->steps[s].per_element, &r->params,
                               s == r->noisy_step ? noise : NULL);
            in = out;
        }
    }
}

void ps_route_run(const ps_route *r, char *dst, const char *src, size_t n, uint64_t index) {
    PS_ASSERT(ps_apart(dst, n << r->to->log2_size, src, n << r->from->log2_size));
    if (r->by_reference)
        run_by_reference(r, dst, src, n, index);
    else if (r->n_steps == 0)
        memcpy(dst, src, n << r->from->log2_size);
    else if (r->n_steps > 1 || ps_route_is_noisy(r))
        run_in_blocks(r, dst, src, n, index);
    else
        r->steps[0].kernel(dst, src, n * r->steps[0].per_element, &r->params, NULL);
}
