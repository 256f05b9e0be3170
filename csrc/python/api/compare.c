#include "python/api/compare.h"

#include "compare/distance.h"
#include "python/support/errors.h"
#include "python/types/tensor_object.h"

FUNCTION(ulp_distance) {
    const ps_tensor *a, *b;
    if (!PyArg_ParseTuple(args, "O&O&", row_major_converter, &a, row_major_converter, &b))
        return NULL;
    if (a->dtype != b->dtype)
        return PyErr_Format(PyExc_TypeError, "ulp_distance needs one dtype, not %s and %s",
                            a->dtype->name, b->dtype->name);
    if (!ps_same_shape(a, b))
        return PyErr_Format(PyExc_ValueError, "the shapes differ: %s and %s",
                            ps_tuple_label(a->shape, a->ndim).text,
                            ps_tuple_label(b->shape, b->ndim).text);
    Tensor *t = new_tensor(PS_TYPE(UINT64), a->ndim, a->shape);
    bool ok = t;
    if (ok) RUN_CORE(ok, a->size, ps_ulp_distance((uint64_t *)t->view.data, a, b));
    if (!ok) Py_CLEAR(t);
    return (PyObject *)t;
}

PyMethodDef compare_functions[] = {
    {"ulp_distance", ulp_distance, METH_VARARGS, "The steps between two row-major Tensors."},
    {0},
};
