/* Reading quantized tensors, for QuantizedTensor. */
#ifndef PS_PYTHON_API_QUANTIZED_H
#define PS_PYTHON_API_QUANTIZED_H

#include "python/support/python_api.h"

/* An "O&" converter to a ps_quantized, from (data, scale, zero_point, axis or -1, block or 0). */
int quantized_converter(PyObject *parts, void *result);

extern PyMethodDef quantized_functions[];

#endif
