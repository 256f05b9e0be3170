/* FloatFormat: a float format that a user defines. format_converter reads one. */
#ifndef PS_PYTHON_TYPES_FORMAT_OBJECT_H
#define PS_PYTHON_TYPES_FORMAT_OBJECT_H

#include "python/support/python_api.h"

bool add_format_type(PyObject *module);
bool is_format(PyObject *object);

#endif
