#include "layout/plan.h"

#include <stdlib.h>

enum {
    MIN_RUN = 64,          /* elements; with fewer, calling the kernels costs more than staging */
    TILE_BYTES = 16 << 10, /* of the wider side, when the tile streams through the L1 cache */
    MAX_SIDE_BYTES = 2048, /* of the wider side; it keeps both stages well under 1 MiB */
    SHORT_AXIS = 16,
    LARGE_BYTES = 4 << 20,
    BAND = 16, /* rows */
};

/* How far a transposing tile reaches along each side's memory. In the caches, long runs and one
 * line across them are fastest. Main memory wants several lines together on both sides. A tile may
 * come out nearly twice as long each way, and so take four times STAGE_BYTES. */
enum { RUN = 256, LONG_RUN = 1024, STAGE_BYTES = 224 << 10 };
enum { MEMORY_SIDE_BYTES = 512 };

static void swap(ptrdiff_t *values, int a, int b) {
    ptrdiff_t kept = values[a];
    values[a] = values[b];
    values[b] = kept;
}

static void place_arrays(ps_plan *p, int most_axes) {
    p->size = p->by_axis;
    p->tile = p->size + most_axes;
    for (int side = 0; side < PS_N_SIDES; side++) p->step[side] = p->tile + (1 + side) * most_axes;
}

/* Lists the axes longer than 1, fastest in row-major order first. */
static void collect_axes(ps_plan *p, const ps_tensor *dst, const ps_tensor *src,
                         const ps_frame *frame) {
    p->rank = 0;
    p->start[PS_SRC] = p->start[PS_DST] = 0;
    p->start[PS_INDEX] = frame ? (ptrdiff_t)frame->origin : 0;
    ptrdiff_t index_step = frame ? 1 : 0;
    for (int axis = src->ndim - 1; axis >= 0; axis--) {
        if (src->shape[axis] > 1) {
            int a = p->rank++;
            p->size[a] = src->shape[axis];
            p->step[PS_SRC][a] = src->strides[axis];
            p->step[PS_DST][a] = dst ? dst->strides[axis] : 0;
            p->step[PS_INDEX][a] = index_step;
        }
        if (frame) index_step *= frame->shape[frame->ndim - src->ndim + axis];
    }
    if (p->rank) return;
    p->rank = 1;
    p->size[0] = p->step[PS_INDEX][0] = 1;
    for (ps_side side = PS_SRC; side <= PS_DST; side++) p->step[side][0] = 1 << p->log2_size[side];
}

static void make_target_ascend(ps_plan *p) {
    for (int a = 0; a < p->rank; a++) {
        if (p->step[PS_DST][a] >= 0) continue;
        for (ps_side side = PS_SRC; side <= PS_DST; side++) {
            p->start[side] += p->step[side][a] * (p->size[a] - 1);
            p->step[side][a] = -p->step[side][a];
        }
    }
}

/* A broadcast axis counts as the slowest. */
static size_t slowness(const ps_plan *p, ps_side side, int a) {
    return (size_t)llabs(p->step[side][a]) - 1;
}

static void order_by(const ps_plan *p, ps_side side, uint8_t *order) {
    for (int a = 0; a < p->rank; a++) {
        int at = a;
        for (; at > 0 && slowness(p, side, order[at - 1]) > slowness(p, side, a); at--)
            order[at] = order[at - 1];
        order[at] = (uint8_t)a;
    }
}

static void sort_axes(ps_plan *p, ps_side side) {
    for (int a = 1; a < p->rank; a++)
        for (int b = a; b > 0 && slowness(p, side, b - 1) > slowness(p, side, b); b--) {
            swap(p->size, b - 1, b);
            for (ps_side s = PS_SRC; s <= PS_INDEX; s++) swap(p->step[s], b - 1, b);
        }
}

static void merge_axes(ps_plan *p) {
    int last = 0;
    for (int a = 1; a < p->rank; a++) {
        bool continues = true;
        for (ps_side s = PS_SRC; s <= PS_INDEX; s++)
            continues &= (size_t)p->step[s][a] == (size_t)p->step[s][last] * (size_t)p->size[last];
        if (continues) {
            p->size[last] *= p->size[a];
            continue;
        }
        p->size[++last] = p->size[a];
        for (ps_side s = PS_SRC; s <= PS_INDEX; s++) p->step[s][last] = p->step[s][a];
    }
    p->rank = last + 1;
}

static ptrdiff_t tile_elements(const ps_plan *p, int n_axes) {
    ptrdiff_t count = 1;
    for (int a = 0; a < n_axes; a++) count *= p->tile[a];
    return count;
}

/* Grows the tile along the axes in `order` until they hold about `wanted` elements, and
 * fewer than twice as many. */
static void grow_along(ps_plan *p, const uint8_t *order, ptrdiff_t wanted) {
    for (int i = 0; i < p->rank && wanted > 1; i++) {
        int a = order ? order[i] : i;
        p->tile[a] = PS_MAX(p->tile[a], p->size[a] < 2 * wanted ? p->size[a] : wanted);
        wanted /= p->tile[a];
    }
}

static void choose_tile(ps_plan *p, ps_side lead) {
    const ps_side cross = lead == PS_SRC ? PS_DST : PS_SRC;
    const int widest = PS_MAX(p->log2_size[PS_SRC], p->log2_size[PS_DST]);
    const uint8_t *order = p->order[cross];
    for (int a = 0; a < p->rank; a++) p->tile[a] = 1;
    p->transposes = order[0] != 0 && p->step[cross][0] != 0;
    ptrdiff_t run = MIN_RUN, cross_bytes = MAX_SIDE_BYTES;
    if (p->transposes && p->beyond_caches) {
        run = PS_MAX(PS_MIN(MEMORY_SIDE_BYTES >> widest, RUN), MIN_RUN);
        cross_bytes = p->short_axes ? MEMORY_SIDE_BYTES / 2 : MEMORY_SIDE_BYTES;
    } else if (p->transposes) {
        const int both = (1 << p->log2_size[PS_SRC]) + (1 << p->log2_size[PS_DST]);
        /* Two threads share a cache line in each row where they meet, which only long rows repay.
         */
        run = PS_MIN(PS_MAX(2 * p->size[order[0]], RUN), LONG_RUN);
        run = PS_MIN(run, STAGE_BYTES / both / (PS_CACHE_LINE >> p->log2_size[cross]));
        cross_bytes = PS_CACHE_LINE;
    }
    grow_along(p, NULL, run);
    if (p->step[cross][0])
        grow_along(p, order, PS_MIN(cross_bytes >> p->log2_size[cross], MAX_SIDE_BYTES >> widest));
    for (int a = 0; a < p->rank; a++) {
        ptrdiff_t others = tile_elements(p, p->rank) / p->tile[a];
        p->tile[a] = PS_MAX(p->tile[a], PS_MIN(p->size[a], (TILE_BYTES >> widest) / others));
    }
}

/* How many of the first axes make one unbroken run of the tile on this side. */
static int contiguous_axes(const ps_plan *p, ps_side side, ptrdiff_t unit) {
    int a = 0;
    while (a < p->rank && p->step[side][a] == unit) unit *= p->size[a++];
    return a;
}

static void choose_runs(ps_plan *p, bool has_target, bool indexed) {
    p->run_axes = 1;
    while (p->run_axes < p->rank && p->tile[p->run_axes - 1] == p->size[p->run_axes - 1])
        p->run_axes++;
    if (indexed) p->run_axes = PS_MIN(p->run_axes, contiguous_axes(p, PS_INDEX, 1));

    bool staged[2] = {false, false};
    const int longest = p->run_axes;
    for (ps_side side = PS_SRC; side <= (has_target ? PS_DST : PS_SRC); side++) {
        int own = contiguous_axes(p, side, 1 << p->log2_size[side]);
        staged[side] = own < longest && tile_elements(p, own) < MIN_RUN;
        if (!staged[side]) p->run_axes = PS_MIN(p->run_axes, own);
    }
    for (ps_side side = PS_SRC; side <= PS_DST; side++) {
        ptrdiff_t n_bytes = 1 << p->log2_size[side];
        for (int a = 0; a < p->rank; a++) {
            if (a == p->run_axes) n_bytes = ps_padded_pitch(n_bytes);
            p->step[PS_SRC_STAGE + side][a] = n_bytes;
            n_bytes *= p->tile[a];
        }
        p->stage_bytes[side] = staged[side] ? (size_t)n_bytes : 0;
    }
}

/* A transposing job follows its wider side, so that the cast streams through that and the narrower
 * elements are the ones to be staged and transposed. But among short axes a transpose gathers from
 * many rows at once, and they must be those of a stage, which do not crowd the cache. */
static ps_side leading_side(ps_plan *p) {
    uint8_t order[PS_MAX_RANK] = {0};
    order_by(p, PS_SRC, order);
    if (order[0] == 0 || !p->step[PS_SRC][0]) return PS_DST;
    p->short_axes = p->size[0] < SHORT_AXIS && p->size[order[0]] < SHORT_AXIS;
    return p->short_axes || p->log2_size[PS_SRC] >= p->log2_size[PS_DST] ? PS_SRC : PS_DST;
}

static void count_tiles(ps_plan *p) {
    p->tile_elements = (size_t)tile_elements(p, p->rank);
    p->n_tiles = 1;
    for (int a = 0; a < p->rank; a++) p->n_tiles *= (size_t)((p->size[a] - 1) / p->tile[a] + 1);
}

void ps_plan_init(ps_plan *p, const ps_tensor *dst, const ps_tensor *src, const ps_frame *frame) {
    p->log2_size[PS_SRC] = src->dtype->log2_size;
    p->log2_size[PS_DST] = dst ? dst->dtype->log2_size : 0;
    p->is_large = src->size >= LARGE_BYTES >> src->dtype->log2_size;
    const ptrdiff_t both = src->dtype->itemsize + (dst ? dst->dtype->itemsize : 0);
    p->beyond_caches = src->size >= PS_BEYOND_CACHES_BYTES / both;
    p->short_axes = false;
    place_arrays(p, PS_MAX(src->ndim, 1));
    collect_axes(p, dst, src, frame);

    ps_side lead = PS_DST;
    if (!frame) {
        make_target_ascend(p);
        sort_axes(p, PS_DST);
        merge_axes(p);
        sort_axes(p, lead = leading_side(p));
    }
    merge_axes(p);
    for (ps_side side = PS_SRC; side <= PS_DST; side++) order_by(p, side, p->order[side]);
    choose_tile(p, lead);
    choose_runs(p, dst != NULL, frame != NULL);
    count_tiles(p);
}

bool ps_plan_whole_rows(ps_plan *p, int n_threads) {
    if (!p->transposes || p->rank != 2 || p->beyond_caches) return false;
    const int along = p->order[PS_DST][0], across = p->order[PS_DST][1];
    if (p->step[PS_DST][along] != 1 << p->log2_size[PS_DST] ||
        p->step[PS_SRC][across] != 1 << p->log2_size[PS_SRC])
        return false;
    /* A few very long rows share few lines, and bands of them would each read the whole source. */
    if (p->size[along] > BAND * p->size[across]) return false;
    const size_t n_bands = (size_t)(p->size[across] - 1) / BAND + 1;
    if (n_bands < PS_MIN(p->n_tiles, 2 * (size_t)n_threads)) return false;
    p->tile[along] = p->size[along];
    p->tile[across] = PS_MIN(BAND, p->size[across]);
    count_tiles(p);
    return true;
}
