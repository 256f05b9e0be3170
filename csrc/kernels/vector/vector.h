/* The SIMD kernels, written once over operations.h. An instruction set's file includes this after
 * it has defined those operations. */
#include "floats.h"
#include "integers.h"
#include "transposes.h"
#include "whole.h"

static void install_vector_kernels(ps_kernels *table) {
    inherited = *table;
    install_vector_floats(table);
    install_vector_integers(table);
    install_vector_transposes(table);
    install_vector_whole(table);
}
