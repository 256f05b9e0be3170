/* Reading quantized tensors, for QuantizedTensor. */
#ifndef PS_PYTHON_API_QUANTIZED_H
#define PS_PYTHON_API_QUANTIZED_H

#include "python/support/python_api.h"

extern PyMethodDef quantized_functions[];

#endif
