/* Reads a few tensors of one shape side by side, a tile at a time, and reduces them in parallel.
 * Tiles come in no fixed order, so a reduction must give the same result in any. */
#ifndef PS_ZIP_H
#define PS_ZIP_H

#include "layout/tensor.h"

enum { PS_ZIP_INPUTS = 3 };

/* A box of elements, contiguous and in the same order for every input. */
typedef struct {
    const char *data[PS_ZIP_INPUTS];
    size_t size;
    int ndim;
    const ptrdiff_t *shape; /* of the inputs */
    const int *order;       /* their axes, the fastest within the tile first */
    ptrdiff_t corner[PS_MAX_RANK], extent[PS_MAX_RANK];
} ps_tile;

typedef struct {
    /* Adds a tile to a state, between ps_float_enter and ps_float_leave. */
    void (*visit)(const void *context, void *state, const ps_tile *tile, void *scratch);
    void (*merge)(const void *context, void *state, const void *other);
    const void *context;
    size_t state_bytes, scratch_bytes;
    size_t work; /* per element; see pool.h */
} ps_reduction;

/* Adds every element to `state`, which starts as the reduction of nothing and holds no pointer to
 * itself. The first input gives the shape, and the others must broadcast to it. */
ps_status ps_zip_reduce(const ps_reduction *reduction, void *state, const ps_tensor *const *inputs,
                        int n_inputs);

/* Whether `t` broadcasts to the shape of `like`, by NumPy's rule. */
bool ps_broadcasts_to(const ps_tensor *t, const ps_tensor *like);

/* Where element `i` of a tile lies in the inputs: its position, and its row-major index. */
void ps_tile_position(const ps_tile *tile, size_t i, ptrdiff_t *position);
uint64_t ps_tile_index(const ps_tile *tile, size_t i);

#endif
