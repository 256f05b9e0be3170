/* XLA's literal text and packed varints. */
#ifndef PS_PYTHON_API_XLA_H
#define PS_PYTHON_API_XLA_H

#include "python/support/python_api.h"

extern PyMethodDef xla_functions[];

#endif
