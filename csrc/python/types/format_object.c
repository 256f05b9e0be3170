#include "python/types/format_object.h"

#include "python/support/arguments.h"
#include "python/support/errors.h"
#include "python/types/facts.h"

typedef struct {
    Described base;
    ps_dtype record;
    ps_label name;
} FloatFormat;

static PyTypeObject FloatFormatType;

bool is_format(PyObject *object) { return Py_IS_TYPE(object, &FloatFormatType); }

/* An "O&" converter that clips a huge integer, which is then refused as any other too large. */
static int clipped_integer(PyObject *object, void *value) {
    *(int64_t *)value = PyNumber_AsSsize_t(object, NULL);
    return !PyErr_Occurred();
}

static PyObject *format_new(PyTypeObject *class, PyObject *args, PyObject *kwargs) {
    static char *names[] = {"exponent_bits", "mantissa_bits", "bias",
                            "specials",      "subnormals",    NULL};
    int64_t exponent_bits, mantissa_bits, bias;
    PyObject *given_bias = NULL, *given_specials = NULL;
    int specials = PS_SPECIALS_IEEE, subnormals = true;
    ps_float_format format;
    if (!PyArg_ParseTupleAndKeywords(args, kwargs, "O&O&|$OOp:FloatFormat", names, clipped_integer,
                                     &exponent_bits, clipped_integer, &mantissa_bits, &given_bias,
                                     &given_specials, &subnormals) ||
        (is_given(given_bias) && !clipped_integer(given_bias, &bias)) ||
        (given_specials &&
         (specials = parse_choice("specials", given_specials, ps_specials_names)) < 0) ||
        !succeeded(ps_format_init(&format, exponent_bits, mantissa_bits,
                                  is_given(given_bias) ? &bias : NULL, (ps_specials)specials,
                                  !subnormals)))
        return NULL;
    FloatFormat *self = PyObject_New(FloatFormat, class);
    if (!self) return NULL;
    self->name = ps_format_name(&format);
    ps_dtype_from_format(&self->record, &format, self->name.text);
    self->base.type = &self->record;
    if (!(self->base.name = PyUnicode_FromString(self->name.text))) Py_CLEAR(self);
    return (PyObject *)self;
}

static void format_dealloc(PyObject *self) {
    Py_XDECREF(((Described *)self)->name);
    Py_TYPE(self)->tp_free(self);
}

static PyObject *format_compare(PyObject *self, PyObject *other, int op) {
    if ((op != Py_EQ && op != Py_NE) || !is_format(other)) Py_RETURN_NOTIMPLEMENTED;
    const bool equal = ps_format_equals(&record(self)->float_format, &record(other)->float_format);
    return PyBool_FromLong(equal == (op == Py_EQ));
}

static PyObject *format_repr(PyObject *self) {
    const ps_float_format *f = &record(self)->float_format;
    if (ps_format_equals(f, &ps_tf32)) return PyUnicode_FromString("pyscalar.tf32");
    char bias[24] = "", specials[24] = "";
    if (f->bias != ps_format_usual_bias(f)) snprintf(bias, sizeof bias, ", bias=%d", f->bias);
    if (f->specials != PS_SPECIALS_IEEE)
        snprintf(specials, sizeof specials, ", specials='%s'", ps_specials_names[f->specials]);
    return PyUnicode_FromFormat("pyscalar.float_format(%d, %d%s%s%s)", ps_format_exponent_bits(f),
                                f->mantissa_bits, bias, specials,
                                f->flushes ? ", subnormals=False" : "");
}

FACT(specials, PyUnicode_FromString(ps_specials_names[t->specials]))
FACT(subnormals, PyBool_FromLong(!t->flushes))

static const PyGetSetDef format_getters[] = {
    {"specials", get_specials, .doc = "Which codes are infinity and NaN; see float_format."},
    {"subnormals", get_subnormals, .doc = "False if results below smallest_normal become zero."},
    {0},
};

static PyTypeObject FloatFormatType = {
    .ob_base = PyVarObject_HEAD_INIT(NULL, 0).tp_name = "pyscalar.FloatFormat",
    .tp_doc = "FloatFormat(exponent_bits, mantissa_bits, *, bias=None, specials='ieee', "
              "subnormals=True)\n--\n\n"
              "A binary floating-point format, as float_format makes it.\n\n"
              "It has a float dtype's facts, but no tensor stores it: round_to keeps its values\n"
              "in a wider dtype. Formats with the same arguments are equal.",
    .tp_basicsize = sizeof(FloatFormat),
    .tp_flags = Py_TPFLAGS_DEFAULT,
    .tp_new = format_new,
    .tp_dealloc = format_dealloc,
    .tp_repr = format_repr,
    .tp_richcompare = format_compare,
};

bool add_format_type(PyObject *module) {
    return add_described_type(module, &FloatFormatType, format_getters);
}
