#include "python/api/quantize.h"

#include "python/api/quantized.h"
#include "python/support/arguments.h"
#include "python/support/errors.h"
#include "python/types/cast_options.h"
#include "python/types/tensor_object.h"
#include "quant/mx.h"
#include "quant/quantized.h"

FUNCTION(quantize) {
    ps_quantized q;
    const ps_tensor *src;
    bool ok = PyArg_ParseTuple(args, "O&O&", quantized_converter, &q, view_converter, &src) &&
              has_shape(src, q.data->shape, q.data->ndim);
    if (ok) RUN_CORE(ok, src->size, ps_quantize(&q, src));
    return none_if(ok);
}

FUNCTION(quantize_mx) {
    ps_quantized q;
    const ps_tensor *src;
    int round_up;
    ps_cast cast;
    bool ok = PyArg_ParseTuple(args, "O&O&pO&", quantized_converter, &q, row_major_converter, &src,
                               &round_up, cast_converter, &cast) &&
              has_shape(src, q.data->shape, q.data->ndim);
    if (ok && (!q.block || !ps_is_small_float(q.data->dtype) || !ps_is_row_major(q.data)))
        return PyErr_Format(PyExc_ValueError, "expected row-major blocks of small floats");
    if (ok)
        RUN_CORE(ok, src->size,
                 ps_quantize_mx(q.data, q.scale, src, q.axis, q.block, round_up, &cast));
    return none_if(ok);
}

PyMethodDef quantize_functions[] = {
    {"quantize_affine", quantize, METH_VARARGS, "Fill a quantized tensor's data."},
    {"quantize_blocks", quantize_mx, METH_VARARGS, "Fill a microscaling tensor's data and scales."},
    {0},
};
