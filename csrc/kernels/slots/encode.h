/* The slots of the kernels that quantize. kernels.h includes this.
 *
 * They work on `count` groups of `repeat` consecutive values, and an array such as `factors` has
 * one entry for each group. An index of two is whether the values are bfloat16, not float32. */

/* A key is an unsigned number made from a value's float32 bits. A group's largest key tells its
 * largest magnitude, its highest value or its lowest. A NaN lies beyond the infinity of its sign.
 */
typedef enum { PS_MAGNITUDE, PS_HIGHEST, PS_LOWEST } ps_key;

PS_INLINE uint32_t ps_key_of(uint32_t bits, ps_key key) {
    if (key == PS_MAGNITUDE) return bits & INT32_MAX;
    const uint32_t ordered = bits ^ ((uint32_t)((int32_t)bits >> 31) | 0x80000000u);
    return key == PS_HIGHEST ? ordered : ~ordered;
}

PS_INLINE float ps_value_of_key(uint32_t largest, ps_key key) {
    const uint32_t ordered = key == PS_LOWEST ? ~largest : largest;
    const uint32_t flipped = (uint32_t)((int32_t)~ordered >> 31) | 0x80000000u;
    const union {
        uint32_t bits;
        float value;
    } result = {key == PS_MAGNITUDE ? largest : ordered ^ flipped};
    return result.value;
}

/* How a value x and its group's factor f give the float32 that is rounded to a code. Processors
 * differ in the NaN that they make from numbers, so a quotient that is NaN takes the sign of x. */
typedef enum {
    PS_MULTIPLY,      /* x * f */
    PS_DIVIDE,        /* x / f; where f is 0, it is 0 unless x is NaN */
    PS_INVERT,        /* as PS_DIVIDE, but x * (1 / f) wherever 1 / f is finite */
    PS_DIVIDE_STICKY, /* x / f, and never zero unless x is */
    /* x / f + 0, rounded to a format. Far beyond every code, it may keep more bits. */
    PS_DIVIDE_IN_F32,
    PS_DIVIDE_IN_F16,
    PS_DIVIDE_IN_BF16,
} ps_scaling_formula;

/* The float below one half. With a whole half, the sum for this very float would round up to 1. */
#define PS_ALMOST_HALF 0x1.fffffep-2f

/* How a scaled value y meets its group's zero point z. A NaN counts as 0. */
typedef enum { PS_ROUND_THEN_ADD, PS_ADD_THEN_ROUND, PS_ADD_ONLY } ps_shift;

/* The codes of an integer dtype of 8 bits or fewer, and the bits that they take. */
typedef struct {
    float low, high;
    uint32_t mask;
} ps_code_range;

/* 15 ascending numbers between -1 and 1, each more than 1/15 above the last. So a sixteenth of
 * that range, even with a margin, holds one of them at most. */
typedef struct {
    float bounds[15];
    uint8_t below[32];    /* how many lie below each sixteenth's margin, but at most 14 */
    uint8_t bytes[4][16]; /* each byte of each bound */
} ps_bounds;

/* For each float8_e4m3fn scale of NVFP4, the bfloat16 magnitudes after which the code changes. A
 * value above bound k has at least code k, and one above bound 0 keeps its sign. They ascend. */
enum { PS_NVFP4_GROUP = 16, PS_NVFP4_SCALES = 128 };
typedef struct {
    int16_t of_scale[PS_NVFP4_SCALES][8];
} ps_nvfp4_bounds;

typedef struct {
    /* Raises each of `keys` to the largest key of its group. */
    void (*raise_keys[2])(uint32_t *restrict keys, const void *restrict src, size_t count,
                          size_t repeat, ps_key key);

    /* The steps toward any code, in any rounding mode. A route takes the last. */
    void (*scale[2])(float *restrict dst, const void *restrict src, const float *restrict factors,
                     size_t count, size_t repeat, ps_scaling_formula formula);
    void (*shift)(float *restrict values, const float *restrict zeros, size_t count, size_t repeat,
                  ps_shift shift);
    /* x * f + zero, from bfloat16 to bfloat16 with ties away from zero. `zero` is -0.0, or 0.0 if
     * no product underflows. No value or factor may be an infinity or NaN. */
    void (*scale_in_bf16)(void *restrict dst, const void *restrict src,
                          const float *restrict factors, size_t count, size_t repeat, float zero);

    /* All steps at once, for the usual codes, to nearest.
     * PS_MULTIPLY and PS_ROUND_THEN_ADD, clamped; the zero points are codes. */
    void (*multiply_to_bytes[2])(uint8_t *restrict dst, const void *restrict src,
                                 const float *restrict factors, const float *restrict zeros,
                                 size_t count, size_t repeat, const ps_code_range *range);
    /* PS_DIVIDE_IN_F32, saturated to float4_e2m1fn. */
    void (*divide_to_e2m1[2])(uint8_t *restrict dst, const void *restrict src,
                              const float *restrict factors, size_t count, size_t repeat);
    /* The same for NVFP4's groups of bfloat16, with no division. A scale's sign is ignored. */
    void (*bf16_to_nvfp4)(uint8_t *restrict dst, const void *restrict src,
                          const uint8_t *restrict scales, size_t count,
                          const ps_nvfp4_bounds *bounds);
    /* How many of the bounds lie below x * f; all of them for a NaN. */
    void (*count_bounds[2])(uint8_t *restrict dst, const void *restrict src,
                            const float *restrict factors, size_t count, size_t repeat,
                            const ps_bounds *bounds);

    /* These take ggml's blocks of 32, and give 0 for a NaN. Any other result must fit an int8.
     * min(trunc((x - origin) * f + offset), top), which must not be negative. Bit 4 of each code
     * also goes to `fifth_bits`, the first lowest. */
    void (*truncate_blocks[2])(uint8_t *restrict dst, uint32_t *restrict fifth_bits,
                               const void *restrict src, const float *restrict factors,
                               const float *restrict origins, size_t count, float offset,
                               uint8_t top);
    /* x * f to the nearest integer, with ties away from zero. */
    void (*round_blocks[2])(uint8_t *restrict dst, const void *restrict src,
                            const float *restrict factors, size_t count);
} ps_encode_kernels;
