#include "python/interop/torch_import.h"

#include "python/interop/dlpack_import.h"
#include "python/interop/operand.h"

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
    if (!ps_is_integer(type) || type->log2_size) return true;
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
        x->holder = briefly ? Py_NewRef(object) : hold_dlpack(owned, true);
    if (x->holder && !describe_dlpack(briefly ? &borrowed : &owned->tensor, x) &&
        is_as_described(facts, object, x->view.dtype))
        return 1;
    /* pyscalar._torch takes the rest, and explains what it cannot. */
    Py_CLEAR(x->holder);
    if (PyErr_Occurred() && !PyErr_ExceptionMatches(PyExc_Exception)) return -1;
    PyErr_Clear();
    return 0;
}

PyMethodDef torch_functions[] = {
    {"register_torch", register_torch, METH_VARARGS, "Let plain torch tensors be read from C."},
    {0},
};
