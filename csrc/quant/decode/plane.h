/* One array of a planar scheme, such as its codes or its scales, and reading rows of it. */
#ifndef PS_PLANE_H
#define PS_PLANE_H

#include "layout/tensor.h"

/* Packed entries are unsigned fields in words of one or four bytes, the first lowest. */
typedef enum {
    PS_NOT_PACKED,
    PS_ALONG_ROWS,               /* a row of words is a string of fields */
    PS_ALONG_ROWS_HIGH_FIRST,    /* two to a byte, the first in the high half */
    PS_DOWN_COLUMNS,             /* a column of words is a string of fields */
    PS_DOWN_COLUMNS_EVENS_FIRST, /* AWQ's: each eight are in the order 0 2 4 6 1 3 5 7 */
    PS_DOWN_COLUMNS_LESS_ONE,    /* GPTQ's first format; each field is stored less one */
    PS_N_PLANE_PACKINGS
} ps_plane_packing;

typedef struct {
    /* In the tensor's own orientation and rank, with any strides. NULL for an absent plane. An
     * axis of length 1 that is not packed serves any number of entries. */
    const ps_tensor *stored;
    ps_plane_packing packing;
    int bits;
    /* If not NULL, the row-major float32 numbers that the entries stand for. */
    const ps_tensor *table;
} ps_plane;

PS_INLINE bool ps_runs_down_columns(const ps_plane *p) { return p->packing >= PS_DOWN_COLUMNS; }

/* Fails unless the plane is well formed and holds `entries[a]` along each axis. */
ps_status ps_check_plane(const ps_plane *plane, const char *name, int ndim,
                         const ptrdiff_t *entries);

/* A rectangle of a plane's entries, with each row's words contiguous. */
typedef struct {
    const char *data;
    ptrdiff_t pitch;
    size_t first_word_row, first_column, n_columns;
} ps_window;

/* The room that a window of this many entries needs, if its words have to be copied. */
size_t ps_window_bytes(const ps_plane *plane, size_t n_rows, size_t n_columns);

/* Opens a window on the matrix of words at `matrix`, whose rows and columns are `strides` apart.
 * Where the columns are not adjacent, the words are copied to `stage`. */
ps_window ps_open_window(const ps_plane *plane, const char *matrix, const ptrdiff_t strides[2],
                         const size_t first[2], const size_t count[2], char *stage);

/* The window's part of a row of the plane: as stored, or unpacked into `buffer`, which has room for
 * eight more bytes than the window has columns. */
const void *ps_plane_row(const ps_plane *plane, const ps_window *window, size_t row,
                         uint8_t *buffer);

#endif
