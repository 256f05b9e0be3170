#include "quant/decode/check.h"

#include "cast/route.h"
#include "number/decimal.h"

#include <float.h>

enum { BLOCK = 256 };

/* A quick answer for a row-major tensor. False may be wrong. */
static bool surely_within(const ps_tensor *t, double low, double high) {
    ps_route widen;
    if (t->size < 4 || ps_is_complex(t->dtype) ||
        ps_route_init_widening(&widen, PS_TYPE(FLOAT64), t->dtype, false))
        return false;
    bool within = true;
    ps_float_state saved = ps_float_enter();
    for (size_t done = 0; within && done < (size_t)t->size; done += BLOCK) {
        _Alignas(64) double values[BLOCK];
        const size_t n = PS_MIN(BLOCK, (size_t)t->size - done);
        ps_route_run(&widen, (char *)values, t->data + (done << t->dtype->log2_size), n, 0);
        within = ps_active.all_within(values, n, low, high);
    }
    ps_float_leave(saved);
    return within;
}

ps_status ps_check_scales(const ps_tensor *scales) {
    const ps_dtype *type = scales->dtype;
    if (surely_within(scales, 0, DBL_MAX)) return PS_OK;
    for (ptrdiff_t i = 0; i < scales->size; i++) {
        const char *element = scales->data + (i << type->log2_size);
        const ps_real value = ps_read_number(type, element).real;
        if (value.category != PS_ZERO && (value.category != PS_FINITE || value.negative))
            return ps_fail(PS_VALUE_ERROR, "a scale must be positive and finite, or zero, not %s",
                           ps_element_label(type, element).text);
    }
    return PS_OK;
}

static const char *fault_of_zero_point(const ps_real *value, const ps_dtype *codes,
                                       bool fractional) {
    uint64_t down, up;
    if (value->category == PS_ZERO) return NULL;
    if (!ps_is_integer(codes)) return "is not 0, as it must be for";
    if (!ps_encode(codes, value, PS_TOWARD_NEGATIVE, false, 0, &down) ||
        !ps_encode(codes, value, PS_TOWARD_POSITIVE, false, 0, &up))
        return "is out of range for";
    return down == up || fractional ? NULL : "is not a whole number of";
}

ps_status ps_check_zero_points(const ps_tensor *zeros, const ps_dtype *codes, bool fractional) {
    const ps_dtype *type = zeros->dtype;
    if (ps_is_integer(codes) && ps_is_integer(type) && codes->bits <= 32 &&
        surely_within(zeros, (double)-(int64_t)ps_sign_bit(codes), (double)ps_max_code(codes)))
        return PS_OK;
    for (ptrdiff_t i = 0; i < zeros->size; i++) {
        const char *element = zeros->data + (i << type->log2_size);
        const ps_real value = ps_read_number(type, element).real;
        const char *fault = fault_of_zero_point(&value, codes, fractional);
        if (fault)
            return ps_fail(PS_VALUE_ERROR, "zero point %s %s %s",
                           ps_element_label(type, element).text, fault, codes->name);
    }
    return PS_OK;
}
