/* Nested loops over a box of elements, which step through a source and a target together. */
#ifndef PS_LOOPS_H
#define PS_LOOPS_H

#include "layout/tensor.h"

typedef struct {
    ptrdiff_t extent, dst_step, src_step;
    ptrdiff_t position;
} ps_loop;

/* Loop 0 is the innermost. */
typedef struct {
    char *dst;
    const char *src;
    int depth;
    ps_loop loop[PS_MAX_RANK];
} ps_loops;

/* Makes a loop of each axis that is longer than 1. */
PS_INLINE void ps_loops_init(ps_loops *o, char *dst, const ptrdiff_t *dst_step, const char *src,
                             const ptrdiff_t *src_step, const ptrdiff_t *extent, int rank) {
    o->dst = dst;
    o->src = src;
    o->depth = 0;
    for (int a = 0; a < rank; a++)
        if (extent[a] > 1) o->loop[o->depth++] = (ps_loop){extent[a], dst_step[a], src_step[a], 0};
}

/* The loop that has this step in the target, or in the source, or -1 if there is none. */
PS_INLINE int ps_loop_by_dst_step(const ps_loops *o, ptrdiff_t step) {
    for (int a = 0; a < o->depth; a++)
        if (o->loop[a].dst_step == step) return a;
    return -1;
}

PS_INLINE int ps_loop_by_src_step(const ps_loops *o, ptrdiff_t step) {
    for (int a = 0; a < o->depth; a++)
        if (o->loop[a].src_step == step) return a;
    return -1;
}

/* Takes a loop out, for the caller to do by other means. */
PS_INLINE ps_loop ps_take_loop(ps_loops *o, int a) {
    const ps_loop taken = o->loop[a];
    for (o->depth--; a < o->depth; a++) o->loop[a] = o->loop[a + 1];
    return taken;
}

/* Takes out the loops whose bits are set. */
PS_INLINE void ps_take_loops(ps_loops *o, uint64_t which) {
    for (int a = o->depth - 1; a >= 0; a--)
        if (which >> a & 1) ps_take_loop(o, a);
}

/* Moves to the next position. After the last one it returns false, and is at the first again. */
PS_INLINE bool ps_advance(ps_loops *o) {
    for (ps_loop *l = o->loop; l < o->loop + o->depth; l++) {
        if (++l->position < l->extent) {
            o->dst += l->dst_step;
            o->src += l->src_step;
            return true;
        }
        o->dst -= (l->extent - 1) * l->dst_step;
        o->src -= (l->extent - 1) * l->src_step;
        l->position = 0;
    }
    return false;
}

#endif
