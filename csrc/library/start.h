/* Readies the core, for Python or for a C program. */
#ifndef PS_START_H
#define PS_START_H

#include "runtime/status.h"

/* Chooses the kernels, the number of threads and the size of the cache, as the environment says.
 * Any thread may call it at any time, and once it has succeeded it does nothing. */
ps_status ps_start(void);

#endif
