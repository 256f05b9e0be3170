/* SIMD kernels that decode quantized data. */

/* Sixteen float32s as four tables for lookup_bytes, the lowest bytes first. */
typedef struct {
    vec bytes[4];
} sliced_table;

PS_INLINE sliced_table slice_table(const float *table) {
    /* Sorts each four floats' bytes by significance, and transposes those four rows. */
    static const uint8_t by_significance[16] = {0, 4, 8,  12, 1, 5, 9,  13,
                                                2, 6, 10, 14, 3, 7, 11, 15};
    const vec order = load_pieces((const char *)by_significance, 0);
    vec x[4];
    EACH(k) x[k] = lookup_bytes(load_pieces((const char *)(table + 4 * k), 0), order);
    const vec low[2] = {zip_low(x[0], x[1], 4), zip_low(x[2], x[3], 4)};
    const vec high[2] = {zip_high(x[0], x[1], 4), zip_high(x[2], x[3], 4)};
    return (sliced_table){{zip_low(low[0], low[1], 8), zip_high(low[0], low[1], 8),
                           zip_low(high[0], high[1], 8), zip_high(high[0], high[1], 8)}};
}

/* A group of float32s from four vectors of their bytes, which order_for_two_zips has arranged. */
PS_INLINE void join_slices(vec x[4], const vec bytes[4]) {
    const vec low[2] = {zip_low(bytes[0], bytes[1], 1), zip_high(bytes[0], bytes[1], 1)};
    const vec high[2] = {zip_low(bytes[2], bytes[3], 1), zip_high(bytes[2], bytes[3], 1)};
    x[0] = zip_low(low[0], high[0], 2);
    x[1] = zip_high(low[0], high[0], 2);
    x[2] = zip_low(low[1], high[1], 2);
    x[3] = zip_high(low[1], high[1], 2);
}

/* The kinds of code, told apart further by what makes a faster loop. */
typedef enum {
    READ_SIGNED,
    READ_UNSIGNED,
    READ_TABLE,
    READ_BFLOAT16_TABLE, /* whose low two bytes are all zero */
    READ_FLOAT8,
    READ_SMALLER_FLOAT,
} code_reading;

/* Returns whether any of them is an infinity or a NaN. */
PS_INLINE bool load_numbers(vec x[4], code_reading reading, const char *codes,
                            const sliced_table *sliced, const ps_decoding *decoding,
                            const float *table) {
    if (reading == READ_SIGNED || reading == READ_UNSIGNED) {
        EACH(k) {
            const vec whole = load_extended(codes + k * LANES, 1, reading == READ_SIGNED);
            x[k] = (vec)PS_CONVERT_LANES((vec_i32)whole, vec_f32);
        }
    } else if (reading == READ_TABLE || reading == READ_BFLOAT16_TABLE) {
        const vec indices = order_for_two_zips(vec_load(codes));
        vec bytes[4] = {0};
        PS_UNROLL for (int k = reading == READ_TABLE ? 0 : 2; k < 4; k++) {
            bytes[k] = lookup_bytes(sliced->bytes[k], indices);
        }
        join_slices(x, bytes);
    } else if (reading == READ_FLOAT8 && PS_UNLIKELY(any_special_byte(codes, decoding))) {
        float numbers[GROUP];
        for (int i = 0; i < GROUP; i++) numbers[i] = table[(uint8_t)codes[i]];
        EACH(k) x[k] = vec_load(numbers + k * LANES);
        return true;
    } else {
        EACH(k) x[k] = load_byte(codes + k * LANES, decoding, reading == READ_FLOAT8);
    }
    return false;
}

/* One call's arguments. Element i takes entry i >> log2_repeat. */
typedef struct {
    char *dst;
    const char *codes;
    const float *scales, *offsets;
    size_t n;
    int log2_repeat;
    ps_writing writing;
    const ps_dequantizing *how;
} scaling_call;

PS_INLINE vec_f32 load_entries(const float *entries, size_t i, bool shared, int log2_repeat) {
    return (vec_f32)(shared ? splat(f32_bits(entries[i >> log2_repeat])) : vec_load(entries + i));
}

typedef enum { CACHED, STREAMED_PIECES, STREAMED_VECTORS } decoded_store;

PS_INLINE decoded_store store_for(const char *dst, ps_writing writing) {
    if (!writing.streaming || (uintptr_t)dst % 16) return CACHED;
    return (uintptr_t)dst % VECTOR_BYTES ? STREAMED_PIECES : STREAMED_VECTORS;
}

/* No value is a NaN but the positive one. */
PS_INLINE void store_values(char *dst, vec x[4], bool to_bfloat16, decoded_store store) {
    const int n_vectors = to_bfloat16 ? 2 : 4;
    if (to_bfloat16) store_nearest_bf16((char *)x, x);
    if (store == STREAMED_VECTORS)
        for (int k = 0; k < n_vectors; k++) vec_stream(dst + k * VECTOR_BYTES, x[k]);
    else if (store == STREAMED_PIECES)
        for (int k = 0; k < n_vectors; k++) vec_stream_pieces(dst + k * VECTOR_BYTES, x[k]);
    else
        for (int k = 0; k < n_vectors; k++) vec_store(dst + k * VECTOR_BYTES, x[k]);
}

/* `span` is how many vectors in a row share an entry: 4, 1, or 0 if each lane has its own. Shared
 * entries must give no NaN, since looking for one in every vector costs a tenth. */
PS_INLINE void dequantize_groups(const scaling_call *call, code_reading reading, ps_formula formula,
                                 int span, bool to_bfloat16) {
    const scaling_call c = *call;
    const ps_decoding decoding = c.how->decoding;
    const float *table = c.how->table;
    const decoded_store store = store_for(c.dst, c.writing);
    sliced_table sliced = {0};
    if (reading == READ_TABLE || reading == READ_BFLOAT16_TABLE) sliced = slice_table(table);
    for (size_t i = 0; i < c.n; i += GROUP) {
        vec x[4];
        const bool has_specials = load_numbers(x, reading, c.codes + i, &sliced, &decoding, table);
        EACH(k) {
            const size_t at = span == 4 ? i : i + (size_t)k * LANES;
            vec_f32 value = (vec_f32)x[k], offset = {0};
            if (ps_has_offsets(formula)) offset = load_entries(c.offsets, at, span, c.log2_repeat);
            if (formula == PS_MINUS_ZERO) value -= offset;
            const vec_f32 scale = load_entries(c.scales, at, span, c.log2_repeat);
            value = formula == PS_OVER_SCALE ? value / scale : value * scale;
            if (formula == PS_PLUS_BIAS) value += offset;
            if (formula == PS_TIMES_FACTOR) value *= offset;
            x[k] = (vec)value;
        }
        if (PS_UNLIKELY(has_specials || (!span && any_nan(x))))
            EACH(k) x[k] = choose(is_nan(x[k]), splat(f32_bits(NAN)), x[k]);
        store_values(c.dst + i * (to_bfloat16 ? 2 : 4), x, to_bfloat16, store);
    }
}

PS_INLINE void scale_by_span(const scaling_call *c, code_reading reading, ps_formula formula,
                             bool to_bfloat16) {
    if (c->log2_repeat >= ps_trailing_zeros(GROUP))
        dequantize_groups(c, reading, formula, 4, to_bfloat16);
    else if (c->log2_repeat)
        dequantize_groups(c, reading, formula, 1, to_bfloat16);
    else
        dequantize_groups(c, reading, formula, 0, to_bfloat16);
}

/* The pairs that some scheme uses. The others take the plain loops. */
/* clang-format off */
#define SCALING_LOOPS(X)                                                                           \
    X(SIGNED, TIMES_SCALE) X(SIGNED, MINUS_ZERO) X(SIGNED, PLUS_BIAS) X(SIGNED, TIMES_FACTOR)      \
    X(UNSIGNED, MINUS_ZERO) X(UNSIGNED, PLUS_BIAS) X(UNSIGNED, TIMES_SCALE) X(TABLE, TIMES_SCALE)  \
    X(BFLOAT16_TABLE, TIMES_SCALE) X(FLOAT8, TIMES_SCALE) X(SMALLER_FLOAT, TIMES_SCALE)          \
    X(BFLOAT16_TABLE, TIMES_FACTOR) X(FLOAT8, OVER_SCALE)
/* clang-format on */

#define DEFINE_SCALING_LOOP(reading, formula)                                                      \
    static void scale_##reading##_##formula(const scaling_call *c) {                               \
        if (c->writing.bfloat16)                                                                   \
            scale_by_span(c, READ_##reading, PS_##formula, true);                                  \
        else                                                                                       \
            scale_by_span(c, READ_##reading, PS_##formula, false);                                 \
    }
SCALING_LOOPS(DEFINE_SCALING_LOOP)

typedef void scaling_loop(const scaling_call *c);

PS_INLINE bool all_finite(const float *entries, size_t n, bool nonzero) {
    int usual = 1;
    for (size_t i = 0; i < n; i++)
        usual &= (int)(fabsf(entries[i]) < INFINITY) & (!nonzero | (entries[i] != 0));
    return usual;
}

/* Whether these entries are sure to make no NaN from finite numbers. */
PS_INLINE bool gives_no_nan(const float *scales, const float *offsets, size_t n,
                            ps_formula formula) {
    return all_finite(scales, n, formula == PS_OVER_SCALE) &&
           (!ps_has_offsets(formula) || all_finite(offsets, n, formula == PS_TIMES_FACTOR));
}

static scaling_loop *scaling_loop_for(const ps_dequantizing *how) {
#define LIST_SCALING_LOOP(reading, formula)                                                        \
    [READ_##reading][PS_##formula] = scale_##reading##_##formula,
    static scaling_loop *const loops[][PS_TIMES_FACTOR + 1] = {SCALING_LOOPS(LIST_SCALING_LOOP)};
    uint32_t any_bits = 0;
    switch (how->kind) {
    case PS_SIGNED_CODES: return loops[READ_SIGNED][how->formula];
    case PS_UNSIGNED_CODES: return loops[READ_UNSIGNED][how->formula];
    case PS_NIBBLE_CODES:
        if (!all_finite(how->table, 16, false)) return NULL;
        for (int i = 0; i < 16; i++) any_bits |= f32_bits(how->table[i]);
        return loops[any_bits & 0xffff ? READ_TABLE : READ_BFLOAT16_TABLE][how->formula];
    case PS_SMALL_FLOAT_CODES:
        return loops[how->decoding.bits == 8 ? READ_FLOAT8 : READ_SMALLER_FLOAT][how->formula];
    default: return NULL;
    }
}

/* Runs `loop` on the whole groups. The rest is the end of one more group that overlaps those,
 * where all have the same entry or each its own, and otherwise goes to the plain loop. */
PS_INLINE void scale_run_by(scaling_loop *loop, scaling_call c, size_t repeat) {
    const size_t n = c.n, bulk = n - n % GROUP, size = ps_written_size(c.writing);
    c.n = bulk;
    loop(&c);
    if (bulk == n) return;
    const bool overlaps = bulk && !c.writing.streaming && (repeat == 1 || repeat >= n);
    const size_t at = overlaps ? n - GROUP : bulk, entry = at >> c.log2_repeat;
    c.dst += at * size;
    c.codes += at;
    c.scales += entry;
    c.offsets += entry;
    c.n = n - at;
    if (overlaps)
        loop(&c);
    else
        inherited.decode.scale(c.dst, c.writing, c.codes, c.scales, c.offsets, c.n, repeat, c.how);
}

enum { SHORT_BLOCK = 2 * GROUP };

/* Copies each entry `repeat` times, until there are at least `n`. A vector may reach past them. */
PS_INLINE void spread_entries(float *dst, const float *entries, size_t n, size_t repeat) {
    for (size_t at = 0; at < n; at += repeat) {
        const vec entry = splat(f32_bits(*entries++));
        vec_store(dst + at, entry);
        for (size_t k = LANES; k < repeat; k += LANES) vec_store(dst + at + k, entry);
    }
}

/* Gives every code an entry of its own, for a few whole blocks at a time. */
static void scale_short_blocks(scaling_loop *loop, scaling_call c, size_t repeat) {
    enum { PIECE = 512 };
    _Alignas(64) float scales[PIECE + LANES], offsets[PIECE + LANES];
    const size_t n_blocks = PIECE / repeat, size = ps_written_size(c.writing);
    c.writing.streaming = false;
    for (size_t i = 0, j = 0, count; i < c.n; i += count, j += n_blocks) {
        count = PS_MIN(n_blocks * repeat, c.n - i);
        spread_entries(scales, c.scales + j, count, repeat);
        if (ps_has_offsets(c.how->formula)) spread_entries(offsets, c.offsets + j, count, repeat);
        scale_run_by(loop,
                     (scaling_call){c.dst + i * size, c.codes + i, scales, offsets, count, 0,
                                    c.writing, c.how},
                     1);
    }
}

static void vector_scale_codes(void *restrict dst, ps_writing writing, const void *restrict codes,
                               const float *scales, const float *offsets, size_t n, size_t repeat,
                               const ps_dequantizing *how) {
    scaling_loop *loop = scaling_loop_for(how);
    const size_t n_entries = repeat > 1 && n ? (n - 1) / repeat + 1 : 0;
    if (!loop || !gives_no_nan(scales, offsets, n_entries, how->formula)) {
        inherited.decode.scale(dst, writing, codes, scales, offsets, n, repeat, how);
        return;
    }
    const bool by_shift = repeat == 1 || (repeat >= LANES && !(repeat & (repeat - 1)));
    if (!by_shift && repeat < PS_MIN(n, SHORT_BLOCK)) {
        scale_short_blocks(loop, (scaling_call){dst, codes, scales, offsets, n, 0, writing, how},
                           repeat);
        return;
    }
    /* Blocks that no shift can count are taken one at a time. */
    const size_t run = by_shift ? n : repeat, size = ps_written_size(writing);
    const int log2_repeat = by_shift ? ps_trailing_zeros(repeat) : 63;
    for (size_t i = 0, j = 0; i < n; i += run, j++)
        scale_run_by(loop,
                     (scaling_call){(char *)dst + i * size, (const char *)codes + i, scales + j,
                                    offsets + j, PS_MIN(run, n - i), log2_repeat, writing, how},
                     repeat);
}

/* ---- Integer codes in reordered groups ---- */

enum { MOST_SLICED_GROUPS = 256 };

/* Sixteen groups, as tables for lookup_bytes. */
typedef struct {
    sliced_table scales;
    vec zeros;
} group_table;

/* Looks each group up in every table, and keeps the right answer. All but the first table hold
 * their difference from the first, by exclusive or. The scales' `zero_bytes` lowest bytes are 0. */
PS_INLINE group_table look_up_groups(const group_table *tables, size_t n_tables, vec groups,
                                     int zero_bytes) {
    const vec within = (vec)((vec_u8)groups & 15);
    vec_u8 rest = (vec_u8)groups & 0xf0;
    group_table found = {.zeros = lookup_bytes(tables->zeros, within)};
    PS_UNROLL for (int k = zero_bytes; k < 4; k++) {
        found.scales.bytes[k] = lookup_bytes(tables->scales.bytes[k], within);
    }
    for (size_t t = 1; t < n_tables; t++) {
        const vec here = (vec)((rest -= 16) == 0);
        found.zeros ^= lookup_bytes(tables[t].zeros, within) & here;
        PS_UNROLL for (int k = zero_bytes; k < 4; k++) {
            found.scales.bytes[k] ^= lookup_bytes(tables[t].scales.bytes[k], within) & here;
        }
    }
    return found;
}

/* A group of codes less their zero points, whose bytes order_for_two_zips has arranged. 256 + code
 * - zero is worked out in 16 bits, and made the low half of the float32 2^23. `sign` is 0x80 for
 * signed codes, which flipping that bit makes unsigned. */
PS_INLINE void load_differences(vec_f32 x[4], const char *codes, uint8_t sign, vec zeros) {
    const vec ones = splat(0x01010101), none = {0}, high_half = splat(0x4b004b00);
    const vec bytes = (vec)((vec_u8)order_for_two_zips(vec_load(codes)) ^ sign);
    const vec low_halves[2] = {zip_low(bytes, ones, 1) - zip_low(zeros, none, 1),
                               zip_high(bytes, ones, 1) - zip_high(zeros, none, 1)};
    EACH(k) {
        const vec low = low_halves[k / 2];
        const vec sum = k % 2 ? zip_high(low, high_half, 2) : zip_low(low, high_half, 2);
        x[k] = (vec_f32)sum - (0x1p23f + 256 + sign);
    }
}

typedef struct {
    char *dst;
    const char *codes;
    const uint32_t *groups;
    size_t n;
    ps_writing writing;
    bool is_signed;
    const group_table *tables;
    size_t n_tables;
    int first_zero;
} grouped_call;

/* With `one_zero`, the codes are signed and every group has the first one's zero point. */
PS_INLINE void dequantize_grouped(const grouped_call *call, int zero_bytes, bool one_zero,
                                  bool to_bfloat16) {
    const grouped_call c = *call;
    const decoded_store store = store_for(c.dst, c.writing);
    for (size_t i = 0; i < c.n; i += GROUP) {
        vec groups[4], x[4];
        vec_f32 numbers[4];
        EACH(k) groups[k] = vec_load(c.groups + i + k * LANES);
        const group_table own = look_up_groups(c.tables, c.n_tables, pack_u8(groups), zero_bytes);
        if (one_zero) {
            EACH(k) {
                const vec_i32 codes = (vec_i32)load_extended(c.codes + i + k * LANES, 1, true);
                numbers[k] = PS_CONVERT_LANES(codes - c.first_zero, vec_f32);
            }
        } else {
            load_differences(numbers, c.codes + i, c.is_signed ? 0x80 : 0, own.zeros);
        }
        join_slices(x, own.scales.bytes);
        EACH(k) x[k] = (vec)(numbers[k] * (vec_f32)x[k]);
        store_values(c.dst + i * (to_bfloat16 ? 2 : 4), x, to_bfloat16, store);
    }
}

/* Float32 targets mostly wait for memory, so they have no loop for `one_zero`. */
PS_INLINE void scale_grouped(const grouped_call *c, int zero_bytes, bool one_zero) {
    if (!c->writing.bfloat16)
        dequantize_grouped(c, zero_bytes, false, false);
    else if (one_zero)
        dequantize_grouped(c, zero_bytes, true, true);
    else
        dequantize_grouped(c, zero_bytes, false, true);
}

/* Whether each zero point is a whole number from +0 to 255. Adding 2^23 leaves one in the low bits.
 */
static bool zero_points_as_bytes(uint8_t *restrict bytes, const float *zeros, size_t n) {
    uint32_t differences = 0;
    for (size_t i = 0; i < n; i++) {
        const int32_t byte = f32_bits(zeros[i] + 0x1p23f) & 0xff;
        bytes[i] = (uint8_t)byte;
        differences |= f32_bits((float)byte) ^ f32_bits(zeros[i]);
    }
    return !differences;
}

static void vector_scale_by_group(void *restrict dst, ps_writing writing,
                                  const void *restrict codes, const float *scales,
                                  const float *offsets, size_t n, const uint32_t *groups,
                                  size_t n_groups, const ps_dequantizing *how) {
    PS_ASSERT(n_groups || !n);
    uint8_t zeros[MOST_SLICED_GROUPS] = {0};
    const bool suits =
        n_groups <= MOST_SLICED_GROUPS && all_finite(scales, n_groups, false) &&
        (how->kind == PS_SIGNED_CODES || how->kind == PS_UNSIGNED_CODES) &&
        (how->formula == PS_TIMES_SCALE ||
         (how->formula == PS_MINUS_ZERO && zero_points_as_bytes(zeros, offsets, n_groups)));
    const size_t bulk = suits ? n - n % GROUP : 0, n_tables = (n_groups + 15) / 16;
    if (bulk && n_tables) {
        group_table tables[MOST_SLICED_GROUPS / 16];
        for (size_t t = 0; t < n_tables; t++) {
            tables[t] = (group_table){slice_table(scales + 16 * t),
                                      load_pieces((const char *)zeros + 16 * t, 0)};
            if (!t) continue;
            tables[t].zeros ^= tables->zeros;
            EACH(k) tables[t].scales.bytes[k] ^= tables->scales.bytes[k];
        }
        const bool is_signed = how->kind == PS_SIGNED_CODES;
        const bool one_zero = is_signed && !memcmp(zeros, zeros + 1, n_groups - 1);
        const grouped_call call = {dst,       codes,  groups,   bulk,    writing,
                                   is_signed, tables, n_tables, zeros[0]};
        /* Scales that were widened from 16 bits have fewer bytes to look up. */
        uint32_t any_bits = 0;
        for (size_t i = 0; i < n_groups; i++) any_bits |= f32_bits(scales[i]);
        if (any_bits & 0xff)
            scale_grouped(&call, 0, one_zero);
        else if (any_bits & 0xff00)
            scale_grouped(&call, 1, one_zero);
        else
            scale_grouped(&call, 2, one_zero);
    }
    inherited.decode.scale_by_group((char *)dst + bulk * ps_written_size(writing), writing,
                                    (const char *)codes + bulk, scales, offsets, n - bulk,
                                    groups + bulk, n_groups, how);
}

static void fence_decoded(void) { finish_streaming(); }

static void install_vector_decode(ps_kernels *table) {
    table->decode.scale = vector_scale_codes;
    table->decode.fence = fence_decoded;
    table->decode.scale_by_group = vector_scale_by_group;
}
