#include "python/api/numbers.h"

#include "cast/convert.h"
#include "cast/range.h"
#include "number/decimal.h"
#include "python/interop/operand.h"
#include "python/support/arguments.h"
#include "python/support/callbacks.h"
#include "python/support/errors.h"
#include "python/types/cast_options.h"
#include "python/types/dtype_object.h"
#include "python/types/scalar_object.h"
#include "python/types/tensor_object.h"

/* ---- Number to element ---- */

bool read_scalar(PyObject *object, ps_scalar *value) {
    if (PyLong_Check(object)) {
        int overflow;
        *value = (ps_scalar){PS_TYPE(INT64),
                             .as.signed_integer = PyLong_AsLongLongAndOverflow(object, &overflow)};
        if (PyBool_Check(object))
            *value = (ps_scalar){PS_TYPE(BOOL), .as.boolean = object == Py_True};
        if (!overflow) return true;
        value->as.unsigned_integer = PyLong_AsUnsignedLongLong(object);
        value->type = PyErr_Occurred() ? NULL : PS_TYPE(UINT64);
        PyErr_Clear();
    } else if (PyFloat_Check(object)) {
        *value = (ps_scalar){PS_TYPE(FLOAT64), .as.parts = {PyFloat_AS_DOUBLE(object)}};
    } else if (PyComplex_Check(object)) {
        *value = (ps_scalar){PS_TYPE(COMPLEX128), .as.parts = {PyComplex_RealAsDouble(object),
                                                               PyComplex_ImagAsDouble(object)}};
    } else {
        int taken = read_numpy_scalar(object, value);
        if (!taken)
            PyErr_Format(PyExc_TypeError, "expected a Python, NumPy or ml_dtypes number, not %s",
                         Py_TYPE(object)->tp_name);
        if (taken <= 0) return false;
        if (value->type == PS_TYPE(UINT64) && value->as.signed_integer >= 0)
            value->type = PS_TYPE(INT64);
    }
    return true;
}

static bool read_huge_integer(PyObject *object, ps_number *number, ps_label *label) {
    PyObject *fields = call_back(CALLBACK_split_integer, "(O)", object);
    int negative, exponent;
    unsigned long long significand, tail, wrapped;
    const char *text;
    bool ok = fields && PyArg_ParseTuple(fields, "piKKKs", &negative, &exponent, &significand,
                                         &tail, &wrapped, &text);
    if (ok) {
        *number =
            (ps_number){.real = {PS_FINITE, negative, true, exponent, significand, tail, wrapped}};
        snprintf(label->text, sizeof label->text, "%s", text);
    }
    Py_XDECREF(fields);
    return ok;
}

bool store_number(PyObject *object, const ps_dtype *type, char *dst, const ps_cast *cast,
                  const ps_frame *frame, uint64_t index) {
    uint64_t bits;
    if (PyFloat_CheckExact(object) && ps_is_float(type) && type->bits < 64 &&
        ps_rounding_to(type, cast->rounding) == PS_NEAREST_EVEN &&
        ps_round_ordinary(type, PyFloat_AS_DOUBLE(object), &bits)) {
        ps_store_bits(dst, type->log2_size, bits);
        return true;
    }
    ps_scalar value;
    ps_number huge;
    ps_label label;
    if (!read_scalar(object, &value) || (!value.type && !read_huge_integer(object, &huge, &label)))
        return false;
    if (value.type == type && type->log2_size == 3 && cast->overflow != PS_SATURATE) {
        ps_store_bits(dst, 3, value.as.unsigned_integer);
        return true;
    }
    if (value.type == PS_TYPE(COMPLEX128) && !warn_of_imaginary(type, cast)) return false;
    ps_fit fit = value.type ? ps_cast_element(type, dst, value.type, &value.as, cast, index)
                            : ps_write_number(type, dst, &huge, cast, index);
    if (!fit || cast->overflow != PS_RAISE) return true;
    if (value.type) label = ps_element_label(value.type, (const char *)&value.as);
    return succeeded(ps_refuse(fit, type, label.text, frame, index));
}

/* ---- Number to tensor ---- */

/* Takes over the reference to `t`. */
static PyObject *place(Tensor *t, PyObject *device) {
    if (!t || !is_given(device) ||
        (PyUnicode_Check(device) && PyUnicode_CompareWithASCIIString(device, "cpu") == 0))
        return (PyObject *)t;
    PyObject *placed = call_back(CALLBACK_place, "(OO)", t, device);
    Py_DECREF(t);
    return placed;
}

static Tensor *natural_tensor(PyObject *object, bool wrapped) {
    ps_scalar value;
    if (!read_scalar(object, &value)) return NULL;
    if (!value.type) {
        ps_label label;
        if (read_huge_integer(object, &(ps_number){0}, &label))
            PyErr_Format(PyExc_OverflowError, "value %s fits neither int64 nor uint64", label.text);
        return NULL;
    }
    Tensor *t = new_tensor(value.type, 0, NULL);
    if (!t) return NULL;
    memcpy(t->small, &value.as, sizeof value.as);
    t->view.wrapped = wrapped;
    return t;
}

static FASTCALL(scalar_to_tensor) {
    static const signature s = {"scalar_to_tensor", 1, 2, {"value", "device"}};
    PyObject *values[2] = {NULL};
    if (!parse_arguments(&s, args, nargs, kwnames, values)) return NULL;
    return place(natural_tensor(values[0], false), values[1]);
}

static FASTCALL(wrapped_scalar_tensor) {
    static const signature s = {"wrapped_scalar_tensor", 1, 2, {"value", "device"}};
    PyObject *values[2] = {NULL};
    if (!parse_arguments(&s, args, nargs, kwnames, values)) return NULL;
    return place(natural_tensor(values[0], true), values[1]);
}

static FASTCALL(scalar_tensor) {
    static const signature s = {
        "scalar_tensor", 1, 3, {"value", "dtype", "device", "rounding", "overflow", "seed"}};
    PyObject *values[6] = {NULL};
    ps_cast cast;
    if (!parse_arguments(&s, args, nargs, kwnames, values) ||
        !parse_cast(values + 3, PS_RAISE, &cast))
        return NULL;
    const ps_dtype *type = is_given(values[1]) ? dtype_from_spec(values[1]) : NULL;
    Tensor *t = type                  ? new_tensor(type, 0, NULL)
                : is_given(values[1]) ? NULL
                                      : natural_tensor(values[0], false);
    if (t && !store_number(values[0], t->view.dtype, t->small, &cast, NULL, 0)) Py_CLEAR(t);
    return place(t, values[2]);
}

static FASTCALL(scalar_fill) {
    static const signature s = {
        "scalar_fill", 2, 2, {"x", "value", "rounding", "overflow", "seed"}};
    PyObject *values[5] = {NULL};
    ps_cast cast;
    operand x;
    if (!parse_arguments(&s, args, nargs, kwnames, values) ||
        !parse_cast(values + 2, PS_RAISE, &cast) || !acquire_target(values[0], &x))
        return NULL;
    char element[16];
    bool ok = store_number(values[1], x.view.dtype, element, &cast, NULL, 0);
    if (ok) RUN_CORE(ok, x.view.size, ps_fill(&x.view, element));
    return release_target(&x, ok) ? Py_NewRef(values[0]) : NULL;
}

PyMethodDef number_functions[] = {
    FASTCALL_ENTRY(
        "scalar_to_tensor", scalar_to_tensor,
        "scalar_to_tensor(value, device='cpu')\n--\n\n"
        "A 0-d Tensor of bool, int64, float64 or complex128, by the kind of `value`.\n\n"
        "An integer from 2**63 to 2**64 - 1 gives uint64, and one that fits neither raises\n"
        "OverflowError. `device` is 'cpu', 'meta', or a torch or JAX device."),
    FASTCALL_ENTRY("wrapped_scalar_tensor", wrapped_scalar_tensor,
                   "wrapped_scalar_tensor(value, device='cpu')\n--\n\n"
                   "As scalar_to_tensor, but the Tensor counts as a Python number: in\n"
                   "result_type, and in the arithmetic of NumPy, torch and JAX."),
    FASTCALL_ENTRY(
        "scalar_tensor", scalar_tensor,
        "scalar_tensor(value, dtype=None, device='cpu', *, rounding=None, overflow='raise', "
        "seed=None)\n--\n\n"
        "A 0-d Tensor of `dtype`, rounded once from the exact value. The options are\n"
        "from_literal's, but a value out of range raises by default."),
    FASTCALL_ENTRY(
        "scalar_fill", scalar_fill,
        "scalar_fill(x, value, *, rounding=None, overflow='raise', seed=None)\n--\n\n"
        "Convert `value` once, write it to every element of `x`, and return `x`.\n\n"
        "Raises ValueError if `x` cannot be written in place. An error leaves `x` untouched."),
    {0},
};
