/* Mapped files, and the long part of a GGUF header. */
#include "python/support/python_api.h"

#include "files/gguf.h"
#include "python/support/errors.h"
#include "python/types/dtype_object.h"
#include "python/types/tensor_object.h"

/* Below this, giving pages back costs more than holding them. */
enum { RELEASE_FROM_BYTES = 64 << 10 };

static const char SPAN[] = "pyscalar.mapped_span";

/* A whole mapped file, or part of one. */
typedef struct {
    char *start;
    size_t n_bytes;
    bool is_whole;
    PyObject *held; /* a whole file's companion, or the capsule of a part's file */
} span;

static void end_span(span s) {
    if (s.is_whole)
        ps_unmap_file(s.start, s.n_bytes);
    else if (s.n_bytes >= RELEASE_FROM_BYTES)
        ps_release_pages(s.start, s.n_bytes);
    Py_DECREF(s.held);
}

static void destroy_span(PyObject *capsule) {
    span *s = PyCapsule_GetPointer(capsule, SPAN);
    end_span(*s);
    PyMem_Free(s);
}

/* A capsule that ends the span when it goes. The span is ended on failure too. */
static PyObject *own_span(span s) {
    span *held = PyMem_Malloc(sizeof s);
    PyObject *capsule = held ? PyCapsule_New(held, SPAN, destroy_span) : PyErr_NoMemory();
    if (!capsule) {
        end_span(s);
        PyMem_Free(held);
        return NULL;
    }
    *held = s;
    return capsule;
}

FUNCTION(map_file) {
    int descriptor;
    Py_ssize_t n_bytes;
    PyObject *companion = Py_None;
    if (!PyArg_ParseTuple(args, "in|O", &descriptor, &n_bytes, &companion)) return NULL;
    char *start = ps_map_file(descriptor, (size_t)n_bytes);
    if (!start) return PyErr_SetFromErrno(PyExc_OSError);
    return own_span((span){start, (size_t)n_bytes, true, Py_NewRef(companion)});
}

FUNCTION(mapped_bytes) {
    PyObject *file;
    Py_ssize_t offset, n_bytes;
    if (!PyArg_ParseTuple(args, "Onn", &file, &offset, &n_bytes)) return NULL;
    const span *whole = PyCapsule_GetPointer(file, SPAN);
    if (!whole) return NULL;
    if (offset < 0 || n_bytes < 0 || (size_t)offset + (size_t)n_bytes > whole->n_bytes)
        return PyErr_Format(PyExc_ValueError, "the bytes lie outside the file");
    char *start = whole->start + offset;
    PyObject *owner = own_span((span){start, (size_t)n_bytes, false, Py_NewRef(file)});
    if (!owner) return NULL;
    ptrdiff_t shape = n_bytes, stride = 1;
    const ps_tensor view = {.data = start,
                            .dtype = PS_TYPE(UINT8),
                            .ndim = 1,
                            .readonly = true,
                            .size = n_bytes,
                            .shape = &shape,
                            .strides = &stride};
    Tensor *t = new_view(&view, owner);
    Py_DECREF(owner);
    return (PyObject *)t;
}

FUNCTION(gguf_skip_value) {
    Py_buffer header;
    unsigned int type;
    Py_ssize_t start;
    if (!PyArg_ParseTuple(args, "y*In", &header, &type, &start)) return NULL;
    size_t offset = (size_t)start;
    const bool ok = succeeded(ps_gguf_skip_value(header.buf, (size_t)header.len, type, &offset));
    PyBuffer_Release(&header);
    return ok ? PyLong_FromSize_t(offset) : NULL;
}

PyMethodDef checkpoints_functions[] = {
    {"map_file", map_file, METH_VARARGS,
     "A handle to an open file's bytes, mapped read-only. It holds a companion until it ends."},
    {"mapped_bytes", mapped_bytes, METH_VARARGS,
     "Part of a mapped file, whose pages are released when its last view goes."},
    {"gguf_skip_value", gguf_skip_value, METH_VARARGS,
     "The offset after a value of a GGUF header, or one past the header if it is cut short."},
    {0},
};
