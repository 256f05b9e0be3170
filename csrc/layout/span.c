#include "layout/span.h"

#include "layout/box.h"

/* Axis 0 is the fastest, as ps_copy_box prefers. */
typedef struct {
    char *corner;
    int rank;
    size_t size;
    ptrdiff_t extent[PS_MAX_RANK], step[PS_MAX_RANK], buffer_step[PS_MAX_RANK];
} box;

/* The largest box that a span starts with. A span is at most two boxes for each axis. */
static void find_first_box(box *b, const ps_tensor *t, size_t first, size_t n) {
    PS_ASSERT(t->ndim > 0 && n > 0 && first + n <= (size_t)t->size);
    b->corner = t->data;
    b->rank = 0;
    b->size = 1;
    bool grows = true;
    for (int a = t->ndim - 1; a >= 0; a--) {
        const size_t length = (size_t)t->shape[a], at = first % length;
        first /= length;
        b->corner += (ptrdiff_t)at * t->strides[a];
        if (!grows) continue;
        const size_t extent = PS_MIN(length - at, n / b->size);
        b->extent[b->rank] = (ptrdiff_t)extent;
        b->step[b->rank] = t->strides[a];
        b->buffer_step[b->rank++] = (ptrdiff_t)b->size * t->dtype->itemsize;
        b->size *= extent;
        grows = extent == length;
    }
}

void ps_read_span(char *buffer, const ps_tensor *t, size_t first, size_t n) {
    const int log2_size = t->dtype->log2_size;
    box b;
    for (size_t done = 0; done < n; done += b.size) {
        find_first_box(&b, t, first + done, n - done);
        ps_copy_box(buffer + (done << log2_size), b.buffer_step, b.corner, b.step, b.extent, b.rank,
                    log2_size);
    }
}

void ps_write_span(const ps_tensor *t, size_t first, const char *buffer, size_t n) {
    const int log2_size = t->dtype->log2_size;
    box b;
    for (size_t done = 0; done < n; done += b.size) {
        find_first_box(&b, t, first + done, n - done);
        ps_copy_box(b.corner, b.step, buffer + (done << log2_size), b.buffer_step, b.extent, b.rank,
                    log2_size);
    }
}
