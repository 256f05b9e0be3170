/* What one tensor holds. A complex element counts as its magnitude. Pieces merge exactly. */
#ifndef PS_SUMMARY_H
#define PS_SUMMARY_H

#include "number/exact.h"
#include "layout/tensor.h"

enum { PS_LOWEST_EXPONENT = -1074, PS_BINADES = 1024 - PS_LOWEST_EXPONENT };

typedef struct {
    uint64_t zeros, nans, infinities;
    /* The rest is of the finite values. */
    uint64_t binades[PS_BINADES]; /* from PS_LOWEST_EXPONENT up */
    ps_exact_sum sum, squares;
    double low, high;
    /* The same exactly, for a 64-bit integer dtype: its bits, with the sign bit flipped. */
    uint64_t low_bits, high_bits;
} ps_summary;

ps_status ps_summarize(const ps_tensor *t, ps_summary *summary);

#endif
