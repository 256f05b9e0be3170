/* Decoding quantized tensors. */
#include "python/features/quantized.h"

#include "python/support/arguments.h"
#include "python/support/errors.h"
#include "python/types/cast_options.h"
#include "python/types/dtype_object.h"
#include "python/types/tensor_object.h"
#include "quant/decode/ggml.h"
#include "quant/decode/planar.h"
#include "quant/decode/check.h"
#include "quant/encode/blocks.h"

/* In the order of their enums. */
static const char *const PACKINGS[] = {
    "none", "rows", "rows, high first", "columns", "evens first", "less one", NULL};
static const char *const FORMULAS[] = {"times scale", "over scale",   "minus zero",
                                       "plus bias",   "times factor", NULL};
static const char *const PRECISIONS[] = {"exact product", "single product", "single parts",
                                         "double product", NULL};

/* An "O&" converter to a row-major ps_tensor pointer, which is NULL for None. */
static int optional_view_converter(PyObject *object, void *view) {
    *(const ps_tensor **)view = NULL;
    return object == Py_None || row_major_converter(object, view);
}

/* Runs an "O&" converter on an attribute of a named tuple, which keeps what the result points to.
 */
static bool convert_field(PyObject *record, const char *name, PyObject **interned,
                          int (*converter)(PyObject *, void *), void *result) {
    if (!*interned && !(*interned = PyUnicode_InternFromString(name))) return false;
    PyObject *value = PyObject_GetAttr(record, *interned);
    const bool ok = value && converter(value, result);
    Py_XDECREF(value);
    return ok;
}

/* Returns 0 from the calling function on an error. */
#define FIELD(record, name, converter, result)                                                     \
    do {                                                                                           \
        static PyObject *interned;                                                                 \
        if (!convert_field(record, #name, &interned, converter, result)) return 0;                 \
    } while (0)

static int size_converter(PyObject *object, void *size) {
    return (*(ptrdiff_t *)size = PyLong_AsSsize_t(object)) != -1 || !PyErr_Occurred();
}

static int bool_converter(PyObject *object, void *flag) {
    *(bool *)flag = object == Py_True;
    return 1;
}

static int float_converter(PyObject *object, void *number) {
    return PyArg_Parse(object, "f", number);
}

typedef struct {
    const char *const *names;
    int index;
} choice;

static int choice_converter(PyObject *object, void *result) {
    choice *c = result;
    return (c->index = parse_choice("field", object, c->names)) >= 0;
}

/* To a ps_plane, from None or a Plane. */
static int plane_converter(PyObject *object, void *result) {
    ps_plane *plane = result;
    choice packing = {.names = PACKINGS};
    ptrdiff_t bits;
    *plane = (ps_plane){0};
    if (object == Py_None) return 1;
    FIELD(object, stored, view_converter, &plane->stored);
    FIELD(object, packing, choice_converter, &packing);
    FIELD(object, bits, size_converter, &bits);
    FIELD(object, table, optional_view_converter, &plane->table);
    plane->packing = (ps_plane_packing)packing.index;
    plane->bits = (int)bits;
    return 1;
}

int ggml_type_converter(PyObject *object, void *result) {
    ptrdiff_t number;
    if (!size_converter(object, &number)) return 0;
    for (int i = 0; i < PS_N_GGML_TYPES; i++) {
        *(const ps_ggml_type **)result = &ps_ggml_types[i];
        if (ps_ggml_types[i].number == number) return 1;
    }
    PyErr_Format(PyExc_ValueError, "ggml has no quantized type %zd", number);
    return 0;
}

/* The first arguments of both decoders. */
typedef struct {
    const ps_tensor *dst;
    ps_cast cast;
    PyObject *slices; /* None, or a Slices */
} request;

static PyObject *decode(const request *r, const ps_decoder *decoder) {
    shape_argument start, step;
    const ps_slices slices = {start.dims, step.dims}, *part = NULL;
    if (r->slices != Py_None) {
        FIELD(r->slices, starts, shape_converter, &start);
        FIELD(r->slices, steps, shape_converter, &step);
        if (start.ndim != r->dst->ndim || step.ndim != r->dst->ndim)
            return PyErr_Format(PyExc_ValueError, "expected a start and a step for each axis");
        part = &slices;
    }
    bool ok;
    RUN_CORE(ok, r->dst->size, ps_dequantize(r->dst, decoder, part, &r->cast));
    return none_if(ok);
}

FUNCTION(decode_planar) {
    request r;
    PyObject *planes;
    if (!PyArg_ParseTuple(args, "O&O&OO!", view_converter, &r.dst, cast_converter, &r.cast,
                          &r.slices, &PyTuple_Type, &planes))
        return NULL;
    shape_argument shape, block;
    choice formula = {.names = FORMULAS}, precision = {.names = PRECISIONS};
    ps_planar p = {.shape = shape.dims, .block = block.dims};
    FIELD(planes, shape, shape_converter, &shape);
    FIELD(planes, block, shape_converter, &block);
    FIELD(planes, codes, plane_converter, &p.codes);
    FIELD(planes, scales, plane_converter, &p.scales);
    FIELD(planes, offsets, plane_converter, &p.offsets);
    FIELD(planes, formula, choice_converter, &formula);
    FIELD(planes, precision, choice_converter, &precision);
    FIELD(planes, flat, bool_converter, &p.flat);
    FIELD(planes, groups, optional_view_converter, &p.groups);
    FIELD(planes, outer_scales, plane_converter, &p.outer_scales);
    FIELD(planes, outer_block, size_converter, &p.outer_block);
    FIELD(planes, outer_divides, bool_converter, &p.outer_divides);
    FIELD(planes, outer_bias, float_converter, &p.outer_bias);
    if (block.ndim != (p.flat ? 1 : shape.ndim))
        return PyErr_Format(PyExc_ValueError, "expected a block's length for each axis");
    p.ndim = shape.ndim;
    p.formula = (ps_formula)formula.index;
    p.precision = (ps_precision)precision.index;
    ps_decoder *decoder;
    if (!succeeded(ps_planar_decoder(&p, &decoder))) return NULL;
    PyObject *result = decode(&r, decoder);
    ps_free(decoder);
    return result;
}

FUNCTION(decode_ggml) {
    request r;
    const ps_ggml_type *type;
    shape_argument shape;
    const ps_tensor *blocks, *grid, *factors;
    ps_decoder *decoder;
    if (!PyArg_ParseTuple(args, "O&O&OO&O&O&O&O&", view_converter, &r.dst, cast_converter, &r.cast,
                          &r.slices, ggml_type_converter, &type, shape_converter, &shape,
                          row_major_converter, &blocks, optional_view_converter, &grid,
                          optional_view_converter, &factors) ||
        !succeeded(ps_ggml_decoder(type, shape.ndim, shape.dims, blocks, grid, factors, &decoder)))
        return NULL;
    PyObject *result = decode(&r, decoder);
    ps_free(decoder);
    return result;
}

static PyObject *ggml_types(PS_UNUSED PyObject *self, PS_UNUSED PyObject *no_arguments) {
    PyObject *rows = PyTuple_New(PS_N_GGML_TYPES);
    for (int i = 0; rows && i < PS_N_GGML_TYPES; i++) {
        const ps_ggml_type *type = &ps_ggml_types[i];
        PyObject *row =
            Py_BuildValue("{sssisnsnsNsNsN}", "name", type->name, "id", type->number, "block",
                          (Py_ssize_t)type->n_values, "block_bytes", (Py_ssize_t)type->n_bytes,
                          "has_grid", PyBool_FromLong(type->grid_bytes != 0), "has_offsets",
                          PyBool_FromLong(ps_has_offsets(type->formula)), "has_encoder",
                          PyBool_FromLong(ps_can_quantize_ggml(type)));
        if (row)
            PyTuple_SET_ITEM(rows, i, row);
        else
            Py_CLEAR(rows);
    }
    return rows;
}

FUNCTION(check_scales) {
    const ps_tensor *scales;
    return none_if(PyArg_ParseTuple(args, "O&", row_major_converter, &scales) &&
                   succeeded(ps_check_scales(scales)));
}

FUNCTION(check_zero_points) {
    const ps_tensor *zeros;
    const ps_dtype *codes;
    int fractional;
    return none_if(PyArg_ParseTuple(args, "O&O&p", row_major_converter, &zeros, dtype_converter,
                                    &codes, &fractional) &&
                   succeeded(ps_check_zero_points(zeros, codes, fractional)));
}

PyMethodDef quantized_functions[] = {
    {"decode_planar", decode_planar, METH_VARARGS,
     "Write the values of planes of codes and scales."},
    {"decode_ggml", decode_ggml, METH_VARARGS, "Write the values of ggml's blocks."},
    {"ggml_types", ggml_types, METH_NOARGS, "A dict of each type's facts."},
    {"check_scales", check_scales, METH_VARARGS, "Refuse a scale that is negative or not finite."},
    {"check_zero_points", check_zero_points, METH_VARARGS, "Refuse a zero point that is no code."},
    {0},
};
