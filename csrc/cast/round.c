#include "cast/round.h"

#include "cast/range.h"
#include "layout/walk.h"

/* The steps hand over through buffers of this size, which stay in the L1 cache. */
enum { BLOCK_BYTES = 2048, MOST_INCREMENTS = BLOCK_BYTES / sizeof(float) };

/* Rough costs, in bytes copied per element. */
enum { KERNEL_WORK = 8, REFERENCE_WORK = 2000 };

ps_status ps_check_rounding(const ps_dtype *to, const ps_dtype *format) {
    if (!ps_is_float(format))
        return ps_fail(PS_TYPE_ERROR, "%s is not a float format or a real float dtype",
                       format->name);
    if (ps_holds(to, format)) return PS_OK;
    return ps_fail(PS_TYPE_ERROR, "%s cannot hold every value of %s; pass dtype='%s'", to->name,
                   format->name, ps_holds(PS_TYPE(FLOAT32), format) ? "float32" : "float64");
}

/* ---- The kernel's constants, which the reference works out ---- */

static uint64_t code_in_hub(const ps_dtype *hub, const ps_float_format *f, uint64_t bits) {
    const ps_real value = ps_format_decode(f, bits);
    ps_encode(hub, &value, PS_NEAREST_EVEN, false, 0, &bits);
    return bits;
}

static uint64_t result_in_hub(const ps_dtype *hub, const ps_float_format *f, ps_real value,
                              const ps_cast *cast) {
    uint64_t bits;
    ps_format_encode(f, &value, cast->rounding, cast->overflow == PS_SATURATE, 0, &bits);
    return code_in_hub(hub, f, bits);
}

/* The hub's bits for the magnitude that lies `halves` half steps below the smallest value. */
static uint64_t below_smallest(const ps_dtype *hub, const ps_float_format *f, unsigned halves) {
    const ps_real value = ps_real_from(false, 2 * ps_format_min_code(f) - halves,
                                       ps_format_min_exponent(f) - f->mantissa_bits - 1);
    uint64_t bits;
    ps_encode(hub, &value, PS_TOWARD_POSITIVE, false, 0, &bits);
    return bits;
}

static ps_rounding_params params_for(const ps_dtype *hub, const ps_float_format *f,
                                     const ps_cast *cast) {
    const uint64_t one = ps_sign_bit(hub);
    ps_rounding_params p = {
        .dropped_bits = hub->mantissa_bits - f->mantissa_bits,
        .min_field = ps_format_min_exponent(f) + hub->bias,
        .min_code = ps_format_min_code(f),
        .ties_to_even = cast->rounding == PS_NEAREST_EVEN,
        .smallest = code_in_hub(hub, f, ps_format_min_code(f)),
        .largest = code_in_hub(hub, f, ps_format_max_code(f)),
        .zero_sign = ps_format_has_one_zero(f) ? 0 : ps_sign_bit(hub),
        .payload = ps_format_payload_mask(f) << (hub->mantissa_bits - f->mantissa_bits),
    };
    for (int negative = 0; negative < 2; negative++) {
        if (cast->rounding == PS_NEAREST_EVEN || cast->rounding == PS_NEAREST_AWAY) {
            p.increment[negative] = one / 2 - p.ties_to_even;
            p.vanishing[negative] = below_smallest(hub, f, 1) - 1;
        } else if (cast->rounding == (negative ? PS_TOWARD_NEGATIVE : PS_TOWARD_POSITIVE)) {
            p.increment[negative] = one - 1;
            p.vanishing[negative] = below_smallest(hub, f, 2);
        } else {
            p.vanishing[negative] = p.smallest - 1;
        }
        const ps_real too_large = ps_real_from(negative, 1, ps_format_max_exponent(f) + 1);
        const ps_real infinity = {.category = PS_INFINITE, .negative = negative};
        const ps_real nan = {.category = PS_NAN, .negative = negative};
        p.overflow[negative] = result_in_hub(hub, f, too_large, cast);
        p.infinity[negative] = result_in_hub(hub, f, infinity, cast);
        p.nan[negative] = result_in_hub(hub, f, nan, cast);
    }
    return p;
}

/* ---- Choosing the steps ---- */

/* The record of what is rounded to: `format`, or a pair of them from complex to complex. */
static ps_dtype rounding_target(const ps_dtype *to, const ps_dtype *format, const ps_dtype *from) {
    ps_dtype target = *format;
    if (ps_is_complex(from) && ps_is_complex(to)) {
        target.kind = 'c';
        target.itemsize *= 2;
        target.log2_size++;
    }
    return target;
}

static bool fits_float32(const ps_dtype *type) {
    if (!ps_is_float(type)) return type->bits <= 16;
    return ps_format_covers(&PS_TYPE(FLOAT32)->float_format, &type->float_format);
}

/* A 64-bit integer may keep only some 40 bits and a sticky one in float64. That is too short for
 * the widest formats, and for a stochastic fraction. */
static bool is_too_long(const ps_dtype *from, const ps_dtype *format, const ps_cast *cast) {
    return ps_is_integer(from) && from->bits == 64 &&
           (format->mantissa_bits > 32 || cast->rounding == PS_STOCHASTIC);
}

ps_status ps_rounder_init(ps_rounder *r, const ps_dtype *to, const ps_dtype *format,
                          const ps_dtype *from, bool swap_from, const ps_cast *cast) {
    r->format = rounding_target(to, format, from);
    r->cast = *cast;
    r->cast.rounding = ps_rounding_to(format, cast->rounding);
    r->kernel = NULL;
    const bool paired = ps_is_complex(&r->format), is_signed = ps_sign_bit(format);
    const ps_dtype *middle;
    if (format == to->part || (!is_signed && !paired)) {
        /* A plain cast reaches the format. */
        middle = format == to->part ? to : format;
        PS_TRY(ps_route_init(&r->enter, middle, false, from, swap_from, cast));
        r->by_reference = r->enter.by_reference;
    } else {
        const bool wide = !fits_float32(format) || !fits_float32(from->part);
        middle = wide ? (paired ? PS_TYPE(COMPLEX128) : PS_TYPE(FLOAT64))
                      : (paired ? PS_TYPE(COMPLEX64) : PS_TYPE(FLOAT32));
        PS_TRY(ps_route_init_widening(&r->enter, middle, from, swap_from));
        r->by_reference = !is_signed || is_too_long(from, format, cast);
        r->kernel = ps_active.rounding.to_format[wide];
        r->params = params_for(middle->part, &format->float_format, &r->cast);
    }
    PS_TRY(ps_route_init(&r->leave, to, false, middle, false, PS_PLAIN_CAST));
    PS_ASSERT(!r->leave.by_reference);
    const size_t kernel_work = KERNEL_WORK << (cast->rounding == PS_STOCHASTIC) << paired;
    r->work = r->by_reference ? REFERENCE_WORK : r->enter.work + r->leave.work + kernel_work;
    return PS_OK;
}

/* ---- Running them ---- */

static void round_by_reference(const ps_rounder *r, char *dst, const char *src, size_t n,
                               uint64_t index) {
    const ps_dtype *to = r->leave.to;
    const ps_tensor from = {.dtype = r->enter.from, .swapped = r->enter.swap_from};
    for (size_t i = 0; i < n; i++, src += from.dtype->itemsize, dst += to->itemsize) {
        char element[16], code[16];
        ps_copy_element(&from, element, src);
        ps_cast_element(&r->format, code, from.dtype, element, &r->cast, index + i);
        ps_cast_element(to, dst, &r->format, code, PS_PLAIN_CAST, 0);
    }
}

typedef struct {
    _Alignas(64) char values[2][BLOCK_BYTES];
    uint32_t noise[MOST_INCREMENTS];
} buffers;

static char *free_buffer(buffers *b, const char *in_use) {
    return b->values[in_use == b->values[0]];
}

/* Runs a route's kernels on a block, the last into `dst` if that is given, and returns where the
 * result is. ps_route_run would put buffers of its own on top of these, too much for a small stack.
 */
static const char *run_steps(const ps_route *route, char *dst, const char *src, size_t n,
                             buffers *b) {
    for (int s = 0; s < route->n_steps; s++) {
        char *out = dst && s + 1 == route->n_steps ? dst : free_buffer(b, src);
        ps_route_step(route, s, out, src, n, b->noise);
        src = out;
    }
    return src;
}

static PS_NOINLINE void round_in_blocks(const ps_rounder *r, char *dst, const char *src, size_t n,
                                        uint64_t index) {
    buffers b;
    const bool noisy = r->cast.rounding == PS_STOCHASTIC;
    const size_t parts = ps_is_complex(&r->format) ? 2 : 1;
    const int widest = PS_MAX(PS_MAX(r->enter.widest, r->leave.widest), r->enter.to->log2_size);
    const size_t block = PS_MIN((size_t)BLOCK_BYTES >> widest, MOST_INCREMENTS / parts);
    for (size_t done = 0; done < n; done += block) {
        const size_t count = PS_MIN(block, n - done);
        char *const end = dst + (done << r->leave.to->log2_size);
        if (noisy) ps_fill_noise(b.noise, r->cast.seed, (index + done) * parts, count * parts);
        const char *values =
            run_steps(&r->enter, NULL, src + (done << r->enter.from->log2_size), count, &b);
        if (r->kernel) {
            char *out = r->leave.n_steps ? free_buffer(&b, values) : end;
            r->kernel(out, values, count * parts, &r->params, noisy ? b.noise : NULL);
            values = out;
        }
        run_steps(&r->leave, end, values, count, &b);
    }
}

void ps_rounder_run(const ps_rounder *r, char *dst, const char *src, size_t n, uint64_t index) {
    PS_ASSERT(ps_apart(dst, n << r->leave.to->log2_size, src, n << r->enter.from->log2_size));
    const bool leaves = !ps_route_is_copy(&r->leave);
    if (r->by_reference)
        round_by_reference(r, dst, src, n, index);
    else if (!r->kernel && !leaves)
        ps_route_run(&r->enter, dst, src, n, index);
    else if (ps_route_is_copy(&r->enter) && !leaves && r->cast.rounding != PS_STOCHASTIC)
        r->kernel(dst, src, n << ps_is_complex(&r->format), &r->params, NULL);
    else
        round_in_blocks(r, dst, src, n, index);
}

static void run_rounder(const void *rounder, char *dst, const char *src, size_t n, uint64_t index) {
    ps_rounder_run(rounder, dst, src, n, index);
}

ps_status ps_round(const ps_tensor *dst, const ps_tensor *src, const ps_dtype *format,
                   const ps_cast *cast, const ps_frame *frame) {
    PS_ASSERT(ps_same_shape(dst, src) && !dst->swapped && !ps_may_overlap(dst, src));
    const ps_frame entire = {src->ndim, src->shape, 0};
    if (!frame) frame = &entire;
    if (!src->size) return PS_OK;
    ps_rounder r;
    PS_TRY(ps_rounder_init(&r, dst->dtype, format, src->dtype, src->swapped, cast));
    if (cast->overflow == PS_RAISE) PS_TRY(ps_check_range(&r.format, src, cast, frame));
    return ps_walk(dst, src, cast->rounding == PS_STOCHASTIC ? frame : NULL, r.work, run_rounder,
                   &r);
}
