/* Windows 10 and later. No other file includes windows.h, which takes names such as `near`. */
#include "platform/system.h"

#ifdef _WIN32

#define WIN32_LEAN_AND_MEAN
#include <windows.h>

#include <errno.h>
#include <io.h>
#include <limits.h>
#include <process.h>
#include <psapi.h>

/* ---- The processor ---- */

bool ps_enables_avx512_on_demand(void) { return false; }

/* A mask covers one group of up to 64 CPUs, so it counts only if it leaves some of them out. */
int ps_cpu_count(void) {
    DWORD_PTR allowed, present;
    if (GetProcessAffinityMask(GetCurrentProcess(), &allowed, &present) && allowed &&
        allowed != present)
        return __builtin_popcountll(allowed);
    const int count = (int)GetActiveProcessorCount(ALL_PROCESSOR_GROUPS);
    return PS_MAX(count, 1);
}

int ps_cpu_quota(PS_UNUSED const char *root) { return INT_MAX; }
int ps_current_cpu(void) { return -1; }
void ps_thread_leave_cpu(PS_UNUSED int cpu) {}

/* ---- Memory ---- */

/* Large pages need a privilege that users do not have. */
void ps_ask_for_huge_pages(PS_UNUSED void *start, PS_UNUSED size_t n_bytes) {}
void ps_populate(PS_UNUSED char *start, PS_UNUSED size_t n_bytes) {}

bool ps_is_resident(const void *address) {
    PSAPI_WORKING_SET_EX_INFORMATION page = {.VirtualAddress = (void *)address};
    return QueryWorkingSetEx(GetCurrentProcess(), &page, sizeof page) &&
           page.VirtualAttributes.Valid;
}

static int errno_of(DWORD error) {
    switch (error) {
    case ERROR_NOT_ENOUGH_MEMORY:
    case ERROR_COMMITMENT_LIMIT: return ENOMEM;
    case ERROR_ACCESS_DENIED: return EACCES;
    default: return EIO;
    }
}

/* The view needs no handle to stay open. Without one, the file can still be renamed. */
char *ps_map_file(int descriptor, size_t n_bytes) {
    HANDLE file = (HANDLE)_get_osfhandle(descriptor);
    HANDLE mapping = CreateFileMappingW(file, NULL, PAGE_READONLY, 0, 0, NULL);
    char *start = mapping ? MapViewOfFile(mapping, FILE_MAP_READ, 0, 0, n_bytes) : NULL;
    if (!start) errno = errno_of(GetLastError());
    if (mapping) CloseHandle(mapping);
    return start;
}

void ps_unmap_file(char *start, PS_UNUSED size_t n_bytes) { UnmapViewOfFile(start); }

/* Unlocking pages that are not locked takes them out of the working set. */
void ps_release_pages(const char *start, size_t n_bytes) { VirtualUnlock((void *)start, n_bytes); }

/* ---- Time ---- */

enum { MILLISECOND = 1000000, SECOND = 1000 * MILLISECOND };

int64_t ps_clock_ns(void) {
    LARGE_INTEGER counter, frequency;
    QueryPerformanceCounter(&counter);
    QueryPerformanceFrequency(&frequency);
    const int64_t ticks = counter.QuadPart, per_second = frequency.QuadPart;
    return ticks / per_second * SECOND + ticks % per_second * SECOND / per_second;
}

void ps_sleep_ns(int64_t duration) { Sleep((DWORD)((duration + MILLISECOND - 1) / MILLISECOND)); }

/* ---- Threads ---- */

static SRWLOCK lock = SRWLOCK_INIT, cache_lock = SRWLOCK_INIT;
static CONDITION_VARIABLE alarm_bell = CONDITION_VARIABLE_INIT;
static _Thread_local bool is_main_thread;

void ps_thread_yield(void) { SwitchToThread(); }
void ps_mark_main_thread(void) { is_main_thread = true; }
bool ps_is_main_thread(void) { return is_main_thread; }

static unsigned __stdcall run_thread(void *function) {
    ((void *(*)(void *))function)(NULL);
    return 0;
}

/* Ctrl-C arrives on a new thread of its own, so there is no signal to block. */
bool ps_thread_start(void *(*function)(void *)) {
    if (PS_INJECTED_FAULT()) return false;
    const uintptr_t thread = _beginthreadex(NULL, 0, run_thread, (void *)function, 0, NULL);
    if (thread) CloseHandle((HANDLE)thread);
    return thread != 0;
}

void ps_thread_sleep(const atomic_uint *word, unsigned seen) {
    AcquireSRWLockExclusive(&lock);
    if (atomic_load(word) == seen) SleepConditionVariableSRW(&alarm_bell, &lock, INFINITE, 0);
    ReleaseSRWLockExclusive(&lock);
}

void ps_thread_wake(int n_threads) {
    /* Passing through the lock waits out a thread that is between its check and its sleep. */
    AcquireSRWLockExclusive(&lock);
    ReleaseSRWLockExclusive(&lock);
    while (n_threads-- > 0) WakeConditionVariable(&alarm_bell);
}

/* Windows has no fork. */
bool ps_on_fork(PS_UNUSED void (*reset)(void)) { return true; }

bool ps_lock_cache(void) {
    AcquireSRWLockExclusive(&cache_lock);
    return true;
}

void ps_unlock_cache(void) { ReleaseSRWLockExclusive(&cache_lock); }

#endif
