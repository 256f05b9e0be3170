/* A Tensor's data as a buffer, a NumPy array, bytes or lists. */
#ifndef PS_PYTHON_INTEROP_EXPORTS_H
#define PS_PYTHON_INTEROP_EXPORTS_H

#include "python/types/tensor_object.h"

PyObject *as_ndarray(Tensor *t);
PyObject *tensor_numpy(PyObject *self, PyObject *unused);
PyObject *tensor_tolist(PyObject *self, PyObject *unused);
FASTCALL(tensor_tobytes);
int tensor_get_buffer(PyObject *self, Py_buffer *buffer, int flags);
/* Raises the BufferError of an indirect tensor. */
void refuse_export(PyObject *self);

#endif
