/* The Tensor type as Python sees it: its attributes and methods. */
#ifndef PS_PYTHON_API_TENSOR_METHODS_H
#define PS_PYTHON_API_TENSOR_METHODS_H

#include "python/support/python_api.h"

bool add_tensor_type(PyObject *module);

#endif
