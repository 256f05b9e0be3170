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

/* No value is a NaN but the positive one. `narrow` is whether the type has 16 bits. */
PS_INLINE void store_values(char *dst, vec x[4], bool narrow, ps_writing writing,
                            decoded_store store) {
    const int n_vectors = narrow ? 2 : 4;
    if (narrow && writing.type == PS_WRITE_FLOAT16)
        store_f16((char *)x, x, NULL, NEAREST, NULL);
    else if (narrow)
        store_nearest_bf16((char *)x, x);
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
                                 int span, bool narrow) {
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
        store_values(c.dst + i * (narrow ? 2 : 4), x, narrow, c.writing, store);
    }
}

PS_INLINE void scale_by_span(const scaling_call *c, code_reading reading, ps_formula formula,
                             bool narrow) {
    if (c->log2_repeat >= ps_trailing_zeros(GROUP))
        dequantize_groups(c, reading, formula, 4, narrow);
    else if (c->log2_repeat)
        dequantize_groups(c, reading, formula, 1, narrow);
    else
        dequantize_groups(c, reading, formula, 0, narrow);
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
        if (c->writing.type != PS_WRITE_FLOAT32)                                                   \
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

/* A band's entries for a vector of columns, by row. One load gives a column's for all rows, so the
 * cost does not depend on the number of groups. */
PS_INLINE void look_up_band(vec x[4], const float *entries, const uint32_t *groups) {
    _Static_assert(PS_BAND_ROWS == 4, "a column's entries must be one piece");
    EACH(k) {
        const char *columns[N_PIECES];
        PS_UNROLL for (int p = 0; p < N_PIECES; p++) {
            columns[p] = (const char *)(entries + (size_t)groups[4 * p + k] * PS_BAND_ROWS);
        }
        x[k] = gather_pieces(columns);
    }
    transpose_squares(x, 4);
}

/* Writes the float32 values of `n` columns. If all groups of each row have one zero point,
 * `row_zeros` has those, and is otherwise NULL. */
PS_INLINE void dequantize_band(char *const dst[4], ps_grouped_band band, size_t first, size_t n,
                               const float *row_zeros, bool is_signed) {
    char *const rows[4] = {dst[0], dst[1], dst[2], dst[3]};
    vec scales[4], zeros[4] = {0};
    if (row_zeros) EACH(r) zeros[r] = splat(f32_bits(row_zeros[r]));
    for (size_t i = 0; i < n; i += LANES) {
        look_up_band(scales, band.scales, band.groups + first + i);
        if (!row_zeros) look_up_band(zeros, band.offsets, band.groups + first + i);
        EACH(r) {
            const vec_i32 codes = (vec_i32)load_extended(band.codes[r] + first + i, 1, is_signed);
            const vec_f32 difference = PS_CONVERT_LANES(codes, vec_f32) - (vec_f32)zeros[r];
            vec_store(rows[r] + 4 * i, (vec)(difference * (vec_f32)scales[r]));
        }
    }
}

PS_INLINE void store_row(char *dst, const float *values, size_t n, bool narrow,
                         ps_writing writing) {
    const decoded_store store = store_for(dst, writing);
    for (size_t i = 0; i < n; i += GROUP) {
        vec x[4];
        EACH(k) x[k] = vec_load(values + i + k * LANES);
        store_values(dst + i * (narrow ? 2 : 4), x, narrow, writing, store);
    }
}

/* Values that are to be rounded or streamed pass through a buffer, as there are too few registers
 * to keep a group of each row. */
static void scale_band(ps_rows dst, ps_writing writing, const ps_grouped_band *band, size_t begin,
                       size_t end, const float *row_zeros, bool is_signed) {
    enum { PIECE = 256 };
    _Alignas(64) float buffer[PS_BAND_ROWS][PIECE];
    const size_t size = ps_written_size(writing);
    const bool buffers = size == 2 || writing.streaming;
    for (size_t first = begin; first < end; first += PIECE) {
        const size_t n = PS_MIN(end - first, PIECE);
        char *const out = dst.data + first * size, *rows[4];
        EACH(r) rows[r] = buffers || (size_t)r >= dst.n ? (char *)buffer[r] : out + r * dst.pitch;
        if (!is_signed)
            dequantize_band(rows, *band, first, n, row_zeros, false);
        else if (row_zeros)
            dequantize_band(rows, *band, first, n, row_zeros, true);
        else
            dequantize_band(rows, *band, first, n, NULL, true);
        for (int r = 0; buffers && (size_t)r < dst.n; r++)
            if (size == 2)
                store_row(out + r * dst.pitch, buffer[r], n, true, writing);
            else
                store_row(out + r * dst.pitch, buffer[r], n, false, writing);
    }
}

/* The zero point of each row, or NULL if a row has several. */
static const float *zeros_by_row(const ps_grouped_band *band, ps_formula formula) {
    static const float none[PS_BAND_ROWS];
    if (formula == PS_TIMES_SCALE) return none;
    const size_t n_bytes = (band->n_groups - 1) * PS_BAND_ROWS * sizeof(float);
    return memcmp(band->offsets, band->offsets + PS_BAND_ROWS, n_bytes) ? NULL : band->offsets;
}

static void vector_scale_by_group(ps_rows dst, ps_writing writing, const ps_grouped_band *band,
                                  size_t begin, size_t end, const ps_dequantizing *how) {
    PS_ASSERT(band->n_groups > 0);
    const size_t rest = end - (end - begin) % GROUP;
    const bool suits =
        rest > begin && (how->kind == PS_SIGNED_CODES || how->kind == PS_UNSIGNED_CODES) &&
        (how->formula == PS_MINUS_ZERO || how->formula == PS_TIMES_SCALE) &&
        gives_no_nan(band->scales, band->offsets, band->n_groups * PS_BAND_ROWS, how->formula);
    if (suits)
        scale_band(dst, writing, band, begin, rest, zeros_by_row(band, how->formula),
                   how->kind == PS_SIGNED_CODES);
    inherited.decode.scale_by_group(dst, writing, band, suits ? rest : begin, end, how);
}

static void fence_decoded(void) { finish_streaming(); }

static void install_vector_decode(ps_kernels *table) {
    table->decode.scale = vector_scale_codes;
    table->decode.fence = fence_decoded;
    table->decode.scale_by_group = vector_scale_by_group;
}
