#include "quant/quantized.h"

#include "cast/convert.h"
#include "cast/route.h"
#include "layout/walk.h"

enum {
    BLOCK = 1024,
    MAX_STRETCH = 512,       /* scales that are widened at a time */
    MAX_PREPARED = 16 << 10, /* scales that are all widened before the job starts */
    SHORT_ROW = 256, /* elements; with fewer, calling the kernel costs more than running it */
};

/* Either direction: elements come in by one route, meet their scales in one kernel, and go out by
 * another. */
typedef struct {
    const ps_quantized *q;
    ps_scales scales;
    ps_route in, out, scale, zero;
    ps_affine_kernel *kernel;
    int variant;
    bool wide, inverts;
    /* As the kernel takes them, or NULL where they are widened a stretch at a time. */
    char *all_scales, *all_zeros;
} affine;

static const ps_dtype *hub_of(const affine *a) {
    return a->wide ? PS_TYPE(FLOAT64) : PS_TYPE(FLOAT32);
}

static void repeat_first(char *entries, int log2_size, size_t count) {
    const ptrdiff_t size = 1 << log2_size;
    ps_active.copy_strided[log2_size](entries + size, size, entries, 0, count - 1);
}

static void widen_scales(const affine *a, void *dst, size_t first, size_t count) {
    const ps_tensor *scale = a->q->scale;
    ps_route_run(&a->scale, dst, scale->data + (first << scale->dtype->log2_size), count, 0);
    for (size_t i = 0; a->inverts && i < count; i++) ((float *)dst)[i] = 1 / ((float *)dst)[i];
}

static void widen_zeros(const affine *a, void *dst, size_t first, size_t count) {
    const ps_tensor *zero = a->q->zero_point;
    if (zero->size > 1) {
        ps_route_run(&a->zero, dst, zero->data + (first << zero->dtype->log2_size), count, 0);
    } else {
        ps_route_run(&a->zero, dst, zero->data, 1, 0);
        repeat_first(dst, hub_of(a)->log2_size, count);
    }
}

/* Gives each element of `n_rows` rows an entry of its own, in place. */
static void spread_entries(char *entries, int log2_size, const ps_scales *s, size_t n_rows) {
    const size_t row_bytes = s->length * s->inner << log2_size;
    for (size_t channel = s->length; channel--;) {
        char *place = entries + (channel * s->inner << log2_size);
        memmove(place, entries + (channel << log2_size), (size_t)1 << log2_size);
        repeat_first(place, log2_size, s->inner);
    }
    for (size_t row = 1; row < n_rows; row++) memcpy(entries + row * row_bytes, entries, row_bytes);
}

/* Widens the scales once, unless there are very many. Several short rows count as one long one. */
static ps_status prepare_entries(affine *a) {
    ps_scales *s = &a->scales;
    const size_t count = ps_count_scales(s), row = s->length * s->inner;
    const int log2_size = hub_of(a)->log2_size;
    a->all_scales = a->all_zeros = NULL;
    if (count > MAX_PREPARED) return PS_OK;
    const bool spreads = s->scheme == PS_PER_CHANNEL && row < SHORT_ROW;
    const size_t n_rows = spreads ? PS_MIN(s->outer, BLOCK / row) : 1;
    const size_t room = spreads ? n_rows * row : count;
    if (!(a->all_scales = ps_alloc_or_fail(2 * room << log2_size))) return PS_MEMORY_ERROR;
    a->all_zeros = a->all_scales + (room << log2_size);
    ps_float_state saved = ps_float_enter();
    widen_scales(a, a->all_scales, 0, count);
    widen_zeros(a, a->all_zeros, 0, count);
    ps_float_leave(saved);
    if (!spreads) return PS_OK;
    spread_entries(a->all_scales, log2_size, s, n_rows);
    spread_entries(a->all_zeros, log2_size, s, n_rows);
    s->length = s->n_blocks = room, s->inner = 1;
    return PS_OK;
}

static void apply(const affine *a, char *dst, const char *src, size_t n, uint64_t index) {
    const int log2_size = hub_of(a)->log2_size;
    _Alignas(64) float scales[2 * MAX_STRETCH], zeros[2 * MAX_STRETCH]; /* or doubles */
    while (n) {
        ps_stretch s = ps_stretch_at(&a->scales, index, n);
        if (a->all_scales) {
            a->kernel(dst, src, a->all_scales + (s.first << log2_size),
                      a->all_zeros + (s.first << log2_size), s.count, s.repeat, a->variant);
        } else {
            s.count = PS_MIN(s.count, MAX_STRETCH);
            widen_scales(a, scales, s.first, s.count);
            widen_zeros(a, zeros, s.first, s.count);
            a->kernel(dst, src, scales, zeros, s.count, s.repeat, a->variant);
        }
        size_t done = s.count * s.repeat;
        dst += done << a->out.from->log2_size, src += done << a->in.to->log2_size;
        index += done, n -= done;
    }
}

static void affine_run(const void *context, char *dst, const char *src, size_t n, uint64_t index) {
    const affine *a = context;
    _Alignas(64) float before[BLOCK], after[BLOCK];
    const size_t block = BLOCK >> (a->in.to->log2_size - 2);
    for (size_t done = 0; done < n; done += block) {
        size_t count = PS_MIN(block, n - done);
        const char *in = src + (done << a->in.from->log2_size);
        char *out = dst + (done << a->out.to->log2_size);
        if (!ps_route_is_copy(&a->in)) {
            ps_route_run(&a->in, (char *)before, in, count, 0);
            in = (const char *)before;
        }
        apply(a, ps_route_is_copy(&a->out) ? out : (char *)after, in, count, index + done);
        if (!ps_route_is_copy(&a->out))
            ps_route_run(&a->out, out, (char *)after, count, index + done);
    }
}

static ps_status run_affine(affine *a, const ps_tensor *dst, const ps_tensor *src) {
    const ps_quantized *q = a->q;
    if (!src->size) return PS_OK;
    a->scales = ps_scales_of(q->data, q->axis, q->block);
    PS_TRY(ps_route_init_widening(&a->scale, hub_of(a), q->scale->dtype, false));
    PS_TRY(ps_route_init_widening(&a->zero, hub_of(a), q->zero_point->dtype, false));
    PS_TRY(prepare_entries(a));
    const ps_frame entire = {src->ndim, src->shape, 0};
    ps_status status = ps_walk(dst, src, &entire, a->in.work + a->out.work, affine_run, a);
    ps_free(a->all_scales);
    return status;
}

static ps_status dequantize_apart(const ps_tensor *dst, const ps_quantized *q,
                                  const ps_cast *cast) {
    affine a;
    a.q = q, a.inverts = false;
    a.variant = q->block                    ? PS_SCALE_EXACT
                : q->axis < 0               ? PS_SCALE_SINGLE
                : ps_has_float_zero(q)      ? PS_SCALE_SINGLE_ZERO
                : q->data->dtype->bits > 16 ? PS_SCALE_DOUBLE
                                            : PS_SCALE_DOUBLE_SMALL;
    /* With exact float32 operands, every variant is one float32 product. */
    bool rounds_scale = a.variant == PS_SCALE_SINGLE || a.variant == PS_SCALE_SINGLE_ZERO;
    a.wide =
        q->data->dtype->bits > 16 || !(rounds_scale || ps_holds(PS_TYPE(FLOAT32), q->scale->dtype));
    a.kernel = ps_active.dequantize[a.wide];
    const ps_dtype *hub = a.variant == PS_SCALE_DOUBLE_SMALL ? PS_TYPE(FLOAT32) : hub_of(&a);
    PS_TRY(ps_route_init_widening(&a.in, hub, q->data->dtype, q->data->swapped));
    PS_TRY(ps_route_init(&a.out, dst->dtype, dst->swapped, PS_TYPE(FLOAT32), false, cast));
    return run_affine(&a, dst, q->data);
}

ps_status ps_dequantize(const ps_tensor *dst, const ps_quantized *q, const ps_cast *cast) {
    bool may_raise = cast->overflow == PS_RAISE && !ps_holds(dst->dtype, PS_TYPE(FLOAT32));
    if (!may_raise && !ps_may_overlap(dst, q->data) && !ps_may_overlap(dst, q->scale) &&
        !ps_may_overlap(dst, q->zero_point))
        return dequantize_apart(dst, q, cast);
    ptrdiff_t strides[PS_MAX_RANK], size;
    PS_TRY(ps_count_elements(dst->shape, dst->ndim, sizeof(float), &size));
    void *data = ps_alloc_or_fail((size_t)size * sizeof(float));
    if (!data) return PS_MEMORY_ERROR;
    ps_tensor values = ps_row_major_like(dst, PS_TYPE(FLOAT32), data, strides);
    ps_status status = dequantize_apart(&values, q, PS_PLAIN_CAST);
    if (!status) status = ps_convert(dst, &values, cast, NULL);
    ps_free(data);
    return status;
}

ps_status ps_quantize(const ps_quantized *q, const ps_tensor *src) {
    const ps_dtype *type = q->data->dtype;
    if (ps_is_complex(src->dtype))
        return ps_fail(PS_TYPE_ERROR, "cannot quantize %s", src->dtype->name);
    affine a;
    a.q = q, a.inverts = true, a.wide = false;
    /* torch has a kernel for each of these cases, and they round in different places. */
    a.variant = ps_is_float(type)                ? PS_UNROUNDED
                : q->axis >= 0 || type->bits > 8 ? PS_UNFUSED
                : type->bits == 8                ? PS_FUSED
                                                 : PS_SHIFT_LAST;
    a.kernel = ps_active.quantize;
    const ps_cast saturating = {PS_NATURAL_ROUNDING, PS_SATURATE, 0};
    PS_TRY(ps_route_init(&a.in, PS_TYPE(FLOAT32), false, src->dtype, src->swapped, PS_PLAIN_CAST));
    PS_TRY(ps_route_init(&a.out, type, false, hub_of(&a), false, &saturating));
    return run_affine(&a, q->data, src);
}
