/* SIMD kernels that decode quantized data. */

static void install_vector_decode(PS_UNUSED ps_kernels *table) {}
