/* Loops that compare two tensors, or describe one. */
#include "kernels/scalar/elements.h"

static void install_compare(PS_UNUSED ps_kernels *table) {}
