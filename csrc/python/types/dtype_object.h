/* The dtype singletons, and the specs that name them. */
#ifndef PS_PYTHON_TYPES_DTYPE_OBJECT_H
#define PS_PYTHON_TYPES_DTYPE_OBJECT_H

#include "python/support/python_api.h"
#include "number/dtype.h"

bool add_dtypes(PyObject *module);
PyObject *dtype_object(const ps_dtype *type); /* borrowed */
/* NULL with no exception if `spec` is not the kind of object that names a dtype. */
const ps_dtype *try_dtype(PyObject *spec);
const ps_dtype *dtype_from_spec(PyObject *spec);
int dtype_converter(PyObject *spec, void *type);

#endif
