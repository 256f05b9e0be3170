/* The blocks of ggml's types as they are stored: at any address, and little-endian. `d` is the
 * block's scale and `m` its minimum, or the scale of its minimums. */

typedef uint8_t ps_stored_f16[2];

/* clang-format off */
typedef struct { ps_stored_f16 d; uint8_t codes[16]; } ps_block_Q1_0, ps_block_Q2_0, ps_block_Q4_0;
typedef struct { ps_stored_f16 d, m; uint8_t codes[16]; } ps_block_Q4_1;
typedef struct { ps_stored_f16 d; uint8_t high[4], low[16]; } ps_block_Q5_0;
typedef struct { ps_stored_f16 d, m; uint8_t high[4], low[16]; } ps_block_Q5_1;
typedef struct { ps_stored_f16 d; uint8_t codes[32]; } ps_block_Q8_0;
typedef struct { ps_stored_f16 d, sum; uint8_t codes[32]; } ps_block_Q8_1;
typedef struct { uint8_t fives[48], fours[4]; ps_stored_f16 d; } ps_block_TQ1_0; /* trits a byte */
typedef struct { uint8_t codes[64]; ps_stored_f16 d; } ps_block_TQ2_0;

typedef struct { uint8_t scales[16], codes[64]; ps_stored_f16 d, m; } ps_block_Q2_K;
typedef struct { uint8_t high[32], low[64], scales[8], high_scales[4]; ps_stored_f16 d; } ps_block_Q3_K;
typedef struct { ps_stored_f16 d, m; uint8_t scales[12], codes[128]; } ps_block_Q4_K;
typedef struct { ps_stored_f16 d, m; uint8_t scales[12], high[32], low[128]; } ps_block_Q5_K;
typedef struct { uint8_t low[128], high[64], scales[16]; ps_stored_f16 d; } ps_block_Q6_K;
typedef struct { uint8_t d[4], codes[256], sums[32]; } ps_block_Q8_K;

typedef ps_block_Q4_0 ps_block_IQ4_NL;
typedef struct { ps_stored_f16 d; uint8_t high_scales[2], scales[4], codes[128]; } ps_block_IQ4_XS;
typedef struct { uint8_t exponent, codes[16]; } ps_block_MXFP4;
typedef struct { uint8_t scales[4], codes[4][8]; } ps_block_NVFP4;

/* `low` and `high` are the bits of indices into a grid. `rest` packs signs or high bits, and a scale. */
typedef struct { ps_stored_f16 d; struct { uint8_t low[4], rest[4]; } parts[8]; } ps_block_IQ2_XXS;
typedef struct { ps_stored_f16 d; uint8_t codes[32][2], scales[8]; } ps_block_IQ2_XS;
typedef struct { ps_stored_f16 d; uint8_t low[32], signs[32], high[8], scales[8]; } ps_block_IQ2_S;
typedef struct { ps_stored_f16 d; uint8_t low[64], rest[8][4]; } ps_block_IQ3_XXS;
typedef struct { ps_stored_f16 d; uint8_t low[64], high[8], signs[32], scales[4]; } ps_block_IQ3_S;
typedef struct { ps_stored_f16 d; uint8_t low[32], rest[8][2]; } ps_block_IQ1_S;
typedef struct { uint8_t low[32], high[16], scales[4][2]; } ps_block_IQ1_M;
/* clang-format on */

#define PS_GGML_TYPE(name, number, n_values, n_bytes, ...)                                         \
    _Static_assert(sizeof(ps_block_##name) == n_bytes, "the size of a block of " #name);
#include "kernels/slots/ggml_types.def"
#undef PS_GGML_TYPE
