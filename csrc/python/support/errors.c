#include "python/support/errors.h"

void raise_status(ps_status status) {
    if (status == PS_INTERRUPTED && PyErr_Occurred()) return; /* the signal handler's exception */
    PyErr_Format(status == PS_TYPE_ERROR       ? PyExc_TypeError
                 : status == PS_VALUE_ERROR    ? PyExc_ValueError
                 : status == PS_OVERFLOW_ERROR ? PyExc_OverflowError
                 : status == PS_MEMORY_ERROR   ? PyExc_MemoryError
                                               : PyExc_RuntimeError,
                 "%s", ps_error_message());
}

bool warn_of_imaginary(const ps_dtype *to, const ps_cast *cast) {
    if (ps_is_complex(to) || to->kind == 'b' || cast->overflow == PS_RAISE) return true;
    PyObject *module = PyImport_ImportModule("numpy.exceptions");
    PyObject *category = module ? PyObject_GetAttrString(module, "ComplexWarning") : NULL;
    bool ok = category &&
              PyErr_WarnEx(category, "Casting complex values to real discards the imaginary part",
                           1) == 0;
    Py_XDECREF(module);
    Py_XDECREF(category);
    return ok;
}
