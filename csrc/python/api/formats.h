/* Rounding to any float format, and the neighbours of a float. */
#ifndef PS_PYTHON_API_FORMATS_H
#define PS_PYTHON_API_FORMATS_H

#include "python/support/python_api.h"

extern PyMethodDef formats_functions[];

#endif
