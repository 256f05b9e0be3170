/* Making quantized tensors. */
#ifndef PS_PYTHON_API_QUANTIZE_H
#define PS_PYTHON_API_QUANTIZE_H

#include "python/support/python_api.h"

extern PyMethodDef quantize_functions[];

#endif
