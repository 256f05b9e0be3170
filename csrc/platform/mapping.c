#define _DEFAULT_SOURCE
#include "platform/mapping.h"

#include <sys/mman.h>
#include <unistd.h>

char *ps_map_file(int descriptor, size_t n_bytes) {
    void *start = mmap(NULL, n_bytes, PROT_READ, MAP_PRIVATE, descriptor, 0);
    return start == MAP_FAILED ? NULL : start;
}

void ps_unmap_file(char *start, size_t n_bytes) { munmap(start, n_bytes); }

void ps_release_pages(const char *start, size_t n_bytes) {
    const size_t into_page = (uintptr_t)start % (size_t)sysconf(_SC_PAGESIZE);
    madvise((void *)(start - into_page), n_bytes + into_page, MADV_DONTNEED);
}
