#include "compare/sample.h"

void ps_sample_init(ps_sample *sample) {
    atomic_init(&sample->locked, false);
    for (int group = 0; group < PS_GROUPS; group++) {
        atomic_init(&sample->lowest_rank[group], 0);
        sample->counts[group] = 0;
    }
}

/* Keeps the pairs from a rank up, and returns how many those are. */
static size_t thin(ps_sampled *pairs, size_t n, int lowest_rank) {
    size_t kept = 0;
    for (size_t i = 0; i < n; i++)
        if (pairs[i].rank >= lowest_rank) pairs[kept++] = pairs[i];
    return kept;
}

void ps_sample_insert(ps_sample *sample, ps_group group, const ps_sampled *pair) {
    while (atomic_exchange(&sample->locked, true)) ps_thread_yield();
    ps_sampled *pairs = sample->pairs[group];
    size_t *count = &sample->counts[group];
    atomic_int *lowest_rank = &sample->lowest_rank[group];
    while (*count == PS_GROUP_SIZE && pair->rank >= *lowest_rank)
        *count = thin(pairs, *count, ++*lowest_rank);
    if (pair->rank >= *lowest_rank) pairs[(*count)++] = *pair;
    atomic_store(&sample->locked, false);
}
