/* Each work item is a patch of whole blocks. It is read twice while it is in the cache: for the
 * blocks' largest magnitudes, and to scale and round the elements. */
#include "quant/mx.h"

#include "runtime/pool.h"
#include "cast/route.h"

enum {
    PATCH = 1024,
    MAX_ITEM = 1 << 25, /* elements, unless one block has more; Ctrl-C waits for a work item */
    SCALE_BIAS = 127,
    NAN_SCALE = 255,
};

typedef struct {
    const ps_tensor *data, *scale, *src;
    ps_scales scales;
    ps_route widen, narrow;
    bool wide, round_up;
    /* A row is (outer) when blocks lie end to end, or else (outer, block). */
    size_t blocks_per_patch, patches_per_row;
    uint64_t max_mantissa; /* of the largest element, in the hub's format */
} job;

typedef struct {
    double values[PATCH], scaled[PATCH], largest[PATCH], factors[PATCH];
} buffers;

/* Writes the scales for `n` largest magnitudes, and their reciprocals. A block that is not finite
 * gets a NaN scale, which is all that its value depends on, and the factor 1. */
#define DEFINE_CHOOSE_SCALES(bits, mantissa, bias)                                                 \
    static void choose_scales_##bits(const job *j, uint8_t *restrict codes,                        \
                                     void *restrict factors, const void *restrict largest,         \
                                     size_t n) {                                                   \
        typedef uint##bits##_t word PS_LOOSE;                                                      \
        const word carry = j->round_up ? ((word)1 << mantissa) - 1 - (word)j->max_mantissa : 0;    \
        const int offset = bias + ps_max_exponent(j->data->dtype);                                 \
        for (size_t i = 0; i < n; i++) {                                                           \
            word most = ((const word *)largest)[i];                                                \
            bool finite = most >> mantissa != 2 * bias + 1;                                        \
            int exponent = (int)((most + carry) >> mantissa) - offset;                             \
            exponent = finite ? PS_MIN(PS_MAX(exponent, -SCALE_BIAS), SCALE_BIAS) : 0;             \
            codes[i] = (uint8_t)(finite ? exponent + SCALE_BIAS : NAN_SCALE);                      \
            ((word *)factors)[i] = (word)(bias - exponent) << mantissa;                            \
        }                                                                                          \
    }
DEFINE_CHOOSE_SCALES(32, 23, 127)
DEFINE_CHOOSE_SCALES(64, 52, 1023)

static void choose_scales(const job *j, buffers *b, size_t first, size_t n) {
    uint8_t *codes = (uint8_t *)j->scale->data + first;
    (j->wide ? choose_scales_64 : choose_scales_32)(j, codes, b->factors, b->largest, n);
}

static const void *read_values(const job *j, buffers *b, size_t index, size_t n) {
    const char *src = j->src->data + (index << j->src->dtype->log2_size);
    if (ps_route_is_copy(&j->widen)) return src;
    ps_route_run(&j->widen, (char *)b->values, src, n, 0);
    return b->values;
}

static void write_elements(const job *j, buffers *b, const void *values, size_t index, size_t count,
                           size_t repeat) {
    ps_active.rescale[j->wide](b->scaled, values, b->factors, NULL, count, repeat, 0);
    ps_route_run(&j->narrow, j->data->data + index, (char *)b->scaled, count * repeat, index);
}

/* `count` blocks of `size` elements that lie end to end from `index`. */
static void do_adjacent_blocks(const job *j, buffers *b, size_t index, size_t first, size_t count,
                               size_t size) {
    const void *values = read_values(j, b, index, count * size);
    ps_active.largest[j->wide](b->largest, values, count, size);
    choose_scales(j, b, first, count);
    write_elements(j, b, values, index, count, size);
}

/* `count` blocks side by side, each with `size` elements `inner` apart. */
static void do_parallel_blocks(const job *j, buffers *b, size_t index, size_t first, size_t count,
                               size_t size) {
    const size_t end = index + size * j->scales.inner;
    memset(b->largest, 0, count * sizeof(double));
    for (size_t at = index; at < end; at += j->scales.inner)
        ps_active.accumulate_largest[j->wide](b->largest, read_values(j, b, at, count), count);
    choose_scales(j, b, first, count);
    for (size_t at = index; at < end; at += j->scales.inner)
        write_elements(j, b, read_values(j, b, at, count), at, count, 1);
}

/* One block along the last axis that is longer than a patch. */
static void do_long_block(const job *j, buffers *b, size_t index, size_t first, size_t size) {
    b->largest[0] = 0;
    for (size_t done = 0; done < size; done += PATCH) {
        size_t n = PS_MIN(PATCH, size - done);
        ps_active.largest[j->wide](b->scaled, read_values(j, b, index + done, n), 1, n);
        ps_active.accumulate_largest[j->wide](b->largest, b->scaled, 1);
    }
    choose_scales(j, b, first, 1);
    for (size_t done = 0; done < size; done += PATCH) {
        size_t n = PS_MIN(PATCH, size - done);
        write_elements(j, b, read_values(j, b, index + done, n), index + done, 1, n);
    }
}

static void do_patches(const void *context, size_t begin, size_t end, char *scratch) {
    const job *j = context;
    const ps_scales *s = &j->scales;
    buffers *b = (buffers *)scratch;
    for (size_t patch = begin; patch < end; patch++) {
        size_t row = patch / j->patches_per_row,
               at = patch % j->patches_per_row * j->blocks_per_patch;
        if (s->inner > 1) {
            size_t start = row % s->n_blocks * s->block;
            do_parallel_blocks(j, b, (row / s->n_blocks * s->length + start) * s->inner + at,
                               row * s->inner + at, PS_MIN(j->blocks_per_patch, s->inner - at),
                               PS_MIN(s->block, s->length - start));
            continue;
        }
        size_t index = row * s->length + at * s->block, first = row * s->n_blocks + at;
        size_t n = PS_MIN(j->blocks_per_patch * s->block, s->length - at * s->block);
        size_t n_full = n / s->block, ragged = n % s->block;
        if (n > PATCH) {
            do_long_block(j, b, index, first, n);
            continue;
        }
        if (n_full) do_adjacent_blocks(j, b, index, first, n_full, s->block);
        if (ragged) do_adjacent_blocks(j, b, index + n - ragged, first + n_full, 1, ragged);
    }
}

ps_status ps_quantize_mx(const ps_tensor *data, const ps_tensor *scale, const ps_tensor *src,
                         int axis, size_t block, bool round_up, const ps_cast *cast) {
    if (ps_is_complex(src->dtype))
        return ps_fail(PS_TYPE_ERROR, "cannot quantize %s", src->dtype->name);
    if (!src->size) return PS_OK;
    job j = {data, scale, src, ps_scales_of(src, axis, block), .round_up = round_up};
    const ps_scales *s = &j.scales;
    j.wide = !ps_holds(PS_TYPE(FLOAT32), src->dtype);
    const ps_dtype *hub = j.wide ? PS_TYPE(FLOAT64) : PS_TYPE(FLOAT32), *type = data->dtype;
    const uint64_t max_mantissa = ps_max_code(type) & ((1u << type->mantissa_bits) - 1);
    j.max_mantissa = max_mantissa << (hub->mantissa_bits - type->mantissa_bits);
    const ps_cast saturating = {cast->rounding, PS_SATURATE, cast->seed};
    PS_TRY(ps_route_init_widening(&j.widen, hub, src->dtype, false));
    PS_TRY(ps_route_init(&j.narrow, type, false, hub, false, &saturating));

    const size_t blocks_per_row = s->inner > 1 ? s->inner : s->n_blocks;
    const size_t wanted = s->inner > 1 ? PS_MIN(PATCH, MAX_ITEM / s->block) : PATCH / s->block;
    j.blocks_per_patch = PS_MIN(PS_MAX(wanted, 1), blocks_per_row);
    j.patches_per_row = (blocks_per_row - 1) / j.blocks_per_patch + 1;
    return ps_parallel_for(ps_count_scales(s) / blocks_per_row * j.patches_per_row,
                           j.blocks_per_patch * s->block * (j.widen.work + j.narrow.work),
                           sizeof(buffers), do_patches, &j);
}
