/* SIMD kernels that pack and unpack sub-byte elements. */

static void install_vector_packing(PS_UNUSED ps_kernels *table) {}
