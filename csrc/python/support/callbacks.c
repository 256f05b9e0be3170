#include "python/support/callbacks.h"

#include <stdatomic.h>

#define NAME_OF(name) #name,
static const char *const names[] = {PS_CALLBACKS(NAME_OF)};

/* Python hands over a function that returns the table. It is called when a callback is first
 * needed, so that a program of NumPy arrays never imports the modules behind it. */
static PyObject *make_table;
static _Atomic(PyObject *) callbacks[N_CALLBACKS];

static PyObject *set_callbacks(PS_UNUSED PyObject *self, PyObject *function) {
    Py_XSETREF(make_table, Py_NewRef(function));
    Py_RETURN_NONE;
}

static bool load_table(void) {
    PyObject *table = make_table ? PyObject_CallNoArgs(make_table)
                                 : PyErr_Format(PyExc_RuntimeError, "pyscalar is not set up");
    bool ok = table;
    for (int i = 0; ok && i < N_CALLBACKS; i++) {
        PyObject *function = PyMapping_GetItemString(table, names[i]), *unset = NULL;
        ok = function;
        if (ok && !atomic_compare_exchange_strong(&callbacks[i], &unset, function))
            Py_DECREF(function);
    }
    Py_XDECREF(table);
    return ok;
}

PyObject *call_back(callback which, const char *format, ...) {
    if (!atomic_load(&callbacks[which]) && !load_table()) return NULL;
    va_list values;
    va_start(values, format);
    PyObject *arguments = Py_VaBuildValue(format, values);
    va_end(values);
    PyObject *function = atomic_load(&callbacks[which]);
    PyObject *result = arguments ? PyObject_Call(function, arguments, NULL) : NULL;
    Py_XDECREF(arguments);
    return result;
}

static PyObject *reduce(PS_UNUSED PyObject *self, PyObject *object) {
    return call_back(CALLBACK_reduce, "(Oi)", object, 0);
}

PyMethodDef callback_functions[] = {
    {"reduce", reduce, METH_O, "The pickled form of one of the package's objects."},
    {"set_callbacks", set_callbacks, METH_O, "Take the function that gives the callbacks."},
    {0},
};
