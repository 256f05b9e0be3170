/* Every operation here rounds to float32, in the order that the format's owner has it. */
#include "quant/encode/blocks.h"

#include "layout/pack.h"
#include "layout/span.h"
#include "quant/encode/tiles.h"
#include "runtime/pool.h"

#include <math.h>

enum { GGML_BLOCK = 32, TABLE_BLOCK = 64, MAX_BLOCKS = PS_MAX_RUN / GGML_BLOCK, WORK = 24 };

/* A thread's memory for one run. */
typedef struct {
    _Alignas(64) uint8_t codes[PS_MAX_RUN];
    uint32_t keys[2][MAX_BLOCKS], fifth_bits[MAX_BLOCKS];
    float scales[MAX_BLOCKS], origins[MAX_BLOCKS], factors[MAX_BLOCKS];
    uint16_t half_scales[MAX_BLOCKS], half_origins[MAX_BLOCKS];
} buffers;

typedef struct job job;
/* Encodes `n` values, the first of which begins a block and has this row-major index. */
typedef void encoder(const job *j, buffers *b, const char *values, size_t n, size_t index);

struct job {
    ps_tiling tiling;
    encoder *encode;
    bool is_bf16;
    uint8_t *dst;
    atomic_bool *all_finite;
    ps_route to_half;
    char *scales;
    ps_bounds bounds; /* between the table's values */
};

static void find_keys(const job *j, uint32_t *keys, const char *values, size_t count, size_t repeat,
                      ps_key key) {
    memset(keys, 0, count * sizeof *keys);
    ps_active.encode.raise_keys[j->is_bf16](keys, values, count, repeat, key);
}

/* ---- ggml ---- */

/* Whether the first value of a block that has this key, or whose negative has, is negative. */
static bool first_is_negative(const job *j, const char *values, size_t block, uint32_t key) {
    for (size_t i = block * GGML_BLOCK; i < (block + 1) * GGML_BLOCK; i++) {
        const uint32_t bits = (uint32_t)(j->is_bf16 ? ps_load_bits(values + 2 * i, 1) << 16
                                                    : ps_load_bits(values + 4 * i, 2));
        if (ps_key_of(bits & INT32_MAX, PS_HIGHEST) == key) return bits >> 31;
    }
    return false;
}

/* The first value of the largest magnitude gets the lowest code, whatever its sign. A value's key
 * as the lowest is that of its negative as the highest. */
static void choose_signed_scales(const job *j, buffers *b, const char *values, size_t count,
                                 int bits) {
    const float step = 1.0f / (float)(1 << (bits - 1));
    for (size_t i = 0; i < count; i++) {
        const uint32_t high = b->keys[0][i], low = b->keys[1][i];
        b->scales[i] =
            ps_value_of_key(PS_MAX(high, low), PS_HIGHEST) * (low >= high ? step : -step);
        b->origins[i] = 0;
    }
    for (size_t i = 0; i < count; i++)
        if (PS_UNLIKELY(b->keys[0][i] == b->keys[1][i]) &&
            !first_is_negative(j, values, i, b->keys[0][i]))
            b->scales[i] = -b->scales[i];
}

static void choose_ranges(buffers *b, size_t count, int bits) {
    const float steps = (float)((1 << bits) - 1);
    for (size_t i = 0; i < count; i++) {
        const float high = ps_value_of_key(b->keys[0][i], PS_HIGHEST);
        const float low = ps_value_of_key(b->keys[1][i], PS_LOWEST);
        const float scale = (high - low) / steps;
        b->scales[i] = scale == scale ? scale : NAN;
        b->origins[i] = isunordered(high, low) ? NAN : low;
    }
}

/* Where an inverse overflows, ggml on x86 gives codes of 0, and so does a NaN factor. */
static void invert_scales(buffers *b, size_t count) {
    for (size_t i = 0; i < count; i++) {
        const float inverse = 1 / b->scales[i];
        b->factors[i] = b->scales[i] == 0 ? 0 : fabsf(inverse) < INFINITY ? inverse : NAN;
    }
}

/* The first half of a block takes the low nibbles. */
static void pack_halves(uint8_t *restrict dst, const uint8_t *restrict codes) {
    for (int k = 0; k < 16; k++) dst[k] = (uint8_t)((codes[k] & 15) | codes[k + 16] << 4);
}

static void narrow_to_half(const job *j, uint16_t *dst, const float *src, size_t count) {
    ps_route_run(&j->to_half, (char *)dst, (const char *)src, count, 0);
    uint16_t special = 0; /* the top bit is the carry out of a full exponent */
    for (size_t i = 0; i < count; i++) special |= (uint16_t)((dst[i] & 0x7c00) + 0x400);
    if (special >> 15) *j->all_finite = false;
}

/* Leaves codes of 4 or 5 bits, and their float16 scales. With `has_minimum`, they count up from
 * each block's lowest value. */
static void find_small_codes(const job *j, buffers *b, const char *values, size_t count, int bits,
                             bool has_minimum) {
    const float zero = has_minimum ? 0 : (float)(1 << (bits - 1));
    find_keys(j, b->keys[0], values, count, GGML_BLOCK, PS_HIGHEST);
    find_keys(j, b->keys[1], values, count, GGML_BLOCK, PS_LOWEST);
    if (has_minimum)
        choose_ranges(b, count, bits);
    else
        choose_signed_scales(j, b, values, count, bits);
    invert_scales(b, count);
    ps_active.encode.truncate_blocks[j->is_bf16](b->codes, b->fifth_bits, values, b->factors,
                                                 b->origins, count, zero + 0.5f,
                                                 (uint8_t)((1 << bits) - 1));
    narrow_to_half(j, b->half_scales, b->scales, count);
    if (has_minimum) narrow_to_half(j, b->half_origins, b->origins, count);
}

#define ENCODER(name)                                                                              \
    static void encode_##name(const job *j, buffers *b, const char *values, size_t n, size_t index)
/* Steps `out` through the blocks of a run, and counts them in `i`. */
#define EACH_BLOCK(name)                                                                           \
    ps_block_##name *restrict out = (ps_block_##name *)j->dst + index / GGML_BLOCK;                \
    for (size_t i = 0; i < n / GGML_BLOCK; i++, out++)

ENCODER(Q4_0) {
    find_small_codes(j, b, values, n / GGML_BLOCK, 4, false);
    EACH_BLOCK(Q4_0) {
        ps_store_bits(out->d, 1, b->half_scales[i]);
        pack_halves(out->codes, b->codes + i * GGML_BLOCK);
    }
}

ENCODER(Q4_1) {
    find_small_codes(j, b, values, n / GGML_BLOCK, 4, true);
    EACH_BLOCK(Q4_1) {
        ps_store_bits(out->d, 1, b->half_scales[i]);
        ps_store_bits(out->m, 1, b->half_origins[i]);
        pack_halves(out->codes, b->codes + i * GGML_BLOCK);
    }
}

ENCODER(Q5_0) {
    find_small_codes(j, b, values, n / GGML_BLOCK, 5, false);
    EACH_BLOCK(Q5_0) {
        ps_store_bits(out->d, 1, b->half_scales[i]);
        ps_store_bits(out->high, 2, b->fifth_bits[i]);
        pack_halves(out->low, b->codes + i * GGML_BLOCK);
    }
}

ENCODER(Q5_1) {
    find_small_codes(j, b, values, n / GGML_BLOCK, 5, true);
    EACH_BLOCK(Q5_1) {
        ps_store_bits(out->d, 1, b->half_scales[i]);
        ps_store_bits(out->m, 1, b->half_origins[i]);
        ps_store_bits(out->high, 2, b->fifth_bits[i]);
        pack_halves(out->low, b->codes + i * GGML_BLOCK);
    }
}

ENCODER(Q8_0) {
    const size_t count = n / GGML_BLOCK;
    find_keys(j, b->keys[0], values, count, GGML_BLOCK, PS_MAGNITUDE);
    for (size_t i = 0; i < count; i++)
        b->scales[i] = ps_value_of_key(b->keys[0][i], PS_MAGNITUDE) / 127;
    invert_scales(b, count);
    ps_active.encode.round_blocks[j->is_bf16](b->codes, values, b->factors, count);
    narrow_to_half(j, b->half_scales, b->scales, count);
    EACH_BLOCK(Q8_0) {
        ps_store_bits(out->d, 1, b->half_scales[i]);
        memcpy(out->codes, b->codes + i * GGML_BLOCK, GGML_BLOCK);
    }
}

static encoder *const ggml_encoders[PS_N_GGML_TYPES] = {
#define PS_GGML_TYPE(name, number, n_values, n_bytes, repeat, formula, numbers, grid, encode)      \
    encode,
#include "kernels/slots/ggml_types.def"
#undef PS_GGML_TYPE
};

bool ps_can_quantize_ggml(const ps_ggml_type *type) { return ggml_encoders[type - ps_ggml_types]; }

/* ---- A table of values ---- */

static void pack_high_first(uint8_t *dst, const uint8_t *codes, size_t n_pairs) {
    ps_pack(dst, codes, 2 * n_pairs, 4);
    for (size_t i = 0; i < n_pairs; i++) dst[i] = (uint8_t)(dst[i] << 4 | dst[i] >> 4);
}

/* A short last block is divided by its scale, where the others are multiplied by the inverse, and
 * an odd one is padded with a zero. */
static void encode_by_table(const job *j, buffers *b, const char *values, size_t n, size_t index) {
    const float least = 1e-38f;
    const size_t count = n / TABLE_BLOCK, whole = count * TABLE_BLOCK;
    find_keys(j, b->keys[0], values, count, TABLE_BLOCK, PS_MAGNITUDE);
    for (size_t i = 0; i < count; i++) {
        b->scales[i] = ps_value_of_key(b->keys[0][i], PS_MAGNITUDE);
        b->factors[i] = 1 / (b->scales[i] < least ? least : b->scales[i]);
    }
    ps_active.encode.count_bounds[j->is_bf16](b->codes, values, b->factors, count, TABLE_BLOCK,
                                              &j->bounds);
    if (whole < n) {
        const char *rest = values + whole * (j->is_bf16 ? 2 : 4);
        find_keys(j, b->keys[0], rest, 1, n - whole, PS_MAGNITUDE);
        const float largest = ps_value_of_key(b->keys[0][0], PS_MAGNITUDE), one = 1;
        float scaled[TABLE_BLOCK] = {0};
        b->scales[count] = largest < least ? least : largest;
        ps_active.encode.scale[j->is_bf16](scaled, rest, b->scales + count, 1, n - whole,
                                           PS_DIVIDE);
        ps_active.encode.count_bounds[false](b->codes + whole, scaled, &one, 1, TABLE_BLOCK,
                                             &j->bounds);
    }
    memcpy(j->scales + index / TABLE_BLOCK * sizeof(float), b->scales,
           (count + (whole < n)) * sizeof(float));
    pack_high_first(j->dst + index / 2, b->codes, (n + 1) / 2);
}

bool ps_bounds_init(ps_bounds *b, const float values[16]) {
    bool apart = values[0] >= -1 && values[15] <= 1;
    *b = (ps_bounds){0};
    for (int k = 0; k < 15; k++) {
        b->bounds[k] = (values[k] + values[k + 1]) / 2;
        apart &= values[k + 1] - values[k] > 1.0f / 15;
        for (int byte = 0; byte < 4; byte++) b->bytes[byte][k] = ((uint8_t *)&b->bounds[k])[byte];
        for (int cell = 0; k < 14 && cell < 32; cell++)
            b->below[cell] += b->bounds[k] < (float)cell / 16 - 1 - 0x1p-10f;
    }
    return apart;
}

/* ---- Reading ---- */

static void encode_tiles(const void *context, size_t begin, size_t end, char *scratch) {
    const job *j = context;
    for (size_t number = begin; number < end; number++) {
        ps_group_tile *tile = ps_open_group_tile(&j->tiling, number, scratch + sizeof(buffers));
        for (ps_group_run s; ps_next_run(tile, true, &s);)
            j->encode(j, (buffers *)scratch, s.values, s.count * s.repeat, s.index);
    }
}

typedef struct {
    buffers buffers;
    uint64_t gathered[PS_MAX_RUN];
    float widened[PS_MAX_RUN];
} gathering;

/* Where blocks run on from row to row, an item is a run of the flattened source. */
static void encode_across_rows(const void *context, size_t begin, size_t end, char *scratch) {
    const job *j = context;
    const ps_tiling *p = &j->tiling;
    gathering *g = (gathering *)scratch;
    for (size_t first = begin * PS_MAX_RUN; begin < end; begin++, first += PS_MAX_RUN) {
        const size_t n = PS_MIN(PS_MAX_RUN, (size_t)p->src->size - first);
        if (p->src->ndim)
            ps_read_span((char *)g->gathered, p->src, first, n);
        else
            memcpy(g->gathered, p->src->data, (size_t)p->src->dtype->itemsize);
        ps_route_run(&p->widen, (char *)g->widened, (char *)g->gathered, n, 0);
        j->encode(j, &g->buffers, (char *)g->widened, n, first);
    }
}

static ps_status encode_blocks(job *j, const ps_tensor *src, ptrdiff_t block) {
    if (ps_is_complex(src->dtype))
        return ps_fail(PS_TYPE_ERROR, "cannot quantize %s", src->dtype->name);
    if (!src->size) return PS_OK;
    const bool whole_rows = src->ndim && src->shape[src->ndim - 1] % block == 0;
    ptrdiff_t group[PS_MAX_RANK];
    for (int axis = 0; axis < src->ndim; axis++)
        group[axis] = whole_rows && axis == src->ndim - 1 ? block : 1;
    j->is_bf16 = src->dtype == PS_TYPE(BFLOAT16);
    const ps_tiling *p = &j->tiling;
    PS_TRY(
        ps_tiling_init(&j->tiling, src, group, j->is_bf16 ? src->dtype : PS_TYPE(FLOAT32), true));
    const size_t work = p->widen.work + WORK;
    if (whole_rows)
        return ps_parallel_for(p->n_tiles, p->max_elements * work,
                               sizeof(buffers) + ps_group_tile_bytes(p), encode_tiles, j);
    return ps_parallel_for(((size_t)src->size - 1) / PS_MAX_RUN + 1, PS_MAX_RUN * work,
                           sizeof(gathering), encode_across_rows, j);
}

static bool holds(const ps_tensor *t, const ps_dtype *type, size_t size) {
    return t->dtype == type && (size_t)t->size == size && ps_is_row_major(t) && !t->swapped;
}

ps_status ps_quantize_ggml(const ps_tensor *blocks, const ps_tensor *src, const ps_ggml_type *type,
                           bool *all_finite) {
    atomic_bool finite = true;
    job j = {.encode = ggml_encoders[type - ps_ggml_types],
             .dst = (uint8_t *)blocks->data,
             .all_finite = &finite};
    if (!j.encode || !src->ndim || src->shape[src->ndim - 1] % GGML_BLOCK ||
        !holds(blocks, PS_TYPE(UINT8), (size_t)src->size / GGML_BLOCK * type->n_bytes))
        return ps_fail(PS_VALUE_ERROR, "cannot write this tensor as blocks of %s", type->name);
    PS_TRY(
        ps_route_init(&j.to_half, PS_TYPE(FLOAT16), false, PS_TYPE(FLOAT32), false, PS_PLAIN_CAST));
    PS_TRY(encode_blocks(&j, src, GGML_BLOCK));
    *all_finite = finite;
    return PS_OK;
}

ps_status ps_quantize_by_table(const ps_tensor *codes, const ps_tensor *scale, const ps_tensor *src,
                               const ps_tensor *table) {
    const size_t n = (size_t)src->size;
    float values[16];
    if (!holds(codes, PS_TYPE(UINT8), ps_packed_bytes(n, 4)) ||
        !holds(scale, PS_TYPE(FLOAT32), (n + TABLE_BLOCK - 1) / TABLE_BLOCK) ||
        !holds(table, PS_TYPE(FLOAT32), PS_COUNT(values)))
        return ps_fail(PS_VALUE_ERROR, "the codes and scales do not fit the tensor to quantize");
    job j = {.encode = encode_by_table, .dst = (uint8_t *)codes->data, .scales = scale->data};
    const ps_float_state saved = ps_float_enter();
    memcpy(values, table->data, sizeof values);
    const bool usable = ps_bounds_init(&j.bounds, values);
    ps_float_leave(saved);
    if (!usable) return ps_fail(PS_VALUE_ERROR, "the table's values are too close, or too large");
    return encode_blocks(&j, src, TABLE_BLOCK);
}
