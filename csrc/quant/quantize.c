/* A patch is read twice while it is in the cache: for the extremes of its groups, and to scale and
 * round its elements. Groups that are larger than a patch are measured in a pass of their own. */
#include "quant/quantize.h"

#include "layout/box.h"
#include "layout/pack.h"
#include "quant/quantize_patches.h"
#include "quant/quantize_rules.h"
#include "runtime/pool.h"

#include <math.h>

enum { MEASURING_WORK = 8, ENCODING_WORK = 24 }; /* per element; see pool.h */

typedef struct {
    const ps_quantizing_request *request;
    ps_rule_context context;
    ps_patches patches;
    /* To the codes: from scaled values, from those in bfloat16, and from whole numbers. */
    ps_route narrow, narrow_bf16, narrow_whole;
    ps_route round;            /* from float32 to int32 */
    _Atomic uint32_t *keys[2]; /* of all groups, where they span patches */
} job;

/* A thread's memory for one patch. */
typedef struct {
    ps_patch *patch;
    ps_groups groups;
    char *scaled, *spare; /* a stretch each */
    char *codes, *ordered_codes;
} workspace;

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

static bool stages_codes(const job *j) { return j->request->packed || j->patches.row_axis; }

/* The patch comes first. Returns the bytes that it all takes. */
static size_t lay_out(const job *j, char *scratch, workspace *w) {
    const size_t n = j->patches.max_groups, n_codes = stages_codes(j) ? j->patches.max_elements : 0;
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

static void open_patch(const job *j, size_t number, char *scratch, workspace *w) {
    lay_out(j, scratch, w);
    w->patch = ps_open_patch(&j->patches, number, scratch);
    w->groups.n = w->patch->n_groups;
}

/* As ps_copy_box, with steps in elements. */
static void copy_entries(char *dst, const ptrdiff_t *dst_step, const char *src,
                         const ptrdiff_t *src_step, const ptrdiff_t *extent, int rank,
                         int log2_size) {
    ptrdiff_t to[PS_MAX_RANK], from[PS_MAX_RANK];
    for (int a = 0; a < rank; a++)
        to[a] = dst_step[a] << log2_size, from[a] = src_step[a] << log2_size;
    ps_copy_box(dst, to, src, from, extent, rank, log2_size);
}

/* ---- Extremes ---- */

static ps_key key_kind(const job *j, int k) {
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

static void find_keys(const job *j, workspace *w, bool finite_only, bool looks_ahead) {
    const int n_keys = j->request->rule->n_keys;
    const bool is_bf16 = j->context.values == PS_TYPE(BFLOAT16);
    const bool wide = j->context.values == PS_TYPE(FLOAT64), rewrites = wide || finite_only;
    for (int k = 0; k < n_keys; k++) memset(w->groups.keys[k], 0, w->groups.n * sizeof(uint32_t));
    for (ps_patch_stretch s; ps_next_stretch(w->patch, looks_ahead, &s);) {
        if (wide) keep_high_words((uint32_t *)w->spare, s.values, s.count * s.repeat);
        if (finite_only) keep_finite((uint32_t *)w->spare, s.values, s.count * s.repeat, is_bf16);
        for (int k = 0; k < n_keys; k++)
            ps_active.encode.raise_keys[is_bf16 && !rewrites](w->groups.keys[k] + s.group,
                                                              rewrites ? w->spare : s.values,
                                                              s.count, s.repeat, key_kind(j, k));
    }
}

static bool found_specials(const job *j, const ps_groups *g) {
    uint32_t found = 0;
    for (int k = 0; k < j->request->rule->n_keys; k++) {
        const ps_key key = key_kind(j, k);
        const uint32_t infinity = ps_key_of(key == PS_LOWEST ? 0xff800000 : 0x7f800000, key);
        for (size_t i = 0; i < g->n; i++) found |= g->keys[k][i] >= infinity;
    }
    return found;
}

static void measure(const job *j, workspace *w, bool looks_ahead) {
    find_keys(j, w, false, looks_ahead);
    if (j->request->rule->skips_specials && found_specials(j, &w->groups))
        find_keys(j, w, true, false);
}

/* A maximum does not depend on the order, so threads may merge theirs in any. */
static void raise_shared(_Atomic uint32_t *shared, uint32_t key) {
    uint32_t seen = atomic_load_explicit(shared, memory_order_relaxed);
    while (key > seen && !atomic_compare_exchange_weak(shared, &seen, key)) {
    }
}

/* Raises the keys of all groups to those of the patch's, or else fetches the latter. */
static void exchange_keys(const job *j, workspace *w, bool raises) {
    const ps_patches *p = &j->patches;
    const ps_patch *patch = w->patch;
    const size_t length = (size_t)patch->groups[p->row_axis];
    const size_t step = (size_t)p->scale_step[p->row_axis];
    for (size_t start = 0; start < patch->n_groups; start += length) {
        size_t first = patch->first_scale;
        for (int a = 0; a < p->rank; a++)
            first += (size_t)((ptrdiff_t)start / patch->group_step[a] % patch->groups[a] *
                              p->scale_step[a]);
        for (int k = 0; k < j->request->rule->n_keys; k++) {
            uint32_t *own = w->groups.keys[k] + start;
            _Atomic uint32_t *all = j->keys[k] + first;
            for (size_t i = 0; raises && i < length; i++) raise_shared(all + i * step, own[i]);
            for (size_t i = 0; !raises && i < length; i++)
                own[i] = atomic_load_explicit(all + i * step, memory_order_relaxed);
        }
    }
}

static void measure_patches(const void *context, size_t begin, size_t end, char *scratch) {
    const job *j = context;
    for (size_t number = begin; number < end; number++) {
        workspace w;
        open_patch(j, number, scratch, &w);
        measure(j, &w, j->patches.rank > 1); /* the processor foresees a single run by itself */
        exchange_keys(j, &w, true);
    }
}

/* ---- Scales ---- */

static void choose(const job *j, ps_groups *g) {
    g->in_bf16 = false;
    j->request->rule->choose(&j->context, g);
}

static void fetch_entries(char *dst, const ps_tensor *t, const ps_patch *patch) {
    static const ptrdiff_t no_step[PS_MAX_RANK];
    const ps_patches *p = patch->patches;
    const bool shared = t->size == 1;
    copy_entries(dst, patch->group_step,
                 t->data + (shared ? 0 : patch->first_scale << t->dtype->log2_size),
                 shared ? no_step : p->scale_step, patch->groups, p->rank, t->dtype->log2_size);
}

static void store_entries(const ps_tensor *t, const char *src, const ps_patch *patch) {
    const ps_patches *p = patch->patches;
    copy_entries(t->data + (patch->first_scale << t->dtype->log2_size), p->scale_step, src,
                 patch->group_step, patch->groups, p->rank, t->dtype->log2_size);
}

static bool reads_zeros(const ps_quantizing_request *r) {
    return ps_is_integer(r->dtype) && r->rule->reads_zeros;
}

static void find_scales(const job *j, workspace *w) {
    const ps_quantizing_request *r = j->request;
    const bool measures = r->rule->n_keys && !j->patches.splits_groups;
    if (measures)
        measure(j, w, false);
    else if (r->rule->n_keys)
        exchange_keys(j, w, false);
    else
        fetch_entries(w->groups.stored_scales, r->scale, w->patch);
    if (reads_zeros(r)) fetch_entries(w->groups.stored_zeros, r->zero_point, w->patch);
    choose(j, &w->groups);
    if (measures) store_entries(r->scale, w->groups.stored_scales, w->patch);
    if (measures && r->rule->writes_zeros)
        store_entries(r->zero_point, w->groups.stored_zeros, w->patch);
}

/* Writes the scales of groups that span patches, since no one patch owns them. */
static void store_shared_scales(const void *context, size_t begin, size_t end, char *scratch) {
    const job *j = context;
    const ps_tensor *scale = j->request->scale, *zero = j->request->zero_point;
    workspace w;
    lay_out(j, scratch, &w);
    ps_groups *g = &w.groups;
    for (size_t first = begin; first < end; first += g->n) {
        g->n = PS_MIN(end - first, j->patches.max_groups);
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

/* ---- Codes ---- */

static bool adds_first(const ps_quantizing_request *r) {
    return reads_zeros(r) && ps_is_float(r->zero_point->dtype);
}

/* PS_DIVIDE_STICKY for float64. The divisors are powers of two. */
static void divide_wide(double *dst, const ps_patch_stretch *s, const float *divisors) {
    for (size_t g = 0, i = 0; g < s->count; g++) {
        const double factor = 1 / (double)divisors[g];
        for (size_t k = 0; k < s->repeat; k++, i++) {
            double x;
            memcpy(&x, s->values + i * sizeof x, sizeof x);
            dst[i] = x * factor == 0 && x != 0 ? copysign(0x1p-1074, x) : x * factor;
        }
    }
}

/* Rounds to whole numbers in place, by any mode. Large values are whole already. */
static void round_whole(const job *j, float *values, int32_t *spare, size_t n, size_t index) {
    ps_route_run(&j->round, (char *)spare, (char *)values, n, index);
    for (size_t i = 0; i < n; i++)
        values[i] = fabsf(values[i]) >= 0x1p23f ? values[i] : (float)spare[i];
}

/* From the scaled float32 values. */
static void write_integers(const job *j, workspace *w, const ps_patch_stretch *s, char *dst) {
    const size_t n = s->count * s->repeat;
    float *values = (float *)w->scaled;
    const ps_route *narrow = &j->narrow_whole;
    ps_shift shift = adds_first(j->request) ? PS_ADD_THEN_ROUND : PS_ROUND_THEN_ADD;
    if (!j->context.nearest_even && adds_first(j->request))
        shift = PS_ADD_ONLY, narrow = &j->narrow;
    else if (!j->context.nearest_even)
        round_whole(j, values, (int32_t *)w->spare, n, s->index);
    ps_active.encode.shift(values, w->groups.zeros + s->group, s->count, s->repeat, shift);
    ps_route_run(narrow, dst, w->scaled, n, s->index);
}

/* Leaves the values in `w->scaled`, and returns whether they are bfloat16. */
static bool scale_stretch(const job *j, workspace *w, const ps_patch_stretch *s) {
    const ps_groups *g = &w->groups;
    const float *factors = g->factors + s->group;
    const bool is_bf16 = j->context.values == PS_TYPE(BFLOAT16);
    if (j->context.values == PS_TYPE(FLOAT64))
        divide_wide((double *)w->scaled, s, factors);
    else if (is_bf16 && g->in_bf16)
        ps_active.encode.scale_in_bf16(w->scaled, s->values, factors, s->count, s->repeat,
                                       g->bf16_zero);
    else
        ps_active.encode.scale[is_bf16]((float *)w->scaled, s->values, factors, s->count, s->repeat,
                                        g->formula);
    return is_bf16 && g->in_bf16;
}

/* The kernel multiplies, so values that need more than that are scaled first, and then by 1. */
static void encode_bytes(const job *j, workspace *w, const ps_patch_stretch *s, uint8_t *dst) {
    const ps_groups *g = &w->groups;
    const float *factors = g->factors + s->group;
    const char *values = s->values;
    bool is_bf16 = j->context.values == PS_TYPE(BFLOAT16);
    if (g->formula != PS_MULTIPLY || g->in_bf16) {
        float *ones = (float *)w->spare;
        for (size_t i = 0; i < s->count; i++) ones[i] = 1;
        is_bf16 = scale_stretch(j, w, s), values = w->scaled, factors = ones;
    }
    ps_active.encode.multiply_to_bytes[is_bf16](dst, values, factors, g->zeros + s->group, s->count,
                                                s->repeat, &j->context.range);
}

static void encode_stretch(const job *j, workspace *w, const ps_patch_stretch *s, char *dst) {
    const ps_rule_context *c = &j->context;
    const ps_dtype *type = j->request->dtype;
    const bool is_integer = ps_is_integer(type) && c->values != PS_TYPE(FLOAT64);
    if (c->nearest_even && is_integer && type->bits <= 8 && !adds_first(j->request)) {
        encode_bytes(j, w, s, (uint8_t *)dst);
    } else if (c->nearest_even && type == PS_TYPE(E2M1FN) &&
               w->groups.formula == PS_DIVIDE_IN_F32) {
        ps_active.encode.divide_to_e2m1[c->values == PS_TYPE(BFLOAT16)](
            (uint8_t *)dst, s->values, w->groups.factors + s->group, s->count, s->repeat);
    } else if (scale_stretch(j, w, s)) {
        ps_route_run(&j->narrow_bf16, dst, w->scaled, s->count * s->repeat, s->index);
    } else if (is_integer) {
        write_integers(j, w, s, dst);
    } else {
        ps_route_run(&j->narrow, dst, w->scaled, s->count * s->repeat, s->index);
    }
}

/* Packs a patch's codes, a run of consecutive indices at a time. */
static void pack_codes(const job *j, const workspace *w) {
    const ps_patches *p = &j->patches;
    const ps_patch *patch = w->patch;
    ptrdiff_t step[PS_MAX_RANK], n_elements = 1, run = 0;
    for (int a = 0; a < p->rank; a++) {
        step[a] = n_elements, n_elements *= patch->extent[a];
        if (step[a] == p->index_step[a]) run = n_elements;
    }
    const char *codes = p->row_axis ? w->ordered_codes : w->codes;
    if (p->row_axis)
        copy_entries(w->ordered_codes, step, w->codes, patch->element_step, patch->extent, p->rank,
                     0);
    for (ptrdiff_t done = 0; done < n_elements; done += run) {
        size_t index = patch->first_index;
        for (int a = 1; a < p->rank; a++)
            index += (size_t)(done / step[a] % patch->extent[a] * p->index_step[a]);
        PS_ASSERT(index % 2 == 0 && run % 2 == 0);
        ps_pack((uint8_t *)j->request->codes->data + index / 2, (const uint8_t *)codes + done,
                (size_t)run, 4);
    }
}

static void encode_patches(const void *context, size_t begin, size_t end, char *scratch) {
    const job *j = context;
    const ps_patches *p = &j->patches;
    const int log2_size = j->request->dtype->log2_size;
    char *const codes = j->request->codes->data;
    for (size_t number = begin; number < end; number++) {
        workspace w;
        open_patch(j, number, scratch, &w);
        find_scales(j, &w);
        for (ps_patch_stretch s; ps_next_stretch(w.patch, true, &s);)
            encode_stretch(j, &w, &s,
                           stages_codes(j) ? w.codes + (s.element << log2_size)
                                           : codes + (s.index << log2_size));
        if (j->request->packed)
            pack_codes(j, &w);
        else if (p->row_axis)
            copy_entries(codes + (w.patch->first_index << log2_size), p->index_step, w.codes,
                         w.patch->element_step, w.patch->extent, p->rank, log2_size);
    }
}

/* ---- The job ---- */

static ps_status run(const job *j, size_t n_items, size_t work_per_item, ps_task *task) {
    workspace unused;
    return ps_parallel_for(n_items, work_per_item, lay_out(j, NULL, &unused), task, j);
}

static ps_status run_on_patches(const job *j, size_t work, ps_task *task) {
    return run(j, j->patches.n_patches, j->patches.max_elements * (j->patches.widen.work + work),
               task);
}

static ps_status find_global_scale(job *j, const ps_tensor *src) {
    _Atomic uint32_t key = 0;
    if (src->size) {
        j->keys[0] = &key;
        PS_TRY(ps_patches_init(&j->patches, src, src->shape, j->context.values, false));
        PS_TRY(run_on_patches(j, MEASURING_WORK, measure_patches));
    }
    const ps_float_state saved = ps_float_enter();
    j->context.global_scale =
        j->request->rule->choose_global(&j->context, ps_value_of_key(key, PS_MAGNITUDE));
    ps_float_leave(saved);
    memcpy(j->request->global_scale->data, &j->context.global_scale, sizeof(float));
    return PS_OK;
}

static ps_status encode_large_groups(job *j) {
    const size_t n = j->patches.n_groups, n_bytes = 2 * n * sizeof(uint32_t);
    void *keys = ps_alloc_or_fail(n_bytes);
    if (!keys) return PS_MEMORY_ERROR;
    j->keys[0] = memset(keys, 0, n_bytes), j->keys[1] = j->keys[0] + n;
    ps_status status = run_on_patches(j, MEASURING_WORK, measure_patches);
    if (!status) status = run(j, n, ENCODING_WORK, store_shared_scales);
    if (!status) status = run_on_patches(j, ENCODING_WORK, encode_patches);
    ps_free(keys);
    return status;
}

static ps_status init_routes(job *j) {
    const ps_quantizing_request *r = j->request;
    const ps_dtype *single = PS_TYPE(FLOAT32), *bf16 = PS_TYPE(BFLOAT16);
    const ps_dtype *scaled = j->context.values == bf16 ? single : j->context.values;
    const ps_rounding rounding = j->context.nearest_even ? PS_NEAREST_EVEN : r->cast.rounding;
    const ps_cast cast = {rounding, PS_SATURATE, r->cast.seed};
    PS_TRY(ps_route_init(&j->narrow, r->dtype, false, scaled, false, &cast));
    PS_TRY(ps_route_init(&j->narrow_bf16, r->dtype, false, bf16, false, &cast));
    PS_TRY(ps_route_init(&j->round, PS_TYPE(INT32), false, single, false, &cast));
    return ps_route_init(&j->narrow_whole, r->dtype, false, single, false, PS_PLAIN_CAST);
}

static bool is_stored(const ps_tensor *t) { return ps_is_row_major(t) && !t->swapped; }

/* Whether every patch of packed codes begins and ends on a byte. */
static bool can_pack(const ps_quantizing_request *r, const ps_tensor *src) {
    const int last = src->ndim - 1;
    for (int axis = 0; axis < last; axis++)
        if (r->group[axis] > 1) return false;
    return r->dtype->bits == 4 && last >= 0 && src->shape[last] % 2 == 0 &&
           r->group[last] % 2 == 0 && r->group[last] <= PS_MAX_PACKED_GROUP;
}

static bool parts_fit(const ps_quantizing_request *r, const ps_tensor *src) {
    const ps_tensor *global = r->global_scale, *zero = r->zero_point;
    if (r->rule->choose_global && (!global || global->dtype != PS_TYPE(FLOAT32) || !global->size))
        return false;
    if (!is_stored(r->codes) || !is_stored(r->scale) || !is_stored(zero)) return false;
    if (!src->size) return true;
    ptrdiff_t n_groups = 1;
    for (int axis = 0; axis < src->ndim; axis++) {
        if (r->group[axis] < 1) return false;
        n_groups *= (src->shape[axis] - 1) / r->group[axis] + 1;
    }
    const ptrdiff_t code_bytes = r->codes->size * r->codes->dtype->itemsize;
    return (r->packed ? can_pack(r, src) && code_bytes == src->size / 2
                      : r->codes->dtype == r->dtype && r->codes->size == src->size) &&
           r->scale->size == n_groups &&
           (zero->size == n_groups || (zero->size == 1 && !r->rule->writes_zeros));
}

static void clear(const ps_tensor *t) {
    if (t->size) memset(t->data, 0, (size_t)t->size << t->dtype->log2_size);
}

ps_status ps_quantize_groups(const ps_quantizing_request *r, const ps_tensor *src) {
    if (ps_is_complex(src->dtype))
        return ps_fail(PS_TYPE_ERROR, "cannot quantize %s", src->dtype->name);
    if (!parts_fit(r, src))
        return ps_fail(PS_VALUE_ERROR, "the codes and scales do not fit the tensor to quantize");
    job j;
    j.request = r;
    PS_TRY(ps_rule_context_init(&j.context, r, src->dtype));
    if (r->rule->choose_global) PS_TRY(find_global_scale(&j, src));
    if (!src->size) {
        if (r->rule->n_keys) clear(r->scale);
        if (r->rule->writes_zeros) clear(r->zero_point);
        return PS_OK;
    }
    PS_TRY(init_routes(&j));
    PS_TRY(ps_patches_init(&j.patches, src, r->group, j.context.values,
                           r->cast.rounding == PS_STOCHASTIC));
    if (j.patches.splits_groups && r->rule->n_keys) return encode_large_groups(&j);
    return run_on_patches(&j, ENCODING_WORK, encode_patches);
}
