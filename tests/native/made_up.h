/* Float formats that no dtype has, and the values at which rounding to them goes wrong first. */
#ifndef MADE_UP_H
#define MADE_UP_H

#include "harness.h"

/* A record with its name. It must not move. */
typedef struct {
    ps_dtype type;
    ps_label name;
} made_up;

/* Returns whether there is such a signed format. Its bias is the usual one plus `offset`. */
static inline bool make_up(made_up *m, int exponent_bits, int mantissa_bits, int offset,
                           ps_specials specials, bool flushes) {
    ps_float_format f = {1 + exponent_bits + mantissa_bits, mantissa_bits, 0, specials, flushes};
    const int64_t bias = ps_format_usual_bias(&f) + offset;
    if (ps_format_init(&f, exponent_bits, mantissa_bits, &bias, specials, flushes)) return false;
    m->name = ps_format_name(&f);
    ps_dtype_from_format(&m->type, &f, m->name.text);
    return true;
}

/* The bits of a real dtype on or beside a value or a tie of `format`, often near one of its ends.
 */
static inline uint64_t hard_bits(const ps_dtype *type, const ps_dtype *format) {
    const uint64_t max = ps_max_code(format), normal = UINT64_C(1) << format->mantissa_bits;
    const uint64_t ends[] = {0, 1, normal - 1, normal, max - 1, max, max + 1};
    const uint64_t code =
        random_below(2) ? ends[random_below(PS_COUNT(ends))] : random_bits() % (max + 1);
    ps_float_format gradual = format->float_format;
    gradual.flushes = false;
    ps_real value = ps_format_decode(&gradual, code & ps_value_mask(format));
    const int lowest = ps_min_exponent(format);
    const int exponent = value.category == PS_FINITE ? value.exponent : lowest;
    const int half = PS_MAX(exponent, lowest) - format->mantissa_bits - 1;
    if (value.category == PS_ZERO && random_below(4))
        value = ps_real_from(false, 1, half - (int)(random_below(2) * random_below(40)));
    else if (value.category == PS_FINITE && random_below(2))
        value.significand |= UINT64_C(1) << (63 - (exponent - half));
    value.negative = random_below(2);
    uint64_t bits;
    ps_encode(type, &value, PS_TOWARD_ZERO, true, 0, &bits);
    return bits + random_below(3) - 1;
}

/* Fills `n` elements. One hard value sends its neighbours a kernel's long way too, so the three
 * kinds of value come in runs: one hard value over and over, many hard values, and random bits. */
static inline void fill_hard(char *dst, const ps_dtype *type, const ps_dtype *format, size_t n) {
    const ps_dtype *part = type->part;
    uint64_t bits = 0;
    for (size_t i = 0; i < n << ps_is_complex(type); i++) {
        const size_t kind = i / 64 % 4;
        if (kind == 3)
            bits = random_bits();
        else if (kind == 2 || i % 64 == 0)
            bits = hard_bits(part, format);
        ps_store_bits(dst + (i << part->log2_size), part->log2_size, bits);
    }
}

#endif
