/* The Tensor type as Python sees it: its attributes, and the table of its methods. */
#include "binding.h"

static ps_tensor *view_of(PyObject *self) { return &((Tensor *)self)->view; }

int view_converter(PyObject *object, void *view) {
    if (!is_tensor(object) || ((Tensor *)object)->hollow) {
        PyErr_Format(PyExc_TypeError, "expected a dense Tensor, not %s", Py_TYPE(object)->tp_name);
        return 0;
    }
    *(const ps_tensor **)view = view_of(object);
    return 1;
}

int row_major_converter(PyObject *object, void *view) {
    if (!view_converter(object, view)) return 0;
    if (ps_is_row_major(view_of(object))) return 1;
    PyErr_SetString(PyExc_ValueError, "expected a row-major Tensor");
    return 0;
}

/* ---- Python values ---- */

static PyObject *convert_item(PyObject *self, PyTypeObject *class) {
    PyObject *item = item_of(self);
    if (item) Py_SETREF(item, PyObject_CallOneArg((PyObject *)class, item));
    return item;
}

static PyObject *tensor_item(PyObject *self, PS_UNUSED PyObject *unused) { return item_of(self); }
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
    return call_python("pyscalar._text", "tensor_repr", "(O)", self);
}

static PyObject *tensor_compare(PyObject *self, PyObject *other, int op) {
    if (op != Py_EQ && op != Py_NE) Py_RETURN_NOTIMPLEMENTED;
    return call_python("pyscalar._inputs", "compare", "(OOi)", self, other, op == Py_EQ);
}

#define DELEGATE(name, module, function)                                                           \
    static PyObject *tensor_##name(PyObject *self, PyObject *argument) {                           \
        return call_python("pyscalar." module, function, argument ? "(OO)" : "(O)", self,          \
                           argument);                                                              \
    }
DELEGATE(format, "_text", "tensor_format")
DELEGATE(html, "_html", "tensor_html")
DELEGATE(reduce, "_pickle", "reduce_tensor")
DELEGATE(torch, "_torch", "export")
DELEGATE(jax, "_jax", "export")

static PyObject *tensor_dlpack_device(PS_UNUSED PyObject *self, PS_UNUSED PyObject *unused) {
    return Py_BuildValue("ii", 1, 0);
}

static PyMethodDef tensor_methods[] = {
    {"item", tensor_item, METH_NOARGS,
     "item($self, /)\n--\n\nThe one element, as a Python number."},
    {"tolist", tensor_tolist, METH_NOARGS,
     "tolist($self, /)\n--\n\nThe values, as nested lists of Python numbers."},
    {"numpy", tensor_numpy, METH_NOARGS,
     "numpy($self, /)\n--\n\nA NumPy array over the same memory."},
    {"torch", tensor_torch, METH_NOARGS,
     "torch($self, /)\n--\n\nA torch tensor, over the same memory unless that is read-only\nor has "
     "strides that torch cannot take."},
    {"jax", tensor_jax, METH_NOARGS,
     "jax($self, /)\n--\n\nA JAX array of the same dtype, over the same memory if JAX allows."},
    FASTCALL_ENTRY("tobytes", tensor_tobytes,
                   "tobytes($self, /, packed=False)\n--\n\nThe bytes in row-major order. `packed` "
                   "packs sub-byte elements,\nthe first in the lowest bits."),
    FASTCALL_ENTRY("__array__", tensor_array,
                   "__array__($self, /, dtype=None, copy=None)\n--\n\nNumPy's array protocol."),
    FASTCALL_ENTRY("__dlpack__", tensor_dlpack,
                   "__dlpack__($self, /, *, stream=None, max_version=None, dl_device=None, "
                   "copy=None)\n--\n\nA DLPack capsule."),
    {"__dlpack_device__", tensor_dlpack_device, METH_NOARGS, "DLPack's device type and number."},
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
    {"is_wrapped_number", get_wrapped, .doc = "Whether promotion treats it as a Python number."},
    {"is_sparse", get_no, .doc = "Whether it stores only some entries."},
    {"is_quantized", get_no, .doc = "Whether its data is scaled."},
    {"_readonly", get_readonly, .doc = NULL},
    {"_origin", get_origin, .doc = NULL},
    {0},
};

PyTypeObject TensorType = {
    .ob_base = PyVarObject_HEAD_INIT(NULL, 0).tp_name = "pyscalar.Tensor",
    .tp_doc =
        "Elements of one dtype with a shape. It has no arithmetic and no indexing: hand it to\n"
        "NumPy, torch or JAX, which share its memory. Make one with as_tensor or from_literal.",
    .tp_basicsize = offsetof(Tensor, dims),
    .tp_itemsize = sizeof(ptrdiff_t),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE,
    .tp_weaklistoffset = offsetof(Tensor, weak_references),
    .tp_new = tensor_new,
    .tp_dealloc = tensor_dealloc,
    .tp_repr = tensor_repr,
    .tp_hash = PyObject_HashNotImplemented,
    .tp_richcompare = tensor_compare,
    .tp_as_number = &(PyNumberMethods){.nb_bool = tensor_bool,
                                       .nb_int = tensor_int,
                                       .nb_float = tensor_float,
                                       .nb_index = tensor_index},
    .tp_as_mapping = &(PyMappingMethods){.mp_length = tensor_length},
    .tp_as_buffer = &(PyBufferProcs){.bf_getbuffer = tensor_get_buffer},
    .tp_methods = tensor_methods,
    .tp_getset = tensor_getters,
};
