/* The slots of the kernels that decode quantized data. kernels.h includes this. */

typedef struct {
    ps_kernel *none;
} ps_decode_kernels;
