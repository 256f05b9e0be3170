#include "library/start.h"

#include <stdlib.h>

#include "kernels/kernels.h"
#include "number/promote.h"
#include "runtime/pool.h"

static const char *setting(const char *name) {
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

/* Leaves `*number` as it is if the variable is not set. */
static ps_status read_number(const char *name, long long least, long long *number) {
    const char *text = setting(name);
    char *rest;
    if (!text) return PS_OK;
    *number = strtoll(text, &rest, 10);
    if (*number >= least && !*rest) return PS_OK;
    return ps_fail(PS_VALUE_ERROR, "%s must be a whole number from %lld up, not '%s'", name, least,
                   text);
}

static ps_status configure(void) {
    const char *isa = setting("PYSCALAR_ISA");
    if (!ps_select_kernels(isa))
        return ps_fail(PS_VALUE_ERROR, "PYSCALAR_ISA must be " PS_ISA_NAMES ", not '%s'", isa);
    /* OpenMP's variable may be a list, and is not ours to reject. */
    const char *openmp = setting("OMP_NUM_THREADS");
    long long n_threads = openmp ? strtoll(openmp, NULL, 10) : 0;
    long long mebibytes = PS_DEFAULT_CACHE_BYTES >> 20;
    PS_TRY(read_number("PYSCALAR_NUM_THREADS", 1, &n_threads));
    PS_TRY(read_number("PYSCALAR_CACHE_MB", 0, &mebibytes));
    if (n_threads < 1) {
        const int cpus = ps_cpu_count(), quota = ps_cpu_quota("");
        n_threads = PS_MIN(cpus, quota);
    }
    ps_set_num_threads((int)PS_MIN(n_threads, PS_MAX_THREADS));
    ps_set_cache_limit((size_t)PS_MIN(mebibytes, PTRDIFF_MAX >> 20) << 20);
    ps_promote_init();
    return PS_OK;
}

ps_status ps_start(void) {
    static atomic_bool started, busy;
    if (atomic_load(&started)) return PS_OK;
    while (atomic_exchange(&busy, true)) ps_thread_yield();
    const ps_status status = atomic_load(&started) ? PS_OK : configure();
    atomic_store(&started, status == PS_OK);
    atomic_store(&busy, false);
    return status;
}
