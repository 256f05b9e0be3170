/* The decoder of schemes that keep codes, scales and zero points in separate arrays. They differ
 * only in the data below. */
#ifndef PS_PLANAR_H
#define PS_PLANAR_H

#include "kernels/kernels.h"
#include "quant/decode/plane.h"
#include "quant/decode/decoder.h"

typedef struct {
    int ndim;
    const ptrdiff_t *shape;
    /* Whether the planes have one axis, along which the elements lie in row-major order. */
    bool flat;
    /* How many elements along each of the planes' axes share a scale. Edge blocks may be short. */
    const ptrdiff_t *block;

    ps_plane codes, scales, offsets;
    ps_formula formula;     /* which says whether there are offsets */
    ps_precision precision; /* see ps_planar_decoder */

    /* If not NULL, row-major int32s that say which of its row's scales each column takes. One that
     * is out of range takes the last. */
    const ps_tensor *groups;

    /* If present, each scale s becomes s * S + outer_bias, or s / S. An S serves `outer_block`
     * scales along a row. */
    ps_plane outer_scales;
    ptrdiff_t outer_block;
    bool outer_divides;
    float outer_bias;
} ps_planar;

/* Checks that the planes fit together and makes a decoder, which ps_free frees.
 *
 * Operands are rounded to float32 first, except that PS_MINUS_ZERO without groups or outer scales
 * follows `precision` where float32 does not hold them. */
ps_status ps_planar_decoder(const ps_planar *planar, ps_decoder **decoder);

#endif
