/* What the project needs from the processor and the operating system. */
#ifndef PS_PLATFORM_H
#define PS_PLATFORM_H

#include "platform/compiler.h"

#include <stdatomic.h>

/* ---- cpu.c ---- */

bool ps_cpu_has_avx2(void);   /* with F16C and FMA */
bool ps_cpu_has_avx512(void); /* F, BW, DQ and VL */
bool ps_cpu_has_avx512_vbmi(void);
/* A hint for the body of a spin loop. */
void ps_cpu_relax(void);

typedef struct {
    uint64_t control, status;
} ps_float_state;

/* Sets this thread to round to nearest, keep subnormals and trap nothing, which all of the
 * project's floating-point arithmetic assumes. Returns what ps_float_leave puts back. */
ps_float_state ps_float_enter(void);
void ps_float_leave(ps_float_state saved);

/* ---- memory.c and buffer_cache.c ---- */

enum { PS_LARGE_BLOCK = 4 << 20, PS_DEFAULT_CACHE_BYTES = 256 << 20 };

/* Memory aligned to a cache line, or NULL. It may hold earlier data, so the caller writes every
 * byte that it shows. Large blocks ask for huge pages. */
void *ps_alloc(size_t n_bytes);
void ps_free(void *block);
/* How far from its start a block of this size asks for them. That may be past its end. */
size_t ps_bytes_in_huge_pages(size_t n_bytes);

/* Bounds the large blocks that are kept for reuse after ps_free. 0 keeps none. */
void ps_set_cache_limit(size_t n_bytes);

#ifdef PS_FAULT_INJECTION
/* For tests: the allocation or thread start that counts this down to zero fails. */
extern atomic_long ps_fault_countdown;
extern atomic_long ps_live_allocations;
#define PS_INJECTED_FAULT() (atomic_fetch_sub(&ps_fault_countdown, 1) == 1)
#else
#define PS_INJECTED_FAULT() false
#endif

/* ---- systems/: pages ---- */

/* Whether the page at `address` is in memory, so that a write to it costs no page fault. */
bool ps_is_resident(const void *address);

/* A hint that these bytes are about to be written. It changes none of them. */
void ps_populate(char *start, size_t n_bytes);

/* Maps the first `n_bytes` of a file, read-only, or returns NULL with errno set. The descriptor
 * may then be closed, so a model of many shards does not use up the process's descriptors. */
char *ps_map_file(int descriptor, size_t n_bytes);
void ps_unmap_file(char *start, size_t n_bytes);

/* Takes the pages of part of a mapped file out of the process's resident memory. They stay
 * readable: the system brings them back from its cache or the file. */
void ps_release_pages(const char *start, size_t n_bytes);

/* ---- systems/: threads and time ---- */

/* The CPUs that this process may run on. */
int ps_cpu_count(void);
/* The CPUs' worth of time that Linux's control groups allow this process, rounded up, or INT_MAX
 * if nothing limits it. `root` goes before /proc and /sys, and is "" outside tests. */
int ps_cpu_quota(const char *root);
int64_t ps_clock_ns(void);
void ps_thread_yield(void);
/* Windows has no main thread of its own, and so takes the one that has called the first. */
void ps_mark_main_thread(void);
bool ps_is_main_thread(void);
/* The CPU that this thread is on, or -1 if the system does not say. */
int ps_current_cpu(void);
/* Moves this thread off `cpu` if it is there, without binding it anywhere. */
void ps_thread_leave_cpu(int cpu);
/* Starts a detached thread that takes no signals. Returns false if the system refuses. */
bool ps_thread_start(void *(*main)(void *));
/* Sleeps until ps_thread_wake picks this thread, unless `*word` is no longer `seen`. */
void ps_thread_sleep(const atomic_uint *word, unsigned seen);
void ps_thread_wake(int n_threads);
/* Has `reset` called in the child of every later fork. Call it once. */
bool ps_on_fork(void (*reset)(void));

#endif
