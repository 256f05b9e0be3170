#include "python/interop/dlpack_export.h"

#include "python/interop/exports.h"
#include "python/support/arguments.h"

typedef struct {
    union {
        dl_legacy legacy;
        dl_versioned versioned;
    };
    PyObject *owner;
    int64_t dims[];
} export;

/* The consumer may call this on any thread, even after Python has shut down. */
static void release(export *e) {
    if (Py_IsInitialized()) {
        PyGILState_STATE state = PyGILState_Ensure();
        Py_DECREF(e->owner);
        PyGILState_Release(state);
    }
    PyMem_RawFree(e);
}

static void release_legacy(dl_legacy *managed) { release(managed->context); }
static void release_versioned(dl_versioned *managed) { release(managed->context); }

/* A consumer renames the capsule that it takes. */
static void release_if_unused(PyObject *capsule) {
    const char *name = PyCapsule_GetName(capsule);
    if (name && (strcmp(name, DL_LEGACY_NAME) == 0 || strcmp(name, DL_VERSIONED_NAME) == 0))
        release(PyCapsule_GetPointer(capsule, name));
}

static export *new_export(const ps_tensor *view, PyObject *owner, bool versioned, uint64_t flags) {
    const int ndim = view->ndim;
    export *e = PyMem_RawMalloc(sizeof *e + 2 * (size_t)ndim * sizeof(int64_t));
    if (!e) return (export *)PyErr_NoMemory();
    e->owner = Py_NewRef(owner);
    for (int axis = 0; axis < ndim; axis++) {
        ptrdiff_t stride = view->strides[axis] / view->dtype->itemsize;
        e->dims[axis] = view->shape[axis];
        e->dims[ndim + axis] = view->shape[axis] > 1 && view->size ? stride : PS_MAX(stride, 1);
    }
    const dl_tensor tensor = {view->data,
                              DL_CPU,
                              0,
                              ndim,
                              (uint8_t)view->dtype->dlpack_code,
                              (uint8_t)view->dtype->bits,
                              1,
                              e->dims,
                              e->dims + ndim,
                              0};
    if (versioned)
        e->versioned = (dl_versioned){DL_MAJOR, DL_MINOR, e, release_versioned, flags, tensor};
    else
        e->legacy = (dl_legacy){tensor, e, release_legacy};
    return e;
}

PyObject *hand_over(Tensor *fresh, const dl_exchange *library) {
    export *e = new_export(&fresh->view, (PyObject *)fresh, true, 0);
    void *array;
    return e && library->import_owned(&e->versioned, &array) == 0 ? array : NULL;
}

static PyObject *new_capsule(const ps_tensor *view, PyObject *owner, bool versioned,
                             uint64_t flags) {
    export *e = new_export(view, owner, versioned, flags);
    if (!e) return NULL;
    PyObject *capsule =
        PyCapsule_New(e, versioned ? DL_VERSIONED_NAME : DL_LEGACY_NAME, release_if_unused);
    if (!capsule) release(e);
    return capsule;
}

static PyObject *export_copy(const ps_tensor *view, bool versioned) {
    Tensor *copy = view->dtype->bits < 8 ? packed_copy_of(view) : copy_of(view);
    if (!copy) return NULL;
    ptrdiff_t strides[PS_MAX_RANK];
    const ps_tensor copied = ps_row_major_like(view, view->dtype, copy->view.data, strides);
    PyObject *capsule = new_capsule(&copied, (PyObject *)copy, versioned, DL_IS_COPIED);
    Py_DECREF(copy);
    return capsule;
}

static bool is_cpu(PyObject *device) {
    int type, id;
    if (!PyArg_ParseTuple(device, "ii;dl_device must be a device type and a number", &type, &id))
        return false;
    return (type == DL_CPU && id == 0) ||
           PyErr_Format(PyExc_BufferError, "cannot export to DLPack device %R", device);
}

FASTCALL(tensor_dlpack) {
    static const signature s = {"__dlpack__", 0, 0, {"stream", "max_version", "dl_device", "copy"}};
    PyObject *values[4] = {NULL};
    const ps_tensor *view = &((Tensor *)self)->view;
    int major = 0, minor, copy = -1;
    if (!parse_arguments(&s, args, nargs, kwnames, values)) return NULL;
    if (((Tensor *)self)->indirect) {
        refuse_export(self);
        return NULL;
    }
    for (int i = 1; i <= 2; i++)
        if (is_given(values[i]) && !PyTuple_Check(values[i]))
            return PyErr_Format(PyExc_TypeError, "%s must be a tuple of two integers", s.names[i]);
    if ((is_given(values[1]) &&
         !PyArg_ParseTuple(values[1], "ii;max_version must be two integers", &major, &minor)) ||
        (is_given(values[2]) && !is_cpu(values[2])) ||
        (is_given(values[3]) && (copy = PyObject_IsTrue(values[3])) < 0))
        return NULL;
    if (is_given(values[0]))
        return PyErr_Format(PyExc_ValueError, "stream must be None on the CPU");
    if (view->dtype->dlpack_code < 0)
        return PyErr_Format(PyExc_BufferError, "DLPack has no code for %s", view->dtype->name);

    /* Consumers abort on negative strides, and ignore the read-only and padded flags. */
    bool reversed = false, fractional = false;
    for (int axis = 0; view->size && axis < view->ndim; axis++) {
        reversed |= view->shape[axis] > 1 && view->strides[axis] < 0;
        fractional |= view->shape[axis] > 1 && view->strides[axis] % view->dtype->itemsize;
    }
    const uint64_t flags =
        (view->readonly ? DL_READ_ONLY : 0) | (view->dtype->bits < 8 ? DL_SUBBYTE_PADDED : 0);
    const bool risky = flags || reversed, versioned = major >= DL_MAJOR;
    if (copy == 1 || (copy && (risky || fractional))) return export_copy(view, versioned);
    if (fractional)
        return PyErr_Format(PyExc_BufferError,
                            "DLPack cannot share strides that are not whole elements");
    if (risky && !versioned)
        return PyErr_Format(
            PyExc_BufferError,
            "a legacy DLPack capsule cannot share %s data; pass max_version or allow a copy",
            view->readonly ? "read-only"
            : reversed     ? "reversed"
                           : "unpacked sub-byte");
    return new_capsule(view, self, versioned, flags);
}
