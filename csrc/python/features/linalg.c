/* The products of matrices. pyscalar._linalg has broadcast the operands and chosen the unit. */
#include "python/support/python_api.h"

#include "linalg/product.h"
#include "python/support/arguments.h"
#include "python/support/errors.h"
#include "python/types/cast_options.h"
#include "python/types/tensor_object.h"

static int optional_view_converter(PyObject *object, void *view) {
    return object == Py_None || view_converter(object, view);
}

/* Whether `t` is a batch of real matrices of this shape, as many as the result has. */
static bool has_matrices(const ps_tensor *t, const ps_tensor *result, ptrdiff_t rows,
                         ptrdiff_t columns) {
    if (!t) return true;
    ptrdiff_t shape[PS_MAX_RANK];
    memcpy(shape, result->shape, (size_t)result->ndim * sizeof *shape);
    shape[result->ndim - 2] = rows;
    shape[result->ndim - 1] = columns;
    if (ps_is_complex(t->dtype))
        return PyErr_Format(PyExc_TypeError, "a product takes real dtypes, not %s", t->dtype->name);
    return has_shape(t, shape, result->ndim);
}

/* With `block`, each operand has scales. */
static bool check_product(const ps_product *p, const ps_unit_operand *operands, int block) {
    const ps_tensor *r = p->result;
    if (r->ndim < 2 || p->a->ndim != r->ndim)
        return PyErr_Format(PyExc_ValueError, "expected matrices of one rank");
    const ptrdiff_t m = r->shape[r->ndim - 2], n = r->shape[r->ndim - 1];
    const ptrdiff_t k = p->a->shape[r->ndim - 1];
    if (block && !(has_matrices(operands[0].scales, r, m, (k + block - 1) / block) &&
                   has_matrices(operands[1].scales, r, (k + block - 1) / block, n)))
        return false;
    return has_matrices(r, r, m, n) && has_matrices(p->a, r, m, k) && has_matrices(p->b, r, k, n) &&
           has_matrices(p->c, r, m, n);
}

FUNCTION(exact_product) {
    ps_product p = {0};
    ps_cast cast;
    if (!PyArg_ParseTuple(args, "O&O&O&O&O&", view_converter, &p.result, view_converter, &p.a,
                          view_converter, &p.b, optional_view_converter, &p.c, cast_converter,
                          &cast) ||
        !check_product(&p, NULL, 0))
        return NULL;
    bool ok;
    RUN_CORE(ok, PS_MAX(p.a->size, PS_MAX(p.b->size, p.result->size)),
             ps_exact_product(&p, cast.rounding));
    return none_if(ok);
}

static bool read_field(PyObject *record, const char *name, int *value) {
    PyObject *field = PyObject_GetAttrString(record, name);
    const bool ok = field && PyArg_Parse(field, "i", value);
    Py_XDECREF(field);
    return ok;
}

/* From an Instruction of _linalg/unit_table.py. */
static bool read_unit(PyObject *instruction, const ps_dtype *accumulator, ps_unit *u) {
    int summation;
    *u = (ps_unit){.mantissa_bits = accumulator->mantissa_bits,
                   .min_exponent = ps_min_exponent(accumulator),
                   .max_exponent = ps_max_exponent(accumulator),
                   .to_nearest = accumulator->bits == 16};
    if (!read_field(instruction, "summation", &summation) ||
        !read_field(instruction, "group", &u->group) || !read_field(instruction, "run", &u->run) ||
        !read_field(instruction, "term_bits", &u->term_bits) ||
        !read_field(instruction, "result_bits", &u->result_bits))
        return false;
    u->summation = (ps_summation)summation;
    u->result_bits = PS_MIN(u->result_bits, u->mantissa_bits);
    return read_field(instruction, u->to_nearest ? "float16_floor" : "float32_floor",
                      &u->floor_exponent);
}

static PyObject *unit_product(PS_UNUSED PyObject *self, PyObject *args, PyObject *kwargs) {
    static char *names[] = {
        "",        "",         "",         "",      "instruction", "min_exponents",
        "promote", "a_scales", "b_scales", "block", NULL};
    ps_product p = {0};
    PyObject *instruction;
    ps_unit unit;
    ps_unit_operand operands[2] = {{0}};
    Py_ssize_t promote;
    int block = 0;
    if (!PyArg_ParseTupleAndKeywords(
            args, kwargs, "O&O&O&O&O(ii)n|O&O&i", names, view_converter, &p.result, view_converter,
            &p.a, view_converter, &p.b, optional_view_converter, &p.c, &instruction,
            &operands[0].min_exponent, &operands[1].min_exponent, &promote, optional_view_converter,
            &operands[0].scales, optional_view_converter, &operands[1].scales, &block) ||
        !check_product(&p, operands, block) || !read_unit(instruction, p.result->dtype, &unit))
        return NULL;
    operands[0].block = operands[1].block = block;
    bool ok;
    RUN_CORE(ok, PS_MAX(p.a->size, PS_MAX(p.b->size, p.result->size)),
             ps_unit_product(&p, &unit, operands, (size_t)promote));
    return none_if(ok);
}

PyMethodDef linalg_functions[] = {
    {"exact_product", exact_product, METH_VARARGS, "Write a @ b + c, rounded once."},
    {"unit_product", (PyCFunction)(void (*)(void))unit_product, METH_VARARGS | METH_KEYWORDS,
     "Write a @ b + c, as an instruction of a matrix unit adds it."},
    {0},
};
