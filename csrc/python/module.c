/* The module pyscalar._core. */
#define PS_IMPORTS_NUMPY
#include "python/api/checkpoints.h"
#include "python/api/compare.h"
#include "python/api/config.h"
#include "python/api/conversion.h"
#include "python/api/formats.h"
#include "python/api/indexing.h"
#include "python/api/item.h"
#include "python/api/lists.h"
#include "python/api/numbers.h"
#include "python/api/promotion.h"
#include "python/api/quantize.h"
#include "python/api/quantized.h"
#include "python/api/sparse.h"
#include "python/api/storage.h"
#include "python/api/tensor_methods.h"
#include "python/api/xla.h"
#include "python/interop/dlpack_import.h"
#include "python/interop/torch_import.h"
#include "python/support/callbacks.h"
#include "python/types/cast_options.h"
#include "python/types/dtype_object.h"
#include "python/types/numpy_types.h"

static PyMethodDef *const tables[] = {
    callback_functions,  dlpack_functions,   torch_functions,      checkpoints_functions,
    compare_functions,   config_functions,   conversion_functions, formats_functions,
    indexing_functions,  item_functions,     list_functions,       number_functions,
    promotion_functions, quantize_functions, quantized_functions,  sparse_functions,
    storage_functions,   xla_functions,
};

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
