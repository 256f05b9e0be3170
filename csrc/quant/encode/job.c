#include "quant/encode/job.h"

#include "layout/box.h"

/* Hands out pieces of a thread's scratch memory, or with none only counts them. */
typedef struct {
    char *memory;
    size_t used;
} arena;

static void *take(arena *a, size_t n_bytes) {
    void *piece = a->memory ? a->memory + a->used : NULL;
    a->used += ps_whole_lines(n_bytes);
    return piece;
}

/* The tile comes first. */
size_t ps_lay_out_workspace(const ps_quantizing_job *j, char *scratch, ps_workspace *w) {
    const size_t n = j->tiling.max_groups,
                 n_codes = ps_stages_codes(j) ? j->tiling.max_elements : 0;
    arena a = {scratch, ps_group_tile_bytes(&j->tiling)};
    ps_groups *g = &w->groups;
    for (int k = 0; k < 2; k++) g->keys[k] = take(&a, n * sizeof(uint32_t));
    g->stored_scales = take(&a, n << j->request->scale->dtype->log2_size);
    g->stored_zeros = take(&a, n << j->request->zero_point->dtype->log2_size);
    g->factors = take(&a, n * sizeof(float));
    g->zeros = take(&a, n * sizeof(float));
    g->spare = take(&a, n * sizeof(float));
    w->scaled = take(&a, PS_MAX_RUN * sizeof(double));
    w->spare = take(&a, PS_MAX_RUN * sizeof(float));
    w->codes = take(&a, n_codes << j->request->dtype->log2_size);
    w->ordered_codes = take(&a, j->request->packed ? n_codes : 0);
    return a.used;
}

void ps_open_workspace(const ps_quantizing_job *j, size_t number, char *scratch, ps_workspace *w) {
    ps_lay_out_workspace(j, scratch, w);
    w->tile = ps_open_group_tile(&j->tiling, number, scratch);
    w->groups.n = w->tile->n_groups;
}

void ps_copy_entries(char *dst, const ptrdiff_t *dst_step, const char *src,
                     const ptrdiff_t *src_step, const ptrdiff_t *extent, int rank, int log2_size) {
    ptrdiff_t to[PS_MAX_RANK], from[PS_MAX_RANK];
    for (int a = 0; a < rank; a++) {
        to[a] = dst_step[a] << log2_size;
        from[a] = src_step[a] << log2_size;
    }
    ps_copy_box(dst, to, src, from, extent, rank, log2_size);
}
