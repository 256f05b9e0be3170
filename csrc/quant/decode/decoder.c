/* Cuts the target into tiles. The decoder fills a tile's rows one at a time, and a route takes each
 * on to the target's dtype while it is in the cache. */
#include "quant/decode/decoder.h"

#include "cast/convert.h"
#include "cast/range.h"
#include "cast/route.h"
#include "layout/box.h"
#include "layout/plan.h"
#include "layout/span.h"
#include "runtime/pool.h"

#include <stdlib.h>

enum {
    COLUMNS,
    ROWS,
    FAR_STEP = 64,          /* columns further apart than this are decoded one by one */
    MIN_ROW_IN_PLACE = 512, /* shorter ones that only strides keep apart are joined in a buffer */
    STAGE_ROWS = 32,        /* the tile of a target whose rows are not contiguous */
    STAGE_COLUMNS = 512,
    STREAMED_COLUMNS = 1024, /* and the tile of such a target whose columns are streamed */
    STREAMED_COLUMN_BYTES = 256,
    STRIP_BYTES = 32,           /* of each of that tile's rows, which are transposed together */
    STREAMING_BYTES = 24 << 20, /* a larger target would not stay in the cache anyway */
    STREAMING_COLUMNS = 512,    /* with fewer, too many cache lines would be written in part */
    DECODING_WORK = 6,          /* per element; see pool.h */
};

/* How values that cannot be written where they belong pass through a buffer. */
typedef enum {
    NOT_STAGED,
    BY_TILE, /* a row is not contiguous */
    BY_SPAN, /* rows are short, so the axes are those of a row-major target */
} staging;

/* An axis of the target, or several that run on from one another. */
typedef struct {
    ptrdiff_t length, tile;
    int source_axis;
    ptrdiff_t source_step, stride, index_step;
} axis;

typedef struct {
    const ps_decoder *decoder;
    ps_tensor dst;
    ps_route route;
    int rank;
    axis axes[PS_MAX_RANK + 2]; /* COLUMNS, ROWS, and the rest from the inside out */
    ptrdiff_t origin[PS_MAX_RANK];
    ptrdiff_t rows_to_open; /* at once; a tile may have more */
    staging stage;
    bool direct; /* whether the decoder writes the target's dtype itself, and how */
    ps_writing writing;
    bool streams_columns; /* the target is large, and is the decoder's transpose */
    /* In the pass for overflow="raise", which writes nothing, the lowest index that does not fit.
     */
    _Atomic uint64_t *first_misfit;
    const ps_cast *cast;
} job;

/* The start of a thread's scratch. The stage and the decoder's own part follow. */
typedef struct {
    float picked[PS_MAX_TILE_COLUMNS];
    float decoded[][PS_MAX_TILE_COLUMNS]; /* a band */
} buffers;

/* ---- Planning ---- */

static bool continues(const axis *inner, const axis *outer) {
    return outer->source_axis == inner->source_axis &&
           outer->source_step == inner->source_step * inner->length &&
           outer->stride == inner->stride * inner->length;
}

/* Lists the target's axes from the inside out, after two places for COLUMNS and ROWS. */
static void list_axes(job *j, const ps_slices *slices) {
    const ps_decoder *s = j->decoder;
    int source_axis = s->rank - 1;
    ptrdiff_t inner = 1, index_step = 1; /* `inner` counts within the decoder's axis */
    memset(j->origin, 0, (size_t)s->rank * sizeof *j->origin);
    j->rank = 2;
    for (int a = s->ndim - 1; a >= 0; a--) {
        if (s->shape[a] == 1) continue;
        while (inner == s->size[source_axis]) {
            source_axis--;
            inner = 1;
        }
        PS_ASSERT(source_axis >= 0 && s->size[source_axis] % (inner * s->shape[a]) == 0);
        if (slices) j->origin[source_axis] += slices->start[a] * inner;
        const ptrdiff_t length = j->dst.shape[a];
        if (length > 1) {
            const ptrdiff_t step = slices ? slices->step[a] * inner : inner;
            const ptrdiff_t stride =
                j->stage == BY_SPAN ? index_step * j->dst.dtype->itemsize : j->dst.strides[a];
            const axis next = {length, 1, source_axis, step, stride, index_step};
            if (j->rank > 2 && continues(&j->axes[j->rank - 1], &next))
                j->axes[j->rank - 1].length *= length;
            else
                j->axes[j->rank++] = next;
        }
        inner *= s->shape[a];
        index_step *= length;
    }
}

/* Moves the innermost listed axis that runs along `source_axis`, or along any if that is -1, to
 * `place`. Without one, the place gets an axis of length 1. */
static void promote(job *j, int place, int source_axis) {
    j->axes[place] = (axis){1, 1, PS_MAX(source_axis, 0), 1, j->dst.dtype->itemsize, 1};
    for (int a = 2; a < j->rank; a++) {
        if (source_axis >= 0 && j->axes[a].source_axis != source_axis) continue;
        j->axes[place] = j->axes[a];
        memmove(&j->axes[a], &j->axes[a + 1], (size_t)(--j->rank - a) * sizeof(axis));
        return;
    }
}

static void plan_axes(job *j, const ps_slices *slices, staging stage) {
    j->stage = stage;
    list_axes(j, slices);
    promote(j, COLUMNS, j->decoder->rank - 1);
    promote(j, ROWS, j->decoder->row_axis);
}

/* Short rows go by spans if that joins them, and other rows where they lie if they can. */
static void choose_staging(job *j, const ps_slices *slices) {
    plan_axes(j, slices, BY_SPAN);
    const ptrdiff_t joined = j->axes[COLUMNS].length;
    plan_axes(j, slices, NOT_STAGED);
    if (j->axes[COLUMNS].length < MIN_ROW_IN_PLACE && joined > j->axes[COLUMNS].length)
        plan_axes(j, slices, BY_SPAN);
    else if (j->axes[COLUMNS].stride != j->dst.dtype->itemsize)
        j->stage = BY_TILE;
}

static void plan_tiles(job *j, const ps_slices *slices) {
    const ps_decoder *s = j->decoder;
    axis *columns = &j->axes[COLUMNS], *rows = &j->axes[ROWS];
    choose_staging(j, slices);
    const ptrdiff_t step = llabs(columns->source_step);
    j->rows_to_open = s->row_axis < 0 || rows->source_step != 1 ? 1 : (ptrdiff_t)s->tile_rows;
    columns->tile = step > FAR_STEP ? 1 : ((ptrdiff_t)s->tile_columns - 1) / step + 1;
    rows->tile = (ptrdiff_t)s->tile_rows;
    const int log2_size = j->dst.dtype->log2_size;
    const bool large = j->dst.size >= STREAMING_BYTES >> log2_size;
    j->streams_columns = j->stage == BY_TILE && large && ps_active.stream &&
                         rows->stride == 1 << log2_size &&
                         rows->length >= STREAMED_COLUMN_BYTES >> log2_size;
    if (j->stage == BY_TILE) {
        columns->tile =
            PS_MIN(columns->tile, j->streams_columns ? STREAMED_COLUMNS : STAGE_COLUMNS);
        rows->tile = j->streams_columns ? STREAMED_COLUMN_BYTES >> log2_size : STAGE_ROWS;
    }
    columns->tile = PS_MIN(columns->tile, columns->length);
    rows->tile = PS_MIN(rows->tile, rows->length);

    const bool to_nearest = ps_rounding_to(j->dst.dtype, j->cast->rounding) == PS_NEAREST_EVEN &&
                            j->cast->overflow != PS_SATURATE && !j->dst.swapped;
    ps_writing writing = {.type = PS_WRITE_FLOAT32};
    if (s->writes_16_bits && to_nearest) {
        if (j->dst.dtype == PS_TYPE(BFLOAT16)) writing.type = PS_WRITE_BFLOAT16;
        if (j->dst.dtype == PS_TYPE(FLOAT16)) writing.type = PS_WRITE_FLOAT16;
    }
    j->direct = columns->source_step == 1 &&
                (writing.type != PS_WRITE_FLOAT32 || ps_route_is_copy(&j->route));
    writing.streaming = large && !j->stage && columns->tile >= STREAMING_COLUMNS;
    j->writing = writing;
}

static size_t tiles_along(const axis *a) { return (size_t)((a->length - 1) / a->tile + 1); }

/* ---- Running ---- */

static void note_misfit(const job *j, const float *values, size_t n, uint64_t index) {
    uint64_t first = atomic_load(j->first_misfit);
    if (first < index) return;
    ptrdiff_t length = (ptrdiff_t)n, stride = sizeof(float);
    const ps_tensor row = {(char *)values, PS_TYPE(FLOAT32), 1,
                           .size = length, .shape = &length, .strides = &stride};
    if (!ps_check_range(j->dst.dtype, &row, j->cast, &(ps_frame){1, &length, index})) return;
    for (size_t i = 0; i < n; i++) {
        char element[16];
        if (!ps_cast_element(j->dst.dtype, element, row.dtype, &values[i], j->cast, index + i))
            continue;
        while (index + i < first &&
               !atomic_compare_exchange_weak(j->first_misfit, &first, index + i)) {
        }
        return;
    }
}

/* The `n` wanted values of a decoded row of a tile. */
static const float *pick_values(const job *j, const ps_decoder_tile *tile, const float *decoded,
                                size_t n, float *picked) {
    const ptrdiff_t step = j->axes[COLUMNS].source_step, size = sizeof(float);
    if (step == 1) return decoded;
    const float *first = decoded + (step < 0 ? tile->n_columns - 1 : 0);
    ps_active.copy_strided[2]((char *)picked, size, (const char *)first, step * size, n);
    return picked;
}

/* Decodes `n` values in each row of a band to `out`, from where a span goes on to the target.
 * `index` is that of the first value. */
static void run_band(const job *j, const ps_decoder_tile *tile, size_t row, ps_rows out, size_t n,
                     ptrdiff_t index, buffers *b, char *decoder_scratch) {
    const ps_decoder *s = j->decoder;
    const bool direct = j->direct && !j->first_misfit;
    if (direct && j->stage != BY_SPAN) {
        s->read(s, tile, row, out, j->writing, decoder_scratch);
        return;
    }
    s->read(s, tile, row, (ps_rows){(char *)b->decoded, sizeof *b->decoded, out.n},
            direct ? j->writing : (ps_writing){0}, decoder_scratch);
    for (size_t r = 0; r < out.n; r++, index += j->axes[ROWS].index_step) {
        const float *values = pick_values(j, tile, b->decoded[r], n, b->picked);
        if (j->first_misfit) {
            note_misfit(j, values, n, (uint64_t)index);
            continue;
        }
        char *converted = direct ? (char *)values : out.data + (ptrdiff_t)r * out.pitch;
        if (!direct) ps_route_run(&j->route, converted, (const char *)values, n, (uint64_t)index);
        if (j->stage == BY_SPAN) ps_write_span(&j->dst, (size_t)index, converted, n);
    }
}

static size_t buffer_bytes(const job *j) {
    return sizeof(buffers) + j->decoder->band_rows * PS_MAX_TILE_COLUMNS * sizeof(float);
}

static ptrdiff_t stage_pitch(const job *j) {
    return ps_padded_pitch(j->axes[COLUMNS].tile << j->dst.dtype->log2_size);
}

static size_t stage_bytes(const job *j) {
    const ptrdiff_t n_rows = j->stage == BY_TILE ? j->axes[ROWS].tile : j->stage == BY_SPAN;
    return ps_whole_lines((size_t)(n_rows * stage_pitch(j)));
}

/* Copies a tile from the stage. Columns that are streamed pass through `outbox` a few at a time. */
static void write_tile(const job *j, char *dst, const char *stage, const ptrdiff_t extent[2],
                       char *outbox) {
    const int log2_size = j->dst.dtype->log2_size;
    const ptrdiff_t dst_step[2] = {j->axes[COLUMNS].stride, j->axes[ROWS].stride};
    const ptrdiff_t stage_step[2] = {1 << log2_size, stage_pitch(j)};
    if (!j->streams_columns) {
        ps_copy_box(dst, dst_step, stage, stage_step, extent, 2, log2_size);
        return;
    }
    const ptrdiff_t column_bytes = extent[ROWS] << log2_size, strip = STRIP_BYTES >> log2_size;
    _Static_assert(STRIP_BYTES * STREAMED_COLUMN_BYTES <= PS_MAX_TILE_COLUMNS * sizeof(float),
                   "a strip must fit");
    for (ptrdiff_t first = 0; first < extent[COLUMNS]; first += strip) {
        const ptrdiff_t n = PS_MIN(strip, extent[COLUMNS] - first);
        ps_copy_box(outbox, (ptrdiff_t[]){column_bytes, 1 << log2_size},
                    stage + (first << log2_size), stage_step, (ptrdiff_t[]){n, extent[ROWS]}, 2,
                    log2_size);
        for (ptrdiff_t c = 0; c < n; c++)
            ps_active.stream(dst + (first + c) * dst_step[COLUMNS], outbox + c * column_bytes,
                             (size_t)column_bytes);
    }
}

static void run_tile(const job *j, size_t number, char *scratch) {
    const ps_decoder *s = j->decoder;
    const axis *columns = &j->axes[COLUMNS], *rows = &j->axes[ROWS];
    buffers *b = (buffers *)scratch;
    char *stage = scratch + buffer_bytes(j), *decoder_scratch = stage + stage_bytes(j);

    ptrdiff_t position[PS_MAX_RANK], extent[2], offset = 0, index = 0;
    memcpy(position, j->origin, (size_t)s->rank * sizeof *position);
    for (int a = 0; a < j->rank; a++) {
        const axis *x = &j->axes[a];
        const size_t along = tiles_along(x);
        const ptrdiff_t first = (ptrdiff_t)(number % along) * x->tile;
        number /= along;
        position[x->source_axis] += first * x->source_step;
        offset += first * x->stride;
        index += first * x->index_step;
        if (a <= ROWS) extent[a] = PS_MIN(x->tile, x->length - first);
    }
    const size_t n = (size_t)extent[COLUMNS];
    const ptrdiff_t reach = (extent[COLUMNS] - 1) * columns->source_step;
    position[s->rank - 1] += PS_MIN(reach, 0);
    ps_decoder_tile tile = {position, .n_columns = (size_t)llabs(reach) + 1};

    char *const out = j->stage ? stage : j->dst.data + offset;
    const ptrdiff_t pitch = j->stage == BY_SPAN ? 0 : j->stage ? stage_pitch(j) : rows->stride;
    for (ptrdiff_t first = 0; first < extent[ROWS]; first += j->rows_to_open) {
        if (first) position[rows->source_axis] += j->rows_to_open * rows->source_step;
        tile.n_rows = (size_t)PS_MIN(j->rows_to_open, extent[ROWS] - first);
        s->open(s, &tile, decoder_scratch);
        for (size_t row = 0; row < tile.n_rows; row += s->band_rows) {
            const ptrdiff_t r = first + (ptrdiff_t)row;
            const ps_rows band = {out + r * pitch, pitch, PS_MIN(s->band_rows, tile.n_rows - row)};
            run_band(j, &tile, row, band, n, index + r * rows->index_step, b, decoder_scratch);
        }
    }
    if (j->stage == BY_TILE && !j->first_misfit)
        write_tile(j, j->dst.data + offset, stage, extent, (char *)b->picked);
}

static void run_tiles(const void *context, size_t begin, size_t end, char *scratch) {
    for (size_t number = begin; number < end; number++) run_tile(context, number, scratch);
    ps_active.decode.fence();
}

static ps_status run(const job *j) {
    size_t n_tiles = 1;
    for (int a = 0; a < j->rank; a++) n_tiles *= tiles_along(&j->axes[a]);
    /* A short row costs as much as a few dozen elements more. */
    const size_t elements = (size_t)((j->axes[COLUMNS].tile + FAR_STEP) * j->axes[ROWS].tile);
    return ps_parallel_for(n_tiles, elements * (DECODING_WORK + j->route.work),
                           buffer_bytes(j) + stage_bytes(j) + j->decoder->scratch_bytes, run_tiles,
                           j);
}

/* Decodes the element that did not fit once more, to name it. */
static PS_NOINLINE ps_status refuse_misfit(const job *j, const ps_slices *slices, uint64_t index) {
    ptrdiff_t start[PS_MAX_RANK], ones[PS_MAX_RANK];
    ps_unravel(j->dst.shape, j->dst.ndim, index, start);
    for (int a = 0; a < j->dst.ndim; a++) {
        if (slices) start[a] = slices->start[a] + start[a] * slices->step[a];
        ones[a] = 1;
    }
    float value;
    const ps_tensor one = {(char *)&value, PS_TYPE(FLOAT32), j->dst.ndim,
                           .size = 1,      .shape = ones,    .strides = ones};
    PS_TRY(ps_dequantize(&one, j->decoder, &(ps_slices){start, ones}, PS_PLAIN_CAST));
    return ps_check_range(j->dst.dtype, &one, j->cast,
                          &(ps_frame){j->dst.ndim, j->dst.shape, index});
}

static ps_status check_and_run(job *j, const ps_slices *slices) {
    PS_TRY(
        ps_route_init(&j->route, j->dst.dtype, j->dst.swapped, PS_TYPE(FLOAT32), false, j->cast));
    plan_tiles(j, slices);
    if (j->cast->overflow == PS_RAISE && !ps_holds(j->dst.dtype, PS_TYPE(FLOAT32))) {
        _Atomic uint64_t first_misfit = UINT64_MAX;
        j->first_misfit = &first_misfit;
        PS_TRY(run(j));
        if (first_misfit != UINT64_MAX) return refuse_misfit(j, slices, first_misfit);
    }
    j->first_misfit = NULL;
    return run(j);
}

static PS_NOINLINE ps_status decode_through_copy(const ps_tensor *dst, const ps_decoder *decoder,
                                                 const ps_slices *slices, const ps_cast *cast) {
    ptrdiff_t strides[PS_MAX_RANK], size;
    PS_TRY(ps_count_elements(dst->shape, dst->ndim, sizeof(float), &size));
    void *data = ps_alloc_or_fail((size_t)size * sizeof(float));
    if (!data) return PS_MEMORY_ERROR;
    const ps_tensor values = ps_row_major_like(dst, PS_TYPE(FLOAT32), data, strides);
    ps_status status = ps_dequantize(&values, decoder, slices, PS_PLAIN_CAST);
    if (!status) status = ps_convert(dst, &values, cast, NULL);
    ps_free(data);
    return status;
}

static bool lies_within(const ps_tensor *dst, const ps_decoder *decoder, const ps_slices *slices) {
    if (dst->ndim != decoder->ndim) return false;
    for (int a = 0; a < dst->ndim; a++) {
        const ptrdiff_t length = decoder->shape[a];
        if (!slices && dst->shape[a] != length) return false;
        if (!slices || !dst->size) continue;
        const ptrdiff_t first = slices->start[a];
        ptrdiff_t last;
        if (!slices->step[a] || ps_multiply_overflows(dst->shape[a] - 1, slices->step[a], &last) ||
            ps_add_overflows(first, last, &last) || PS_MIN(first, last) < 0 ||
            PS_MAX(first, last) >= length)
            return false;
    }
    return true;
}

ps_status ps_dequantize(const ps_tensor *dst, const ps_decoder *decoder, const ps_slices *slices,
                        const ps_cast *cast) {
    if (!lies_within(dst, decoder, slices))
        return ps_fail(PS_VALUE_ERROR, "a part of shape %s does not lie within the shape %s",
                       ps_tuple_label(dst->shape, dst->ndim).text,
                       ps_tuple_label(decoder->shape, decoder->ndim).text);
    if (!dst->size) return PS_OK;
    for (size_t i = 0; i < PS_COUNT(decoder->stored); i++)
        if (decoder->stored[i] && ps_may_overlap(dst, decoder->stored[i]))
            return decode_through_copy(dst, decoder, slices, cast);
    job *j = ps_alloc_or_fail(sizeof *j); /* too large for a small stack */
    if (!j) return PS_MEMORY_ERROR;
    j->decoder = decoder;
    j->dst = *dst;
    j->cast = cast;
    const ps_status status = check_and_run(j, slices);
    ps_free(j);
    return status;
}
