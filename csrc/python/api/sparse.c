/* The core's sparse, quantized and comparing functions, for the Python classes that use them. */
#include "binding.h"

#include "compare/distance.h"
#include "quant/mx.h"
#include "quant/quantized.h"
#include "sparse/sparse.h"

static PyObject *none_if(bool ok) { return ok ? Py_NewRef(Py_None) : NULL; }

static bool has_shape(const ps_tensor *t, const ptrdiff_t *shape, int ndim) {
    return ps_same_shape(t, &(ps_tensor){.ndim = ndim, .shape = (ptrdiff_t *)shape}) ||
           PyErr_Format(PyExc_ValueError, "expected shape %s, not %s",
                        ps_tuple_label(shape, ndim).text, ps_tuple_label(t->shape, t->ndim).text);
}

/* ---- Sparse: the parts are (indices, values, shape, is_coalesced) ---- */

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
           succeeded(ps_sparse_check(&s->t));
}

FUNCTION(sparse_check) {
    return none_if(PyArg_ParseTuple(args, "O&", sparse_converter, &(sparse_argument){0}));
}

FUNCTION(sparse_item) {
    sparse_argument s;
    ps_scalar value;
    if (!PyArg_ParseTuple(args, "O&", sparse_converter, &s) ||
        !succeeded(ps_sparse_item(&s.t, &value)))
        return NULL;
    return scalar_object(&value);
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
        RUN_CORE(ok, values->view.size,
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
    if (ok) RUN_CORE(ok, dst->size, ps_sparse_to_dense(dst, &s.t, &cast));
    return none_if(ok);
}

/* ---- Quantized: the parts are (data, scale, zero_point, axis or -1, block or 0) ---- */

static int quantized_converter(PyObject *parts, void *result) {
    ps_quantized *q = result;
    Py_ssize_t block;
    if (!PyArg_ParseTuple(parts, "O&O&O&in", view_converter, &q->data, row_major_converter,
                          &q->scale, row_major_converter, &q->zero_point, &q->axis, &block))
        return 0;
    if (q->axis < -1 || q->axis >= q->data->ndim || block < 0 || (block && q->axis < 0))
        return PyErr_Format(PyExc_ValueError, "bad axis or block"), 0;
    q->block = (size_t)block;
    return succeeded(ps_quantized_check_form(q));
}

FUNCTION(quantized_check) {
    ps_quantized q;
    return none_if(PyArg_ParseTuple(args, "O&", quantized_converter, &q) &&
                   succeeded(ps_quantized_check_values(&q)));
}

FUNCTION(dequantize) {
    ps_quantized q;
    const ps_tensor *dst;
    ps_cast cast;
    bool ok = PyArg_ParseTuple(args, "O&O&O&", view_converter, &dst, quantized_converter, &q,
                               cast_converter, &cast) &&
              has_shape(dst, q.data->shape, q.data->ndim);
    if (ok) RUN_CORE(ok, dst->size, ps_dequantize(dst, &q, &cast));
    return none_if(ok);
}

FUNCTION(quantize) {
    ps_quantized q;
    const ps_tensor *src;
    bool ok = PyArg_ParseTuple(args, "O&O&", quantized_converter, &q, view_converter, &src) &&
              has_shape(src, q.data->shape, q.data->ndim);
    if (ok) RUN_CORE(ok, src->size, ps_quantize(&q, src));
    return none_if(ok);
}

FUNCTION(quantize_mx) {
    ps_quantized q;
    const ps_tensor *src;
    int round_up;
    ps_cast cast;
    bool ok = PyArg_ParseTuple(args, "O&O&pO&", quantized_converter, &q, row_major_converter, &src,
                               &round_up, cast_converter, &cast) &&
              has_shape(src, q.data->shape, q.data->ndim);
    if (ok && (!q.block || !ps_is_small_float(q.data->dtype) || !ps_is_row_major(q.data)))
        return PyErr_Format(PyExc_ValueError, "expected row-major blocks of small floats");
    if (ok)
        RUN_CORE(ok, src->size,
                 ps_quantize_mx(q.data, q.scale, src, q.axis, q.block, round_up, &cast));
    return none_if(ok);
}

/* ---- Comparing ---- */

FUNCTION(ulp_distance) {
    const ps_tensor *a, *b;
    if (!PyArg_ParseTuple(args, "O&O&", row_major_converter, &a, row_major_converter, &b))
        return NULL;
    if (a->dtype != b->dtype)
        return PyErr_Format(PyExc_TypeError, "ulp_distance needs one dtype, not %s and %s",
                            a->dtype->name, b->dtype->name);
    if (!ps_same_shape(a, b))
        return PyErr_Format(PyExc_ValueError, "the shapes differ: %s and %s",
                            ps_tuple_label(a->shape, a->ndim).text,
                            ps_tuple_label(b->shape, b->ndim).text);
    Tensor *t = new_tensor(PS_TYPE(UINT64), a->ndim, a->shape);
    bool ok = t;
    if (ok) RUN_CORE(ok, a->size, ps_ulp_distance((uint64_t *)t->view.data, a, b));
    if (!ok) Py_CLEAR(t);
    return (PyObject *)t;
}

PyMethodDef structured_functions[] = {
    {"sparse_check", sparse_check, METH_VARARGS, "Check a sparse tensor's parts."},
    {"sparse_item", sparse_item, METH_VARARGS, "The one element of a sparse tensor."},
    {"sparse_coalesce", sparse_coalesce, METH_VARARGS, "The coalesced indices and values."},
    {"sparse_to_dense", sparse_to_dense, METH_VARARGS, "Write a sparse tensor into a dense one."},
    {"quantized_check", quantized_check, METH_VARARGS, "Check a quantized tensor's parts."},
    {"dequantize", dequantize, METH_VARARGS, "Write a quantized tensor into a dense one."},
    {"quantize_affine", quantize, METH_VARARGS, "Fill a quantized tensor's data."},
    {"quantize_blocks", quantize_mx, METH_VARARGS, "Fill a microscaling tensor's data and scales."},
    {"ulp_distance", ulp_distance, METH_VARARGS, "The steps between two row-major Tensors."},
    {0},
};
