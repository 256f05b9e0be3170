#include "quant/encode/tiles.h"

#include "layout/box.h"

enum {
    MAX_TILE = 1 << 16, /* elements; a tile is read twice, and the L2 cache holds it meanwhile */
    MAX_IN_PLACE = 1 << 19, /* with no stage to hold, long rows were faster, even from L3 */
    MIN_TILE = 8192,
    MIN_ROW = 128,     /* with fewer, calling the kernels costs more than transposing */
    MIN_REPEAT = 16,   /* shorter groups along a row do not fill a vector */
    SIDE = 256,        /* how far a tile first reaches along each axis that is fastest somewhere */
    SHARED_ROWS = 128, /* rows that use a scale, so that preparing it pays off */
    ROWS_AT_ONCE = 32,
    FAR_BYTES = 1024, /* see copy_to_stage */
    TRANSPOSED_BYTES = 16,
};

static ptrdiff_t divide_up(ptrdiff_t a, ptrdiff_t b) { return (a - 1) / b + 1; }

/* ---- Planning ---- */

/* Merges a slower axis into the slowest so far, if their groups stay runs of one length. */
static bool merge_axis(ps_tiling *p, ptrdiff_t size, ptrdiff_t group, ptrdiff_t step,
                       bool in_order) {
    const int a = p->rank - 1;
    if (a < 0 || (size_t)step != (size_t)p->src_step[a] * (size_t)p->size[a]) return false;
    if (group == 1 ? p->size[a] % p->group[a] : p->group[a] != p->size[a]) return false;
    const ptrdiff_t merged = p->group[a] * group;
    if (!in_order && merged > 1 && merged < MIN_REPEAT) return false;
    p->size[a] *= size;
    p->group[a] = merged;
    return true;
}

static void collect_axes(ps_tiling *p, const ptrdiff_t *group, bool in_order) {
    const ps_tensor *src = p->src;
    p->rank = 0;
    p->size[0] = p->group[0] = 1;
    p->src_step[0] = src->dtype->itemsize;
    for (int axis = src->ndim - 1; axis >= 0; axis--) {
        const ptrdiff_t size = src->shape[axis], length = PS_MIN(group[axis], size);
        if (size == 1 || merge_axis(p, size, length, src->strides[axis], in_order)) continue;
        const int a = p->rank++;
        p->size[a] = size;
        p->group[a] = length;
        p->src_step[a] = src->strides[axis];
    }
    p->rank = PS_MAX(p->rank, 1);
    ptrdiff_t n_elements = 1, n_groups = 1;
    for (int a = 0; a < p->rank; a++) {
        p->index_step[a] = n_elements;
        p->scale_step[a] = n_groups;
        n_elements *= p->size[a];
        n_groups *= divide_up(p->size[a], p->group[a]);
    }
    p->n_groups = (size_t)n_groups;
}

/* A broadcast axis counts as the slowest. */
static size_t slowness(const ps_tiling *p, int a) {
    const size_t step = (size_t)p->src_step[a];
    return (p->src_step[a] < 0 ? -step : step) - 1;
}

/* The source's fastest axis among those of at least this length, or else its longest. */
static int fastest_axis(const ps_tiling *p, ptrdiff_t min_size) {
    int best = 0;
    for (int a = 1; a < p->rank; a++)
        if (p->size[best] < min_size ? p->size[a] > p->size[best]
                                     : p->size[a] >= min_size && slowness(p, a) < slowness(p, best))
            best = a;
    return best;
}

/* Whether a tile is first copied, to make its rows contiguous. */
static bool is_staged(const ps_tiling *p) {
    return p->src_step[p->row_axis] != p->src->dtype->itemsize;
}

static ptrdiff_t tile_elements(const ps_tiling *p) {
    ptrdiff_t count = 1;
    for (int a = 0; a < p->rank; a++) count *= p->extent[a];
    return count;
}

/* Lengthens the tile along an axis, toward `wanted`, as far as the cache allows. */
static void grow(ps_tiling *p, int a, ptrdiff_t wanted) {
    const ptrdiff_t most = p->row_axis || is_staged(p) ? MAX_TILE : MAX_IN_PLACE;
    wanted = PS_MIN(wanted, most / (tile_elements(p) / p->extent[a]));
    const ptrdiff_t unit = p->splits_groups ? 1 : p->group[a];
    p->extent[a] = wanted >= p->size[a] ? p->size[a] : PS_MAX(p->extent[a], wanted / unit * unit);
}

static void choose_extents(ps_tiling *p) {
    const int row = p->row_axis;
    ptrdiff_t least = 1;
    for (int a = 0; a < p->rank; a++) {
        const ptrdiff_t side = a == row ? SIDE : a == 0 ? PS_CACHE_LINE : 1; /* codes go along 0 */
        least *= PS_MAX(p->group[a], PS_MIN(p->size[a], side));
    }
    p->splits_groups = least > MAX_TILE;
    for (int a = 0; a < p->rank; a++) p->extent[a] = p->splits_groups ? 1 : p->group[a];

    grow(p, row, row == fastest_axis(p, MIN_ROW) ? SIDE : 4 * SIDE);
    grow(p, 0, SIDE);
    grow(p, fastest_axis(p, 2), SIDE);
    for (int a = 0; a < p->rank && p->group[row] < MIN_REPEAT; a++)
        grow(p, a, PS_MIN(p->group[a], SHARED_ROWS));
    for (int a = 0; a < p->rank; a++)
        if (slowness(p, a) < slowness(p, row)) grow(p, a, MIN_ROW);
    grow(p, row, MIN_TILE);
    for (int a = 0; a < p->rank; a++) grow(p, a, MIN_TILE / (tile_elements(p) / p->extent[a]));
}

ps_status ps_tiling_init(ps_tiling *p, const ps_tensor *src, const ptrdiff_t *group,
                         const ps_dtype *values, bool in_order) {
    PS_ASSERT(src->size > 0);
    p->src = src;
    collect_axes(p, group, in_order);
    p->row_axis = in_order ? 0 : fastest_axis(p, MIN_ROW);
    choose_extents(p);
    p->max_elements = (size_t)tile_elements(p);
    p->n_tiles = p->max_groups = 1;
    for (int a = 0; a < p->rank; a++) {
        const bool aligned = p->extent[a] % p->group[a] == 0 || p->extent[a] == p->size[a];
        PS_ASSERT(aligned || p->splits_groups);
        p->n_tiles *= (size_t)divide_up(p->size[a], p->extent[a]);
        p->max_groups *= (size_t)PS_MIN(divide_up(p->extent[a], p->group[a]) + !aligned,
                                        divide_up(p->size[a], p->group[a]));
    }
    return ps_route_init_widening(&p->widen, values, src->dtype, src->swapped);
}

/* ---- Reading ---- */

static size_t widened_bytes(const ps_tiling *p) {
    return ps_whole_lines((size_t)p->extent[p->row_axis] << p->widen.to->log2_size);
}

/* Whether the source is a row-major matrix whose rows fall a little short of what the transposing
 * kernels take at once. */
static bool has_narrow_rows(const ps_tiling *p) {
    const ptrdiff_t itemsize = p->src->dtype->itemsize, row_bytes = p->size[0] * itemsize;
    return p->rank == 2 && p->row_axis == 1 && p->extent[0] == p->size[0] && itemsize <= 2 &&
           p->src_step[0] == itemsize && p->src_step[1] == row_bytes &&
           row_bytes > TRANSPOSED_BYTES / 2 && row_bytes < TRANSPOSED_BYTES;
}

size_t ps_group_tile_bytes(const ps_tiling *p) {
    size_t stage = is_staged(p) ? p->max_elements << p->src->dtype->log2_size : 0;
    if (has_narrow_rows(p)) stage = (size_t)p->extent[1] * TRANSPOSED_BYTES;
    return ps_whole_lines(sizeof(ps_group_tile)) + widened_bytes(p) + ps_whole_lines(stage);
}

/* Finds a tile's first element, and returns its offset in the source. */
static ptrdiff_t locate(const ps_tiling *p, size_t number, ptrdiff_t *first) {
    ptrdiff_t rest = (ptrdiff_t)number, offset = 0;
    for (int a = 0; a < p->rank; a++) {
        const ptrdiff_t along = divide_up(p->size[a], p->extent[a]);
        first[a] = rest % along * p->extent[a];
        offset += first[a] * p->src_step[a];
        rest /= along;
    }
    return offset;
}

static void add_axis(ps_group_tile *tile, int a) {
    const ps_tiling *p = tile->tiling;
    const ptrdiff_t first = tile->first[a], first_group = first / p->group[a];
    tile->extent[a] = PS_MIN(p->extent[a], p->size[a] - first);
    tile->groups[a] = divide_up(first + tile->extent[a], p->group[a]) - first_group;
    tile->element_step[a] = (ptrdiff_t)tile->n_elements;
    tile->group_step[a] = (ptrdiff_t)tile->n_groups;
    tile->n_elements *= (size_t)tile->extent[a];
    tile->n_groups *= (size_t)tile->groups[a];
    tile->first_index += (size_t)(first * p->index_step[a]);
    tile->first_scale += (size_t)(first_group * p->scale_step[a]);
}

/* Where the source's own rows lie far apart, a few are taken at a time while later ones are on
 * their way, since the processor does not foresee the jumps. */
static void copy_to_stage(const ps_group_tile *tile, char *stage) {
    const ps_tiling *p = tile->tiling;
    const int row = p->row_axis, across = fastest_axis(p, 2), log2_size = p->src->dtype->log2_size;
    const ptrdiff_t length = tile->extent[row], step = p->src_step[row];
    const bool jumps = p->src_step[across] == 1 << log2_size && slowness(p, row) >= FAR_BYTES;
    ptrdiff_t extent[PS_MAX_RANK];
    memcpy(extent, tile->extent, (size_t)p->rank * sizeof *extent);
    for (ptrdiff_t at = 0; at < length; at += extent[row]) {
        if (jumps) extent[row] = PS_MIN(ROWS_AT_ONCE, length - at);
        for (ptrdiff_t r = at + ROWS_AT_ONCE; jumps && r < at + 2 * ROWS_AT_ONCE; r++)
            ps_prefetch_ahead(tile->data, r * step, (size_t)extent[across] << log2_size);
        ps_copy_box(stage + (at << log2_size), tile->data_step, tile->data + at * step, p->src_step,
                    extent, p->rank, log2_size);
    }
}

/* Every row but the last is taken with the start of the next, which lands past the tile. */
static void copy_narrow_rows(const ps_group_tile *tile, char *stage) {
    const ps_tiling *p = tile->tiling;
    const int log2_size = p->src->dtype->log2_size;
    const ptrdiff_t last = tile->extent[1] - 1;
    if (last)
        ps_copy_box(stage, tile->data_step, tile->data, p->src_step,
                    (ptrdiff_t[]){TRANSPOSED_BYTES >> log2_size, last}, 2, log2_size);
    ps_copy_box(stage + (last << log2_size), tile->data_step, tile->data + last * p->src_step[1],
                p->src_step, tile->extent, 1, log2_size);
}

ps_group_tile *ps_open_group_tile(const ps_tiling *p, size_t number, char *memory) {
    ps_group_tile *tile = (ps_group_tile *)memory;
    const ptrdiff_t next = locate(p, number + 1, tile->first);
    const ptrdiff_t offset = locate(p, number, tile->first);
    tile->tiling = p;
    tile->n_elements = tile->n_groups = 1;
    tile->first_index = tile->first_scale = tile->row = tile->at = 0;
    add_axis(tile, p->row_axis);
    for (int a = 0; a < p->rank; a++)
        if (a != p->row_axis) add_axis(tile, a);
    PS_ASSERT(tile->n_elements <= p->max_elements && tile->n_groups <= p->max_groups);

    const int log2_size = p->src->dtype->log2_size;
    tile->widened = memory + ps_whole_lines(sizeof(ps_group_tile));
    tile->widened_row = SIZE_MAX;
    tile->data = p->src->data + offset;
    tile->ahead = is_staged(p) ? 0 : next - offset;
    for (int a = 0; a < p->rank; a++)
        tile->data_step[a] = is_staged(p) ? tile->element_step[a] << log2_size : p->src_step[a];
    if (is_staged(p)) {
        char *stage = tile->widened + widened_bytes(p);
        (has_narrow_rows(p) ? copy_narrow_rows : copy_to_stage)(tile, stage);
        tile->data = stage;
    }
    return tile;
}

static void begin_row(ps_group_tile *tile) {
    const ps_tiling *p = tile->tiling;
    tile->row_data = tile->data;
    tile->row_group = 0;
    tile->row_index = tile->first_index;
    ptrdiff_t rest = (ptrdiff_t)tile->row;
    for (int a = 0; rest; a++) {
        if (a == p->row_axis) continue;
        const ptrdiff_t at = rest % tile->extent[a];
        const ptrdiff_t group = (tile->first[a] % p->group[a] + at) / p->group[a];
        rest /= tile->extent[a];
        tile->row_data += at * tile->data_step[a];
        tile->row_group += (size_t)(group * tile->group_step[a]);
        tile->row_index += (size_t)(at * p->index_step[a]);
    }
    if (ps_route_is_copy(&p->widen) || tile->widened_row == tile->row) return;
    ps_route_run(&p->widen, tile->widened, tile->row_data, (size_t)tile->extent[p->row_axis], 0);
    tile->widened_row = tile->row;
}

bool ps_next_run(ps_group_tile *tile, bool looks_ahead, ps_group_run *s) {
    const ps_tiling *p = tile->tiling;
    const int a = p->row_axis, log2_size = p->src->dtype->log2_size;
    const size_t length = (size_t)tile->extent[a], group = (size_t)p->group[a];
    if (tile->at == length) {
        tile->at = 0;
        tile->row++;
    }
    if (tile->row * length == tile->n_elements) {
        tile->row = 0;
        return false;
    }
    if (!tile->at) begin_row(tile);

    const size_t at = tile->at, position = (size_t)tile->first[a] % group + at;
    const size_t room = PS_MIN(length - at, PS_MAX_RUN), used = position % group;
    const bool whole_groups = !used && room >= group;
    const char *data = tile->row_data + (at << log2_size);
    *s = (ps_group_run){
        .values =
            ps_route_is_copy(&p->widen) ? data : tile->widened + (at << p->widen.to->log2_size),
        .count = whole_groups ? room / group : 1,
        .repeat = whole_groups ? group : PS_MIN(room, group - used),
        .element = tile->row * length + at,
        .group = tile->row_group + position / group,
        .index = tile->row_index + at * (size_t)p->index_step[a],
    };
    tile->at += s->count * s->repeat;
    if (looks_ahead && tile->ahead)
        ps_prefetch_ahead(data, tile->ahead, s->count * s->repeat << log2_size);
    return true;
}
