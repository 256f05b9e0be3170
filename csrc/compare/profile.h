/* The second pass over two tensors, made if they mismatch: how the errors are spread, where they
 * lie, what tolerances would pass, and a sample from which to find their causes. Pieces merge
 * exactly. */
#ifndef PS_PROFILE_H
#define PS_PROFILE_H

#include "compare/blocks.h"
#include "compare/sample.h"

enum { PS_MAP_SIDE = 48, PS_ERROR_BINS = 9, PS_GRADES = 48 };

/* What a profile of one piece must know of the whole. */
typedef struct {
    const ptrdiff_t *shape, *corner; /* of the whole, and of the piece within it */
    double max_abs, rms;             /* the largest error, and the expected values' rms */
} ps_whole;

/* The smallest tolerances that pass every pair that any tolerance can. */
typedef struct {
    uint64_t ulps;                /* UINT64_MAX if there is a fraction */
    double ulp_error, atol, rtol; /* each with the others at zero; infinity where none would do */
    double kept_ulp_error;        /* with atol and rtol as they are */
} ps_needs;

typedef struct {
    /* Of the ulp errors. The last bin is for the mismatches that are not finite. */
    uint64_t histogram[PS_ERROR_BINS];
    /* Of the mismatches: how many have each reason, and the first one's index in the piece. */
    uint64_t reasons[PS_REASONS], first_with[PS_REASONS];
    ps_needs needs;
    double lowest, highest; /* of the actual values' finite parts */
    /* Counts of mismatches, with the last axis across and the others down. */
    uint64_t map[PS_MAP_SIDE][PS_MAP_SIDE];
    /* A mismatch's grade says how gross it is. Take the part of its error beyond one step, relative
     * to the expected magnitude plus the rms: that is below 2^(grade + 1 - PS_GRADES), but for the
     * top grade, which also has all that is worse. */
    uint64_t grades[PS_GRADES];
    /* For each grade and axis of the whole, the first and the last position of a mismatch. */
    ptrdiff_t spans[][2];
} ps_profile;

PS_INLINE size_t ps_profile_bytes(int ndim) {
    return sizeof(ps_profile) + PS_GRADES * (size_t)ndim * sizeof(ptrdiff_t[2]);
}

/* `profile` has ps_profile_bytes of room. */
ps_status ps_take_profile(const ps_comparison *comparison, const ps_whole *whole,
                          ps_profile *profile, ps_sample *sample);

#endif
