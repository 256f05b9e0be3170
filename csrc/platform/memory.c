/* Aligned allocation. */
#define _DEFAULT_SOURCE
#include "platform/platform.h"

#include <stdlib.h>
#include <sys/mman.h>

enum { CACHE_LINE = 64, HUGE_PAGE = 2 << 20, HUGE_FROM = 4 << 20 };

#ifdef PS_FAULT_INJECTION
atomic_long ps_fault_countdown, ps_live_allocations;
#define COUNT_ALLOCATIONS(change) atomic_fetch_add(&ps_live_allocations, change)
#else
#define COUNT_ALLOCATIONS(change) ((void)0)
#endif

/* The block is cut out of a plain malloc, with the address to free just before it: unlike
 * posix_memalign, that lets the allocator hand the same warm memory out again. The padding of a
 * large block is never touched, so it costs address space only. */
void *ps_alloc(size_t n_bytes) {
    size_t alignment = n_bytes >= HUGE_FROM ? HUGE_PAGE : CACHE_LINE;
    if (n_bytes > (size_t)PTRDIFF_MAX - alignment || PS_INJECTED_FAULT()) return NULL;
    char *base = malloc(n_bytes + alignment);
    if (!base) return NULL;
    char *block = base + (alignment - (uintptr_t)base % alignment);
    ((void **)block)[-1] = base;
#ifdef MADV_HUGEPAGE
    /* Page faults cost more than filling a fresh output; huge pages make 512 times fewer. */
    if (alignment == HUGE_PAGE) madvise(block, n_bytes, MADV_HUGEPAGE);
#endif
    COUNT_ALLOCATIONS(1);
    return block;
}

void ps_free(void *block) {
    if (!block) return;
    COUNT_ALLOCATIONS(-1);
    free(((void **)block)[-1]);
}
