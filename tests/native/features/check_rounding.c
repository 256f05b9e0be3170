/* check_rounding ISA [FORMATS]: rounding to a float format, against the reference.
 *
 * It takes every signed format of up to 8 bits, the float dtypes, and FORMATS wider ones, 400 by
 * default. Runs have odd lengths and end at a guard page, and the caller rounds in another
 * direction. */
#include "made_up.h"

#include "cast/round.h"

#include <fenv.h>

enum { MOST = 1100 };
static fenced input, output;
static uint64_t n_checked;

static void require_rounded(const ps_tensor *dst, const ps_tensor *src, const ps_dtype *format,
                            const ps_cast *cast, uint64_t origin) {
    const ps_dtype *to = dst->dtype, *from = src->dtype;
    const size_t parts = ps_is_complex(to) && ps_is_complex(from) ? 2 : 1;
    for (size_t i = 0; i < (size_t)src->size * parts; i++) {
        const char *in = src->data + (i << from->log2_size) / parts;
        const char *got = dst->data + (i << to->log2_size) / parts;
        char code[8], wanted[16];
        ps_cast_element(format, code, from->part, in, cast, origin * parts + i);
        ps_cast_element(parts == 2 ? to->part : to, wanted, format, code, PS_PLAIN_CAST, 0);
        REQUIRE(!memcmp(got, wanted, (size_t)to->itemsize / parts),
                "%s: %s 0x%" PRIx64 " to %s in %s, rounding %d, overflow %d: 0x%" PRIx64
                ", not 0x%" PRIx64,
                ps_active.name, from->name, ps_load_bits(in, from->part->log2_size), format->name,
                to->name, cast->rounding, cast->overflow, ps_load_bits(got, to->part->log2_size),
                ps_load_bits(wanted, to->part->log2_size));
    }
    n_checked += (uint64_t)src->size;
}

static void check_rounding(const ps_dtype *to, const ps_dtype *format, const ps_dtype *from) {
    if (!ps_holds(to, format)) return;
    for (ps_rounding rounding = 0; rounding <= PS_STOCHASTIC; rounding++) {
        ptrdiff_t n = (ptrdiff_t)random_below(MOST), full_length = PTRDIFF_MAX / 2;
        const ps_tensor src = {input.end - n * from->itemsize, from, 1, .size = n, &n,
                               &(ptrdiff_t){from->itemsize}};
        const ps_tensor dst = {output.end - n * to->itemsize, to, 1, .size = n, &n,
                               &(ptrdiff_t){to->itemsize}};
        const ps_frame frame = {1, &full_length, (UINT64_C(1) << 32) - 77}; /* two keys */
        const ps_cast cast = {rounding, (ps_overflow)random_below(2), random_bits()};
        fill_hard(src.data, from, format, (size_t)n);
        const int direction = random_below(2) ? FE_UPWARD : FE_TOWARDZERO;
        fesetround(direction);
        REQUIRE(!ps_round(&dst, &src, format, &cast, &frame), "%s", ps_error_message());
        REQUIRE(fegetround() == direction, "the caller's rounding direction changed");
        require_rounded(&dst, &src, format, &cast, frame.origin);
    }
}

static const ps_dtype *random_holder(const ps_dtype *format) {
    for (;;) {
        const ps_dtype *type = &ps_dtypes[random_below(PS_N_DTYPES)];
        if (ps_holds(type, format)) return type;
    }
}

static void check_format(const ps_dtype *format) {
    check_rounding(PS_TYPE(FLOAT32), format, PS_TYPE(FLOAT32));
    check_rounding(PS_TYPE(FLOAT64), format, PS_TYPE(FLOAT64));
    check_rounding(random_holder(format), format, &ps_dtypes[random_below(PS_N_DTYPES)]);
}

/* Often the bias puts an end of the format at the same end of float32 or float64. */
static bool make_up_wide(made_up *m) {
    const ps_dtype *hub = random_below(3) ? PS_TYPE(FLOAT32) : PS_TYPE(FLOAT64);
    const int most = ps_format_exponent_bits(&hub->float_format);
    const int exponent_bits = random_below(3) ? 1 + (int)random_below((size_t)most) : most;
    const int drawn = (int)random_below((size_t)hub->mantissa_bits + 4);
    const int mantissa_bits = PS_MIN(drawn, hub->mantissa_bits);
    const int room = hub->bias - ((1 << (exponent_bits - 1)) - 1);
    const int offsets[] = {0, 1 - room, -room,
                           room +
                               (int)random_below((size_t)(hub->mantissa_bits - mantissa_bits + 1))};
    return make_up(m, exponent_bits, mantissa_bits, offsets[random_below(PS_COUNT(offsets))],
                   (ps_specials)random_below(PS_SPECIALS_FNU), !random_below(4));
}

int main(int argc, char **argv) {
    REQUIRE(argc > 1 && use_isa(argv[1]), "no such instruction set here");
    input = new_fenced(MOST * 16);
    output = new_fenced(MOST * 16);
    made_up m;
    for (int exponent_bits = 1; exponent_bits <= 7; exponent_bits++)
        for (int mantissa_bits = 0; exponent_bits + mantissa_bits <= 7; mantissa_bits++)
            for (ps_specials specials = 0; specials < PS_SPECIALS_FNU; specials++)
                for (int flushes = 0; flushes < 2; flushes++)
                    if (make_up(&m, exponent_bits, mantissa_bits, 0, specials, flushes))
                        check_format(&m.type);
    EACH_DTYPE(format) EACH_DTYPE(from) {
        if (ps_is_float(format)) check_rounding(random_holder(format), format, from);
    }
    for (int left = argc > 2 ? atoi(argv[2]) : 400; left > 0;)
        if (make_up_wide(&m)) {
            check_format(&m.type);
            left--;
        }
    printf("%s: %" PRIu64 " roundings to formats equal the reference\n", argv[1], n_checked);
}
