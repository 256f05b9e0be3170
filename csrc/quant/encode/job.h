/* What the parts of ps_quantize_groups share. A tile is read twice while it is in the cache: for
 * the extremes of its groups, and to scale and round its elements. Groups that are larger than a
 * tile are measured in a pass of their own. */
#ifndef PS_QUANTIZE_JOB_H
#define PS_QUANTIZE_JOB_H

#include "quant/encode/tiles.h"
#include "quant/encode/rules.h"
#include "runtime/pool.h"

typedef struct {
    const ps_quantizing_request *request;
    ps_rule_context context;
    ps_tiling tiling;
    /* To the codes: from scaled values, from those in bfloat16, and from whole numbers. */
    ps_route narrow, narrow_bf16, narrow_whole;
    ps_route round;            /* from float32 to int32 */
    _Atomic uint32_t *keys[2]; /* of all groups, where they span tiles */
    _Atomic uint32_t *largest; /* the key of the greatest magnitude so far */
} ps_quantizing_job;

/* A thread's memory for one tile. */
typedef struct {
    ps_group_tile *tile;
    ps_groups groups;
    char *scaled, *spare; /* a run each */
    char *codes, *ordered_codes;
} ps_workspace;

/* Whether a tile's codes go to the workspace first, to be packed or transposed from there. */
static inline bool ps_stages_codes(const ps_quantizing_job *j) {
    return j->request->packed || j->tiling.row_axis;
}

static inline bool ps_reads_zeros(const ps_quantizing_request *r) {
    return ps_is_integer(r->dtype) && r->rule->reads_zeros;
}

/* Divides a thread's scratch memory, if there is any. Returns the bytes that it all takes. */
size_t ps_lay_out_workspace(const ps_quantizing_job *j, char *scratch, ps_workspace *w);
void ps_open_workspace(const ps_quantizing_job *j, size_t number, char *scratch, ps_workspace *w);

/* As ps_copy_box, with steps in elements. */
void ps_copy_entries(char *dst, const ptrdiff_t *dst_step, const char *src,
                     const ptrdiff_t *src_step, const ptrdiff_t *extent, int rank, int log2_size);

/* Fills in the groups of an open tile, and stores the scales that are its alone. */
void ps_find_scales(const ps_quantizing_job *j, ps_workspace *w);

/* The passes, whose context is the job. The first two are for groups that span tiles. */
ps_task ps_measure_tiles;       /* raises the job's keys */
ps_task ps_store_shared_scales; /* its items are groups, not tiles */
ps_task ps_encode_tiles;

#endif
