/* The one place where the memory of a torch tensor becomes a view. */
#ifndef PS_PYTHON_INTEROP_TORCH_IMPORT_H
#define PS_PYTHON_INTEROP_TORCH_IMPORT_H

#include "python/interop/operand.h"

/* As acquire_directly, for a plain torch tensor on the CPU, where torch is new enough (2.10) to
 * describe it through DLPack's table of C functions. The holder is the tensor's storage. */
int acquire_from_torch(PyObject *object, operand *x);

extern PyMethodDef torch_functions[];

#endif
