#include "python/types/scalar_object.h"

#include "python/types/numpy_types.h"

int read_numpy_scalar(PyObject *object, ps_scalar *value) {
    if (!PyArray_IsScalar(object, Generic)) return 0;
    PyArray_Descr *descr = PyArray_DescrFromScalar(object);
    const ps_dtype *type = descr ? dtype_from_descr(descr) : NULL;
    _Alignas(16) char element[16];
    bool ok = type && PyArray_Pack(descr, element, object) == 0;
    Py_XDECREF(descr);
    if (!ok) return -1;
    *value = ps_load_scalar(type, element);
    return 1;
}
