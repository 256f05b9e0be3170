#include "python/interop/torch_import.h"

#include "python/support/arguments.h"
#include "python/support/errors.h"
#include "python/types/dtype_object.h"

/* What _interop/libraries/torch.py hands over under these names, and explains. They are kept for
 * as long as the process lives, so that no call looks up a name. */
/* clang-format off */
#define TORCH_PARTS(X)                                                                             \
    X(tensor_class) X(parameter_class) X(exchange_capsule)                                         \
    X(is_neg) X(is_conj) X(untyped_storage) X(storage_offset) X(nbytes)                            \
    X(count_dispatch_modes) X(count_function_modes) X(is_jit_tracing)                              \
    X(is_cpu) X(layout) X(dtype) X(strided) X(their_dtypes) X(our_dtypes)
/* clang-format on */

typedef struct {
#define DECLARE_PART(name) PyObject *name;
    TORCH_PARTS(DECLARE_PART)
    const dl_exchange *exchange; /* NULL if torch has none */
} torch_api;

static _Atomic(const torch_api *) registered;

static PyObject *register_torch(PS_UNUSED PyObject *self, PyObject *parts) {
    static torch_api api;
    if (atomic_load(&registered)) Py_RETURN_NONE;
#define READ_PART(name)                                                                            \
    if (!(api.name = PyObject_GetAttrString(parts, #name))) return NULL;
    TORCH_PARTS(READ_PART)
    const char *name = "dlpack_exchange_api";
    if (PyCapsule_IsValid(api.exchange_capsule, name)) {
        const dl_exchange *table = PyCapsule_GetPointer(api.exchange_capsule, name);
        if (table->major == DL_MAJOR && table->export_borrowed) api.exchange = table;
    }
    atomic_store(&registered, &api);
    Py_RETURN_NONE;
}

/* Calls a function with one argument or none, for a size or a flag. Returns -1 on failure. */
static Py_ssize_t ask(PyObject *function, PyObject *argument) {
    PyObject *answer = PyObject_Vectorcall(function, &argument, argument != NULL, NULL);
    const Py_ssize_t number = answer ? PyLong_AsSsize_t(answer) : -1;
    Py_XDECREF(answer);
    return number;
}

/* ---- The check that every torch tensor passes ---- */

/* A tensor keeps its shape when its storage is shrunk, as FSDP does to free a parameter. */
static bool lies_within(const ps_tensor *view, ptrdiff_t offset, ptrdiff_t storage_bytes) {
    if (!view->size) return true;
    ptrdiff_t start, span = view->dtype->itemsize;
    for (int axis = 0; axis < view->ndim; axis++)
        span += view->strides[axis] * (view->shape[axis] - 1);
    if (ps_multiply_overflows(offset, view->dtype->itemsize, &start)) return false;
    const bool allocated = (uintptr_t)view->data > (uintptr_t)start; /* not NULL plus the offset */
    return allocated && span <= storage_bytes - start;
}

/* Makes the tensor's storage the holder of its view, if all of the view lies in it. */
static bool hold_storage(const torch_api *torch, PyObject *tensor, operand *x) {
    if (!(x->holder = PyObject_CallOneArg(torch->untyped_storage, tensor))) return false;
    const Py_ssize_t n_bytes = ask(torch->nbytes, x->holder);
    const Py_ssize_t offset = n_bytes < 0 ? -1 : ask(torch->storage_offset, tensor);
    if (offset >= 0 && lies_within(&x->view, offset, n_bytes)) return true;
    if (!PyErr_Occurred())
        PyErr_Format(PyExc_ValueError,
                     "this torch tensor has no data behind it: its storage was freed, shrunk or "
                     "never allocated, and does not hold shape %s",
                     ps_tuple_label(x->view.shape, x->view.ndim).text);
    Py_CLEAR(x->holder);
    return false;
}

/* ---- Described by torch's table ---- */

static PyObject *read_property(PyObject *property, PyObject *tensor) {
    return Py_TYPE(property)->tp_descr_get(property, tensor, NULL);
}

static bool property_is(PyObject *property, PyObject *tensor, PyObject *wanted) {
    PyObject *value = read_property(property, tensor);
    Py_XDECREF(value);
    return value == wanted;
}

/* The table takes a millisecond to refuse a meta, sparse or quantized tensor, and it calls sub-byte
 * integers 8-bit ones. */
static bool suits_table(const torch_api *torch, PyObject *tensor) {
    if (!property_is(torch->is_cpu, tensor, Py_True) ||
        !property_is(torch->layout, tensor, torch->strided))
        return false;
    PyObject *dtype = read_property(torch->dtype, tensor);
    const bool suits = dtype && PySet_Contains(torch->their_dtypes, dtype) == 1;
    Py_XDECREF(dtype);
    return suits;
}

/* The table gives the wrong values for these. */
static bool is_lazy_view(const torch_api *torch, PyObject *tensor, const ps_dtype *type) {
    return ask(torch->is_neg, tensor) || (ps_is_complex(type) && ask(torch->is_conj, tensor));
}

int acquire_from_torch(PyObject *object, operand *x) {
    const torch_api *torch = atomic_load_explicit(&registered, memory_order_acquire);
    const PyObject *class = (PyObject *)Py_TYPE(object);
    if (!torch || !torch->exchange ||
        (class != torch->tensor_class && class != torch->parameter_class))
        return 0;
    dl_tensor described;
    if (!ask(torch->count_dispatch_modes, NULL) && !ask(torch->count_function_modes, NULL) &&
        suits_table(torch, object) && !torch->exchange->export_borrowed(object, &described) &&
        !ps_view_dlpack(&x->view, x->dims, &described) &&
        !is_lazy_view(torch, object, x->view.dtype) && hold_storage(torch, object, x))
        return 1;
    /* The Python side takes the rest, and explains what it cannot. */
    if (PyErr_Occurred() && !PyErr_ExceptionMatches(PyExc_Exception)) return -1;
    PyErr_Clear();
    return 0;
}

const dl_exchange *torch_exchange_for(const ps_dtype *type) {
    const torch_api *torch = atomic_load_explicit(&registered, memory_order_acquire);
    const bool known = PySet_Contains(torch->our_dtypes, dtype_object(type)) == 1;
    return known && !ask(torch->is_jit_tracing, NULL) ? torch->exchange : NULL;
}

/* ---- Described by Python ---- */

FUNCTION(view_torch) {
    const torch_api *torch = atomic_load(&registered);
    PyObject *tensor;
    const ps_dtype *type;
    unsigned long long address;
    shape_argument shape, steps;
    if (!PyArg_ParseTuple(args, "OO&KO&O&", &tensor, dtype_converter, &type, &address,
                          shape_converter, &shape, shape_converter, &steps))
        return NULL;
    if (!torch || shape.ndim != steps.ndim)
        return PyErr_Format(PyExc_ValueError, "expected the description of a torch tensor");
    operand x;
    int64_t dims[2][PS_MAX_RANK];
    for (int axis = 0; axis < shape.ndim; axis++) {
        dims[0][axis] = shape.dims[axis];
        dims[1][axis] = steps.dims[axis];
    }
    const dl_tensor described = {(void *)(uintptr_t)address, .ndim = shape.ndim, .lanes = 1,
                                 .shape = dims[0], .strides = dims[1]};
    if (!succeeded(ps_view_dlpack_as(&x.view, x.dims, &described, type)) ||
        !hold_storage(torch, tensor, &x))
        return NULL;
    Tensor *t = new_view(&x.view, x.holder);
    Py_DECREF(x.holder);
    return (PyObject *)t;
}

PyMethodDef torch_functions[] = {
    {"register_torch", register_torch, METH_O, "Take the parts of torch that C calls."},
    {"view_torch", view_torch, METH_VARARGS,
     "The memory of a torch tensor, given its dtype, address, shape and strides."},
    {0},
};
