/* For ThreadSanitizer: callers share the pool and both caches while its size changes, workers
 * fail to start, and jobs are interrupted. */
#include "harness.h"

#include <pthread.h>

enum { N_CALLERS = 3, LONGEST = 1 << 19 };
static atomic_long n_converted;

/* No two threads may get the same block from the buffer cache. */
static void use_large_block(size_t size_class, char mark) {
    volatile char *block = ps_alloc((size_t)PS_LARGE_BLOCK << size_class);
    REQUIRE(block, "no memory");
    block[0] = mark;
    ps_thread_yield();
    REQUIRE(block[0] == mark, "a block was given out twice");
    ps_free((void *)block);
}

static void *call(void *number) {
    char *src = malloc(LONGEST), *dst = malloc(16 * LONGEST);
    fill_randomly(src, LONGEST);
    for (size_t round = 0; round < 60; round++) {
        const ps_dtype *from = PS_TYPE(E4M3FN) + round % 4,
                       *to = &ps_dtypes[round * 7 % PS_N_DTYPES];
        ptrdiff_t n = LONGEST >> (round + (size_t)number) % 6;
        const ps_tensor source = {src, from, 1, .size = n, &n, &(ptrdiff_t){1}};
        const ps_tensor target = {dst, to, 1, .size = n, &n, &(ptrdiff_t){to->itemsize}};
        ps_set_num_threads(1 + (int)((round + (size_t)number) % 5));
        REQUIRE(!ps_convert(&target, &source, PS_PLAIN_CAST, NULL), "%s", ps_error_message());
        for (ptrdiff_t at = 0; at < n; at += 997)
            require_reference(to, dst + (at << to->log2_size), from, src + at, 1, PS_PLAIN_CAST, 0);
        n_converted++;
        use_large_block(round % 2, (char)(size_t)number);
    }
    free(src);
    free(dst);
    return NULL;
}

static void count(const void *total, size_t begin, size_t end, PS_UNUSED char *scratch) {
    atomic_fetch_add((atomic_size_t *)total, end - begin);
}

static bool always(void) { return true; }

int main(void) {
    ps_select_kernels(NULL);
    ps_set_num_threads(4);
    for (long refused = 1; refused <= 2; refused++) {
        atomic_size_t total = 0;
        ps_fault_countdown = refused; /* the job allocates nothing, so a thread start fails */
        REQUIRE(!ps_parallel_for(1000, 1 << 20, 0, count, &total) && total == 1000, "lost items");
        REQUIRE(ps_fault_countdown <= 0, "no thread was refused");
    }

    pthread_t callers[N_CALLERS];
    for (size_t i = 0; i < N_CALLERS; i++) pthread_create(&callers[i], NULL, call, (void *)i);
    for (size_t i = 0; i < N_CALLERS; i++) pthread_join(callers[i], NULL);

    atomic_size_t total = 0;
    ps_should_stop = always;
    REQUIRE(ps_parallel_for((size_t)1 << 50, 1 << 20, 0, count, &total) == PS_INTERRUPTED,
            "ran on");
    printf("%ld concurrent conversions equal the reference\n", n_converted);
}
