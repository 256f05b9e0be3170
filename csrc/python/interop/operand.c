#include "python/interop/operand.h"

#include "python/interop/torch_import.h"
#include "python/support/callbacks.h"
#include "python/support/errors.h"
#include "python/types/numpy_types.h"
#include "python/types/tensor_object.h"

static int acquire_array(PyArrayObject *array, operand *x) {
    const ps_dtype *type = dtype_from_descr(PyArray_DESCR(array));
    if (!type) return -1;
    const int ndim = PyArray_NDIM(array);
    x->view = (ps_tensor){PyArray_DATA(array),
                          type,
                          ndim,
                          .swapped = PyArray_ISBYTESWAPPED(array),
                          .readonly = !PyArray_ISWRITEABLE(array),
                          .size = 1,
                          x->dims,
                          x->dims + ndim};
    /* Another thread may reshape the array while the GIL is released. */
    for (int axis = 0; axis < ndim; axis++) {
        x->view.size *= x->view.shape[axis] = PyArray_DIM(array, axis);
        x->view.strides[axis] = PyArray_STRIDE(array, axis);
    }
    if (!PyArray_IS_C_CONTIGUOUS(array) && !succeeded(ps_check_reach(&x->view))) return -1;
    x->holder = Py_NewRef(array);
    return 1;
}

int acquire_directly(PyObject *object, operand *x) {
    if (PyArray_CheckExact(object)) return acquire_array((PyArrayObject *)object, x);
    if (!is_tensor(object)) return 0;
    x->view = ((Tensor *)object)->view;
    x->holder = Py_NewRef(object);
    return 1;
}

static int acquire_through(callback adapter, PyObject *object, operand *x) {
    PyObject *adapted = call_back(adapter, "(O)", object);
    int taken = adapted ? acquire_directly(adapted, x) : -1;
    if (!taken) PyErr_Format(PyExc_TypeError, "%s did not give an array", Py_TYPE(object)->tp_name);
    Py_XDECREF(adapted);
    return taken;
}

bool acquire_source(PyObject *object, operand *x) {
    int taken = acquire_directly(object, x);
    if (!taken) taken = acquire_from_torch(object, x);
    return (taken ? taken : acquire_through(CALLBACK_as_source, object, x)) > 0;
}

bool acquire_target(PyObject *object, operand *x) {
    int taken = acquire_directly(object, x);
    if ((taken ? taken : acquire_through(CALLBACK_as_target, object, x)) <= 0) return false;
    if (!x->view.readonly && !is_indirect(x)) return true;
    PyErr_Format(PyExc_ValueError, "the target cannot be written in place: it is %s",
                 is_indirect(x) ? "not a dense tensor on the CPU" : "read-only");
    Py_DECREF(x->holder);
    return false;
}

/* The torch or JAX array whose memory a Tensor, or the Tensor that it views, stands for. */
static PyObject *origin_of(PyObject *holder) {
    for (; holder && is_tensor(holder); holder = ((Tensor *)holder)->owner)
        if (((Tensor *)holder)->origin) return ((Tensor *)holder)->origin;
    return NULL;
}

/* These come before the first store. Any other exception may be a signal handler's. */
static bool was_refused(void) {
    return PyErr_ExceptionMatches(PyExc_TypeError) || PyErr_ExceptionMatches(PyExc_ValueError) ||
           PyErr_ExceptionMatches(PyExc_OverflowError) || PyErr_ExceptionMatches(PyExc_Warning);
}

/* Returns whether the library was told. An exception that was set already stays. */
static bool mark_written(PyObject *origin) {
    PyObject *type, *interrupt, *traceback;
    PyErr_Fetch(&type, &interrupt, &traceback);
    PyObject *result = call_back(CALLBACK_mark_written, "(O)", origin);
    if (type) PyErr_Restore(type, interrupt, traceback);
    Py_XDECREF(result);
    return result;
}

bool release_target(operand *x, bool written) {
    PyObject *origin = origin_of(x->holder);
    if (origin && (written || !was_refused()) && !mark_written(origin)) {
        written = false;
        mark_written(origin); /* a signal from the end of the write cut the first call short */
    }
    Py_DECREF(x->holder);
    return written;
}

/* Takes over the operand's holder. */
static PyObject *as_tensor_object(const operand *x) {
    if (is_tensor(x->holder)) return x->holder;
    Tensor *t = x->view.swapped ? copy_of(&x->view) : new_view(&x->view, x->holder);
    Py_DECREF(x->holder);
    return (PyObject *)t;
}

PyObject *tensor_from(PyObject *object) {
    operand x;
    int taken = acquire_directly(object, &x);
    if (!taken) taken = acquire_through(CALLBACK_as_lasting_source, object, &x);
    return taken > 0 ? as_tensor_object(&x) : NULL;
}

PyObject *borrow_tensor(PyObject *object) {
    operand x;
    return acquire_source(object, &x) ? as_tensor_object(&x) : NULL;
}
