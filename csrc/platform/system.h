/* What the rest of platform/ needs from the operating system. systems/ defines it. */
#ifndef PS_SYSTEM_H
#define PS_SYSTEM_H

#include "platform/platform.h"

/* Whether the system gives a thread the registers of AVX-512 at their first use. Until then, the
 * processor reports them as turned off. */
bool ps_enables_avx512_on_demand(void);

/* A hint that a fresh block is about to be written whole. */
void ps_ask_for_huge_pages(void *start, size_t n_bytes);

/* Not on Windows. */
char *ps_start_of_page(const void *address);

void ps_sleep_ns(int64_t duration);

/* The buffer cache's lock. Taking it returns whether the child of a fork will find it free, and
 * will have called ps_cache_forget. */
bool ps_lock_cache(void);
void ps_unlock_cache(void);

#endif
