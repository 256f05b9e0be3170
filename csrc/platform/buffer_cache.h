/* Keeps a few large buffers for a moment after they are freed. The system must clear every page
 * of a fresh one, which costs more than most conversions do. */
#ifndef PS_BUFFER_CACHE_H
#define PS_BUFFER_CACHE_H

#include "platform/platform.h"

/* What malloc gave. */
typedef struct {
    char *base;
    size_t size;
} ps_buffer;

/* Returns the base of a buffer of this size. If it has none, it frees as much of the others and
 * returns NULL, so that the cache does not add to the peak of the memory that ps_alloc holds. */
char *ps_cache_take(size_t size);

/* Returns whether the cache took the buffer over. */
bool ps_cache_keep(ps_buffer buffer);

/* Empties the cache in a forked child, which has no thread to do so later, and which shares the
 * buffers' pages with its parent. The caller holds the lock. */
void ps_cache_forget(void);

/* Tell AddressSanitizer which bytes of a buffer may be touched. */
#if defined(__has_feature) && !defined(__SANITIZE_ADDRESS__)
#if __has_feature(address_sanitizer)
#define PS_ADDRESS_SANITIZER
#endif
#endif
#if defined(PS_ADDRESS_SANITIZER) || defined(__SANITIZE_ADDRESS__)
void __asan_poison_memory_region(const volatile void *start, size_t n_bytes);
void __asan_unpoison_memory_region(const volatile void *start, size_t n_bytes);
#define PS_FORBID(start, n_bytes) __asan_poison_memory_region(start, n_bytes)
#define PS_ALLOW(start, n_bytes) __asan_unpoison_memory_region(start, n_bytes)
#else
#define PS_FORBID(start, n_bytes) ((void)0)
#define PS_ALLOW(start, n_bytes) ((void)0)
#endif

#endif
