#include "number/neighbours.h"

#include "number/scalar.h"
#include "runtime/pool.h"

#include <math.h>

enum { WORK = 200 }; /* per element; see pool.h */

typedef struct {
    const ps_dtype *type;
    void *dst;
    const char *src, *toward;
    size_t toward_step;
} job;

static uint64_t bits_at(const job *j, size_t i) {
    const int log2_size = j->type->log2_size;
    return ps_load_bits(j->src + (i << log2_size), log2_size) & ps_value_mask(j->type);
}

static uint64_t next_bits(const ps_dtype *type, uint64_t bits, double toward) {
    const ps_float_format *f = &type->float_format;
    const double value = ps_float_value(type, bits);
    if (isnan(value)) return bits;
    if (isnan(toward)) return ps_format_nan_code(f);
    const uint64_t sign_bit = ps_format_sign_bit(f);
    if (value == 0) {
        if (toward == 0 && ps_format_has_one_zero(f)) return 0;
        return (signbit(toward) ? sign_bit : 0) | (toward != 0);
    }
    if (value == toward) return bits;
    const uint64_t code = bits & ~sign_bit;
    if ((value < toward) == (value > 0)) {
        const bool can_overflow = ps_format_has_infinity(f) || ps_format_has_nan(f);
        return code < ps_format_max_code(f) || can_overflow ? (bits & sign_bit) | (code + 1) : bits;
    }
    if (code == 1 && ps_format_has_one_zero(f)) return 0;
    return code ? bits - 1 : bits; /* an unsigned format has nothing below its first code */
}

static void step(const void *context, size_t begin, size_t end, PS_UNUSED char *scratch) {
    const job *j = context;
    const int log2_size = j->type->log2_size;
    for (size_t i = begin; i < end; i++) {
        double toward;
        memcpy(&toward, j->toward + i * j->toward_step, sizeof toward);
        ps_store_bits((char *)j->dst + (i << log2_size), log2_size,
                      next_bits(j->type, bits_at(j, i), toward));
    }
}

ps_status ps_next_values(const ps_dtype *type, char *dst, const char *src, size_t n,
                         const char *toward, bool same_direction) {
    PS_ASSERT(ps_is_float(type));
    const job j = {type, dst, src, toward, same_direction ? 0 : sizeof(double)};
    return ps_parallel_for(n, WORK, 0, step, &j);
}

static double gap_above(const ps_float_format *f, uint64_t bits) {
    const uint64_t code = bits & ~ps_format_sign_bit(f);
    if (code > ps_format_max_code(f) || (bits && bits == ps_format_nan_code(f))) return NAN;
    const int exponent =
        PS_MAX((int)(code >> f->mantissa_bits) - f->bias, ps_format_min_exponent(f));
    return ps_power_of_two(exponent - f->mantissa_bits);
}

static void measure(const void *context, size_t begin, size_t end, PS_UNUSED char *scratch) {
    const job *j = context;
    const ps_float_format f = j->type->float_format;
    for (size_t i = begin; i < end; i++) ((double *)j->dst)[i] = gap_above(&f, bits_at(j, i));
}

ps_status ps_spacings(const ps_dtype *type, double *dst, const char *src, size_t n) {
    PS_ASSERT(ps_is_float(type));
    return ps_parallel_for(n, WORK, 0, measure, &(job){.type = type, .dst = dst, .src = src});
}
