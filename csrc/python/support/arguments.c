#include "python/support/arguments.h"

static int find_name(PyObject *name, const char *const *names) {
    const Py_UCS4 first = PyUnicode_GET_LENGTH(name) ? PyUnicode_READ_CHAR(name, 0) : 0;
    for (int i = 0; names[i]; i++)
        if (first == (Py_UCS4)*names[i] && PyUnicode_CompareWithASCIIString(name, names[i]) == 0)
            return i;
    return -1;
}

bool match_keywords(const signature *s, PyObject *const *args, Py_ssize_t nargs, PyObject *kwnames,
                    PyObject **values) {
    if (nargs > s->n_positional)
        return PyErr_Format(PyExc_TypeError,
                            "%s() takes at most %d positional arguments (%zd given)", s->function,
                            s->n_positional, nargs);
    for (Py_ssize_t i = 0; i < nargs; i++) values[i] = args[i];
    for (Py_ssize_t k = 0; kwnames && k < PyTuple_GET_SIZE(kwnames); k++) {
        PyObject *name = PyTuple_GET_ITEM(kwnames, k);
        int i = find_name(name, s->names);
        if (i < 0 || values[i])
            return PyErr_Format(PyExc_TypeError, "%s() got %s argument %R", s->function,
                                i < 0 ? "an unexpected keyword" : "multiple values for", name);
        values[i] = args[nargs + k];
    }
    for (int i = 0; i < s->n_required; i++)
        if (!values[i])
            return PyErr_Format(PyExc_TypeError, "%s() missing required argument '%s'", s->function,
                                s->names[i]);
    return true;
}

int parse_choice(const char *what, PyObject *value, const char *const *choices) {
    int found = PyUnicode_Check(value) ? find_name(value, choices) : -1;
    if (found >= 0) return found;
    char list[160] = "";
    for (size_t i = 0, at = 0; choices[i]; i++)
        at += (size_t)snprintf(list + at, sizeof list - at, "%s'%s'", i ? ", " : "", choices[i]);
    PyErr_Format(PyUnicode_Check(value) ? PyExc_ValueError : PyExc_TypeError,
                 "%s must be one of %s, not %R", what, list, value);
    return -1;
}

int shape_converter(PyObject *object, void *result) {
    shape_argument *shape = result;
    bool single = PyIndex_Check(object) && !PySequence_Check(object);
    if (!single && !PySequence_Check(object)) {
        PyErr_Format(PyExc_TypeError, "a shape is a sequence of integers, not %s",
                     Py_TYPE(object)->tp_name);
        return 0;
    }
    Py_ssize_t ndim = single ? 1 : PySequence_Size(object);
    if (ndim > PS_MAX_RANK)
        PyErr_Format(PyExc_ValueError, "rank %zd is past the limit of %d", ndim, PS_MAX_RANK);
    for (shape->ndim = 0; !PyErr_Occurred() && shape->ndim < ndim; shape->ndim++) {
        PyObject *item = single ? Py_NewRef(object) : PySequence_GetItem(object, shape->ndim);
        if (item) shape->dims[shape->ndim] = PyNumber_AsSsize_t(item, PyExc_OverflowError);
        Py_XDECREF(item);
        if (PyErr_Occurred() && PyErr_ExceptionMatches(PyExc_OverflowError))
            PyErr_Format(PyExc_ValueError, "dimension %d of the shape overflows", shape->ndim);
    }
    return !PyErr_Occurred();
}

PyObject *tuple_of(const ptrdiff_t *values, int n) { return PyArray_IntTupleFromIntp(n, values); }

bool has_shape(const ps_tensor *t, const ptrdiff_t *shape, int ndim) {
    return ps_same_shape(t, &(ps_tensor){.ndim = ndim, .shape = (ptrdiff_t *)shape}) ||
           PyErr_Format(PyExc_ValueError, "expected shape %s, not %s",
                        ps_tuple_label(shape, ndim).text, ps_tuple_label(t->shape, t->ndim).text);
}
