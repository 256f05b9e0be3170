/* The dtype singletons, and the specs that name them. */
#ifndef PS_PYTHON_TYPES_DTYPE_OBJECT_H
#define PS_PYTHON_TYPES_DTYPE_OBJECT_H

#include "python/support/python_api.h"
#include "number/dtype.h"

/* Adds the dtype and FloatFormat types, and the dtypes. */
bool add_dtypes(PyObject *module);
PyObject *dtype_object(const ps_dtype *type); /* borrowed */
/* NULL with no exception if `spec` is not the kind of object that names a dtype. */
const ps_dtype *try_dtype(PyObject *spec);
const ps_dtype *dtype_from_spec(PyObject *spec);
int dtype_converter(PyObject *spec, void *type);
/* The same, but a FloatFormat is taken too. Its record lives as long as `spec`, and is not listed.
 */
int format_converter(PyObject *spec, void *type);

#endif
