/* The decoding kernels beside their portable twins, and whole sources beside plain arithmetic, with
 * every buffer against a guard page. */
#include "random_sources.h"

static fenced fences[MOST_ARRAYS];
static bool at_the_start;

static int choose(int n) { return (int)random_below((size_t)n); }

static char *allocate(int slot, size_t n_bytes) {
    return at_the_start ? fences[slot].begin : fences[slot].end - n_bytes;
}

static void *random_bytes(int slot, size_t n_bytes, uint8_t mask) {
    char *bytes = allocate(slot, n_bytes);
    for (size_t i = 0; i < n_bytes; i++) bytes[i] = (char)(random_bits() & mask);
    return bytes;
}

/* Which of two NaNs an operation keeps is up to the processor, so none of these floats is one. */
static float *finite_floats(int slot, size_t n, uint32_t mask) {
    uint32_t *bits = random_bytes(slot, 4 * n, 0xff);
    for (size_t i = 0; i < n; i++) bits[i] &= mask & ~(UINT32_C(1) << (23 + random_below(8)));
    return (float *)bits;
}

#define REQUIRE_TWINS(n_bytes, call)                                                               \
    do {                                                                                           \
        char *dst = allocate(0, n_bytes), *expected = dst;                                         \
        ps_portable.decode.call;                                                                   \
        dst = allocate(1, n_bytes);                                                                \
        ps_active.decode.call;                                                                     \
        ps_active.decode.fence();                                                                  \
        REQUIRE(memcmp(expected, dst, n_bytes) == 0, "%s, %zu bytes", #call, (size_t)(n_bytes));   \
    } while (0)

static void check_scale(size_t n, size_t repeat, ps_code_kind kind, ps_formula formula) {
    const size_t count = (n + repeat - 1) / repeat;
    const float *scales = finite_floats(2, count, ~0u), *offsets = finite_floats(3, count, ~0u);
    ps_dequantizing how = {kind, formula, .table = finite_floats(4, 16, ~0u << 16 * choose(2))};
    if (kind == PS_SMALL_FLOAT_CODES) {
        ps_route route;
        const ps_dtype *type =
            ANY_OF(PS_ID_E4M3FN, PS_ID_E5M2, PS_ID_E3M2FN, PS_ID_E4M3FNUZ, PS_ID_E2M1FN);
        REQUIRE(!ps_route_init_widening(&route, PS_TYPE(FLOAT32), type, false), "no route");
        how.table = route.params.table;
        how.decoding = route.params.decode;
    }
    const void *codes = kind == PS_FLOAT32_CODES
                            ? finite_floats(5, n, ~0u)
                            : random_bytes(5, n, kind == PS_NIBBLE_CODES ? 15 : 255);
    const ps_writing writing = {choose(3), choose(2)};
    REQUIRE_TWINS(n * ps_written_size(writing),
                  scale(dst, writing, codes, scales, offsets, n, repeat, &how));
}

static void check_fields(size_t n) {
    const uint8_t *bytes = random_bytes(2, n, 255), *words = random_bytes(3, 4 * n, 255);
    const int bits = 1 + choose(8), in_byte = choose(9 - bits), in_word = choose(32);
    REQUIRE_TWINS(2 * n, split_high_first((uint8_t *)dst, bytes, n));
    REQUIRE_TWINS(n, field_of_bytes((uint8_t *)dst, bytes, n, in_byte, bits));
    REQUIRE_TWINS(n, field_of_words((uint8_t *)dst, words, words, n, in_word, bits, 0x1111));
}

static void check_groups(size_t n, ps_code_kind kind, ps_formula formula) {
    const size_t n_groups = 1 + random_below(choose(2) ? 40 : 300);
    const size_t n_entries = n_groups * PS_BAND_ROWS;
    float *scales = finite_floats(2, n_entries, ~0u), *offsets = finite_floats(3, n_entries, ~0u);
    /* Often a row has one zero point, or one that differs from the others. */
    const bool all_alike = choose(2);
    for (size_t i = 0; i < n_entries; i++)
        offsets[i] =
            all_alike && i >= PS_BAND_ROWS ? offsets[i % PS_BAND_ROWS] : (float)choose(256);
    static const float unusual[] = {-0.0f, -1, 0.5f, 0x1p31f, INFINITY};
    if (!choose(4)) offsets[random_below(n_entries)] = unusual[choose(PS_COUNT(unusual))];
    if (!choose(8)) scales[random_below(n_entries)] = unusual[choose(PS_COUNT(unusual))];
    uint32_t *groups = random_bytes(4, 4 * n, 255);
    for (size_t i = 0; i < n; i++) groups[i] %= (uint32_t)n_groups;
    ps_grouped_band band = {.scales = scales, offsets, groups, n_groups};
    for (int r = 0; r < PS_BAND_ROWS; r++) band.codes[r] = random_bytes(5 + r, n, 255);
    const ps_dequantizing how = {.kind = kind, .formula = formula};
    const ps_writing writing = {choose(3), choose(2)};
    const size_t n_rows = 1 + random_below(PS_BAND_ROWS), pitch = n * ps_written_size(writing);
    REQUIRE_TWINS(n_rows * pitch, scale_by_group((ps_rows){dst, (ptrdiff_t)pitch, n_rows}, writing,
                                                 &band, 0, n, &how));
}

int main(int argc, char **argv) {
    REQUIRE(argc == 2 && use_isa(argv[1]), "give an instruction set that this machine has");
    for (int i = 0; i < MOST_ARRAYS; i++) fences[i] = new_fenced(300 * 8 * MOST_ELEMENTS);
    static const size_t repeats[] = {1, 3, 8, 16, 32, 48, 64, 100, 128, 300, SIZE_MAX / 2};
    const ps_float_state saved = ps_float_enter();
    for (size_t n = 0; n < 700; n += n < 140 ? 1 : 37) {
        at_the_start = n % 4 == 3;
        check_fields(n);
        for (ps_code_kind kind = PS_SIGNED_CODES; kind <= PS_UNSIGNED_CODES; kind++)
            for (ps_formula formula = PS_TIMES_SCALE; formula <= PS_TIMES_FACTOR; formula++)
                check_groups(n, kind, formula);
        for (size_t r = 0; r < PS_COUNT(repeats); r++)
            for (ps_code_kind kind = PS_SIGNED_CODES; kind <= PS_FLOAT32_CODES; kind++)
                for (ps_formula formula = PS_TIMES_SCALE; formula <= PS_TIMES_FACTOR; formula++)
                    check_scale(n, repeats[r], kind, formula);
    }
    ps_float_leave(saved);

    int n_sources = 0;
    for (int i = 0; i < 7000; i++) {
        at_the_start = i % 4 == 3;
        n_sources += check_one_source();
    }
    REQUIRE(n_sources > 3500, "only %d sources were well formed", n_sources);
    printf("%s: the twins agree, and %d sources give their values\n", ps_active.name, n_sources);
    return 0;
}
