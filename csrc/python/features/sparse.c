/* Sparse tensors, which Python passes as their parts. */
#include "python/support/python_api.h"

#include "python/support/arguments.h"
#include "python/support/errors.h"
#include "python/support/fields.h"
#include "python/types/cast_options.h"
#include "python/types/scalar_object.h"
#include "python/types/tensor_object.h"
#include "sparse/sparse.h"

typedef struct {
    ps_sparse t;
    shape_argument shape;
} sparse_argument;

static bool values_agree(const ps_sparse *t) {
    const ps_tensor *values = t->values;
    bool agree = values->ndim >= 1 && t->sparse_axes == t->ndim - (values->ndim - 1);
    for (int axis = 1; agree && axis < values->ndim; axis++)
        agree = values->shape[axis] == t->shape[t->sparse_axes + axis - 1];
    return agree;
}

/* From one int64 Tensor of the shape (sparse axes, entries). */
static bool read_coordinates(PyObject *object, ps_sparse *t) {
    const ps_tensor *indices;
    if (!row_major_converter(object, &indices)) return false;
    if (indices->dtype != PS_TYPE(INT64)) {
        PyErr_Format(PyExc_TypeError, "indices must be int64");
        return false;
    }
    if (indices->ndim != 2) {
        PyErr_Format(PyExc_ValueError, "indices must have shape (sparse axes, entries), not %s",
                     ps_tuple_label(indices->shape, indices->ndim).text);
        return false;
    }
    t->sparse_axes = (int)PS_MIN(indices->shape[0], PS_MAX_RANK + 1);
    t->log2_index_size = 3;
    if (!values_agree(t) || indices->shape[1] != t->values->shape[0]) {
        PyErr_Format(PyExc_ValueError,
                     "indices of shape %s and values of shape %s do not make a tensor of shape %s",
                     ps_tuple_label(indices->shape, 2).text,
                     ps_tuple_label(t->values->shape, t->values->ndim).text,
                     ps_tuple_label(t->shape, t->ndim).text);
        return false;
    }
    for (int axis = 0; axis < t->sparse_axes; axis++)
        t->indices[axis] = indices->data + 8 * axis * indices->shape[1];
    return true;
}

/* From a tuple with a Tensor for each sparse axis, all int32 or all int64. */
static bool read_axes(PyObject *axes, ps_sparse *t) {
    t->sparse_axes = (int)PS_MIN(PyTuple_GET_SIZE(axes), PS_MAX_RANK + 1);
    t->log2_index_size = 3;
    bool agree = values_agree(t) &&
                 (t->compressed_axis < 0 || (t->compressed_axis < 2 && t->sparse_axes == 2));
    for (int axis = 0; agree && axis < t->sparse_axes; axis++) {
        const ps_tensor *along;
        if (!row_major_converter(PyTuple_GET_ITEM(axes, axis), &along)) return false;
        if (axis == 0 && along->dtype == PS_TYPE(INT32)) t->log2_index_size = 2;
        if (along->dtype != (t->log2_index_size == 2 ? PS_TYPE(INT32) : PS_TYPE(INT64))) {
            PyErr_Format(PyExc_TypeError, "indices must be all int32 or all int64");
            return false;
        }
        agree =
            along->ndim == 1 && (axis == t->compressed_axis ? along->size - 1 == t->shape[axis]
                                                            : along->size == t->values->shape[0]);
        t->indices[axis] = along->data;
    }
    if (!agree)
        PyErr_Format(PyExc_ValueError, "the indices and values do not make a tensor of shape %s",
                     ps_tuple_label(t->shape, t->ndim).text);
    return agree;
}

/* From a Parts. */
static int sparse_converter(PyObject *parts, void *result) {
    sparse_argument *s = result;
    PyObject *indices;
    int coalesced;
    ptrdiff_t size;
    if (!read_field(parts, "indices", "O", &indices) ||
        !read_field(parts, "values", "O&", row_major_converter, &s->t.values) ||
        !read_field(parts, "shape", "O&", shape_converter, &s->shape) ||
        !read_field(parts, "is_coalesced", "p", &coalesced) ||
        !read_field(parts, "compressed_axis", "i", &s->t.compressed_axis))
        return 0;
    s->t.ndim = s->shape.ndim;
    s->t.shape = s->shape.dims;
    s->t.coalesced = coalesced;
    if (!succeeded(ps_count_elements(s->t.shape, s->t.ndim, 1, &size))) return 0;
    if (PyTuple_Check(indices)) return read_axes(indices, &s->t);
    s->t.compressed_axis = -1;
    return read_coordinates(indices, &s->t);
}

/* How much there is to read or write, which decides whether the GIL is released. */
static ptrdiff_t stored_size(const ps_sparse *t) {
    const ptrdiff_t n_starts = t->compressed_axis < 0 ? 0 : t->shape[t->compressed_axis];
    return PS_MAX(n_starts + t->sparse_axes * t->values->shape[0], t->values->size);
}

static Tensor *new_coordinates(const ps_sparse *t) {
    return new_tensor(PS_TYPE(INT64), 2, (const ptrdiff_t[]){t->sparse_axes, t->values->shape[0]});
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

FUNCTION(sparse_coordinates) {
    sparse_argument s;
    if (!PyArg_ParseTuple(args, "O&", sparse_converter, &s)) return NULL;
    Tensor *indices = new_coordinates(&s.t);
    bool ok = indices;
    if (ok)
        RUN_CORE(ok, stored_size(&s.t), ps_sparse_coordinates(&s.t, (int64_t *)indices->view.data));
    if (!ok) Py_CLEAR(indices);
    return (PyObject *)indices;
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
    Tensor *indices = new_coordinates(&s.t);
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
    {"sparse_coordinates", sparse_coordinates, METH_VARARGS, "Every entry's indices, as int64."},
    {"sparse_coalesce", sparse_coalesce, METH_VARARGS, "The coalesced indices and values."},
    {"sparse_to_dense", sparse_to_dense, METH_VARARGS, "Write a sparse tensor into a dense one."},
    {0},
};
