/* Float-to-integer kernels.
 *
 * The hardware truncates to int32, and packing saturates. What int32 cannot hold is rare, and is
 * left to the plain loops. */

/* The next vector of real parts, which are float64 if `wide`. */
PS_INLINE vec load_reals(const char *src, bool is_complex, bool wide) {
    if (!is_complex) return vec_load(src);
    vec a = vec_load(src), b = vec_load(src + VECTOR_BYTES);
    return order_halves(wide ? zip_low(a, b, 8) : even_lanes(a, b));
}

PS_INLINE vec load_truncated(const char *src, ps_truncated from) {
    if (from == PS_OF_BF16) return f32_to_i32(widen_high(*(const loose_half *)src));
    const bool is_complex = from == PS_OF_C64 || from == PS_OF_C128;
    const bool wide = from == PS_OF_F64 || from == PS_OF_C128;
    vec first = load_reals(src, is_complex, wide);
    if (!wide) return f32_to_i32(first);
    vec second = load_reals(src + (VECTOR_BYTES << is_complex), is_complex, wide);
    return f64_to_i32((vec_u64)first, (vec_u64)second);
}

PS_INLINE void store_clamped(char *dst, const vec x[4], int log2_size, int64_t low, uint64_t high) {
    if (log2_size == 2) {
        EACH(k) vec_store(dst + k * VECTOR_BYTES, low ? x[k] : x[k] & greater(x[k], splat(0)));
    } else if (log2_size == 1) {
        vec_store(dst, low ? pack_i16(x[0], x[1]) : pack_u16(x[0], x[1]));
        vec_store(dst + VECTOR_BYTES, low ? pack_i16(x[2], x[3]) : pack_u16(x[2], x[3]));
    } else {
        vec bytes = high == UINT8_MAX ? pack_u8(x) : pack_i8(x);
        if (high < INT8_MAX) {
            const vec_i8 least = (vec_i8){0} + (int8_t)low, most = (vec_i8){0} + (int8_t)high;
            bytes = choose((vec)((vec_i8)bytes < least), (vec)least, bytes);
            bytes = choose((vec)((vec_i8)bytes > most), (vec)most, bytes);
        }
        vec_store(dst, order_bytes(bytes));
    }
}

PS_INLINE void truncate_groups(ps_truncated from, int log2_size, char *dst, const char *src,
                               size_t n, const ps_params *params) {
    const size_t size = from == PS_OF_BF16   ? 2
                        : from == PS_OF_F32  ? 4
                        : from == PS_OF_C128 ? 16
                                             : 8;
    const int64_t low = params->low;
    const uint64_t high = params->high;
    size_t i = 0;
    while (i < n) {
        for (; i + GROUP <= n; i += GROUP) {
            vec x[4], unfit = splat(0);
            EACH(k) {
                x[k] = load_truncated(src + (i + (size_t)k * LANES) * size, from);
                unfit |= (vec)(x[k] == 0x80000000u);
                if (log2_size == 2)
                    unfit |= (vec)(x[k] == INT32_MAX); /* uint32 goes on from there */
            }
            if (PS_UNLIKELY(vec_any(unfit))) break;
            store_clamped(dst + (i << log2_size), x, log2_size, low, high);
        }
        /* Where there is one such value, more tend to follow. */
        const size_t count = PS_MIN(n - i, 8 * GROUP);
        if (count)
            inherited.float_to_int[from][log2_size](dst + (i << log2_size), src + i * size, count,
                                                    params, NULL);
        i += count;
    }
}

#define DEFINE_VECTOR_TO_INT(name, part)                                                           \
    PS_KERNEL(vector_##name##_to_int8) { truncate_groups(PS_OF_##name, 0, dst, src, n, params); }  \
    PS_KERNEL(vector_##name##_to_int16) { truncate_groups(PS_OF_##name, 1, dst, src, n, params); } \
    PS_KERNEL(vector_##name##_to_int32) { truncate_groups(PS_OF_##name, 2, dst, src, n, params); }
PS_TRUNCATED(DEFINE_VECTOR_TO_INT)

#define INSTALL_VECTOR_TO_INT(name, part)                                                          \
    table->float_to_int[PS_OF_##name][0] = vector_##name##_to_int8;                                \
    table->float_to_int[PS_OF_##name][1] = vector_##name##_to_int16;                               \
    table->float_to_int[PS_OF_##name][2] = vector_##name##_to_int32;

static void install_vector_to_integer(ps_kernels *table) { PS_TRUNCATED(INSTALL_VECTOR_TO_INT) }
