/* A source is widened exactly, or with a sticky last bit, to a hub (float32, float64 or a whole
 * number of bytes), and one kernel then rounds it. So kernels grow with the number of formats,
 * not of pairs.
 *
 * A kernel that suits only some formats is chosen on a format's facts, and never on its name. What
 * no faster kernel suits takes a table, a plain loop or the reference. */
#include "cast/route.h"

#include "cast/table.h"
#include "number/scalar.h"

#include <fenv.h>
#include <stdlib.h>

/* Rough costs of a step, in bytes copied per element. */
enum { LIGHT = 2, HEAVY = 8, REFERENCE = 1000 };

/* ---- What the float kernels ask of a format ---- */

static bool covers(const ps_dtype *outer, const ps_dtype *inner) {
    return ps_format_covers(&outer->float_format, &inner->float_format);
}

static bool has_format_of(const ps_dtype *type, const ps_dtype *other) {
    return ps_format_equals(&type->float_format, &other->float_format);
}

/* Wider floats than a byte have the kernels of four layouts. An unsigned one has no mantissa. */
static bool has_kernels(const ps_dtype *type) {
    if (!ps_is_float(type)) return true;
    if (type->bits > 8)
        return type == PS_TYPE(FLOAT16) || type == PS_TYPE(BFLOAT16) || type == PS_TYPE(FLOAT32) ||
               type == PS_TYPE(FLOAT64);
    return ps_min_exponent(type) > -1022 && (ps_sign_bit(type) || !type->mantissa_bits);
}

/* Whether a small float can be rounded from float32's bits. That takes a mantissa and a normal
 * value, and room in float32's normal range: below for half a step, and above for an addend. */
static bool encodes_from_f32(const ps_dtype *type) {
    return type->mantissa_bits >= 1 && ps_max_exponent(type) >= ps_min_exponent(type) &&
           ps_min_exponent(type) - type->mantissa_bits > -126 && ps_max_exponent(type) + 23 < 127;
}

/* The exponent must fit float16's field and the scale float32, and `to` must need no rounding. A
 * format of fewer than 8 bits is not searched for specials, so it must have none, and no code that
 * float16 takes for one. */
bool ps_decodes_as_f16(const ps_dtype *type, const ps_dtype *to) {
    const int most_exponent_bits = type->bits == 8 ? 5 : 4;
    return ps_is_small_float(type) && ps_sign_bit(type) &&
           ps_format_exponent_bits(&type->float_format) <= most_exponent_bits &&
           (type->bits == 8 || type->specials == PS_SPECIALS_FINITE) &&
           abs(15 - type->bias) <= 126 && ps_is_float(to) &&
           (to->log2_size == 1 || to->log2_size == 2) && covers(to, type);
}

/* ---- Steps ---- */

static void add_scaled(ps_route *r, ps_kernel *kernel, int out_log2_size, int per_element,
                       int work) {
    PS_ASSERT(kernel && (size_t)r->n_steps < PS_COUNT(r->steps));
    r->steps[r->n_steps].kernel = kernel;
    r->steps[r->n_steps++].per_element = (uint8_t)per_element;
    r->widest = PS_MAX(r->widest, out_log2_size + per_element - 1);
    /* A step after the first also writes and reads a buffer. */
    r->work += (size_t)((work + (r->n_steps > 1 ? LIGHT : 0)) * per_element);
}

/* From complex to complex, a real kernel takes both parts. */
static void add(ps_route *r, ps_kernel *kernel, int out_log2_size, int work) {
    add_scaled(r, kernel, out_log2_size, ps_route_is_paired(r) ? 2 : 1, work);
}

static void add_rounding(ps_route *r, ps_kernel *kernel, int out_log2_size, int work) {
    if (r->cast.rounding == PS_STOCHASTIC) {
        r->noisy_step = r->n_steps;
        work += HEAVY;
    }
    add(r, kernel, out_log2_size, work);
}

/* Whether the hardware can take the first step toward a target of at most 32 bits, into float32.
 * Rounding twice in one direction equals rounding once. So does truncating and then rounding ties
 * away, if float32 holds the ties. */
static bool can_be_directed(const ps_route *r, const ps_dtype *to) {
    const ps_rounding rounding = r->cast.rounding;
    return rounding == PS_NEAREST_AWAY ? to->log2_size < 2
                                       : rounding != PS_NEAREST_EVEN && rounding != PS_STOCHASTIC;
}

/* Adds a kernel that rounds to float32 as the hardware is set to. A compiler may convert an
 * unsigned integer with a subtraction, which would give -0 when rounding downward. */
static void add_directed(ps_route *r, ps_kernel *kernel) {
    const bool downward = r->cast.rounding == PS_TOWARD_NEGATIVE && r->from->kind != 'u';
    r->directed_step = r->n_steps;
    r->direction = r->cast.rounding == PS_TOWARD_POSITIVE ? FE_UPWARD
                   : downward                             ? FE_DOWNWARD
                                                          : FE_TOWARDZERO;
    add(r, kernel, 2, LIGHT);
}

static ps_narrow narrow_of(int log2_size, char kind) {
    return kind == 'b' ? PS_BOOL8 : (ps_narrow)(PS_U8 + 2 * log2_size + (kind == 'i'));
}

/* Keeps the low bits of an integer of this size and kind, or extends it. */
static void add_resize(ps_route *r, int log2_size, char kind, int to_log2_size) {
    if (to_log2_size == log2_size) return;
    const ps_narrow from = narrow_of(PS_MIN(log2_size, 2), kind);
    add(r,
        to_log2_size < log2_size ? ps_active.low_bits[log2_size][to_log2_size]
        : to_log2_size == 1      ? ps_active.byte_to_16[from]
        : to_log2_size == 4      ? ps_active.pad_64
                                 : ps_active.widen[from][to_log2_size == 2 ? PS_32 : PS_64],
        to_log2_size, 0);
}

static void add_mask(ps_route *r, const ps_dtype *to) {
    if (to->bits >= 8) return;
    r->params.target_mask = (uint8_t)ps_value_mask(to);
    add(r, ps_active.mask, 0, 0);
}

static void add_nonzero(ps_route *r, const ps_dtype *from) {
    const ps_dtype *part = from->part;
    uint64_t mask = ps_value_mask(part) & ~(ps_is_float(part) ? ps_sign_bit(part) : 0);
    r->params.source_mask =
        ps_is_complex(from) && part->bits < 64 ? mask << part->bits | mask : mask;
    add(r, ps_active.nonzero[from->log2_size], 0, 0);
}

static bool saturates(const ps_route *r) { return r->cast.overflow == PS_SATURATE; }

/* The wide floats saturate by turning their infinities into the code before. */
static void add_saturation(ps_route *r, const ps_dtype *to) {
    if (!saturates(r) || to->bits <= 8) return;
    r->params.infinity = ps_max_code(to) + 1;
    add(r, ps_active.clamp_infinity[to->log2_size], to->log2_size, LIGHT);
}

static ps_layout layout_of(const ps_dtype *type) {
    if (type->log2_size == 1) return type == PS_TYPE(BFLOAT16) ? PS_AS_BF16 : PS_AS_F16;
    return type->log2_size == 0 ? PS_AS_BYTE : type->log2_size == 2 ? PS_AS_F32 : PS_AS_F64;
}

static void set_increments(ps_encoding *e, ps_rounding rounding) {
    const uint32_t one_half = 1u << 30, almost_one = INT32_MAX;
    e->nearest_even = rounding == PS_NEAREST_EVEN;
    e->ties_to_even = e->nearest_even;
    e->increment[0] = e->increment[1] =
        rounding <= PS_NEAREST_AWAY ? one_half - e->ties_to_even : 0;
    if (rounding == PS_TOWARD_POSITIVE) e->increment[0] = almost_one;
    if (rounding == PS_TOWARD_NEGATIVE) e->increment[1] = almost_one;
}

static void set_encoding(ps_route *r, const ps_dtype *to) {
    ps_encoding *e = &r->params.encode;
    const bool saturate = saturates(r) && to->bits <= 8;
    const uint32_t max = (uint32_t)ps_max_code(to);
    set_increments(e, r->cast.rounding);
    e->mantissa_bits = (uint32_t)to->mantissa_bits;
    e->min_exponent = ps_min_exponent(to);
    e->sign_bit = (uint32_t)ps_sign_bit(to);
    e->zero_sign = ps_format_has_one_zero(&to->float_format) ? 0 : e->sign_bit;
    e->nan = (uint32_t)ps_nan_code(to);
    e->payload = (uint32_t)ps_payload_mask(to);
    e->infinity = max + (!saturate && to->specials != PS_SPECIALS_FINITE);
    for (int sign = 0; sign < 2; sign++)
        e->limit[sign] =
            e->increment[sign] || r->cast.rounding == PS_STOCHASTIC ? e->infinity : max;
    if (to->specials == PS_SPECIALS_FNU) e->limit[1] = saturate ? 0 : e->nan;
}

/* Looks up a source of one byte, unless arithmetic decodes it. */
static ps_status add_lookup(ps_route *r, const ps_dtype *to, const ps_dtype *from,
                            const ps_cast *cast) {
    if (has_format_of(from, PS_TYPE(E8M0FNU)) &&
        (to == PS_TYPE(FLOAT32) || to == PS_TYPE(BFLOAT16))) {
        add(r, to->log2_size == 2 ? ps_active.power_of_two_to_f32 : ps_active.power_of_two_to_bf16,
            to->log2_size, LIGHT);
        return PS_OK;
    }
    if (!(r->params.table = ps_cast_table(to, from, cast))) return PS_MEMORY_ERROR;
    if (!ps_decodes_as_f16(from, to)) {
        add(r, ps_active.lookup[to->log2_size], to->log2_size, HEAVY);
        return PS_OK;
    }
    const uint32_t max_in_f16 = (31u << from->mantissa_bits) - 1;
    r->params.decode = (ps_decoding){
        .bits = (uint32_t)from->bits,
        .mantissa_bits = (uint32_t)from->mantissa_bits,
        .max_code = PS_MIN((uint32_t)ps_max_code(from), max_in_f16),
        .nan = (uint32_t)ps_nan_code(from),
        .scale = (float)ps_power_of_two(15 - from->bias),
    };
    add(r, ps_active.convert[PS_AS_BYTE][layout_of(to)], to->log2_size, HEAVY);
    return PS_OK;
}

/* Widens a float of 16 bits or more to at least `hub`, and returns what it is then. */
static const ps_dtype *widen(ps_route *r, const ps_dtype *from, const ps_dtype *hub) {
    if (from->log2_size == 1) {
        add(r, ps_active.convert[layout_of(from)][PS_AS_F32], 2, 0);
        from = PS_TYPE(FLOAT32);
    }
    if (from->log2_size >= hub->log2_size) return from;
    add(r, ps_active.convert[PS_AS_F32][PS_AS_F64], 3, 0);
    return hub;
}

static void add_narrowing(ps_route *r, const ps_dtype *to, const ps_dtype *from) {
    set_encoding(r, to);
    if (to->specials == PS_SPECIALS_FNU && from->log2_size < 3 && to->bias == 127) {
        widen(r, from, PS_TYPE(FLOAT32));
        add_rounding(r, ps_active.f32_to_power_of_two, 0, HEAVY);
    } else if (to->specials == PS_SPECIALS_FNU) {
        widen(r, from, PS_TYPE(FLOAT64));
        add_rounding(r, ps_active.f64_to_power_of_two, 0, HEAVY);
    } else if (to->log2_size == 2 && r->cast.rounding == PS_NEAREST_AWAY) {
        add(r, ps_active.f64_to_f32_away, 2, LIGHT);
    } else if ((from->log2_size == 3 && r->cast.rounding == PS_STOCHASTIC) ||
               (ps_is_small_float(to) && !encodes_from_f32(to))) {
        widen(r, from, PS_TYPE(FLOAT64));
        add_rounding(r, ps_active.narrow_f64[to->log2_size], to->log2_size, 8 * HEAVY);
    } else {
        if (from->log2_size == 3 && can_be_directed(r, to)) {
            add_directed(r, ps_active.convert[PS_AS_F64][PS_AS_F32]);
            from = PS_TYPE(FLOAT32);
        }
        if (from != to)
            add_rounding(r, ps_active.convert[layout_of(from)][layout_of(to)], to->log2_size,
                         to->log2_size ? LIGHT : HEAVY);
    }
}

static void float_to_float(ps_route *r, const ps_dtype *to, const ps_dtype *from) {
    if (from->log2_size < to->log2_size)
        widen(r, from, to);
    else if (from != to)
        add_narrowing(r, to, from);
    add_saturation(r, to);
}

static ps_truncated truncated_of(const ps_dtype *part, bool is_complex) {
    if (part->log2_size == 1) return PS_OF_BF16;
    if (part->log2_size == 2) return is_complex ? PS_OF_C64 : PS_OF_F32;
    return is_complex ? PS_OF_C128 : PS_OF_F64;
}

static void float_to_integer(ps_route *r, const ps_dtype *to, const ps_dtype *from) {
    const bool is_complex = ps_is_complex(from);
    from = from->part;
    const bool truncates = r->cast.rounding == PS_TOWARD_ZERO;
    const bool needs_f64 = to->log2_size == 3 || r->cast.rounding == PS_STOCHASTIC;
    if (from != PS_TYPE(BFLOAT16) || needs_f64 || !truncates)
        from = widen(r, from, needs_f64 ? PS_TYPE(FLOAT64) : PS_TYPE(FLOAT32));
    if (!truncates) {
        set_increments(&r->params.encode, r->cast.rounding);
        add_rounding(r, from->log2_size == 3 ? ps_active.round_f64 : ps_active.round_f32,
                     from->log2_size, HEAVY);
    }
    r->params.low = (int64_t)-ps_sign_bit(to);
    r->params.high = ps_max_code(to);
    if (to->log2_size == 3)
        add(r, ps_active.f64_to_int64, 3, HEAVY);
    else
        add(r, ps_active.float_to_int[truncated_of(from, is_complex)][to->log2_size], to->log2_size,
            LIGHT);
    add_mask(r, to);
}

/* Makes a sub-byte integer fill its byte. */
static void add_extension(ps_route *r, const ps_dtype *from) {
    if (from->bits >= 8) return;
    r->params.source_mask = ps_value_mask(from);
    r->params.source_sign = (uint8_t)ps_sign_bit(from);
    add(r, ps_active.extend, 0, 0);
}

static void integer_to_integer(ps_route *r, const ps_dtype *to, const ps_dtype *from) {
    if (from->kind == 'b' && to->log2_size == 0)
        add(r, ps_active.bool_to_byte, 0, 0);
    else if (from->bits < to->bits || saturates(r))
        add_extension(r, from);
    if (saturates(r) &&
        (ps_sign_bit(to) < ps_sign_bit(from) || ps_max_code(to) < ps_max_code(from))) {
        r->params.low = (int64_t)-PS_MIN(ps_sign_bit(to), ps_sign_bit(from));
        r->params.high = PS_MIN(ps_max_code(to), ps_max_code(from));
        add(r, ps_active.clamp[from->log2_size][from->kind == 'i'], from->log2_size, LIGHT);
    }
    add_resize(r, from->log2_size, from->kind, to->log2_size);
    if (from->kind == 'i' || (from->kind == 'u' && from->bits >= to->bits)) add_mask(r, to);
}

/* Returns the hub, which is `to` itself where one step does the rounding. */
static const ps_dtype *add_integer_to_hub(ps_route *r, const ps_dtype *to, const ps_dtype *from) {
    const ps_dtype *f32 = PS_TYPE(FLOAT32), *f64 = PS_TYPE(FLOAT64);
    const bool is_signed = from->kind == 'i';
    if (from->log2_size == 3) {
        add(r, (to == f64 ? ps_active.int64_to_f64 : ps_active.int64_to_odd)[is_signed], 3, HEAVY);
        return f64;
    }
    ps_kernel *const *widening = ps_active.widen[narrow_of(from->log2_size, from->kind)];
    if (to != f64 && (from->log2_size < 2 || (to == f32 && r->cast.rounding == PS_NEAREST_EVEN))) {
        add(r, widening[PS_F32], 2, 0);
    } else if (to == f32 && can_be_directed(r, to)) {
        add_directed(r, widening[PS_F32]);
    } else if (to->log2_size < 2 && r->cast.rounding != PS_STOCHASTIC) {
        add(r, ps_active.int32_to_odd[is_signed], 2, LIGHT);
    } else {
        add(r, widening[PS_F64], 3, 0);
        return f64;
    }
    return f32;
}

static void integer_to_float(ps_route *r, const ps_dtype *to, const ps_dtype *from) {
    const bool nearest = r->cast.rounding == PS_NEAREST_EVEN;
    /* A sticky float64 is too short for a directed float64, and for a stochastic fraction. */
    if (from->log2_size == 3 && !nearest &&
        (to->log2_size == 3 || r->cast.rounding == PS_STOCHASTIC)) {
        r->by_reference = true;
        return;
    }
    add_extension(r, from);
    const ps_dtype *hub = add_integer_to_hub(r, to, from);
    if (hub != to) float_to_float(r, to, hub);
}

/* The wider float by way of which a small one reaches `to`, or NULL if one table does. */
static const ps_dtype *hub_of_small(const ps_route *r, const ps_dtype *to, const ps_dtype *from) {
    /* A shift and a truncation beat a table of these sizes. */
    if (has_format_of(from, PS_TYPE(E8M0FNU)) && ps_is_integer(to) &&
        (to->log2_size == 1 || to->log2_size == 2) && r->cast.rounding == PS_TOWARD_ZERO)
        return PS_TYPE(BFLOAT16);
    const bool exact = to->kind == 'b' || to == from ||
                       (ps_is_float(to) && to->log2_size >= 2 && covers(to, from));
    if (r->cast.rounding != PS_STOCHASTIC || exact) return NULL;
    return covers(PS_TYPE(FLOAT32), from) ? PS_TYPE(FLOAT32) : PS_TYPE(FLOAT64);
}

static ps_status add_real_steps(ps_route *r, const ps_dtype *to, const ps_dtype *from) {
    if (from == to && (ps_is_integer(to) || (ps_is_float(to) && !saturates(r)))) {
        add_mask(r, to);
        return PS_OK;
    }
    if (!has_kernels(from) || !has_kernels(to)) {
        r->by_reference = true;
        return PS_OK;
    }
    if (ps_is_small_float(from)) {
        const ps_dtype *hub = hub_of_small(r, to, from);
        if (!hub) return add_lookup(r, to, from, &r->cast);
        PS_TRY(add_lookup(r, hub, from, PS_PLAIN_CAST));
        from = hub;
    }
    if (from->log2_size == 0 && to->specials == PS_SPECIALS_FNU &&
        r->cast.rounding != PS_STOCHASTIC)
        return add_lookup(r, to, from, &r->cast);
    if (to->kind == 'b' && from != to)
        add_nonzero(r, from);
    else if (ps_is_float(from))
        (ps_is_float(to) ? float_to_float : float_to_integer)(r, to, from);
    else
        (ps_is_float(to) ? integer_to_float : integer_to_integer)(r, to, from);
    return PS_OK;
}

/* Between a real type and complex64 or complex128, the usual casts have a kernel of their own.
 * Returns whether this is one. */
static bool add_direct_complex(ps_route *r, const ps_dtype *to, const ps_dtype *from) {
    const ps_dtype *both = ps_is_complex(from) ? from : to;
    if (ps_is_complex(from) == ps_is_complex(to) || both->log2_size < 3) return false;
    if (ps_is_integer(to)) {
        if (to->log2_size == 3 || r->cast.rounding != PS_TOWARD_ZERO) return false;
        float_to_integer(r, to, from);
        return true;
    }
    if (r->cast.rounding != PS_NEAREST_EVEN || saturates(r)) return false;
    if (!ps_is_float(from->part)) {
        if (from->log2_size == 3) return false;
        add_extension(r, from);
        add(r,
            ps_active.widen[narrow_of(from->log2_size, from->kind)]
                           [to->log2_size == 3 ? PS_C64 : PS_C128],
            to->log2_size, 0);
        return true;
    }
    if (to->part == from->part || to->part->log2_size < 2 || from->part->log2_size < 2)
        return false;
    add(r, ps_active.recast_part[ps_is_complex(from)][from->part->log2_size == 3], to->log2_size,
        0);
    return true;
}

static void add_swap(ps_route *r, const ps_dtype *type) {
    int log2_size = type->part->log2_size;
    if (log2_size)
        add_scaled(r, ps_active.swap_bytes[log2_size], log2_size, ps_is_complex(type) ? 2 : 1,
                   LIGHT);
}

static void begin(ps_route *r, const ps_dtype *to, const ps_dtype *from, bool swap_from,
                  const ps_cast *cast) {
    r->from = from;
    r->to = to;
    r->cast = *cast;
    r->cast.rounding = ps_rounding_to(to, cast->rounding);
    r->n_steps = r->widest = 0;
    r->noisy_step = r->directed_step = -1;
    r->by_reference = r->swap_to = false;
    r->swap_from = swap_from;
    r->work = (size_t)(from->itemsize + to->itemsize);
    if (swap_from) add_swap(r, from);
}

ps_status ps_route_init(ps_route *r, const ps_dtype *to, bool swap_to, const ps_dtype *from,
                        bool swap_from, const ps_cast *cast) {
    begin(r, to, from, swap_from, cast);
    if (ps_is_complex(from) && to->kind == 'b') {
        add_nonzero(r, from);
    } else if (!add_direct_complex(r, to, from)) {
        /* The real part is a complex number's low half, and a zero part has no bit set. */
        if (!ps_route_is_paired(r)) add_resize(r, from->log2_size, 'u', from->part->log2_size);
        PS_TRY(add_real_steps(r, to->part, from->part));
        if (!ps_route_is_paired(r)) add_resize(r, to->part->log2_size, 'u', to->log2_size);
    }
    if ((r->swap_to = swap_to)) add_swap(r, to);
    if (r->by_reference) {
        r->work = REFERENCE;
        r->noisy_step = r->cast.rounding == PS_STOCHASTIC ? 0 : -1;
    }
    return PS_OK;
}

ps_status ps_route_init_widening(ps_route *r, const ps_dtype *to, const ps_dtype *from,
                                 bool swap_from) {
    if (!ps_is_integer(from) || from->log2_size < 3 || to->log2_size < 3)
        return ps_route_init(r, to, false, from, swap_from, PS_PLAIN_CAST);
    begin(r, to, from, swap_from, PS_PLAIN_CAST);
    add(r, ps_active.int64_to_odd[from->kind == 'i'], 3, HEAVY);
    return PS_OK;
}
