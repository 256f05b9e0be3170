#include "python/types/dtype_object.h"

#include "python/support/callbacks.h"
#include "python/support/errors.h"
#include "python/types/numpy_types.h"
#include "python/types/scalar_object.h"

typedef struct {
    PyObject_HEAD
    const ps_dtype *type;
    PyObject *name;
} DType;

static PyTypeObject DTypeType;
static DType *singletons[PS_N_DTYPES];
static PyObject *by_name; /* not changed after import */

PyObject *dtype_object(const ps_dtype *type) { return (PyObject *)singletons[type->id]; }
static const ps_dtype *record(PyObject *self) { return ((DType *)self)->type; }

static const ps_dtype *from_name(PyObject *name, PyObject *spec) {
    PyObject *found = PyDict_GetItemWithError(by_name, name);
    if (found) return record(found);
    if (!PyErr_Occurred())
        PyErr_Format(PyExc_TypeError,
                     "unknown dtype %R; use a full name from pyscalar.dtypes, such as 'float32'",
                     spec);
    return NULL;
}

static const ps_dtype *from_torch(PyObject *spec) {
    PyObject *name = call_back(CALLBACK_dtype_name, "(O)", spec);
    const ps_dtype *type = name ? from_name(name, spec) : NULL;
    Py_XDECREF(name);
    return type;
}

static const ps_dtype *from_class(PyTypeObject *class) {
    if (class == &PyBool_Type) return PS_TYPE(BOOL);
    if (class == &PyLong_Type) return PS_TYPE(INT64);
    if (class == &PyFloat_Type) return PS_TYPE(FLOAT64);
    if (class == &PyComplex_Type) return PS_TYPE(COMPLEX128);
    /* NumPy's scalar types have a descriptor, and JAX's have one as an attribute. */
    const bool is_numpys = PyType_IsSubtype(class, &PyGenericArrType_Type);
    PyObject *descr = is_numpys ? (PyObject *)PyArray_DescrFromTypeObject((PyObject *)class)
                                : PyObject_GetAttrString((PyObject *)class, "dtype");
    if (!descr) PyErr_Clear();
    /* An older NumPy also gives one for an abstract class, such as np.floating. */
    const bool concrete =
        descr && PyArray_DescrCheck(descr) &&
        (!is_numpys || PyType_IsSubtype(class, ((PyArray_Descr *)descr)->typeobj));
    const ps_dtype *type = concrete ? dtype_from_descr((PyArray_Descr *)descr) : NULL;
    Py_XDECREF(descr);
    return type;
}

static const ps_dtype *named_by(PyObject *spec) {
    if (Py_IS_TYPE(spec, &DTypeType)) return record(spec);
    if (PyUnicode_Check(spec)) return from_name(spec, spec);
    if (PyType_Check(spec)) return from_class((PyTypeObject *)spec);
    if (PyArray_DescrCheck(spec)) return dtype_from_descr((PyArray_Descr *)spec);
    return strcmp(Py_TYPE(spec)->tp_name, "torch.dtype") == 0 ? from_torch(spec) : NULL;
}

const ps_dtype *try_dtype(PyObject *spec) {
    const ps_dtype *type = named_by(spec);
    return type && succeeded(ps_require_available(type)) ? type : NULL;
}

const ps_dtype *dtype_from_spec(PyObject *spec) {
    const ps_dtype *type = try_dtype(spec);
    if (!type && !PyErr_Occurred())
        PyErr_Format(PyExc_TypeError, "%.200R does not name a dtype", spec);
    return type;
}

int dtype_converter(PyObject *spec, void *type) {
    return (*(const ps_dtype **)type = dtype_from_spec(spec)) != NULL;
}

static PyObject *dtype_new(PS_UNUSED PyTypeObject *class, PyObject *args, PyObject *kwargs) {
    const ps_dtype *type;
    if (!PyArg_ParseTupleAndKeywords(args, kwargs, "O&:dtype", (char *[]){"spec", NULL},
                                     dtype_converter, &type))
        return NULL;
    return Py_NewRef(dtype_object(type));
}

static PyObject *dtype_compare(PyObject *self, PyObject *other, int op) {
    if (op != Py_EQ && op != Py_NE) Py_RETURN_NOTIMPLEMENTED;
    const ps_dtype *type = named_by(other);
    if (!type && !PyErr_Occurred()) Py_RETURN_NOTIMPLEMENTED;
    if (!type && !PyErr_ExceptionMatches(PyExc_TypeError)) return NULL;
    PyErr_Clear();
    return PyBool_FromLong((type == record(self)) == (op == Py_EQ));
}

static PyObject *dtype_name(PyObject *self) { return Py_NewRef(((DType *)self)->name); }
static Py_hash_t dtype_hash(PyObject *self) { return PyObject_Hash(((DType *)self)->name); }
static PyObject *dtype_repr(PyObject *self) {
    return PyUnicode_FromFormat("pyscalar.%s", record(self)->name);
}

static PyObject *dtype_reduce(PyObject *self, PS_UNUSED PyObject *unused) {
    return call_back(CALLBACK_reduce, "(Oi)", self, 0);
}

static PyObject *value_of(const ps_dtype *part, uint64_t bits) {
    ps_scalar value = ps_load_scalar(part, (const char *)&bits);
    return scalar_object(&value);
}

static PyObject *float_fact(const ps_dtype *type, uint64_t bits) {
    if (ps_is_float(type->part)) return value_of(type->part, bits);
    return PyErr_Format(PyExc_AttributeError, "%s is not a float dtype", type->name);
}

static uint64_t lowest_bits(const ps_dtype *t) {
    return ps_sign_bit(t) | (ps_is_float(t) && ps_sign_bit(t) ? ps_max_code(t) : 0);
}

static PyObject *epsilon(const ps_dtype *t) {
    if (!ps_is_float(t->part)) return float_fact(t, 0);
    return value_of(PS_TYPE(FLOAT64), (uint64_t)(1023 - t->part->mantissa_bits) << 52);
}

#define GETTER(name, expression)                                                                   \
    static PyObject *get_##name(PyObject *self, PS_UNUSED void *closure) {                         \
        PS_UNUSED const ps_dtype *t = record(self), *part = t->part;                               \
        return expression;                                                                         \
    }
GETTER(name, dtype_name(self))
GETTER(kind, PyUnicode_FromOrdinal(t->kind))
GETTER(bits, PyLong_FromLong(t->bits))
GETTER(itemsize, PyLong_FromLong(t->itemsize))
GETTER(min, value_of(part, lowest_bits(part)))
GETTER(max, value_of(part, ps_max_code(part)))
GETTER(eps, epsilon(t))
GETTER(normal, float_fact(t, (uint64_t)(ps_sign_bit(part) != 0) << part->mantissa_bits))
GETTER(subnormal, float_fact(t, ps_sign_bit(part) != 0))
GETTER(descr, Py_XNewRef((PyObject *)descr_of(t)))
GETTER(part, Py_NewRef(dtype_object(part)))
GETTER(mantissa_bits, PyLong_FromLong(t->mantissa_bits))
GETTER(xla, t->xla_name ? Py_BuildValue("sii", t->xla_name, t->xla_type, t->xla_field)
                        : Py_NewRef(Py_None))

static PyGetSetDef dtype_getters[] = {
    {"name", get_name, .doc = "The name, as in NumPy and ml_dtypes."},
    {"kind", get_kind, .doc = "'b', 'i', 'u', 'f' or 'c'."},
    {"bits", get_bits, .doc = "The bits of a value."},
    {"itemsize", get_itemsize, .doc = "The bytes that an element takes."},
    {"min", get_min, .doc = "The lowest finite value, of a part if complex."},
    {"max", get_max, .doc = "The highest finite value, of a part if complex."},
    {"eps", get_eps, .doc = "2 to the power of minus the mantissa's bits."},
    {"smallest_normal", get_normal, .doc = "The smallest positive normal value."},
    {"smallest_subnormal", get_subnormal, .doc = "The smallest positive value."},
    {"dtype", get_descr, .doc = "The NumPy dtype."},
    {"__numpy_dtype__", get_descr, .doc = NULL},
    {"_part", get_part, .doc = NULL},
    {"_mantissa_bits", get_mantissa_bits, .doc = NULL},
    {"_xla", get_xla, .doc = NULL},
    {0},
};

static PyMethodDef dtype_methods[] = {{"__reduce__", dtype_reduce, METH_NOARGS, NULL}, {0}};

static PyTypeObject DTypeType = {
    .ob_base = PyVarObject_HEAD_INIT(NULL, 0).tp_name = "pyscalar.dtype",
    .tp_doc = "dtype(spec)\n--\n\n"
              "The element type that `spec` names: a full name, a NumPy, ml_dtypes, torch or JAX\n"
              "dtype, or bool, int, float or complex. It compares equal to every such spec.",
    .tp_basicsize = sizeof(DType),
    .tp_flags = Py_TPFLAGS_DEFAULT,
    .tp_new = dtype_new,
    .tp_repr = dtype_repr,
    .tp_str = dtype_name,
    .tp_hash = dtype_hash,
    .tp_richcompare = dtype_compare,
    .tp_getset = dtype_getters,
    .tp_methods = dtype_methods,
};

bool add_dtypes(PyObject *module) {
    if (PyModule_AddType(module, &DTypeType) < 0 || !(by_name = PyDict_New())) return false;
    PyObject *available = PyList_New(0);
    bool ok = available;
    for (const ps_dtype *t = ps_dtypes; ok && t < ps_dtypes + PS_N_DTYPES; t++) {
        DType *object = singletons[t->id] = PyObject_New(DType, &DTypeType);
        ok = object && (object->type = t, object->name = PyUnicode_InternFromString(t->name)) &&
             PyDict_SetItem(by_name, object->name, (PyObject *)object) == 0 &&
             PyModule_AddObjectRef(module, t->name, (PyObject *)object) == 0 &&
             (!ps_is_available(t) || PyList_Append(available, (PyObject *)object) == 0);
    }
    PyObject *listed = ok ? PyList_AsTuple(available) : NULL;
    ok = PyModule_AddObjectRef(module, "dtypes", listed) == 0;
    Py_XDECREF(available);
    Py_XDECREF(listed);
    return ok;
}
