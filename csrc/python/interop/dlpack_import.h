/* From DLPack's tensors and capsules. */
#ifndef PS_PYTHON_INTEROP_DLPACK_IMPORT_H
#define PS_PYTHON_INTEROP_DLPACK_IMPORT_H

#include "python/interop/dlpack_abi.h"
#include "python/interop/operand.h"

/* Checks `t`, and fills in the view but not the holder. */
ps_status describe_dlpack(const dl_tensor *t, operand *x);
/* An object that calls the deleter of a dl_versioned or dl_legacy when it is freed. */
PyObject *hold_dlpack(void *managed, bool versioned);

extern PyMethodDef dlpack_functions[];

#endif
