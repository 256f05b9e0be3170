#include "quant/quantize_job.h"

#include "layout/box.h"

/* Hands out pieces of a thread's scratch memory, or with none only counts them. */
typedef struct {
    char *memory;
    size_t used;
} arena;

static void *take(arena *a, size_t n_bytes) {
    void *piece = a->memory ? a->memory + a->used : NULL;
    a->used += (n_bytes + 63) / 64 * 64;
    return piece;
}

/* The patch comes first. */
size_t ps_lay_out_workspace(const ps_quantizing_job *j, char *scratch, ps_workspace *w) {
    const size_t n = j->patches.max_groups,
                 n_codes = ps_stages_codes(j) ? j->patches.max_elements : 0;
    arena a = {scratch, ps_patch_bytes(&j->patches)};
    ps_groups *g = &w->groups;
    for (int k = 0; k < 2; k++) g->keys[k] = take(&a, n * sizeof(uint32_t));
    g->stored_scales = take(&a, n << j->request->scale->dtype->log2_size);
    g->stored_zeros = take(&a, n << j->request->zero_point->dtype->log2_size);
    g->factors = take(&a, n * sizeof(float));
    g->zeros = take(&a, n * sizeof(float));
    g->spare = take(&a, n * sizeof(float));
    w->scaled = take(&a, PS_MAX_STRETCH * sizeof(double));
    w->spare = take(&a, PS_MAX_STRETCH * sizeof(float));
    w->codes = take(&a, n_codes << j->request->dtype->log2_size);
    w->ordered_codes = take(&a, j->request->packed ? n_codes : 0);
    return a.used;
}

void ps_open_workspace(const ps_quantizing_job *j, size_t number, char *scratch, ps_workspace *w) {
    ps_lay_out_workspace(j, scratch, w);
    w->patch = ps_open_patch(&j->patches, number, scratch);
    w->groups.n = w->patch->n_groups;
}

void ps_copy_entries(char *dst, const ptrdiff_t *dst_step, const char *src,
                     const ptrdiff_t *src_step, const ptrdiff_t *extent, int rank, int log2_size) {
    ptrdiff_t to[PS_MAX_RANK], from[PS_MAX_RANK];
    for (int a = 0; a < rank; a++)
        to[a] = dst_step[a] << log2_size, from[a] = src_step[a] << log2_size;
    ps_copy_box(dst, to, src, from, extent, rank, log2_size);
}
