/* Between NumPy's descriptors and dtypes. ml_dtypes is imported when one of its types is needed. */
#ifndef PS_PYTHON_TYPES_NUMPY_TYPES_H
#define PS_PYTHON_TYPES_NUMPY_TYPES_H

#include "python/support/python_api.h"
#include "number/dtype.h"

PyArray_Descr *descr_of(const ps_dtype *type); /* borrowed */
const ps_dtype *dtype_from_other_descr(PyArray_Descr *descr);
void init_numpy_types(void);
extern const ps_dtype *builtin_numpy_types[NPY_NTYPES_LEGACY];

PS_INLINE const ps_dtype *dtype_from_descr(PyArray_Descr *descr) {
    const ps_dtype *type =
        (unsigned)descr->type_num < NPY_NTYPES_LEGACY ? builtin_numpy_types[descr->type_num] : NULL;
    return type ? type : dtype_from_other_descr(descr);
}

#endif
