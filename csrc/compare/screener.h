/* Judges blocks in float32, at twice the pace, where that is sure to give the same answer. */
#ifndef PS_SCREENER_H
#define PS_SCREENER_H

#include "compare/blocks.h"

typedef struct {
    bool applies; /* if not, the rest is not set */
    int n_inputs;
    ps_route widen[PS_ZIP_INPUTS];
    ps_screening rule;
} ps_screener;

/* Whether float32 holds every value of a dtype's parts. */
PS_INLINE bool ps_fits_float32(const ps_dtype *type) {
    return type->part->bits <= (ps_is_float(type->part) ? 32 : 16);
}

ps_status ps_screener_init(ps_screener *screener, const ps_judge *judge);

/* Points `values` to each input's `n` elements from `start` as float32, or to NULL if there is no
 * such input. They lie in the tile or in the block's `found`. `n` is the length of a block for the
 * kernels.
 */
void ps_screen_read(const ps_screener *screener, const ps_tile *tile, size_t start, size_t n,
                    ps_block *block, const char **values);

#endif
