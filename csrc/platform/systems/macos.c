/* What macOS adds to posix.c. */
#define _DARWIN_C_SOURCE
#include "platform/system.h"

#ifdef __APPLE__

#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/sysctl.h>
#include <sys/utsname.h>

/* 0 if the system has no setting of that name. */
static int system_setting(const char *name) {
    int value = 0;
    size_t size = sizeof value;
    return sysctlbyname(name, &value, &size, NULL, 0) == 0 ? value : 0;
}

/* Before Darwin 21.3, which is macOS 12.2, a signal could clear a thread's mask registers. */
bool ps_enables_avx512_on_demand(void) {
    struct utsname kernel;
    int major, minor;
    return uname(&kernel) == 0 && sscanf(kernel.release, "%d.%d", &major, &minor) == 2 &&
           (major > 21 || (major == 21 && minor >= 3)) && system_setting("hw.optional.avx512f");
}

void ps_ask_for_huge_pages(PS_UNUSED void *start, PS_UNUSED size_t n_bytes) {}
void ps_populate(PS_UNUSED char *start, PS_UNUSED size_t n_bytes) {}

/* The efficiency cores count too: a thread that is done with its share helps the slower ones. */
int ps_cpu_count(void) {
    const int count = system_setting("hw.activecpu");
    return PS_MAX(count, 1);
}

int ps_cpu_quota(PS_UNUSED const char *root) { return INT_MAX; }
bool ps_is_main_thread(void) { return pthread_main_np(); }
int ps_current_cpu(void) { return -1; }
void ps_thread_leave_cpu(PS_UNUSED int cpu) {}

#endif
