#include "python/types/facts.h"

#include "python/support/callbacks.h"
#include "python/types/scalar_object.h"

static PyObject *name_of(PyObject *self) { return Py_NewRef(((Described *)self)->name); }
static Py_hash_t hash_of(PyObject *self) { return PyObject_Hash(((Described *)self)->name); }

static PyObject *value_of(const ps_dtype *part, uint64_t bits) {
    ps_scalar value = ps_load_scalar(part, (const char *)&bits);
    return scalar_object(&value);
}

static uint64_t lowest_bits(const ps_dtype *t) {
    return ps_sign_bit(t) | (ps_is_float(t) && ps_sign_bit(t) ? ps_max_code(t) : 0);
}

/* The same as FACT, in the format `f` of a float or of a complex number's parts. */
#define FLOAT_FACT(fact, expression)                                                               \
    static PyObject *get_##fact(PyObject *self, PS_UNUSED void *closure) {                         \
        const ps_dtype *part = record(self)->part;                                                 \
        const ps_float_format *f = &part->float_format;                                            \
        if (ps_is_float(part)) return expression;                                                  \
        return PyErr_Format(PyExc_AttributeError, "%s is not a float dtype", part->name);          \
    }

FACT(name, name_of(self))
FACT(kind, PyUnicode_FromOrdinal(t->kind))
FACT(bits, PyLong_FromLong(t->bits))
FACT(min, value_of(t->part, lowest_bits(t->part)))
FACT(max, value_of(t->part, ps_max_code(t->part)))
FLOAT_FACT(eps, PyFloat_FromDouble(ps_power_of_two(-f->mantissa_bits)))
FLOAT_FACT(normal, PyFloat_FromDouble(ps_power_of_two(ps_format_min_exponent(f))))
FLOAT_FACT(subnormal, value_of(part, ps_format_min_code(f)))
FLOAT_FACT(exponent_bits, PyLong_FromLong(ps_format_exponent_bits(f)))
FLOAT_FACT(mantissa_bits, PyLong_FromLong(f->mantissa_bits))
FLOAT_FACT(bias, PyLong_FromLong(f->bias))
FLOAT_FACT(has_inf, PyBool_FromLong(ps_format_has_infinity(f)))
FLOAT_FACT(has_nan, PyBool_FromLong(ps_format_has_nan(f)))

static PyGetSetDef shared_getters[] = {
    {"name", get_name, .doc = "The name. A dtype's is the one that NumPy or ml_dtypes uses."},
    {"kind", get_kind,
     .doc = "'b' for boolean, 'i' or 'u' for integer, 'f' for float and 'c' for complex."},
    {"bits", get_bits, .doc = "The number of bits in a value."},
    {"min", get_min, .doc = "The lowest finite value, of a part if complex."},
    {"max", get_max, .doc = "The highest finite value, of a part if complex."},
    {"eps", get_eps, .doc = "A float's relative step: 2 ** -mantissa_bits."},
    {"smallest_normal", get_normal, .doc = "A float's smallest positive value of full precision."},
    {"smallest_subnormal", get_subnormal,
     .doc = "A float's smallest positive value, which is normal if it has no subnormals."},
    {"exponent_bits", get_exponent_bits, .doc = "The width of a float's exponent field."},
    {"mantissa_bits", get_mantissa_bits,
     .doc = "The mantissa bits that a float stores, so without the leading one."},
    {"bias", get_bias, .doc = "What a float's exponent field adds to the exponent."},
    {"has_inf", get_has_inf, .doc = "Whether a float has the infinities."},
    {"has_nan", get_has_nan, .doc = "Whether a float has a NaN."},
    {0},
};

static PyObject *format_name(PyObject *self, PyObject *spec) {
    return PyObject_Format(((Described *)self)->name, spec);
}

static PyObject *reduce(PyObject *self, PS_UNUSED PyObject *unused) {
    return call_back(CALLBACK_reduce, "(Oi)", self, 0);
}

static PyMethodDef shared_methods[] = {
    {"__format__", format_name, METH_O, "Formats the name."},
    {"__reduce__", reduce, METH_NOARGS, NULL},
    {0},
};

bool add_described_type(PyObject *module, PyTypeObject *class, const PyGetSetDef *own_getters) {
    class->tp_str = name_of;
    class->tp_hash = hash_of;
    class->tp_getset = shared_getters;
    class->tp_methods = shared_methods;
    bool ok = PyModule_AddType(module, class) == 0;
    for (const PyGetSetDef *getter = own_getters; ok && getter->name; getter++) {
        PyObject *descriptor = PyDescr_NewGetSet(class, (PyGetSetDef *)getter);
        ok = descriptor && PyDict_SetItemString(class->tp_dict, getter->name, descriptor) == 0;
        Py_XDECREF(descriptor);
    }
    PyType_Modified(class);
    return ok;
}
