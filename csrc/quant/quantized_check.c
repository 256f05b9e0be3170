/* Whether the parts of a quantized tensor fit together. */
#include "quant/quantized.h"

#include "number/decimal.h"
#include "cast/route.h"

#include <float.h>

enum { BLOCK = 1024 };

static ps_status check_scale_shape(const ps_quantized *q) {
    const ps_tensor *data = q->data, *scale = q->scale;
    ptrdiff_t shape[PS_MAX_RANK] = {0};
    ps_tensor wanted = {.ndim = q->axis < 0 ? 0 : q->block ? data->ndim : 1, .shape = shape};
    for (int axis = 0; axis < wanted.ndim; axis++)
        shape[axis] = data->shape[q->block ? axis : q->axis];
    if (q->block && shape[q->axis]) shape[q->axis] = (shape[q->axis] - 1) / (ptrdiff_t)q->block + 1;
    if (q->axis < 0 ? scale->size == 1 : ps_same_shape(scale, &wanted)) return PS_OK;
    return ps_fail(PS_VALUE_ERROR, "scale has shape %s, but %s of data of shape %s needs %s",
                   ps_tuple_label(scale->shape, scale->ndim).text,
                   q->axis < 0 ? "one scale for all"
                   : q->block  ? "a scale per block"
                               : "a scale per channel",
                   ps_tuple_label(data->shape, data->ndim).text,
                   ps_tuple_label(shape, wanted.ndim).text);
}

ps_status ps_quantized_check_form(const ps_quantized *q) {
    const ps_tensor *zero = q->zero_point;
    const ps_dtype *type = q->data->dtype;
    if (!ps_is_integer(type) && !ps_is_small_float(type))
        return ps_fail(PS_TYPE_ERROR,
                       "quantized data must be integers or floats of 8 bits or fewer, not %s",
                       type->name);
    if (ps_is_complex(q->scale->dtype) || ps_is_complex(zero->dtype))
        return ps_fail(PS_TYPE_ERROR, "a scale or zero point cannot be complex");
    PS_TRY(check_scale_shape(q));
    if (zero->size == 1 || ps_same_shape(zero, q->scale)) return PS_OK;
    return ps_fail(PS_VALUE_ERROR, "zero_point has shape %s, but scale has shape %s",
                   ps_tuple_label(zero->shape, zero->ndim).text,
                   ps_tuple_label(q->scale->shape, q->scale->ndim).text);
}

/* A quick answer for a row-major tensor. False may be wrong. */
static bool surely_within(const ps_tensor *t, double low, double high) {
    ps_route widen;
    if (t->size < 4 || ps_route_init_widening(&widen, PS_TYPE(FLOAT64), t->dtype, false))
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

ps_status ps_quantized_check_values(const ps_quantized *q) {
    const ps_dtype *type = q->data->dtype, *scale = q->scale->dtype, *zero = q->zero_point->dtype;
    const bool good_scales = q->block || surely_within(q->scale, DBL_MIN, DBL_MAX);
    for (ptrdiff_t i = 0; !good_scales && i < q->scale->size; i++) {
        const char *element = q->scale->data + (i << scale->log2_size);
        ps_real value = ps_read_number(scale, element).real;
        if (value.category != PS_FINITE || value.negative)
            return ps_fail(PS_VALUE_ERROR, "a scale must be positive and finite, not %s",
                           ps_element_label(scale, element).text);
    }
    if (ps_is_integer(type) && ps_is_integer(zero) && type->bits <= 32 &&
        surely_within(q->zero_point, (double)-(int64_t)ps_sign_bit(type),
                      (double)ps_max_code(type)))
        return PS_OK;
    for (ptrdiff_t i = 0; i < q->zero_point->size; i++) {
        const char *element = q->zero_point->data + (i << zero->log2_size);
        ps_real value = ps_read_number(zero, element).real;
        uint64_t down, up;
        const char *fault = NULL;
        if (value.category == PS_ZERO) continue;
        if (ps_is_float(type))
            fault = "is not 0, as it must be for";
        else if (!ps_encode(type, &value, PS_TOWARD_NEGATIVE, false, 0, &down) ||
                 !ps_encode(type, &value, PS_TOWARD_POSITIVE, false, 0, &up))
            fault = "is out of range for";
        else if (down != up && !ps_has_float_zero(q))
            fault = "is not a whole number of";
        if (fault)
            return ps_fail(PS_VALUE_ERROR, "zero point %s %s %s",
                           ps_element_label(zero, element).text, fault, type->name);
    }
    return PS_OK;
}
