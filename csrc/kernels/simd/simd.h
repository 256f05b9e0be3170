/* The SIMD kernels, written once over operations.h. An instruction set's file includes this after
 * it has defined those operations. */
#include "kernels/simd/floats.h"
#include "kernels/simd/integers.h"
#include "kernels/simd/powers_of_two.h"
#include "kernels/simd/shuffles.h"
#include "kernels/simd/transposes.h"
#include "kernels/simd/to_integer.h"

/* These build on the kernels above. */
#include "kernels/simd/compare.h"
#include "kernels/simd/decode.h"
#include "kernels/simd/encode.h"
#include "kernels/simd/rounding.h"
#include "kernels/simd/packing.h"
#include "kernels/simd/products.h"

static void install_vector_kernels(ps_kernels *table) {
    inherited = *table;
    install_vector_floats(table);
    install_vector_integers(table);
    install_vector_powers_of_two(table);
    install_vector_shuffles(table);
    install_vector_transposes(table);
    install_vector_to_integer(table);
    install_vector_compare(table);
    install_vector_decode(table);
    install_vector_encode(table);
    install_vector_rounding(table);
    install_vector_packing(table);
    install_products(table);
}
