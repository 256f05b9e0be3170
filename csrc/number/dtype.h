/* The dtypes, as records. Code asks a record for what it needs, and never looks at the name. */
#ifndef PS_DTYPE_H
#define PS_DTYPE_H

#include "runtime/status.h"

typedef enum {
#define PS_DTYPE(id, ...) PS_ID_##id,
#include "number/dtypes.def"
#undef PS_DTYPE
    PS_N_DTYPES
} ps_dtype_id;

typedef enum {
    PS_SPECIALS_FINITE, /* every code is a number */
    PS_SPECIALS_IEEE,   /* the top exponent holds the infinities and NaNs */
    PS_SPECIALS_FN,     /* the top code is NaN */
    PS_SPECIALS_FNUZ,   /* what would be negative zero is NaN */
    PS_SPECIALS_FNU,    /* the top code is NaN; there is no sign, zero or subnormal */
} ps_specials;

typedef enum { PS_RULES_NUMPY = 1, PS_RULES_TORCH = 2, PS_RULES_JAX = 4 } ps_rules;

typedef struct ps_dtype {
    ps_dtype_id id;
    const char *name;
    char kind;
    int bits, itemsize;
    int log2_size; /* log2 of itemsize */
    int mantissa_bits, bias;
    ps_specials specials;
    const struct ps_dtype *part;
    unsigned rules;
    const char *format;
    int dlpack_code;
    const char *xla_name;
    int xla_type, xla_field;
} ps_dtype;

extern const ps_dtype ps_dtypes[PS_N_DTYPES];
#define PS_TYPE(id) (&ps_dtypes[PS_ID_##id])

PS_INLINE bool ps_is_float(const ps_dtype *t) { return t->kind == 'f'; }
PS_INLINE bool ps_is_complex(const ps_dtype *t) { return t->kind == 'c'; }
PS_INLINE bool ps_is_integer(const ps_dtype *t) { return t->kind == 'i' || t->kind == 'u'; }
PS_INLINE bool ps_is_small_float(const ps_dtype *t) { return ps_is_float(t) && t->bits <= 8; }

/* The rest of the inline functions take a real dtype. */

PS_INLINE uint64_t ps_value_mask(const ps_dtype *t) { return UINT64_MAX >> (64 - t->bits); }

PS_INLINE uint64_t ps_sign_bit(const ps_dtype *t) {
    bool has_sign = t->kind == 'i' || (ps_is_float(t) && t->specials != PS_SPECIALS_FNU);
    return (uint64_t)has_sign << (t->bits - 1);
}

/* The bits of the largest finite value. In a float, infinity or NaN comes next, if either does. */
PS_INLINE uint64_t ps_max_code(const ps_dtype *t) {
    uint64_t top = t->kind == 'b' ? 1 : ps_value_mask(t) & ~ps_sign_bit(t);
    if (t->specials == PS_SPECIALS_IEEE) return top - (UINT64_C(1) << t->mantissa_bits);
    return top - (t->specials == PS_SPECIALS_FN || t->specials == PS_SPECIALS_FNU);
}

/* The bits of a float's plain NaN, or of zero where it has none. */
PS_INLINE uint64_t ps_nan_code(const ps_dtype *t) {
    if (t->specials == PS_SPECIALS_FINITE) return 0;
    uint64_t quiet = t->specials == PS_SPECIALS_IEEE ? UINT64_C(1) << (t->mantissa_bits - 1) : 0;
    return ps_max_code(t) + 1 + quiet;
}

/* The bits of a NaN that a cast carries over. */
PS_INLINE uint64_t ps_payload_mask(const ps_dtype *t) {
    return t->bits > 8 ? (UINT64_C(1) << t->mantissa_bits) - 1 : 0;
}

/* The exponents of a float's smallest normal and largest finite values. */
PS_INLINE int ps_min_exponent(const ps_dtype *t) {
    return (t->specials != PS_SPECIALS_FNU) - t->bias;
}
PS_INLINE int ps_max_exponent(const ps_dtype *t) {
    return (int)(ps_max_code(t) >> t->mantissa_bits) - t->bias;
}

/* The mobile build leaves out the small floats. Whoever makes a tensor checks its dtype. */
PS_INLINE bool ps_is_available(PS_UNUSED const ps_dtype *t) {
#ifdef PS_MOBILE
    return !ps_is_small_float(t);
#else
    return true;
#endif
}

PS_INLINE ps_status ps_require_available(const ps_dtype *t) {
    if (ps_is_available(t)) return PS_OK;
    return ps_fail(PS_TYPE_ERROR, "%s is not in this mobile build of pyscalar (PYSCALAR_MOBILE=1)",
                   t->name);
}

/* Whether every value of `inner` is one of `outer`, negative zero and specials included. */
bool ps_holds(const ps_dtype *outer, const ps_dtype *inner);

#endif
