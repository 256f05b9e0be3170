/* From an element to a Python number. */
#ifndef PS_PYTHON_API_ITEM_H
#define PS_PYTHON_API_ITEM_H

#include "python/support/python_api.h"

PyObject *item_of(PyObject *object);

extern PyMethodDef item_functions[];

#endif
