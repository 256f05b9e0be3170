#include "runtime/status.h"

#include <stdarg.h>
#include <stdio.h>

static _Thread_local char message[512];

ps_status ps_fail(ps_status status, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    return status;
}

const char *ps_error_message(void) { return message; }

void *ps_alloc_or_fail(size_t n_bytes) {
    void *block = ps_alloc(n_bytes);
    if (!block) ps_fail(PS_MEMORY_ERROR, "cannot allocate %zu bytes", n_bytes);
    return block;
}

ps_label ps_tuple_label(const ptrdiff_t *values, int n) {
    ps_label label = {"("};
    size_t at = 1;
    int i = 0;
    for (; i < n && at + 32 < sizeof label.text; i++)
        at += (size_t)snprintf(label.text + at, 32, i ? ", %td" : "%td", values[i]);
    snprintf(label.text + at, 8, "%s", i < n ? ", ...)" : n == 1 ? ",)" : ")");
    return label;
}
