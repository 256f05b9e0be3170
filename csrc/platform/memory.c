/* Aligned allocation. */
#include "platform/buffer_cache.h"
#include "platform/system.h"

#include <stdlib.h>

enum { HUGE_PAGE = 2 << 20 };

#ifdef PS_FAULT_INJECTION
atomic_long ps_fault_countdown, ps_live_allocations;
#define COUNT_ALLOCATIONS(change) atomic_fetch_add(&ps_live_allocations, change)
#else
#define COUNT_ALLOCATIONS(change) ((void)0)
#endif

static char *aligned_start(ps_buffer buffer, size_t alignment) {
    char *earliest = buffer.base + sizeof(ps_buffer);
    return earliest + -(uintptr_t)earliest % alignment;
}

/* A huge page costs as much time as 50 small ones, so the last is taken whole unless that would
 * waste more than an eighth of the block. */
size_t ps_bytes_in_huge_pages(size_t n_bytes) {
    if (n_bytes < PS_LARGE_BLOCK) return 0;
    return (n_bytes + PS_MIN(n_bytes / 8, HUGE_PAGE - 1)) / HUGE_PAGE * HUGE_PAGE;
}

static ps_buffer large_buffer(size_t n_bytes) {
    /* With the size rounded up, results of nearly one size can share a buffer. */
    const size_t size =
        (n_bytes + HUGE_PAGE - 1) / HUGE_PAGE * HUGE_PAGE + HUGE_PAGE + PS_CACHE_LINE;
    ps_buffer buffer = {ps_cache_take(size), size};
    if (buffer.base) return buffer;
    if (!(buffer.base = malloc(size))) return buffer;
    ps_ask_for_huge_pages(aligned_start(buffer, HUGE_PAGE), ps_bytes_in_huge_pages(n_bytes));
    return buffer;
}

/* The block is cut out of a plain malloc, with the buffer to free just before it: unlike
 * posix_memalign, that lets the allocator hand the same warm memory out again. The padding of a
 * large block is never touched, so it costs address space only. */
void *ps_alloc(size_t n_bytes) {
    if (n_bytes > (size_t)PTRDIFF_MAX - 3 * HUGE_PAGE || PS_INJECTED_FAULT()) return NULL;
    const bool large = n_bytes >= PS_LARGE_BLOCK;
    ps_buffer buffer = {.size = n_bytes + sizeof(ps_buffer) + PS_CACHE_LINE};
    if (large)
        buffer = large_buffer(n_bytes);
    else
        buffer.base = malloc(buffer.size);
    if (!buffer.base) return NULL;
    char *block = aligned_start(buffer, large ? HUGE_PAGE : PS_CACHE_LINE);
    PS_FORBID(buffer.base, buffer.size);
    PS_ALLOW(block - sizeof buffer, sizeof buffer + n_bytes);
    ((ps_buffer *)block)[-1] = buffer;
    COUNT_ALLOCATIONS(1);
    return block;
}

void ps_free(void *block) {
    if (!block) return;
    COUNT_ALLOCATIONS(-1);
    const ps_buffer buffer = ((ps_buffer *)block)[-1];
    if (buffer.size < PS_LARGE_BLOCK + HUGE_PAGE || !ps_cache_keep(buffer)) free(buffer.base);
}
