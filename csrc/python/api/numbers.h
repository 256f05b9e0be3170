/* From Python numbers to elements: scalar_to_tensor and its kin. */
#ifndef PS_PYTHON_API_NUMBERS_H
#define PS_PYTHON_API_NUMBERS_H

#include "python/support/python_api.h"

extern PyMethodDef number_functions[];

#endif
