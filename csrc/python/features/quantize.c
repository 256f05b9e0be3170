/* Quantizing. */
#include "python/features/quantized.h"
#include "python/support/arguments.h"
#include "python/support/errors.h"
#include "python/types/cast_options.h"
#include "python/types/dtype_object.h"
#include "python/types/tensor_object.h"
#include "quant/encode/quantize.h"
#include "quant/encode/blocks.h"

FUNCTION(quantize_groups) {
    ps_quantizing_request r = {0};
    const ps_tensor *src;
    const char *rule;
    shape_argument group;
    int divide;
    PyObject *global_scale = Py_None;
    if (!PyArg_ParseTuple(args, "O&sO&O&O&O&O&O&p|O", view_converter, &src, &rule, shape_converter,
                          &group, dtype_converter, &r.dtype, view_converter, &r.codes,
                          view_converter, &r.scale, view_converter, &r.zero_point, cast_converter,
                          &r.cast, &divide, &global_scale) ||
        (global_scale != Py_None && !view_converter(global_scale, &r.global_scale)))
        return NULL;
    r.rule = ps_find_scale_rule(rule);
    r.group = group.dims;
    r.divide = divide;
    r.packed = r.codes->dtype != r.dtype;
    if (!r.rule || group.ndim != src->ndim)
        return PyErr_Format(PyExc_ValueError, "bad rule or group");
    bool ok;
    float largest;
    RUN_CORE(ok, src->size, ps_quantize_groups(&r, src, &largest));
    return ok ? PyFloat_FromDouble(largest) : NULL;
}

FUNCTION(quantize_ggml) {
    const ps_tensor *src, *blocks;
    const ps_ggml_type *type;
    bool all_finite = false,
         ok = PyArg_ParseTuple(args, "O&O&O&", view_converter, &src, ggml_type_converter, &type,
                               view_converter, &blocks);
    if (ok) RUN_CORE(ok, src->size, ps_quantize_ggml(blocks, src, type, &all_finite));
    return ok ? PyBool_FromLong(all_finite) : NULL;
}

FUNCTION(quantize_by_table) {
    const ps_tensor *src, *table, *codes, *scale;
    bool ok = PyArg_ParseTuple(args, "O&O&O&O&", view_converter, &src, view_converter, &table,
                               view_converter, &codes, view_converter, &scale);
    if (ok) RUN_CORE(ok, src->size, ps_quantize_by_table(codes, scale, src, table));
    return none_if(ok);
}

PyMethodDef quantize_functions[] = {
    {"quantize_groups", quantize_groups, METH_VARARGS,
     "Fill codes, packed if their dtype is another, and the scales and zero points of the rule.\n"
     "Return the largest magnitude."},
    {"quantize_ggml", quantize_ggml, METH_VARARGS,
     "Fill the blocks of a ggml type, and return whether their scales are finite."},
    {"quantize_by_table", quantize_by_table, METH_VARARGS,
     "Fill codes that index a table, and their scales."},
    {0},
};
