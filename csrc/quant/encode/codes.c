/* Scales and rounds the elements of tiles, and stores their codes. */
#include "quant/encode/job.h"

#include "layout/pack.h"

#include <math.h>

static bool adds_first(const ps_quantizing_request *r) {
    return ps_reads_zeros(r) && ps_is_float(r->zero_point->dtype);
}

/* PS_DIVIDE_STICKY for float64. The divisors are powers of two. */
static void divide_wide(double *dst, const ps_group_run *s, const float *divisors) {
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
static void round_whole(const ps_quantizing_job *j, float *values, int32_t *spare, size_t n,
                        size_t index) {
    ps_route_run(&j->round, (char *)spare, (char *)values, n, index);
    for (size_t i = 0; i < n; i++)
        values[i] = fabsf(values[i]) >= 0x1p23f ? values[i] : (float)spare[i];
}

/* From the scaled float32 values. */
static void write_integers(const ps_quantizing_job *j, ps_workspace *w, const ps_group_run *s,
                           char *dst) {
    const size_t n = s->count * s->repeat;
    float *values = (float *)w->scaled;
    const ps_route *narrow = &j->narrow_whole;
    ps_shift shift = adds_first(j->request) ? PS_ADD_THEN_ROUND : PS_ROUND_THEN_ADD;
    if (!j->context.nearest_even && adds_first(j->request)) {
        shift = PS_ADD_ONLY;
        narrow = &j->narrow;
    } else if (!j->context.nearest_even)
        round_whole(j, values, (int32_t *)w->spare, n, s->index);
    ps_active.encode.shift(values, w->groups.zeros + s->group, s->count, s->repeat, shift);
    ps_route_run(narrow, dst, w->scaled, n, s->index);
}

/* Leaves the values in `w->scaled`, and returns whether they are bfloat16. */
static bool scale_run(const ps_quantizing_job *j, ps_workspace *w, const ps_group_run *s) {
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
static void encode_bytes(const ps_quantizing_job *j, ps_workspace *w, const ps_group_run *s,
                         uint8_t *dst) {
    const ps_groups *g = &w->groups;
    const float *factors = g->factors + s->group;
    const char *values = s->values;
    bool is_bf16 = j->context.values == PS_TYPE(BFLOAT16);
    if (g->formula != PS_MULTIPLY || g->in_bf16) {
        float *ones = (float *)w->spare;
        for (size_t i = 0; i < s->count; i++) ones[i] = 1;
        is_bf16 = scale_run(j, w, s);
        values = w->scaled;
        factors = ones;
    }
    ps_active.encode.multiply_to_bytes[is_bf16](dst, values, factors, g->zeros + s->group, s->count,
                                                s->repeat, &j->context.range);
}

static void encode_run(const ps_quantizing_job *j, ps_workspace *w, const ps_group_run *s,
                       char *dst) {
    const ps_rule_context *c = &j->context;
    const ps_dtype *type = j->request->dtype;
    const bool is_integer = ps_is_integer(type) && c->values != PS_TYPE(FLOAT64);
    if (c->has_tables) {
        PS_ASSERT(s->repeat == PS_NVFP4_GROUP);
        const uint8_t *scales = (const uint8_t *)w->groups.stored_scales + s->group;
        ps_active.encode.bf16_to_nvfp4((uint8_t *)dst, s->values, scales, s->count, &c->bounds);
    } else if (c->nearest_even && is_integer && type->bits <= 8 && !adds_first(j->request)) {
        encode_bytes(j, w, s, (uint8_t *)dst);
    } else if (c->nearest_even && type == PS_TYPE(E2M1FN) &&
               w->groups.formula == PS_DIVIDE_IN_F32) {
        ps_active.encode.divide_to_e2m1[c->values == PS_TYPE(BFLOAT16)](
            (uint8_t *)dst, s->values, w->groups.factors + s->group, s->count, s->repeat);
    } else if (scale_run(j, w, s)) {
        ps_route_run(&j->narrow_bf16, dst, w->scaled, s->count * s->repeat, s->index);
    } else if (is_integer) {
        write_integers(j, w, s, dst);
    } else {
        ps_route_run(&j->narrow, dst, w->scaled, s->count * s->repeat, s->index);
    }
}

/* Packs a tile's codes, a run of consecutive indices at a time. */
static void pack_codes(const ps_quantizing_job *j, const ps_workspace *w) {
    const ps_tiling *p = &j->tiling;
    const ps_group_tile *tile = w->tile;
    ptrdiff_t step[PS_MAX_RANK], n_elements = 1, run = 0;
    for (int a = 0; a < p->rank; a++) {
        step[a] = n_elements;
        n_elements *= tile->extent[a];
        if (step[a] == p->index_step[a]) run = n_elements;
    }
    const char *codes = p->row_axis ? w->ordered_codes : w->codes;
    if (p->row_axis)
        ps_copy_entries(w->ordered_codes, step, w->codes, tile->element_step, tile->extent, p->rank,
                        0);
    for (ptrdiff_t done = 0; done < n_elements; done += run) {
        size_t index = tile->first_index;
        for (int a = 1; a < p->rank; a++)
            index += (size_t)(done / step[a] % tile->extent[a] * p->index_step[a]);
        PS_ASSERT(index % 2 == 0 && run % 2 == 0);
        ps_pack((uint8_t *)j->request->codes->data + index / 2, (const uint8_t *)codes + done,
                (size_t)run, 4);
    }
}

void ps_encode_tiles(const void *context, size_t begin, size_t end, char *scratch) {
    const ps_quantizing_job *j = context;
    const ps_tiling *p = &j->tiling;
    const int log2_size = j->request->dtype->log2_size;
    char *const codes = j->request->codes->data;
    for (size_t number = begin; number < end; number++) {
        ps_workspace w;
        ps_open_workspace(j, number, scratch, &w);
        ps_find_scales(j, &w);
        for (ps_group_run s; ps_next_run(w.tile, true, &s);) {
            char *dst = ps_stages_codes(j) ? w.codes + (s.element << log2_size)
                                           : codes + (s.index << log2_size);
            encode_run(j, &w, &s, dst);
        }
        if (j->request->packed)
            pack_codes(j, &w);
        else if (p->row_axis)
            ps_copy_entries(codes + (w.tile->first_index << log2_size), p->index_step, w.codes,
                            w.tile->element_step, w.tile->extent, p->rank, log2_size);
    }
}
