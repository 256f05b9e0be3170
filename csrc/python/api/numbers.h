/* From Python numbers to elements: scalar_to_tensor and its kin. */
#ifndef PS_PYTHON_API_NUMBERS_H
#define PS_PYTHON_API_NUMBERS_H

#include "python/support/python_api.h"
#include "layout/plan.h"

/* Reads a number. An integer that fits neither int64 nor uint64 leaves `type` NULL. */
bool read_scalar(PyObject *object, ps_scalar *value);

/* Converts a Python or NumPy number to one element. `frame` and `index` place it for messages. */
bool store_number(PyObject *object, const ps_dtype *type, char *dst, const ps_cast *cast,
                  const ps_frame *frame, uint64_t index);

#endif
