#include "walk.h"

#include "box.h"
#include "pool.h"

typedef struct {
    ps_plan plan;
    char *dst, *src;
    ps_run *run;
    const void *context;
    bool prefetches;
} walk;

/* The processor does not foresee a transpose's jumps from row to row of a large source. */
enum { ROWS_AHEAD = 8, PREFETCH_FROM_BYTES = 4 << 20 };

static void prefetch(const char *row, ptrdiff_t offset, size_t n_bytes) {
    for (size_t at = 0; at < n_bytes; at += 64)
        PS_PREFETCH((const void *)((uintptr_t)row + (uintptr_t)offset + at));
}

static void run_tile(const walk *w, const ptrdiff_t *offset, const ptrdiff_t *extent,
                     char *scratch) {
    const ps_plan *p = &w->plan;
    char *const home[2] = {w->src + offset[PS_SRC], w->dst ? w->dst + offset[PS_DST] : NULL};
    if (!w->run && !(p->transposes && p->stage_bytes[PS_DST])) {
        ps_copy_box(home[PS_DST], p->step[PS_DST], home[PS_SRC], p->step[PS_SRC], extent, p->rank,
                    p->width[PS_SRC]);
        return;
    }
    char *const dst = p->stage_bytes[PS_DST] ? scratch : home[PS_DST];
    char *const src = p->stage_bytes[PS_SRC] ? scratch + p->stage_bytes[PS_DST] : home[PS_SRC];
    const ptrdiff_t *dst_step = p->step[p->stage_bytes[PS_DST] ? PS_DST_STAGE : PS_DST];
    const ptrdiff_t *src_step = p->step[p->stage_bytes[PS_SRC] ? PS_SRC_STAGE : PS_SRC];
    if (p->stage_bytes[PS_SRC])
        ps_copy_box(src, src_step, home[PS_SRC], p->step[PS_SRC], extent, p->rank,
                    p->width[PS_SRC]);

    size_t n = 1;
    ptrdiff_t position[PS_MAX_RANK], to = 0, from = 0, index = offset[PS_INDEX];
    for (int a = 0; a < p->rank; a++) {
        position[a] = 0;
        if (a < p->run_axes) n *= (size_t)extent[a];
    }
    for (;;) {
        if (w->prefetches)
            prefetch(src + from, ROWS_AHEAD * src_step[p->run_axes], n << p->width[PS_SRC]);
        if (w->run)
            w->run(w->context, dst ? dst + to : NULL, src + from, n, (uint64_t)index);
        else
            memcpy(dst + to, src + from, n << p->width[PS_SRC]);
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
                    p->width[PS_DST]);
}

static void run_tiles(const void *context, size_t begin, size_t end, char *scratch) {
    const walk *w = context;
    const ps_plan *p = &w->plan;
    for (size_t number = begin; number < end; number++) {
        ptrdiff_t offset[] = {p->start[PS_SRC], p->start[PS_DST], p->start[PS_INDEX]};
        ptrdiff_t extent[PS_MAX_RANK], rest = (ptrdiff_t)number;
        for (int i = 0; i < p->rank; i++) {
            int a = p->tile_order[i];
            ptrdiff_t count = (p->size[a] - 1) / p->tile[a] + 1, first = rest % count * p->tile[a];
            rest /= count;
            extent[a] = PS_MIN(p->tile[a], p->size[a] - first);
            for (ps_side side = PS_SRC; side <= PS_INDEX; side++)
                offset[side] += first * p->step[side][a];
        }
        run_tile(w, offset, extent, scratch);
    }
}

ps_status ps_walk(const ps_tensor *dst, const ps_tensor *src, const ps_frame *frame, size_t work,
                  ps_run *run, const void *context) {
    if (!src->size) return PS_OK;
    walk w;
    w.dst = dst ? dst->data : NULL, w.src = src->data, w.run = run, w.context = context;
    const ps_plan *p = &w.plan;
    ps_plan_init(&w.plan, dst, src, frame);
    w.prefetches = p->transposes && p->run_axes < p->rank && !p->stage_bytes[PS_SRC] &&
                   src->size >= PREFETCH_FROM_BYTES >> src->dtype->width;
    size_t scratch_bytes = 0;
    for (ps_side side = PS_SRC; side <= PS_DST; side++) {
        scratch_bytes += p->stage_bytes[side];
        if (p->stage_bytes[side]) work += (size_t)2 << p->width[side];
    }
    return ps_parallel_for(p->n_tiles, p->tile_elements * work, scratch_bytes, run_tiles, &w);
}
