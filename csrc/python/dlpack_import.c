/* DLPack capsules, and torch's table of C functions. */
#include "binding.h"

#include "../core/pack.h"
#include "dlpack_abi.h"

#define HELD_NAME "pyscalar.dltensor"

static const ps_dtype *find_dtype(const dl_tensor *t) {
    for (const ps_dtype *type = ps_dtypes; type < ps_dtypes + PS_N_DTYPES; type++)
        if (type->dlpack_code == t->code && type->bits == t->bits)
            return t->lanes == 1 || t->lanes * t->bits == 8 ? type : NULL;
    return NULL;
}

static ps_status describe(const dl_tensor *t, operand *x) {
    const ps_dtype *type = find_dtype(t);
    if (!type)
        return ps_fail(PS_TYPE_ERROR, "unknown DLPack type: code %d, %d bits, %d lanes", t->code,
                       t->bits, t->lanes);
    PS_TRY(ps_require_available(type));
    if (t->device_type != DL_CPU && t->device_type != DL_CUDA_HOST &&
        t->device_type != DL_ROCM_HOST)
        return ps_fail(PS_VALUE_ERROR, "the DLPack tensor is on device type %d, not the CPU",
                       t->device_type);
    if (t->ndim < 0 || t->ndim > PS_MAX_RANK || (t->ndim && !t->shape))
        return ps_fail(PS_VALUE_ERROR,
                       "the DLPack tensor has no shape, or a rank (%d) past the limit of %d",
                       t->ndim, PS_MAX_RANK);
    ps_tensor *view = &x->view;
    *view = (ps_tensor){(char *)((uintptr_t)t->data + t->byte_offset), type, t->ndim,
                        .shape = x->dims, x->dims + t->ndim};
    for (int axis = 0; axis < t->ndim; axis++) view->shape[axis] = t->shape[axis];
    PS_TRY(ps_count_elements(view->shape, view->ndim, type->itemsize * t->lanes, &view->size));
    if (!t->data && view->size) return ps_fail(PS_VALUE_ERROR, "the DLPack tensor has no data");
    if (!t->strides) ps_row_major_strides(view->shape, view->ndim, type->itemsize, view->strides);
    for (int axis = 0; t->strides && axis < t->ndim; axis++)
        if (ps_multiply_overflows(t->strides[axis], type->itemsize, &view->strides[axis]))
            return ps_fail(PS_VALUE_ERROR, "the DLPack tensor's strides overflow");
    return ps_check_reach(view);
}

/* Each byte holds `lanes` elements of the last axis. */
static Tensor *unpack_lanes(const ps_tensor *view, int lanes) {
    ps_tensor raw = *view;
    raw.dtype = PS_TYPE(UINT8);
    Tensor *bytes = copy_of(&raw);
    if (!bytes) return NULL;
    ptrdiff_t shape[PS_MAX_RANK] = {1};
    memcpy(shape, view->shape, (size_t)view->ndim * sizeof *shape);
    shape[PS_MAX(view->ndim, 1) - 1] *= lanes;
    Tensor *t = new_tensor(view->dtype, PS_MAX(view->ndim, 1), shape);
    if (t)
        ps_unpack((uint8_t *)t->view.data, (uint8_t *)bytes->view.data, (size_t)t->view.size,
                  view->dtype->bits);
    Py_DECREF(bytes);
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
    Tensor *flat = new_tensor(view->dtype, 1, &span);
    if (!flat) return NULL;
    ps_unpack((uint8_t *)flat->view.data, (uint8_t *)view->data, (size_t)span, view->dtype->bits);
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

static PyObject *hold(void *managed, bool versioned) {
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
    if (!succeeded(describe(tensor, &x)) || !(x.holder = hold(managed, versioned))) return NULL;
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

/* ---- torch ---- */

typedef struct {
    PyTypeObject *tensor_class, *parameter_class;
    const dl_exchange *exchange;
    PyObject *is_neg, *is_conj, *dtype, *shell_dtypes;
} torch_facts;

static _Atomic(const torch_facts *) torch;

static PyObject *register_torch(PS_UNUSED PyObject *self, PyObject *args) {
    torch_facts facts;
    PyObject *capsule;
    if (!PyArg_ParseTuple(args, "O!O!OOOO!O!", &PyType_Type, &facts.tensor_class, &PyType_Type,
                          &facts.parameter_class, &capsule, &facts.is_neg, &facts.is_conj,
                          &PyUnicode_Type, &facts.dtype, &PyFrozenSet_Type, &facts.shell_dtypes) ||
        !(facts.exchange = PyCapsule_GetPointer(capsule, "dlpack_exchange_api")))
        return NULL;
    if (facts.exchange->major != DL_MAJOR || !facts.exchange->export_borrowed) Py_RETURN_NONE;
    torch_facts *kept = PyMem_RawMalloc(sizeof *kept);
    if (!kept) return PyErr_NoMemory();
    *kept = facts;
    Py_INCREF(args); /* for as long as the process lives */
    atomic_store(&torch, kept);
    Py_RETURN_NONE;
}

static bool answers_no(PyObject *method, PyObject *tensor) {
    PyObject *answer = PyObject_CallOneArg(method, tensor);
    Py_XDECREF(answer);
    return answer == Py_False;
}

/* The table gives the wrong values for lazy views, and calls sub-byte integers 8-bit ones. */
static bool is_as_described(const torch_facts *facts, PyObject *object, const ps_dtype *type) {
    if (type->bits < 8 || !answers_no(facts->is_neg, object)) return false;
    if (ps_is_complex(type)) return answers_no(facts->is_conj, object);
    if (!ps_is_integer(type) || type->width) return true;
    PyObject *dtype = PyObject_GetAttr(object, facts->dtype);
    bool plain = dtype && PySet_Contains(facts->shell_dtypes, dtype) == 0;
    Py_XDECREF(dtype);
    return plain;
}

int acquire_from_torch(PyObject *object, operand *x, bool briefly) {
    const torch_facts *facts = atomic_load_explicit(&torch, memory_order_acquire);
    if (!facts ||
        !(Py_IS_TYPE(object, facts->tensor_class) || Py_IS_TYPE(object, facts->parameter_class)))
        return 0;
    dl_tensor borrowed;
    dl_versioned *owned = NULL;
    x->holder = NULL;
    if (briefly ? !facts->exchange->export_borrowed(object, &borrowed)
                : !facts->exchange->export_owned(object, &owned))
        x->holder = briefly ? Py_NewRef(object) : hold(owned, true);
    if (x->holder && !describe(briefly ? &borrowed : &owned->tensor, x) &&
        is_as_described(facts, object, x->view.dtype))
        return 1;
    /* pyscalar._torch takes the rest, and explains what it cannot. */
    Py_CLEAR(x->holder);
    if (PyErr_Occurred() && !PyErr_ExceptionMatches(PyExc_Exception)) return -1;
    PyErr_Clear();
    return 0;
}

PyMethodDef dlpack_functions[] = {
    {"from_dlpack", from_dlpack, METH_O, "A Tensor from a DLPack capsule, which it uses up."},
    {"register_torch", register_torch, METH_VARARGS, "Let plain torch tensors be read from C."},
    {0},
};
