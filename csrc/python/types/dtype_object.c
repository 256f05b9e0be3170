#include "python/types/dtype_object.h"

#include "python/support/callbacks.h"
#include "python/support/errors.h"
#include "python/types/facts.h"
#include "python/types/format_object.h"
#include "python/types/numpy_types.h"

static PyTypeObject DTypeType;
static Described *singletons[PS_N_DTYPES];
static PyObject *by_name; /* not changed after import */

PyObject *dtype_object(const ps_dtype *type) { return (PyObject *)singletons[type->id]; }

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
        PyErr_Format(PyExc_TypeError, "%.200R does not name a dtype%s", spec,
                     is_format(spec) ? "; round_to rounds to a format" : "");
    return type;
}

int dtype_converter(PyObject *spec, void *type) {
    return (*(const ps_dtype **)type = dtype_from_spec(spec)) != NULL;
}

int format_converter(PyObject *spec, void *type) {
    if (!is_format(spec)) return dtype_converter(spec, type);
    *(const ps_dtype **)type = record(spec);
    return 1;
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

static PyObject *dtype_repr(PyObject *self) {
    return PyUnicode_FromFormat("pyscalar.%s", record(self)->name);
}

FACT(itemsize, PyLong_FromLong(t->itemsize))
FACT(descr, Py_XNewRef((PyObject *)descr_of(t)))
FACT(part, Py_NewRef(dtype_object(t->part)))
FACT(xla, t->xla_name ? Py_BuildValue("sii", t->xla_name, t->xla_type, t->xla_field)
                      : Py_NewRef(Py_None))

static const PyGetSetDef dtype_getters[] = {
    {"itemsize", get_itemsize, .doc = "The bytes that an element takes."},
    {"dtype", get_descr, .doc = "The NumPy dtype."},
    {"__numpy_dtype__", get_descr, .doc = NULL},
    {"_part", get_part, .doc = NULL},
    {"_xla", get_xla, .doc = NULL},
    {0},
};

static PyTypeObject DTypeType = {
    .ob_base = PyVarObject_HEAD_INIT(NULL, 0).tp_name = "pyscalar.dtype",
    .tp_doc =
        "dtype(spec)\n--\n\n"
        "The type of a tensor's elements. There is one object for each of pyscalar.dtypes.\n\n"
        "spec: a full name such as 'bfloat16', a NumPy, ml_dtypes, torch or JAX dtype, or\n"
        "    bool, int, float or complex. The dtype compares equal to every such spec.\n\n"
        "Anything else raises TypeError, short codes such as 'f16' included. The facts that\n"
        "only floats have describe each part of a complex dtype, and raise AttributeError\n"
        "for an integer one.",
    .tp_basicsize = sizeof(Described),
    .tp_flags = Py_TPFLAGS_DEFAULT,
    .tp_new = dtype_new,
    .tp_repr = dtype_repr,
    .tp_richcompare = dtype_compare,
};

bool add_dtypes(PyObject *module) {
    if (!add_described_type(module, &DTypeType, dtype_getters) || !add_format_type(module) ||
        !(by_name = PyDict_New()))
        return false;
    PyObject *available = PyList_New(0);
    bool ok = available;
    for (const ps_dtype *t = ps_dtypes; ok && t < ps_dtypes + PS_N_DTYPES; t++) {
        Described *object = singletons[t->id] = PyObject_New(Described, &DTypeType);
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
