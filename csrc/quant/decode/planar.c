/* Checks the planes, merges their axes, and chooses the tile and the places in the scratch. */
#include "quant/decode/planar.h"

#include "layout/pack.h"
#include "quant/decode/planar_read.h"

enum {
    TILE_ELEMENTS = 1 << 16,
    STAGE_BYTES = 128 << 10, /* for codes that have to be transposed */
    CYCLE = 512,             /* columns for which repeating scales are written out */
    MIN_ROW_IN_PLACE = 128,  /* shorter ones that only strides keep apart are joined in a buffer */
    SHORT_BLOCK = 32,        /* a shorter one may fill no whole vectors */
    SHORT_ROW = 256, /* elements; with fewer, calling the kernels costs more than running them */
    LONG_ROW = 1024, /* with more, the calls hardly count */
};

static ptrdiff_t blocks_in(ptrdiff_t length, ptrdiff_t block) {
    return length ? (length - 1) / block + 1 : 0;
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
        p->precision > PS_DOUBLE_PRODUCT || !p->offsets.stored == ps_has_offsets(p->formula) ||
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

static void take_axes(planar_decoder *s, int rank, const ptrdiff_t *size) {
    s->base.rank = PS_MAX(rank, 1);
    for (int a = 0; a < s->base.rank; a++) {
        s->base.size[a] = rank ? size[a] : 1;
        s->block[a] = rank ? PS_MIN(s->planar.block[a], PS_MAX(size[a], 1)) : 1;
        for (int p = 0; p < N_PLANES; p++) {
            const ps_tensor *t = s->planes[p].plane.stored;
            s->planes[p].strides[a] = t && rank && t->shape[a] > 1 ? t->strides[a] : 0;
        }
    }
    if (s->copies_codes)
        ps_row_major_strides(size, rank, s->planar.codes.stored->dtype->itemsize,
                             s->planes[CODES].strides);
    s->period = 0;
    s->spread = 1;
    s->cycle = SIZE_MAX;
    if (s->planar.groups) {
        s->period = (size_t)s->planar.scales.stored->shape[rank - 1];
        s->block[rank - 1] = 1;
    }
}

/* Whether the codes of axis `a` run on along the axis before it. Packed rows must be whole words.
 */
static bool codes_run_on(const planar_decoder *s, int a) {
    const ps_plane *p = &s->planar.codes;
    const ptrdiff_t *strides = s->planes[CODES].strides, length = s->base.size[a];
    if (!p->packing || a < s->base.rank - 1)
        return length == 1 || strides[a - 1] == strides[a] * length;
    const size_t n_bytes = ps_packed_bytes((size_t)length, p->bits);
    const size_t word = (size_t)p->stored->dtype->itemsize;
    return length % 8 == 0 && n_bytes % word == 0 &&
           strides[a - 1] == strides[a] * (ptrdiff_t)(n_bytes / word);
}

/* Makes axis `a` stand for itself and the one before it, if the planes allow that. */
static bool merge_into(planar_decoder *s, int a) {
    const int outer = a - 1;
    const bool is_last = a == s->base.rank - 1;
    const ptrdiff_t length = s->base.size[a], block = s->block[a],
                    n_blocks = blocks_in(length, block);
    const ptrdiff_t outer_length = s->base.size[outer], outer_block = s->block[outer];
    ptrdiff_t *codes = s->planes[CODES].strides;
    ptrdiff_t *scales = s->planes[SCALES].strides, *offsets = s->planes[OFFSETS].strides;
    if (outer_length == 1) return true;
    if (!codes_run_on(s, a)) return false;
    if (n_blocks == 1) {
        s->block[a] = outer_block * length;
        scales[a] = scales[outer];
        offsets[a] = offsets[outer];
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

static bool any_packed(const planar_decoder *s) {
    for (int p = 0; p < N_PLANES; p++)
        if (s->planes[p].plane.packing) return true;
    return false;
}

static void merge_axes(planar_decoder *s) {
    for (int a = s->base.rank - 1; a > 0; a--) {
        if (!merge_into(s, a)) continue;
        for (int b = a; b < s->base.rank; b++) {
            s->base.size[b - 1] = s->base.size[b];
            s->block[b - 1] = s->block[b];
            for (int p = 0; p < N_PLANES; p++)
                s->planes[p].strides[b - 1] = s->planes[p].strides[b];
        }
        s->base.rank--;
    }
    ptrdiff_t *block = &s->block[s->base.rank - 1];
    if (s->period && *block < SHORT_BLOCK) {
        s->spread = (size_t)*block;
        *block = 1;
    }
    if (s->period && *block == 1)
        s->cycle =
            s->period * s->spread * (size_t)blocks_in(CYCLE, (ptrdiff_t)(s->period * s->spread));
}

/* Packed codes and a global scale allow it too, but with them it pays only for short rows. */
static bool should_merge(const planar_decoder *s) {
    const ps_planar *p = &s->planar;
    if (p->groups || ps_runs_down_columns(&p->codes)) return false;
    for (int plane = SCALES; plane < N_PLANES; plane++)
        if (s->planes[plane].plane.packing) return false;
    if (is_present(s, OUTER) && p->outer_scales.stored->size != 1) return false;
    return (!p->codes.packing && !is_present(s, OUTER)) ||
           s->base.size[s->base.rank - 1] < LONG_ROW;
}

/* Longer rows are faster. */
static void plan_axes(planar_decoder *s, int rank, const ptrdiff_t *size) {
    s->copies_codes = false;
    take_axes(s, rank, size);
    if (!should_merge(s)) return;
    s->planar.outer_block = PTRDIFF_MAX; /* there is at most one outer scale */
    merge_axes(s);

    const ps_tensor *codes = s->planar.codes.stored;
    if (any_packed(s) || s->base.rank == 1 || s->base.size[s->base.rank - 1] >= MIN_ROW_IN_PLACE ||
        ps_is_row_major(codes) || memcmp(codes->shape, size, (size_t)rank * sizeof *size))
        return;
    s->copies_codes = true;
    take_axes(s, rank, size);
    merge_axes(s);
}

static bool needs_stage(const planar_decoder *s, int plane) {
    const plane_reader *r = &s->planes[plane];
    if (plane == CODES && s->copies_codes) return true;
    return r->strides[s->base.rank - 1] != r->plane.stored->dtype->itemsize;
}

static void choose_tile(planar_decoder *s) {
    ps_decoder *base = &s->base;
    const size_t length = (size_t)PS_MAX(base->size[base->rank - 1], 1);
    const bool transposes = needs_stage(s, CODES) && !s->copies_codes && base->rank > 1;
    base->row_axis = base->rank - 2;
    for (int a = 0; transposes && !any_packed(s) && a < base->rank - 1; a++)
        if (s->planes[CODES].strides[a] == s->planar.codes.stored->dtype->itemsize)
            base->row_axis = a;
    base->tile_columns = PS_MIN(length, PS_MAX_TILE_COLUMNS);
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
static ps_status route_codes(planar_decoder *s) {
    plane_reader *r = &s->planes[CODES];
    const ps_dtype *from = entry_type(&r->plane), *to = from;
    const bool swapped = r->plane.stored->swapped && from->itemsize > 1;
    s->how = (ps_dequantizing){.formula = s->planar.formula};
    if (r->plane.table) {
        s->how.kind = PS_NIBBLE_CODES;
        s->how.table = r->table;
    } else if (!s->wide && ps_decodes_as_f16(from, PS_TYPE(FLOAT32))) {
        PS_TRY(ps_route_init_widening(&r->widen, PS_TYPE(FLOAT32), from, false));
        s->how.kind = PS_SMALL_FLOAT_CODES;
        s->how.table = r->widen.params.table;
        s->how.decoding = r->widen.params.decode;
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

static size_t reserve(ps_decoder *base, size_t n_bytes) {
    const size_t place = base->scratch_bytes;
    base->scratch_bytes += ps_whole_lines(n_bytes);
    return place;
}

static ps_status prepare_plane(planar_decoder *s, int plane) {
    ps_decoder *base = &s->base;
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
        n = n / (size_t)s->block[base->rank - 1] + 2 + s->period * s->spread;
        if (base->row_axis >= 0) n_rows = n_rows / (size_t)s->block[base->row_axis] + 2;
    }
    r->stage = reserve(base, needs_stage(s, plane) ? ps_window_bytes(&r->plane, n_rows, n) : 0);
    r->unpacked = reserve(base, r->plane.packing ? n + 8 : 0);
    r->widened = reserve(base, n << r->widen.to->log2_size);
    r->band_pitch = base->scratch_bytes - r->unpacked;
    reserve(base, (base->band_rows - 1) * r->band_pitch);
    if (s->planar.groups && plane != CODES)
        r->by_group = reserve(base, s->period * PS_BAND_ROWS * sizeof(float));
    return PS_OK;
}

static bool is_one_zero(const ps_plane *p) {
    const ps_tensor *t = p->stored;
    if (p->packing || t->size != 1 || t->swapped) return false;
    const ps_real value = ps_read_number(t->dtype, t->data).real;
    return value.category == PS_ZERO && !value.negative;
}

static ps_status prepare(planar_decoder *s, const ps_planar *given, int rank,
                         const ptrdiff_t *size) {
    ps_planar *p = &s->planar;
    *p = *given;
    s->wide = needs_float64(p);
    if (!s->wide && p->formula == PS_MINUS_ZERO && is_one_zero(&p->offsets)) {
        p->formula = PS_TIMES_SCALE;
        p->offsets.stored = NULL;
    }
    const ps_plane *planes[N_PLANES] = {&p->codes, &p->scales, &p->offsets, &p->outer_scales};
    s->base = (ps_decoder){p->ndim,
                           p->shape,
                           .band_rows = p->groups ? PS_BAND_ROWS : 1,
                           .writes_16_bits = !s->wide,
                           .open = ps_planar_open,
                           .read = p->groups ? ps_planar_read_band : ps_planar_read};
    for (int i = 0; i < N_PLANES; i++) {
        s->planes[i].plane = planes[i]->stored ? *planes[i] : (ps_plane){0};
        s->base.stored[i] = planes[i]->stored;
    }
    s->base.stored[N_PLANES] = p->groups;
    plan_axes(s, rank, size);
    choose_tile(s);
    reserve(&s->base, sizeof(open_tile_state));
    s->groups = reserve(&s->base, p->groups ? s->base.tile_columns * sizeof(uint32_t) : 0);
    for (int i = 0; i < N_PLANES; i++)
        if (is_present(s, i)) PS_TRY(prepare_plane(s, i));
    return PS_OK;
}

ps_status ps_planar_decoder(const ps_planar *p, ps_decoder **decoder) {
    ptrdiff_t n_elements;
    PS_TRY(ps_count_elements(p->shape, p->ndim, 1, &n_elements));
    const int rank = p->flat ? 1 : p->ndim;
    const ptrdiff_t *size = p->flat ? &n_elements : p->shape;
    PS_TRY(check_planes(p, rank, size));
    planar_decoder *s = ps_alloc_or_fail(sizeof *s);
    if (!s) return PS_MEMORY_ERROR;
    const ps_status status = prepare(s, p, rank, size);
    if (status)
        ps_free(s);
    else
        *decoder = &s->base;
    return status;
}
