/* check_new_dtypes ISA [EVERY]: what would happen if dtypes.def had another float.
 *
 * Each made-up format is cast to and from the listed dtypes, and must give the reference's bits.
 * That holds the routes to choosing their kernels on a format's facts. Of the signed formats of up
 * to 8 bits, one in EVERY is tried, 11 by default. */
#include "made_up.h"

#include <sys/wait.h>

enum { N = 256 + 3 };

static void check_pair(const ps_dtype *to, const ps_dtype *from, const ps_dtype *new_type) {
    static char inputs[N * 16], outputs[N * 16];
    ptrdiff_t n = N;
    const ps_tensor src = {inputs, from, 1, .size = n, &n, &(ptrdiff_t){from->itemsize}};
    const ps_tensor dst = {outputs, to, 1, .size = n, &n, &(ptrdiff_t){to->itemsize}};
    for (ps_rounding rounding = 0; rounding <= PS_STOCHASTIC; rounding++) {
        fill_hard(inputs, from, new_type, N);
        for (int i = 0; from->itemsize == 1 && i < 256; i++) inputs[i] = (char)i;
        for (ps_overflow overflow = 0; overflow <= PS_RAISE; overflow++) {
            const ps_cast cast = {rounding, overflow, random_bits()};
            const ps_status status = ps_convert(&dst, &src, &cast, NULL);
            ps_fit fit = PS_FITS;
            for (size_t i = 0; overflow == PS_RAISE && !fit && i < N; i++)
                fit = ps_cast_element(to, (char[16]){0}, from, inputs + (i << from->log2_size),
                                      &cast, i);
            REQUIRE(!status == !fit, "%s to %s: %s", from->name, to->name, ps_error_message());
            if (!fit) require_reference(to, outputs, from, inputs, N, &cast, 0);
        }
    }
}

/* Cached tables are found by a dtype's id. A complex dtype has no tables, so the format borrows the
 * id of one, in a process of its own. */
static void check_format(ps_dtype *type) {
    static const ps_dtype_id others[] = {
        PS_ID_BOOL,    PS_ID_INT4,     PS_ID_UINT8,    PS_ID_INT32,   PS_ID_INT64,
        PS_ID_FLOAT16, PS_ID_BFLOAT16, PS_ID_FLOAT32,  PS_ID_FLOAT64, PS_ID_E4M3FNUZ,
        PS_ID_E8M0FNU, PS_ID_E2M1FN,   PS_ID_COMPLEX64};
    type->id = PS_ID_COMPLEX128;
    const pid_t child = fork();
    if (child == 0) {
        check_pair(type, type, type);
        for (size_t i = 0; i < PS_COUNT(others); i++) {
            check_pair(&ps_dtypes[others[i]], type, type);
            check_pair(type, &ps_dtypes[others[i]], type);
        }
        _exit(0);
    }
    int status;
    REQUIRE(child > 0 && waitpid(child, &status, 0) == child && status == 0, "%s", type->name);
    random_bits(); /* or every child would draw the same numbers */
}

int main(int argc, char **argv) {
    REQUIRE(argc > 1 && use_isa(argv[1]), "no such instruction set here");
    const int every = argc > 2 ? atoi(argv[2]) : 11;
    static const int bias_offsets[] = {0, 9, -12, 110, -110, 135, -200};
    int seen = 0, checked = 0;
    made_up m;
    for (int exponent_bits = 1; exponent_bits <= 7; exponent_bits++)
        for (int mantissa_bits = 0; exponent_bits + mantissa_bits <= 7; mantissa_bits++)
            for (ps_specials specials = 0; specials < PS_SPECIALS_FNU; specials++)
                for (size_t i = 0; i < PS_COUNT(bias_offsets); i++)
                    if (make_up(&m, exponent_bits, mantissa_bits, bias_offsets[i], specials,
                                false) &&
                        seen++ % every == 0) {
                        check_format(&m.type);
                        checked++;
                    }

    static const ps_float_format odd_ones[] = {
        {8, 0, 100, PS_SPECIALS_FNU, false},  {8, 3, 15, PS_SPECIALS_FNU, false},
        {4, 0, 7, PS_SPECIALS_FNU, false},    {8, 3, 1030, PS_SPECIALS_IEEE, false},
        {16, 9, 31, PS_SPECIALS_IEEE, false}, {16, 7, 128, PS_SPECIALS_P3109, false}};
    for (size_t i = 0; i < PS_COUNT(odd_ones); i++, checked++) {
        snprintf(m.name.text, sizeof m.name.text, "odd format %zu", i);
        ps_dtype_from_format(&m.type, &odd_ones[i], m.name.text);
        check_format(&m.type);
    }
    printf("%s: %d made-up dtypes cast as the reference does\n", argv[1], checked);
}
