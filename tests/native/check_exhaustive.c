/* check_exhaustive STRIDE ISA...: float32, int32 and uint32 to every narrower float, and
 * float32 to every narrower integer.
 *
 * With a stride of 1 it takes all 2^32 inputs, and otherwise every STRIDE-th block of them.
 * Rounding is monotonic, so the reference runs only as often as it takes to find, by bisection,
 * each place in a block where the result changes. The kernels run on every input. */
#include "harness.h"

enum { BLOCK = 4096, MOST_SETS = 4 };

typedef struct {
    const ps_dtype *to, *from;
    ps_cast cast;
    uint32_t inputs[BLOCK];
    char expected[BLOCK * 2], got[BLOCK * 2];
} trial;

static uint16_t reference(const trial *t, size_t i) {
    uint16_t bits = 0;
    ps_cast_element(t->to, &bits, t->from, &t->inputs[i], &t->cast, 0);
    return bits;
}

static void expect(trial *t, size_t first, uint16_t low, size_t last, uint16_t high) {
    if (low != high && first + 1 < last) {
        size_t middle = (first + last) / 2;
        uint16_t bits = reference(t, middle);
        expect(t, first, low, middle, bits);
        expect(t, middle, bits, last, high);
        return;
    }
    if (t->to->log2_size == 0) memset(t->expected + first, low, last - first);
    for (size_t i = first; t->to->log2_size && i < last; i++) memcpy(t->expected + 2 * i, &low, 2);
    ps_store_bits(t->expected + (last << t->to->log2_size), t->to->log2_size, high);
}

static uint64_t check(trial *t, uint64_t stride, char **sets, int n_sets) {
    ps_route routes[MOST_SETS];
    for (int s = 0; s < n_sets; s++)
        REQUIRE(use_isa(sets[s]) &&
                    !ps_route_init(&routes[s], t->to, false, t->from, false, &t->cast),
                "no %s", sets[s]);
    uint64_t checked = 0;
    for (uint64_t start = 0; start >> 32 == 0; start += BLOCK * stride, checked += BLOCK) {
        for (uint32_t i = 0; i < BLOCK; i++) t->inputs[i] = (uint32_t)start + i;
        /* A block's first input may be a zero or an infinity, and unlike all the others. */
        expect(t, 0, reference(t, 0), 1, reference(t, 1));
        expect(t, 1, reference(t, 1), BLOCK - 1, reference(t, BLOCK - 1));
        for (int s = 0; s < n_sets; s++) {
            ps_route_run(&routes[s], t->got, (const char *)t->inputs, BLOCK, 0);
            if (!memcmp(t->got, t->expected, (size_t)BLOCK << t->to->log2_size)) continue;
            ps_active.name = sets[s];
            require_reference(t->to, t->got, t->from, (const char *)t->inputs, BLOCK, &t->cast, 0);
            REQUIRE(false, "the reference is not monotonic from 0x%" PRIx64, start);
        }
    }
    return checked;
}

int main(int argc, char **argv) {
    REQUIRE(argc > 2 && argc - 2 <= MOST_SETS, "usage");
    static trial t;
    const ps_dtype *const sources[] = {PS_TYPE(FLOAT32), PS_TYPE(INT32), PS_TYPE(UINT32)};
    uint64_t checked = 0, n_casts = 0;
    for (size_t i = 0; i < PS_COUNT(sources); i++) EACH_DTYPE(to) {
            const bool every_mode =
                i == 0 && ps_is_float(to) && (to->bits == 16 || to == PS_TYPE(E4M3FN));
            if (to->log2_size > 1 || !(ps_is_float(to) || (i == 0 && ps_is_integer(to)))) continue;
            for (int mode = 0; mode < (every_mode ? 2 * PS_STOCHASTIC : 1); mode++) {
                t.to = to;
                t.from = sources[i];
                t.cast = every_mode ? (ps_cast){(ps_rounding)(mode / 2), (ps_overflow)(mode % 2), 0}
                                    : *PS_PLAIN_CAST;
                checked += check(&t, (uint64_t)atol(argv[1]), argv + 2, argc - 2);
                n_casts++;
            }
        }
    printf("%" PRIu64 " casts, %" PRIu64 " inputs in all, equal the reference on", n_casts,
           checked);
    for (int s = 2; s < argc; s++) printf(" %s", argv[s]);
    puts("");
}
