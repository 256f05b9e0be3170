/* The steps that the module takes once, when it is imported. */
#ifndef PS_PYTHON_API_SETUP_H
#define PS_PYTHON_API_SETUP_H

#include "python/support/python_api.h"

/* Reads the environment, and readies the kernels and the pool. */
bool configure(void);
bool init_promotion(void);
bool add_tensor_type(PyObject *module);

#endif
