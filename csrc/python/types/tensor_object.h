/* Making and freeing Tensors. api/tensor_type.c makes their type. */
#ifndef PS_PYTHON_TYPES_TENSOR_OBJECT_H
#define PS_PYTHON_TYPES_TENSOR_OBJECT_H

#include "python/support/python_api.h"
#include "layout/tensor.h"

typedef struct Tensor {
    PyObject_VAR_HEAD
    ps_tensor view;
    /* Sparse, quantized and device tensors are Python subclasses with no data here. */
    bool indirect;
    PyObject *owner;  /* keeps borrowed data alive */
    PyObject *origin; /* the torch or JAX array that this stands for, if any */
    void *block;      /* owned data, from ps_alloc */
    PyObject *weak_references;
    struct Tensor *next_waiting; /* see tensor_dealloc */
    _Alignas(16) char small[16]; /* owned data that fits */
    ptrdiff_t dims[];
} Tensor;

extern PyTypeObject *tensor_type;
PS_INLINE bool is_tensor(PyObject *object) { return PyObject_TypeCheck(object, tensor_type); }

/* For the subclasses: Tensor.__new__(cls, dtype, shape, wrapped). */
PyObject *tensor_new(PyTypeObject *class, PyObject *args, PyObject *kwargs);
void tensor_dealloc(PyObject *self);

/* An "O&" converter to the ps_tensor pointer of a Tensor that has data. */
int view_converter(PyObject *object, void *view);
/* The same, for a row-major one. */
int row_major_converter(PyObject *object, void *view);

/* Row-major and uninitialized. */
Tensor *new_tensor(const ps_dtype *type, int ndim, const ptrdiff_t *shape);
/* Row-major, over a block from ps_alloc, which it frees even if it fails. */
Tensor *adopt_block(void *block, const ps_dtype *type, int ndim, const ptrdiff_t *shape);
Tensor *new_view(const ps_tensor *view, PyObject *owner);
/* A new row-major copy, in the machine's byte order. */
Tensor *copy_of(const ps_tensor *view);
/* Packs sub-byte elements in row-major order, into ps_packed_bytes of them at `dst`. */
bool pack_into(void *dst, const ps_tensor *view);
/* The same bytes, as a new Tensor of uint8. */
Tensor *packed_copy_of(const ps_tensor *view);
/* A new row-major Tensor of the sub-byte elements that are packed at `src`. */
Tensor *unpacked_tensor(const void *src, const ps_dtype *type, int ndim, const ptrdiff_t *shape);

#endif
