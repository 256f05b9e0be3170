/* A sample of pairs that depends only on their indices, whatever the threads and the pieces.
 *
 * A pair's rank is the number of leading zeros in a hash of its index, so one in 2^r has a rank of
 * at least r. Each group keeps the pairs from the lowest rank at which they all fit. */
#ifndef PS_SAMPLE_H
#define PS_SAMPLE_H

#include "compare/pair.h"

/* Rare kinds of pair decide between causes, so each kind is sampled apart. A pair belongs to the
 * first that fits it. */
typedef enum {
    PS_SUBNORMAL_PAIRS, /* the expected value is subnormal in the working format */
    PS_GROSS_PAIRS,     /* a mismatch that is not finite, or whose error is among the largest */
    PS_TINY_PAIRS,      /* the expected value is subnormal in float16 */
    PS_MISMATCHES,
    PS_NEAR_TIES, /* a match that is about half a step off */
    PS_OTHER_PAIRS,
    PS_GROUPS
} ps_group;

enum { PS_GROUP_SIZE = 1024 };

typedef struct {
    uint64_t index;
    double actual[2], expected[2];
    int32_t rank, mismatch;
} ps_sampled;

typedef struct {
    atomic_int lowest_rank[PS_GROUPS];
    _Alignas(64) atomic_bool locked; /* guards the rest */
    size_t counts[PS_GROUPS];
    ps_sampled pairs[PS_GROUPS][PS_GROUP_SIZE]; /* in no order */
} ps_sample;

void ps_sample_init(ps_sample *sample);
/* Any thread may call it. */
void ps_sample_insert(ps_sample *sample, ps_group group, const ps_sampled *pair);

PS_INLINE int ps_sample_rank(uint64_t index) {
    uint64_t hash = (index + 1) * UINT64_C(0x9e3779b97f4a7c15);
    hash = (hash ^ hash >> 32) * UINT64_C(0xd6e8feb86659fd93);
    return ps_leading_zeros(hash | 1);
}

/* Few pairs pass this, and get as far as the lock. */
PS_INLINE bool ps_sample_wants(ps_sample *sample, ps_group group, int rank) {
    return rank >= atomic_load_explicit(&sample->lowest_rank[group], memory_order_relaxed);
}

#endif
