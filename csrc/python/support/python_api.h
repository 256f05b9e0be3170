/* What the files of the extension share. Functions that return a pointer or a bool report failure
 * as NULL or false, with a Python exception set. */
#ifndef PS_BINDING_H
#define PS_BINDING_H

#define PY_SSIZE_T_CLEAN
#include <Python.h>

#define NPY_NO_DEPRECATED_API NPY_2_0_API_VERSION
#define NPY_TARGET_VERSION NPY_2_0_API_VERSION
#define PY_ARRAY_UNIQUE_SYMBOL pyscalar_numpy_api
#ifndef PS_IMPORTS_NUMPY
#define NO_IMPORT_ARRAY
#endif
#include <numpy/arrayobject.h>

#include "cast/convert.h"
#include "python/interop/dlpack_abi.h"

/* Each file lists its own functions. */
extern PyMethodDef conversion_functions[], dlpack_functions[], item_functions[], number_functions[],
    promotion_functions[], storage_functions[], structured_functions[], torch_functions[],
    xla_functions[];

#define FASTCALL(name)                                                                             \
    PyObject *name(PS_UNUSED PyObject *self, PyObject *const *args, Py_ssize_t nargs,              \
                   PyObject *kwnames)
#define FUNCTION(name) static PyObject *name(PS_UNUSED PyObject *self, PyObject *args)
#define FASTCALL_ENTRY(name, function, doc)                                                        \
    {name, (PyCFunction)(void (*)(void))function, METH_FASTCALL | METH_KEYWORDS, doc}

/* ---- calls.c ---- */

/* Turns a status into an exception. */
void raise_status(ps_status status);
PS_INLINE bool succeeded(ps_status status) {
    if (status) raise_status(status);
    return !status;
}

/* Sets `ok` to the success of a call into the core, made without the GIL if it is large. */
#define RUN_CORE(ok, n_elements, call)                                                             \
    do {                                                                                           \
        PyThreadState *thread = (n_elements) >= 1 << 14 ? PyEval_SaveThread() : NULL;              \
        ps_status outcome = (call);                                                                \
        if (thread) PyEval_RestoreThread(thread);                                                  \
        (ok) = succeeded(outcome);                                                                 \
    } while (0)

/* Calls a function of a Python module, with arguments as for Py_BuildValue's "(...)". */
PyObject *call_python(const char *module, const char *function, const char *format, ...);

typedef struct {
    const char *function;
    int n_required, n_positional;
    const char *names[8];
} signature;

bool match_keywords(const signature *s, PyObject *const *args, Py_ssize_t nargs, PyObject *kwnames,
                    PyObject **values);

/* Puts each argument in its place in `values`, which starts as NULLs. */
PS_INLINE bool parse_arguments(const signature *s, PyObject *const *args, Py_ssize_t nargs,
                               PyObject *kwnames, PyObject **values) {
    if (kwnames || nargs < s->n_required || nargs > s->n_positional)
        return match_keywords(s, args, nargs, kwnames, values);
    for (int i = 0; i < s->n_positional && i < nargs; i++) values[i] = args[i];
    return true;
}

PS_INLINE bool is_given(PyObject *argument) { return argument && argument != Py_None; }
PS_INLINE PyObject *or_none(PyObject *argument) { return argument ? argument : Py_None; }

/* The index of a string among NULL-terminated choices, or -1. */
int parse_choice(const char *what, PyObject *value, const char *const *choices);
/* `options` holds rounding, overflow and seed; each may be NULL. */
bool parse_cast(PyObject *const options[3], ps_overflow fallback, ps_cast *cast);
/* An "O&" converter from a tuple of those three to a ps_cast. */
int cast_converter(PyObject *options, void *cast);

typedef struct {
    int ndim;
    ptrdiff_t dims[PS_MAX_RANK];
} shape_argument;
/* An "O&" converter to a shape_argument, from an integer or a sequence of them. */
int shape_converter(PyObject *object, void *shape);
PyObject *tuple_of(const ptrdiff_t *values, int n);

/* ---- dtype_object.c ---- */

bool add_dtypes(PyObject *module);
PyObject *dtype_object(const ps_dtype *type); /* borrowed */
/* NULL with no exception if `spec` is not the kind of object that names a dtype. */
const ps_dtype *try_dtype(PyObject *spec);
const ps_dtype *dtype_from_spec(PyObject *spec);
int dtype_converter(PyObject *spec, void *type);

/* ---- numpy_types.c ---- */

PyArray_Descr *descr_of(const ps_dtype *type); /* borrowed */
const ps_dtype *dtype_from_other_descr(PyArray_Descr *descr);
void init_numpy_types(void);
extern const ps_dtype *builtin_numpy_types[NPY_NTYPES_LEGACY];

PS_INLINE const ps_dtype *dtype_from_descr(PyArray_Descr *descr) {
    const ps_dtype *type =
        (unsigned)descr->type_num < NPY_NTYPES_LEGACY ? builtin_numpy_types[descr->type_num] : NULL;
    return type ? type : dtype_from_other_descr(descr);
}

/* ---- tensor_object.c ---- */

typedef struct Tensor {
    PyObject_VAR_HEAD
    ps_tensor view;
    /* Sparse, quantized and device tensors are Python subclasses with no data here. */
    bool hollow;
    PyObject *owner;  /* keeps borrowed data alive */
    PyObject *origin; /* the torch or JAX array that this stands for, if any */
    void *block;      /* owned data, from ps_alloc */
    PyObject *weak_references;
    struct Tensor *next_waiting; /* see tensor_dealloc */
    _Alignas(16) char small[16]; /* owned data that fits */
    ptrdiff_t dims[];
} Tensor;

extern PyTypeObject TensorType;
PS_INLINE bool is_tensor(PyObject *object) { return PyObject_TypeCheck(object, &TensorType); }

/* An "O&" converter to the ps_tensor pointer of a Tensor that has data. */
int view_converter(PyObject *object, void *view);
/* The same, for a row-major one. */
int row_major_converter(PyObject *object, void *view);

/* ---- tensor_memory.c ---- */

PyObject *tensor_new(PyTypeObject *class, PyObject *args, PyObject *kwargs);
void tensor_dealloc(PyObject *self);
/* Row-major and uninitialized. */
Tensor *new_tensor(const ps_dtype *type, int ndim, const ptrdiff_t *shape);
/* Row-major, over a block from ps_alloc, which it frees even if it fails. */
Tensor *adopt_block(void *block, const ps_dtype *type, int ndim, const ptrdiff_t *shape);
Tensor *new_view(const ps_tensor *view, PyObject *owner);
/* A new row-major copy, in the machine's byte order. */
Tensor *copy_of(const ps_tensor *view);

/* ---- exports.c ---- */

PyObject *as_ndarray(Tensor *t);
/* The packed bytes of sub-byte elements, as uint8. */
Tensor *packed_copy_of(const ps_tensor *view);
PyObject *tensor_numpy(PyObject *self, PyObject *unused);
PyObject *tensor_tolist(PyObject *self, PyObject *unused);
FASTCALL(tensor_array);
FASTCALL(tensor_tobytes);
int tensor_get_buffer(PyObject *self, Py_buffer *buffer, int flags);
/* Raises the BufferError of a hollow tensor. */
void refuse_export(PyObject *self);

/* ---- dlpack_export.c ---- */

FASTCALL(tensor_dlpack);

/* ---- operand.c ---- */

/* Any tensor-like, seen as a view for the length of a call. */
typedef struct {
    ps_tensor view;
    PyObject *holder; /* a Tensor, or what keeps the view's data alive */
    ptrdiff_t dims[2 * PS_MAX_RANK];
} operand;

PS_INLINE bool is_hollow(const operand *x) {
    return !x->view.data && is_tensor(x->holder) && ((Tensor *)x->holder)->hollow;
}

/* After success, the caller releases `holder`. */
bool acquire_source(PyObject *object, operand *x);
bool acquire_target(PyObject *object, operand *x);
/* Tells the target's library of a write, which succeeded or not, and releases it. */
bool release_target(operand *x, bool written);
/* Takes what needs no help from Python. Returns 1, 0 for any other object, or -1. */
int acquire_directly(PyObject *object, operand *x);
PyObject *tensor_from(PyObject *object);

/* ---- dlpack_import.c ---- */

/* Checks `t`, and fills in the view but not the holder. */
ps_status describe_dlpack(const dl_tensor *t, operand *x);
/* An object that calls the deleter of a dl_versioned or dl_legacy when it is freed. */
PyObject *hold_dlpack(void *managed, bool versioned);

/* ---- torch_import.c ---- */

/* As acquire_directly, for a plain torch tensor. `briefly` means that the view is read at once,
 * before any Python code runs. */
int acquire_from_torch(PyObject *object, operand *x, bool briefly);

/* ---- promotion.c ---- */

bool init_promotion(void);

/* ---- item.c ---- */

PyObject *scalar_object(const ps_scalar *value);
PyObject *item_of(PyObject *object);
/* Returns 1 and the value of a NumPy scalar, 0 for any other object, or -1. */
int read_numpy_scalar(PyObject *object, ps_scalar *value);

/* ---- numbers.c ---- */

PS_INLINE bool is_python_number(PyObject *object) {
    return PyFloat_Check(object) || PyLong_Check(object) || PyComplex_Check(object);
}
/* Converts a Python or NumPy number to one element. `frame` and `index` place it for messages. */
bool store_number(PyObject *value, const ps_dtype *type, char *dst, const ps_cast *cast,
                  const ps_frame *frame, uint64_t index);
/* Warns as NumPy does if a cast from complex to `to` may drop something. */
bool warn_of_imaginary(const ps_dtype *to, const ps_cast *cast);

#endif
