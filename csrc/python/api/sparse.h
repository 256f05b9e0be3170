/* The core's sparse functions, for SparseTensor. */
#ifndef PS_PYTHON_API_SPARSE_H
#define PS_PYTHON_API_SPARSE_H

#include "python/support/python_api.h"

extern PyMethodDef sparse_functions[];

#endif
