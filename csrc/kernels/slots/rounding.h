/* The slots of the kernels that round to any float format. kernels.h includes this. */

typedef struct {
    ps_kernel *none;
} ps_rounding_kernels;
