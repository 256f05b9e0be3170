/* A list is read in two passes, since its dtype may depend on its last element. The first finds the
 * shape and the leaves, which are numbers and whole arrays. The second converts each leaf. */
#include "python/support/python_api.h"

#include "cast/convert.h"
#include "cast/route.h"
#include "layout/box.h"
#include "number/sum.h"
#include "python/api/numbers.h"
#include "python/interop/operand.h"
#include "python/support/arguments.h"
#include "python/support/errors.h"
#include "python/types/cast_options.h"
#include "python/types/dtype_object.h"
#include "python/types/numpy_types.h"
#include "runtime/pool.h"

enum { SMALL_ARRAY = 1024 }; /* elements; planning would take longer than copying them */

/* The first test spares an array the others, which search its bases. */
static bool is_number(PyObject *x) {
    return !PyArray_CheckExact(x) && (is_python_number(x) || PyArray_IsScalar(x, Generic));
}

/* ---- Finding the leaves ---- */

typedef struct {
    PyObject *leaves;
    PyObject *samples;   /* for each kind of leaf, the first number or the arrays' dtype */
    PyObject *last_kind; /* borrowed from `samples` */
    shape_argument shape;
    bool has_rank; /* the first leaf has ended the shape */
    size_t n_visited;
} traversal;

static bool ragged(void) {
    PyErr_SetString(PyExc_ValueError, "the list is ragged: its rows differ in length or depth");
    return false;
}

static bool note_length(traversal *s, int axis, ptrdiff_t length) {
    if (s->has_rank) return (axis < s->shape.ndim && s->shape.dims[axis] == length) || ragged();
    if (axis == PS_MAX_RANK)
        return PyErr_Format(PyExc_ValueError, "the list is nested past the limit of %d", axis);
    s->shape.dims[s->shape.ndim++] = length;
    return true;
}

static bool note_leaf(traversal *s, PyObject *leaf, int end_axis, PyObject *kind,
                      PyObject *sample) {
    s->has_rank = true;
    if (end_axis != s->shape.ndim) return ragged();
    if (kind != s->last_kind && !PyDict_SetDefault(s->samples, kind, sample)) return false;
    s->last_kind = kind;
    return PyList_Append(s->leaves, leaf) == 0;
}

/* NumPy infers a Python integer's dtype from its value. */
static bool visit_number(traversal *s, PyObject *x, int axis) {
    PyObject *kind = (PyObject *)Py_TYPE(x);
    ps_scalar value;
    if (PyLong_Check(x) && read_scalar(x, &value))
        kind = value.type ? dtype_object(value.type) : Py_None;
    return note_leaf(s, x, axis, kind, x);
}

static PS_NOINLINE bool visit_array(traversal *s, PyObject *x, int axis) {
    operand array;
    if (!acquire_source(x, &array)) return false;
    if (is_indirect(&array)) {
        PyObject *values = PyObject_CallMethod(array.holder, "_values", NULL);
        Py_DECREF(array.holder);
        const bool acquired = values && acquire_source(values, &array);
        Py_XDECREF(values);
        if (!acquired) return false;
    }
    bool ok = true;
    for (int a = 0; ok && a < array.view.ndim; a++)
        ok = note_length(s, axis + a, array.view.shape[a]);
    /* What an adapter made is kept, so that it need not be made again. */
    PyObject *leaf = is_tensor(array.holder) || PyArray_CheckExact(array.holder) ? array.holder : x;
    PyObject *type = dtype_object(array.view.dtype);
    ok = ok && note_leaf(s, leaf, axis + array.view.ndim, type, type);
    Py_DECREF(array.holder);
    return ok;
}

static bool visit(traversal *s, PyObject *x, int axis) {
    if (!succeeded(ps_poll_at(s->n_visited++, 1))) return false;
    if ((PyObject *)Py_TYPE(x) == s->last_kind) return note_leaf(s, x, axis, s->last_kind, x);
    if (!PyList_Check(x) && !PyTuple_Check(x))
        return is_number(x) ? visit_number(s, x, axis) : visit_array(s, x, axis);
    const Py_ssize_t length = PySequence_Size(x);
    bool ok = length >= 0 && note_length(s, axis, length);
    if (length == 0) s->has_rank = true;
    for (Py_ssize_t i = 0; ok && i < length; i++) {
        PyObject *item = PySequence_GetItem(x, i);
        ok = item && visit(s, item, axis + 1);
        Py_XDECREF(item);
    }
    return ok;
}

static PyObject *find_leaves(PS_UNUSED PyObject *self, PyObject *nested) {
    traversal s = {.leaves = PyList_New(0), .samples = PyDict_New()};
    PyObject *result = NULL;
    if (s.leaves && s.samples && visit(&s, nested, 0))
        result = Py_BuildValue("ONN", s.leaves, tuple_of(s.shape.dims, s.shape.ndim),
                               PyDict_Values(s.samples));
    Py_XDECREF(s.leaves);
    Py_XDECREF(s.samples);
    return result;
}

/* ---- Converting them ---- */

static ptrdiff_t leaves_changed(void) {
    PyErr_SetString(PyExc_ValueError, "an array of the list changed its shape while it was read");
    return -1;
}

/* The result, and how to fill it. */
typedef struct {
    const ps_tensor *t;
    ps_cast cast;
    bool copies;                  /* elements of its own dtype stay as they are */
    PyTypeObject *copied_scalars; /* a type of NumPy's that holds one such element, or NULL */
} filling;

static void copy_small(const ps_tensor *dst, const ps_tensor *src) {
    if (!src->size) return;
    if (ps_is_row_major(src))
        memcpy(dst->data, src->data, (size_t)src->size << src->dtype->log2_size);
    else
        ps_copy_box(dst->data, dst->strides, src->data, src->strides, src->shape, src->ndim,
                    src->dtype->log2_size);
}

/* Converts an array into the last axes of `t` from `index` on. Returns its size, or -1. */
static ptrdiff_t store_view(const filling *f, ptrdiff_t index, const ps_tensor *src) {
    const ps_tensor *t = f->t;
    const ps_cast *cast = &f->cast;
    const int skipped = t->ndim - src->ndim;
    if (skipped < 0) return leaves_changed();
    const ps_tensor dst = {t->data + (index << t->dtype->log2_size),
                           t->dtype,
                           src->ndim,
                           .size = src->size,
                           t->shape + skipped,
                           t->strides + skipped};
    if (!ps_same_shape(&dst, src) || src->size > t->size - index) return leaves_changed();
    if (f->copies && src->dtype == t->dtype && !src->swapped && src->size <= SMALL_ARRAY) {
        copy_small(&dst, src);
        return src->size;
    }
    const ps_frame frame = {t->ndim, t->shape, (uint64_t)index};
    bool ok = !ps_is_complex(src->dtype) || warn_of_imaginary(t->dtype, cast);
    if (ok) RUN_CORE(ok, src->size, ps_convert(&dst, src, cast, &frame));
    return ok ? src->size : -1;
}

/* The type of `leaf`, if it is a real scalar of NumPy's own with this dtype. */
static PyTypeObject *scalar_type_of(PyObject *leaf, const ps_dtype *type) {
    if (ps_is_complex(type) || !PyArray_IsScalar(leaf, Number)) return NULL;
    PyArray_Descr *descr = PyArray_DescrFromScalar(leaf);
    const bool fits = descr && descr->type_num < NPY_USERDEF && dtype_from_descr(descr) == type;
    Py_XDECREF(descr);
    PyErr_Clear(); /* store_number will meet the same fault */
    return fits ? Py_TYPE(leaf) : NULL;
}

/* A NaN is left to store_number, which makes it quiet. */
static bool copy_scalar(PyObject *leaf, const ps_dtype *type, char *dst) {
    PyArray_ScalarAsCtype(leaf, dst);
    return !ps_is_float(type) || !isnan(ps_load_float(type, dst, type->log2_size));
}

static ptrdiff_t store_leaf(const filling *f, ptrdiff_t index, PyObject *leaf) {
    const ps_tensor *t = f->t;
    char *dst = t->data + (index << t->dtype->log2_size);
    if (Py_IS_TYPE(leaf, f->copied_scalars) && copy_scalar(leaf, t->dtype, dst)) return 1;
    if (is_number(leaf)) {
        const ps_frame frame = {t->ndim, t->shape, 0};
        return store_number(leaf, t->dtype, dst, &f->cast, &frame, (uint64_t)index) ? 1 : -1;
    }
    operand array;
    if (!acquire_source(leaf, &array)) return -1;
    const ptrdiff_t size =
        is_indirect(&array) ? leaves_changed() : store_view(f, index, &array.view);
    Py_DECREF(array.holder);
    return size;
}

FUNCTION(from_leaves) {
    PyObject *leaves;
    shape_argument shape;
    const ps_dtype *type;
    ps_cast cast;
    if (!PyArg_ParseTuple(args, "O!O&O&O&", &PyList_Type, &leaves, shape_converter, &shape,
                          dtype_converter, &type, cast_converter, &cast))
        return NULL;
    ps_route same;
    if (!succeeded(ps_route_init(&same, type, false, type, false, &cast))) return NULL;
    Tensor *t = new_tensor(type, shape.ndim, shape.dims);
    filling f = {t ? &t->view : NULL, cast, ps_route_is_copy(&same), NULL};
    if (t && f.copies && PyList_GET_SIZE(leaves))
        f.copied_scalars = scalar_type_of(PyList_GET_ITEM(leaves, 0), type);
    for (ptrdiff_t i = 0, index = 0; t && index < t->view.size; i++) {
        PyObject *leaf = PyList_GetItem(leaves, i);
        const ptrdiff_t size = leaf ? store_leaf(&f, index, leaf) : -1;
        if (size < 0 || !succeeded(ps_poll_at((size_t)index, (size_t)size))) Py_CLEAR(t);
        index += size;
    }
    return (PyObject *)t;
}

PyMethodDef list_functions[] = {
    {"find_leaves", find_leaves, METH_O,
     "A nested list's numbers and arrays in order, its shape, and a sample of each kind."},
    {"from_leaves", from_leaves, METH_VARARGS, "A Tensor from what find_leaves found."},
    {0},
};
