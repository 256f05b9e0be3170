/* SIMD kernels that compare two tensors, or describe one. */

static void install_vector_compare(PS_UNUSED ps_kernels *table) {}
