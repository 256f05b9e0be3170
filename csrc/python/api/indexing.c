#include "python/api/indexing.h"

#include "python/support/arguments.h"
#include "python/types/tensor_object.h"

/* What a key picks along each axis of a tensor, and the shape that this makes. */
typedef struct {
    struct {
        Py_ssize_t start, step, count;
    } along[PS_MAX_RANK];
    int ndim;
    ptrdiff_t shape[PS_MAX_RANK];
    int8_t source_axis[PS_MAX_RANK]; /* -1 for a new axis */
} selection;

/* ---- Reading a key ---- */

/* A boolean, and a torch tensor of one element, have __index__ but mean something else. */
static bool is_plain_integer(PyObject *object) {
    if (PyLong_Check(object)) return !PyBool_Check(object);
    if (PyArray_IsScalar(object, Integer)) return true;
    if (!PyIndex_Check(object)) return false;
    if (!PyObject_HasAttrString(object, "ndim")) return true;
    PyObject *ndim = PyObject_GetAttrString(object, "ndim");
    PyObject *value =
        ndim && PyObject_Not(ndim) == 1 ? PyObject_CallMethod(object, "item", NULL) : NULL;
    const bool plain = value && PyLong_CheckExact(value);
    Py_XDECREF(ndim);
    Py_XDECREF(value);
    return plain;
}

int read_index(PyObject *object, ptrdiff_t length, int axis, ptrdiff_t *index) {
    if (!is_plain_integer(object)) return PyErr_Occurred() ? -1 : 0;
    const Py_ssize_t given = PyNumber_AsSsize_t(object, PyExc_IndexError);
    if (given == -1 && PyErr_Occurred()) return -1;
    *index = given < 0 ? given + length : given;
    if (*index >= 0 && *index < length) return 1;
    if (axis < 0)
        PyErr_Format(PyExc_IndexError, "index %zd is out of bounds for size %zd", given, length);
    else
        PyErr_Format(PyExc_IndexError, "index %zd is out of bounds for axis %d with size %zd",
                     given, axis, length);
    return -1;
}

static bool add_axis(selection *s, int source_axis, ptrdiff_t length) {
    if (s->ndim == PS_MAX_RANK)
        return PyErr_Format(PyExc_IndexError, "the result's rank is past the limit of %d",
                            PS_MAX_RANK);
    s->source_axis[s->ndim] = (int8_t)source_axis;
    s->shape[s->ndim++] = length;
    return true;
}

/* A NULL `slice` takes the whole axis. */
static bool pick_slice(selection *s, const ps_tensor *t, int axis, PyObject *slice) {
    Py_ssize_t start = 0, stop = t->shape[axis], step = 1;
    if (slice && PySlice_Unpack(slice, &start, &stop, &step) < 0) return false;
    const Py_ssize_t count = PySlice_AdjustIndices(t->shape[axis], &start, &stop, step);
    /* A step that is never taken may be huge, and the start of nothing may lie outside. */
    s->along[axis].start = count ? start : 0;
    s->along[axis].step = count > 1 ? step : 1;
    s->along[axis].count = count;
    return add_axis(s, axis, count);
}

static bool pick_integer(selection *s, const ps_tensor *t, int axis, PyObject *object) {
    s->along[axis].step = s->along[axis].count = 1;
    const int read = read_index(object, t->shape[axis], axis, &s->along[axis].start);
    if (!read)
        PyErr_Format(PyExc_IndexError,
                     "a Tensor takes only integers, slices, ... and None as indices, not %s; "
                     "index its numpy() for anything more",
                     Py_TYPE(object)->tp_name);
    return read > 0;
}

static bool read_key(selection *s, const ps_tensor *t, PyObject *key) {
    PyObject *const *items = PyTuple_Check(key) ? PySequence_Fast_ITEMS(key) : &key;
    const Py_ssize_t n_items = PyTuple_Check(key) ? PyTuple_GET_SIZE(key) : 1;
    Py_ssize_t n_indexed = 0, n_ellipses = 0;
    for (Py_ssize_t i = 0; i < n_items; i++) {
        n_ellipses += items[i] == Py_Ellipsis;
        n_indexed += items[i] != Py_Ellipsis && items[i] != Py_None;
    }
    if (n_ellipses > 1)
        return PyErr_Format(PyExc_IndexError, "an index can only have a single ellipsis ('...')");
    if (n_indexed > t->ndim)
        return PyErr_Format(PyExc_IndexError,
                            "too many indices: the Tensor has rank %d, but %zd were given", t->ndim,
                            n_indexed);
    s->ndim = 0;
    bool ok = true;
    int axis = 0;
    for (Py_ssize_t i = 0; ok && i < n_items; i++) {
        if (items[i] == Py_None)
            ok = add_axis(s, -1, 1);
        else if (items[i] == Py_Ellipsis)
            for (Py_ssize_t k = n_indexed; ok && k < t->ndim; k++)
                ok = pick_slice(s, t, axis++, NULL);
        else if (PySlice_Check(items[i]))
            ok = pick_slice(s, t, axis++, items[i]);
        else
            ok = pick_integer(s, t, axis++, items[i]);
    }
    while (ok && axis < t->ndim) ok = pick_slice(s, t, axis++, NULL);
    return ok;
}

/* ---- Taking the part ---- */

/* Views of views skip the ones between, so that `t = t[1:]` in a loop keeps no chain alive. */
static PyObject *view_of(Tensor *t, const ps_tensor *view) {
    const bool is_only_a_view = t->owner && is_tensor(t->owner) && !t->origin;
    return (PyObject *)new_view(view, is_only_a_view ? t->owner : (PyObject *)t);
}

static PyObject *dense_part(Tensor *t, selection *s) {
    ptrdiff_t strides[PS_MAX_RANK];
    ps_tensor view = t->view;
    view.ndim = s->ndim;
    view.shape = s->shape;
    view.strides = strides;
    view.size = 1;
    for (int i = 0; i < s->ndim; i++) {
        const int axis = s->source_axis[i];
        strides[i] = axis < 0 || !t->view.size ? 0 : t->view.strides[axis] * s->along[axis].step;
        view.size *= s->shape[i];
    }
    for (int axis = 0; view.size && axis < t->view.ndim; axis++)
        view.data += s->along[axis].start * t->view.strides[axis];
    return view_of(t, &view);
}

static PyObject *range_of(Py_ssize_t start, Py_ssize_t step, Py_ssize_t count) {
    const Py_ssize_t stop = start + (count - 1) * step + (step < 0 ? -1 : 1);
    return PyObject_CallFunction((PyObject *)&PyRange_Type, "nnn", start, stop, step);
}

static PyObject *indirect_part(Tensor *t, const selection *s) {
    PyObject *ranges = PyTuple_New(t->view.ndim);
    for (int axis = 0; ranges && axis < t->view.ndim; axis++) {
        PyObject *range = range_of(s->along[axis].start, s->along[axis].step, s->along[axis].count);
        if (range)
            PyTuple_SET_ITEM(ranges, axis, range);
        else
            Py_CLEAR(ranges);
    }
    if (!ranges) return NULL;
    return PyObject_CallMethod((PyObject *)t, "_selected", "NN", ranges,
                               tuple_of(s->shape, s->ndim));
}

PyObject *tensor_subscript(PyObject *self, PyObject *key) {
    Tensor *t = (Tensor *)self;
    selection s;
    if (!read_key(&s, &t->view, key)) return NULL;
    return t->indirect ? indirect_part(t, &s) : dense_part(t, &s);
}

PyObject *tensor_transposed(PyObject *self, PS_UNUSED void *closure) {
    Tensor *t = (Tensor *)self;
    if (t->indirect) return PyObject_CallMethod(self, "_transposed", NULL);
    ptrdiff_t shape[PS_MAX_RANK], strides[PS_MAX_RANK];
    ps_tensor view = t->view;
    for (int axis = 0, from = view.ndim - 1; from >= 0; axis++, from--) {
        shape[axis] = view.shape[from];
        strides[axis] = view.strides[from];
    }
    view.shape = shape;
    view.strides = strides;
    return view_of(t, &view);
}

/* ---- For the Python side ---- */

FUNCTION(permute) {
    PyObject *owner;
    const ps_tensor *source;
    shape_argument axes;
    if (!PyArg_ParseTuple(args, "OO&", &owner, shape_converter, &axes) ||
        !view_converter(owner, &source))
        return NULL;
    ptrdiff_t shape[PS_MAX_RANK], strides[PS_MAX_RANK];
    uint64_t seen = 0;
    for (int i = 0; i < source->ndim; i++) {
        ptrdiff_t axis = axes.ndim == source->ndim ? axes.dims[i] : -1;
        if (axis < 0 || axis >= source->ndim || seen >> axis & 1)
            return PyErr_Format(PyExc_ValueError, "the axes are not a permutation");
        seen |= UINT64_C(1) << axis;
        shape[i] = source->shape[axis];
        strides[i] = source->strides[axis];
    }
    ps_tensor view = *source;
    view.shape = shape;
    view.strides = strides;
    return view_of((Tensor *)owner, &view);
}

PyMethodDef indexing_functions[] = {
    {"permute", permute, METH_VARARGS, "A view with the axes in another order."},
    {0},
};
