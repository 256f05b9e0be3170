#include "python/types/tensor_object.h"

#include "cast/convert.h"
#include "layout/pack.h"
#include "python/support/arguments.h"
#include "python/support/errors.h"
#include "python/types/dtype_object.h"

enum { TRACE_DOMAIN = 0x7073 }; /* tracemalloc's label for tensor data */
enum { MAX_RELEASE_DEPTH = 16 };

PyTypeObject *tensor_type;

static Tensor *describe(Tensor *t, const ps_dtype *type, int ndim, const ptrdiff_t *shape,
                        ptrdiff_t size) {
    if (!t) return NULL;
    t->view = (ps_tensor){.dtype = type, .ndim = ndim, .size = size, t->dims, t->dims + ndim};
    t->indirect = false;
    t->owner = t->origin = t->weak_references = t->block = NULL;
    for (int axis = 0; axis < ndim; axis++) t->dims[axis] = shape[axis];
    return t;
}

/* A row-major tensor whose data is still to be set. */
static Tensor *new_row_major(const ps_dtype *type, int ndim, const ptrdiff_t *shape) {
    ptrdiff_t size = 1;
    if (ndim && !succeeded(ps_count_elements(shape, ndim, type->itemsize, &size))) return NULL;
    Tensor *t = describe(PyObject_NewVar(Tensor, tensor_type, 2 * ndim), type, ndim, shape, size);
    if (t) ps_row_major_strides(shape, ndim, type->itemsize, t->view.strides);
    return t;
}

static size_t data_bytes(const Tensor *t) {
    return (size_t)t->view.size << t->view.dtype->log2_size;
}

static void own(Tensor *t, void *block) {
    t->view.data = t->block = block;
    PyTraceMalloc_Track(TRACE_DOMAIN, (uintptr_t)block, data_bytes(t));
}

Tensor *new_tensor(const ps_dtype *type, int ndim, const ptrdiff_t *shape) {
    Tensor *t = new_row_major(type, ndim, shape);
    if (!t) return NULL;
    t->view.data = t->small;
    if (data_bytes(t) <= sizeof t->small) return t;
    void *block = ps_alloc_or_fail(data_bytes(t));
    if (!block) {
        Py_DECREF(t);
        raise_status(PS_MEMORY_ERROR);
        return NULL;
    }
    own(t, block);
    return t;
}

Tensor *adopt_block(void *block, const ps_dtype *type, int ndim, const ptrdiff_t *shape) {
    Tensor *t = new_row_major(type, ndim, shape);
    if (t)
        own(t, block);
    else
        ps_free(block);
    return t;
}

Tensor *new_view(const ps_tensor *view, PyObject *owner) {
    const int ndim = view->ndim;
    Tensor *t = describe(PyObject_NewVar(Tensor, tensor_type, 2 * ndim), view->dtype, ndim,
                         view->shape, view->size);
    if (!t) return NULL;
    for (int axis = 0; axis < ndim; axis++) t->view.strides[axis] = view->strides[axis];
    t->view.data = view->size ? view->data : t->small;
    t->view.readonly = view->readonly;
    t->owner = Py_NewRef(owner);
    return t;
}

Tensor *copy_of(const ps_tensor *view) {
    Tensor *t = new_tensor(view->dtype, view->ndim, view->shape);
    bool ok = t;
    if (ok) RUN_CORE(ok, view->size, ps_convert(&t->view, view, PS_PLAIN_CAST, NULL));
    if (!ok) Py_CLEAR(t);
    return t;
}

bool pack_into(void *dst, const ps_tensor *view) {
    Tensor *flat = NULL;
    if (!ps_is_row_major(view) && !(flat = copy_of(view))) return false;
    const uint8_t *src = (const uint8_t *)(flat ? flat->view.data : view->data);
    bool ok;
    RUN_CORE(ok, view->size, ps_pack_parallel(dst, src, (size_t)view->size, view->dtype->bits));
    Py_XDECREF(flat);
    return ok;
}

Tensor *packed_copy_of(const ps_tensor *view) {
    const ptrdiff_t n_bytes = (ptrdiff_t)ps_packed_bytes((size_t)view->size, view->dtype->bits);
    Tensor *bytes = new_tensor(PS_TYPE(UINT8), 1, &n_bytes);
    if (bytes && !pack_into(bytes->view.data, view)) Py_CLEAR(bytes);
    return bytes;
}

Tensor *unpacked_tensor(const void *src, const ps_dtype *type, int ndim, const ptrdiff_t *shape) {
    Tensor *t = new_tensor(type, ndim, shape);
    bool ok = t;
    if (ok)
        RUN_CORE(
            ok, t->view.size,
            ps_unpack_parallel((uint8_t *)t->view.data, src, (size_t)t->view.size, type->bits));
    if (!ok) Py_CLEAR(t);
    return t;
}

int view_converter(PyObject *object, void *view) {
    if (!is_tensor(object) || ((Tensor *)object)->indirect) {
        PyErr_Format(PyExc_TypeError, "expected a dense Tensor, not %s", Py_TYPE(object)->tp_name);
        return 0;
    }
    *(const ps_tensor **)view = &((Tensor *)object)->view;
    return 1;
}

int row_major_converter(PyObject *object, void *view) {
    if (!view_converter(object, view)) return 0;
    if (ps_is_row_major(&((Tensor *)object)->view)) return 1;
    PyErr_SetString(PyExc_ValueError, "expected a row-major Tensor");
    return 0;
}

PyObject *tensor_new(PyTypeObject *class, PyObject *args, PS_UNUSED PyObject *kwargs) {
    if (class == tensor_type)
        return PyErr_Format(PyExc_TypeError,
                            "use pyscalar.as_tensor or from_literal to make a Tensor");
    const ps_dtype *type;
    shape_argument shape;
    int wrapped;
    ptrdiff_t size;
    if (!PyArg_ParseTuple(args, "O&O&p", dtype_converter, &type, shape_converter, &shape,
                          &wrapped) ||
        !succeeded(ps_count_elements(shape.dims, shape.ndim, 1, &size)))
        return NULL;
    Tensor *t = describe((Tensor *)class->tp_alloc(class, 2 * shape.ndim), type, shape.ndim,
                         shape.dims, size);
    if (t) {
        t->indirect = true;
        t->view.wrapped = wrapped;
    }
    return (PyObject *)t;
}

static void release(Tensor *t) {
    Py_XDECREF(t->owner);
    Py_XDECREF(t->origin);
    if (t->block) {
        PyTraceMalloc_Untrack(TRACE_DOMAIN, (uintptr_t)t->block);
        ps_free(t->block);
    }
    PyTypeObject *class = Py_TYPE(t);
    class->tp_free(t);
    Py_DECREF(class);
}

/* A loop that views its own last result makes a chain of owners, and freeing a long one by
 * recursion would overflow the stack. Past some depth, views wait in a list for the outermost call.
 */
void tensor_dealloc(PyObject *self) {
    static _Thread_local int depth;
    static _Thread_local Tensor *waiting;
    Tensor *t = (Tensor *)self;
    if (t->weak_references) PyObject_ClearWeakRefs(self);
    if (!t->owner) {
        release(t);
        return;
    }
    if (depth == MAX_RELEASE_DEPTH) {
        t->next_waiting = waiting;
        waiting = t;
        return;
    }
    depth++;
    release(t);
    while (depth == 1 && (t = waiting)) {
        waiting = t->next_waiting;
        release(t);
    }
    depth--;
}
