/* The Tensor type, with the members that reach its memory or whose latency matters. The package
 * adds the others, which is why this is a heap type. */
#include "python/api/indexing.h"
#include "python/api/item.h"
#include "python/interop/dlpack_export.h"
#include "python/interop/exports.h"
#include "python/api/setup.h"
#include "python/support/arguments.h"
#include "python/types/dtype_object.h"
#include "python/types/numpy_types.h"
#include "python/types/tensor_object.h"

#include <structmember.h>

static ps_tensor *view_of(PyObject *self) { return &((Tensor *)self)->view; }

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
    FASTCALL_ENTRY("tobytes", tensor_tobytes,
                   "tobytes($self, /, packed=False)\n--\n\n"
                   "The bytes in row-major order, which frombuffer reads back.\n\n"
                   "packed: whether to pack sub-byte elements, the first in the lowest bits."),
    FASTCALL_ENTRY("__dlpack__", tensor_dlpack,
                   "__dlpack__($self, /, *, stream=None, max_version=None, dl_device=None, "
                   "copy=None)\n--\n\nA DLPack capsule."),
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
     .doc = "A view with the axes reversed. A sparse tensor gives its dense values."},
    {"is_wrapped_number", get_wrapped, .doc = "Whether promotion treats it as a Python number."},
    {"is_sparse", get_no, .doc = "Whether it stores only some entries."},
    {"is_quantized", get_no, .doc = "Whether its data is scaled."},
    {"__numpy_dtype__", get_descr, .doc = "The dtype, for NumPy and JAX."},
    {"_readonly", get_readonly, .doc = NULL},
    {"_origin", get_origin, .doc = NULL},
    {0},
};

static PyMemberDef tensor_members[] = {
    {"__weaklistoffset__", T_PYSSIZET, offsetof(Tensor, weak_references), READONLY, NULL},
    {0},
};

/* With no Py_sq_item, a Tensor is not a sequence to C code. NumPy and torch would otherwise read
 * one element by element where they now use its memory, or take it for a tuple of indices. */
static PyType_Slot tensor_slots[] = {
    {Py_tp_doc,
     "Elements of one dtype with a shape. Make one with as_tensor, from_literal or frombuffer.\n\n"
     "Integers, slices, ... and None index it as in NumPy, and give views; one element is a\n"
     "0-d Tensor. A sparse or quantized tensor gives the dense values of that part.\n\n"
     "Its six comparisons are exact. It has no arithmetic of its own: beside an array of NumPy,\n"
     "torch or JAX it counts as an array of that library, or as a Python number if it is wrapped."},
    {Py_tp_new, tensor_new},
    {Py_tp_dealloc, tensor_dealloc},
    {Py_tp_hash, PyObject_HashNotImplemented},
    {Py_tp_methods, tensor_methods},
    {Py_tp_getset, tensor_getters},
    {Py_tp_members, tensor_members},
    {Py_nb_bool, tensor_bool},
    {Py_nb_int, tensor_int},
    {Py_nb_float, tensor_float},
    {Py_nb_index, tensor_index},
    {Py_mp_length, tensor_length},
    {Py_mp_subscript, tensor_subscript},
    {Py_bf_getbuffer, tensor_get_buffer},
    {0},
};

bool add_tensor_type(PyObject *module) {
    PyType_Spec spec = {"pyscalar.Tensor", offsetof(Tensor, dims), sizeof(ptrdiff_t),
                        Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE, tensor_slots};
    tensor_type = (PyTypeObject *)PyType_FromSpec(&spec);
    return tensor_type && PyModule_AddType(module, tensor_type) == 0;
}
