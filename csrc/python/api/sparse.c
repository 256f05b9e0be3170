#include "python/api/sparse.h"

#include "python/support/arguments.h"
#include "python/support/errors.h"
#include "python/types/cast_options.h"
#include "python/types/scalar_object.h"
#include "python/types/tensor_object.h"
#include "sparse/sparse.h"

/* The parts are (indices, values, shape, is_coalesced). */
typedef struct {
    ps_sparse t;
    shape_argument shape;
} sparse_argument;

static int sparse_converter(PyObject *parts, void *result) {
    sparse_argument *s = result;
    int coalesced;
    ptrdiff_t size;
    if (!PyArg_ParseTuple(parts, "O&O&O&p", row_major_converter, &s->t.indices, row_major_converter,
                          &s->t.values, shape_converter, &s->shape, &coalesced))
        return 0;
    s->t.ndim = s->shape.ndim, s->t.shape = s->shape.dims, s->t.coalesced = coalesced;
    if (s->t.indices->dtype != PS_TYPE(INT64))
        return PyErr_Format(PyExc_TypeError, "indices must be int64"), 0;
    return succeeded(ps_count_elements(s->t.shape, s->t.ndim, 1, &size)) &&
           succeeded(ps_sparse_check_shapes(&s->t));
}

/* How much there is to read or write, which decides whether the GIL is released. */
static ptrdiff_t stored_size(const ps_sparse *t) {
    return PS_MAX(t->indices->size, t->values->size);
}

FUNCTION(sparse_check) {
    sparse_argument s;
    bool ok = PyArg_ParseTuple(args, "O&", sparse_converter, &s);
    if (ok) RUN_CORE(ok, stored_size(&s.t), ps_sparse_check_indices(&s.t));
    return none_if(ok);
}

FUNCTION(sparse_item) {
    sparse_argument s;
    ps_scalar value;
    bool ok = PyArg_ParseTuple(args, "O&", sparse_converter, &s);
    if (ok) RUN_CORE(ok, stored_size(&s.t), ps_sparse_item(&s.t, &value));
    return ok ? scalar_object(&value) : NULL;
}

/* The start of a Tensor's memory, with one axis shortened in place. */
static Tensor *shortened(Tensor *t, int axis, size_t length) {
    ps_tensor *view = &t->view;
    view->shape[axis] = (ptrdiff_t)length;
    ps_count_elements(view->shape, view->ndim, 1, &view->size);
    ps_row_major_strides(view->shape, view->ndim, view->dtype->itemsize, view->strides);
    return t;
}

FUNCTION(sparse_coalesce) {
    sparse_argument s;
    if (!PyArg_ParseTuple(args, "O&", sparse_converter, &s)) return NULL;
    Tensor *indices = new_tensor(PS_TYPE(INT64), 2, s.t.indices->shape);
    Tensor *values =
        indices ? new_tensor(s.t.values->dtype, s.t.values->ndim, s.t.values->shape) : NULL;
    size_t n;
    bool ok = values;
    if (ok)
        RUN_CORE(ok, stored_size(&s.t),
                 ps_sparse_coalesce(&s.t, (int64_t *)indices->view.data, values->view.data, &n));
    if (ok) return Py_BuildValue("NN", shortened(indices, 1, n), shortened(values, 0, n));
    Py_XDECREF(indices);
    Py_XDECREF(values);
    return NULL;
}

FUNCTION(sparse_to_dense) {
    sparse_argument s;
    const ps_tensor *dst;
    ps_cast cast;
    bool ok = PyArg_ParseTuple(args, "O&O&O&", view_converter, &dst, sparse_converter, &s,
                               cast_converter, &cast) &&
              has_shape(dst, s.t.shape, s.t.ndim);
    if (ok)
        RUN_CORE(ok, PS_MAX(dst->size, stored_size(&s.t)), ps_sparse_to_dense(dst, &s.t, &cast));
    return none_if(ok);
}

PyMethodDef sparse_functions[] = {
    {"sparse_check", sparse_check, METH_VARARGS, "Check a sparse tensor's parts."},
    {"sparse_item", sparse_item, METH_VARARGS, "The one element of a sparse tensor."},
    {"sparse_coalesce", sparse_coalesce, METH_VARARGS, "The coalesced indices and values."},
    {"sparse_to_dense", sparse_to_dense, METH_VARARGS, "Write a sparse tensor into a dense one."},
    {0},
};
