/* Between the core's scalars and Python's and NumPy's numbers. */
#ifndef PS_PYTHON_TYPES_SCALAR_OBJECT_H
#define PS_PYTHON_TYPES_SCALAR_OBJECT_H

#include "python/support/python_api.h"
#include "number/scalar.h"

PS_INLINE PyObject *scalar_object(const ps_scalar *value) {
    switch (value->type->kind) {
    case 'f': return PyFloat_FromDouble(value->as.parts[0]);
    case 'i': return PyLong_FromLongLong(value->as.signed_integer);
    case 'u': return PyLong_FromUnsignedLongLong(value->as.unsigned_integer);
    case 'b': return PyBool_FromLong(value->as.boolean);
    default: return PyComplex_FromDoubles(value->as.parts[0], value->as.parts[1]);
    }
}

/* Returns 1 and the value of a NumPy scalar, 0 for any other object, or -1. */
int read_numpy_scalar(PyObject *object, ps_scalar *value);

#endif
