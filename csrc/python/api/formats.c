#include "python/api/formats.h"

#include "cast/round.h"
#include "python/interop/operand.h"
#include "python/support/arguments.h"
#include "python/support/errors.h"
#include "python/types/cast_options.h"
#include "python/types/dtype_object.h"

FUNCTION(check_rounding) {
    const ps_dtype *format, *type;
    return none_if(
        PyArg_ParseTuple(args, "O&O&", format_converter, &format, dtype_converter, &type) &&
        succeeded(ps_check_rounding(type, format)));
}

/* Places a chunk at `corner` in a larger shape. With no shape given, the chunk is all there is. */
static bool place_chunk(ps_frame *frame, const ps_tensor *chunk, const shape_argument *full,
                        const shape_argument *corner) {
    *frame = (ps_frame){chunk->ndim, full->ndim < 0 ? chunk->shape : full->dims, 0};
    if (full->ndim < 0) return true;
    ptrdiff_t size;
    bool ok = full->ndim == chunk->ndim && corner->ndim == chunk->ndim &&
              !ps_count_elements(full->dims, full->ndim, 2, &size);
    for (int axis = 0; ok && axis < full->ndim; axis++) {
        ok = corner->dims[axis] >= 0 && corner->dims[axis] <= full->dims[axis] - chunk->shape[axis];
        frame->origin = frame->origin * (uint64_t)full->dims[axis] + (uint64_t)corner->dims[axis];
    }
    return ok ||
           PyErr_Format(PyExc_ValueError, "the source does not have the shape that was declared");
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

PyMethodDef formats_functions[] = {
    {"check_rounding", check_rounding, METH_VARARGS,
     "Raise TypeError unless the format is a float, and the dtype has all its values."},
    {"rounded", rounded, METH_VARARGS,
     "A tensor-like rounded to a format, perhaps as a chunk at a corner of a larger shape."},
    {0},
};
