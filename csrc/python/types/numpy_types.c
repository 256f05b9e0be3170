#include "python/types/numpy_types.h"

#include "python/support/errors.h"

const ps_dtype *builtin_numpy_types[NPY_NTYPES_LEGACY];
static _Atomic(PyArray_Descr *) descrs[PS_N_DTYPES];
static _Atomic(const ps_dtype *) user_types[128];

/* C's types may have one size, as int and long have on Windows, or double and long double there and
 * on Apple silicon. Each is read, and results have the one that np.int32 or np.float64 names. */
void init_numpy_types(void) {
    for (int number = 0; number < NPY_NTYPES_LEGACY; number++) {
        if (!PyTypeNum_ISNUMBER(number)) continue;
        PyArray_Descr *descr = PyArray_DescrFromType(number);
        for (const ps_dtype *t = ps_dtypes; t < ps_dtypes + PS_N_DTYPES; t++) {
            if (!t->format || t->kind != descr->kind || t->itemsize != PyDataType_ELSIZE(descr))
                continue;
            builtin_numpy_types[number] = t;
            if (!descrs[t->id] || number == NPY_INT32 || number == NPY_UINT32) {
                Py_XDECREF(descrs[t->id]);
                descrs[t->id] = (PyArray_Descr *)Py_NewRef(descr);
            }
        }
        Py_DECREF(descr);
    }
}

PyArray_Descr *descr_of(const ps_dtype *type) {
    PyArray_Descr *known = atomic_load(&descrs[type->id]), *descr = NULL;
    if (known) return known;
    PyObject *module = PyImport_ImportModule("ml_dtypes");
    PyObject *scalar_type = module ? PyObject_GetAttrString(module, type->name) : NULL;
    if (module && !scalar_type && PyErr_ExceptionMatches(PyExc_AttributeError))
        PyErr_Format(PyExc_TypeError, "NumPy cannot hold %s: the installed ml_dtypes lacks it",
                     type->name);
    if (scalar_type && PyArray_DescrConverter(scalar_type, &descr) &&
        !atomic_compare_exchange_strong(&descrs[type->id], &known, descr))
        Py_SETREF(descr, known);
    Py_XDECREF(module);
    Py_XDECREF(scalar_type);
    return descr;
}

const ps_dtype *dtype_from_other_descr(PyArray_Descr *descr) {
    const size_t slot = (size_t)descr->type_num - NPY_USERDEF;
    const ps_dtype *type = slot < PS_COUNT(user_types) ? atomic_load(&user_types[slot]) : NULL;
    const bool builtin = (unsigned)descr->type_num < NPY_NTYPES_LEGACY;
    for (const ps_dtype *t = ps_dtypes; !type && !builtin && t < ps_dtypes + PS_N_DTYPES; t++) {
        PyArray_Descr *candidate = descr_of(t);
        if (!candidate && !PyErr_ExceptionMatches(PyExc_TypeError)) return NULL;
        if (!candidate) PyErr_Clear();
        if (!candidate || candidate->typeobj != descr->typeobj) continue;
        type = t;
        if (slot < PS_COUNT(user_types)) atomic_store(&user_types[slot], t);
    }
    if (type) return succeeded(ps_require_available(type)) ? type : NULL;
    PyErr_Format(PyExc_TypeError, "unsupported dtype %S (%s); see pyscalar.dtypes", descr,
                 descr->typeobj->tp_name);
    return NULL;
}
