#include "python/api/quantized.h"

#include "python/support/arguments.h"
#include "python/support/errors.h"
#include "python/types/cast_options.h"
#include "python/types/tensor_object.h"
#include "quant/quantized.h"

int quantized_converter(PyObject *parts, void *result) {
    ps_quantized *q = result;
    Py_ssize_t block;
    if (!PyArg_ParseTuple(parts, "O&O&O&in", view_converter, &q->data, row_major_converter,
                          &q->scale, row_major_converter, &q->zero_point, &q->axis, &block))
        return 0;
    if (q->axis < -1 || q->axis >= q->data->ndim || block < 0 || (block && q->axis < 0))
        return PyErr_Format(PyExc_ValueError, "bad axis or block"), 0;
    q->block = (size_t)block;
    return succeeded(ps_quantized_check_form(q));
}

FUNCTION(quantized_check) {
    ps_quantized q;
    return none_if(PyArg_ParseTuple(args, "O&", quantized_converter, &q) &&
                   succeeded(ps_quantized_check_values(&q)));
}

FUNCTION(dequantize) {
    ps_quantized q;
    const ps_tensor *dst;
    ps_cast cast;
    bool ok = PyArg_ParseTuple(args, "O&O&O&", view_converter, &dst, quantized_converter, &q,
                               cast_converter, &cast) &&
              has_shape(dst, q.data->shape, q.data->ndim);
    if (ok) RUN_CORE(ok, dst->size, ps_dequantize(dst, &q, &cast));
    return none_if(ok);
}

PyMethodDef quantized_functions[] = {
    {"quantized_check", quantized_check, METH_VARARGS, "Check a quantized tensor's parts."},
    {"dequantize", dequantize, METH_VARARGS, "Write a quantized tensor into a dense one."},
    {0},
};
