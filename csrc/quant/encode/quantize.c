/* Checks a request, and runs the passes that it needs. */
#include "quant/encode/quantize.h"

#include "layout/prefault.h"
#include "quant/encode/job.h"

enum { MEASURING_WORK = 8, ENCODING_WORK = 24 }; /* per element; see pool.h */
enum { WORTH_PREPARING = 1 << 15 };              /* elements */

static ps_status run(const ps_quantizing_job *j, size_t n_items, size_t work_per_item,
                     ps_task *task) {
    ps_workspace unused;
    return ps_parallel_for(n_items, work_per_item, ps_lay_out_workspace(j, NULL, &unused), task, j);
}

static ps_status run_on_tiles(const ps_quantizing_job *j, size_t work, ps_task *task) {
    return run(j, j->tiling.n_tiles, j->tiling.max_elements * (j->tiling.widen.work + work), task);
}

static ps_status find_global_scale(ps_quantizing_job *j, const ps_tensor *src) {
    _Atomic uint32_t key = 0;
    if (src->size) {
        j->keys[0] = &key;
        PS_TRY(ps_tiling_init(&j->tiling, src, src->shape, j->context.values, false));
        PS_TRY(run_on_tiles(j, MEASURING_WORK, ps_measure_tiles));
    }
    const ps_float_state saved = ps_float_enter();
    j->context.global_key = key;
    float *scale = &j->context.global_scale;
    memcpy(scale, j->request->global_scale->data, sizeof *scale);
    if (*scale == 0)
        *scale = j->request->rule->choose_global(&j->context, ps_value_of_key(key, PS_MAGNITUDE));
    ps_float_leave(saved);
    memcpy(j->request->global_scale->data, scale, sizeof *scale);
    return PS_OK;
}

static void prepare_rule(ps_quantizing_job *j) {
    const ps_tiling *p = &j->tiling;
    const ptrdiff_t repeat = p->group[p->row_axis];
    if (p->src->size < WORTH_PREPARING || p->splits_groups || p->size[p->row_axis] % repeat) return;
    const ps_float_state saved = ps_float_enter();
    j->request->rule->prepare(&j->context, (size_t)repeat);
    ps_float_leave(saved);
}

static ps_status encode_large_groups(ps_quantizing_job *j) {
    const size_t n = j->tiling.n_groups, n_bytes = 2 * n * sizeof(uint32_t);
    void *keys = ps_alloc_or_fail(n_bytes);
    if (!keys) return PS_MEMORY_ERROR;
    memset(keys, 0, n_bytes);
    j->keys[0] = keys;
    j->keys[1] = j->keys[0] + n;
    ps_status status = run_on_tiles(j, MEASURING_WORK, ps_measure_tiles);
    if (!status) status = run(j, n, ENCODING_WORK, ps_store_shared_scales);
    if (!status) status = run_on_tiles(j, ENCODING_WORK, ps_encode_tiles);
    ps_free(keys);
    return status;
}

static ps_status init_routes(ps_quantizing_job *j) {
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

/* Whether every tile of packed codes begins and ends on a byte. */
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

static ps_status quantize(const ps_quantizing_request *r, const ps_tensor *src,
                          _Atomic uint32_t *largest) {
    if (ps_is_complex(src->dtype))
        return ps_fail(PS_TYPE_ERROR, "cannot quantize %s", src->dtype->name);
    if (!parts_fit(r, src))
        return ps_fail(PS_VALUE_ERROR, "the codes and scales do not fit the tensor to quantize");
    ps_quantizing_job j;
    j.request = r;
    j.largest = largest;
    PS_TRY(ps_rule_context_init(&j.context, r, src->dtype));
    if (r->rule->choose_global) PS_TRY(find_global_scale(&j, src));
    if (!src->size) {
        if (r->rule->n_keys) clear(r->scale);
        if (r->rule->writes_zeros) clear(r->zero_point);
        return PS_OK;
    }
    PS_TRY(ps_prefault(r->codes));
    PS_TRY(init_routes(&j));
    PS_TRY(ps_tiling_init(&j.tiling, src, r->group, j.context.values,
                          r->cast.rounding == PS_STOCHASTIC));
    if (r->rule->prepare) prepare_rule(&j);
    if (j.tiling.splits_groups && r->rule->n_keys) return encode_large_groups(&j);
    return run_on_tiles(&j, ENCODING_WORK, ps_encode_tiles);
}

ps_status ps_quantize_groups(const ps_quantizing_request *r, const ps_tensor *src, float *largest) {
    _Atomic uint32_t key = 0;
    const ps_status status = quantize(r, src, &key);
    *largest = ps_value_of_key(key, PS_MAGNITUDE);
    return status;
}
