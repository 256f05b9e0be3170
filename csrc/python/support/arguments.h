/* Matching and converting the arguments of a call. */
#ifndef PS_PYTHON_SUPPORT_ARGUMENTS_H
#define PS_PYTHON_SUPPORT_ARGUMENTS_H

#include "python/support/python_api.h"
#include "layout/tensor.h"

typedef struct {
    const char *function;
    int n_required, n_positional;
    const char *names[8];
} signature;

bool match_keywords(const signature *s, PyObject *const *args, Py_ssize_t nargs, PyObject *kwnames,
                    PyObject **values);

/* Puts each argument in its place in `values`, which starts as NULLs. */
PS_INLINE bool parse_arguments(const signature *s, PyObject *const *args, Py_ssize_t nargs,
                               PyObject *kwnames, PyObject **values) {
    if (kwnames || nargs < s->n_required || nargs > s->n_positional)
        return match_keywords(s, args, nargs, kwnames, values);
    for (int i = 0; i < s->n_positional && i < nargs; i++) values[i] = args[i];
    return true;
}

PS_INLINE bool is_given(PyObject *argument) { return argument && argument != Py_None; }
PS_INLINE PyObject *or_none(PyObject *argument) { return argument ? argument : Py_None; }

/* The index of a string among NULL-terminated choices, or -1. */
int parse_choice(const char *what, PyObject *value, const char *const *choices);

PS_INLINE bool is_python_number(PyObject *object) {
    return PyFloat_Check(object) || PyLong_Check(object) || PyComplex_Check(object);
}

typedef struct {
    int ndim;
    ptrdiff_t dims[PS_MAX_RANK];
} shape_argument;
/* An "O&" converter to a shape_argument, from an integer or a sequence of them. */
int shape_converter(PyObject *object, void *shape);
PyObject *tuple_of(const ptrdiff_t *values, int n);
/* Raises ValueError unless `t` has this shape. */
bool has_shape(const ps_tensor *t, const ptrdiff_t *shape, int ndim);

#endif
