#include "python/api/xla.h"

#include "python/support/arguments.h"
#include "python/support/errors.h"
#include "python/types/tensor_object.h"
#include "runtime/pool.h"
#include "xla/literal.h"
#include "xla/wire.h"

/* A literal as a tree; see _files/xla/tree.py. */
static PyObject *literal_object(ps_literal *literal) {
    if (literal->kind == PS_LITERAL_ARRAY) {
        Tensor *t = adopt_block(literal->data, literal->dtype, literal->ndim, literal->dims);
        literal->data = NULL;
        return t ? Py_BuildValue("NNO", t, tuple_of(literal->dims + literal->ndim, literal->ndim),
                                 Py_None)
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

static int bytes_converter(PyObject *object, void *view) {
    if (!row_major_converter(object, view)) return 0;
    if ((*(const ps_tensor **)view)->dtype == PS_TYPE(UINT8)) return 1;
    PyErr_SetString(PyExc_TypeError, "expected a Tensor of bytes");
    return 0;
}

/* Of a field that is not length-delimited only the last record is kept, as there may be millions.
 */
static bool add_record(PyObject *records, const ps_record *record, PyObject *owner) {
    ptrdiff_t length = (ptrdiff_t)record->length, stride = 1;
    const ps_tensor view = {(char *)record->payload, PS_TYPE(UINT8), 1,      .readonly = true,
                            .size = length,          &length,        &stride};
    PyObject *payload = (PyObject *)new_view(&view, owner);
    PyObject *tag = payload ? PyLong_FromUnsignedLong(record->tag) : NULL;
    PyObject *list = tag && (record->tag & 7) == PS_DELIMITED ? PyDict_GetItem(records, tag) : NULL;
    bool ok = tag;
    if (list) {
        ok = PyList_Append(list, payload) == 0;
    } else if (ok) {
        ok = (list = Py_BuildValue("[O]", payload)) && PyDict_SetItem(records, tag, list) == 0;
        Py_XDECREF(list);
    }
    Py_XDECREF(tag);
    Py_XDECREF(payload);
    return ok;
}

FUNCTION(split_message) {
    const ps_tensor *message;
    if (!PyArg_ParseTuple(args, "O&", bytes_converter, &message)) return NULL;
    const uint8_t *at = (const uint8_t *)message->data, *end = at + message->size;
    PyObject *records = PyDict_New();
    for (size_t n = 0; records && at < end; n++) {
        ps_record record;
        if (!succeeded(ps_next_record(&at, end, &record)) ||
            !add_record(records, &record, PyTuple_GET_ITEM(args, 0)) ||
            !succeeded(ps_poll_at(n, 1)))
            Py_CLEAR(records);
    }
    return records;
}

static bool holds_integers(const ps_tensor *view) {
    return !ps_is_float(view->dtype->part) ||
           PyErr_Format(PyExc_TypeError, "varints hold integers");
}

FUNCTION(decode_varints) {
    const ps_tensor *dst, *src;
    bool ok = PyArg_ParseTuple(args, "O&O&", row_major_converter, &dst, bytes_converter, &src) &&
              holds_integers(dst);
    if (ok)
        RUN_CORE(ok, src->size, ps_decode_varints(dst, (uint8_t *)src->data, (size_t)src->size));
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
    {"split_message", split_message, METH_VARARGS, "Views of a proto's records, by tag."},
    {"decode_varints", decode_varints, METH_VARARGS, "Fill a Tensor from a packed field."},
    {"encode_varints", encode_varints, METH_VARARGS, "A Tensor as a packed field."},
    {0},
};
