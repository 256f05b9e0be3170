/* Comparing tensors. */
#ifndef PS_PYTHON_API_COMPARE_H
#define PS_PYTHON_API_COMPARE_H

#include "python/support/python_api.h"

extern PyMethodDef compare_functions[];

#endif
