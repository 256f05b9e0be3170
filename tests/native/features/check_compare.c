/* The comparison kernels agree with the portable ones and with the reference for one pair, at odd
 * lengths that end at a guard page. */
#include "harness.h"

#include "compare/figures.h"
#include "compare/summary.h"
#include "compare/profile.h"

#include <math.h>

enum { LONGEST = 2200 };

typedef struct {
    ps_figures figures;
    ps_summary summary;
    uint64_t histogram[PS_ERROR_BINS], needed_ulps, counted;
} outcome;

static void store(const ps_dtype *type, char *dst, double value) {
    const ps_cast saturating = {PS_NEAREST_EVEN, PS_SATURATE, 0};
    ps_cast_element(type, dst, PS_TYPE(FLOAT64), &value, &saturating, 0);
}

/* Nearby values, and in every other case a few random bit patterns. */
static void fill(const ps_tensor *actual, const ps_tensor *expected, bool wild) {
    for (ptrdiff_t i = 0; i < actual->size; i++) {
        char *a = ps_element_at(actual, (uint64_t)i), *e = ps_element_at(expected, (uint64_t)i);
        const double value = ldexp((double)(int32_t)random_bits(), -29 - (int)random_below(9));
        store(expected->dtype, e, value);
        store(actual->dtype, a, value * (i < 16 ? 9 : 1 + (double)random_below(3) / 200));
        if (wild && !random_below(50)) fill_randomly(a, (size_t)actual->dtype->itemsize);
        if (wild && !random_below(50)) fill_randomly(e, (size_t)expected->dtype->itemsize);
    }
}

static void run(const ps_comparison *c, outcome *found) {
    static ps_sample sample;
    ps_profile *profile = malloc(ps_profile_bytes(1));
    const ps_whole whole = {c->actual->shape, &(ptrdiff_t){0}, 1, 1};
    memset(found, 0, sizeof *found);
    REQUIRE(!ps_compare(c, true, &found->figures), "%s", ps_error_message());
    found->counted = found->figures.mismatches;
    REQUIRE(!ps_compare(c, false, &found->figures) && !ps_summarize(c->expected, &found->summary) &&
                !ps_take_profile(c, &whole, profile, &sample),
            "%s", ps_error_message());
    memcpy(found->histogram, profile->histogram, sizeof found->histogram);
    found->needed_ulps = profile->needs.ulps;
    free(profile);
}

static void check(const ps_comparison *c, const char *isa) {
    static outcome portable, own;
    use_isa("portable");
    run(c, &portable);
    use_isa(isa);
    run(c, &own);
    const char *a = c->actual->dtype->name, *e = c->expected->dtype->name;
    REQUIRE(!memcmp(&portable, &own, sizeof own), "%s against %s: the twins differ", a, e);

    uint64_t mismatches = 0, misrounded = 0;
    double max_abs = 0, max_ulp_error = 0, max_used = 0;
    for (ptrdiff_t i = 0; i < c->actual->size; i++) {
        ps_example x;
        ps_find_example(c, (uint64_t)i, &x);
        mismatches += x.pair.mismatch;
        max_used = fmax(max_used, x.details.used);
        if (!x.pair.finite) continue;
        misrounded += x.details.misrounded;
        max_abs = fmax(max_abs, x.pair.absolute);
        max_ulp_error = fmax(max_ulp_error, x.pair.ulp_error);
    }
    const ps_measures *m = &own.figures.measures;
    REQUIRE(own.figures.mismatches == mismatches && own.counted == mismatches &&
                m->misrounded == misrounded && m->max_used == max_used && m->max_abs == max_abs &&
                m->max_ulp_error == max_ulp_error,
            "%s against %s: the reference differs", a, e);
}

/* A block of zeros, which all match, and one pair on either side of half a step apart. */
static void check_half_steps(const char *isa) {
    static const uint32_t starts[] = {0,          0x00800000, 0x3f7f0000,
                                      0x3f800000, 0x3f810000, 0x7f7f0000};
    static const int32_t offsets[] = {0x3fff, 0x4000, 0x4001, 0x7fff,
                                      0x8000, 0x8001, 0xc000, 0x10000};
    static uint16_t a[2 * PS_COMPARE_BLOCK];
    static uint32_t e[2 * PS_COMPARE_BLOCK];
    ptrdiff_t n = PS_COUNT(a);
    const ps_tensor actual = {(char *)a, PS_TYPE(BFLOAT16), 1, .size = n, &n, &(ptrdiff_t){2}};
    const ps_tensor expected = {(char *)e, PS_TYPE(FLOAT32), 1, .size = n, &n, &(ptrdiff_t){4}};
    /* These set the records and fill the list of the worst, so that later blocks are screened. */
    for (int i = 0; i < PS_WORST; i++) {
        a[i] = 0x7000;
        e[i] = 0x3f800000;
    }
    for (size_t s = 0; s < PS_COUNT(starts); s++)
        for (size_t k = 0; k < 2 * PS_COUNT(offsets); k++) {
            a[n - 1] = (uint16_t)(starts[s] >> 16);
            e[n - 1] = starts[s] + (uint32_t)(k % 2 ? -offsets[k / 2] : offsets[k / 2]);
            check(&(ps_comparison){&actual, &expected, NULL, {.format = actual.dtype}}, isa);
        }
}

/* Long runs with few records, so that most blocks are judged in float32. */
static void check_screening(const char *isa) {
    static uint16_t a[16 * PS_COMPARE_BLOCK];
    static float e[16 * PS_COMPARE_BLOCK];
    ptrdiff_t n = PS_COUNT(a);
    const ps_tensor actual = {(char *)a, PS_TYPE(BFLOAT16), 1, .size = n, &n, &(ptrdiff_t){2}};
    const ps_tensor expected = {(char *)e, PS_TYPE(FLOAT32), 1, .size = n, &n, &(ptrdiff_t){4}};
    for (int options = 0; options < 24; options++) {
        fill(&actual, &expected, false);
        /* These set the records early. */
        for (int i = 0; i < 16; i++) store(actual.dtype, (char *)&a[i], e[i] * 1.02);
        const ps_rule rule = {.format = actual.dtype,
                              .ulps = (uint64_t)(options / 8 * 3),
                              .ulp_error = options & 1,
                              .atol = (options & 2) / 100.0,
                              .rtol = (options & 4) / 300.0};
        check(&(ps_comparison){&actual, &expected, NULL, rule}, isa);
    }
}

int main(int argc, char **argv) {
    const char *isa = argc > 1 ? argv[1] : "portable";
    REQUIRE(use_isa(isa), "no %s here", isa);
    const fenced first = new_fenced(16 * LONGEST), second = new_fenced(16 * LONGEST);
    int n_cases = 0;
    EACH_DTYPE(a) EACH_DTYPE(e) {
        if (!ps_is_available(a) || !ps_is_available(e)) continue;
        ptrdiff_t n = (ptrdiff_t)random_below(random_below(3) ? 70 : LONGEST);
        const ps_tensor actual = {first.end - n * a->itemsize, a, 1, .size = n, &n,
                                  &(ptrdiff_t){a->itemsize}};
        const ps_tensor expected = {second.end - n * e->itemsize, e, 1, .size = n, &n,
                                    &(ptrdiff_t){e->itemsize}};
        fill(&actual, &expected, random_below(2));
        const ps_rule rule = {
            .format = a->part,
            .is_complex = ps_is_complex(a),
            .cast = {random_below(2) ? PS_NATURAL_ROUNDING
                                     : (ps_rounding)random_below(PS_STOCHASTIC),
                     (ps_overflow)random_below(3), 0},
            .ulps = random_below(3),
            .ulp_error = (double)random_below(3) / 2,
            .atol = (double)random_below(2) / 1000,
            .rtol = (double)random_below(2) / 300,
            .equal_nan = random_below(2),
            .signed_zeros = !random_below(4),
        };
        check(&(ps_comparison){&actual, &expected, NULL, rule}, isa);
        n_cases++;
    }
    check_half_steps(isa);
    check_screening(isa);
    printf("%s: %d comparisons equal the reference\n", isa, n_cases);
}
