/* Views of a part of a Tensor, by NumPy's basic indexing. */
#ifndef PS_PYTHON_API_INDEXING_H
#define PS_PYTHON_API_INDEXING_H

#include "python/support/python_api.h"

PyObject *tensor_subscript(PyObject *self, PyObject *key);
PyObject *tensor_transposed(PyObject *self, void *closure);

/* Reads an integer index. A negative one counts from the end, and `axis` is -1 for a flat one.
 * Returns 1, 0 for an object that is no integer, or -1. */
int read_index(PyObject *object, ptrdiff_t length, int axis, ptrdiff_t *index);

#endif
