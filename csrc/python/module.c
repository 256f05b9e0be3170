/* The module pyscalar._core. */
#define PS_IMPORTS_NUMPY
#include "python/api/setup.h"
#include "python/types/cast_options.h"
#include "python/types/dtype_object.h"
#include "python/types/numpy_types.h"

/* Each file that has functions for Python lists them in a table, NAME_functions. */
/* clang-format off */
#define TABLES(X)                                                                                  \
    X(callback) X(dlpack) X(torch)                                                                 \
    X(item) X(number) X(promotion) X(conversion) X(list) X(indexing) X(storage) X(config)          \
    X(formats) X(quantize) X(quantized) X(sparse) X(compare) X(checkpoints) X(xla) X(linalg)
/* clang-format on */
#define DECLARE_TABLE(name) extern PyMethodDef name##_functions[];
#define LIST_TABLE(name) name##_functions,
TABLES(DECLARE_TABLE)
static PyMethodDef *const tables[] = {TABLES(LIST_TABLE)};

static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "pyscalar._core", "The C core of pyscalar.",
                                 .m_size = -1};

PyMODINIT_FUNC PyInit__core(void) {
    if (PyArray_ImportNumPyAPI() < 0 || !configure() || !init_promotion()) return NULL;
    init_numpy_types();
    PyObject *module = PyModule_Create(&definition);
    bool ok = module && add_dtypes(module) && add_tensor_type(module) &&
              PyModule_AddType(module, &CastOptionsType) == 0;
    for (size_t i = 0; ok && i < PS_COUNT(tables); i++)
        ok = PyModule_AddFunctions(module, tables[i]) == 0;
#ifdef Py_GIL_DISABLED
    ok = ok && PyUnstable_Module_SetGIL(module, Py_MOD_GIL_NOT_USED) == 0;
#endif
    if (!ok) Py_CLEAR(module);
    return module;
}
