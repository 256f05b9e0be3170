/* How the core reports failure. It never prints or aborts. */
#ifndef PS_STATUS_H
#define PS_STATUS_H

#include "platform/platform.h"

typedef enum {
    PS_OK,
    PS_TYPE_ERROR,
    PS_VALUE_ERROR,
    PS_OVERFLOW_ERROR,
    PS_MEMORY_ERROR,
    PS_INTERRUPTED,
} ps_status;

/* Records a message for the calling thread and returns `status`. */
ps_status ps_fail(ps_status status, const char *format, ...) PS_PRINTF(2, 3);
const char *ps_error_message(void);

/* ps_alloc, with a failure recorded as PS_MEMORY_ERROR. */
void *ps_alloc_or_fail(size_t n_bytes);

#define PS_TRY(call)                                                                               \
    do {                                                                                           \
        ps_status tried = (call);                                                                  \
        if (tried) return tried;                                                                   \
    } while (0)

/* A string that fits a message, returned by value. */
typedef struct {
    char text[160];
} ps_label;

/* Formats numbers as Python does a tuple, cut short if it is long. */
ps_label ps_tuple_label(const ptrdiff_t *values, int n);

#endif
