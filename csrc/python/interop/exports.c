#include "python/interop/exports.h"

#include "cast/convert.h"
#include "layout/pack.h"
#include "python/support/arguments.h"
#include "python/support/errors.h"
#include "python/types/numpy_types.h"
#include "python/types/scalar_object.h"
#include "python/types/tensor_object.h"

/* The tensor itself, or what an indirect one offers in its place under `method`. */
static Tensor *with_data(PyObject *self, const char *method) {
    if (!((Tensor *)self)->indirect) return (Tensor *)Py_NewRef(self);
    PyObject *dense = PyObject_CallMethod(self, method, NULL);
    const ps_tensor *view;
    if (dense && !view_converter(dense, &view)) Py_CLEAR(dense);
    return (Tensor *)dense;
}

void refuse_export(PyObject *self) {
    PyObject *reason = PyObject_GetAttrString(self, "_refusal");
    if (reason) PyErr_SetObject(PyExc_BufferError, reason);
    Py_XDECREF(reason);
}

static const char *buffer_refusal(const ps_tensor *view, int flags) {
#define ASKS(flag) ((flags & (flag)) == (flag))
    if (ASKS(PyBUF_WRITABLE) && view->readonly) return "is read-only";
    if (ASKS(PyBUF_FORMAT) && !view->dtype->format)
        return "has no buffer format; use numpy() or tobytes()";
    bool row_major = ps_is_row_major(view), column_major = ps_is_column_major(view);
    if (((ASKS(PyBUF_C_CONTIGUOUS) || !ASKS(PyBUF_STRIDES)) && !row_major) ||
        (ASKS(PyBUF_F_CONTIGUOUS) && !column_major) ||
        (ASKS(PyBUF_ANY_CONTIGUOUS) && !row_major && !column_major))
        return "is not contiguous; use from_literal or tobytes()";
    return NULL;
}

int tensor_get_buffer(PyObject *self, Py_buffer *buffer, int flags) {
    const ps_tensor *view = &((Tensor *)self)->view;
    buffer->obj = NULL;
    if (((Tensor *)self)->indirect) {
        refuse_export(self);
        return -1;
    }
    const char *refusal = buffer_refusal(view, flags);
    if (refusal) {
        PyErr_Format(PyExc_BufferError, "this %s Tensor %s", view->dtype->name, refusal);
        return -1;
    }
    *buffer = (Py_buffer){
        .buf = view->data,
        .obj = Py_NewRef(self),
        .len = view->size << view->dtype->log2_size,
        .itemsize = view->dtype->itemsize,
        .readonly = view->readonly,
        .ndim = ASKS(PyBUF_ND) ? view->ndim : 1,
        .format = ASKS(PyBUF_FORMAT) ? (char *)view->dtype->format : NULL,
        .shape = ASKS(PyBUF_ND) && view->ndim ? view->shape : NULL,
        .strides = ASKS(PyBUF_STRIDES) && view->ndim ? view->strides : NULL,
    };
    return 0;
}

PyObject *as_ndarray(Tensor *t) {
    const ps_tensor *view = &t->view;
    PyArray_Descr *descr = descr_of(view->dtype);
    if (!descr) return NULL;
    PyObject *array = PyArray_NewFromDescr(&PyArray_Type, (PyArray_Descr *)Py_NewRef(descr),
                                           view->ndim, view->shape, view->strides, view->data,
                                           view->readonly ? 0 : NPY_ARRAY_WRITEABLE, NULL);
    if (array && PyArray_SetBaseObject((PyArrayObject *)array, Py_NewRef(t)) < 0) Py_CLEAR(array);
    return array;
}

PyObject *tensor_numpy(PyObject *self, PS_UNUSED PyObject *unused) {
    Tensor *t = with_data(self, "_host");
    PyObject *array = t ? as_ndarray(t) : NULL;
    Py_XDECREF(t);
    return array;
}

static PyObject *plain_bytes(const ps_tensor *view) {
    PyObject *bytes = PyBytes_FromStringAndSize(NULL, view->size << view->dtype->log2_size);
    if (!bytes) return NULL;
    ptrdiff_t strides[PS_MAX_RANK];
    ps_tensor flat = ps_row_major_like(view, view->dtype, PyBytes_AS_STRING(bytes), strides);
    bool ok;
    RUN_CORE(ok, view->size, ps_convert(&flat, view, PS_PLAIN_CAST, NULL));
    if (!ok) Py_CLEAR(bytes);
    return bytes;
}

static PyObject *packed_bytes(const ps_tensor *view) {
    const size_t n_bytes = ps_packed_bytes((size_t)view->size, view->dtype->bits);
    PyObject *bytes = PyBytes_FromStringAndSize(NULL, (Py_ssize_t)n_bytes);
    if (bytes && !pack_into(PyBytes_AS_STRING(bytes), view)) Py_CLEAR(bytes);
    return bytes;
}

FASTCALL(tensor_tobytes) {
    static const signature s = {"tobytes", 0, 1, {"packed"}};
    PyObject *argument = NULL;
    if (!parse_arguments(&s, args, nargs, kwnames, &argument)) return NULL;
    int packed = argument ? PyObject_IsTrue(argument) : 0;
    Tensor *t = packed < 0 ? NULL : with_data(self, "_host");
    if (!t) return NULL;
    PyObject *bytes = (packed && t->view.dtype->bits < 8 ? packed_bytes : plain_bytes)(&t->view);
    Py_DECREF(t);
    return bytes;
}

static PyObject *nested_list(const ps_tensor *view, const char *data, int axis) {
    if (axis == view->ndim) {
        ps_scalar value = ps_load_scalar(view->dtype, data);
        return scalar_object(&value);
    }
    PyObject *list = PyErr_CheckSignals() ? NULL : PyList_New(view->shape[axis]);
    for (ptrdiff_t i = 0; list && i < view->shape[axis]; i++) {
        PyObject *item =
            nested_list(view, view->size ? data + i * view->strides[axis] : data, axis + 1);
        if (item)
            PyList_SET_ITEM(list, i, item);
        else
            Py_CLEAR(list);
    }
    return list;
}

PyObject *tensor_tolist(PyObject *self, PS_UNUSED PyObject *unused) {
    Tensor *t = with_data(self, "_values");
    PyObject *list = t ? nested_list(&t->view, t->view.data, 0) : NULL;
    Py_XDECREF(t);
    return list;
}
