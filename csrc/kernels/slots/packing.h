/* The slots of the kernels that pack and unpack sub-byte elements. kernels.h includes this. */

typedef struct {
    ps_kernel *none;
} ps_packing_kernels;
