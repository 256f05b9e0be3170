/* Copies elements that are consecutive in row-major order between a tensor in any layout and a
 * contiguous buffer, on the calling thread. */
#ifndef PS_SPAN_H
#define PS_SPAN_H

#include "layout/tensor.h"

/* `first` is a row-major index, and the tensor has at least one axis. */
void ps_read_span(char *buffer, const ps_tensor *t, size_t first, size_t n);
void ps_write_span(const ps_tensor *t, size_t first, const char *buffer, size_t n);

#endif
