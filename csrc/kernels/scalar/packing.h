/* Loops that pack and unpack sub-byte elements. */
#include "kernels/scalar/elements.h"

static void install_packing(PS_UNUSED ps_kernels *table) {}
