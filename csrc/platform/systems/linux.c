/* What Linux adds to posix.c. */
#define _GNU_SOURCE
#include "platform/system.h"

#ifdef __linux__

#include <sched.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

bool ps_enables_avx512_on_demand(void) { return false; }

/* Page faults cost more than filling a fresh output; huge pages make 512 times fewer. */
void ps_ask_for_huge_pages(void *start, size_t n_bytes) { madvise(start, n_bytes, MADV_HUGEPAGE); }

/* Linux before 5.14 refuses the advice, and older headers lack its name. */
void ps_populate(char *start, size_t n_bytes) {
    enum { POPULATE_WRITE = 23 };
    char *const page = ps_start_of_page(start);
    madvise(page, (size_t)(start - page) + n_bytes, POPULATE_WRITE);
}

int ps_cpu_count(void) {
    cpu_set_t allowed;
    if (sched_getaffinity(0, sizeof allowed, &allowed) == 0) return CPU_COUNT(&allowed);
    const long online = sysconf(_SC_NPROCESSORS_ONLN);
    return online > 0 ? (int)online : 1;
}

bool ps_is_main_thread(void) { return syscall(SYS_gettid) == getpid(); }
int ps_current_cpu(void) { return sched_getcpu(); }

void ps_thread_leave_cpu(int cpu) {
    cpu_set_t allowed;
    if (cpu < 0 || cpu != sched_getcpu() || sched_getaffinity(0, sizeof allowed, &allowed)) return;
    cpu_set_t others = allowed;
    CPU_CLR(cpu, &others);
    if (sched_setaffinity(0, sizeof others, &others) == 0)
        sched_setaffinity(0, sizeof allowed, &allowed);
}

#endif
