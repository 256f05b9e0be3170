/* What decoding and encoding know of ggml's types, from kernels/slots/ggml_types.def. */
#ifndef PS_GGML_TYPES_H
#define PS_GGML_TYPES_H

#include "kernels/kernels.h"

typedef struct {
    const char *name;
    int number;
    size_t n_values, n_bytes; /* in a block */
    size_t repeat;            /* values to a scale */
    ps_formula formula;
    const float *numbers; /* that codes of four bits stand for, or NULL */
    size_t grid_bytes;
} ps_ggml_type;

extern const ps_ggml_type ps_ggml_types[PS_N_GGML_TYPES];

#endif
