/* Cuts a tensor whose elements form groups into tiles, and reads them.
 *
 * A group is a box of elements that share a scale. A tile is a box that fits the cache, and is one
 * work item. It is read in rows along one axis, which need not be the last. */
#ifndef PS_QUANTIZE_TILES_H
#define PS_QUANTIZE_TILES_H

#include "cast/route.h"
#include "layout/tensor.h"

#include <stdatomic.h>

/* In elements. With more, the prefetches that go with a run come in too large a burst. */
enum { PS_MAX_RUN = 1024 };

/* Axis 0 is the last in row-major order. Axes of length 1 are dropped, and others may be merged. */
typedef struct {
    const ps_tensor *src;
    ps_route widen; /* to the dtype in which the values are handed out */
    int rank, row_axis;
    ptrdiff_t size[PS_MAX_RANK], group[PS_MAX_RANK], extent[PS_MAX_RANK];
    ptrdiff_t src_step[PS_MAX_RANK];                            /* in bytes */
    ptrdiff_t index_step[PS_MAX_RANK], scale_step[PS_MAX_RANK]; /* row-major, in elements */
    bool splits_groups;                                         /* a group spans tiles */
    size_t n_tiles, n_groups;
    size_t max_elements, max_groups; /* of one tile */
} ps_tiling;

/* `src` must have elements, and `group` has a length of at least 1 for each of its axes. With
 * `in_order`, rows run along the last axis, so the elements of a run have consecutive indices.
 */
ps_status ps_tiling_init(ps_tiling *p, const ps_tensor *src, const ptrdiff_t *group,
                         const ps_dtype *values, bool in_order);

/* A tile, and how far it has been read. Its own arrays have the row axis fastest. */
typedef struct {
    const ps_tiling *tiling;
    ptrdiff_t first[PS_MAX_RANK], extent[PS_MAX_RANK], groups[PS_MAX_RANK];
    ptrdiff_t element_step[PS_MAX_RANK], group_step[PS_MAX_RANK]; /* in its own arrays */
    size_t n_elements, n_groups;
    size_t first_index, first_scale; /* row-major, in the whole tensor */

    const char *data;
    ptrdiff_t data_step[PS_MAX_RANK];
    ptrdiff_t ahead; /* from an element to its like in the next tile, or 0 */
    char *widened;
    size_t widened_row;
    size_t row, at, row_group, row_index;
    const char *row_data;
} ps_group_tile;

/* The memory that ps_open_group_tile needs, a multiple of 64 bytes. */
size_t ps_group_tile_bytes(const ps_tiling *p);
ps_group_tile *ps_open_group_tile(const ps_tiling *p, size_t number, char *memory);

/* Part of a row: `count` groups, or parts of groups, of `repeat` values each. */
typedef struct {
    const char *values;
    size_t count, repeat;
    size_t element, group; /* of the first value, in the tile's own arrays */
    size_t index;          /* of the first value, row-major in the whole tensor */
} ps_group_run;

/* Gives each run in turn, then returns false, and starts over. The last reading of a tile
 * `looks_ahead`, and so brings the next tile into the cache. */
bool ps_next_run(ps_group_tile *tile, bool looks_ahead, ps_group_run *s);

/* A maximum does not depend on the order, so threads may merge theirs in any. */
static inline void ps_raise_shared(_Atomic uint32_t *shared, uint32_t key) {
    uint32_t seen = atomic_load_explicit(shared, memory_order_relaxed);
    while (key > seen && !atomic_compare_exchange_weak(shared, &seen, key)) {
    }
}

#endif
