#include "python/api/config.h"

#include "kernels/kernels.h"
#include "python/support/arguments.h"
#include "runtime/pool.h"

/* Only the main thread runs signal handlers. Python may also end any other thread that asks for
 * the GIL at exit, which must not happen while workers are still using its job. */
static bool signal_raised(void) {
    if (!ps_is_main_thread()) return false;
    PyGILState_STATE state = PyGILState_Ensure();
    bool raised = PyErr_CheckSignals() < 0;
    PyGILState_Release(state);
    return raised;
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

static const char *setting(const char *name) {
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

static bool configure_cache(void) {
    const char *limit = setting("PYSCALAR_CACHE_MB");
    if (!limit) return true;
    char *rest;
    const long long mebibytes = strtoll(limit, &rest, 10);
    if (mebibytes < 0 || *rest)
        return PyErr_Format(PyExc_ValueError,
                            "PYSCALAR_CACHE_MB must be a whole number from 0 up, not '%s'", limit);
    ps_set_cache_limit((size_t)PS_MIN(mebibytes, PTRDIFF_MAX >> 20) << 20);
    return true;
}

/* OpenMP's variable may be a list, and is not ours to reject. */
bool configure(void) {
    const char *isa = setting("PYSCALAR_ISA"), *ours = setting("PYSCALAR_NUM_THREADS"),
               *openmp = setting("OMP_NUM_THREADS");
    if (!ps_select_kernels(isa))
        return PyErr_Format(PyExc_ValueError, "PYSCALAR_ISA must be " PS_ISA_NAMES ", not '%s'",
                            isa);
    char *rest = NULL;
    long n = ours || openmp ? strtol(ours ? ours : openmp, &rest, 10) : 0;
    if (ours && (n < 1 || *rest))
        return PyErr_Format(PyExc_ValueError,
                            "PYSCALAR_NUM_THREADS must be a whole number from 1 up, not '%s'",
                            ours);
    ps_set_num_threads(n < 1 ? ps_cpu_count() : (int)PS_MIN(n, PS_MAX_THREADS));
    ps_should_stop = signal_raised;
    return configure_cache();
}

PyMethodDef config_functions[] = {
    FASTCALL_ENTRY("set_num_threads", set_num_threads,
                   "set_num_threads(n)\n--\n\nLet a conversion use up to `n` threads, and at most "
                   "256. No result depends on it."),
    {"get_num_threads", get_num_threads, METH_NOARGS,
     "get_num_threads()\n--\n\nThe most threads that a conversion uses. It starts as "
     "PYSCALAR_NUM_THREADS,\n"
     "else OMP_NUM_THREADS, else the CPUs that the process may use."},
    {"config", config, METH_NOARGS,
     "config()\n--\n\nA dict of the instruction set in use ('isa'), the thread limit ('threads'),\n"
     "and whether this is the mobile build ('mobile')."},
    {0},
};
