/* Gets a new result its pages in a few calls, which takes about half as long as a fault for each.
 */
#ifndef PS_PREFAULT_H
#define PS_PREFAULT_H

#include "layout/tensor.h"

/* `t` is row-major, and about to be written whole. It holds anything afterwards. */
ps_status ps_prefault(const ps_tensor *t);

#endif
