/* From an element to a Python number. */
#ifndef PS_PYTHON_API_ITEM_H
#define PS_PYTHON_API_ITEM_H

#include "python/support/python_api.h"

/* The only element of a tensor-like. */
PyObject *item_of(PyObject *object);
/* The element at an index, which is as for NumPy's `item`. */
PyObject *item_at(PyObject *object, PyObject *const *index, Py_ssize_t n_indices);

#endif
