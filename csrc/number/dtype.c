#include "number/dtype.h"

#include "number/reference.h"

enum { N = PS_RULES_NUMPY, T = PS_RULES_TORCH, J = PS_RULES_JAX };

/* clang-format off */
const ps_dtype ps_dtypes[PS_N_DTYPES] = {
#define PS_DTYPE(id, name, kind, bits, mantissa, bias, specials, part, ...)                        \
    {PS_ID_##id, name, kind, bits, (bits + 7) / 8,                                                 \
     (bits > 8) + (bits > 16) + (bits > 32) + (bits > 64),                                         \
     mantissa, bias, PS_SPECIALS_##specials, PS_TYPE(part), __VA_ARGS__},
#include "number/dtypes.def"
#undef PS_DTYPE
};
/* clang-format on */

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
    outer = outer->part, inner = inner->part;
    uint64_t max = ps_max_code(inner), sign = ps_sign_bit(inner);
    const uint64_t telling[] = {0, 1, max - 1, max, sign, sign | max, max + ps_is_float(inner)};
    for (size_t i = 0; i < PS_COUNT(telling); i++)
        if (!survives(outer, inner, telling[i])) return false;
    return true;
}
