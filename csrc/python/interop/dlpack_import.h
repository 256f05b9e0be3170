/* From DLPack's tensors and capsules. */
#ifndef PS_PYTHON_INTEROP_DLPACK_IMPORT_H
#define PS_PYTHON_INTEROP_DLPACK_IMPORT_H

#include "python/interop/operand.h"

#include "python/interop/dlpack_abi.h"

/* Checks `t`, and fills in the view but not the holder. */
ps_status describe_dlpack(const dl_tensor *t, operand *x);
/* The same from its address, shape and strides alone, where the rank is known to be valid. */
ps_status describe_layout(const dl_tensor *t, const ps_dtype *type, operand *x);

#endif
