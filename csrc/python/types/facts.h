/* What a dtype and a FloatFormat have in common: a name, and the facts of a record. */
#ifndef PS_PYTHON_TYPES_FACTS_H
#define PS_PYTHON_TYPES_FACTS_H

#include "python/support/python_api.h"
#include "number/dtype.h"

/* Objects of both types start with this. */
typedef struct {
    PyObject_HEAD
    const ps_dtype *type;
    PyObject *name;
} Described;

PS_INLINE const ps_dtype *record(PyObject *self) { return ((Described *)self)->type; }

/* Defines the getter get_<name>, of an expression in the record `t`. */
#define FACT(name, expression)                                                                     \
    static PyObject *get_##name(PyObject *self, PS_UNUSED void *closure) {                         \
        PS_UNUSED const ps_dtype *t = record(self);                                                \
        return expression;                                                                         \
    }

/* Gives a type the shared facts before its own, makes it print and hash as its name and pickle
 * through the package, and adds it to the module. */
bool add_described_type(PyObject *module, PyTypeObject *class, const PyGetSetDef *own_getters);

#endif
