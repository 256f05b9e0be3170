/* The slots of the kernels that quantize. kernels.h includes this. */

typedef struct {
    ps_kernel *none;
} ps_encode_kernels;
