#include "python/api/xla.h"

#include "python/support/arguments.h"
#include "python/support/errors.h"
#include "python/types/tensor_object.h"
#include "xla/literal.h"

/* An array becomes (Tensor, minor_to_major), a tuple a list, and anything else its name. */
static PyObject *literal_object(ps_literal *literal) {
    if (literal->kind == PS_LITERAL_ARRAY) {
        Tensor *t = adopt_block(literal->data, literal->dtype, literal->ndim, literal->dims);
        literal->data = NULL;
        return t ? Py_BuildValue("NN", t, tuple_of(literal->dims + literal->ndim, literal->ndim))
                 : NULL;
    }
    if (literal->kind != PS_LITERAL_TUPLE)
        return PyUnicode_FromString(literal->kind == PS_LITERAL_TOKEN ? "token" : "opaque");
    PyObject *list = PyList_New(0);
    for (ps_literal *element = literal->first; list && element; element = element->next) {
        PyObject *object = literal_object(element);
        if (!object || PyList_Append(list, object) < 0) Py_CLEAR(list);
        Py_XDECREF(object);
    }
    return list;
}

FUNCTION(parse_text) {
    const char *text;
    Py_ssize_t length;
    ps_literal *literal = NULL;
    bool ok = PyArg_ParseTuple(args, "s#", &text, &length);
    if (ok) RUN_CORE(ok, length, ps_parse_literal(text, (size_t)length, &literal));
    PyObject *result = ok ? literal_object(literal) : NULL;
    ps_free_literal(literal);
    return result;
}

FUNCTION(print_values) {
    const ps_tensor *view;
    char *text;
    size_t length;
    bool ok = PyArg_ParseTuple(args, "O&", row_major_converter, &view);
    if (ok) RUN_CORE(ok, view->size, ps_print_values(view, &text, &length));
    if (!ok) return NULL;
    PyObject *result = PyUnicode_FromStringAndSize(text, (Py_ssize_t)length);
    ps_free(text);
    return result;
}

static bool holds_integers(const ps_tensor *view) {
    return !ps_is_float(view->dtype->part) ||
           PyErr_Format(PyExc_TypeError, "varints hold integers");
}

FUNCTION(decode_varints) {
    const ps_tensor *dst;
    const char *bytes;
    Py_ssize_t length;
    bool ok = PyArg_ParseTuple(args, "O&y#", row_major_converter, &dst, &bytes, &length) &&
              holds_integers(dst);
    if (ok) RUN_CORE(ok, length, ps_decode_varints(dst, (const uint8_t *)bytes, (size_t)length));
    return ok ? Py_NewRef(Py_None) : NULL;
}

FUNCTION(encode_varints) {
    const ps_tensor *view;
    if (!PyArg_ParseTuple(args, "O&", view_converter, &view) || !holds_integers(view)) return NULL;
    Tensor *own = copy_of(view); /* no other thread can change this between the two passes */
    if (!own) return NULL;
    PyObject *bytes =
        PyBytes_FromStringAndSize(NULL, (Py_ssize_t)ps_encode_varints(NULL, &own->view));
    if (bytes) ps_encode_varints((uint8_t *)PyBytes_AS_STRING(bytes), &own->view);
    Py_DECREF(own);
    return bytes;
}

PyMethodDef xla_functions[] = {
    {"parse_text", parse_text, METH_VARARGS, "Literal text as a tree of Tensors."},
    {"print_values", print_values, METH_VARARGS, "A row-major Tensor's values in XLA's braces."},
    {"decode_varints", decode_varints, METH_VARARGS, "Fill a Tensor from a packed field."},
    {"encode_varints", encode_varints, METH_VARARGS, "A Tensor as a packed field."},
    {0},
};
