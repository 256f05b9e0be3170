/* check_routes ISA [EFFORT]: every pair, mode and policy against the reference.
 *
 * The inputs lie on and beside the target's rounding boundaries. An effort of 0 takes every
 * boundary of the targets of up to 16 bits, and every code of such sources; any other takes about
 * that many of each. Each cast also runs under a hostile floating-point environment. */
#include "harness.h"

#include "cast/range.h"

#include <fenv.h>

enum { CAPACITY = 1 << 21 };
static char inputs[CAPACITY * 8], outputs[CAPACITY * 16];
static size_t n_inputs, effort;

static void add_bits(const ps_dtype *from, uint64_t bits) {
    ps_store_bits(inputs + (n_inputs++ << from->log2_size), from->log2_size, bits);
}

static void add_around(const ps_dtype *from, const ps_real *value) {
    uint64_t bits;
    ps_encode(from, value, PS_TOWARD_ZERO, true, 0, &bits);
    for (uint64_t near = bits - 1; near != bits + 2; near++) add_bits(from, near);
}

/* A value of the target, and the tie beyond it. */
static void add_boundary(const ps_dtype *from, const ps_dtype *to, uint64_t bits) {
    ps_real value = ps_decode(to, bits);
    value.is_integer = false;
    add_around(from, &value);
    int lowest = ps_min_exponent(to),
        exponent = value.category == PS_FINITE ? value.exponent : lowest;
    int half = ps_is_float(to) ? PS_MAX(exponent, lowest) - to->mantissa_bits - 1 : -1;
    if (value.category == PS_ZERO)
        value = ps_real_from(value.negative, 1, half);
    else if (value.category == PS_FINITE && exponent - half < 64)
        value.significand |= UINT64_C(1) << (63 - (exponent - half));
    add_around(from, &value);
}

static void add_codes(const ps_dtype *from, const ps_dtype *of) {
    const size_t all = (size_t)1 << PS_MIN(8 * of->itemsize, 16);
    const bool complete = of->log2_size < 2 && (!effort || all <= 256);
    const uint64_t max = ps_max_code(of), sign = ps_sign_bit(of),
                   normal = UINT64_C(1) << of->mantissa_bits;
    const uint64_t edges[] = {0,       1,   2,       normal - 1, normal,
                              max - 1, max, max + 1, max + 2,    sign - 1};
    const size_t n = complete ? all : effort ? effort : all;
    for (size_t i = 0; i < n + 2 * PS_COUNT(edges); i++) {
        uint64_t bits = i >= n     ? edges[(i - n) / 2] | (i % 2 ? sign : 0)
                        : complete ? i
                                   : random_bits();
        if (i < n && !complete && ps_is_integer(of))
            bits = (uint64_t)((int64_t)bits >> random_below(64)); /* every magnitude */
        of == from ? add_bits(from, bits) : add_boundary(from, of, bits);
    }
}

/* Whole groups of ordinary values, which the kernels take the short way. */
static void add_ordinary(const ps_dtype *from) {
    for (int i = 0; i < 256; i++) {
        ps_real value = ps_real_from(random_bits() & 1, random_bits() | UINT64_C(1) << 63,
                                     (int)random_below(10) - 68);
        uint64_t bits;
        ps_encode(from, &value, PS_TOWARD_ZERO, true, 0, &bits);
        add_bits(from, bits);
    }
}

/* Where a kernel's short way may end. */
static void add_powers_of_two(const ps_dtype *from) {
    for (int i = 0; i < 2 * 65; i++) {
        const ps_real value = ps_real_from(i % 2, 1, i / 2);
        add_around(from, &value);
    }
}

/* One hard value sends its neighbours the long way too, so each input also fills a group alone. */
static void check_alone(const ps_dtype *to, const ps_dtype *from) {
    const size_t n =
        strcmp(ps_active.name, "avx512") ? strcmp(ps_active.name, "avx2") ? 16 : 32 : 64;
    ps_route route;
    REQUIRE(!ps_route_init(&route, to, false, from, false, PS_PLAIN_CAST), "%s",
            ps_error_message());
    for (size_t i = 0; i < n_inputs >> ps_is_complex(from); i++) {
        char group[64 * 16];
        ps_active.copy_strided[from->log2_size](group, from->itemsize,
                                                inputs + (i << from->log2_size), 0, n);
        const ps_float_state saved = ps_float_enter();
        ps_route_run(&route, outputs, group, n, 0);
        ps_float_leave(saved);
        require_reference(to, outputs, from, group, 1, PS_PLAIN_CAST, 0);
        REQUIRE(!memcmp(outputs, outputs + to->itemsize, (n - 1) << to->log2_size),
                "%s to %s: the lanes differ", from->name, to->name);
    }
}

/* What passes the screen of overflow="raise" must fit, whichever way it is rounded. */
static void check_screen(const ps_dtype *to, const ps_dtype *from) {
    const ps_screen screen = ps_range_screen(to, &(ps_tensor){.dtype = from});
    for (size_t i = 0; i < n_inputs >> ps_is_complex(from); i++) {
        const char *element = inputs + (i << from->log2_size);
        if (!ps_screen_passes(&screen, element, 1)) continue;
        for (ps_rounding rounding = PS_TOWARD_POSITIVE; rounding <= PS_TOWARD_NEGATIVE; rounding++)
            REQUIRE(
                !ps_cast_element(to, outputs, from, element, &(ps_cast){rounding, PS_RAISE, 0}, 0),
                "%s 0x%" PRIx64 " passed for %s", from->name,
                ps_load_bits(element, from->log2_size), to->name);
    }
}

static uint64_t control_register(uint64_t set) {
#if defined(__x86_64__)
    if (set) __builtin_ia32_ldmxcsr(__builtin_ia32_stmxcsr() | 0x8040);
    return __builtin_ia32_stmxcsr();
#else
    uint64_t fpcr;
    __asm__ volatile("mrs %0, fpcr" : "=r"(fpcr));
    if (set) __asm__ volatile("msr fpcr, %0" ::"r"(fpcr |= 3 << 24)); /* and default NaNs */
    return fpcr;
#endif
}

/* Takes each hardware rounding mode in turn, with and without flush-to-zero. */
static void check_cast(const ps_dtype *to, const ps_dtype *from, const ps_cast *cast) {
    static const int modes[] = {FE_TONEAREST, FE_UPWARD, FE_DOWNWARD, FE_TOWARDZERO};
    ptrdiff_t n = (ptrdiff_t)n_inputs >> ps_is_complex(from), full_length = PTRDIFF_MAX / 2;
    const ps_tensor src = {inputs, from, 1, .size = n, &n, &(ptrdiff_t){from->itemsize}};
    char *const out = outputs + (random_below(64) << to->log2_size); /* kernels align a long run */
    const ps_tensor dst = {out, to, 1, .size = n, &n, &(ptrdiff_t){to->itemsize}};
    const ps_frame frame = {1, &full_length, (UINT64_C(1) << 32) - 77}; /* across a change of key */

    fesetround(modes[random_below(4)]);
    feclearexcept(FE_ALL_EXCEPT);
    const uint64_t before = control_register(random_below(2));
    const int mode = fegetround();
    ps_status status = ps_convert(&dst, &src, cast, &frame);
    REQUIRE(control_register(0) == before && !fetestexcept(FE_ALL_EXCEPT),
            "%s to %s, overflow %d: the state changed", from->name, to->name, cast->overflow);
    REQUIRE(fegetround() == mode, "the rounding mode changed");
    fesetenv(FE_DFL_ENV);

    ps_fit fit = PS_FITS;
    ptrdiff_t first = 0;
    for (char unused[16]; cast->overflow == PS_RAISE && !fit && first < n; first++)
        fit = ps_cast_element(to, unused, from, inputs + (first << from->log2_size), cast,
                              frame.origin + (uint64_t)first);
    REQUIRE(!status == !fit, "%s to %s: %s", from->name, to->name, ps_error_message());
    char place[48];
    snprintf(place, sizeof place, "index %" PRIu64 " ", frame.origin + (uint64_t)first - 1);
    if (fit)
        REQUIRE(strstr(ps_error_message(), place), "%s, not %s", ps_error_message(), place);
    else
        require_reference(to, out, from, inputs, (size_t)n, cast, frame.origin);
}

int main(int argc, char **argv) {
    REQUIRE(argc > 1 && use_isa(argv[1]), "no such instruction set here");
    effort = argc > 2 ? (size_t)atol(argv[2]) : 0;
    ps_set_num_threads(2);
    uint64_t checked = 0;
    EACH_DTYPE(from) EACH_DTYPE(to) {
        n_inputs = 0;
        add_ordinary(from->part);
        add_codes(from->part, from->part);
        if (from->part->log2_size > 1) add_powers_of_two(from->part);
        if (from->part->log2_size > (effort ? 0 : 1) && to->part != from->part)
            add_codes(from->part, to->part);
        if (from->log2_size) check_alone(to, from);
        check_screen(to, from);
        for (ps_rounding rounding = 0; rounding <= PS_STOCHASTIC; rounding++)
            for (ps_overflow overflow = 0; overflow <= PS_RAISE; overflow++) {
                check_cast(to, from, &(ps_cast){rounding, overflow, random_bits()});
                if (overflow != PS_RAISE) checked += n_inputs >> ps_is_complex(from);
            }
    }
    printf("%s: %" PRIu64 " casts equal the reference\n", argv[1], checked);
}
