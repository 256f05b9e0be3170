/* Cuts a tensor whose elements form groups into patches, and reads them.
 *
 * A group is a box of elements that share a scale. A patch is a box that fits the cache, and is one
 * work item. It is read in rows along one axis, which need not be the last. */
#ifndef PS_QUANTIZE_PATCHES_H
#define PS_QUANTIZE_PATCHES_H

#include "cast/route.h"
#include "layout/tensor.h"

/* In elements. With more, the prefetches that go with a stretch come in too large a burst. */
enum { PS_MAX_STRETCH = 1024 };

/* Axis 0 is the last in row-major order. Axes of length 1 are dropped, and others may be merged. */
typedef struct {
    const ps_tensor *src;
    ps_route widen; /* to the dtype in which the values are handed out */
    int rank, row_axis;
    ptrdiff_t size[PS_MAX_RANK], group[PS_MAX_RANK], extent[PS_MAX_RANK];
    ptrdiff_t src_step[PS_MAX_RANK];                            /* in bytes */
    ptrdiff_t index_step[PS_MAX_RANK], scale_step[PS_MAX_RANK]; /* row-major, in elements */
    bool splits_groups;                                         /* a group spans patches */
    size_t n_patches, n_groups;
    size_t max_elements, max_groups; /* of one patch */
} ps_patches;

/* `src` must have elements, and `group` has a length of at least 1 for each of its axes. With
 * `in_order`, rows run along the last axis, so the elements of a stretch have consecutive indices.
 */
ps_status ps_patches_init(ps_patches *p, const ps_tensor *src, const ptrdiff_t *group,
                          const ps_dtype *values, bool in_order);

/* A patch, and how far it has been read. Its own arrays have the row axis fastest. */
typedef struct {
    const ps_patches *patches;
    ptrdiff_t first[PS_MAX_RANK], extent[PS_MAX_RANK], groups[PS_MAX_RANK];
    ptrdiff_t element_step[PS_MAX_RANK], group_step[PS_MAX_RANK]; /* in its own arrays */
    size_t n_elements, n_groups;
    size_t first_index, first_scale; /* row-major, in the whole tensor */

    const char *data;
    ptrdiff_t data_step[PS_MAX_RANK];
    ptrdiff_t ahead; /* from an element to its like in the next patch, or 0 */
    char *widened;
    size_t widened_row;
    size_t row, at, row_group, row_index;
    const char *row_data;
} ps_patch;

/* The memory that ps_open_patch needs, a multiple of 64 bytes. */
size_t ps_patch_bytes(const ps_patches *p);
ps_patch *ps_open_patch(const ps_patches *p, size_t number, char *memory);

/* Part of a row: `count` groups, or parts of groups, of `repeat` values each. */
typedef struct {
    const char *values;
    size_t count, repeat;
    size_t element, group; /* of the first value, in the patch's own arrays */
    size_t index;          /* of the first value, row-major in the whole tensor */
} ps_patch_stretch;

/* Gives each stretch in turn, then returns false, and starts over. The last reading of a patch
 * `looks_ahead`, and so brings the next patch into the cache. */
bool ps_next_stretch(ps_patch *patch, bool looks_ahead, ps_patch_stretch *s);

#endif
