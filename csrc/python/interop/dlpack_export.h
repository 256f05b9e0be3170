/* Tensor.__dlpack__. */
#ifndef PS_PYTHON_INTEROP_DLPACK_EXPORT_H
#define PS_PYTHON_INTEROP_DLPACK_EXPORT_H

#include "python/support/python_api.h"

FASTCALL(tensor_dlpack);

#endif
