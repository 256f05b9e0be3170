/* From shapes and strides to tiles. Knows only the sizes of the elements. */
#ifndef PS_PLAN_H
#define PS_PLAN_H

#include "layout/tensor.h"

/* A job that reads and writes this much in all is bound by main memory. */
enum { PS_BEYOND_CACHES_BYTES = 20 << 20 };

/* The pitch of a buffer's rows. Rows a power of two apart would crowd into a few cache sets, so
 * those get one more line, which adds at most a quarter. */
PS_INLINE ptrdiff_t ps_padded_pitch(ptrdiff_t row_bytes) {
    return row_bytes % (4 * PS_CACHE_LINE) ? row_bytes : row_bytes + PS_CACHE_LINE;
}

/* The things that an axis steps through. The stages are a thread's buffers for one tile. */
typedef enum { PS_SRC, PS_DST, PS_INDEX, PS_SRC_STAGE, PS_DST_STAGE, PS_N_SIDES } ps_side;

/* Where a tensor lies within a larger one, which is what the row-major indices refer to. */
typedef struct {
    int ndim; /* the tensor spans the last of these axes */
    const ptrdiff_t *shape;
    uint64_t origin; /* the index of the tensor's first element */
} ps_frame;

/* A tile is a box of elements. It is converted in runs that are contiguous on both sides, and a
 * side whose own runs would be short passes through its stage. Axis 0 is the fastest. */
typedef struct {
    int rank;
    int run_axes;                              /* a run spans this many of the first axes */
    int log2_size[2];                          /* log2 of the source's and the target's itemsize */
    ptrdiff_t *size, *tile, *step[PS_N_SIDES]; /* by axis */
    ptrdiff_t start[PS_INDEX + 1];             /* the offset of the first tile */
    size_t stage_bytes[2];                     /* 0 where a side is used in place */
    size_t n_tiles, tile_elements;
    bool transposes;
    bool short_axes;               /* the transpose is between axes of a few elements */
    bool is_large;                 /* the source is too large for a core's own caches */
    bool beyond_caches;            /* the job is too large for the shared cache too */
    uint8_t order[2][PS_MAX_RANK]; /* the axes of the source and of the target, fastest first */
    /* The arrays above lie packed in this, so that a worker has few cache lines to fetch. */
    ptrdiff_t by_axis[(2 + PS_N_SIDES) * PS_MAX_RANK];
} ps_plan;

/* `src` must have elements. With no `dst`, nothing is written. With a `frame`, each run has
 * consecutive indices; without one, the plan is free to reorder and does not follow them. */
void ps_plan_init(ps_plan *plan, const ps_tensor *dst, const ps_tensor *src, const ps_frame *frame);

/* For a plain copy, which needs no stage. If that transposes a matrix within the caches, this makes
 * each tile a band of whole rows of the target, and returns true. Cache lines that two threads both
 * write would otherwise take most of the time. */
bool ps_plan_whole_rows(ps_plan *plan, int n_threads);

#endif
