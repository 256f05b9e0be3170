#include "number/dtype.h"

#include "number/reference.h"

#include <limits.h>

enum { N = PS_RULES_NUMPY, T = PS_RULES_TORCH, J = PS_RULES_JAX };

/* The buffer protocol names C's types, and a long has 32 bits on Windows. */
#if LONG_MAX == INT64_MAX
#define I64 "l"
#define U64 "L"
#else
#define I64 "q"
#define U64 "Q"
#endif

#define LOG2_SIZE(bits) (((bits) > 8) + ((bits) > 16) + ((bits) > 32) + ((bits) > 64))

/* clang-format off */
const ps_dtype ps_dtypes[PS_N_DTYPES] = {
#define PS_DTYPE(id, name, kind, bits, mantissa, bias, specials, part, ...)                        \
    {PS_ID_##id, name, kind, 1 << LOG2_SIZE(bits), LOG2_SIZE(bits),                                \
     {{bits, mantissa, bias, PS_SPECIALS_##specials, false}}, PS_TYPE(part), __VA_ARGS__},
#include "number/dtypes.def"
#undef PS_DTYPE
};
/* clang-format on */

void ps_dtype_from_format(ps_dtype *record, const ps_float_format *format, const char *name) {
    *record = (ps_dtype){.id = PS_N_DTYPES,
                         .name = name,
                         .kind = 'f',
                         .itemsize = 1 << LOG2_SIZE(format->bits),
                         .log2_size = LOG2_SIZE(format->bits),
                         .float_format = *format,
                         .part = record,
                         .dlpack_code = -1};
}

static bool survives(const ps_dtype *outer, const ps_dtype *inner, uint64_t bits) {
    ps_real value = ps_decode(inner, bits);
    uint64_t moved;
    if (!ps_encode(outer, &value, PS_NEAREST_EVEN, false, 0, &moved)) return false;
    ps_real back = ps_decode(outer, moved);
    if (value.category == PS_NAN) return back.category == PS_NAN;
    return back.category == value.category && back.negative == value.negative &&
           back.exponent == value.exponent && back.significand == value.significand;
}

/* It is enough to try the ends of the range, the finest steps and the specials. */
bool ps_holds(const ps_dtype *outer, const ps_dtype *inner) {
    if (ps_is_complex(inner) && !ps_is_complex(outer)) return false;
    outer = outer->part;
    inner = inner->part;
    const uint64_t max = ps_max_code(inner), sign = ps_sign_bit(inner);
    const uint64_t least = inner->flushes ? ps_format_min_code(&inner->float_format) : 1;
    const uint64_t telling[] = {0,    least,      PS_MIN(least + 1, max),   max - 1,           max,
                                sign, sign | max, max + ps_is_float(inner), ps_nan_code(inner)};
    for (size_t i = 0; i < PS_COUNT(telling); i++)
        if (!survives(outer, inner, telling[i])) return false;
    return true;
}
