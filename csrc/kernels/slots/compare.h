/* The slots of the kernels that compare two tensors, or describe one. kernels.h includes this. */

typedef struct {
    ps_kernel *none;
} ps_compare_kernels;
