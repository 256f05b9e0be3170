/* The one place where the memory of a torch tensor becomes a view. */
#ifndef PS_PYTHON_INTEROP_TORCH_IMPORT_H
#define PS_PYTHON_INTEROP_TORCH_IMPORT_H

#include "python/interop/dlpack_abi.h"
#include "python/interop/operand.h"

/* As acquire_directly, for a plain torch tensor on the CPU, where torch is new enough (2.10) to
 * describe it through DLPack's table of C functions. The holder is the tensor's storage. */
int acquire_from_torch(PyObject *object, operand *x);

/* The same for a view that is read at once. The holder is the tensor, which costs less. */
int glance_at_torch(PyObject *object, operand *x);

/* After either succeeded: torch's table, if it can take a result of this dtype and torch.jit is not
 * recording. Otherwise NULL, perhaps with an exception. */
const dl_exchange *torch_exchange_for(const ps_dtype *type);

#endif
