/* Reading quantized tensors, for QuantizedTensor. */
#ifndef PS_PYTHON_FEATURES_QUANTIZED_H
#define PS_PYTHON_FEATURES_QUANTIZED_H

#include "python/support/python_api.h"

/* An "O&" converter to a ps_ggml_type pointer, from ggml's number for it. */
int ggml_type_converter(PyObject *object, void *type);

#endif
