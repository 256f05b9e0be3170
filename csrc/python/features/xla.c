/* XLA's text and protos. */
#include "python/support/python_api.h"

#include "python/support/arguments.h"
#include "python/support/errors.h"
#include "python/types/tensor_object.h"
#include "runtime/pool.h"
#include "xla/text.h"
#include "xla/wire.h"

/* ---- Reading text ---- */

/* A read-only array of a literal's shape over `owner`'s data, which is one element for a splat. */
static Tensor *view_as(const ps_literal *array, Tensor *owner) {
    ptrdiff_t strides[PS_MAX_RANK] = {0};
    ps_tensor view = {owner->view.data,
                      array->dtype,
                      array->ndim,
                      .readonly = true,
                      .shape = (ptrdiff_t *)array->dims,
                      strides};
    if (!succeeded(ps_count_elements(view.shape, view.ndim, 1, &view.size))) return NULL;
    if (!array->splat) ps_row_major_strides(view.shape, view.ndim, view.dtype->itemsize, strides);
    return new_view(&view, (PyObject *)owner);
}

/* Takes over an array's data. */
static Tensor *tensor_of(ps_literal *array) {
    Tensor *t = adopt_block(array->data, array->dtype, array->splat ? 0 : array->ndim, array->dims);
    array->data = NULL;
    if (!t || !array->splat) return t;
    Tensor *repeated = view_as(array, t);
    Py_DECREF(t);
    return repeated;
}

static PyObject *array_tree(const ps_literal *array, Tensor *t) {
    if (!t) return NULL;
    return Py_BuildValue("NNO", t, tuple_of(array->dims + array->ndim, array->ndim), Py_None);
}

static bool append_new(PyObject *list, PyObject *item) {
    const bool ok = item && PyList_Append(list, item) == 0;
    Py_XDECREF(item);
    return ok;
}

/* A literal as _files/xla/tree.py describes it. */
static PyObject *tree_of(ps_literal *literal) {
    if (literal->kind == PS_LITERAL_ARRAY) return array_tree(literal, tensor_of(literal));
    if (literal->kind != PS_LITERAL_TUPLE)
        return PyUnicode_FromString(literal->kind == PS_LITERAL_TOKEN ? "token" : "opaque");
    PyObject *list = PyList_New(0);
    for (ps_literal *element = literal->first; list && element; element = element->next)
        if (!append_new(list, tree_of(element))) Py_CLEAR(list);
    return list;
}

/* `earlier` has the (function, name, tree) of each constant before this one. */
static PyObject *value_of(ps_constant *constant, PyObject *earlier) {
    if (!constant->value) return Py_NewRef(Py_None);
    if (constant->lender < 0) return tree_of(constant->value);
    PyObject *tree = PyTuple_GET_ITEM(PyList_GET_ITEM(earlier, constant->lender), 2);
    Tensor *lender = (Tensor *)PyTuple_GET_ITEM(tree, 0);
    return array_tree(constant->value, view_as(constant->value, lender));
}

static PyObject *bytes_of(ps_span span) {
    return PyBytes_FromStringAndSize(span.at, (Py_ssize_t)span.length);
}

static PyObject *list_of(ps_constant *first) {
    PyObject *list = PyList_New(0), *function = NULL;
    const char *function_at = NULL;
    for (ps_constant *c = first; list && c; c = c->next) {
        if (!function || c->function.at != function_at) Py_XSETREF(function, bytes_of(c->function));
        function_at = c->function.at;
        PyObject *value = function ? value_of(c, list) : NULL;
        PyObject *entry = value ? Py_BuildValue("ONN", function, bytes_of(c->name), value) : NULL;
        if (!append_new(list, entry) || PyErr_CheckSignals() < 0) Py_CLEAR(list);
    }
    Py_XDECREF(function);
    return list;
}

FUNCTION(module_language) {
    Py_buffer text;
    if (!PyArg_ParseTuple(args, "s*", &text)) return NULL;
    const ps_text_kind kind = ps_kind_of_text(text.buf, (size_t)text.len);
    PyBuffer_Release(&text);
    return Py_BuildValue("z", kind == PS_HLO_MODULE    ? "hlo"
                              : kind == PS_MLIR_MODULE ? "mlir"
                                                       : NULL);
}

FUNCTION(parse_text) {
    Py_buffer text;
    if (!PyArg_ParseTuple(args, "s*", &text)) return NULL;
    ps_literal *literal;
    bool ok;
    RUN_CORE(ok, text.len, ps_parse_literal(text.buf, (size_t)text.len, &literal));
    PyBuffer_Release(&text);
    PyObject *result = ok ? tree_of(literal) : NULL;
    ps_free_literal(literal);
    return result;
}

FUNCTION(parse_module) {
    Py_buffer text;
    if (!PyArg_ParseTuple(args, "s*", &text)) return NULL;
    ps_constant *first;
    bool ok;
    RUN_CORE(ok, text.len, ps_parse_module(text.buf, (size_t)text.len, &first));
    PyObject *result = ok ? list_of(first) : NULL;
    PyBuffer_Release(&text);
    ps_free_constants(first);
    return result;
}

/* ---- Writing text ---- */

enum { PIECE_BYTES = 1 << 16 };

/* A splat may have more elements than memory holds, and should fail before it fills that. */
static bool text_may_fit(const ps_tensor *view) {
    const size_t n_bytes = ps_shortest_text_bytes(view);
    if (n_bytes < 1 << 30) return true;
    void *trial = PyMem_RawMalloc(n_bytes);
    const bool fits = trial || PyErr_NoMemory();
    PyMem_RawFree(trial);
    return fits;
}

/* A string that nothing else refers to grows in place, so the text is never in memory twice. */
static void append_values(PyObject **text, const ps_tensor *view) {
    char *piece = ps_alloc_or_fail(PIECE_BYTES);
    bool ok = succeeded(piece ? PS_OK : PS_MEMORY_ERROR) && text_may_fit(view);
    for (ps_printer printer = {.t = view}; ok && !printer.done;) {
        size_t length;
        RUN_CORE(ok, view->size, (length = ps_print_values(&printer, piece, PIECE_BYTES), PS_OK));
        PyUnicode_AppendAndDel(text, PyUnicode_FromStringAndSize(piece, (Py_ssize_t)length));
        ok = *text && PyErr_CheckSignals() == 0;
    }
    ps_free(piece);
    if (!ok) Py_CLEAR(*text);
}

FUNCTION(print_text) {
    PyObject *parts;
    if (!PyArg_ParseTuple(args, "O!", &PyTuple_Type, &parts)) return NULL;
    PyObject *text = PyUnicode_New(0, 0);
    for (Py_ssize_t i = 0; text && i < PyTuple_GET_SIZE(parts); i++) {
        PyObject *part = PyTuple_GET_ITEM(parts, i);
        const ps_tensor *view;
        if (PyUnicode_Check(part))
            PyUnicode_Append(&text, part);
        else if (view_converter(part, &view))
            append_values(&text, view);
        else
            Py_CLEAR(text);
    }
    return text;
}

/* ---- Protos ---- */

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
    {"module_language", module_language, METH_VARARGS, "'hlo' or 'mlir' if text is a module."},
    {"parse_module", parse_module, METH_VARARGS, "The function, name and tree of each constant."},
    {"print_text", print_text, METH_VARARGS, "Join strings and Tensors' values in XLA's braces."},
    {"split_message", split_message, METH_VARARGS, "Views of a proto's records, by tag."},
    {"decode_varints", decode_varints, METH_VARARGS, "Fill a Tensor from a packed field."},
    {"encode_varints", encode_varints, METH_VARARGS, "A Tensor as a packed field."},
    {0},
};
