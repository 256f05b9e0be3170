/* From DLPack's capsules. */
#include "python/interop/dlpack_abi.h"
#include "python/interop/operand.h"
#include "python/support/errors.h"
#include "python/types/tensor_object.h"

#define HELD_NAME "pyscalar.dltensor"

/* Whether an axis before the last is the fastest one, so that the lanes may belong to either. */
static bool is_transposed(const ps_tensor *view) {
    bool found = false;
    for (int axis = 0; axis < view->ndim - 1; axis++)
        found |= view->shape[axis] > 1 && view->strides[axis] == 1;
    return found && view->size && view->strides[view->ndim - 1] != 1;
}

/* Each byte holds `lanes` elements of the last axis. */
static Tensor *unpack_lanes(const ps_tensor *view, int lanes) {
    if (is_transposed(view))
        return (Tensor *)PyErr_Format(
            PyExc_ValueError,
            "DLPack does not say along which axis transposed %s elements share a byte",
            view->dtype->name);
    ps_tensor raw = *view;
    raw.dtype = PS_TYPE(UINT8);
    Tensor *copy = NULL;
    if (!ps_is_row_major(&raw) && !(copy = copy_of(&raw))) return NULL;
    ptrdiff_t shape[PS_MAX_RANK] = {1};
    memcpy(shape, view->shape, (size_t)view->ndim * sizeof *shape);
    shape[PS_MAX(view->ndim, 1) - 1] *= lanes;
    Tensor *t = unpacked_tensor(copy ? copy->view.data : view->data, view->dtype,
                                PS_MAX(view->ndim, 1), shape);
    Py_XDECREF(copy);
    return t;
}

/* The elements are packed end to end, and the strides count them. */
static Tensor *unpack_stream(const ps_tensor *view) {
    ptrdiff_t span = view->size != 0;
    for (int axis = 0; view->size && axis < view->ndim; axis++) {
        if (view->shape[axis] > 1 && view->strides[axis] < 0)
            return (Tensor *)PyErr_Format(PyExc_ValueError,
                                          "packed DLPack data has a negative stride");
        span += view->strides[axis] * (view->shape[axis] - 1);
    }
    Tensor *flat = unpacked_tensor(view->data, view->dtype, 1, &span);
    if (!flat) return NULL;
    ps_tensor unpacked = *view;
    unpacked.data = flat->view.data;
    Tensor *t = new_view(&unpacked, (PyObject *)flat);
    Py_DECREF(flat);
    return t;
}

/* A deleter may run Python code, which must not meet a pending exception. */
static void release_held(PyObject *capsule) {
    PyObject *type, *value, *traceback;
    PyErr_Fetch(&type, &value, &traceback);
    dl_legacy *legacy = PyCapsule_GetPointer(capsule, HELD_NAME);
    dl_versioned *versioned = PyCapsule_GetContext(capsule);
    if (versioned && versioned->deleter) versioned->deleter(versioned);
    if (!versioned && legacy->deleter) legacy->deleter(legacy);
    PyErr_Restore(type, value, traceback);
}

/* An object that calls the deleter of a dl_versioned or dl_legacy when it is freed. */
static PyObject *hold_dlpack(void *managed, bool versioned) {
    PyObject *holder = PyCapsule_New(managed, HELD_NAME, release_held);
    if (holder && versioned) PyCapsule_SetContext(holder, managed);
    return holder;
}

static PyObject *from_dlpack(PS_UNUSED PyObject *self, PyObject *capsule) {
    const bool versioned = PyCapsule_IsValid(capsule, DL_VERSIONED_NAME);
    if (!versioned && !PyCapsule_IsValid(capsule, DL_LEGACY_NAME)) {
        if (PyCapsule_IsValid(capsule, "used_" DL_LEGACY_NAME) ||
            PyCapsule_IsValid(capsule, "used_" DL_VERSIONED_NAME))
            return PyErr_Format(PyExc_ValueError, "this DLPack capsule has already been used");
        return PyErr_Format(PyExc_TypeError, "expected a DLPack capsule, not %.200R", capsule);
    }
    void *managed = PyCapsule_GetPointer(capsule, PyCapsule_GetName(capsule));
    const dl_versioned *header = managed;
    if (versioned && header->major != DL_MAJOR)
        return PyErr_Format(PyExc_BufferError, "DLPack major version %u is not supported, only %d",
                            header->major, DL_MAJOR);
    const dl_tensor *tensor = versioned ? &header->tensor : &((dl_legacy *)managed)->tensor;
    const uint64_t flags = versioned ? header->flags : 0;
    operand x;
    if (!succeeded(ps_view_dlpack(&x.view, x.dims, tensor)) ||
        !(x.holder = hold_dlpack(managed, versioned)))
        return NULL;
    PyCapsule_SetName(capsule, versioned ? "used_" DL_VERSIONED_NAME : "used_" DL_LEGACY_NAME);

    const bool packed = tensor->bits < 8 && (tensor->lanes > 1 || !(flags & DL_SUBBYTE_PADDED));
    Tensor *t = !packed             ? new_view(&x.view, x.holder)
                : tensor->lanes > 1 ? unpack_lanes(&x.view, tensor->lanes)
                                    : unpack_stream(&x.view);
    /* A legacy capsule cannot say that it is read-only, and a write to a copy would be lost. */
    if (t) t->view.readonly = !versioned || packed || flags & (DL_READ_ONLY | DL_IS_COPIED);
    Py_DECREF(x.holder);
    return (PyObject *)t;
}

PyMethodDef dlpack_functions[] = {
    {"from_dlpack", from_dlpack, METH_O, "A Tensor from a DLPack capsule, which it uses up."},
    {0},
};
