/* The settings: threads, the instruction set and the cache. */
#include "python/api/setup.h"

#include "kernels/kernels.h"
#include "library/start.h"
#include "python/support/arguments.h"
#include "python/support/errors.h"
#include "runtime/pool.h"

/* threadpoolctl knows a library by a symbol that it exports. */
PS_EXPORT const bool pyscalar_has_thread_pool = true;

/* Only the main thread runs signal handlers. Python may also end any other thread that asks for
 * the GIL at exit, which must not happen while workers are still using its job. */
static bool signal_raised(void) {
    if (!ps_is_main_thread()) return false;
    PyGILState_STATE state = PyGILState_Ensure();
    bool raised = PyErr_CheckSignals() < 0;
    PyGILState_Release(state);
    return raised;
}

/* Python makes its pending calls on the main thread, whichever thread imports the module. */
static int mark_main_thread(PS_UNUSED void *unused) {
    ps_mark_main_thread();
    return 0;
}

static FASTCALL(set_num_threads) {
    static const signature s = {"set_num_threads", 1, 1, {"n"}};
    PyObject *argument = NULL;
    if (!parse_arguments(&s, args, nargs, kwnames, &argument)) return NULL;
    Py_ssize_t n = PyNumber_AsSsize_t(argument, NULL);
    if (PyErr_Occurred()) return NULL;
    if (n < 1)
        return PyErr_Format(PyExc_ValueError, "the number of threads must be at least 1, not %zd",
                            n);
    ps_set_num_threads((int)PS_MIN(n, PS_MAX_THREADS));
    Py_RETURN_NONE;
}

static PyObject *get_num_threads(PS_UNUSED PyObject *self, PS_UNUSED PyObject *unused) {
    return PyLong_FromLong(ps_get_num_threads());
}

static PyObject *config(PS_UNUSED PyObject *self, PS_UNUSED PyObject *unused) {
    return Py_BuildValue("{sssisO}", "isa", ps_active.name, "threads", ps_get_num_threads(),
                         "mobile", ps_is_available(PS_TYPE(E4M3FN)) ? Py_False : Py_True);
}

FUNCTION(cpu_quota) {
    const char *root;
    if (!PyArg_ParseTuple(args, "s", &root)) return NULL;
    const int quota = ps_cpu_quota(root);
    return quota == INT_MAX ? Py_NewRef(Py_None) : PyLong_FromLong(quota);
}

bool configure(void) {
    Py_AddPendingCall(mark_main_thread, NULL);
    ps_should_stop = signal_raised;
    return succeeded(ps_start());
}

PyMethodDef config_functions[] = {
    FASTCALL_ENTRY(
        "set_num_threads", set_num_threads,
        "set_num_threads(n)\n--\n\n"
        "Let each call use up to `n` threads, and at most 256. No result depends on it.\n\n"
        "Raises ValueError if `n` is below 1. threadpoolctl sets the same limit."),
    {"get_num_threads", get_num_threads, METH_NOARGS,
     "get_num_threads()\n--\n\n"
     "The most threads that a call uses.\n\n"
     "It starts as PYSCALAR_NUM_THREADS, else OMP_NUM_THREADS, else the number of CPUs that the\n"
     "process may use. A container's CPU quota counts, rounded up."},
    {"config", config, METH_NOARGS,
     "config()\n--\n\n"
     "A dict of the instruction set in use ('isa'), the thread limit ('threads'), and whether\n"
     "this is the mobile build ('mobile').\n\n"
     "PYSCALAR_ISA, set to portable, avx2, avx512 or neon before import, caps the first."},
    {"cpu_quota", cpu_quota, METH_VARARGS,
     "The CPUs that the control groups under a root folder allow, or None."},
    {0},
};
