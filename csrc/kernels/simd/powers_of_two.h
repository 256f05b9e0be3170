/* Rounds floats to a format that is only an exponent. Each follows its twin in scalar/floats.h, and
 * leaves it the groups with a value that is not positive or not well within the range. */

#ifndef PS_MOBILE
/* The top 32 bits of the next floats, with a sticky last one. */
PS_INLINE vec load_top_bits(const char *src, bool wide) {
    if (!wide) return vec_load(src);
    const vec a = vec_load(src), b = vec_load(src + VECTOR_BYTES);
    const vec high = even_lanes((vec)((vec_u64)a >> 32), (vec)((vec_u64)b >> 32));
    return order_halves(high | vec_min(even_lanes(a, b), splat(1)));
}

PS_INLINE void round_to_powers(bool wide, char *dst, const char *src, size_t n,
                               const ps_params *params, const uint32_t *noise) {
    const ps_encoding e = params->encode;
    const size_t size = wide ? 8 : 4;
    const int fraction_bits = wide ? 20 : 23;
    const uint32_t code_zero = (uint32_t)(e.min_exponent + (wide ? 1023 : 127)) << fraction_bits;
    const uint32_t increment = (e.increment[0] >> (31 - fraction_bits)) + e.ties_to_even;
    /* From code 1 up to the one before the limit. */
    const uint32_t lowest = code_zero + (1u << fraction_bits);
    const uint32_t span = (PS_MAX(e.limit[0], 2) - 2) << fraction_bits;
    for (size_t i = 0; i < n;) {
        for (; !noise && i + GROUP <= n; i += GROUP) {
            vec x[4], most = splat(0);
            EACH(k) {
                x[k] = load_top_bits(src + (i + (size_t)k * LANES) * size, wide) - lowest;
                most = vec_max(most, x[k]);
                x[k] = (x[k] + (increment + (1u << fraction_bits))) >> fraction_bits;
            }
            if (PS_UNLIKELY(vec_any((vec)(most >= span)))) break;
            vec_store(dst + i, order_bytes(pack_u8(x)));
        }
        /* Where there is one such value, more tend to follow. */
        const size_t count = noise ? n : PS_MIN(n - i, 8 * GROUP);
        (wide ? inherited.f64_to_power_of_two
              : inherited.f32_to_power_of_two)(dst + i, src + i * size, count, params, noise);
        i += count;
    }
}

PS_KERNEL(vector_f32_to_power_of_two) { round_to_powers(false, dst, src, n, params, noise); }
PS_KERNEL(vector_f64_to_power_of_two) { round_to_powers(true, dst, src, n, params, noise); }
#endif

static void install_vector_powers_of_two(PS_UNUSED ps_kernels *table) {
#ifndef PS_MOBILE
    table->f32_to_power_of_two = vector_f32_to_power_of_two;
    table->f64_to_power_of_two = vector_f64_to_power_of_two;
#endif
}
