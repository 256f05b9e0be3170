#include "layout/walk.h"

#include "layout/box.h"
#include "runtime/pool.h"

typedef struct {
    ps_plan plan;
    char *dst, *src;
    ps_run *run;
    const void *context;
    bool prefetches;
} walk;

/* The processor does not foresee a transpose's jumps from row to row of a large source. */
enum { ROWS_AHEAD = 8, PREFETCH_FROM_BYTES = 4 << 20 };

/* Among short axes, elements move one by one, whatever their size. */
enum { SHORT_AXIS = 16, WORK_ONE_BY_ONE = 16 };

static void prefetch(const char *row, ptrdiff_t offset, size_t n_bytes) {
    const uintptr_t start = (uintptr_t)row + (uintptr_t)offset;
    for (uintptr_t line = start - start % 64; line < start + n_bytes; line += 64)
        PS_PREFETCH((const void *)line);
}

static void run_tile(const walk *w, const ptrdiff_t *offset, const ptrdiff_t *extent,
                     ptrdiff_t ahead, char *scratch) {
    const ps_plan *p = &w->plan;
    char *const home[2] = {w->src + offset[PS_SRC], w->dst ? w->dst + offset[PS_DST] : NULL};
    if (!w->run && !(p->transposes && p->stage_bytes[PS_DST])) {
        ps_copy_box(home[PS_DST], p->step[PS_DST], home[PS_SRC], p->step[PS_SRC], extent, p->rank,
                    p->log2_size[PS_SRC]);
        return;
    }
    char *const dst = p->stage_bytes[PS_DST] ? scratch : home[PS_DST];
    char *const src = p->stage_bytes[PS_SRC] ? scratch + p->stage_bytes[PS_DST] : home[PS_SRC];
    const ptrdiff_t *dst_step = p->step[p->stage_bytes[PS_DST] ? PS_DST_STAGE : PS_DST];
    const ptrdiff_t *src_step = p->step[p->stage_bytes[PS_SRC] ? PS_SRC_STAGE : PS_SRC];
    if (p->stage_bytes[PS_SRC])
        ps_copy_box(src, src_step, home[PS_SRC], p->step[PS_SRC], extent, p->rank,
                    p->log2_size[PS_SRC]);

    size_t n = 1;
    ptrdiff_t position[PS_MAX_RANK], to = 0, from = 0, index = offset[PS_INDEX];
    for (int a = 0; a < p->rank; a++) {
        position[a] = 0;
        PS_ASSERT(extent[a] >= 1 && extent[a] <= p->size[a]);
        if (a < p->run_axes) n *= (size_t)extent[a];
    }
    for (ps_side side = PS_SRC; side <= PS_DST; side++)
        PS_ASSERT(!p->stage_bytes[side] || n << p->log2_size[side] <= p->stage_bytes[side]);
    for (;;) {
        if (ahead) prefetch(src + from, ahead, n << p->log2_size[PS_SRC]);
        if (w->run)
            w->run(w->context, dst ? dst + to : NULL, src + from, n, (uint64_t)index);
        else
            memcpy(dst + to, src + from, n << p->log2_size[PS_SRC]);
        int a = p->run_axes;
        for (; a < p->rank && position[a] + 1 == extent[a]; position[a++] = 0) {
            to -= position[a] * dst_step[a], from -= position[a] * src_step[a];
            index -= position[a] * p->step[PS_INDEX][a];
        }
        if (a == p->rank) break;
        position[a]++, to += dst_step[a], from += src_step[a], index += p->step[PS_INDEX][a];
    }

    if (p->stage_bytes[PS_DST])
        ps_copy_box(home[PS_DST], p->step[PS_DST], dst, dst_step, extent, p->rank,
                    p->log2_size[PS_DST]);
}

/* Finds a tile, or `count` of them along the only axis. */
static void locate(const ps_plan *p, size_t number, size_t count, ptrdiff_t *offset,
                   ptrdiff_t *extent) {
    ptrdiff_t rest = (ptrdiff_t)number;
    for (ps_side side = PS_SRC; side <= PS_INDEX; side++) offset[side] = p->start[side];
    for (int i = 0; i < p->rank; i++) {
        int a = p->tile_order[i];
        ptrdiff_t along = (p->size[a] - 1) / p->tile[a] + 1, first = rest % along * p->tile[a];
        rest /= along;
        extent[a] = PS_MIN(p->tile[a] * (ptrdiff_t)count, p->size[a] - first);
        for (ps_side side = PS_SRC; side <= PS_INDEX; side++)
            offset[side] += first * p->step[side][a];
    }
}

/* How far from a source row to prefetch: a few rows on where those continue into the next tile,
 * and otherwise the same row of the next tile. */
static ptrdiff_t distance_ahead(const ps_plan *p, size_t number, const ptrdiff_t *offset) {
    if (p->tile_order[0] == p->run_axes && p->tile[p->run_axes] < p->size[p->run_axes])
        return ROWS_AHEAD * p->step[PS_SRC][p->run_axes];
    ptrdiff_t next[PS_INDEX + 1], extent[PS_MAX_RANK];
    locate(p, number + 1, 1, next, extent);
    return next[PS_SRC] - offset[PS_SRC];
}

static void run_tiles(const void *context, size_t begin, size_t end, char *scratch) {
    const walk *w = context;
    const ps_plan *p = &w->plan;
    /* The tiles of one unbroken run go together. */
    const size_t count = p->rank == 1 && !scratch ? end - begin : 1;
    for (size_t number = begin; number < end; number += count) {
        ptrdiff_t offset[PS_INDEX + 1], extent[PS_MAX_RANK];
        locate(p, number, count, offset, extent);
        run_tile(w, offset, extent, w->prefetches ? distance_ahead(p, number, offset) : 0, scratch);
    }
}

ps_status ps_walk(const ps_tensor *dst, const ps_tensor *src, const ps_frame *frame, size_t work,
                  ps_run *run, const void *context) {
    PS_ASSERT(dst ? ps_same_shape(dst, src) : run != NULL);
    PS_ASSERT(run || dst->dtype->itemsize == src->dtype->itemsize);
    if (!src->size) return PS_OK;
    walk w;
    w.dst = dst ? dst->data : NULL, w.src = src->data, w.run = run, w.context = context;
    const ps_plan *p = &w.plan;
    ps_plan_init(&w.plan, dst, src, frame);
    w.prefetches = p->transposes && p->run_axes < p->rank && !p->stage_bytes[PS_SRC] &&
                   src->size >= PREFETCH_FROM_BYTES >> src->dtype->log2_size;
    size_t scratch_bytes = 0;
    for (ps_side side = PS_SRC; side <= PS_DST; side++) {
        scratch_bytes += p->stage_bytes[side];
        if (p->stage_bytes[side]) work += (size_t)2 << p->log2_size[side];
    }
    if (p->rank > 2 && p->transposes && p->size[0] < SHORT_AXIS) work += WORK_ONE_BY_ONE;
    return ps_parallel_for(p->n_tiles, p->tile_elements * work, scratch_bytes, run_tiles, &w);
}
