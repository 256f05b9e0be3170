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
    X(our_dtypes) X(c_interface)
/* clang-format on */

/* The getters of torch's stable C interface. Each returns 0 on success. */
typedef int32_t code_getter(const void *handle, int32_t *code);
typedef int32_t size_getter(const void *handle, int64_t *size);
/* at::native::is_neg. Python's method would let go of the GIL and take it again. */
typedef bool flag_getter(const void *handle);

typedef struct {
#define DECLARE_PART(name) PyObject *name;
    TORCH_PARTS(DECLARE_PART)
    const dl_exchange *exchange; /* NULL if torch lacks it, or any of what follows */
    code_getter *get_device_type, *get_layout, *get_dtype;
    size_getter *get_storage_size, *get_storage_offset;
    flag_getter *get_is_neg; /* may be NULL */
    int cpu, strided;
    unsigned long long dtypes; /* a bit for the code of each of `our_dtypes` */
} torch_api;

static _Atomic(const torch_api *) registered;

static bool read_c_interface(torch_api *api) {
    unsigned long long at[6];
    if (!PyArg_ParseTuple(api->c_interface, "KKKKKKiiK", at, at + 1, at + 2, at + 3, at + 4, at + 5,
                          &api->cpu, &api->strided, &api->dtypes))
        return false;
    api->get_device_type = (code_getter *)(uintptr_t)at[0];
    api->get_layout = (code_getter *)(uintptr_t)at[1];
    api->get_dtype = (code_getter *)(uintptr_t)at[2];
    api->get_storage_size = (size_getter *)(uintptr_t)at[3];
    api->get_storage_offset = (size_getter *)(uintptr_t)at[4];
    api->get_is_neg = (flag_getter *)(uintptr_t)at[5];
    return true;
}

static PyObject *register_torch(PS_UNUSED PyObject *self, PyObject *parts) {
    static torch_api api;
    if (atomic_load(&registered)) Py_RETURN_NONE;
#define READ_PART(name)                                                                            \
    if (!(api.name = PyObject_GetAttrString(parts, #name))) return NULL;
    TORCH_PARTS(READ_PART)
    const char *name = "dlpack_exchange_api";
    if (PyCapsule_IsValid(api.exchange_capsule, name) && api.c_interface != Py_None) {
        if (!read_c_interface(&api)) return NULL;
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

/* ---- Described by torch's C functions ---- */

/* A handle points to an at::Tensor, which is one pointer, and is the first field of the Python
 * object. Returns NULL unless torch has confirmed that. */
static const void *handle_of(PyObject *tensor) {
    static atomic_bool confirmed;
    void *const *handle = (void *const *)(tensor + 1);
    if (atomic_load_explicit(&confirmed, memory_order_relaxed)) return handle;
    PyObject *address = PyObject_GetAttrString(tensor, "_cdata");
    const bool agrees = address && PyLong_AsVoidPtr(address) == *handle && *handle;
    Py_XDECREF(address);
    if (agrees) atomic_store(&confirmed, true);
    return agrees ? handle : NULL;
}

/* DLPack's table takes a millisecond to refuse a meta, sparse or quantized tensor, and it calls
 * sub-byte integers 8-bit ones. */
static bool suits_table(const torch_api *torch, const void *handle) {
    int32_t device, layout, dtype;
    return !torch->get_device_type(handle, &device) && device == torch->cpu &&
           !torch->get_layout(handle, &layout) && layout == torch->strided &&
           !torch->get_dtype(handle, &dtype) && dtype < 64 && torch->dtypes >> dtype & 1;
}

static bool has_its_data(const torch_api *torch, const void *handle, const ps_tensor *view) {
    int64_t n_bytes, offset;
    return !torch->get_storage_size(handle, &n_bytes) &&
           !torch->get_storage_offset(handle, &offset) && lies_within(view, offset, n_bytes);
}

static bool is_lazy_negative(const torch_api *torch, PyObject *tensor, const void *handle) {
    return torch->get_is_neg ? torch->get_is_neg(handle) : ask(torch->is_neg, tensor);
}

int glance_at_torch(PyObject *object, operand *x) {
    const torch_api *torch = atomic_load_explicit(&registered, memory_order_acquire);
    const PyObject *class = (PyObject *)Py_TYPE(object);
    if (!torch || !torch->exchange ||
        (class != torch->tensor_class && class != torch->parameter_class))
        return 0;
    /* The table gives the wrong values for a lazy negative or conjugate view. */
    const void *handle;
    dl_tensor described;
    if (!ask(torch->count_dispatch_modes, NULL) && !ask(torch->count_function_modes, NULL) &&
        (handle = handle_of(object)) && suits_table(torch, handle) &&
        !is_lazy_negative(torch, object, handle) &&
        !torch->exchange->export_borrowed(object, &described) &&
        !ps_view_dlpack(&x->view, x->dims, &described) && has_its_data(torch, handle, &x->view) &&
        !(ps_is_complex(x->view.dtype) && ask(torch->is_conj, object))) {
        x->holder = Py_NewRef(object);
        return 1;
    }
    /* The Python side takes the rest, and explains what it cannot. */
    if (PyErr_Occurred() && !PyErr_ExceptionMatches(PyExc_Exception)) return -1;
    PyErr_Clear();
    return 0;
}

int acquire_from_torch(PyObject *object, operand *x) {
    const int taken = glance_at_torch(object, x);
    if (taken <= 0) return taken;
    Py_SETREF(x->holder, PyObject_CallOneArg(atomic_load(&registered)->untyped_storage, object));
    return x->holder ? 1 : -1;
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
