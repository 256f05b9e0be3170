/* result_type. */
#ifndef PS_PYTHON_API_PROMOTION_H
#define PS_PYTHON_API_PROMOTION_H

#include "python/support/python_api.h"

bool init_promotion(void);

extern PyMethodDef promotion_functions[];

#endif
