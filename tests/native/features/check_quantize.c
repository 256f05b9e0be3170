/* The kernels that quantize agree with their portable twins and stay within their buffers, and
 * whole jobs do not depend on the source's layout. Usage: check_quantize ISA */
#include "harness.h"

#include "quant/encode/quantize.h"
#include "quant/encode/blocks.h"

enum { MAX_VALUES = 1 << 18, MAX_COUNT = 37 };

static fenced source, entries, target;
static char wanted[4 * MAX_VALUES];

/* Mostly values of a usual size, and some of any bits. */
static uint32_t random_float(bool finite) {
    const uint32_t bits = (uint32_t)random_bits();
    if (random_below(2)) return (bits & 0x83e00000) | 0x3c000000; /* these make ties */
    if (random_below(16)) return (bits & 0x83ffffff) | 0x3c000000;
    if (finite) return bits & 0xbfffffff;
    return random_below(4) ? bits : bits & 0x80000000 ? (bits | 0x7f800000) & 0xff800000 : 0;
}

/* `n` values that end at the fence. */
static char *random_values(fenced memory, size_t n, bool is_bf16, bool finite) {
    char *values = memory.end - (n << (2 - is_bf16));
    for (size_t i = 0; i < n; i++)
        ps_store_bits(values + (i << (2 - is_bf16)), 2 - is_bf16,
                      random_float(finite) >> (is_bf16 ? 16 : 0));
    return values;
}

/* Runs a slot of both tables on `dst`, which starts as the same float32 values each time. */
#define REQUIRE_TWINS(n_bytes, call)                                                               \
    do {                                                                                           \
        void *dst = target.end - (n_bytes);                                                        \
        static char before[4 * MAX_VALUES];                                                        \
        random_values(target, ((n_bytes) + 3) / 4, false, false);                                  \
        memcpy(before, dst, n_bytes);                                                              \
        ps_portable.encode.call;                                                                   \
        memcpy(wanted, dst, n_bytes), memcpy(dst, before, n_bytes);                                \
        ps_active.encode.call;                                                                     \
        REQUIRE(!memcmp(dst, wanted, n_bytes), "%s, %zu groups of %zu", #call, count, repeat);     \
    } while (0)

static void check_nvfp4(const char *x, size_t count, size_t repeat) {
    static ps_nvfp4_bounds bounds;
    for (size_t i = 0; i < PS_NVFP4_SCALES; i++)
        for (size_t k = 0, bound = 0x3c00; k < 8; k++, bound += 32 * random_below(8))
            bounds.of_scale[i][k] = (int16_t)bound;
    uint8_t scales[MAX_COUNT];
    for (size_t j = 0; j < count; j++) scales[j] = (uint8_t)random_bits();
    REQUIRE_TWINS(count * repeat, bf16_to_nvfp4(dst, x, scales, count, &bounds));
}

static void check_kernels(size_t count, size_t repeat, bool is_bf16) {
    const size_t n = count * repeat;
    const char *x = random_values(source, n, is_bf16, false);
    const float *f = (float *)random_values(entries, count, false, true);
    for (ps_key key = PS_MAGNITUDE; key <= PS_LOWEST; key++)
        REQUIRE_TWINS(4 * count, raise_keys[is_bf16](dst, x, count, repeat, key));
    for (ps_scaling_formula formula = PS_MULTIPLY; formula <= PS_DIVIDE_IN_BF16; formula++)
        REQUIRE_TWINS(4 * n, scale[is_bf16](dst, x, f, count, repeat, formula));
    for (ps_shift shift = PS_ROUND_THEN_ADD; !is_bf16 && shift <= PS_ADD_ONLY; shift++)
        REQUIRE_TWINS(4 * n, shift(dst, f, count, repeat, shift));
    static const ps_code_range ranges[] = {{-8, 7, 15}, {0, 255, 255}, {-128, 127, 255}};
    float zeros[MAX_COUNT], large[MAX_COUNT], values[16];
    for (size_t j = 0; j < count; j++) {
        zeros[j] = (float)random_below(8);
        large[j] = 256 * f[j];
    }
    for (size_t r = 0; r < PS_COUNT(ranges); r++)
        REQUIRE_TWINS(n,
                      multiply_to_bytes[is_bf16](dst, x, large, zeros, count, repeat, &ranges[r]));
    REQUIRE_TWINS(n, divide_to_e2m1[is_bf16](dst, x, f, count, repeat));
    if (is_bf16 && repeat == PS_NVFP4_GROUP) check_nvfp4(x, count, repeat);
    ps_bounds bounds;
    for (int k = 0; k < 16; k++) values[k] = (float)(k - 8) / 8 + (float)random_below(4) / 64;
    REQUIRE(ps_bounds_init(&bounds, values), "the table is refused");
    REQUIRE_TWINS(n, count_bounds[is_bf16](dst, x, f, count, repeat, &bounds));
    x = random_values(source, n, is_bf16, true);
    if (is_bf16) REQUIRE_TWINS(2 * n, scale_in_bf16(dst, x, f, count, repeat, -0.0f));
    if (repeat != 32) return;
    REQUIRE_TWINS(n, round_blocks[is_bf16](dst, x, f, count));
    uint32_t bits[MAX_COUNT];
    uint8_t codes[32 * MAX_COUNT];
    REQUIRE_TWINS(n, truncate_blocks[is_bf16](dst, bits, x, f, f, count, 16.5f, 17));
    REQUIRE_TWINS(4 * count, truncate_blocks[is_bf16](codes, dst, x, f, f, count, 16.5f, 31));
}

static ps_tensor vector_at_end(fenced memory, const ps_dtype *type, ptrdiff_t *dims, size_t n) {
    dims[0] = (ptrdiff_t)n;
    dims[1] = type->itemsize;
    return (ps_tensor){
        memory.end - (n << type->log2_size), type, 1, .size = dims[0], dims, dims + 1};
}

typedef struct {
    const char *rule; /* or Q5_0 */
    const ps_dtype *dtype, *scale;
    bool packed;
} recipe;

/* Leaves the results before the fences of `target` and `entries`, and counts their bytes. */
static void run_recipe(const recipe *r, const ps_tensor *x, const ptrdiff_t *group, size_t *bytes) {
    ptrdiff_t dims[3][2];
    size_t n_groups = 1, n = (size_t)x->size;
    for (int a = 0; a < x->ndim; a++) n_groups *= (size_t)((x->shape[a] - 1) / group[a] + 1);
    bytes[0] = !r->dtype ? n / 32 * 22 : r->packed ? n / 2 : n;
    bytes[1] = !r->dtype ? 0 : n_groups << r->scale->log2_size;
    const ps_dtype *stored = r->dtype && !r->packed ? r->dtype : PS_TYPE(UINT8);
    const ps_tensor codes = vector_at_end(target, stored, dims[0], bytes[0]);
    if (!r->dtype) {
        bool all_finite;
        REQUIRE(!ps_quantize_ggml(&codes, x, &ps_ggml_types[PS_GGML_Q5_0], &all_finite), "%s",
                ps_error_message());
        return;
    }
    float zero = 0, largest;
    const ps_tensor scale = vector_at_end(entries, r->scale, dims[1], n_groups);
    const ps_tensor zero_point = {(char *)&zero, PS_TYPE(INT32), .size = 1};
    const ps_quantizing_request request = {
        ps_find_scale_rule(r->rule), group, r->dtype, &codes, r->packed, &scale, &zero_point,
        .cast = *PS_PLAIN_CAST};
    REQUIRE(!ps_quantize_groups(&request, x, &largest), "%s", ps_error_message());
}

/* A source with its axes in a random order gives what its row-major copy does. */
static void check_job(const recipe *r) {
    static const ptrdiff_t lengths[] = {1, 2, 3, 16, 31, 130, 300, 4100};
    static char copy[4 * MAX_VALUES], wanted_scales[4 * MAX_VALUES];
    ptrdiff_t shape[3], group[3], strides[3], plain_strides[3], size = MAX_VALUES + 1;
    const bool in_rows = r->packed || !r->dtype, is_bf16 = random_below(2);
    while (size > MAX_VALUES) {
        for (int a = 0; a < 3; a++) {
            shape[a] = lengths[random_below(PS_COUNT(lengths))];
            group[a] = in_rows ? 1 : lengths[random_below(PS_COUNT(lengths))];
        }
        if (in_rows) {
            group[2] = 32;
            shape[2] *= r->packed ? 2 : 32;
        }
        size = shape[0] * shape[1] * shape[2];
    }
    const ps_dtype *type = is_bf16 ? PS_TYPE(BFLOAT16) : PS_TYPE(FLOAT32);
    const int first = (int)random_below(3), turn = 1 + (int)random_below(2);
    for (ptrdiff_t i = 0, step = type->itemsize; i < 3; i++) {
        const int a = (first + (int)i * turn) % 3;
        strides[a] = step;
        step *= shape[a];
    }
    const ps_tensor x = {random_values(source, (size_t)size, is_bf16, random_below(2)),
                         type,
                         3,
                         .size = size,
                         shape,
                         strides};
    const ps_tensor plain = ps_row_major_like(&x, type, copy, plain_strides);
    REQUIRE(!ps_convert(&plain, &x, PS_PLAIN_CAST, NULL), "%s", ps_error_message());
    size_t bytes[2];
    run_recipe(r, &plain, group, bytes);
    memcpy(wanted, target.end - bytes[0], bytes[0]);
    memcpy(wanted_scales, entries.end - bytes[1], bytes[1]);
    memset(target.end - bytes[0], 0xa5, bytes[0]);
    memset(entries.end - bytes[1], 0xa5, bytes[1]);
    run_recipe(r, &x, group, bytes);
    REQUIRE(!memcmp(wanted, target.end - bytes[0], bytes[0]) &&
                !memcmp(wanted_scales, entries.end - bytes[1], bytes[1]),
            "%s of shape %s in groups of %s", r->rule, ps_tuple_label(shape, 3).text,
            ps_tuple_label(group, 3).text);
}

int main(int argc, char **argv) {
    REQUIRE(argc == 2 && use_isa(argv[1]), "give an instruction set that this build can run");
    source = new_fenced(4 * MAX_VALUES);
    entries = new_fenced(4 * MAX_VALUES);
    target = new_fenced(4 * MAX_VALUES);
    static const size_t repeats[] = {1, 2, 7, 8, 16, 24, 32, 33, 64, 96, 128, 256, 300};
    const ps_float_state saved = ps_float_enter();
    for (size_t count = 0; count <= MAX_COUNT; count++)
        for (size_t i = 0; i < 2 * PS_COUNT(repeats); i++)
            check_kernels(count, repeats[i / 2], i % 2);
    ps_float_leave(saved);

    const recipe recipes[] = {
        {"symmetric", PS_TYPE(INT8), PS_TYPE(FLOAT32), false},
        {"rceil", PS_TYPE(E4M3FN), PS_TYPE(E8M0FNU), false},
        {"floor", PS_TYPE(E2M1FN), PS_TYPE(E8M0FNU), true},
        {.rule = "Q5_0"},
    };
    ps_set_num_threads(3);
    for (size_t i = 0; i < 600; i++) check_job(&recipes[i % PS_COUNT(recipes)]);
    printf("%s: the kernels that quantize agree, and layouts do not matter\n", ps_active.name);
}
