/* From the core's statuses to Python's exceptions and warnings. */
#ifndef PS_PYTHON_SUPPORT_ERRORS_H
#define PS_PYTHON_SUPPORT_ERRORS_H

#include "python/support/python_api.h"
#include "number/reference.h"
#include "runtime/status.h"

/* Turns a status into an exception. */
void raise_status(ps_status status);
PS_INLINE bool succeeded(ps_status status) {
    if (status) raise_status(status);
    return !status;
}

/* Sets `ok` to the success of a call into the core, made without the GIL if it is large. */
#define RUN_CORE(ok, n_elements, call)                                                             \
    do {                                                                                           \
        PyThreadState *thread = (n_elements) >= 1 << 14 ? PyEval_SaveThread() : NULL;              \
        ps_status outcome = (call);                                                                \
        if (thread) PyEval_RestoreThread(thread);                                                  \
        (ok) = succeeded(outcome);                                                                 \
    } while (0)

PS_INLINE PyObject *none_if(bool ok) { return ok ? Py_NewRef(Py_None) : NULL; }

/* Warns as NumPy does if a cast from complex to `to` may drop something. */
bool warn_of_imaginary(const ps_dtype *to, const ps_cast *cast);

#endif
