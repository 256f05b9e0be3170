#include "python/api/item.h"

#include "python/api/indexing.h"
#include "python/interop/operand.h"
#include "python/interop/torch_import.h"
#include "python/support/arguments.h"
#include "python/support/callbacks.h"
#include "python/support/errors.h"
#include "python/types/numpy_types.h"
#include "python/types/scalar_object.h"
#include "python/types/tensor_object.h"

static PyObject *element_object(const ps_dtype *type, const char *element) {
    ps_scalar value = ps_load_scalar(type, element);
    return scalar_object(&value);
}

static PyObject *item_through_python(PyObject *object, PyObject *const *index, Py_ssize_t n) {
    PyObject *indices = PyTuple_New(n);
    if (!indices) return NULL;
    for (Py_ssize_t i = 0; i < n; i++) PyTuple_SET_ITEM(indices, i, Py_NewRef(index[i]));
    return call_back(CALLBACK_item, "(ON)", object, indices);
}

static PS_NOINLINE PyObject *item_of_any(PyObject *object) {
    operand x;
    ps_scalar value;
    int taken = acquire_directly(object, &x);
    if (!taken) taken = glance_at_torch(object, &x);
    if (taken > 0) {
        PyObject *item = NULL;
        if (is_indirect(&x) && x.view.size == 1)
            item = PyObject_CallMethod(object, "_item", NULL);
        else if (succeeded(ps_item(&x.view, &value)))
            item = scalar_object(&value);
        Py_DECREF(x.holder);
        return item;
    }
    if (!taken) taken = read_numpy_scalar(object, &value);
    if (taken) return taken > 0 ? scalar_object(&value) : NULL;
    return item_through_python(object, NULL, 0);
}

PyObject *item_of(PyObject *object) {
    if (PyArray_CheckExact(object)) {
        PyArrayObject *array = (PyArrayObject *)object;
        bool plain = !PyArray_ISBYTESWAPPED(array);
        for (int axis = 0; axis < PyArray_NDIM(array); axis++)
            plain &= PyArray_DIM(array, axis) == 1;
        if (plain) {
            const ps_dtype *type = dtype_from_descr(PyArray_DESCR(array));
            return type ? element_object(type, PyArray_DATA(array)) : NULL;
        }
    } else if (Py_IS_TYPE(object, tensor_type) && ((Tensor *)object)->view.size == 1) {
        return element_object(((Tensor *)object)->view.dtype, ((Tensor *)object)->view.data);
    }
    return item_of_any(object);
}

/* One index is a row-major one, and otherwise each axis has its own. */
static bool read_position(const ps_tensor *t, PyObject *const *index, Py_ssize_t n_indices,
                          ptrdiff_t *position) {
    const bool is_flat = n_indices == 1 && t->ndim != 1;
    if (!is_flat && n_indices != t->ndim)
        return PyErr_Format(PyExc_ValueError,
                            "incorrect number of indices: %zd for a Tensor of rank %d", n_indices,
                            t->ndim);
    for (int i = 0; i < n_indices; i++) {
        const int read = is_flat ? read_index(index[i], t->size, -1, position)
                                 : read_index(index[i], t->shape[i], i, position + i);
        if (!read)
            PyErr_Format(PyExc_TypeError, "an index of item must be an integer, not %s",
                         Py_TYPE(index[i])->tp_name);
        if (read <= 0) return false;
    }
    if (is_flat) ps_unravel(t->shape, t->ndim, (uint64_t)position[0], position);
    return true;
}

static PyObject *element_at(const operand *x, const ptrdiff_t *position) {
    if (is_indirect(x))
        return PyObject_CallMethod(x->holder, "_item_at", "(N)", tuple_of(position, x->view.ndim));
    const char *stored = x->view.data;
    for (int axis = 0; axis < x->view.ndim; axis++)
        stored += position[axis] * x->view.strides[axis];
    char element[16];
    ps_copy_element(&x->view, element, stored);
    return element_object(x->view.dtype, element);
}

PS_NOINLINE PyObject *item_at(PyObject *object, PyObject *const *index, Py_ssize_t n_indices) {
    if (n_indices == 1 && PyTuple_Check(index[0])) {
        n_indices = PyTuple_GET_SIZE(index[0]);
        index = PySequence_Fast_ITEMS(index[0]);
    }
    if (!n_indices) return item_of(object);
    operand x;
    int taken = acquire_directly(object, &x);
    if (!taken) taken = acquire_from_torch(object, &x);
    if (taken < 0) return NULL;
    if (!taken) return item_through_python(object, index, n_indices);
    ptrdiff_t position[PS_MAX_RANK];
    PyObject *item =
        read_position(&x.view, index, n_indices, position) ? element_at(&x, position) : NULL;
    Py_DECREF(x.holder);
    return item;
}

static FASTCALL(item) {
    static const signature s = {"item", 1, 1, {"x"}};
    if (nargs == 1 && !kwnames) return item_of(args[0]);
    PyObject *x = NULL;
    if (nargs > 1 && !kwnames) return item_at(args[0], args + 1, nargs - 1);
    const Py_ssize_t n_indices = PS_MAX(nargs - 1, 0);
    return match_keywords(&s, args + n_indices, nargs - n_indices, kwnames, &x) ? item_of(x) : NULL;
}

PyMethodDef item_functions[] = {
    FASTCALL_ENTRY(
        "item", item,
        "item(x, *index)\n--\n\n"
        "One element of a tensor-like, exactly, as a Python bool, int, float or complex.\n\n"
        "index: as for NumPy's item. It is an integer for each axis, a tuple of them, or one\n"
        "    integer that counts in row-major order. Without it, `x` must have one element.\n\n"
        "A sparse tensor gives the sum of its entries there, and a quantized one its dequantized\n"
        "value. Raises IndexError for an index out of bounds, and ValueError for the wrong\n"
        "number of indices or elements."),
    {0},
};
