/* The calls whose latency matters start in C, and leave the arguments that it does not know to
 * these Python functions. _core.pyi gives their types, and pyscalar._hooks supplies them. */
#ifndef PS_PYTHON_SUPPORT_CALLBACKS_H
#define PS_PYTHON_SUPPORT_CALLBACKS_H

#include "python/support/python_api.h"

/* clang-format off */
#define PS_CALLBACKS(X)                                                                            \
    X(as_source) X(as_lasting_source) X(as_target) X(mark_written)                                 \
    X(item) X(promotion_facts) X(from_nested) X(split_integer) X(seed_from) X(place)               \
    X(dtype_name) X(reduce)
/* clang-format on */

#define PS_CALLBACK_ID(name) CALLBACK_##name,
typedef enum { PS_CALLBACKS(PS_CALLBACK_ID) N_CALLBACKS } callback;

/* The arguments are as for Py_BuildValue's "(...)". */
PyObject *call_back(callback which, const char *format, ...);

#endif
