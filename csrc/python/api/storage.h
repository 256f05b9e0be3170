/* Tensors over raw memory. */
#ifndef PS_PYTHON_API_STORAGE_H
#define PS_PYTHON_API_STORAGE_H

#include "python/support/python_api.h"

extern PyMethodDef storage_functions[];

#endif
