/* result_type. */
#include "python/api/setup.h"

#include "number/promote.h"
#include "python/support/arguments.h"
#include "python/support/callbacks.h"
#include "python/support/errors.h"
#include "python/types/dtype_object.h"
#include "python/types/numpy_types.h"
#include "python/types/tensor_object.h"

static bool add_tensor(ps_operands *operands, const ps_dtype *type, int ndim, bool wrapped) {
    if (type) ps_add_operand(operands, type, wrapped ? PS_NUMBER : ndim ? PS_ARRAY : PS_ZERO_DIM);
    return type;
}

static PS_NOINLINE bool add_other(ps_operands *operands, PyObject *object, ps_rules rules) {
    PyObject *facts = call_back(CALLBACK_promotion_facts, "(Oi)", object, rules == PS_RULES_JAX);
    const ps_dtype *type;
    int ndim, wrapped;
    bool ok = facts && PyArg_ParseTuple(facts, "O&ip", dtype_converter, &type, &ndim, &wrapped) &&
              add_tensor(operands, type, ndim, wrapped);
    Py_XDECREF(facts);
    return ok;
}

static bool add(ps_operands *operands, PyObject *object, ps_rules rules) {
    if (PyArray_CheckExact(object)) {
        PyArrayObject *array = (PyArrayObject *)object;
        return add_tensor(operands, dtype_from_descr(PyArray_DESCR(array)), PyArray_NDIM(array),
                          false);
    }
    if (Py_IS_TYPE(object, tensor_type)) {
        const ps_tensor *view = &((Tensor *)object)->view;
        return add_tensor(operands, view->dtype, view->ndim, view->wrapped);
    }
    const ps_dtype *type = PyFloat_CheckExact(object)     ? PS_TYPE(FLOAT64)
                           : PyBool_Check(object)         ? PS_TYPE(BOOL)
                           : PyLong_Check(object)         ? PS_TYPE(INT64)
                           : PyComplex_CheckExact(object) ? PS_TYPE(COMPLEX128)
                                                          : NULL;
    if (type) return add_tensor(operands, type, 0, true);
    /* To JAX, the classes int, float and complex are as weak as their instances. */
    bool weak = rules == PS_RULES_JAX &&
                (object == (PyObject *)&PyLong_Type || object == (PyObject *)&PyFloat_Type ||
                 object == (PyObject *)&PyComplex_Type);
    if ((type = try_dtype(object))) return add_tensor(operands, type, 1, weak);
    return !PyErr_Occurred() && add_other(operands, object, rules);
}

static const char *const rule_names[] = {"numpy", "torch", "jax", NULL}; /* as ps_rules' bits */
static PyObject *interned_keyword, *interned_names[3];

bool init_promotion(void) {
    for (int i = 0; rule_names[i]; i++)
        if (!(interned_names[i] = PyUnicode_InternFromString(rule_names[i]))) return false;
    return (interned_keyword = PyUnicode_InternFromString("rules"));
}

/* The index of the rules, or -1. Words written out in a call are interned, and comparing their
 * letters would be a good part of its time. */
static int parse_rules(PyObject *const *values, PyObject *kwnames) {
    static const signature s = {"result_type", 0, 0, {"rules"}};
    if (kwnames && PyTuple_GET_SIZE(kwnames) == 1 &&
        PyTuple_GET_ITEM(kwnames, 0) == interned_keyword)
        for (int i = 0; rule_names[i]; i++)
            if (values[0] == interned_names[i]) return i;
    PyObject *name = NULL;
    if (!parse_arguments(&s, values, 0, kwnames, &name)) return -1;
    return name ? parse_choice("rules", name, rule_names) : 1;
}

static FASTCALL(result_type) {
    const int choice = parse_rules(args + nargs, kwnames);
    if (choice < 0) return NULL;
    if (!nargs) return PyErr_Format(PyExc_TypeError, "result_type() needs at least one operand");
    const ps_rules rules = (ps_rules)(1 << choice);
    ps_operands operands = {{0}};
    for (Py_ssize_t i = 0; i < nargs; i++)
        if (!add(&operands, args[i], rules)) return NULL;
    const ps_dtype *type;
    return succeeded(ps_promote(&operands, rules, &type)) ? Py_NewRef(dtype_object(type)) : NULL;
}

PyMethodDef promotion_functions[] = {
    FASTCALL_ENTRY(
        "result_type", result_type,
        "result_type(*operands, rules='torch')\n--\n\n"
        "The dtype that a library would give to the result of arithmetic on the operands.\n\n"
        "operands: tensor-likes, dtypes and numbers. A wrapped Tensor counts as a Python number,\n"
        "    and any other 0-d one does not.\n"
        "rules: 'torch', 'numpy' or 'jax'. That library need not be installed.\n\n"
        "Raises TypeError where that library refuses the mixture."),
    {0},
};
