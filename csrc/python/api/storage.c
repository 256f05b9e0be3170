#include "python/api/storage.h"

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

static Tensor *read_bytes(PyObject *owner, const ps_tensor *bytes, const ps_dtype *type,
                          shape_argument *shape, bool packed) {
    ptrdiff_t strides[PS_MAX_RANK];
    ps_tensor view = {bytes->data,          type,   shape->ndim, .readonly = bytes->readonly,
                      .shape = shape->dims, strides};
    if (!succeeded(ps_count_elements(view.shape, view.ndim, type->itemsize, &view.size)))
        return NULL;
    const size_t n = (size_t)view.size, given = (size_t)bytes->size << bytes->dtype->log2_size;
    const size_t needed = packed ? ps_packed_bytes(n, type->bits) : n << type->log2_size;
    if (given != needed) {
        PyErr_Format(PyExc_ValueError, "%s%s of shape %s needs %zu bytes, but the buffer has %zu",
                     packed ? "packed " : "", type->name,
                     ps_tuple_label(view.shape, view.ndim).text, needed, given);
        return NULL;
    }
    ps_row_major_strides(view.shape, view.ndim, type->itemsize, strides);
    if (!packed) return new_view(&view, owner);
    Tensor *t = new_tensor(type, view.ndim, view.shape);
    if (t) ps_unpack((uint8_t *)t->view.data, (uint8_t *)bytes->data, n, type->bits);
    return t;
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
    Tensor *t = read_bytes(owner, bytes, type, &shape, packed && type->bits < 8);
    if (t) t->view.wrapped = wrapped;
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
    view.dtype = type, view.readonly |= readonly;
    Tensor *t = new_view(&view, owner);
    if (t && origin != Py_None) t->origin = Py_NewRef(origin);
    return (PyObject *)t;
}

FUNCTION(permute) {
    PyObject *owner;
    const ps_tensor *source;
    shape_argument axes;
    if (!PyArg_ParseTuple(args, "OO&", &owner, shape_converter, &axes) ||
        !view_converter(owner, &source))
        return NULL;
    ptrdiff_t shape[PS_MAX_RANK], strides[PS_MAX_RANK];
    uint64_t seen = 0;
    for (int i = 0; i < source->ndim; i++) {
        ptrdiff_t axis = axes.ndim == source->ndim ? axes.dims[i] : -1;
        if (axis < 0 || axis >= source->ndim || seen >> axis & 1)
            return PyErr_Format(PyExc_ValueError, "the axes are not a permutation");
        seen |= UINT64_C(1) << axis;
        shape[i] = source->shape[axis], strides[i] = source->strides[axis];
    }
    ps_tensor view = *source;
    view.shape = shape, view.strides = strides;
    return (PyObject *)new_view(&view, owner);
}

FUNCTION(row_major) {
    const ps_tensor *view;
    if (!PyArg_ParseTuple(args, "O&", view_converter, &view)) return NULL;
    return ps_is_row_major(view) ? Py_NewRef(PyTuple_GET_ITEM(args, 0)) : (PyObject *)copy_of(view);
}

PyMethodDef storage_functions[] = {
    {"empty", empty, METH_VARARGS, "An uninitialized row-major Tensor."},
    {"from_bytes", from_bytes, METH_VARARGS,
     "A row-major Tensor's bytes as another dtype and shape."},
    {"reinterpret", reinterpret, METH_VARARGS, "A view with another dtype of the same size."},
    {"permute", permute, METH_VARARGS, "A view with the axes in another order."},
    {"row_major", row_major, METH_VARARGS, "The Tensor itself if it is row-major, or else a copy."},
    {0},
};
