#include "layout/walk.h"

#include "kernels/kernels.h"
#include "layout/box.h"
#include "layout/stream.h"
#include "runtime/pool.h"

typedef struct {
    char *dst, *src;
    ps_run *run;
    const void *context;
    size_t outbox_bytes; /* 0 unless tiles are streamed */
    bool prefetches, copies_directly;
    bool joins_tiles; /* a thread takes all of its tiles as one */
    ps_plan plan;
} walk;

/* The processor does not foresee a transpose's jumps between short runs of a large tensor. */
enum { SHORT_RUN_BYTES = 1024, ROWS_AHEAD = 8 };

/* At a multiple of this many elements, the rows that make a cache line overfill the L1 sets. */
enum { CROWDED_PITCH = 1024 };

/* What a transpose adds to the work per element, whatever its size. */
enum { WORK_TO_TRANSPOSE = 2, WORK_AMONG_SHORT_AXES = 8 };

/* `home` is where the tile's result goes, with steps of `home_step`. */
static void run_tile(const walk *w, char *home, const ptrdiff_t *home_step, const ptrdiff_t *offset,
                     const ptrdiff_t *extent, ptrdiff_t ahead, char *scratch) {
    const ps_plan *p = &w->plan;
    char *const origin = w->src + offset[PS_SRC];
    if (w->copies_directly) {
        ps_copy_box(home, home_step, origin, p->step[PS_SRC], extent, p->rank,
                    p->log2_size[PS_SRC]);
        return;
    }
    char *const dst = p->stage_bytes[PS_DST] ? scratch : home;
    char *const src = p->stage_bytes[PS_SRC] ? scratch + p->stage_bytes[PS_DST] : origin;
    const ptrdiff_t *dst_step = p->stage_bytes[PS_DST] ? p->step[PS_DST_STAGE] : home_step;
    const ptrdiff_t *src_step = p->step[p->stage_bytes[PS_SRC] ? PS_SRC_STAGE : PS_SRC];
    if (p->stage_bytes[PS_SRC])
        ps_copy_box(src, src_step, origin, p->step[PS_SRC], extent, p->rank, p->log2_size[PS_SRC]);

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
        if (ahead) ps_prefetch_ahead(src + from, ahead, n << p->log2_size[PS_SRC]);
        if (w->run)
            w->run(w->context, dst ? dst + to : NULL, src + from, n, (uint64_t)index);
        else
            memcpy(dst + to, src + from, n << p->log2_size[PS_SRC]);
        int a = p->run_axes;
        for (; a < p->rank && position[a] + 1 == extent[a]; position[a++] = 0) {
            to -= position[a] * dst_step[a];
            from -= position[a] * src_step[a];
            index -= position[a] * p->step[PS_INDEX][a];
        }
        if (a == p->rank) break;
        position[a]++;
        to += dst_step[a];
        from += src_step[a];
        index += p->step[PS_INDEX][a];
    }

    if (p->stage_bytes[PS_DST])
        ps_copy_box(home, home_step, dst, dst_step, extent, p->rank, p->log2_size[PS_DST]);
}

/* Finds a tile, or `count` of them along the only axis that is cut. Tiles are numbered in the
 * order of one side's memory. */
static void locate(const ps_plan *p, ps_side along_side, size_t number, size_t count,
                   ptrdiff_t *offset, ptrdiff_t *extent) {
    ptrdiff_t rest = (ptrdiff_t)number;
    for (ps_side side = PS_SRC; side <= PS_INDEX; side++) offset[side] = p->start[side];
    for (int i = 0; i < p->rank; i++) {
        int a = p->order[along_side][i];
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
    if (p->order[PS_DST][0] == p->run_axes && p->tile[p->run_axes] < p->size[p->run_axes])
        return ROWS_AHEAD * p->step[PS_SRC][p->run_axes];
    ptrdiff_t next[PS_INDEX + 1], extent[PS_MAX_RANK];
    locate(p, PS_DST, number + 1, 1, next, extent);
    return next[PS_SRC] - offset[PS_SRC];
}

/* Streams a finished tile out of `outbox`, and prefetches the tile after it. `offset` and `extent`
 * move on to that one. */
static PS_NOINLINE void send_tile(const walk *w, size_t number, const char *outbox,
                                  const ptrdiff_t *outbox_step, ptrdiff_t *offset,
                                  ptrdiff_t *extent) {
    const ps_plan *p = &w->plan;
    ps_loops finished, next;
    ps_loops_init(&finished, w->dst + offset[PS_DST], p->step[PS_DST], outbox, outbox_step, extent,
                  p->rank);
    locate(p, PS_SRC, number + 1, 1, offset, extent);
    ps_loops_init(&next, w->dst + offset[PS_DST], p->step[PS_DST], w->src + offset[PS_SRC],
                  p->step[PS_SRC], extent, p->rank);
    ps_stream_box(&finished, 1 << p->log2_size[PS_DST], &next, 1 << p->log2_size[PS_SRC]);
}

/* The outbox holds a tile in the order of the target. A row ends at the first axis that is cut. */
static void lay_out_outbox(const ps_plan *p, const ptrdiff_t *extent, ptrdiff_t *outbox_step) {
    ptrdiff_t step = 1 << p->log2_size[PS_DST];
    bool in_row = true;
    for (int i = 0; i < p->rank; i++) {
        const int a = p->order[PS_DST][i];
        outbox_step[a] = step;
        step *= extent[a];
        if (!in_row || extent[a] == p->size[a]) continue;
        in_row = false;
        step = ps_padded_pitch(step);
    }
}

/* The scratch memory starts with the outbox. Tiles follow the source, whose reads must be waited
 * for, where streamed stores need not. */
static void stream_tiles(const void *context, size_t begin, size_t end, char *scratch) {
    const walk *w = context;
    const ps_plan *p = &w->plan;
    ptrdiff_t offset[PS_INDEX + 1], extent[PS_MAX_RANK], outbox_step[PS_MAX_RANK];
    locate(p, PS_SRC, begin, 1, offset, extent);
    for (size_t number = begin; number < end; number++) {
        lay_out_outbox(p, extent, outbox_step);
        run_tile(w, scratch, outbox_step, offset, extent, 0, scratch + w->outbox_bytes);
        send_tile(w, number, scratch, outbox_step, offset, extent);
    }
    ps_active.finish_streaming();
}

/* For a walk that is one unbroken run. */
static void stream_run(const void *context, size_t begin, size_t end, PS_UNUSED char *scratch) {
    const walk *w = context;
    const ps_plan *p = &w->plan;
    ptrdiff_t offset[PS_INDEX + 1], n;
    locate(p, PS_DST, begin, end - begin, offset, &n);
    char *dst = w->dst + offset[PS_DST];
    const char *src = w->src + offset[PS_SRC];
    if (w->run)
        ps_stream_run(w->run, w->context, dst, src, (size_t)n, (uint64_t)offset[PS_INDEX],
                      p->log2_size);
    else
        ps_active.stream(dst, src, (size_t)n << p->log2_size[PS_DST]);
    ps_active.finish_streaming();
}

/* Tiles follow the target, so that threads take its page faults apart. */
static void run_tiles(const void *context, size_t begin, size_t end, char *scratch) {
    const walk *w = context;
    const ps_plan *p = &w->plan;
    ps_prefetch_context(w->context);
    const size_t count = w->joins_tiles ? end - begin : 1;
    for (size_t number = begin; number < end; number += count) {
        ptrdiff_t offset[PS_INDEX + 1], extent[PS_MAX_RANK];
        locate(p, PS_DST, number, count, offset, extent);
        run_tile(w, w->dst ? w->dst + offset[PS_DST] : NULL, p->step[PS_DST], offset, extent,
                 w->prefetches ? distance_ahead(p, number, offset) : 0, scratch);
    }
}

/* Whether a tile's rows of the source go into a stage, which is then transposed. */
static bool gathers_rows(const ps_plan *p) {
    return p->transposes && p->stage_bytes[PS_DST] && p->run_axes < p->rank &&
           p->tile[p->run_axes] > 1;
}

static bool rows_crowd(const ps_plan *p) {
    return p->is_large &&
           p->step[PS_SRC][p->run_axes] % (CROWDED_PITCH << p->log2_size[PS_SRC]) == 0;
}

/* Whether a transposing tile reads from several rows, or writes in runs too short for the
 * processor to see them coming. */
static bool is_scattered(const ps_plan *p) {
    ptrdiff_t n_bytes = 1 << p->log2_size[PS_DST];
    for (int i = 0; i < p->rank; i++) {
        const int a = p->order[PS_DST][i];
        n_bytes *= p->tile[a];
        if (p->tile[a] < p->size[a]) break;
    }
    return gathers_rows(p) || (p->transposes && n_bytes <= SHORT_RUN_BYTES);
}

ps_status ps_walk(const ps_tensor *dst, const ps_tensor *src, const ps_frame *frame, size_t work,
                  ps_run *run, const void *context) {
    PS_ASSERT(dst ? ps_same_shape(dst, src) : run != NULL);
    PS_ASSERT(run || dst->dtype->itemsize == src->dtype->itemsize);
    if (!src->size) return PS_OK;
    walk w;
    w.dst = dst ? dst->data : NULL;
    w.src = src->data;
    w.run = run;
    w.context = context;
    const ps_plan *p = &w.plan;
    ps_plan_init(&w.plan, dst, src, frame);
    if (dst && p->rank == 1 && !p->stage_bytes[PS_SRC] && !p->stage_bytes[PS_DST] &&
        ps_should_stream(dst, src, PS_DETOUR_FROM_BYTES))
        return ps_parallel_for(p->n_tiles, p->tile_elements * work, 0, stream_run, &w);

    w.prefetches = p->transposes && p->run_axes < p->rank && !p->stage_bytes[PS_SRC] &&
                   p->is_large && p->tile[0] << p->log2_size[PS_SRC] <= SHORT_RUN_BYTES;
    /* A plain copy needs a stage only where its rows would evict each other from the cache. */
    w.copies_directly = !run && !(gathers_rows(p) && (rows_crowd(p) || p->short_axes));
    const bool streams =
        dst && is_scattered(p) && ps_should_stream(dst, src, PS_BEYOND_CACHES_BYTES);
    const size_t padded_bytes = (p->tile_elements << p->log2_size[PS_DST]) * 5 / 4;
    w.outbox_bytes = streams ? (padded_bytes / PS_CACHE_LINE + 1) * PS_CACHE_LINE : 0;
    size_t scratch_bytes = w.outbox_bytes;
    for (ps_side side = PS_SRC; side <= PS_DST; side++) {
        if (!w.copies_directly) scratch_bytes += p->stage_bytes[side];
        if (p->stage_bytes[side]) work += (size_t)2 << p->log2_size[side];
    }
    if (p->transposes) work += WORK_TO_TRANSPOSE;
    if (p->short_axes) work += WORK_AMONG_SHORT_AXES;
    w.joins_tiles = !scratch_bytes && p->rank == 1;
    if (w.copies_directly && ps_plan_whole_rows(&w.plan, ps_get_num_threads()))
        w.joins_tiles = true;
    return ps_parallel_for(p->n_tiles, p->tile_elements * work, scratch_bytes,
                           streams ? stream_tiles : run_tiles, &w);
}
