#include "cast/convert.h"

#include "runtime/pool.h"
#include "cast/range.h"
#include "cast/route.h"
#include "cast/streaming.h"
#include "layout/walk.h"

enum {
    MAX_BROADCAST_BYTES = 256 << 10,
    SCREENED_BYTES = 8 << 10,
    MIN_SCREENED = 4096,
    STREAM_FROM_BYTES = 40 << 20
};

static void run_route(const void *route, char *dst, const char *src, size_t n, uint64_t index) {
    ps_route_run(route, dst, src, n, index);
}

/* A job that moves this much is unlikely to find its target in a cache, or to leave it there. But
 * the system clears a fresh page through the cache, and then plain stores are faster. */
static void stream_if_large(ps_route *route, const ps_tensor *dst, const ps_tensor *src) {
    const ptrdiff_t per_element = src->dtype->itemsize + dst->dtype->itemsize;
    if (src->size >= STREAM_FROM_BYTES / per_element && ps_is_row_major(src) &&
        ps_is_row_major(dst) && ps_is_resident(dst->data + dst->size / 2 * dst->dtype->itemsize))
        ps_use_streaming_stores(route);
}

/* `t` with each broadcast axis cut to length 1. It keeps `shape`. */
static ps_tensor distinct_part(const ps_tensor *t, ptrdiff_t *shape) {
    ps_tensor part = *t;
    part.shape = shape, part.size = 1;
    for (int axis = 0; axis < t->ndim; axis++)
        part.size *= shape[axis] = t->strides[axis] ? t->shape[axis] : 1;
    return part;
}

/* Converts each of a broadcast source's few distinct elements once, and copies them out. */
static ps_status convert_broadcast(const ps_tensor *dst, const ps_tensor *src,
                                   const ps_tensor *part, const ps_route *route) {
    ptrdiff_t strides[PS_MAX_RANK];
    void *data = ps_alloc_or_fail((size_t)part->size << dst->dtype->log2_size);
    if (!data) return PS_MEMORY_ERROR;
    ps_tensor done = ps_row_major_like(part, dst->dtype, data, strides);
    ps_status status = ps_walk(&done, part, NULL, route->work, run_route, route);
    done.shape = src->shape, done.size = src->size;
    for (int axis = 0; axis < src->ndim; axis++) strides[axis] *= src->strides[axis] != 0;
    if (!status) status = ps_walk(dst, &done, NULL, (size_t)dst->dtype->itemsize, NULL, NULL);
    ps_free(data);
    return status;
}

static ps_status convert_apart(const ps_tensor *dst, const ps_tensor *src, const ps_cast *cast,
                               const ps_frame *frame) {
    ps_route route;
    PS_TRY(ps_route_init(&route, dst->dtype, dst->swapped, src->dtype, src->swapped, cast));
    const bool noisy = ps_route_is_noisy(&route);
    if (!noisy && src->size < PS_SMALL_JOB && (size_t)src->size * route.work < PS_SMALL_JOB &&
        ps_is_row_major(src) && ps_is_row_major(dst)) {
        ps_float_state saved = ps_float_enter();
        ps_route_run(&route, dst->data, src->data, (size_t)src->size, 0);
        ps_float_leave(saved);
        return PS_OK;
    }
    if (ps_route_is_copy(&route)) return ps_walk(dst, src, NULL, route.work, NULL, NULL);
    ptrdiff_t shape[PS_MAX_RANK];
    const ps_tensor part = distinct_part(src, shape);
    if (!noisy && part.size <= PS_MIN(src->size / 4, MAX_BROADCAST_BYTES >> dst->dtype->log2_size))
        return convert_broadcast(dst, src, &part, &route);
    stream_if_large(&route, dst, src);
    return ps_walk(dst, src, noisy ? frame : NULL, route.work, run_route, &route);
}

static ps_status convert_through_copy(const ps_tensor *dst, const ps_tensor *src,
                                      const ps_cast *cast, const ps_frame *frame) {
    ptrdiff_t strides[PS_MAX_RANK];
    void *data = ps_alloc_or_fail((size_t)dst->size << dst->dtype->log2_size);
    if (!data) return PS_MEMORY_ERROR;
    ps_tensor copy = ps_row_major_like(dst, dst->dtype, data, strides);
    ps_status status = convert_apart(&copy, src, cast, frame);
    if (!status) status = convert_apart(dst, &copy, PS_PLAIN_CAST, frame);
    ps_free(data);
    return status;
}

ps_status ps_convert(const ps_tensor *dst, const ps_tensor *src, const ps_cast *cast,
                     const ps_frame *frame) {
    const ps_frame entire = {src->ndim, src->shape, 0};
    if (!frame) frame = &entire;
    if (!src->size) return PS_OK;
    if (cast->overflow == PS_RAISE) PS_TRY(ps_check_range(dst->dtype, src, cast, frame));
    if (src->size == 1) {
        char before[16], after[16];
        ps_copy_element(src, before, src->data);
        ps_cast_element(dst->dtype, after, src->dtype, before, cast, frame->origin);
        ps_copy_element(dst, dst->data, after);
        return PS_OK;
    }
    return (ps_may_overlap(dst, src) ? convert_through_copy : convert_apart)(dst, src, cast, frame);
}

typedef struct {
    ps_route route;
    ps_screen screen;
    atomic_bool *in_doubt;
} screened_route;

/* Each block is screened while the conversion has left it in the L1 cache. */
static void run_screened(const void *context, char *dst, const char *src, size_t n,
                         uint64_t index) {
    const screened_route *s = context;
    const int from = s->route.from->log2_size, to = s->route.to->log2_size;
    for (size_t done = 0, count; done < n; done += count) {
        count = PS_MIN((size_t)SCREENED_BYTES >> from, n - done);
        ps_route_run(&s->route, dst + (done << to), src + (done << from), count, index + done);
        if (!ps_screen_passes(&s->screen, src + (done << from), count) && !atomic_load(s->in_doubt))
            atomic_store(s->in_doubt, true);
    }
}

ps_status ps_convert_fresh(const ps_tensor *dst, const ps_tensor *src, const ps_cast *cast) {
    if (cast->overflow != PS_RAISE || src->size < MIN_SCREENED || dst->dtype->kind == 'b' ||
        ps_holds(dst->dtype, src->dtype))
        return ps_convert(dst, src, cast, NULL);
    const ps_frame frame = {src->ndim, src->shape, 0};
    atomic_bool in_doubt = false;
    screened_route s = {.screen = ps_range_screen(dst->dtype, src), .in_doubt = &in_doubt};
    if (!s.screen.from) return ps_convert(dst, src, cast, NULL);
    PS_TRY(ps_route_init(&s.route, dst->dtype, dst->swapped, src->dtype, src->swapped, cast));
    PS_TRY(ps_walk(dst, src, ps_route_is_noisy(&s.route) ? &frame : NULL,
                   s.route.work + (size_t)src->dtype->itemsize, run_screened, &s));
    return in_doubt ? ps_check_range(dst->dtype, src, cast, &frame) : PS_OK;
}

ps_status ps_fill(const ps_tensor *dst, const char *element) {
    if (dst->size == 1) {
        ps_copy_element(dst, dst->data, element);
        return PS_OK;
    }
    if (!dst->size) return PS_OK;
    char stored[16];
    ps_copy_element(dst, stored, element);
    ptrdiff_t shape[PS_MAX_RANK], zeros[PS_MAX_RANK] = {0};
    const ps_tensor target = distinct_part(dst, shape);
    PS_TRY(ps_check_distinct_elements(&target));
    ps_tensor source = target;
    source.data = stored, source.strides = zeros;
    return ps_walk(&target, &source, NULL, (size_t)dst->dtype->itemsize, NULL, NULL);
}
