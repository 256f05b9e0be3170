/* Arguments in, exceptions out, and calls back into Python. */
#include "binding.h"

void raise_status(ps_status status) {
    if (status == PS_INTERRUPTED && PyErr_Occurred()) return; /* the signal handler's exception */
    PyErr_Format(status == PS_TYPE_ERROR       ? PyExc_TypeError
                 : status == PS_VALUE_ERROR    ? PyExc_ValueError
                 : status == PS_OVERFLOW_ERROR ? PyExc_OverflowError
                 : status == PS_MEMORY_ERROR   ? PyExc_MemoryError
                                               : PyExc_RuntimeError,
                 "%s", ps_error_message());
}

PyObject *call_python(const char *module, const char *function, const char *format, ...) {
    PyObject *name = PyUnicode_FromString(module);
    PyObject *home = name ? PyImport_GetModule(name) : NULL;
    if (name && !home && !PyErr_Occurred()) home = PyImport_Import(name);
    PyObject *callable = home ? PyObject_GetAttrString(home, function) : NULL;
    va_list values;
    va_start(values, format);
    PyObject *arguments = callable ? Py_VaBuildValue(format, values) : NULL;
    va_end(values);
    PyObject *result = arguments ? PyObject_Call(callable, arguments, NULL) : NULL;
    Py_XDECREF(name);
    Py_XDECREF(home);
    Py_XDECREF(callable);
    Py_XDECREF(arguments);
    return result;
}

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

static bool parse_seed(PyObject *seed, uint64_t *value) {
    if (!PyIndex_Check(seed))
        return PyErr_Format(PyExc_TypeError, "seed must be an integer, not %s",
                            Py_TYPE(seed)->tp_name);
    PyObject *number = PyNumber_Index(seed);
    if (!number) return false;
    *value = PyLong_AsUnsignedLongLong(number);
    Py_DECREF(number);
    if (!PyErr_Occurred()) return true;
    PyErr_SetString(PyExc_ValueError, "seed must be from 0 to 2**64 - 1");
    return false;
}

bool parse_cast(PyObject *const options[3], ps_overflow fallback, ps_cast *cast) {
    static const char *const roundings[] = {
        [PS_NEAREST_EVEN] = "nearest_even",
        [PS_NEAREST_AWAY] = "nearest_away",
        [PS_TOWARD_ZERO] = "toward_zero",
        [PS_TOWARD_POSITIVE] = "toward_positive",
        [PS_TOWARD_NEGATIVE] = "toward_negative",
        [PS_STOCHASTIC] = "stochastic",
        NULL,
    };
    static const char *const policies[] = {
        [PS_OVERFLOW_DEFAULT] = "default", [PS_SATURATE] = "saturate", [PS_RAISE] = "raise", NULL};
    int rounding = PS_NATURAL_ROUNDING, overflow = (int)fallback;
    if (is_given(options[0]) && (rounding = parse_choice("rounding", options[0], roundings)) < 0)
        return false;
    if (options[1] && (overflow = parse_choice("overflow", options[1], policies)) < 0) return false;
    *cast = (ps_cast){(ps_rounding)rounding, (ps_overflow)overflow, 0};
    if (is_given(options[2])) return parse_seed(options[2], &cast->seed);
    if (rounding != PS_STOCHASTIC) return true;
    PyObject *fresh = call_python("os", "urandom", "(i)", 8);
    const char *bytes = fresh && PyBytes_Size(fresh) == 8 ? PyBytes_AS_STRING(fresh) : NULL;
    if (bytes) cast->seed = ps_load_bits(bytes, 3);
    Py_XDECREF(fresh);
    return !PyErr_Occurred();
}

int cast_converter(PyObject *options, void *cast) {
    PyObject *values[3];
    return PyArg_ParseTuple(options, "OOO", &values[0], &values[1], &values[2]) &&
           parse_cast(values, PS_OVERFLOW_DEFAULT, cast);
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
