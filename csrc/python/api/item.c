#include "python/api/item.h"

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

static PS_NOINLINE PyObject *item_of_any(PyObject *object) {
    operand x;
    ps_scalar value;
    int taken = acquire_directly(object, &x);
    if (!taken) taken = acquire_from_torch(object, &x, true);
    if (taken > 0) {
        PyObject *item = NULL;
        if (succeeded(ps_require_one_element(x.view.size)))
            item = is_indirect(&x) ? PyObject_CallMethod(object, "_item", NULL)
                                   : (ps_item(&x.view, &value), scalar_object(&value));
        Py_DECREF(x.holder);
        return item;
    }
    if (!taken) taken = read_numpy_scalar(object, &value);
    if (taken) return taken > 0 ? scalar_object(&value) : NULL;
    return call_back(CALLBACK_item, "(O)", object);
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
    } else if (Py_IS_TYPE(object, &TensorType) && ((Tensor *)object)->view.size == 1) {
        return element_object(((Tensor *)object)->view.dtype, ((Tensor *)object)->view.data);
    }
    return item_of_any(object);
}

static FASTCALL(item) {
    static const signature s = {"item", 1, 1, {"x"}};
    PyObject *x = NULL;
    return parse_arguments(&s, args, nargs, kwnames, &x) ? item_of(x) : NULL;
}

PyMethodDef item_functions[] = {
    FASTCALL_ENTRY(
        "item", item,
        "item(x)\n--\n\n"
        "The one element of a tensor-like, exactly, as a Python bool, int, float or complex.\n\n"
        "A sparse tensor gives the sum of its entries, and a quantized one its dequantized\n"
        "value. Any other number of elements raises ValueError."),
    {0},
};
