/* The Python functions that the extension calls. _core.pyi gives their types, and
 * pyscalar._hooks supplies them. */
#ifndef PS_PYTHON_SUPPORT_CALLBACKS_H
#define PS_PYTHON_SUPPORT_CALLBACKS_H

#include "python/support/python_api.h"

/* clang-format off */
#define PS_CALLBACKS(X)                                                                            \
    X(as_source) X(as_lasting_source) X(as_target) X(mark_written)                                 \
    X(item) X(promotion_facts) X(to_array) X(equals)                                               \
    X(from_nested) X(split_integer) X(seed_from) X(astype) X(place) X(dtype_name) X(export)        \
    X(tensor_repr) X(tensor_format) X(tensor_html) X(reduce)
/* clang-format on */

#define PS_CALLBACK_ID(name) CALLBACK_##name,
typedef enum { PS_CALLBACKS(PS_CALLBACK_ID) N_CALLBACKS } callback;

/* The arguments are as for Py_BuildValue's "(...)". */
PyObject *call_back(callback which, const char *format, ...);

extern PyMethodDef callback_functions[];

#endif
