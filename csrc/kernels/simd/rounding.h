/* SIMD kernels that round to any float format. */

static void install_vector_rounding(PS_UNUSED ps_kernels *table) {}
