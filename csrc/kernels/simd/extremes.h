/* SIMD kernels that find the extremes of groups. */

/* As ps_key_of, in lanes of 32 bits or, for bfloat16, of 16. */
PS_INLINE vec load_keys(const char *src, ps_key key, bool is_bf16) {
    const uint32_t signs = is_bf16 ? 0x80008000u : 0x80000000u;
    const vec x = vec_load(src);
    if (key == PS_MAGNITUDE) return x & ~signs;
    const vec negative = is_bf16 ? (vec)((vec_i16)x >> 15) : (vec)((vec_i32)x >> 31);
    return key == PS_HIGHEST ? x ^ (negative | signs) : x ^ (~negative & ~signs);
}

PS_INLINE vec larger_keys(vec a, vec b, bool is_bf16) {
    return is_bf16 ? vec_max_u16(a, b) : vec_max(a, b);
}

/* From a 16-bit key in the high half of each lane to the key of the same value as a float32. */
PS_INLINE vec completed_keys(vec high, ps_key key) {
    return key == PS_MAGNITUDE ? high : high | (vec)((vec_i32)~high >> 31) >> 16;
}

PS_INLINE void raise_stored_keys(uint32_t *keys, vec found) {
    vec_store(keys, vec_max(found, vec_load(keys)));
}

PS_INLINE vec larger_of_zipped(vec a, vec b, int size, bool is_bf16) {
    return larger_keys(zip_low(a, b, size), zip_high(a, b, size), is_bf16);
}

/* Lane g is the largest key in vector g. Zips fold each 16 bytes of four vectors into a lane each,
 * and those pieces then meet by way of memory. */
PS_INLINE vec fold_keys(const vec keys[LANES], ps_key key, bool is_bf16) {
    vec fours[LANES / 4];
    PS_UNROLL for (int g = 0; g < LANES; g += 4) {
        fours[g / 4] =
            larger_of_zipped(larger_of_zipped(keys[g], keys[g + 1], 4, is_bf16),
                             larger_of_zipped(keys[g + 2], keys[g + 3], 4, is_bf16), 8, is_bf16);
    }
    vec found = load_pieces((const char *)fours, VECTOR_BYTES);
    PS_UNROLL for (int at = 16; at < VECTOR_BYTES; at += 16) {
        found = larger_keys(found, load_pieces((const char *)fours + at, VECTOR_BYTES), is_bf16);
    }
    return is_bf16 ? completed_keys(vec_max_u16(found, found << 16) & 0xffff0000u, key) : found;
}

/* Takes LANES groups at a time, and returns how many it took. */
PS_INLINE size_t raise_keys_of_short_groups(uint32_t *keys, const char *src, size_t count,
                                            size_t n_vectors, ps_key key, bool is_bf16) {
    size_t j = 0;
    for (; j + LANES <= count; j += LANES) {
        vec largest[LANES];
        PS_UNROLL for (int g = 0; g < LANES; g++, src += n_vectors * VECTOR_BYTES) {
            largest[g] = load_keys(src, key, is_bf16);
            PS_UNROLL for (size_t v = 1; v < n_vectors; v++) {
                largest[g] = larger_keys(largest[g],
                                         load_keys(src + v * VECTOR_BYTES, key, is_bf16), is_bf16);
            }
        }
        raise_stored_keys(keys + j, fold_keys(largest, key, is_bf16));
    }
    return j;
}

/* Each group is a multiple of four vectors. */
PS_INLINE size_t raise_keys_of_long_groups(uint32_t *keys, const char *src, size_t count,
                                           size_t n_vectors, ps_key key, bool is_bf16) {
    for (size_t j = 0; j < count; j += LANES) {
        const size_t n = PS_MIN(LANES, count - j);
        vec largest[LANES];
        for (size_t g = 0; g < LANES; g++) {
            vec most[4] = {{0}};
            for (size_t v = 0; g < n && v < n_vectors; v += 4, src += 4 * VECTOR_BYTES) EACH(k)
            most[k] =
                larger_keys(most[k], load_keys(src + k * VECTOR_BYTES, key, is_bf16), is_bf16);
            largest[g] = larger_keys(larger_keys(most[0], most[1], is_bf16),
                                     larger_keys(most[2], most[3], is_bf16), is_bf16);
        }
        const vec found = fold_keys(largest, key, is_bf16);
        if (n == LANES) raise_stored_keys(keys + j, found);
        for (size_t g = 0; n < LANES && g < n; g++) keys[j + g] = PS_MAX(keys[j + g], found[g]);
    }
    return count;
}

PS_INLINE size_t raise_keys_of_single_bf16(uint32_t *keys, const char *src, size_t count,
                                           ps_key key) {
    size_t j = 0;
    for (; j + 2 * LANES <= count; j += 2 * LANES) {
        const vec found = order_for_zip(load_keys(src + 2 * j, key, true));
        raise_stored_keys(keys + j, completed_keys(zip_low(splat(0), found, 2), key));
        raise_stored_keys(keys + j + LANES, completed_keys(zip_high(splat(0), found, 2), key));
    }
    return j;
}

PS_INLINE void raise_keys_in_vectors(uint32_t *keys, const char *src, size_t count, size_t repeat,
                                     ps_key key, bool is_bf16) {
    const size_t group_bytes = repeat * (is_bf16 ? 2 : 4);
    size_t done = 0;
    if (is_bf16 && repeat == 1)
        done = raise_keys_of_single_bf16(keys, src, count, key);
    else if (group_bytes == VECTOR_BYTES)
        done = raise_keys_of_short_groups(keys, src, count, 1, key, is_bf16);
    else if (group_bytes == 2 * VECTOR_BYTES)
        done = raise_keys_of_short_groups(keys, src, count, 2, key, is_bf16);
    else if (group_bytes == 4 * VECTOR_BYTES)
        done = raise_keys_of_short_groups(keys, src, count, 4, key, is_bf16);
    else if (group_bytes % (4 * VECTOR_BYTES) == 0)
        done =
            raise_keys_of_long_groups(keys, src, count, group_bytes / VECTOR_BYTES, key, is_bf16);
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
