/* What the native checks share: seeded random numbers, guarded memory, and failing. */
#ifndef HARNESS_H
#define HARNESS_H

#define _DEFAULT_SOURCE
#include "cast/convert.h"
#include "runtime/pool.h"
#include "cast/route.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#define REQUIRE(condition, ...)                                                                    \
    do {                                                                                           \
        if (condition) break;                                                                      \
        fprintf(stderr, "%s:%d: %s failed: ", __FILE__, __LINE__, #condition);                     \
        fprintf(stderr, __VA_ARGS__);                                                              \
        fputc('\n', stderr);                                                                       \
        abort();                                                                                   \
    } while (0)

#define EACH_DTYPE(t) for (const ps_dtype *t = ps_dtypes; t < ps_dtypes + PS_N_DTYPES; t++)

static inline uint64_t random_bits(void) {
    static _Thread_local uint64_t state = 1;
    return ps_noise_key(state++, 0);
}

static inline size_t random_below(size_t n) { return (size_t)(random_bits() % n); }

static inline void fill_randomly(char *bytes, size_t n) {
    for (size_t i = 0; i < n; i++) bytes[i] = (char)random_bits();
}

/* Switches to an instruction set, and returns whether this processor and build have it. */
static inline bool use_isa(const char *name) {
    return ps_select_kernels(name) && strcmp(ps_active.name, name) == 0;
}

/* Memory with an unreadable page on either side. */
typedef struct {
    char *begin, *end;
} fenced;

static inline fenced new_fenced(size_t n_bytes) {
    size_t page = (size_t)sysconf(_SC_PAGESIZE), size = (n_bytes + page - 1) / page * page;
    char *all = mmap(NULL, size + 2 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    REQUIRE(all != MAP_FAILED && !mprotect(all + page, size, PROT_READ | PROT_WRITE), "no memory");
    return (fenced){all + page, all + page + size};
}

/* Requires that `got` holds what the reference makes of `src`. */
static inline void require_reference(const ps_dtype *to, const char *got, const ps_dtype *from,
                                     const char *src, size_t n, const ps_cast *cast,
                                     uint64_t index) {
    for (size_t i = 0; i < n; i++, got += to->itemsize, src += from->itemsize) {
        char wanted[16];
        ps_cast_element(to, wanted, from, src, cast, index + i);
        REQUIRE(memcmp(got, wanted, (size_t)to->itemsize) == 0,
                "%s: %s 0x%" PRIx64 " to %s, rounding %d, overflow %d, element %zu of %zu: "
                "0x%" PRIx64 ", not 0x%" PRIx64,
                ps_active.name, from->name, ps_load_bits(src, from->log2_size), to->name,
                cast->rounding, cast->overflow, i, n, ps_load_bits(got, to->log2_size),
                ps_load_bits(wanted, to->log2_size));
    }
}

#endif
