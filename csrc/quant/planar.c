/* A tile opens a window on each plane. For each row, the scales and offsets are widened, the codes
 * are unpacked, and one kernel puts them together. */
#include "quant/planar.h"

#include "cast/route.h"

enum { CODES, SCALES, OFFSETS, OUTER, N_PLANES };

enum {
    TILE_ELEMENTS = 1 << 16,
    STAGE_BYTES = 128 << 10, /* for codes that have to be transposed */
    GATHERED_COLUMNS = 2048, /* with a scale for each, more would not stay in the L1 cache */
    FEW_GROUPS = 256,
    SHORT_ROW = 256, /* elements; with fewer, calling the kernels costs more than running them */
};

typedef struct {
    ps_plane plane;
    ptrdiff_t strides[PS_MAX_RANK]; /* along the source's axes; 0 where one entry serves all */
    ps_route widen;                 /* from a row's entries to what the kernel takes */
    float table[256];
    size_t stage, unpacked, widened, gathered; /* places in the scratch */
} plane_reader;

typedef struct {
    ps_source base;
    ps_planar planar;
    ptrdiff_t block[PS_MAX_RANK];
    /* Scales in a row, if a tile takes them all: with groups, or where they repeat along it. */
    size_t period;
    plane_reader planes[N_PLANES];
    ps_dequantizing how;
    bool wide;      /* whether scales and offsets are float64 */
    size_t indices; /* a place in the scratch */
} planar_source;

/* At the start of the scratch. */
typedef struct {
    ps_window windows[N_PLANES];
    size_t widened_row; /* of the scales that are ready, or SIZE_MAX */
    const char *scales, *offsets;
} open_tile_state;

static ptrdiff_t blocks_in(ptrdiff_t length, ptrdiff_t block) {
    return length ? (length - 1) / block + 1 : 0;
}

static bool is_present(const planar_source *s, int plane) { return s->planes[plane].plane.stored; }

/* ---- Reading ---- */

static void open_plane(const planar_source *s, int plane, const ps_tile *tile, size_t first_column,
                       size_t n_columns, char *scratch) {
    const plane_reader *r = &s->planes[plane];
    const int last = s->base.rank - 1, row_axis = s->base.row_axis;
    const char *matrix = r->plane.stored->data;
    ptrdiff_t strides[2] = {0, r->strides[last]};
    size_t first[2] = {0, first_column}, count[2] = {1, n_columns};
    for (int a = 0; a < last; a++) {
        const size_t block = plane == CODES ? 1 : (size_t)s->block[a],
                     at = (size_t)tile->position[a];
        if (a == row_axis) {
            strides[0] = r->strides[a], first[0] = at / block;
            count[0] = (at + tile->n_rows - 1) / block + 1 - first[0];
        } else {
            matrix += (ptrdiff_t)(at / block) * r->strides[a];
        }
    }
    ((open_tile_state *)scratch)->windows[plane] =
        ps_open_window(&r->plane, matrix, strides, first, count, scratch + r->stage);
}

/* As bytes where there are few enough groups, and otherwise as they are. */
static void read_groups(const planar_source *s, size_t column, size_t n, char *restrict indices) {
    typedef uint32_t stored_index PS_LOOSE;
    const stored_index *groups = (const stored_index *)s->planar.groups->data + column;
    const uint32_t last = (uint32_t)s->period - 1;
    if (s->period <= FEW_GROUPS)
        for (size_t i = 0; i < n; i++) ((uint8_t *)indices)[i] = (uint8_t)PS_MIN(groups[i], last);
    else
        for (size_t i = 0; i < n; i++) ((uint32_t *)indices)[i] = PS_MIN(groups[i], last);
}

static void gather(const planar_source *s, float *dst, const float *entries, const char *indices,
                   size_t n) {
    if (s->period <= FEW_GROUPS)
        ps_active.decode.gather(dst, entries, s->period, (const uint8_t *)indices, n);
    else
        for (size_t i = 0; i < n; i++) dst[i] = entries[((const uint32_t *)indices)[i]];
}

static void open_tile(const ps_source *source, const ps_tile *tile, char *scratch) {
    const planar_source *s = (const planar_source *)source;
    const size_t column = (size_t)tile->position[source->rank - 1];
    const size_t block = (size_t)s->block[source->rank - 1];
    const size_t first = s->period ? 0 : column / block;
    const size_t last = s->period ? s->period - 1 : (column + tile->n_columns - 1) / block;
    ((open_tile_state *)scratch)->widened_row = SIZE_MAX;
    open_plane(s, CODES, tile, column, tile->n_columns, scratch);
    open_plane(s, SCALES, tile, first, last + 1 - first, scratch);
    if (is_present(s, OFFSETS)) open_plane(s, OFFSETS, tile, first, last + 1 - first, scratch);
    if (is_present(s, OUTER)) {
        const size_t outer = (size_t)s->planar.outer_block;
        open_plane(s, OUTER, tile, first / outer, last / outer + 1 - first / outer, scratch);
    }
    if (s->planar.groups) read_groups(s, column, tile->n_columns, scratch + s->indices);
}

/* A row of a plane's window, widened into the scratch. */
static char *widen_row(const planar_source *s, int plane, size_t row, char *scratch) {
    const plane_reader *r = &s->planes[plane];
    const ps_window *w = &((open_tile_state *)scratch)->windows[plane];
    const void *entries = ps_plane_row(&r->plane, w, row, (uint8_t *)scratch + r->unpacked);
    char *widened = scratch + r->widened;
    if (r->plane.table)
        ps_active.lookup[2](widened, entries, w->n_columns, &(ps_params){.table = r->table}, NULL);
    else
        ps_route_run(&r->widen, widened, entries, w->n_columns, 0);
    return widened;
}

static void apply_outer_scales(const planar_source *s, float *scales, size_t row, char *scratch) {
    const ps_window *w = &((open_tile_state *)scratch)->windows[SCALES];
    const float *outer = (const float *)widen_row(s, OUTER, row, scratch);
    const size_t repeat = (size_t)s->planar.outer_block;
    const float bias = s->planar.outer_bias;
    for (size_t done = 0, n; done < w->n_columns; done += n) {
        const float factor = *outer++;
        float *x = scales + done;
        n = PS_MIN(w->n_columns - done, repeat - (w->first_column + done) % repeat);
        if (s->planar.outer_divides)
            for (size_t i = 0; i < n; i++) x[i] /= factor;
        else
            for (size_t i = 0; i < n; i++) x[i] = x[i] * factor + bias;
    }
}

/* The scales or offsets for a row of the tile, starting with its first column's. */
static const char *entries_for_row(const planar_source *s, int plane, const ps_tile *tile,
                                   size_t row, char *scratch) {
    char *entries = widen_row(s, plane, row, scratch);
    if (plane == SCALES && is_present(s, OUTER))
        apply_outer_scales(s, (float *)entries, row, scratch);
    if (s->planar.groups) {
        char *gathered = scratch + s->planes[plane].gathered;
        gather(s, (float *)gathered, (const float *)entries, scratch + s->indices, tile->n_columns);
        return gathered;
    }
    if (!s->period) return entries;
    const size_t size = s->wide ? sizeof(double) : sizeof(float);
    const size_t block = (size_t)s->block[s->base.rank - 1];
    const size_t start = (size_t)tile->position[s->base.rank - 1] % (s->period * block);
    const size_t needed = (start + tile->n_columns - 1) / block + 1;
    for (size_t have = s->period; have < needed; have *= 2)
        memcpy(entries + have * size, entries, PS_MIN(have, needed - have) * size);
    return entries + start / block * size;
}

static void read_row(const ps_source *source, const ps_tile *tile, size_t row, void *dst,
                     ps_writing writing, char *scratch) {
    const planar_source *s = (const planar_source *)source;
    open_tile_state *state = (open_tile_state *)scratch;
    size_t scale_row = 0;
    if (source->row_axis >= 0) {
        row += (size_t)tile->position[source->row_axis];
        scale_row = row / (size_t)s->block[source->row_axis];
    }
    if (scale_row != state->widened_row) {
        state->scales = entries_for_row(s, SCALES, tile, scale_row, scratch);
        if (!is_present(s, OFFSETS))
            state->offsets = state->scales; /* which are not read */
        else if (state->widened_row == SIZE_MAX || s->planar.offsets.stored->size > 1 ||
                 s->planar.offsets.packing)
            state->offsets = entries_for_row(s, OFFSETS, tile, scale_row, scratch);
        state->widened_row = scale_row;
    }

    const plane_reader *r = &s->planes[CODES];
    const char *codes =
        ps_route_is_copy(&r->widen)
            ? ps_plane_row(&r->plane, &state->windows[CODES], row, (uint8_t *)scratch + r->unpacked)
            : widen_row(s, CODES, row, scratch);
    const size_t column = (size_t)tile->position[source->rank - 1];
    const size_t repeat = (size_t)s->block[source->rank - 1];
    /* The second run, if there is one, starts with the second scale. */
    for (size_t done = 0, j = 0, n; done < tile->n_columns; done += n, j++) {
        char *out = (char *)dst + done * ps_written_size(writing);
        const char *in = codes + (done << r->widen.to->log2_size);
        n = ps_aligned_run(column + done, tile->n_columns - done, repeat);
        if (s->wide)
            ps_active.decode.scale_wide[r->widen.to == PS_TYPE(FLOAT64)](
                out, in, (const double *)state->scales + j, (const double *)state->offsets + j, n,
                repeat, s->planar.precision);
        else
            ps_active.decode.scale(out, writing, in, (const float *)state->scales + j,
                                   (const float *)state->offsets + j, n, repeat, &s->how);
    }
}

/* ---- Checking ---- */

static ps_status check_groups(const ps_planar *p, int rank, const ptrdiff_t *size) {
    const ps_tensor *groups = p->groups, *scales = p->scales.stored;
    if (rank && groups->dtype == PS_TYPE(INT32) && ps_is_row_major(groups) &&
        groups->size == size[rank - 1] && scales->ndim == rank && !p->scales.packing &&
        scales->shape[rank - 1] <= INT32_MAX && (scales->shape[rank - 1] || !groups->size))
        return PS_OK;
    return ps_fail(PS_VALUE_ERROR, "groups must be an int32 for each column, and have scales");
}

static PS_NOINLINE ps_status check_planes(const ps_planar *p, int rank, const ptrdiff_t *size) {
    if (!p->codes.stored || !p->scales.stored || p->formula > PS_TIMES_FACTOR ||
        p->precision > PS_DOUBLE_PRODUCT || !p->offsets.stored != (p->formula == PS_TIMES_SCALE) ||
        p->offsets.table || (p->codes.table && (!p->codes.packing || p->codes.bits > 4)) ||
        (p->outer_scales.stored && p->outer_block < 1))
        return ps_fail(PS_VALUE_ERROR, "the planes do not make a scheme");
    PS_TRY(ps_check_plane(&p->codes, "codes", rank, size));
    ptrdiff_t entries[PS_MAX_RANK];
    for (int a = 0; a < rank; a++) {
        if (p->block[a] < 1) return ps_fail(PS_VALUE_ERROR, "a block must be at least 1 long");
        entries[a] = blocks_in(size[a], p->block[a]);
    }
    if (p->groups) {
        PS_TRY(check_groups(p, rank, size));
        entries[rank - 1] = p->scales.stored->shape[rank - 1];
    }
    PS_TRY(ps_check_plane(&p->scales, "scales", rank, entries));
    if (p->offsets.stored) PS_TRY(ps_check_plane(&p->offsets, "offsets", rank, entries));
    if (!p->outer_scales.stored) return PS_OK;
    if (rank) entries[rank - 1] = blocks_in(entries[rank - 1], p->outer_block);
    return ps_check_plane(&p->outer_scales, "outer scales", rank, entries);
}

/* ---- Planning ---- */

static void take_axes(planar_source *s, int rank, const ptrdiff_t *size) {
    s->base.rank = PS_MAX(rank, 1);
    for (int a = 0; a < s->base.rank; a++) {
        s->base.size[a] = rank ? size[a] : 1;
        s->block[a] = rank ? PS_MIN(s->planar.block[a], PS_MAX(size[a], 1)) : 1;
        for (int p = 0; p < N_PLANES; p++) {
            const ps_tensor *t = s->planes[p].plane.stored;
            s->planes[p].strides[a] = t && rank && t->shape[a] > 1 ? t->strides[a] : 0;
        }
    }
    s->period = 0;
    if (s->planar.groups)
        s->period = (size_t)s->planar.scales.stored->shape[rank - 1], s->block[rank - 1] = 1;
}

/* Makes axis `a` stand for itself and the one before it, if the planes allow that. */
static bool merge_into(planar_source *s, int a) {
    const int outer = a - 1;
    const bool is_last = a == s->base.rank - 1;
    const ptrdiff_t length = s->base.size[a], block = s->block[a],
                    n_blocks = blocks_in(length, block);
    const ptrdiff_t outer_length = s->base.size[outer], outer_block = s->block[outer];
    ptrdiff_t *codes = s->planes[CODES].strides;
    ptrdiff_t *scales = s->planes[SCALES].strides, *offsets = s->planes[OFFSETS].strides;
    if (outer_length == 1) return true;
    if (length > 1 && codes[outer] != codes[a] * length) return false;
    if (n_blocks == 1) {
        s->block[a] = outer_block * length, scales[a] = scales[outer], offsets[a] = offsets[outer];
        if (length == 1) codes[a] = codes[outer];
    } else if (length % block) {
        return false;
    } else if (is_last && outer_block == outer_length && (s->period || length < SHORT_ROW)) {
        if (!s->period) s->period = (size_t)n_blocks;
    } else if ((is_last && s->period) || outer_block > 1 || scales[outer] != scales[a] * n_blocks ||
               offsets[outer] != offsets[a] * n_blocks) {
        return false;
    }
    s->base.size[a] *= outer_length;
    return true;
}

/* Longer rows are faster. Only arrays that users give can have short ones. */
static void merge_axes(planar_source *s) {
    for (int p = 0; p < N_PLANES; p++)
        if (s->planes[p].plane.packing) return;
    if (s->planar.groups || is_present(s, OUTER)) return;
    for (int a = s->base.rank - 1; a > 0; a--) {
        if (!merge_into(s, a)) continue;
        for (int b = a; b < s->base.rank; b++) {
            s->base.size[b - 1] = s->base.size[b], s->block[b - 1] = s->block[b];
            for (int p = 0; p < N_PLANES; p++)
                s->planes[p].strides[b - 1] = s->planes[p].strides[b];
        }
        s->base.rank--;
    }
}

static bool needs_stage(const planar_source *s, int plane) {
    const plane_reader *r = &s->planes[plane];
    return r->strides[s->base.rank - 1] != r->plane.stored->dtype->itemsize;
}

static void choose_tile(planar_source *s) {
    ps_source *base = &s->base;
    const size_t length = (size_t)PS_MAX(base->size[base->rank - 1], 1);
    const bool transposes = needs_stage(s, CODES) && base->rank > 1;
    bool any_packed = false;
    for (int p = 0; p < N_PLANES; p++) any_packed |= s->planes[p].plane.packing != PS_NOT_PACKED;
    base->row_axis = base->rank - 2;
    for (int a = 0; transposes && !any_packed && a < base->rank - 1; a++)
        if (s->planes[CODES].strides[a] == s->planar.codes.stored->dtype->itemsize)
            base->row_axis = a;
    base->tile_columns = PS_MIN(length, s->planar.groups ? GATHERED_COLUMNS : PS_MAX_TILE_COLUMNS);
    base->tile_rows = TILE_ELEMENTS / PS_MAX(base->tile_columns, SHORT_ROW);
    if (transposes) {
        /* Such a tile takes at least a cache line from each stored row. */
        const ps_plane *codes = &s->planar.codes;
        const size_t word_bits = 8 * (size_t)codes->stored->dtype->itemsize;
        const size_t bits = codes->packing ? (size_t)codes->bits : word_bits;
        base->tile_rows = PS_MAX(512 / (ps_runs_down_columns(codes) ? bits : word_bits), 64);
        base->tile_columns =
            PS_MIN(base->tile_columns, (8 * STAGE_BYTES / bits / base->tile_rows) & ~63u);
    }
    const size_t n_rows = base->row_axis < 0 ? 1 : (size_t)base->size[base->row_axis];
    base->tile_rows = PS_MAX(PS_MIN(base->tile_rows, n_rows), 1);
}

/* The dtype of what ps_plane_row gives. Fields of fewer than 8 bits pass for either kind of byte.
 */
static const ps_dtype *entry_type(const ps_plane *p) {
    return !p->packing ? p->stored->dtype : p->bits < 8 ? PS_TYPE(INT8) : PS_TYPE(UINT8);
}

static bool needs_float64(const ps_planar *p) {
    if (p->formula != PS_MINUS_ZERO || p->groups || p->outer_scales.stored || p->codes.table ||
        p->scales.table)
        return false;
    const bool rounds_scale = p->precision == PS_SINGLE_PRODUCT || p->precision == PS_SINGLE_PARTS;
    return entry_type(&p->codes)->bits > 16 ||
           !(rounds_scale || ps_holds(PS_TYPE(FLOAT32), entry_type(&p->scales)));
}

/* Sets how the kernel reads a code, and the route, mostly a copy, that brings it into that form. */
static ps_status route_codes(planar_source *s) {
    plane_reader *r = &s->planes[CODES];
    const ps_dtype *from = entry_type(&r->plane), *to = from;
    const bool swapped = r->plane.stored->swapped && from->itemsize > 1;
    s->how = (ps_dequantizing){.formula = s->planar.formula};
    if (r->plane.table) {
        s->how.kind = PS_NIBBLE_CODES, s->how.table = r->table;
    } else if (!s->wide && ps_is_small_float(from) && ps_sign_bit(from)) {
        PS_TRY(ps_route_init_widening(&r->widen, PS_TYPE(FLOAT32), from, false));
        s->how.kind = PS_SMALL_FLOAT_CODES;
        s->how.table = r->widen.params.table, s->how.decoding = r->widen.params.decode;
    } else if (!s->wide && ps_is_integer(from) && from->bits <= 8) {
        to = from == PS_TYPE(UINT8) ? from : PS_TYPE(INT8);
        s->how.kind = to == PS_TYPE(INT8) ? PS_SIGNED_CODES : PS_UNSIGNED_CODES;
    } else {
        s->how.kind = PS_FLOAT32_CODES;
        to = s->wide && from->bits > 16 ? PS_TYPE(FLOAT64) : PS_TYPE(FLOAT32);
        return ps_route_init_widening(&r->widen, to, from, swapped);
    }
    if (to != from) return ps_route_init(&r->widen, to, false, from, false, PS_PLAIN_CAST);
    r->widen = (ps_route){.from = from, .to = to};
    return PS_OK;
}

static size_t reserve(ps_source *base, size_t n_bytes) {
    const size_t place = base->scratch_bytes;
    base->scratch_bytes += (n_bytes + 63) / 64 * 64;
    return place;
}

static ps_status prepare_plane(planar_source *s, int plane) {
    ps_source *base = &s->base;
    plane_reader *r = &s->planes[plane];
    const ps_tensor *stored = r->plane.stored, *table = r->plane.table;
    if (table) {
        memset(r->table, 0, 16 * sizeof(float));
        memcpy(r->table, table->data, (size_t)table->size * sizeof(float));
    }
    if (plane == CODES) {
        PS_TRY(route_codes(s));
    } else {
        const ps_dtype *hub = s->wide ? PS_TYPE(FLOAT64) : PS_TYPE(FLOAT32);
        PS_TRY(ps_route_init_widening(&r->widen, hub, entry_type(&r->plane), stored->swapped));
    }
    size_t n_rows = base->tile_rows, n = base->tile_columns;
    if (plane != CODES) {
        n = n / (size_t)s->block[base->rank - 1] + 2 + s->period;
        if (base->row_axis >= 0) n_rows = n_rows / (size_t)s->block[base->row_axis] + 2;
    }
    r->stage = reserve(base, needs_stage(s, plane) ? ps_window_bytes(&r->plane, n_rows, n) : 0);
    r->unpacked = reserve(base, r->plane.packing ? n + 8 : 0);
    r->widened = reserve(base, (n + 16) << r->widen.to->log2_size);
    r->gathered = reserve(base, s->planar.groups && plane != CODES ? n * sizeof(float) : 0);
    return PS_OK;
}

static bool is_one_zero(const ps_plane *p) {
    const ps_tensor *t = p->stored;
    if (p->packing || t->size != 1 || t->swapped) return false;
    const ps_real value = ps_read_number(t->dtype, t->data).real;
    return value.category == PS_ZERO && !value.negative;
}

static ps_status prepare(planar_source *s, const ps_planar *given, int rank,
                         const ptrdiff_t *size) {
    ps_planar *p = &s->planar;
    *p = *given, s->wide = needs_float64(p);
    if (!s->wide && p->formula == PS_MINUS_ZERO && is_one_zero(&p->offsets))
        p->formula = PS_TIMES_SCALE, p->offsets.stored = NULL;
    const ps_plane *planes[N_PLANES] = {&p->codes, &p->scales, &p->offsets, &p->outer_scales};
    s->base = (ps_source){p->ndim, p->shape, .writes_bfloat16 = !s->wide, .open = open_tile,
                          .read = read_row};
    for (int i = 0; i < N_PLANES; i++) {
        s->planes[i].plane = planes[i]->stored ? *planes[i] : (ps_plane){0};
        s->base.stored[i] = planes[i]->stored;
    }
    s->base.stored[N_PLANES] = p->groups;
    take_axes(s, rank, size);
    merge_axes(s);
    choose_tile(s);
    reserve(&s->base, sizeof(open_tile_state));
    s->indices = reserve(&s->base, p->groups ? s->base.tile_columns * sizeof(uint32_t) : 0);
    for (int i = 0; i < N_PLANES; i++)
        if (is_present(s, i)) PS_TRY(prepare_plane(s, i));
    return PS_OK;
}

ps_status ps_planar_source(const ps_planar *p, ps_source **source) {
    ptrdiff_t n_elements;
    PS_TRY(ps_count_elements(p->shape, p->ndim, 1, &n_elements));
    const int rank = p->flat ? 1 : p->ndim;
    const ptrdiff_t *size = p->flat ? &n_elements : p->shape;
    PS_TRY(check_planes(p, rank, size));
    planar_source *s = ps_alloc_or_fail(sizeof *s);
    if (!s) return PS_MEMORY_ERROR;
    const ps_status status = prepare(s, p, rank, size);
    if (status)
        ps_free(s);
    else
        *source = &s->base;
    return status;
}
