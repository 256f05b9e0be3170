/* The one part of a GGUF header that is long: arrays of strings, such as a vocabulary. */
#ifndef PS_FILES_GGUF_H
#define PS_FILES_GGUF_H

#include "runtime/status.h"

/* Checks the value of GGUF type `type` at `*offset`, and moves `*offset` past it. A value that
 * runs past `length` is no error here: it leaves `*offset` at `length + 1`. */
ps_status ps_gguf_skip_value(const uint8_t *bytes, size_t length, uint32_t type, size_t *offset);

#endif
