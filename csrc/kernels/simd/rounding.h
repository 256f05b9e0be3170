/* SIMD kernels that round to any float format.
 *
 * A format's normal values all drop the same bits, so a group of them takes a short way. Smaller
 * values, and those past the largest, each cost a further step only in the groups that have one. */

typedef struct {
    vec increment[2];
    vec base;       /* a normal magnitude less this is its code, followed by the dropped bits */
    vec tie;        /* 1 if ties go to even and there are bits to drop */
    vec min_normal; /* the format's, or float32's if that is larger */
    vec_f32 addend; /* its last place is the step between the format's subnormals */
} format_constants;

PS_INLINE vec pick_by_sign(vec x, const uint64_t pair[2]) {
    return choose_by_sign(x, splat((uint32_t)pair[1]), splat((uint32_t)pair[0]));
}

PS_INLINE vec round_normal_lanes(vec magnitude, vec increment, const format_constants *c,
                                 int dropped) {
    const vec last_kept = (magnitude - c->base) >> dropped & c->tie;
    return (magnitude + (increment >> (31 - dropped)) + last_kept) & UINT32_MAX << dropped;
}

/* See round_magnitude in scalar/rounding.h. */
PS_INLINE vec round_any_lanes(vec magnitude, vec increment, bool noisy,
                              const ps_rounding_params *p) {
    const uint32_t min_field = (uint32_t)p->min_field;
    const vec below = vec_min(vec_max(magnitude >> 23, splat(1)), splat(min_field)) - 1;
    const vec full_shift = ((uint32_t)p->dropped_bits + min_field - 1) - below;
    const vec shift = vec_min(full_shift, splat(31));
    vec fixed = magnitude - (below << 23);
    if (noisy) fixed >>= vec_min(full_shift - shift, splat(31));
    if (p->ties_to_even) increment += fixed >> shift & 1;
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
        } else if (p.min_field >= 1) {
            EACH(k) lanes[k] = round_any_lanes(lanes[k], increment[k], style == NOISY, &p);
        } else {
            ps_portable.rounding.to_format[0](dst, src, GROUP, params,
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
    const bool has_addend =
        params->min_field >= 1 && params->min_field + params->dropped_bits < 254;
    if (noise)
        round_groups(NOISY, dst, src, bulk, params, noise);
    else if (params->ties_to_even && has_addend)
        round_groups(NEAREST, dst, src, bulk, params, NULL);
    else
        round_groups(INCREMENTED, dst, src, bulk, params, NULL);
    if (bulk < n)
        inherited.rounding.to_format[0]((char *)dst + 4 * bulk, (const char *)src + 4 * bulk,
                                        n - bulk, params, noise ? noise + bulk : NULL);
}

static void install_vector_rounding(ps_kernels *table) {
    table->rounding.to_format[0] = vector_round_f32_to_format;
}
