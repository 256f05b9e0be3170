/* Reading a record that Python passes, by the names of its fields. */
#ifndef PS_PYTHON_SUPPORT_FIELDS_H
#define PS_PYTHON_SUPPORT_FIELDS_H

#include "python/support/python_api.h"

/* Converts one attribute by one unit of a format of PyArg_ParseTuple. What that borrows lasts as
 * long as the record holds the attribute, so the record should be a named tuple. */
bool read_field(PyObject *record, const char *name, const char *format, ...);

#endif
