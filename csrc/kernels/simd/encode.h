/* SIMD kernels that quantize. They take groups of whole vectors, and leave the rest. */

/* ---- Extremes ---- */

/* As ps_key_of, in lanes of 32 bits or, for bfloat16, of 16. */
PS_INLINE vec keys_of_vector(vec x, ps_key key, bool is_bf16) {
    const uint32_t signs = is_bf16 ? 0x80008000u : 0x80000000u;
    if (key == PS_MAGNITUDE) return x & ~signs;
    const vec negative = is_bf16 ? (vec)((vec_i16)x >> 15) : (vec)((vec_i32)x >> 31);
    return key == PS_HIGHEST ? x ^ (negative | signs) : x ^ (~negative & ~signs);
}

PS_INLINE vec larger_keys(vec a, vec b, bool is_bf16) {
    return is_bf16 ? vec_max_u16(a, b) : vec_max(a, b);
}

/* The larger of each two neighbouring 32-bit lanes: those of `a`, and then those of `b`. */
PS_INLINE vec larger_neighbours(vec a, vec b, bool is_bf16) {
    const vec odd = even_lanes((vec)((vec_u64)a >> 32), (vec)((vec_u64)b >> 32));
    return order_halves(larger_keys(even_lanes(a, b), odd, is_bf16));
}

/* From the 16-bit key in either half of each lane to the key of the same value as a float32. */
PS_INLINE vec widen_keys(vec halves, ps_key key) {
    const vec high = vec_max_u16(halves, halves << 16) & 0xffff0000u;
    return key == PS_MAGNITUDE ? high : high | (vec)((vec_i32)~high >> 31) >> 16;
}

/* Takes LANES groups at a time, each to one vector, and folds those into a lane each. */
PS_INLINE void raise_keys_of_vectors(uint32_t *keys, const char *src, size_t count,
                                     size_t n_vectors, ps_key key, bool is_bf16) {
    for (size_t j = 0; j < count; j += LANES) {
        vec largest[LANES];
        PS_UNROLL for (int g = 0; g < LANES; g++, src += n_vectors * VECTOR_BYTES) {
            largest[g] = keys_of_vector(vec_load(src), key, is_bf16);
            for (size_t v = 1; v < n_vectors; v++)
                largest[g] = larger_keys(
                    largest[g], keys_of_vector(vec_load(src + v * VECTOR_BYTES), key, is_bf16),
                    is_bf16);
        }
        PS_UNROLL for (int left = LANES / 2; left; left /= 2) {
            PS_UNROLL for (int g = 0; g < left; g++) {
                largest[g] = larger_neighbours(largest[2 * g], largest[2 * g + 1], is_bf16);
            }
        }
        const vec found = is_bf16 ? widen_keys(largest[0], key) : largest[0];
        vec_store(keys + j, vec_max(found, vec_load(keys + j)));
    }
}

/* One group of whole fours of vectors. */
PS_INLINE uint32_t largest_key_of_run(const char *src, size_t n_vectors, ps_key key, bool is_bf16) {
    vec largest[4] = {{0}};
    for (size_t v = 0; v < n_vectors; v += 4, src += 4 * VECTOR_BYTES) EACH(k) {
            const vec keys = keys_of_vector(vec_load(src + k * VECTOR_BYTES), key, is_bf16);
            largest[k] = larger_keys(largest[k], keys, is_bf16);
        }
    vec all = larger_keys(larger_keys(largest[0], largest[1], is_bf16),
                          larger_keys(largest[2], largest[3], is_bf16), is_bf16);
    PS_UNROLL for (int left = LANES / 2; left; left /= 2) all =
        larger_neighbours(all, all, is_bf16);
    return (is_bf16 ? widen_keys(all, key) : all)[0];
}

PS_INLINE void raise_keys_in_vectors(uint32_t *keys, const char *src, size_t count, size_t repeat,
                                     ps_key key, bool is_bf16) {
    const size_t group_bytes = repeat * (is_bf16 ? 2 : 4), n_vectors = group_bytes / VECTOR_BYTES;
    size_t done = group_bytes % VECTOR_BYTES ? 0 : count - count % LANES;
    if (n_vectors == 1)
        raise_keys_of_vectors(keys, src, done, 1, key, is_bf16);
    else if (n_vectors == 2)
        raise_keys_of_vectors(keys, src, done, 2, key, is_bf16);
    else if (n_vectors == 4)
        raise_keys_of_vectors(keys, src, done, 4, key, is_bf16);
    else if (group_bytes % (4 * VECTOR_BYTES))
        done = 0;
    else
        for (done = 0; done < count; done++) {
            const uint32_t found =
                largest_key_of_run(src + done * group_bytes, n_vectors, key, is_bf16);
            keys[done] = PS_MAX(keys[done], found);
        }
    if (done < count)
        inherited.encode.raise_keys[is_bf16](keys + done, src + done * group_bytes, count - done,
                                             repeat, key);
}

#define DEFINE_VECTOR_RAISE_KEYS(name, is_bf16)                                                    \
    static void vector_raise_keys_##name(uint32_t *restrict keys, const void *restrict src,        \
                                         size_t count, size_t repeat, ps_key key) {                \
        if (key == PS_MAGNITUDE)                                                                   \
            raise_keys_in_vectors(keys, src, count, repeat, PS_MAGNITUDE, is_bf16);                \
        else if (key == PS_HIGHEST)                                                                \
            raise_keys_in_vectors(keys, src, count, repeat, PS_HIGHEST, is_bf16);                  \
        else                                                                                       \
            raise_keys_in_vectors(keys, src, count, repeat, PS_LOWEST, is_bf16);                   \
    }
DEFINE_VECTOR_RAISE_KEYS(f32, false)
DEFINE_VECTOR_RAISE_KEYS(bf16, true)

/* ---- Scaling ---- */

/* A lane holds two bfloat16, and each is scaled where it lies. */
PS_INLINE vec scale_bf16_pairs(vec x, vec_f32 low_factors, vec_f32 high_factors, float zero) {
    const vec low = (vec)((vec_f32)(x << 16) * low_factors + zero) + 0x8000;
    const vec high = (vec)((vec_f32)(x & 0xffff0000u) * high_factors + zero) + 0x8000;
    return low >> 16 | (high & 0xffff0000u);
}

static void vector_scale_in_bf16(void *restrict dst, const void *restrict src,
                                 const float *restrict factors, size_t count, size_t repeat,
                                 float zero) {
    const char *in = src;
    char *out = dst;
    size_t j = 0;
    if (repeat == 1) {
        for (; j + 2 * LANES <= count; j += 2 * LANES, in += VECTOR_BYTES, out += VECTOR_BYTES) {
            const vec a = vec_load(factors + j), b = vec_load(factors + j + LANES);
            const vec odd = even_lanes((vec)((vec_u64)a >> 32), (vec)((vec_u64)b >> 32));
            vec_store(out, scale_bf16_pairs(vec_load(in), (vec_f32)order_halves(even_lanes(a, b)),
                                            (vec_f32)order_halves(odd), zero));
        }
    } else if (repeat % (2 * LANES) == 0) {
        for (; j < count; j++) {
            const vec_f32 factor = factors[j] - (vec_f32){0};
            for (size_t i = 0; i < repeat; i += 2 * LANES, in += VECTOR_BYTES, out += VECTOR_BYTES)
                vec_store(out, scale_bf16_pairs(vec_load(in), factor, factor, zero));
        }
    }
    if (j < count) inherited.encode.scale_in_bf16(out, in, factors + j, count - j, repeat, zero);
}

static void install_vector_encode(ps_kernels *table) {
    table->encode.raise_keys[0] = vector_raise_keys_f32;
    table->encode.raise_keys[1] = vector_raise_keys_bf16;
    table->encode.scale_in_bf16 = vector_scale_in_bf16;
}
