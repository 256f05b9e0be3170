/* Three tests, each slower and sharper than the one before. A block's bits are screened as they
 * are. A block that fails is widened to float64 and compared with bounds that are surely safe. Only
 * the elements outside those go to the reference, which has the last word. */
#include "cast/range.h"

#include "number/decimal.h"
#include "cast/route.h"
#include "layout/walk.h"

#include <float.h>
#include <stdio.h>

enum { BLOCK = 128, SCREENED_BLOCK = 2048 };

/* The bits of the value of `type` that is nearest to a value of `of`, and no further from zero. */
static uint64_t bits_within(const ps_dtype *type, const ps_dtype *of, uint64_t bits) {
    uint64_t result = 0;
    ps_cast_element(type, &result, of, &bits, &(ps_cast){PS_TOWARD_ZERO, PS_SATURATE, 0}, 0);
    return result;
}

/* Outside ps_float_enter even an exact C cast is unsafe: a compiler may hoist it to where it is
 * inexact, which raises the caller's flag. */
static double double_of(uint64_t whole) {
    return ps_float_value(PS_TYPE(FLOAT64), bits_within(PS_TYPE(FLOAT64), PS_TYPE(UINT64), whole));
}

ps_screen ps_range_screen(const ps_dtype *to, const ps_tensor *src) {
    const ps_dtype *source = src->dtype->part, *target = to->part;
    const bool loses_imaginary = ps_is_complex(src->dtype) && !ps_is_complex(to);
    const bool hides_nan = ps_format_has_one_zero(&source->float_format) && !ps_nan_code(target);
    if (src->swapped || loses_imaginary || hides_nan || source->kind == 'b' ||
        source->specials == PS_SPECIALS_FNU)
        return (ps_screen){.from = NULL};

    const uint64_t max = ps_max_code(target), sign = ps_sign_bit(target);
    uint64_t mask = ps_value_mask(source), low = 0;
    if (target->specials == PS_SPECIALS_FNU)
        low = 1;
    else if (!ps_is_float(source))
        low = bits_within(source, target, ps_is_float(target) ? sign | max : sign);
    else if (sign)
        mask &= ~ps_sign_bit(source);
    const uint64_t high = bits_within(source, target, max);
    if (target->specials == PS_SPECIALS_FNU && !high) return (ps_screen){.from = NULL};
    return (ps_screen){{-low, mask, (high - low) & mask}, src->dtype};
}

bool ps_screen_passes(const ps_screen *screen, const char *src, size_t n) {
    const ps_dtype *from = screen->from;
    return from && ps_active.packing.all_pass[from->part->log2_size](src, n << ps_is_complex(from),
                                                                     &screen->field);
}

typedef struct {
    ps_screen screen;
    ps_route widen;
    const ps_tensor *src;
    const ps_dtype *to;
    const ps_cast *cast;
    double low, high;
    bool needs_zero_imaginary;
    _Atomic uint64_t *first_misfit;
} check;

static bool is_safe(const check *c, const double *parts, size_t n) {
    const size_t per_element = ps_is_complex(c->src->dtype) ? 2 : 1;
    for (size_t i = 0; c->needs_zero_imaginary && i < n; i++)
        if (parts[2 * i + 1] != 0) return false;
    return ps_active.all_within(parts, n * per_element, c->low, c->high);
}

static ps_fit fit_of(const check *c, const char *stored, char *element, uint64_t index) {
    char result[16];
    ps_copy_element(c->src, element, stored);
    return ps_cast_element(c->to, result, c->src->dtype, element, c->cast, index);
}

static void check_values(const check *c, const char *src, size_t n, uint64_t index) {
    const int log2_size = c->src->dtype->log2_size, is_complex = ps_is_complex(c->src->dtype);
    _Alignas(64) double parts[2 * BLOCK];
    for (size_t done = 0; done < n; done += BLOCK) {
        uint64_t first = atomic_load_explicit(c->first_misfit, memory_order_relaxed);
        if (first <= index + done) return;
        size_t count = PS_MIN(BLOCK, n - done);
        ps_route_run(&c->widen, (char *)parts, src + (done << log2_size), count, 0);
        if (is_safe(c, parts, count)) continue;
        for (size_t i = 0; i < count; i++) {
            char element[16];
            uint64_t at = index + done + i;
            if (is_safe(c, parts + (i << is_complex), 1)) continue;
            if (!fit_of(c, src + ((done + i) << log2_size), element, at)) continue;
            while (at < first && !atomic_compare_exchange_weak(c->first_misfit, &first, at)) {
            }
            return;
        }
    }
}

static void check_run(const void *context, PS_UNUSED char *dst, const char *src, size_t n,
                      uint64_t index) {
    const check *c = context;
    for (size_t done = 0; done < n; done += SCREENED_BLOCK) {
        const char *block = src + (done << c->src->dtype->log2_size);
        const size_t count = PS_MIN(SCREENED_BLOCK, n - done);
        if (!ps_screen_passes(&c->screen, block, count))
            check_values(c, block, count, index + done);
    }
}

/* The index within `src` of the element that has `index` within the frame. */
static uint64_t local_index(const ps_tensor *src, const ps_frame *frame, uint64_t index) {
    ptrdiff_t position[PS_MAX_RANK];
    ps_unravel(frame->shape + frame->ndim - src->ndim, src->ndim, index - frame->origin, position);
    uint64_t local = 0;
    for (int axis = 0; axis < src->ndim; axis++)
        local = local * (uint64_t)src->shape[axis] + (uint64_t)position[axis];
    return local;
}

static ps_status check_element(const check *c, const ps_frame *frame, uint64_t index) {
    char element[16];
    ps_fit fit =
        fit_of(c, ps_element_at(c->src, local_index(c->src, frame, index)), element, index);
    return fit ? ps_refuse(fit, c->to, ps_element_label(c->src->dtype, element).text, frame, index)
               : PS_OK;
}

ps_status ps_check_range(const ps_dtype *to, const ps_tensor *src, const ps_cast *cast,
                         const ps_frame *frame) {
    const ps_dtype *from = src->dtype, *part = to->part;
    _Atomic uint64_t first_misfit = UINT64_MAX;
    check c;
    c.src = src;
    c.to = to;
    c.cast = cast;
    c.first_misfit = &first_misfit;
    if (src->size == 1) return check_element(&c, frame, frame->origin);
    if (to->kind == 'b' || ps_holds(to, from)) return PS_OK;

    c.screen = ps_range_screen(to, src);
    c.needs_zero_imaginary = ps_is_complex(from) && !ps_is_complex(to);
    if (ps_is_float(part)) {
        c.high = ps_float_value(part, ps_max_code(part));
        c.low = ps_sign_bit(part) ? -c.high : DBL_MIN;
    } else {
        const uint64_t exact = UINT64_C(1) << 52;
        c.high = double_of(PS_MIN(ps_max_code(part), exact));
        c.low = -double_of(PS_MIN(ps_sign_bit(part), exact));
    }
    const ps_dtype *wide = ps_is_complex(from) ? PS_TYPE(COMPLEX128) : PS_TYPE(FLOAT64);
    PS_TRY(ps_route_init(&c.widen, wide, false, from, src->swapped, PS_PLAIN_CAST));
    const size_t work = c.screen.from ? 2 * (size_t)from->itemsize : c.widen.work + 8;
    if (cast->rounding != PS_STOCHASTIC && !ps_is_row_major(src)) {
        /* Whether any value misfits is found fastest in the order of memory. */
        PS_TRY(ps_walk(NULL, src, NULL, work, check_run, &c));
        if (atomic_exchange(&first_misfit, UINT64_MAX) == UINT64_MAX) return PS_OK;
    }
    PS_TRY(ps_walk(NULL, src, frame, work, check_run, &c));

    uint64_t index = atomic_load(&first_misfit);
    return index == UINT64_MAX ? PS_OK : check_element(&c, frame, index);
}

ps_status ps_refuse(ps_fit fit, const ps_dtype *to, const char *value, const ps_frame *frame,
                    uint64_t index) {
    ps_label place = {""};
    if (frame && frame->ndim) {
        ptrdiff_t position[PS_MAX_RANK];
        ps_unravel(frame->shape, frame->ndim, index, position);
        place = ps_tuple_label(position, frame->ndim);
        if (frame->ndim == 1) snprintf(place.text, sizeof place.text, "%td", position[0]);
    }
    return ps_fail(fit == PS_IMAGINARY ? PS_TYPE_ERROR : PS_OVERFLOW_ERROR,
                   "value %s%s%s cannot be converted to %s without %s", value,
                   *place.text ? " at index " : "", place.text, to->name,
                   fit == PS_IMAGINARY ? "losing its imaginary part" : "overflow");
}
