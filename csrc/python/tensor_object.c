/* The Tensor type: its memory, its attributes, and the table of its methods. */
#include "binding.h"

enum { TRACE_DOMAIN = 0x7073 }; /* tracemalloc's label for tensor data */

static ps_tensor *view_of(PyObject *self) { return &((Tensor *)self)->view; }

static Tensor *describe(Tensor *t, const ps_dtype *type, int ndim, const ptrdiff_t *shape,
                        ptrdiff_t size) {
    if (!t) return NULL;
    t->view = (ps_tensor){.dtype = type, .ndim = ndim, .size = size, t->dims, t->dims + ndim};
    t->hollow = false;
    t->owner = t->origin = t->weak_references = t->block = NULL;
    for (int axis = 0; axis < ndim; axis++) t->dims[axis] = shape[axis];
    return t;
}

/* A row-major tensor whose data is still to be set. */
static Tensor *new_row_major(const ps_dtype *type, int ndim, const ptrdiff_t *shape) {
    ptrdiff_t size = 1;
    if (ndim && !succeeded(ps_count_elements(shape, ndim, type->itemsize, &size))) return NULL;
    Tensor *t = describe(PyObject_NewVar(Tensor, &TensorType, 2 * ndim), type, ndim, shape, size);
    if (t) ps_row_major_strides(shape, ndim, type->itemsize, t->view.strides);
    return t;
}

static size_t data_bytes(const Tensor *t) { return (size_t)t->view.size << t->view.dtype->width; }

static void own(Tensor *t, void *block) {
    t->view.data = t->block = block;
    PyTraceMalloc_Track(TRACE_DOMAIN, (uintptr_t)block, data_bytes(t));
}

Tensor *new_tensor(const ps_dtype *type, int ndim, const ptrdiff_t *shape) {
    Tensor *t = new_row_major(type, ndim, shape);
    if (!t) return NULL;
    t->view.data = t->small;
    if (data_bytes(t) <= sizeof t->small) return t;
    void *block = ps_alloc_or_fail(data_bytes(t));
    if (block) return own(t, block), t;
    Py_DECREF(t);
    raise_status(PS_MEMORY_ERROR);
    return NULL;
}

Tensor *adopt_block(void *block, const ps_dtype *type, int ndim, const ptrdiff_t *shape) {
    Tensor *t = new_row_major(type, ndim, shape);
    if (t)
        own(t, block);
    else
        ps_free(block);
    return t;
}

Tensor *new_view(const ps_tensor *view, PyObject *owner) {
    const int ndim = view->ndim;
    Tensor *t = describe(PyObject_NewVar(Tensor, &TensorType, 2 * ndim), view->dtype, ndim,
                         view->shape, view->size);
    if (!t) return NULL;
    for (int axis = 0; axis < ndim; axis++) t->view.strides[axis] = view->strides[axis];
    t->view.data = view->size ? view->data : t->small;
    t->view.readonly = view->readonly;
    t->owner = Py_NewRef(owner);
    return t;
}

Tensor *copy_of(const ps_tensor *view) {
    Tensor *t = new_tensor(view->dtype, view->ndim, view->shape);
    bool ok = t;
    if (ok) RUN_CORE(ok, view->size, ps_convert(&t->view, view, PS_PLAIN_CAST, NULL));
    if (!ok) Py_CLEAR(t);
    return t;
}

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

/* For the subclasses: Tensor.__new__(cls, dtype, shape, wrapped). */
static PyObject *tensor_new(PyTypeObject *class, PyObject *args, PS_UNUSED PyObject *kwargs) {
    if (class == &TensorType)
        return PyErr_Format(PyExc_TypeError,
                            "use pyscalar.as_tensor or from_literal to make a Tensor");
    const ps_dtype *type;
    shape_argument shape;
    int wrapped;
    ptrdiff_t size;
    if (!PyArg_ParseTuple(args, "O&O&p", dtype_converter, &type, shape_converter, &shape,
                          &wrapped) ||
        !succeeded(ps_count_elements(shape.dims, shape.ndim, 1, &size)))
        return NULL;
    Tensor *t = describe((Tensor *)class->tp_alloc(class, 2 * shape.ndim), type, shape.ndim,
                         shape.dims, size);
    if (t) t->hollow = true, t->view.wrapped = wrapped;
    return (PyObject *)t;
}

static void tensor_dealloc(PyObject *self) {
    Tensor *t = (Tensor *)self;
    if (t->weak_references) PyObject_ClearWeakRefs(self);
    Py_XDECREF(t->owner);
    Py_XDECREF(t->origin);
    if (t->block) {
        PyTraceMalloc_Untrack(TRACE_DOMAIN, (uintptr_t)t->block);
        ps_free(t->block);
    }
    Py_TYPE(self)->tp_free(self);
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
