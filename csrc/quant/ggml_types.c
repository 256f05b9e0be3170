#include "quant/ggml_types.h"

#define INTEGERS NULL
static const float NON_LINEAR[16] = {-127, -104, -83, -65, -49, -35, -22, -10,
                                     1,    13,   25,  38,  53,  69,  89,  113};
static const float TWICE_E2M1[16] = {0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12};

const ps_ggml_type ps_ggml_types[PS_N_GGML_TYPES] = {
#define PS_GGML_TYPE(name, number, n_values, n_bytes, repeat, formula, numbers, grid_bytes,        \
                     encoder)                                                                      \
    {#name, number, n_values, n_bytes, repeat, PS_##formula, numbers, grid_bytes},
#include "kernels/slots/ggml_types.def"
#undef PS_GGML_TYPE
};
