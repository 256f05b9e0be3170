/* from_literal, astype and as_tensor. */
#ifndef PS_PYTHON_API_CONVERSION_H
#define PS_PYTHON_API_CONVERSION_H

#include "python/support/python_api.h"

extern PyMethodDef conversion_functions[];

#endif
