/* From any tensor-like to a view. NumPy arrays, Tensors and plain torch tensors are read in C,
 * and a callback turns everything else into one of the first two. */
#ifndef PS_PYTHON_INTEROP_OPERAND_H
#define PS_PYTHON_INTEROP_OPERAND_H

#include "python/types/tensor_object.h"

/* Any tensor-like, seen as a view for the length of a call. */
typedef struct {
    ps_tensor view;
    PyObject *holder; /* a Tensor, or what keeps the view's data alive */
    ptrdiff_t dims[2 * PS_MAX_RANK];
} operand;

PS_INLINE bool is_indirect(const operand *x) {
    return !x->view.data && is_tensor(x->holder) && ((Tensor *)x->holder)->indirect;
}

/* After success, the caller releases `holder`. */
bool acquire_source(PyObject *object, operand *x);
bool acquire_target(PyObject *object, operand *x);
/* Tells the target's library of a write, which succeeded or not, and releases it. */
bool release_target(operand *x, bool written);
/* Takes what needs no help from Python. Returns 1, 0 for any other object, or -1. */
int acquire_directly(PyObject *object, operand *x);
/* A Tensor that may be kept: torch will no longer resize the memory under it. */
PyObject *tensor_from(PyObject *object);
/* A Tensor for the length of a call, which leaves a torch tensor resizable. */
PyObject *borrow_tensor(PyObject *object);

#endif
