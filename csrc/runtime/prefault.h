/* Gets a new result its pages in a few calls, which takes about half as long as a fault for each.
 */
#ifndef PS_PREFAULT_H
#define PS_PREFAULT_H

#include "runtime/status.h"

/* `block` is about to be written whole. It holds anything afterwards. */
ps_status ps_prefault(char *block, size_t n_bytes);

#endif
