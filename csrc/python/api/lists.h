/* From nested lists of numbers and arrays to tensors. */
#ifndef PS_PYTHON_API_LISTS_H
#define PS_PYTHON_API_LISTS_H

#include "python/support/python_api.h"

extern PyMethodDef list_functions[];

#endif
