/* The options of a cast. They are parsed once, and Python passes them on as a CastOptions. */
#ifndef PS_PYTHON_TYPES_CAST_OPTIONS_H
#define PS_PYTHON_TYPES_CAST_OPTIONS_H

#include "python/support/python_api.h"
#include "number/reference.h"

extern PyTypeObject CastOptionsType;

/* `options` holds rounding, overflow and seed; each may be NULL. */
bool parse_cast(PyObject *const options[3], ps_overflow fallback, ps_cast *cast);
PyObject *cast_object(const ps_cast *cast);
/* An "O&" converter from a CastOptions to a ps_cast. */
int cast_converter(PyObject *options, void *cast);

#endif
