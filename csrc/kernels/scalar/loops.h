/* Every slot of the table in plain C, written so that a compiler can vectorize it.
 * A file that includes this gets its own copy, compiled for its instruction set. It includes
 * <math.h> and <string.h> first, outside any PS_TARGET_BEGIN. */
#include "kernels/scalar/distance.h"
#include "kernels/scalar/floats.h"
#include "kernels/scalar/integers.h"
#include "kernels/scalar/moves.h"
#include "kernels/scalar/to_integer.h"

/* These build on the loops above. */
#include "kernels/scalar/compare.h"
#include "kernels/scalar/decode.h"
#include "kernels/scalar/encode.h"
#include "kernels/scalar/rounding.h"
#include "kernels/scalar/packing.h"
#include "kernels/scalar/sparse.h"

static void fill_noise(uint32_t *restrict dst, uint32_t counter, uint64_t key, size_t n) {
    uint32_t scaled = counter * PS_NOISE_STEP;
    PS_UNROLL_VECTORIZED for (size_t i = 0; i < n; i++, scaled += PS_NOISE_STEP) dst[i] =
        ps_noise_from(scaled, key);
}

static void install_loops(ps_kernels *table) {
    install_integers(table);
    install_floats(table);
    install_to_integer(table);
    install_moves(table);
    install_distance(table);
    install_compare(table);
    install_decode(table);
    install_encode(table);
    install_rounding(table);
    install_packing(table);
    install_sparse(table);
    table->noise = fill_noise;
}
