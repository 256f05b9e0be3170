/* Copies a box whose inner axes are short, where calling a kernel for one or two of them would cost
 * more than the copying.
 *
 * Both ways list where the source has each element of a run of the target, and follow that pattern
 * for every run. They return false, and leave the loops as they were, if the box does not suit. */
#ifndef PS_SHORT_AXES_H
#define PS_SHORT_AXES_H

#include "layout/loops.h"

enum { PS_MAX_PATTERN = 128 }; /* elements */

/* Puts together 16 bytes of the target at a time. */
bool ps_copy_by_shuffles(ps_loops *o, int log2_size);

/* Copies an element at a time, if the runs have at least `least` elements. */
bool ps_copy_by_list(ps_loops *o, ptrdiff_t least, int log2_size);

#endif
