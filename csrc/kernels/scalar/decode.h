/* Loops that decode quantized data. */
#include "kernels/scalar/elements.h"

static void install_decode(PS_UNUSED ps_kernels *table) {}
