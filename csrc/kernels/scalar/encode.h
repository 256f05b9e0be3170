/* Loops that quantize. */
#include "kernels/scalar/elements.h"

static void install_encode(PS_UNUSED ps_kernels *table) {}
