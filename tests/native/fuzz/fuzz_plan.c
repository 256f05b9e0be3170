/* Converts between two layouts that the input describes, and compares with the reference. */
#include "harness.h"

enum { MOST_ELEMENTS = 1 << 15, MOST_AXES = 6, UNTOUCHED = 0x5a };

typedef struct {
    const uint8_t *at, *end;
} choices;

static int choose(choices *c, int n) { return c->at < c->end ? *c->at++ % n : 0; }

/* Gives `t` permuted, gapped, reversed and perhaps broadcast axes, in memory of just that size. */
static char *lay_out(choices *c, ps_tensor *t, bool may_repeat, size_t *n_bytes) {
    int order[MOST_AXES] = {0};
    for (int i = 0; i < t->ndim; i++) {
        int other = choose(c, i + 1);
        order[i] = order[other];
        order[other] = i;
    }
    ptrdiff_t span = t->dtype->itemsize, first = 0, gaps = 2;
    for (int i = 0; i < t->ndim; i++) {
        const int axis = order[i], kind = choose(c, 12);
        ptrdiff_t stride = kind == 1 && gaps-- > 0   ? 2 * span
                           : kind == 2               ? span + choose(c, 9)
                           : kind == 3 && may_repeat ? 0
                                                     : span;
        const ptrdiff_t reach = stride * PS_MAX(t->shape[axis] - 1, 0);
        t->strides[axis] = kind == 4 ? -stride : stride;
        first += kind == 4 ? reach : 0;
        span += reach;
    }
    const ptrdiff_t skew = choose(c, 4) == 1;
    char *memory = malloc(*n_bytes = (size_t)(span + skew));
    t->data = memory + skew + first;
    t->swapped = choose(c, 8) == 1;
    return memory;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    if (!ps_active.name) REQUIRE(ps_select_kernels(getenv("PYSCALAR_ISA")), "bad PYSCALAR_ISA");
    choices c = {data, data + size};
    ptrdiff_t shape[MOST_AXES], strides[2][MOST_AXES];
    ps_tensor src = {.dtype = &ps_dtypes[choose(&c, PS_N_DTYPES)],
                     .ndim = choose(&c, MOST_AXES + 1),
                     .size = 1,
                     shape,
                     strides[0]};
    ptrdiff_t room = choose(&c, 4) ? MOST_ELEMENTS / 32 : MOST_ELEMENTS;
    for (int axis = 0; axis < src.ndim; axis++) {
        ptrdiff_t length = 1 + choose(&c, 256);
        length = (ptrdiff_t[]){length % 5, 1 + length % 20, length, 5 * length}[choose(&c, 4)];
        src.size *= shape[axis] = PS_MIN(length, room);
        room /= PS_MAX(shape[axis], 1);
    }
    ps_tensor dst = src;
    dst.strides = strides[1];
    if (choose(&c, 4)) dst.dtype = &ps_dtypes[choose(&c, PS_N_DTYPES)];
    const ps_cast cast = {(ps_rounding)choose(&c, PS_NATURAL_ROUNDING + 1),
                          (ps_overflow)choose(&c, 3), 5};
    ps_set_num_threads(1 + choose(&c, 3));

    size_t src_bytes, dst_bytes;
    char *source = lay_out(&c, &src, true, &src_bytes),
         *target = lay_out(&c, &dst, false, &dst_bytes);
    for (size_t i = 0; i < src_bytes; i++) source[i] = (char)(ps_noise_at((uint32_t)i, size) >> 8);
    memset(target, UNTOUCHED, dst_bytes);
    REQUIRE(!ps_check_distinct_elements(&dst), "%s", ps_error_message());
    const ps_status status = ps_convert(&dst, &src, &cast, NULL);

    bool all_fit = true;
    for (uint64_t i = 0; i < (uint64_t)src.size; i++) {
        char before[16], after[16];
        ps_copy_element(&src, before, ps_element_at(&src, i));
        if (cast.overflow == PS_RAISE)
            all_fit &= !ps_cast_element(dst.dtype, after, src.dtype, before, &cast, i);
        if (status) continue;
        char *element = ps_element_at(&dst, i);
        ps_copy_element(&dst, after, element);
        require_reference(dst.dtype, after, src.dtype, before, 1, &cast, i);
        memset(element, UNTOUCHED, (size_t)dst.dtype->itemsize);
    }
    REQUIRE(all_fit == !status, "%s", ps_error_message());
    for (size_t i = 0; i < dst_bytes; i++)
        REQUIRE(target[i] == UNTOUCHED, "byte %zu was written", i);
    free(source);
    free(target);
    return 0;
}
