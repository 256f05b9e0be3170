/* Rounding to a float format, and the neighbours of floats. */
#include "python/support/python_api.h"

#include "cast/round.h"
#include "number/neighbours.h"
#include "python/api/numbers.h"
#include "python/interop/operand.h"
#include "python/support/chunks.h"
#include "python/support/errors.h"
#include "python/types/cast_options.h"
#include "python/types/dtype_object.h"

FUNCTION(check_rounding) {
    const ps_dtype *format, *type;
    return none_if(
        PyArg_ParseTuple(args, "O&O&", format_converter, &format, dtype_converter, &type) &&
        succeeded(ps_check_rounding(type, format)));
}

FUNCTION(rounded) {
    PyObject *object;
    const ps_dtype *format, *type;
    ps_cast cast;
    shape_argument full_shape = {.ndim = -1}, corner = {.ndim = -1};
    operand x;
    if (!PyArg_ParseTuple(args, "OO&O&O&|O&O&", &object, format_converter, &format, dtype_converter,
                          &type, cast_converter, &cast, shape_converter, &full_shape,
                          shape_converter, &corner) ||
        !succeeded(ps_check_rounding(type, format)) || !acquire_source(object, &x))
        return NULL;
    if (is_indirect(&x)) {
        PyObject *values = PyObject_CallMethod(x.holder, "_values", NULL);
        Py_DECREF(x.holder);
        const bool acquired = values && acquire_source(values, &x);
        Py_XDECREF(values);
        if (!acquired) return NULL;
    }
    ps_frame frame;
    Tensor *result = NULL;
    bool ok = place_chunk(&frame, &x.view, &full_shape, &corner) &&
              (!ps_is_complex(x.view.dtype) || warn_of_imaginary(type, &cast)) &&
              (result = new_tensor(type, x.view.ndim, x.view.shape));
    if (ok) RUN_CORE(ok, x.view.size, ps_round(&result->view, &x.view, format, &cast, &frame));
    if (!ok) Py_CLEAR(result);
    Py_DECREF(x.holder);
    return (PyObject *)result;
}

FUNCTION(rounded_integer) {
    PyObject *integer;
    const ps_dtype *format;
    ps_cast cast;
    shape_argument shape;
    unsigned long long index;
    uint64_t bits = 0;
    if (!PyArg_ParseTuple(args, "O!O&O&O&K", &PyLong_Type, &integer, format_converter, &format,
                          cast_converter, &cast, shape_converter, &shape, &index) ||
        !succeeded(ps_check_rounding(PS_TYPE(FLOAT64), format)) ||
        !store_number(integer, format, (char *)&bits, &cast, &(ps_frame){shape.ndim, shape.dims, 0},
                      index))
        return NULL;
    return PyFloat_FromDouble(ps_float_value(format, bits));
}

static int floats_converter(PyObject *object, void *view) {
    if (!row_major_converter(object, view)) return 0;
    const ps_dtype *type = ((Tensor *)object)->view.dtype;
    if (!ps_is_float(type))
        PyErr_Format(PyExc_TypeError, "expected a real float dtype, not %s", type->name);
    return ps_is_float(type);
}

FUNCTION(next_values) {
    const ps_tensor *x, *toward;
    if (!PyArg_ParseTuple(args, "O&O&", floats_converter, &x, row_major_converter, &toward))
        return NULL;
    if (toward->dtype != PS_TYPE(FLOAT64) || (toward->size != 1 && toward->size != x->size))
        return PyErr_Format(PyExc_ValueError, "expected one float64, or one for each element");
    Tensor *result = new_tensor(x->dtype, x->ndim, x->shape);
    bool ok = result;
    if (ok)
        RUN_CORE(ok, x->size,
                 ps_next_values(x->dtype, result->view.data, x->data, (size_t)x->size, toward->data,
                                toward->size == 1));
    if (!ok) Py_CLEAR(result);
    return (PyObject *)result;
}

FUNCTION(spacings) {
    const ps_tensor *x;
    if (!PyArg_ParseTuple(args, "O&", floats_converter, &x)) return NULL;
    Tensor *result = new_tensor(PS_TYPE(FLOAT64), x->ndim, x->shape);
    bool ok = result;
    if (ok)
        RUN_CORE(ok, x->size,
                 ps_spacings(x->dtype, (double *)result->view.data, x->data, (size_t)x->size));
    if (!ok) Py_CLEAR(result);
    return (PyObject *)result;
}

PyMethodDef formats_functions[] = {
    {"rounded_integer", rounded_integer, METH_VARARGS,
     "An integer of any size, at an index within a shape, rounded to a format."},
    {"next_values", next_values, METH_VARARGS, "nextafter, for row-major Tensors."},
    {"spacings", spacings, METH_VARARGS, "spacing, for a row-major Tensor."},
    {"check_rounding", check_rounding, METH_VARARGS,
     "Raise TypeError unless the format is a float, and the dtype has all its values."},
    {"rounded", rounded, METH_VARARGS,
     "A tensor-like rounded to a format, perhaps as a chunk at a corner of a larger shape."},
    {0},
};
