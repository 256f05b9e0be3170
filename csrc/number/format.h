/* A binary floating-point format, as a value. Every float dtype holds one, and users make others.
 *
 * A code is an element's bits without the sign. Codes count the values up from zero. */
#ifndef PS_FORMAT_H
#define PS_FORMAT_H

#include "runtime/status.h"

/* How a format spends its extreme codes. */
typedef enum {
    PS_SPECIALS_FINITE, /* every code is a number */
    PS_SPECIALS_IEEE,   /* the top exponent holds the infinities and, given a mantissa, NaNs */
    PS_SPECIALS_FN,     /* the top code is NaN */
    PS_SPECIALS_FNUZ,   /* what would be negative zero is NaN */
    PS_SPECIALS_P3109,  /* as FNUZ, and the top code is infinity */
    PS_SPECIALS_FNU,    /* the top code is NaN; there is no sign, zero or subnormal */
} ps_specials;

/* With `flushes`, a result that would be subnormal is zero. */
#define PS_FLOAT_FORMAT_FIELDS                                                                     \
    int bits, mantissa_bits, bias;                                                                 \
    ps_specials specials;                                                                          \
    bool flushes

typedef struct {
    PS_FLOAT_FORMAT_FIELDS;
} ps_float_format;

PS_INLINE bool ps_format_is_signed(const ps_float_format *f) {
    return f->specials != PS_SPECIALS_FNU;
}

PS_INLINE bool ps_format_has_infinity(const ps_float_format *f) {
    return f->specials == PS_SPECIALS_IEEE || f->specials == PS_SPECIALS_P3109;
}

PS_INLINE bool ps_format_has_nan(const ps_float_format *f) {
    return f->specials == PS_SPECIALS_IEEE ? f->mantissa_bits > 0
                                           : f->specials != PS_SPECIALS_FINITE;
}

/* Whether the bits that would be negative zero are NaN instead. */
PS_INLINE bool ps_format_has_one_zero(const ps_float_format *f) {
    return f->specials == PS_SPECIALS_FNUZ || f->specials == PS_SPECIALS_P3109;
}

PS_INLINE int ps_format_exponent_bits(const ps_float_format *f) {
    return f->bits - f->mantissa_bits - ps_format_is_signed(f);
}

PS_INLINE uint64_t ps_format_sign_bit(const ps_float_format *f) {
    return (uint64_t)ps_format_is_signed(f) << (f->bits - 1);
}

/* The code of the largest finite value. Infinity or NaN comes next, if either does. */
PS_INLINE uint64_t ps_format_max_code(const ps_float_format *f) {
    const uint64_t top = UINT64_MAX >> (64 - f->bits + ps_format_is_signed(f));
    if (f->specials == PS_SPECIALS_IEEE) return top - (UINT64_C(1) << f->mantissa_bits);
    return top - (f->specials != PS_SPECIALS_FINITE && f->specials != PS_SPECIALS_FNUZ);
}

/* The codes of the smallest normal value, and of the smallest positive one. */
PS_INLINE uint64_t ps_format_normal_code(const ps_float_format *f) {
    return (uint64_t)ps_format_is_signed(f) << f->mantissa_bits;
}
PS_INLINE uint64_t ps_format_min_code(const ps_float_format *f) {
    return f->flushes ? ps_format_normal_code(f) : ps_format_is_signed(f);
}

/* The bits of the plain NaN, or of zero where there is none. */
PS_INLINE uint64_t ps_format_nan_code(const ps_float_format *f) {
    if (!ps_format_has_nan(f)) return 0;
    if (ps_format_has_one_zero(f)) return ps_format_sign_bit(f);
    uint64_t quiet = f->specials == PS_SPECIALS_IEEE ? UINT64_C(1) << (f->mantissa_bits - 1) : 0;
    return ps_format_max_code(f) + 1 + quiet;
}

/* The bits of a NaN that a cast carries over. */
PS_INLINE uint64_t ps_format_payload_mask(const ps_float_format *f) {
    const bool has_payload = f->bits > 8 && f->specials == PS_SPECIALS_IEEE;
    return has_payload ? (UINT64_C(1) << f->mantissa_bits) - 1 : 0;
}

/* The exponents of the smallest normal and the largest finite values. */
PS_INLINE int ps_format_min_exponent(const ps_float_format *f) {
    return ps_format_is_signed(f) - f->bias;
}
PS_INLINE int ps_format_max_exponent(const ps_float_format *f) {
    return (int)(ps_format_max_code(f) >> f->mantissa_bits) - f->bias;
}

PS_INLINE bool ps_format_equals(const ps_float_format *a, const ps_float_format *b) {
    return a->bits == b->bits && a->mantissa_bits == b->mantissa_bits && a->bias == b->bias &&
           a->specials == b->specials && a->flushes == b->flushes;
}

/* Whether `outer`, an IEEE format, has every finite value of `inner`. */
PS_INLINE bool ps_format_covers(const ps_float_format *outer, const ps_float_format *inner) {
    return inner->mantissa_bits <= outer->mantissa_bits &&
           ps_format_max_exponent(inner) <= ps_format_max_exponent(outer) &&
           ps_format_min_exponent(inner) - inner->mantissa_bits >=
               ps_format_min_exponent(outer) - outer->mantissa_bits;
}

/* IEEE 754's bias, and one more where there is no negative zero. */
int ps_format_usual_bias(const ps_float_format *f);

/* Makes a signed format; a NULL `bias` is the usual one. Fails unless the format has a positive
 * value and float64 has all its values. */
ps_status ps_format_init(ps_float_format *f, int64_t exponent_bits, int64_t mantissa_bits,
                         const int64_t *bias, ps_specials specials, bool flushes);

/* The names of the signed formats' specials, by ps_specials, and then NULL. */
extern const char *const ps_specials_names[];

/* A signed format's short name, such as "tf32", "e5m3" or "e4m3_fnuz_bias11". */
ps_label ps_format_name(const ps_float_format *f);

/* TensorFloat-32. */
extern const ps_float_format ps_tf32;

#endif
