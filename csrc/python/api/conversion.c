/* from_literal, astype and as_tensor. */
#include "python/support/python_api.h"

#include "cast/convert.h"
#include "cast/entries.h"
#include "cast/round.h"
#include "layout/prefault.h"
#include "python/interop/dlpack_export.h"
#include "python/interop/exports.h"
#include "python/interop/operand.h"
#include "python/interop/torch_import.h"
#include "python/support/arguments.h"
#include "python/support/callbacks.h"
#include "python/support/chunks.h"
#include "python/support/errors.h"
#include "python/types/cast_options.h"
#include "python/types/dtype_object.h"
#include "python/types/tensor_object.h"

static bool is_quantized(const operand *x) {
    if (!is_indirect(x)) return false;
    PyObject *flag = PyObject_GetAttrString(x->holder, "is_quantized");
    Py_XDECREF(flag);
    return flag == Py_True;
}

/* A `fresh` target is thrown away after an error, so it need not be left untouched. */
static bool write_into(const operand *dst, const operand *src, const ps_cast *cast, bool fresh) {
    if (ps_is_complex(src->view.dtype) && !warn_of_imaginary(dst->view.dtype, cast)) return false;
    bool ok = true;
    if (!is_indirect(src)) {
        RUN_CORE(ok, src->view.size,
                 fresh ? ps_convert_fresh(&dst->view, &src->view, cast)
                       : ps_convert(&dst->view, &src->view, cast, NULL));
        return ok;
    }
    if (fresh) RUN_CORE(ok, dst->view.size, ps_prefault(&dst->view));
    Tensor *target = ok ? new_view(&dst->view, dst->holder) : NULL;
    if (!target) return false;
    target->view.swapped = dst->view.swapped; /* it goes no further than the core */
    PyObject *result = PyObject_CallMethod(src->holder, "_write", "NN", target, cast_object(cast));
    Py_XDECREF(result);
    return result;
}

/* Lists and Python numbers convert from each element's own value, not by way of one dtype. */
static bool acquire_values(PyObject *object, const ps_dtype *type, const ps_cast *cast,
                           operand *src) {
    if (PyArray_CheckExact(object) || !type ||
        !(PyList_Check(object) || PyTuple_Check(object) || is_python_number(object)))
        return acquire_source(object, src);
    PyObject *options = cast_object(cast);
    PyObject *exact =
        options ? call_back(CALLBACK_from_nested, "(OOO)", object, dtype_object(type), options)
                : NULL;
    bool ok = exact && acquire_source(exact, src);
    Py_XDECREF(options);
    Py_XDECREF(exact);
    return ok;
}

static Tensor *new_result(const operand *src, const ps_dtype *type, const ps_cast *cast) {
    Tensor *result = new_tensor(type, src->view.ndim, src->view.shape);
    if (!result) return NULL;
    operand dst; /* an initializer would clear all of its `dims` */
    dst.view = result->view;
    dst.holder = (PyObject *)result;
    if (!write_into(&dst, src, cast, true)) Py_CLEAR(result);
    return result;
}

static PyObject *convert_to_new(PyObject *object, const ps_dtype *type, const ps_cast *cast) {
    operand src;
    if (!acquire_values(object, type, cast, &src)) return NULL;
    if (!type) type = is_quantized(&src) ? PS_TYPE(FLOAT32) : src.view.dtype;
    Tensor *result = PyErr_Occurred() ? NULL : new_result(&src, type, cast);
    Py_DECREF(src.holder);
    return (PyObject *)result;
}

static PyObject *convert_to_out(PyObject *object, const ps_dtype *type, PyObject *out,
                                const ps_cast *cast) {
    operand src, dst;
    if (!acquire_target(out, &dst)) return NULL;
    bool ok = false;
    if (type && type != dst.view.dtype) {
        PyErr_Format(PyExc_ValueError, "dtype is %s, but out has dtype %s", type->name,
                     dst.view.dtype->name);
    } else if (acquire_values(object, dst.view.dtype, cast, &src)) {
        if (!ps_same_shape(&dst.view, &src.view))
            PyErr_Format(PyExc_ValueError, "out has shape %s, but the source has shape %s",
                         ps_tuple_label(dst.view.shape, dst.view.ndim).text,
                         ps_tuple_label(src.view.shape, src.view.ndim).text);
        else
            ok = succeeded(ps_check_distinct_elements(&dst.view)) &&
                 write_into(&dst, &src, cast, false);
        Py_DECREF(src.holder);
    }
    return release_target(&dst, ok) ? Py_NewRef(out) : NULL;
}

static FASTCALL(from_literal) {
    static const signature s = {
        "from_literal", 1, 2, {"literal", "dtype", "out", "rounding", "overflow", "seed"}};
    PyObject *values[6] = {NULL};
    ps_cast cast;
    const ps_dtype *type = NULL;
    if (!parse_arguments(&s, args, nargs, kwnames, values) ||
        !parse_cast(values + 3, PS_OVERFLOW_DEFAULT, &cast) ||
        (is_given(values[1]) && !(type = dtype_from_spec(values[1]))))
        return NULL;
    if (is_given(values[2])) return convert_to_out(values[0], type, values[2], &cast);
    return convert_to_new(values[0], type, &cast);
}

/* NULL with no exception unless this is a plain torch tensor that nothing traces. */
static PyObject *astype_of_torch(PyObject *x, PyObject *dtype, PyObject *const options[3]) {
    operand src;
    if ((is_given(options[2]) && !PyLong_Check(options[2])) || acquire_from_torch(x, &src) <= 0)
        return NULL;
    ps_cast cast;
    const ps_dtype *type = dtype_from_spec(dtype);
    const dl_exchange *torch = type ? torch_exchange_for(type) : NULL;
    const bool ready = torch && parse_cast(options, PS_OVERFLOW_DEFAULT, &cast);
    Tensor *result = ready ? new_result(&src, type, &cast) : NULL;
    PyObject *tensor = result ? hand_over(result, torch) : NULL;
    Py_XDECREF(result);
    Py_DECREF(src.holder);
    return tensor;
}

/* Gives None for what needs the help of a library's file in Python. */
static FASTCALL(try_astype) {
    static const signature s = {
        "astype", 2, 6, {"x", "dtype", "out", "rounding", "overflow", "seed"}};
    PyObject *values[6] = {NULL};
    if (!parse_arguments(&s, args, nargs, kwnames, values)) return NULL;
    PyObject *x = values[0];
    const bool is_array = PyArray_Check(x);
    if (!is_array && !Py_IS_TYPE(x, tensor_type) && !is_given(values[2])) {
        PyObject *result = astype_of_torch(x, values[1], values + 3);
        return result ? result : none_if(!PyErr_Occurred());
    }
    ps_cast cast;
    const ps_dtype *type;
    if (!parse_cast(values + 3, PS_OVERFLOW_DEFAULT, &cast) || !(type = dtype_from_spec(values[1])))
        return NULL;
    if (is_given(values[2])) return convert_to_out(x, type, values[2], &cast);
    PyObject *result = convert_to_new(x, type, &cast);
    if (result && is_array) Py_SETREF(result, as_ndarray((Tensor *)result));
    return result;
}

static FASTCALL(as_tensor) {
    static const signature s = {"as_tensor", 1, 1, {"x"}};
    PyObject *x = NULL;
    return parse_arguments(&s, args, nargs, kwnames, &x) ? tensor_from(x) : NULL;
}

static PyObject *borrow(PS_UNUSED PyObject *self, PyObject *x) { return borrow_tensor(x); }

FUNCTION(converted) {
    PyObject *object;
    const ps_dtype *type;
    ps_cast cast;
    if (!PyArg_ParseTuple(args, "OO&O&", &object, dtype_converter, &type, cast_converter, &cast))
        return NULL;
    return convert_to_new(object, type, &cast);
}

FUNCTION(convert) {
    const ps_tensor *dst, *src;
    ps_cast cast;
    shape_argument full_shape = {.ndim = -1}, corner = {.ndim = -1};
    if (!PyArg_ParseTuple(args, "O&O&O&|O&O&", view_converter, &dst, view_converter, &src,
                          cast_converter, &cast, shape_converter, &full_shape, shape_converter,
                          &corner))
        return NULL;
    ps_frame frame;
    bool ok =
        has_shape(dst, src->shape, src->ndim) && place_chunk(&frame, src, &full_shape, &corner);
    if (!ok) return NULL;
    RUN_CORE(ok, src->size, ps_convert(dst, src, &cast, &frame));
    return none_if(ok);
}

FUNCTION(converted_entries) {
    const ps_tensor *src, *indices;
    const ps_dtype *type, *format = NULL;
    ps_cast cast;
    shape_argument shape;
    if (!PyArg_ParseTuple(args, "O&O&O&O&O&|O&", row_major_converter, &src, dtype_converter, &type,
                          cast_converter, &cast, shape_converter, &shape, row_major_converter,
                          &indices, format_converter, &format) ||
        (format && !succeeded(ps_check_rounding(type, format))) ||
        (ps_is_complex(src->dtype) && !warn_of_imaginary(type, &cast)))
        return NULL;
    if (indices->size != src->size || indices->dtype != PS_TYPE(INT64))
        return PyErr_Format(PyExc_ValueError, "expected one int64 index for each entry");
    const ps_frame frame = {shape.ndim, shape.dims, 0};
    Tensor *t = new_tensor(type, src->ndim, src->shape);
    bool ok = t;
    if (ok)
        RUN_CORE(ok, src->size, ps_convert_entries(&t->view, src, indices, format, &cast, &frame));
    if (!ok) Py_CLEAR(t);
    return (PyObject *)t;
}

PyMethodDef conversion_functions[] = {
    FASTCALL_ENTRY(
        "from_literal", from_literal,
        "from_literal(literal, dtype=None, *, out=None, rounding=None, overflow='default', "
        "seed=None)\n--\n\n"
        "Convert a Literal or any tensor-like to a new row-major CPU Tensor, rounding once.\n\n"
        "dtype: by default the source's, or float32 for a quantized source.\n"
        "out: a writable tensor-like of the same shape, to fill and return instead.\n"
        "rounding: 'nearest_even', 'nearest_away', 'toward_zero', 'toward_positive',\n"
        "    'toward_negative' or 'stochastic'. None is nearest-even to a float and toward\n"
        "    zero to an integer.\n"
        "overflow: 'default' (infinity, or NaN; integers wrap), 'saturate' or 'raise'.\n"
        "seed: for stochastic rounding. An integer from 0 to 2**64 - 1, a NumPy or torch\n"
        "    generator to draw one from, or a JAX key. None draws a fresh one.\n\n"
        "Raises TypeError for data that is not numbers, ValueError for an `out` that has another\n"
        "shape or cannot be written in place, and OverflowError under overflow='raise'."),
    FASTCALL_ENTRY("try_astype", try_astype,
                   "astype of a NumPy array, a Tensor or a plain torch tensor, or else None."),
    FASTCALL_ENTRY("as_tensor", as_tensor,
                   "as_tensor(x)\n--\n\n"
                   "Any tensor-like as a Tensor, sharing its memory wherever that is possible.\n\n"
                   "As after .numpy(), torch refuses to resize a tensor that is shared this way.\n"
                   "Raises TypeError for data that is not numbers, and ValueError for a ragged\n"
                   "list, a masked element or a tensor whose memory is gone."),
    {"borrow", borrow, METH_O,
     "as_tensor for the length of one call. A torch tensor stays resizable, so the result must\n"
     "not be kept."},
    {"converted_entries", converted_entries, METH_VARARGS,
     "Convert values that stand at the given row-major indices of a larger shape."},
    {"converted", converted, METH_VARARGS, "from_literal, with options that are parsed already."},
    {"convert", convert, METH_VARARGS,
     "Convert between dense Tensors, perhaps a chunk at a corner of a larger shape."},
    {0},
};
