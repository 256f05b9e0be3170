#include "python/api/quantized.h"

#include "python/support/arguments.h"
#include "python/support/errors.h"
#include "python/types/cast_options.h"
#include "python/types/dtype_object.h"
#include "python/types/tensor_object.h"
#include "quant/ggml.h"
#include "quant/planar.h"
#include "quant/quantized_check.h"

/* In the order of their enums. */
static const char *const PACKINGS[] = {
    "none", "rows", "rows, high first", "columns", "evens first", "less one", NULL};
static const char *const FORMULAS[] = {"times scale", "minus zero", "plus bias", "times factor",
                                       NULL};
static const char *const PRECISIONS[] = {"exact product", "single product", "single parts",
                                         "double product", NULL};

/* An "O&" converter to a row-major ps_tensor pointer, which is NULL for None. */
static int optional_view_converter(PyObject *object, void *view) {
    *(const ps_tensor **)view = NULL;
    return object == Py_None || row_major_converter(object, view);
}

/* An "O&" converter to a ps_plane, from None or (stored, packing, bits, table). */
static int plane_converter(PyObject *object, void *result) {
    ps_plane *plane = result;
    PyObject *name;
    *plane = (ps_plane){0};
    if (object == Py_None) return 1;
    if (!PyArg_ParseTuple(object, "O&OiO&", view_converter, &plane->stored, &name, &plane->bits,
                          optional_view_converter, &plane->table))
        return 0;
    const int packing = parse_choice("packing", name, PACKINGS);
    plane->packing = (ps_plane_packing)packing;
    return packing >= 0;
}

typedef struct {
    const ps_tensor *dst;
    ps_cast cast;
    bool sliced;
    shape_argument start, step;
} request;

/* An "O&" converter to a request, from (target, options, None or (starts, steps)). */
static int request_converter(PyObject *object, void *result) {
    request *r = result;
    PyObject *slices;
    if (!PyArg_ParseTuple(object, "O&O&O", view_converter, &r->dst, cast_converter, &r->cast,
                          &slices))
        return 0;
    if (!(r->sliced = slices != Py_None)) return 1;
    if (!PyArg_ParseTuple(slices, "O&O&", shape_converter, &r->start, shape_converter, &r->step))
        return 0;
    if (r->start.ndim == r->dst->ndim && r->step.ndim == r->dst->ndim) return 1;
    return PyErr_Format(PyExc_ValueError, "expected a start and a step for each axis"), 0;
}

static PyObject *decode_and_free(const request *r, ps_source *source) {
    const ps_slices slices = {r->start.dims, r->step.dims};
    bool ok;
    RUN_CORE(ok, r->dst->size,
             ps_convert_source(r->dst, source, r->sliced ? &slices : NULL, &r->cast));
    ps_free(source);
    return none_if(ok);
}

FUNCTION(decode_planar) {
    request r;
    shape_argument shape, block;
    ps_planar p;
    PyObject *formula_name, *precision_name;
    int flat, divides, formula, precision;
    if (!PyArg_ParseTuple(args, "O&(O&pO&O&)(O&O&O&OO)(O&npf)", request_converter, &r,
                          shape_converter, &shape, &flat, shape_converter, &block,
                          optional_view_converter, &p.groups, plane_converter, &p.codes,
                          plane_converter, &p.scales, plane_converter, &p.offsets, &formula_name,
                          &precision_name, plane_converter, &p.outer_scales, &p.outer_block,
                          &divides, &p.outer_bias) ||
        (formula = parse_choice("formula", formula_name, FORMULAS)) < 0 ||
        (precision = parse_choice("precision", precision_name, PRECISIONS)) < 0)
        return NULL;
    if (block.ndim != (flat ? 1 : shape.ndim))
        return PyErr_Format(PyExc_ValueError, "expected a block's length for each axis");
    p.ndim = shape.ndim, p.shape = shape.dims, p.flat = flat, p.block = block.dims;
    p.formula = (ps_formula)formula, p.precision = (ps_precision)precision;
    p.outer_divides = divides;
    ps_source *source;
    return succeeded(ps_planar_source(&p, &source)) ? decode_and_free(&r, source) : NULL;
}

FUNCTION(decode_ggml) {
    request r;
    int number;
    shape_argument shape;
    const ps_tensor *blocks, *grid;
    if (!PyArg_ParseTuple(args, "O&iO&O&O&", request_converter, &r, &number, shape_converter,
                          &shape, row_major_converter, &blocks, optional_view_converter, &grid))
        return NULL;
    const ps_ggml_type *type = ps_ggml_types;
    while (type->number != number)
        if (++type == ps_ggml_types + PS_N_GGML_TYPES)
            return PyErr_Format(PyExc_ValueError, "ggml has no quantized type %d", number);
    ps_source *source;
    return succeeded(ps_ggml_source(type, shape.ndim, shape.dims, blocks, grid, &source))
               ? decode_and_free(&r, source)
               : NULL;
}

static PyObject *ggml_types(PS_UNUSED PyObject *self, PS_UNUSED PyObject *no_arguments) {
    PyObject *rows = PyTuple_New(PS_N_GGML_TYPES);
    for (int i = 0; rows && i < PS_N_GGML_TYPES; i++) {
        const ps_ggml_type *type = &ps_ggml_types[i];
        PyObject *row =
            Py_BuildValue("sinnO", type->name, type->number, (Py_ssize_t)type->n_values,
                          (Py_ssize_t)type->n_bytes, type->grid_bytes ? Py_True : Py_False);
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
    {"ggml_types", ggml_types, METH_NOARGS,
     "Each type's name, number, values and bytes in a block, and whether it has a grid."},
    {"check_scales", check_scales, METH_VARARGS, "Refuse a scale that is negative or not finite."},
    {"check_zero_points", check_zero_points, METH_VARARGS, "Refuse a zero point that is no code."},
    {0},
};
