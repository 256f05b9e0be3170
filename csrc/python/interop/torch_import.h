/* Reads plain torch tensors through the table of C functions that torch offers for DLPack. */
#ifndef PS_PYTHON_INTEROP_TORCH_IMPORT_H
#define PS_PYTHON_INTEROP_TORCH_IMPORT_H

#include "python/interop/operand.h"

/* As acquire_directly, for a plain torch tensor. `briefly` means that the view is read at once,
 * before any Python code runs. */
int acquire_from_torch(PyObject *object, operand *x, bool briefly);

extern PyMethodDef torch_functions[];

#endif
