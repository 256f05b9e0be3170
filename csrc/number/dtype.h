/* The dtypes, as records. Code asks a record for what it needs, and never looks at the name. */
#ifndef PS_DTYPE_H
#define PS_DTYPE_H

#include "number/format.h"

typedef enum {
#define PS_DTYPE(id, ...) PS_ID_##id,
#include "number/dtypes.def"
#undef PS_DTYPE
    PS_N_DTYPES
} ps_dtype_id;

typedef enum { PS_RULES_NUMPY = 1, PS_RULES_TORCH = 2, PS_RULES_JAX = 4 } ps_rules;

typedef struct ps_dtype {
    ps_dtype_id id; /* PS_N_DTYPES in a record from ps_dtype_from_format */
    const char *name;
    char kind;
    int itemsize;
    int log2_size; /* log2 of itemsize */
    /* A float's format. Its fields are also the dtype's own, and every kind has `bits`. */
    union {
        ps_float_format float_format;
        struct {
            PS_FLOAT_FORMAT_FIELDS;
        };
    };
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

/* Whether it is a row of dtypes.def, so that a tensor may have it. */
PS_INLINE bool ps_is_listed(const ps_dtype *t) { return t->id < PS_N_DTYPES; }

/* The rest of the inline functions take a real dtype. */

PS_INLINE uint64_t ps_value_mask(const ps_dtype *t) { return UINT64_MAX >> (64 - t->bits); }

PS_INLINE uint64_t ps_sign_bit(const ps_dtype *t) {
    if (ps_is_float(t)) return ps_format_sign_bit(&t->float_format);
    return (uint64_t)(t->kind == 'i') << (t->bits - 1);
}

/* The bits of the largest finite value. In a float, infinity or NaN comes next, if either does. */
PS_INLINE uint64_t ps_max_code(const ps_dtype *t) {
    if (ps_is_float(t)) return ps_format_max_code(&t->float_format);
    return t->kind == 'b' ? 1 : ps_value_mask(t) & ~ps_sign_bit(t);
}

/* Short for the functions of format.h. */
PS_INLINE uint64_t ps_nan_code(const ps_dtype *t) { return ps_format_nan_code(&t->float_format); }
PS_INLINE uint64_t ps_payload_mask(const ps_dtype *t) {
    return ps_format_payload_mask(&t->float_format);
}
PS_INLINE int ps_min_exponent(const ps_dtype *t) {
    return ps_format_min_exponent(&t->float_format);
}
PS_INLINE int ps_max_exponent(const ps_dtype *t) {
    return ps_format_max_exponent(&t->float_format);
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

/* Makes a float record for a format, so that whatever works on one element of a dtype works on the
 * format too. The record points to itself and to `name`, so neither may move. */
void ps_dtype_from_format(ps_dtype *record, const ps_float_format *format, const char *name);

/* Whether every value of `inner` is one of `outer`, negative zero and specials included. */
bool ps_holds(const ps_dtype *outer, const ps_dtype *inner);

#endif
