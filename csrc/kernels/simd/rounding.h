/* SIMD kernels that round to any float format.
 *
 * A format's normal values all drop the same bits, so a group of them takes a short way. Smaller
 * values, and those past the largest, each cost a further step only in the groups that have one. */

typedef uint32_t half_noise PS_VECTOR(VECTOR_BYTES / 2); /* as many lanes as vec_u64 */
typedef half_noise loose_noise PS_LOOSE;

typedef struct {
    vec increment[2];
    vec base;       /* a normal magnitude less this is its code, followed by the dropped bits */
    vec tie;        /* 1 if ties go to even and there are bits to drop */
    vec min_normal; /* the format's, or float32's if that is larger */
    vec_f32 addend; /* its last place is the step between the format's subnormals */
} format_constants;

/* Whether the mode is nearest-even and the addend is a normal number, below the hub's top field. */
PS_INLINE bool rounds_by_adding(const ps_rounding_params *p, int top_field) {
    return p->ties_to_even && p->min_field >= 1 && p->min_field + p->dropped_bits < top_field;
}

PS_INLINE vec pick_by_sign(vec x, const uint64_t pair[2]) {
    return choose_by_sign(x, splat((uint32_t)pair[1]), splat((uint32_t)pair[0]));
}

PS_INLINE vec round_normal_lanes(vec magnitude, vec increment, const format_constants *c,
                                 int dropped) {
    const vec last_kept = (magnitude - c->base) >> dropped & c->tie;
    return (magnitude + (increment >> (31 - dropped)) + last_kept) & UINT32_MAX << dropped;
}

/* In a fixed mode but nearest-even. From the smallest value up, no more than the mantissa is
 * dropped, so a carry moves into the exponent by itself. */
PS_INLINE vec round_fixed_lanes(vec x, vec increment, const ps_rounding_params *p) {
    const vec magnitude = vec_max(magnitude_of(x), splat((uint32_t)p->smallest));
    const vec field = vec_min(vec_max(magnitude >> 23, splat(1)), splat((uint32_t)p->min_field));
    const vec kept_bits = field + (uint32_t)(31 - p->dropped_bits - p->min_field);
    const vec rounded = (magnitude + (increment >> kept_bits)) & ~(splat(INT32_MAX) >> kept_bits);
    return rounded & greater(magnitude_of(x), pick_by_sign(x, p->vanishing));
}

/* See round_magnitude in scalar/rounding.h. */
PS_INLINE vec round_noisy_lanes(vec magnitude, vec increment, const ps_rounding_params *p) {
    const uint32_t min_field = (uint32_t)p->min_field;
    const vec below = vec_min(vec_max(magnitude >> 23, splat(1)), splat(min_field)) - 1;
    const vec full_shift = ((uint32_t)p->dropped_bits + min_field - 1) - below;
    const vec shift = vec_min(full_shift, splat(31));
    const vec fixed = (magnitude - (below << 23)) >> vec_min(full_shift - shift, splat(31));
    const vec code = (fixed + (increment >> (31 - shift))) >> shift;
    const vec rounded = (code << vec_min(shift, splat(24))) + (below << 23);
    return vec_max(rounded, splat((uint32_t)p->smallest)) &
           greater(code, splat((uint32_t)p->min_code - 1));
}

/* To nearest, the hardware rounds the subnormals: adding the addend drops their extra bits. */
PS_INLINE vec round_nearest_lanes(vec magnitude, const format_constants *c,
                                  const ps_rounding_params *p) {
    vec small = (vec)(((vec_f32)magnitude + c->addend) - c->addend);
    if (p->min_code > 1) small &= (vec)(small == c->min_normal);
    return choose_by_sign(magnitude - c->min_normal, small,
                          round_normal_lanes(magnitude, c->increment[0], c, p->dropped_bits));
}

PS_INLINE bool any_below_normal(const vec magnitude[4], const format_constants *c) {
    vec least = c->min_normal - 1;
    EACH(k) least = vec_min(least, magnitude[k] - 1); /* zero wraps, and is not counted */
    return vec_any((vec)(least != c->min_normal - 1));
}

PS_INLINE vec with_sign(vec rounded, vec x, const ps_rounding_params *p) {
    const vec sign = x & 0x80000000u;
    return rounded | (p->zero_sign ? sign : sign & greater(rounded, splat(0)));
}

PS_INLINE vec with_specials(vec result, vec x, const ps_rounding_params *p) {
    result = choose(greater(magnitude_of(result), splat((uint32_t)p->largest)),
                    pick_by_sign(x, p->overflow), result);
    result = choose((vec)(magnitude_of(x) == F32_INFINITY), pick_by_sign(x, p->infinity), result);
    return choose(is_nan(x), pick_by_sign(x, p->nan) | (x & (uint32_t)p->payload), result);
}

PS_INLINE void round_groups(rounding_style style, char *dst, const char *src, size_t n,
                            const ps_rounding_params *params, const uint32_t *noise) {
    const ps_rounding_params p = *params;
    const format_constants c = {
        .increment = {splat((uint32_t)p.increment[0]), splat((uint32_t)p.increment[1])},
        .base = splat((uint32_t)(p.min_field - 1) << 23),
        .tie = splat(p.ties_to_even && p.dropped_bits),
        .min_normal = splat((uint32_t)PS_MAX(p.min_field, 1) << 23),
        .addend = (vec_f32)splat((uint32_t)(p.min_field + p.dropped_bits) << 23),
    };
    for (size_t i = 0; i < n; i += GROUP, src += 4 * VECTOR_BYTES, dst += 4 * VECTOR_BYTES) {
        vec x[4], lanes[4], increment[4];
        EACH(k) {
            x[k] = vec_load(src + k * VECTOR_BYTES);
            lanes[k] = magnitude_of(x[k]);
            increment[k] = style == NOISY ? vec_load(noise + i + k * LANES)
                                          : choose_by_sign(x[k], c.increment[1], c.increment[0]);
        }
        if (style == NEAREST) {
            EACH(k) lanes[k] = round_nearest_lanes(lanes[k], &c, &p);
        } else if (!any_below_normal(lanes, &c)) {
            EACH(k) lanes[k] = round_normal_lanes(lanes[k], increment[k], &c, p.dropped_bits);
        } else if (p.min_field >= 1 && style == NOISY) {
            EACH(k) lanes[k] = round_noisy_lanes(lanes[k], increment[k], &p);
        } else if (p.min_field >= 1 && !p.ties_to_even) {
            EACH(k) lanes[k] = round_fixed_lanes(x[k], increment[k], &p);
        } else {
            inherited.rounding.to_format[0](dst, src, GROUP, params,
                                            style == NOISY ? noise + i : NULL);
            continue;
        }
        EACH(k) lanes[k] = with_sign(lanes[k], x[k], &p);
        if (PS_UNLIKELY(any_above(x, (uint32_t)p.largest)))
            EACH(k) lanes[k] = with_specials(lanes[k], x[k], &p);
        EACH(k) vec_store(dst + k * VECTOR_BYTES, lanes[k]);
    }
}

static void vector_round_f32_to_format(void *restrict dst, const void *restrict src, size_t n,
                                       const ps_rounding_params *restrict params,
                                       const uint32_t *restrict noise) {
    PS_ASSERT(ps_apart(dst, 4 * n, src, 4 * n) && !(noise && params->ties_to_even));
    const size_t bulk = n - n % GROUP;
    if (noise)
        round_groups(NOISY, dst, src, bulk, params, noise);
    else if (rounds_by_adding(params, 254))
        round_groups(NEAREST, dst, src, bulk, params, NULL);
    else
        round_groups(INCREMENTED, dst, src, bulk, params, NULL);
    if (bulk < n)
        inherited.rounding.to_format[0]((char *)dst + 4 * bulk, (const char *)src + 4 * bulk,
                                        n - bulk, params, noise ? noise + bulk : NULL);
}

/* Rounds float64s as the functions above do, up to the first vector with a value that needs more
 * than their short ways. Returns how many it has done. */
PS_INLINE size_t round_ordinary_f64(rounding_style style, char *dst, const char *src, size_t n,
                                    const ps_rounding_params *params, const uint32_t *noise) {
    const ps_rounding_params p = *params;
    const int dropped = p.dropped_bits;
    const uint64_t base = (uint64_t)(p.min_field - 1) << 52, tie = p.ties_to_even && dropped;
    const int64_t min_normal = (int64_t)PS_MAX(p.min_field, 1) << 52;
    const vec_f64 addend = (vec_f64)((vec_u64){0} + ((uint64_t)(p.min_field + dropped) << 52));
    size_t i = 0;
    for (; i + LANES / 2 <= n; i += LANES / 2) {
        const vec_u64 x = (vec_u64)vec_load(src + 8 * i), magnitude = x & INT64_MAX;
        const vec_u64 is_small = (vec_u64)((vec_i64)magnitude < min_normal);
        vec_u64 is_hard = (vec_u64)((vec_i64)magnitude > (int64_t)p.largest);
        if (style != NEAREST) is_hard |= is_small & (vec_u64)(magnitude != 0);
        if (PS_UNLIKELY(vec_any((vec)is_hard))) break;

        vec_u64 increment = (vec_u64){0} + p.increment[0];
        if (style == INCREMENTED)
            increment ^= (vec_u64)((vec_i64)x < 0) & (p.increment[0] ^ p.increment[1]);
        if (style == NOISY)
            increment = PS_CONVERT_LANES(*(const loose_noise *)(noise + i), vec_u64) << 32;
        const vec_u64 last_kept = (magnitude - base) >> dropped & tie;
        vec_u64 rounded = (magnitude + (increment >> (63 - dropped)) + last_kept) & UINT64_MAX
                                                                                        << dropped;
        if (style == NEAREST) {
            vec_u64 small = (vec_u64)(((vec_f64)magnitude + addend) - addend);
            if (p.min_code > 1) small &= (vec_u64)((vec_i64)small == min_normal);
            rounded = (vec_u64)choose((vec)is_small, (vec)small, (vec)rounded);
        }
        vec_u64 sign = x ^ magnitude;
        if (!p.zero_sign) sign &= (vec_u64)(rounded != 0);
        vec_store(dst + 8 * i, (vec)(rounded | sign));
    }
    return i;
}

/* Hard values tend to come together, so the plain loop takes a run after each. */
static void vector_round_f64_to_format(void *restrict dst, const void *restrict src, size_t n,
                                       const ps_rounding_params *restrict params,
                                       const uint32_t *restrict noise) {
    PS_ASSERT(ps_apart(dst, 8 * n, src, 8 * n) && !(noise && params->ties_to_even));
    enum { PLAIN_RUN = 64 };
    for (size_t at = 0, count; at < n; at += count) {
        char *out = (char *)dst + 8 * at;
        const char *in = (const char *)src + 8 * at;
        count = noise ? round_ordinary_f64(NOISY, out, in, n - at, params, noise + at)
                : rounds_by_adding(params, 2046)
                    ? round_ordinary_f64(NEAREST, out, in, n - at, params, NULL)
                    : round_ordinary_f64(INCREMENTED, out, in, n - at, params, NULL);
        if (count) continue;
        count = PS_MIN(PLAIN_RUN, n - at);
        inherited.rounding.to_format[1](out, in, count, params, noise ? noise + at : NULL);
    }
}

static void install_vector_rounding(ps_kernels *table) {
    table->rounding.to_format[0] = vector_round_f32_to_format;
    table->rounding.to_format[1] = vector_round_f64_to_format;
}
