/* Runs the steps of a route. */
#include "cast/route.h"

#include "layout/tensor.h"

#include <fenv.h>

/* Steps hand over through two buffers of this size, which stay in the L1 cache. With a third for
 * noise they are smaller, since a whole call must fit a stack of 32 KiB. */
enum { HUB_BYTES = 4096, NOISY_HUB_BYTES = 2048 };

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

/* The reference is needed only for 64-bit integers that float64 cannot hold, and most it can. */
static PS_NOINLINE void run_from_int64(const ps_route *r, char *dst, const char *src, size_t n,
                                       uint64_t index) {
    enum { BLOCK = 128 };
    const bool is_signed = r->from->kind == 'i';
    const uint64_t exact = UINT64_C(1) << 53;
    const ps_field_test is_exact = {is_signed ? exact : 0, UINT64_MAX, exact << is_signed};
    ps_route onward;
    const bool has_route =
        !r->swap_from &&
        ps_route_init(&onward, r->to, r->swap_to, PS_TYPE(FLOAT64), false, &r->cast) == PS_OK;
    for (size_t done = 0; done < n; done += BLOCK) {
        const size_t count = PS_MIN(BLOCK, n - done);
        const char *in = src + 8 * done;
        char *out = dst + (done << r->to->log2_size);
        if (has_route && ps_active.packing.all_pass[3](in, count, &is_exact)) {
            double values[BLOCK];
            ps_active.int64_to_f64[is_signed](values, in, count, &r->params, NULL);
            ps_route_run(&onward, out, (const char *)values, count, index + done);
        } else {
            run_by_reference(r, out, in, count, index + done);
        }
    }
}

void ps_route_step(const ps_route *r, int step, char *dst, const char *src, size_t n,
                   const uint32_t *noise) {
    if (step == r->directed_step) fesetround(r->direction);
    r->steps[step].kernel(dst, src, n * r->steps[step].per_element, &r->params,
                          step == r->noisy_step ? noise : NULL);
    if (step == r->directed_step) fesetround(FE_TONEAREST);
}

/* `hubs` is two buffers of `hub_bytes`, and `noise` a third if the route needs it. */
PS_INLINE void run_in_blocks(const ps_route *r, char *dst, const char *src, size_t n,
                             uint64_t index, char *hubs, size_t hub_bytes, uint32_t *noise) {
    const size_t parts = ps_route_is_paired(r) ? 2 : 1;
    const size_t block =
        PS_MIN(hub_bytes >> r->widest, noise ? hub_bytes / sizeof *noise / parts : SIZE_MAX);
    PS_ASSERT(block > 0);
    for (size_t done = 0; done < n; done += block) {
        size_t count = PS_MIN(block, n - done);
        if (noise) ps_fill_noise(noise, r->cast.seed, (index + done) * parts, count * parts);
        const char *in = src + (done << r->from->log2_size);
        for (int s = 0; s < r->n_steps; s++) {
            char *out = s + 1 < r->n_steps ? hubs + (size_t)s % 2 * hub_bytes
                                           : dst + (done << r->to->log2_size);
            ps_route_step(r, s, out, in, count, noise);
            in = out;
        }
    }
}

static PS_NOINLINE void run_steps(const ps_route *r, char *dst, const char *src, size_t n) {
    _Alignas(64) char hubs[2 * HUB_BYTES];
    run_in_blocks(r, dst, src, n, 0, hubs, HUB_BYTES, NULL);
}

static PS_NOINLINE void run_noisy_steps(const ps_route *r, char *dst, const char *src, size_t n,
                                        uint64_t index) {
    _Alignas(64) char hubs[2 * NOISY_HUB_BYTES];
    _Alignas(64) uint32_t noise[NOISY_HUB_BYTES / sizeof(uint32_t)];
    run_in_blocks(r, dst, src, n, index, hubs, NOISY_HUB_BYTES, noise);
}

void ps_route_run(const ps_route *r, char *dst, const char *src, size_t n, uint64_t index) {
    PS_ASSERT(ps_apart(dst, n << r->to->log2_size, src, n << r->from->log2_size));
    if (r->by_reference && ps_is_integer(r->from) && r->from->bits == 64 &&
        ps_is_float(r->to->part))
        run_from_int64(r, dst, src, n, index);
    else if (r->by_reference)
        run_by_reference(r, dst, src, n, index);
    else if (r->n_steps == 0)
        memcpy(dst, src, n << r->from->log2_size);
    else if (ps_route_is_noisy(r))
        run_noisy_steps(r, dst, src, n, index);
    else if (r->n_steps > 1 || r->directed_step == 0)
        run_steps(r, dst, src, n);
    else
        r->steps[0].kernel(dst, src, n * r->steps[0].per_element, &r->params, NULL);
}
