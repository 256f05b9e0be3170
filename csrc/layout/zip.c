#include "layout/zip.h"

#include "layout/box.h"
#include "runtime/pool.h"

#include <stdlib.h>

/* Where two inputs run along different axes, a tile reaches this far along each. */
enum { LEAD_SIDE = 128, CROSS_SIDE = 64, TILE_ELEMENTS = LEAD_SIDE * CROSS_SIDE };

typedef struct {
    _Alignas(64) atomic_bool taken;
} claim;

typedef struct {
    const ps_reduction *reduction;
    const ps_tensor *const *inputs;
    int n_inputs, ndim;
    const ptrdiff_t *shape;
    ptrdiff_t strides[PS_ZIP_INPUTS][PS_MAX_RANK], tile[PS_MAX_RANK];
    int order[PS_MAX_RANK];
    size_t n_tiles, tile_elements;
    /* An input whose tiles are not contiguous is copied to its stage, at this scratch offset. */
    bool staged[PS_ZIP_INPUTS];
    size_t stage_at[PS_ZIP_INPUTS];
    /* A thread borrows one of the states for each run of tiles. A claim precedes each. */
    char *states;
    size_t n_states, state_pitch;
} zip;

bool ps_broadcasts_to(const ps_tensor *t, const ps_tensor *like) {
    const int missing = like->ndim - t->ndim;
    bool fits = missing >= 0;
    for (int axis = 0; fits && axis < t->ndim; axis++)
        fits = t->shape[axis] == 1 || t->shape[axis] == like->shape[missing + axis];
    return fits;
}

/* ---- Planning ---- */

static void broadcast_strides(const ps_tensor *t, int ndim, ptrdiff_t *strides) {
    for (int axis = 0, own = t->ndim - ndim; axis < ndim; axis++, own++)
        strides[axis] = own >= 0 && t->shape[own] > 1 ? t->strides[own] : 0;
}

/* Lists the axes by their strides in one input. A broadcast axis counts as the slowest. */
static void order_axes(const zip *z, int input, int *order) {
    const ptrdiff_t *strides = z->strides[input];
    for (int placed = 0; placed < z->ndim; placed++) {
        const int axis = z->ndim - 1 - placed;
        const size_t slowness = (size_t)llabs(strides[axis]) - 1;
        int at = placed;
        for (; at > 0 && (size_t)llabs(strides[order[at - 1]]) - 1 > slowness; at--)
            order[at] = order[at - 1];
        order[at] = axis;
    }
}

/* Grows the tile along the axes in `order`, to no more than `limit` elements. */
static void grow_tile(zip *z, const int *order, size_t limit) {
    for (int i = 0; i < z->ndim; i++) {
        const int axis = order[i];
        const size_t others = z->tile_elements / (size_t)z->tile[axis];
        z->tile[axis] = PS_MIN(z->shape[axis], (ptrdiff_t)(limit / others));
        z->tile_elements = others * (size_t)z->tile[axis];
        if (z->tile[axis] < z->shape[axis]) return;
    }
}

static void choose_tile(zip *z) {
    z->tile_elements = z->n_tiles = 1;
    for (int axis = 0; axis < z->ndim; axis++) z->tile[axis] = 1;
    order_axes(z, 0, z->order);
    for (int input = 1; input < z->n_inputs && z->ndim > 1; input++) {
        int cross[PS_MAX_RANK];
        order_axes(z, input, cross);
        if (cross[0] == z->order[0] || !z->strides[input][z->order[0]]) continue;
        grow_tile(z, z->order, LEAD_SIDE);
        grow_tile(z, cross, z->tile_elements * CROSS_SIDE);
        break;
    }
    grow_tile(z, z->order, TILE_ELEMENTS);
    for (int axis = 0; axis < z->ndim; axis++)
        z->n_tiles *= (size_t)((z->shape[axis] - 1) / z->tile[axis] + 1);
}

/* Whether every tile is contiguous, the shorter ones at the edges included. */
static bool tiles_are_contiguous(const zip *z, int input) {
    ptrdiff_t unit = z->inputs[input]->dtype->itemsize;
    bool cut = false;
    for (int i = 0; i < z->ndim; i++) {
        const int axis = z->order[i];
        if (z->tile[axis] > 1 && (cut || z->strides[input][axis] != unit)) return false;
        cut |= z->tile[axis] < z->shape[axis];
        unit *= z->tile[axis];
    }
    return true;
}

/* ---- Running ---- */

static void fetch_tile(const zip *z, size_t number, ps_tile *tile, char *scratch) {
    tile->size = 1;
    for (int i = 0; i < z->ndim; i++) {
        const int axis = z->order[i];
        const size_t along = (size_t)((z->shape[axis] - 1) / z->tile[axis] + 1);
        tile->corner[axis] = (ptrdiff_t)(number % along) * z->tile[axis];
        tile->extent[axis] = PS_MIN(z->tile[axis], z->shape[axis] - tile->corner[axis]);
        tile->size *= (size_t)tile->extent[axis];
        number /= along;
    }
    PS_ASSERT(tile->size <= z->tile_elements);
    for (int input = 0; input < z->n_inputs; input++) {
        const ps_tensor *t = z->inputs[input];
        tile->data[input] = t->data;
        for (int axis = 0; axis < z->ndim; axis++)
            tile->data[input] += tile->corner[axis] * z->strides[input][axis];
        if (!z->staged[input]) continue;

        ptrdiff_t steps[PS_MAX_RANK], step = t->dtype->itemsize;
        for (int i = 0; i < z->ndim; step *= tile->extent[z->order[i++]]) steps[z->order[i]] = step;
        char *stage = scratch + z->stage_at[input];
        ps_copy_box(stage, steps, tile->data[input], z->strides[input], tile->extent, z->ndim,
                    t->dtype->log2_size);
        tile->data[input] = stage;
    }
}

static claim *claim_at(const zip *z, size_t i) { return (claim *)(z->states + i * z->state_pitch); }

static void visit_tiles(const void *context, size_t begin, size_t end, char *scratch) {
    const zip *z = context;
    /* Neighbouring tiles tend to go to one thread, which then finds its last state again. */
    size_t mine = begin / ((z->n_tiles - 1) / z->n_states + 1);
    while (atomic_exchange(&claim_at(z, mine)->taken, true)) mine = (mine + 1) % z->n_states;

    ps_tile tile;
    tile.ndim = z->ndim;
    tile.shape = z->shape;
    tile.order = z->order;
    for (size_t number = begin; number < end; number++) {
        fetch_tile(z, number, &tile, scratch);
        z->reduction->visit(z->reduction->context, claim_at(z, mine) + 1, &tile, scratch);
    }
    atomic_store(&claim_at(z, mine)->taken, false);
}

ps_status ps_zip_reduce(const ps_reduction *r, void *state, const ps_tensor *const *inputs,
                        int n_inputs) {
    PS_ASSERT(n_inputs >= 1 && n_inputs <= PS_ZIP_INPUTS);
    if (!inputs[0]->size) return PS_OK;
    zip z;
    z.reduction = r;
    z.inputs = inputs;
    z.n_inputs = n_inputs;
    z.ndim = inputs[0]->ndim;
    z.shape = inputs[0]->shape;
    for (int input = 0; input < n_inputs; input++) {
        PS_ASSERT(ps_broadcasts_to(inputs[input], inputs[0]));
        broadcast_strides(inputs[input], z.ndim, z.strides[input]);
    }
    choose_tile(&z);
    size_t scratch_bytes = ps_whole_lines(r->scratch_bytes);
    for (int input = 0; input < n_inputs; input++) {
        z.staged[input] = !tiles_are_contiguous(&z, input);
        z.stage_at[input] = scratch_bytes;
        if (z.staged[input])
            scratch_bytes += ps_whole_lines(z.tile_elements << inputs[input]->dtype->log2_size);
    }

    const size_t n_threads = (size_t)ps_get_num_threads();
    z.n_states = PS_MIN(z.n_tiles, n_threads);
    z.state_pitch = sizeof(claim) + ps_whole_lines(r->state_bytes);
    if (!(z.states = ps_alloc_or_fail(z.n_states * z.state_pitch))) return PS_MEMORY_ERROR;
    for (size_t i = 0; i < z.n_states; i++) {
        atomic_init(&claim_at(&z, i)->taken, false);
        memcpy(claim_at(&z, i) + 1, state, r->state_bytes);
    }
    const ps_status status =
        ps_parallel_for(z.n_tiles, z.tile_elements * r->work, scratch_bytes, visit_tiles, &z);
    const ps_float_state saved = ps_float_enter();
    for (size_t i = 0; !status && i < z.n_states; i++)
        r->merge(r->context, state, claim_at(&z, i) + 1);
    ps_float_leave(saved);
    ps_free(z.states);
    return status;
}

void ps_tile_position(const ps_tile *tile, size_t i, ptrdiff_t *position) {
    PS_ASSERT(i < tile->size);
    for (int k = 0; k < tile->ndim; k++) {
        const int axis = tile->order[k];
        position[axis] = tile->corner[axis] + (ptrdiff_t)(i % (size_t)tile->extent[axis]);
        i /= (size_t)tile->extent[axis];
    }
}

uint64_t ps_tile_index(const ps_tile *tile, size_t i) {
    ptrdiff_t position[PS_MAX_RANK];
    ps_tile_position(tile, i, position);
    uint64_t index = 0;
    for (int axis = 0; axis < tile->ndim; axis++)
        index = index * (uint64_t)tile->shape[axis] + (uint64_t)position[axis];
    return index;
}
