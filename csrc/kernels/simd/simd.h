/* The SIMD kernels, written once over operations.h. An instruction set's file includes this after
 * it has defined those operations. */
#include "kernels/simd/floats.h"
#include "kernels/simd/integers.h"
#include "kernels/simd/transposes.h"
#include "kernels/simd/to_integer.h"

static void install_vector_kernels(ps_kernels *table) {
    inherited = *table;
    install_vector_floats(table);
    install_vector_integers(table);
    install_vector_transposes(table);
    install_vector_to_integer(table);
}
