/* Kernels that widen and narrow integers. Each reads a vector of them as 32 bits. */

PS_INLINE vec_f32 i32_to_f32(vec x) { return PS_CONVERT_LANES((vec_i32)x, vec_f32); }

PS_INLINE vec nearest_f32(vec x, ps_narrow from) {
    return (vec)(from == PS_U32 ? i32_to_f32(x >> 16) * 65536.0f + i32_to_f32(x & 0xffff)
                                : i32_to_f32(x));
}

/* Under the high half of 2^52, 32 bits make a float64 that is larger by just their value. */
PS_INLINE void store_doubles(char *dst, vec x, ps_narrow from, bool as_complex) {
    const uint32_t offset = from == PS_U32 ? 0 : 1u << 31;
    const vec low = order_for_zip(x ^ offset), high = splat(0x43300000);
    const vec first = (vec)((vec_f64)zip_low(low, high, 4) - (0x1p52 + offset));
    const vec second = (vec)((vec_f64)zip_high(low, high, 4) - (0x1p52 + offset));
    if (as_complex) {
        store_zipped(dst, order_for_zip(first), splat(0), 8);
        store_zipped(dst + 2 * VECTOR_BYTES, order_for_zip(second), splat(0), 8);
    } else {
        vec_store(dst, first);
        vec_store(dst + VECTOR_BYTES, second);
    }
}

PS_INLINE void widen_vectors(ps_narrow from, ps_wide to, char *dst, const char *src, size_t n) {
    const bool is_signed = from == PS_I8 || from == PS_I16 || from == PS_I32;
    const size_t size = ps_narrow_size(from);
    for (; n >= 2 * LANES; n -= 2 * LANES)
        PS_UNROLL for (int k = 0; k < 2;
                       k++, src += LANES * size, dst += LANES * ps_wide_size(to)) {
            vec x = size == 4 ? vec_load(src) : load_extended(src, size, is_signed);
            if (from == PS_BOOL8) x = vec_min(x, splat(1));
            if (to == PS_F32 || to == PS_C64) x = nearest_f32(x, from);
            if (to == PS_32 || to == PS_F32) {
                vec_store(dst, x);
            } else if (to == PS_64 || to == PS_C64) {
                x = order_for_zip(x);
                store_zipped(dst, x, to == PS_64 && is_signed ? (vec)((vec_i32)x < 0) : splat(0),
                             4);
            } else {
                store_doubles(dst, x, from, to == PS_C128);
            }
        }
    if (n) ps_portable.widen[from][to](dst, src, n, NULL, NULL);
}

#define DEFINE_VECTOR_WIDEN(from, to)                                                              \
    PS_KERNEL(vector_widen_##from##_##to) { widen_vectors(PS_##from, PS_##to, dst, src, n); }
PS_WIDENINGS(DEFINE_VECTOR_WIDEN)

PS_INLINE void keep_low_bits(int log2_size, char *dst, const char *src, size_t n) {
    for (; n >= GROUP; n -= GROUP, dst += GROUP << log2_size) {
        vec x[4];
        EACH(k) {
            x[k] = order_halves(even_lanes(vec_load(src), vec_load(src + VECTOR_BYTES)));
            x[k] &= log2_size ? UINT16_MAX : UINT8_MAX;
            src += 2 * VECTOR_BYTES;
        }
        if (log2_size)
            store_halves(dst, x);
        else
            vec_store(dst, order_bytes(pack_u8(x)));
    }
    if (n) ps_portable.low_bits[3][log2_size](dst, src, n, NULL, NULL);
}

PS_KERNEL(vector_low_8_of_64) { keep_low_bits(0, dst, src, n); }
PS_KERNEL(vector_low_16_of_64) { keep_low_bits(1, dst, src, n); }

#define INSTALL_VECTOR_WIDEN(from, to)                                                             \
    table->widen[PS_##from][PS_##to] = vector_widen_##from##_##to;

static void install_vector_integers(ps_kernels *table) {
    PS_WIDENINGS(INSTALL_VECTOR_WIDEN) table->low_bits[3][0] = vector_low_8_of_64;
    table->low_bits[3][1] = vector_low_16_of_64;
}
