/* Gives a Tensor to another library through DLPack. */
#ifndef PS_PYTHON_INTEROP_DLPACK_EXPORT_H
#define PS_PYTHON_INTEROP_DLPACK_EXPORT_H

#include "python/interop/dlpack_abi.h"
#include "python/types/tensor_object.h"

FASTCALL(tensor_dlpack);

/* A new result as an array of the library that has this table, which must know its dtype. */
PyObject *hand_over(Tensor *fresh, const dl_exchange *library);

#endif
