#include "compare/distance.h"

#include "kernels/kernels.h"
#include "runtime/pool.h"

enum { BLOCK = 512 };

typedef struct {
    uint64_t *dst;
    const ps_tensor *a, *b;
    ps_ordering order;
} job;

static void measure(const void *context, size_t begin, size_t end, PS_UNUSED char *scratch) {
    const job *j = context;
    const ps_dtype *type = j->a->dtype;
    const char *a = j->a->data, *b = j->b->data;
    if (type->kind == 'b') {
        for (size_t i = begin; i < end; i++) j->dst[i] = !a[i] != !b[i];
        return;
    }
    for (size_t at = begin; at < end; at += BLOCK) {
        uint64_t parts[2 * BLOCK];
        const bool paired = ps_is_complex(type);
        const size_t n = PS_MIN(BLOCK, end - at), offset = at << type->log2_size;
        ps_active.distance[type->part->log2_size](paired ? parts : j->dst + at, a + offset,
                                                  b + offset, n << paired, &j->order);
        for (size_t i = 0; paired && i < n; i++)
            j->dst[at + i] = PS_MAX(parts[2 * i], parts[2 * i + 1]);
    }
}

ps_status ps_ulp_distance(uint64_t *dst, const ps_tensor *a, const ps_tensor *b) {
    const ps_dtype *part = a->dtype->part;
    const job j = {dst,
                   a,
                   b,
                   {.is_float = ps_is_float(part),
                    .mask = ps_value_mask(part),
                    .sign_bit = ps_sign_bit(part),
                    .nan_above = ps_max_code(part) + ps_format_has_infinity(&part->float_format),
                    .nan = ps_format_has_one_zero(&part->float_format) ? ps_nan_code(part) : 0}};
    return ps_parallel_for((size_t)a->size, 16 + 2 * (size_t)a->dtype->itemsize, 0, measure, &j);
}
