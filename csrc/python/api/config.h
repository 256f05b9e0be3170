/* The thread count and the instruction set. */
#ifndef PS_PYTHON_API_CONFIG_H
#define PS_PYTHON_API_CONFIG_H

#include "python/support/python_api.h"

/* Reads the environment, once, at import. */
bool configure(void);

extern PyMethodDef config_functions[];

#endif
