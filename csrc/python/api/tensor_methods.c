#include "python/api/tensor_methods.h"

#include "python/api/indexing.h"
#include "python/api/item.h"
#include "python/interop/dlpack_export.h"
#include "python/interop/exports.h"
#include "python/support/arguments.h"
#include "python/support/callbacks.h"
#include "python/types/dtype_object.h"
#include "python/types/numpy_types.h"
#include "python/types/tensor_object.h"

static ps_tensor *view_of(PyObject *self) { return &((Tensor *)self)->view; }

/* ---- Python values ---- */

static PyObject *convert_item(PyObject *self, PyTypeObject *class) {
    PyObject *item = item_of(self);
    if (item) Py_SETREF(item, PyObject_CallOneArg((PyObject *)class, item));
    return item;
}

static PyObject *tensor_item(PyObject *self, PyObject *const *index, Py_ssize_t n_indices) {
    return n_indices ? item_at(self, index, n_indices) : item_of(self);
}

static PyObject *tensor_int(PyObject *self) { return convert_item(self, &PyLong_Type); }
static PyObject *tensor_float(PyObject *self) { return convert_item(self, &PyFloat_Type); }
static PyObject *tensor_complex(PyObject *self, PS_UNUSED PyObject *unused) {
    return convert_item(self, &PyComplex_Type);
}

/* Only 0-d, as in NumPy: bytearray() would otherwise take a one-element tensor for a length. */
static PyObject *tensor_index(PyObject *self) {
    const ps_tensor *view = view_of(self);
    if (view->ndim || !ps_is_integer(view->dtype))
        return PyErr_Format(PyExc_TypeError, "only a 0-d integer Tensor can be an index");
    PyObject *item = item_of(self);
    if (item) Py_SETREF(item, PyNumber_Index(item));
    return item;
}

static int tensor_bool(PyObject *self) {
    PyObject *item = item_of(self);
    int truth = item ? PyObject_IsTrue(item) : -1;
    Py_XDECREF(item);
    return truth;
}

static Py_ssize_t tensor_length(PyObject *self) {
    if (view_of(self)->ndim) return view_of(self)->shape[0];
    PyErr_SetString(PyExc_TypeError, "len() of a 0-d Tensor");
    return -1;
}

static PyObject *tensor_bytes(PyObject *self, PS_UNUSED PyObject *unused) {
    return tensor_tobytes(self, NULL, 0, NULL);
}

/* ---- What Python modules do ---- */

static PyObject *tensor_repr(PyObject *self) {
    return call_back(CALLBACK_tensor_repr, "(O)", self);
}

static PyObject *tensor_compare(PyObject *self, PyObject *other, int op) {
    if (op != Py_EQ && op != Py_NE) Py_RETURN_NOTIMPLEMENTED;
    return call_back(CALLBACK_equals, "(OOi)", self, other, op == Py_EQ);
}

/* As in NumPy: whether any element equals `value`. */
static int tensor_contains(PyObject *self, PyObject *value) {
    PyObject *equal = PyArray_EnsureAnyArray(PyObject_RichCompare(self, value, Py_EQ));
    PyObject *any = equal ? PyObject_CallMethod(equal, "any", NULL) : NULL;
    const int found = any ? PyObject_IsTrue(any) : -1;
    Py_XDECREF(equal);
    Py_XDECREF(any);
    return found;
}

static PyObject *tensor_format(PyObject *self, PyObject *spec) {
    return call_back(CALLBACK_tensor_format, "(OO)", self, spec);
}

static PyObject *tensor_html(PyObject *self, PS_UNUSED PyObject *unused) {
    return call_back(CALLBACK_tensor_html, "(O)", self);
}

static PyObject *tensor_reduce(PyObject *self, PyObject *protocol) {
    return call_back(CALLBACK_reduce, "(OO)", self, protocol);
}

static PyObject *tensor_torch(PyObject *self, PS_UNUSED PyObject *unused) {
    return call_back(CALLBACK_export, "(Os)", self, "torch");
}

static PyObject *tensor_jax(PyObject *self, PS_UNUSED PyObject *unused) {
    return call_back(CALLBACK_export, "(Os)", self, "jax");
}

static PyObject *tensor_dlpack_device(PS_UNUSED PyObject *self, PS_UNUSED PyObject *unused) {
    return Py_BuildValue("ii", 1, 0);
}

static PyMethodDef tensor_methods[] = {
    {"item", (PyCFunction)(void (*)(void))tensor_item, METH_FASTCALL,
     "item($self, /, *index)\n--\n\n"
     "The only element, or the one at `index`, as a Python number. See pyscalar.item."},
    {"tolist", tensor_tolist, METH_NOARGS,
     "tolist($self, /)\n--\n\nThe exact values, as nested lists of Python numbers."},
    {"numpy", tensor_numpy, METH_NOARGS,
     "numpy($self, /)\n--\n\n"
     "A NumPy array over the same memory, with an ml_dtypes type where NumPy has none.\n\n"
     "Data on another device is copied. A sparse or quantized tensor raises TypeError."},
    {"torch", tensor_torch, METH_NOARGS,
     "torch($self, /)\n--\n\n"
     "A torch tensor, over the same memory unless that is read-only or has strides that\n"
     "torch cannot take. Raises TypeError where torch lacks the dtype."},
    {"jax", tensor_jax, METH_NOARGS,
     "jax($self, /)\n--\n\n"
     "A JAX array of the same dtype, over the same memory if JAX allows.\n\n"
     "Raises TypeError where JAX lacks the dtype."},
    FASTCALL_ENTRY("tobytes", tensor_tobytes,
                   "tobytes($self, /, packed=False)\n--\n\n"
                   "The bytes in row-major order, which frombuffer reads back.\n\n"
                   "packed: whether to pack sub-byte elements, the first in the lowest bits."),
    FASTCALL_ENTRY("__array__", tensor_array,
                   "__array__($self, /, dtype=None, copy=None)\n--\n\nNumPy's array protocol."),
    FASTCALL_ENTRY("__dlpack__", tensor_dlpack,
                   "__dlpack__($self, /, *, stream=None, max_version=None, dl_device=None, "
                   "copy=None)\n--\n\nA DLPack capsule."),
    {"__dlpack_device__", tensor_dlpack_device, METH_NOARGS, "DLPack's device type and number."},
    {"__reversed__", tensor_reversed, METH_NOARGS, NULL},
    {"__bytes__", tensor_bytes, METH_NOARGS, NULL},
    {"__complex__", tensor_complex, METH_NOARGS, NULL},
    {"__format__", tensor_format, METH_O, NULL},
    {"__reduce_ex__", tensor_reduce, METH_O, NULL},
    {"_repr_html_", tensor_html, METH_NOARGS,
     "The notebook display: a scalar's bits, or a heat map."},
    {0},
};

#define GETTER(name, expression)                                                                   \
    static PyObject *get_##name(PyObject *self, PS_UNUSED void *closure) {                         \
        PS_UNUSED const Tensor *t = (Tensor *)self;                                                \
        return expression;                                                                         \
    }
GETTER(shape, tuple_of(t->view.shape, t->view.ndim))
GETTER(strides, tuple_of(t->view.strides, t->view.ndim))
GETTER(ndim, PyLong_FromLong(t->view.ndim))
GETTER(size, PyLong_FromSsize_t(t->view.size))
GETTER(dtype, Py_NewRef(dtype_object(t->view.dtype)))
GETTER(descr, Py_XNewRef((PyObject *)descr_of(t->view.dtype)))
GETTER(device, PyUnicode_FromString("cpu"))
GETTER(wrapped, PyBool_FromLong(t->view.wrapped))
GETTER(no, Py_NewRef(Py_False))
GETTER(readonly, PyBool_FromLong(t->view.readonly))
GETTER(origin, Py_NewRef(t->origin ? t->origin : Py_None))

static PyGetSetDef tensor_getters[] = {
    {"shape", get_shape, .doc = "The length of each axis."},
    {"strides", get_strides, .doc = "The bytes between neighbours along each axis."},
    {"ndim", get_ndim, .doc = "The number of axes."},
    {"size", get_size, .doc = "The number of elements."},
    {"dtype", get_dtype, .doc = "The element type."},
    {"device", get_device, .doc = "Where the data is, as a string."},
    {"T", tensor_transposed,
     .doc = "A view with the axes reversed. A sparse or quantized tensor gives its dense values."},
    {"is_wrapped_number", get_wrapped, .doc = "Whether promotion treats it as a Python number."},
    {"is_sparse", get_no, .doc = "Whether it stores only some entries."},
    {"is_quantized", get_no, .doc = "Whether its data is scaled."},
    {"__numpy_dtype__", get_descr, .doc = "The dtype, for NumPy and JAX."},
    {"_readonly", get_readonly, .doc = NULL},
    {"_origin", get_origin, .doc = NULL},
    {0},
};

bool add_tensor_type(PyObject *module) {
    static PyNumberMethods as_number = {.nb_bool = tensor_bool,
                                        .nb_int = tensor_int,
                                        .nb_float = tensor_float,
                                        .nb_index = tensor_index};
    /* With no sq_item, a Tensor is not a sequence to C code. NumPy and torch would otherwise read
     * one element by element where they now use its memory, or take it for a tuple of indices. */
    static PySequenceMethods as_sequence = {.sq_contains = tensor_contains};
    static PyMappingMethods as_mapping = {.mp_length = tensor_length,
                                          .mp_subscript = tensor_subscript};
    static PyBufferProcs as_buffer = {.bf_getbuffer = tensor_get_buffer};
    TensorType.tp_repr = tensor_repr;
    TensorType.tp_hash = PyObject_HashNotImplemented;
    TensorType.tp_richcompare = tensor_compare;
    TensorType.tp_as_number = &as_number;
    TensorType.tp_iter = tensor_iterate;
    TensorType.tp_as_sequence = &as_sequence;
    TensorType.tp_as_mapping = &as_mapping;
    TensorType.tp_as_buffer = &as_buffer;
    TensorType.tp_methods = tensor_methods;
    TensorType.tp_getset = tensor_getters;
    return PyModule_AddType(module, &TensorType) == 0;
}
