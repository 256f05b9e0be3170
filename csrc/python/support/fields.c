#include "python/support/fields.h"

bool read_field(PyObject *record, const char *name, const char *format, ...) {
    PyObject *field = Py_BuildValue("(N)", PyObject_GetAttrString(record, name));
    if (!field) return false;
    va_list targets;
    va_start(targets, format);
    const bool ok = PyArg_VaParse(field, format, targets);
    va_end(targets);
    Py_DECREF(field);
    return ok;
}
