/* SIMD kernels that quantize. */

static void install_vector_encode(PS_UNUSED ps_kernels *table) {}
