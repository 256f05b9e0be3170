#include "cast/convert.h"

#include "runtime/pool.h"
#include "cast/range.h"
#include "cast/route.h"
#include "cast/streaming.h"
#include "layout/prefault.h"
#include "layout/stream.h"
#include "layout/walk.h"

enum {
    MAX_BROADCAST_BYTES = 256 << 10,
    PIECE = 256,
    SCREENED_BYTES = 16 << 10,
    MIN_SCREENED = 4096
};

/* A route, and perhaps a screen for what it reads. */
typedef struct {
    ps_screen screen;
    atomic_bool *in_doubt; /* is set if an element fails the screen */
    ps_route route;
} conversion;

/* Each block is screened while the route has left it in the L1 cache. */
static void run_conversion(const void *context, char *dst, const char *src, size_t n,
                           uint64_t index) {
    const conversion *c = context;
    if (!c->screen.from) {
        ps_route_run(&c->route, dst, src, n, index);
        return;
    }
    const int from = c->route.from->log2_size, to = c->route.to->log2_size;
    for (size_t done = 0, count; done < n; done += count) {
        count = PS_MIN((size_t)SCREENED_BYTES >> from, n - done);
        ps_route_run(&c->route, dst + (done << to), src + (done << from), count, index + done);
        if (!ps_screen_passes(&c->screen, src + (done << from), count) && !atomic_load(c->in_doubt))
            atomic_store(c->in_doubt, true);
    }
}

static size_t work_of(const conversion *c) {
    return c->route.work + (c->screen.from ? (size_t)c->route.from->itemsize : 0);
}

/* A job between two row-major tensors needs no plan. All that a worker must fetch from the caller's
 * cache is then in a few adjacent lines. */
typedef struct {
    char *dst;
    const char *src;
    size_t size;
    conversion conversion;
} flat_job;

static void run_pieces(const void *context, size_t begin, size_t end, PS_UNUSED char *scratch) {
    const flat_job *j = context;
    const ps_route *route = &j->conversion.route;
    const size_t first = begin * PIECE, n = PS_MIN(end * PIECE, j->size) - first;
    run_conversion(&j->conversion, j->dst + (first << route->to->log2_size),
                   j->src + (first << route->from->log2_size), n, 0);
}

static ps_status convert_flat(const flat_job *j) {
    const size_t work = work_of(&j->conversion);
    if (j->size >= PS_SMALL_JOB || j->size * work >= PS_SMALL_JOB)
        return ps_parallel_for((j->size - 1) / PIECE + 1, PIECE * work, 0, run_pieces, j);
    ps_float_state saved = ps_float_enter();
    run_conversion(&j->conversion, j->dst, j->src, j->size, 0);
    ps_float_leave(saved);
    return PS_OK;
}

/* `t` with each broadcast axis cut to length 1. It keeps `shape`. */
static ps_tensor distinct_part(const ps_tensor *t, ptrdiff_t *shape) {
    ps_tensor part = *t;
    part.shape = shape;
    part.size = 1;
    for (int axis = 0; axis < t->ndim; axis++)
        part.size *= shape[axis] = t->strides[axis] ? t->shape[axis] : 1;
    return part;
}

/* Converts each of a broadcast source's few distinct elements once, and copies them out. */
static ps_status convert_broadcast(const ps_tensor *dst, const ps_tensor *src,
                                   const ps_tensor *part, const conversion *c) {
    ptrdiff_t strides[PS_MAX_RANK];
    void *data = ps_alloc_or_fail((size_t)part->size << dst->dtype->log2_size);
    if (!data) return PS_MEMORY_ERROR;
    ps_tensor done = ps_row_major_like(part, dst->dtype, data, strides);
    ps_status status = ps_walk(&done, part, NULL, work_of(c), run_conversion, c);
    done.shape = src->shape;
    done.size = src->size;
    for (int axis = 0; axis < src->ndim; axis++) strides[axis] *= src->strides[axis] != 0;
    if (!status) status = ps_walk(dst, &done, NULL, (size_t)dst->dtype->itemsize, NULL, NULL);
    ps_free(data);
    return status;
}

static ps_status convert_screened(const ps_tensor *dst, const ps_tensor *src, const ps_cast *cast,
                                  const ps_frame *frame, const ps_screen *screen,
                                  atomic_bool *in_doubt) {
    flat_job job;
    conversion *c = &job.conversion;
    c->screen = *screen;
    c->in_doubt = in_doubt;
    PS_TRY(ps_route_init(&c->route, dst->dtype, dst->swapped, src->dtype, src->swapped, cast));
    if (ps_route_is_noisy(&c->route))
        return ps_walk(dst, src, frame, work_of(c), run_conversion, c);
    if (ps_is_row_major(src) && ps_is_row_major(dst)) {
        job.dst = dst->data;
        job.src = src->data;
        job.size = (size_t)src->size;
        if (ps_should_stream(dst, src, PS_BEYOND_CACHES_BYTES) &&
            ps_use_streaming_stores(&c->route))
            return convert_flat(&job);
        /* Without a streaming twin, the walk streams in short pieces. Setting the hardware's
         * rounding mode for each of them would cost more than that saves. */
        if (c->route.directed_step >= 0 || !ps_should_stream(dst, src, PS_DETOUR_FROM_BYTES))
            return convert_flat(&job);
    }
    if (ps_route_is_copy(&c->route) && !screen->from)
        return ps_walk(dst, src, NULL, work_of(c), NULL, NULL);
    ptrdiff_t shape[PS_MAX_RANK];
    const ps_tensor part = distinct_part(src, shape);
    if (part.size <= PS_MIN(src->size / 4, MAX_BROADCAST_BYTES >> dst->dtype->log2_size))
        return convert_broadcast(dst, src, &part, c);
    return ps_walk(dst, src, NULL, work_of(c), run_conversion, c);
}

static ps_status convert_apart(const ps_tensor *dst, const ps_tensor *src, const ps_cast *cast,
                               const ps_frame *frame) {
    return convert_screened(dst, src, cast, frame, &(ps_screen){.from = NULL}, NULL);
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

ps_status ps_convert_fresh(const ps_tensor *dst, const ps_tensor *src, const ps_cast *cast) {
    PS_TRY(ps_prefault(dst));
    if (cast->overflow != PS_RAISE || src->size < MIN_SCREENED || dst->dtype->kind == 'b' ||
        ps_holds(dst->dtype, src->dtype))
        return ps_convert(dst, src, cast, NULL);
    const ps_frame frame = {src->ndim, src->shape, 0};
    atomic_bool in_doubt = false;
    const ps_screen screen = ps_range_screen(dst->dtype, src);
    if (!screen.from) return ps_convert(dst, src, cast, NULL);
    PS_TRY(convert_screened(dst, src, cast, &frame, &screen, &in_doubt));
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
    source.data = stored;
    source.strides = zeros;
    return ps_walk(&target, &source, NULL, (size_t)dst->dtype->itemsize, NULL, NULL);
}
