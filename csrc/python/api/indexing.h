/* Views of a part of a Tensor. */
#ifndef PS_PYTHON_API_INDEXING_H
#define PS_PYTHON_API_INDEXING_H

#include "python/support/python_api.h"

extern PyMethodDef indexing_functions[];

#endif
