/* Mapping checkpoint files, and reading their headers. */
#ifndef PS_PYTHON_API_CHECKPOINTS_H
#define PS_PYTHON_API_CHECKPOINTS_H

#include "python/support/python_api.h"

extern PyMethodDef checkpoints_functions[];

#endif
