/* Loops that round to any float format. */
#include "kernels/scalar/elements.h"

static void install_rounding(PS_UNUSED ps_kernels *table) {}
