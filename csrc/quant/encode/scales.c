/* Finds the extremes of groups, has the rule choose their scales, and stores those. */
#include "quant/encode/job.h"

/* ---- Extremes ---- */

static ps_key key_kind(const ps_quantizing_job *j, int k) {
    return j->request->rule->n_keys == 1 ? PS_MAGNITUDE : k ? PS_LOWEST : PS_HIGHEST;
}

static void keep_high_words(uint32_t *dst, const char *src, size_t n) {
    for (size_t i = 0; i < n; i++) {
        const uint64_t bits = ps_load_bits(src + 8 * i, 3);
        dst[i] = (uint32_t)(bits >> 32) | ((uint32_t)bits != 0);
    }
}

/* Widens to float32, with zero for each infinity and NaN. */
static void keep_finite(uint32_t *dst, const char *src, size_t n, bool is_bf16) {
    for (size_t i = 0; i < n; i++) {
        const uint32_t bits =
            (uint32_t)(is_bf16 ? ps_load_bits(src + 2 * i, 1) << 16 : ps_load_bits(src + 4 * i, 2));
        dst[i] = (bits & INT32_MAX) < 0x7f800000 ? bits : 0;
    }
}

static void find_keys(const ps_quantizing_job *j, ps_workspace *w, bool finite_only,
                      bool looks_ahead) {
    const int n_keys = j->request->rule->n_keys;
    const bool is_bf16 = j->context.values == PS_TYPE(BFLOAT16);
    const bool wide = j->context.values == PS_TYPE(FLOAT64), rewrites = wide || finite_only;
    for (int k = 0; k < n_keys; k++) memset(w->groups.keys[k], 0, w->groups.n * sizeof(uint32_t));
    for (ps_group_run s; ps_next_run(w->tile, looks_ahead, &s);) {
        if (wide) keep_high_words((uint32_t *)w->spare, s.values, s.count * s.repeat);
        if (finite_only) keep_finite((uint32_t *)w->spare, s.values, s.count * s.repeat, is_bf16);
        const char *values = rewrites ? w->spare : s.values;
        for (int k = 0; k < n_keys; k++)
            ps_active.encode.raise_keys[is_bf16 && !rewrites](w->groups.keys[k] + s.group, values,
                                                              s.count, s.repeat, key_kind(j, k));
    }
}

/* The key of the greatest magnitude in the groups, as a float32. */
static uint32_t largest_key(const ps_quantizing_job *j, const ps_groups *g) {
    uint32_t largest = 0;
    if (j->request->rule->n_keys == 1) {
        ps_active.encode.raise_keys[false](&largest, g->keys[0], 1, g->n, PS_MAGNITUDE);
    } else {
        /* Such a key has the top bit set beside its magnitude, unless it lies on the other side of
         * zero. */
        for (int k = 0; k < 2; k++)
            for (size_t i = 0; i < g->n; i++) largest = PS_MAX(largest, g->keys[k][i]);
        largest &= INT32_MAX;
    }
    if (j->context.values != PS_TYPE(FLOAT64)) return largest;
    const uint64_t wide = (uint64_t)largest << 32;
    ps_cast_element(PS_TYPE(FLOAT32), &largest, PS_TYPE(FLOAT64), &wide, PS_PLAIN_CAST, 0);
    return largest;
}

static void measure(const ps_quantizing_job *j, ps_workspace *w, bool looks_ahead) {
    find_keys(j, w, false, looks_ahead);
    const uint32_t largest = largest_key(j, &w->groups);
    ps_raise_shared(j->largest, largest);
    if (j->request->rule->skips_specials && largest >= 0x7f800000) find_keys(j, w, true, false);
}

/* Where the tile's group `own` lies among all groups. */
static size_t shared_place(const ps_group_tile *tile, size_t own) {
    const ps_tiling *p = tile->tiling;
    size_t place = tile->first_scale;
    for (int a = 0; a < p->rank; a++) {
        const ptrdiff_t at = (ptrdiff_t)own / tile->group_step[a] % tile->groups[a];
        place += (size_t)(at * p->scale_step[a]);
    }
    return place;
}

/* Raises the keys of all groups to those of the tile's, or else fetches the latter. */
static void exchange_keys(const ps_quantizing_job *j, ps_workspace *w, bool raises) {
    const ps_tiling *p = &j->tiling;
    const size_t length = (size_t)w->tile->groups[p->row_axis];
    const size_t step = (size_t)p->scale_step[p->row_axis];
    for (size_t start = 0; start < w->tile->n_groups; start += length) {
        const size_t first = shared_place(w->tile, start);
        for (int k = 0; k < j->request->rule->n_keys; k++) {
            uint32_t *own = w->groups.keys[k] + start;
            _Atomic uint32_t *all = j->keys[k] + first;
            if (raises)
                for (size_t i = 0; i < length; i++) ps_raise_shared(all + i * step, own[i]);
            else
                for (size_t i = 0; i < length; i++)
                    own[i] = atomic_load_explicit(all + i * step, memory_order_relaxed);
        }
    }
}

void ps_measure_tiles(const void *context, size_t begin, size_t end, char *scratch) {
    const ps_quantizing_job *j = context;
    for (size_t number = begin; number < end; number++) {
        ps_workspace w;
        ps_open_workspace(j, number, scratch, &w);
        measure(j, &w, j->tiling.rank > 1); /* the processor foresees a single run by itself */
        exchange_keys(j, &w, true);
    }
}

/* ---- Scales ---- */

static void choose(const ps_quantizing_job *j, ps_groups *g) {
    g->in_bf16 = false;
    j->request->rule->choose(&j->context, g);
}

static void fetch_entries(char *dst, const ps_tensor *t, const ps_group_tile *tile) {
    static const ptrdiff_t no_step[PS_MAX_RANK];
    const ps_tiling *p = tile->tiling;
    const bool shared = t->size == 1;
    ps_copy_entries(dst, tile->group_step,
                    t->data + (shared ? 0 : tile->first_scale << t->dtype->log2_size),
                    shared ? no_step : p->scale_step, tile->groups, p->rank, t->dtype->log2_size);
}

static void store_entries(const ps_tensor *t, const char *src, const ps_group_tile *tile) {
    const ps_tiling *p = tile->tiling;
    ps_copy_entries(t->data + (tile->first_scale << t->dtype->log2_size), p->scale_step, src,
                    tile->group_step, tile->groups, p->rank, t->dtype->log2_size);
}

void ps_find_scales(const ps_quantizing_job *j, ps_workspace *w) {
    const ps_quantizing_request *r = j->request;
    const bool measures = r->rule->n_keys && !j->tiling.splits_groups;
    if (measures)
        measure(j, w, false);
    else if (r->rule->n_keys)
        exchange_keys(j, w, false);
    else
        fetch_entries(w->groups.stored_scales, r->scale, w->tile);
    if (ps_reads_zeros(r)) fetch_entries(w->groups.stored_zeros, r->zero_point, w->tile);
    choose(j, &w->groups);
    if (measures) store_entries(r->scale, w->groups.stored_scales, w->tile);
    if (measures && r->rule->writes_zeros)
        store_entries(r->zero_point, w->groups.stored_zeros, w->tile);
}

void ps_store_shared_scales(const void *context, size_t begin, size_t end, char *scratch) {
    const ps_quantizing_job *j = context;
    const ps_tensor *scale = j->request->scale, *zero = j->request->zero_point;
    ps_workspace w;
    ps_lay_out_workspace(j, scratch, &w);
    ps_groups *g = &w.groups;
    for (size_t first = begin; first < end; first += g->n) {
        g->n = PS_MIN(end - first, j->tiling.max_groups);
        for (int k = 0; k < j->request->rule->n_keys; k++)
            for (size_t i = 0; i < g->n; i++) g->keys[k][i] = j->keys[k][first + i];
        memset(g->stored_zeros, 0, g->n << zero->dtype->log2_size);
        choose(j, g);
        memcpy(scale->data + (first << scale->dtype->log2_size), g->stored_scales,
               g->n << scale->dtype->log2_size);
        if (j->request->rule->writes_zeros)
            memcpy(zero->data + (first << zero->dtype->log2_size), g->stored_zeros,
                   g->n << zero->dtype->log2_size);
    }
}
