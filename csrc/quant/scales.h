/* Which scale belongs to which element of a quantized tensor. */
#ifndef PS_SCALES_H
#define PS_SCALES_H

#include "layout/tensor.h"

/* The tensor, seen as (outer, length, inner) around the scaled axis. */
typedef struct {
    enum { PS_PER_TENSOR, PS_PER_CHANNEL, PS_PER_BLOCK } scheme;
    size_t outer, length, inner;
    size_t block, n_blocks; /* along the axis; a channel is a block of 1 */
} ps_scales;

/* `axis` is -1 for one scale, and `block` is 0 for one a channel. */
PS_INLINE ps_scales ps_scales_of(const ps_tensor *t, int axis, size_t block) {
    ps_scales s = {axis < 0 ? PS_PER_TENSOR : block ? PS_PER_BLOCK : PS_PER_CHANNEL, 1, 1, 1, 1, 1};
    for (int a = 0; a < t->ndim; a++)
        *(a < axis ? &s.outer : a == axis ? &s.length : &s.inner) *= (size_t)t->shape[a];
    s.block = PS_MAX(PS_MIN(block, s.length), 1);
    s.n_blocks = (s.length + s.block - 1) / s.block;
    /* Whole blocks along the last axis run on from row to row. */
    if (s.scheme == PS_PER_BLOCK && s.inner == 1 && s.length % s.block == 0)
        s.length *= s.outer, s.n_blocks *= s.outer, s.outer = 1;
    return s;
}

PS_INLINE size_t ps_count_scales(const ps_scales *s) {
    return s->scheme == PS_PER_BLOCK ? s->outer * s->n_blocks * s->inner : s->n_blocks;
}

/* Consecutive elements that use `count` consecutive scales from `first`, `repeat` to a scale. */
typedef struct {
    size_t first, count, repeat;
} ps_stretch;

/* The longest stretch of at most `n` elements that starts at a row-major index. */
PS_INLINE ps_stretch ps_stretch_at(const ps_scales *s, uint64_t index, size_t n) {
    if (s->scheme == PS_PER_TENSOR) return (ps_stretch){0, 1, n};
    const size_t row = s->length * s->inner, outer = index / row, within = index % row;
    n = PS_MIN(n, row - within);
    if (s->scheme == PS_PER_BLOCK && s->inner > 1) {
        size_t block = outer * s->n_blocks + within / s->inner / s->block, at = within % s->inner;
        return (ps_stretch){block * s->inner + at, PS_MIN(n, s->inner - at), 1};
    }
    const size_t repeat = s->block * s->inner, used = within % repeat;
    const size_t first = (s->scheme == PS_PER_BLOCK ? outer * s->n_blocks : 0) + within / repeat;
    if (used || n < repeat) return (ps_stretch){first, 1, PS_MIN(n, repeat - used)};
    return (ps_stretch){first, n / repeat, repeat};
}

#endif
