/* Affine quantization. A quantized element's value is a float32. */
#ifndef PS_QUANTIZED_H
#define PS_QUANTIZED_H

#include "quant/scales.h"

typedef struct {
    const ps_tensor *data; /* any layout */
    /* Row-major, in the machine's byte order. The zero point has one element, or one per scale. */
    const ps_tensor *scale, *zero_point;
    int axis;     /* -1 for one scale */
    size_t block; /* 0 for one scale a channel */
} ps_quantized;

/* torch's scheme with fractional zero points, which exists per channel only. */
PS_INLINE bool ps_has_float_zero(const ps_quantized *q) {
    return q->axis >= 0 && !q->block && ps_is_float(q->zero_point->dtype);
}

/* Checks the dtypes and shapes, as the other functions need. */
ps_status ps_quantized_check_form(const ps_quantized *q);
/* Checks that the scales and zero points make sense. */
ps_status ps_quantized_check_values(const ps_quantized *q);

/* As ps_convert, from the dequantized values. */
ps_status ps_dequantize(const ps_tensor *dst, const ps_quantized *q, const ps_cast *cast);

/* Fills `q->data` from `src`, which has its shape and does not overlap it. */
ps_status ps_quantize(const ps_quantized *q, const ps_tensor *src);

#endif
