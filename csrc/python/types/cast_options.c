#include "python/types/cast_options.h"

#include "python/support/arguments.h"
#include "python/support/callbacks.h"

typedef struct {
    PyObject_HEAD
    ps_cast cast;
} CastOptions;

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

/* Python draws a missing seed, and gets one from a generator or a key. */
static bool parse_seed(PyObject *seed, bool needed, uint64_t *value) {
    if (seed == Py_None && !needed) return true;
    PyObject *number = PyLong_Check(seed)
                           ? Py_NewRef(seed)
                           : call_back(CALLBACK_seed_from, "(ON)", seed, PyBool_FromLong(needed));
    if (!number) return false;
    *value = PyLong_AsUnsignedLongLong(number);
    Py_DECREF(number);
    if (!PyErr_Occurred()) return true;
    PyErr_SetString(PyExc_ValueError, "seed must be from 0 to 2**64 - 1");
    return false;
}

bool parse_cast(PyObject *const options[3], ps_overflow fallback, ps_cast *cast) {
    int rounding = PS_NATURAL_ROUNDING, overflow = (int)fallback;
    if (is_given(options[0]) && (rounding = parse_choice("rounding", options[0], roundings)) < 0)
        return false;
    if (options[1] && (overflow = parse_choice("overflow", options[1], policies)) < 0) return false;
    *cast = (ps_cast){(ps_rounding)rounding, (ps_overflow)overflow, 0};
    return parse_seed(or_none(options[2]), rounding == PS_STOCHASTIC, &cast->seed);
}

PyObject *cast_object(const ps_cast *cast) {
    CastOptions *options = PyObject_New(CastOptions, &CastOptionsType);
    if (options) options->cast = *cast;
    return (PyObject *)options;
}

static const ps_cast *cast_of(PyObject *self) { return &((CastOptions *)self)->cast; }

int cast_converter(PyObject *options, void *cast) {
    if (!Py_IS_TYPE(options, &CastOptionsType)) {
        PyErr_Format(PyExc_TypeError, "expected CastOptions, not %R", options);
        return 0;
    }
    *(ps_cast *)cast = *cast_of(options);
    return 1;
}

static PyObject *options_new(PS_UNUSED PyTypeObject *class, PyObject *args, PyObject *kwargs) {
    PyObject *values[3] = {NULL};
    ps_cast cast;
    if (!PyArg_ParseTupleAndKeywords(args, kwargs, "|OOO:CastOptions",
                                     (char *[]){"rounding", "overflow", "seed", NULL}, &values[0],
                                     &values[1], &values[2]) ||
        !parse_cast(values, PS_OVERFLOW_DEFAULT, &cast))
        return NULL;
    return cast_object(&cast);
}

static PyObject *get_rounding(PyObject *self, PS_UNUSED void *closure) {
    const ps_rounding rounding = cast_of(self)->rounding;
    return Py_BuildValue("z", rounding == PS_NATURAL_ROUNDING ? NULL : roundings[rounding]);
}

static PyObject *get_overflow(PyObject *self, PS_UNUSED void *closure) {
    return PyUnicode_FromString(policies[cast_of(self)->overflow]);
}

static PyObject *get_seed(PyObject *self, PS_UNUSED void *closure) {
    return PyLong_FromUnsignedLongLong(cast_of(self)->seed);
}

/* Dask sends the options to its workers. */
static PyObject *options_reduce(PyObject *self, PS_UNUSED PyObject *unused) {
    return Py_BuildValue("O(NNN)", &CastOptionsType, get_rounding(self, NULL),
                         get_overflow(self, NULL), get_seed(self, NULL));
}

static PyGetSetDef options_getters[] = {
    {"rounding", get_rounding, .doc = "The rounding mode, or None for the target's usual one."},
    {"overflow", get_overflow, .doc = "The overflow policy."},
    {"seed", get_seed, .doc = "The seed, which was drawn already if none was given."},
    {0},
};

static PyMethodDef options_methods[] = {{"__reduce__", options_reduce, METH_NOARGS, NULL}, {0}};

PyTypeObject CastOptionsType = {
    .ob_base = PyVarObject_HEAD_INIT(NULL, 0).tp_name = "pyscalar._core.CastOptions",
    .tp_doc = "CastOptions(rounding=None, overflow='default', seed=None)\n--\n\n"
              "The checked options of a cast.",
    .tp_basicsize = sizeof(CastOptions),
    .tp_flags = Py_TPFLAGS_DEFAULT,
    .tp_new = options_new,
    .tp_getset = options_getters,
    .tp_methods = options_methods,
};
