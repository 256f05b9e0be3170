/* New Tensors, and other views of their bytes. */
#include "python/support/python_api.h"

#include "layout/pack.h"
#include "python/support/arguments.h"
#include "python/support/errors.h"
#include "python/types/dtype_object.h"
#include "python/types/tensor_object.h"

FUNCTION(empty) {
    const ps_dtype *type;
    shape_argument shape;
    if (!PyArg_ParseTuple(args, "O&O&", dtype_converter, &type, shape_converter, &shape))
        return NULL;
    return (PyObject *)new_tensor(type, shape.ndim, shape.dims);
}

/* With `exactly`, no bytes may be left over. */
static Tensor *read_bytes(PyObject *owner, const ps_tensor *bytes, const ps_dtype *type,
                          shape_argument *shape, bool packed, bool exactly) {
    ptrdiff_t strides[PS_MAX_RANK];
    ps_tensor view = {bytes->data,          type,   shape->ndim, .readonly = bytes->readonly,
                      .shape = shape->dims, strides};
    if (!succeeded(ps_count_elements(view.shape, view.ndim, type->itemsize, &view.size)))
        return NULL;
    const size_t n = (size_t)view.size, given = (size_t)bytes->size << bytes->dtype->log2_size;
    const size_t needed = packed ? ps_packed_bytes(n, type->bits) : n << type->log2_size;
    if (exactly ? given != needed : given < needed) {
        PyErr_Format(PyExc_ValueError, "%s%s of shape %s needs %zu bytes, but the buffer has %zu",
                     packed ? "packed " : "", type->name,
                     ps_tuple_label(view.shape, view.ndim).text, needed, given);
        return NULL;
    }
    ps_row_major_strides(view.shape, view.ndim, type->itemsize, strides);
    return packed ? unpacked_tensor(bytes->data, type, view.ndim, view.shape)
                  : new_view(&view, owner);
}

FUNCTION(from_bytes) {
    PyObject *owner;
    const ps_tensor *bytes;
    const ps_dtype *type;
    shape_argument shape;
    int packed = 0, wrapped = 0;
    if (!PyArg_ParseTuple(args, "OO&O&|pp", &owner, dtype_converter, &type, shape_converter, &shape,
                          &packed, &wrapped) ||
        !row_major_converter(owner, &bytes))
        return NULL;
    Tensor *t = read_bytes(owner, bytes, type, &shape, packed && type->bits < 8, true);
    if (t) t->view.wrapped = wrapped;
    return (PyObject *)t;
}

/* Gives the first dimension of -1, if there is one, the length that uses up `n_bytes`. */
static bool fill_dimension(shape_argument *shape, const ps_dtype *type, bool packed,
                           ptrdiff_t n_bytes) {
    ptrdiff_t *unknown = shape->dims, others;
    while (unknown < shape->dims + shape->ndim && *unknown != -1) unknown++;
    if (unknown == shape->dims + shape->ndim) return true;
    *unknown = 1;
    if (!succeeded(ps_count_elements(shape->dims, shape->ndim, type->itemsize, &others)))
        return false;
    *unknown = (packed ? n_bytes * 8 / type->bits : n_bytes / type->itemsize) / PS_MAX(others, 1);
    const size_t n = (size_t)(*unknown * others);
    if ((packed ? ps_packed_bytes(n, type->bits) : n << type->log2_size) == (size_t)n_bytes)
        return true;
    return PyErr_Format(PyExc_ValueError, "%zd bytes are not a whole number of %s %s", n_bytes,
                        type->name, shape->ndim == 1 ? "elements" : "rows of that shape");
}

static PyObject *frombuffer(PS_UNUSED PyObject *self, PyObject *args, PyObject *kwargs) {
    static char *names[] = {"buffer", "dtype", "shape", "offset", "packed", NULL};
    PyObject *buffer, *given_shape = NULL;
    const ps_dtype *type;
    shape_argument shape = {1, {-1}};
    Py_ssize_t offset = 0;
    int packed = false;
    if (!PyArg_ParseTupleAndKeywords(args, kwargs, "OO&|O$np:frombuffer", names, &buffer,
                                     dtype_converter, &type, &given_shape, &offset, &packed) ||
        (is_given(given_shape) && !shape_converter(given_shape, &shape)))
        return NULL;
    if (PyArray_Check(buffer) && PyDataType_REFCHK(PyArray_DESCR((PyArrayObject *)buffer)))
        return PyErr_Format(PyExc_TypeError, "an array of objects has no bytes to view");
    PyArrayObject *array =
        (PyArrayObject *)PyArray_FromBuffer(buffer, PyArray_DescrFromType(NPY_UINT8), -1, offset);
    if (!array) return NULL;
    const ps_tensor bytes = {PyArray_DATA(array), PS_TYPE(UINT8),
                             .readonly = !PyArray_ISWRITEABLE(array), .size = PyArray_SIZE(array)};
    packed = packed && type->bits < 8;
    Tensor *t = fill_dimension(&shape, type, packed, bytes.size)
                    ? read_bytes((PyObject *)array, &bytes, type, &shape, packed, false)
                    : NULL;
    Py_DECREF(array);
    return (PyObject *)t;
}

FUNCTION(reinterpret) {
    PyObject *owner, *origin = Py_None;
    const ps_tensor *source;
    const ps_dtype *type;
    int readonly = 0;
    if (!PyArg_ParseTuple(args, "OO&|Op", &owner, dtype_converter, &type, &origin, &readonly) ||
        !view_converter(owner, &source))
        return NULL;
    if (type->itemsize != source->dtype->itemsize)
        return PyErr_Format(PyExc_ValueError, "%s and %s differ in size", source->dtype->name,
                            type->name);
    ps_tensor view = *source;
    view.dtype = type;
    view.readonly |= readonly;
    Tensor *t = new_view(&view, owner);
    if (t && origin != Py_None) t->origin = Py_NewRef(origin);
    return (PyObject *)t;
}

FUNCTION(row_major) {
    const ps_tensor *view;
    if (!PyArg_ParseTuple(args, "O&", view_converter, &view)) return NULL;
    return ps_is_row_major(view) ? Py_NewRef(PyTuple_GET_ITEM(args, 0)) : (PyObject *)copy_of(view);
}

PyMethodDef storage_functions[] = {
    {"frombuffer", (PyCFunction)(void (*)(void))frombuffer, METH_VARARGS | METH_KEYWORDS,
     "frombuffer(buffer, dtype, shape=None, *, offset=0, packed=False)\n--\n\n"
     "The bytes of a C-contiguous buffer as a row-major Tensor, over the same memory.\n\n"
     "shape: by default one axis that takes all the bytes, as a dimension of -1 does. With a\n"
     "    full shape, any bytes after the last element are left out.\n"
     "offset: the number of bytes to skip.\n"
     "packed: whether sub-byte elements are packed, the first in the lowest bits. They are\n"
     "    then copied.\n\n"
     "Raises ValueError if the buffer is too short, or does not divide into whole elements."},
    {"empty", empty, METH_VARARGS, "An uninitialized row-major Tensor."},
    {"from_bytes", from_bytes, METH_VARARGS,
     "A row-major Tensor's bytes as another dtype and shape."},
    {"reinterpret", reinterpret, METH_VARARGS, "A view with another dtype of the same size."},
    {"row_major", row_major, METH_VARARGS, "The Tensor itself if it is row-major, or else a copy."},
    {0},
};
