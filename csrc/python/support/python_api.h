/* The Python and NumPy headers, and the forms of a function of the extension.
 *
 * Throughout the binding, a function that returns a pointer or a bool reports failure as NULL or
 * false, with a Python exception set. */
#ifndef PS_PYTHON_API_H
#define PS_PYTHON_API_H

#define PY_SSIZE_T_CLEAN
#include <Python.h>

#define NPY_NO_DEPRECATED_API NPY_2_0_API_VERSION
#define NPY_TARGET_VERSION NPY_2_0_API_VERSION
#define PY_ARRAY_UNIQUE_SYMBOL pyscalar_numpy_api
#ifndef PS_IMPORTS_NUMPY
#define NO_IMPORT_ARRAY
#endif
#include <numpy/arrayobject.h>

#include "platform/compiler.h"

#define FASTCALL(name)                                                                             \
    PyObject *name(PS_UNUSED PyObject *self, PyObject *const *args, Py_ssize_t nargs,              \
                   PyObject *kwnames)
#define FUNCTION(name) static PyObject *name(PS_UNUSED PyObject *self, PyObject *args)
#define FASTCALL_ENTRY(name, function, doc)                                                        \
    {name, (PyCFunction)(void (*)(void))function, METH_FASTCALL | METH_KEYWORDS, doc}

#endif
