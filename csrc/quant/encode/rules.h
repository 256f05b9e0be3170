/* From the extremes of each group to its scale. A rule is a row of the table in rules.c.
 */
#ifndef PS_QUANTIZE_RULES_H
#define PS_QUANTIZE_RULES_H

#include "cast/route.h"
#include "quant/encode/quantize.h"

/* Twenty binades of bfloat16, which is more than the scales of NVFP4 span. */
enum { PS_LISTED_KEYS = 20 << 7 };

/* What a rule may know of the whole job. */
typedef struct {
    const ps_quantizing_request *request;
    const ps_dtype *values; /* as the kernels read them: bfloat16, float32 or float64 */
    const ps_dtype *model;  /* the source's dtype if it is a 16-bit float, and otherwise float32 */
    bool nearest_even;
    ps_code_range range; /* of any dtype; a float's has only `high` */
    float global_scale;
    uint32_t global_key; /* of the largest magnitude, from which that came */
    /* With tables, a group's key gives its scale, and that and `bounds` give its codes. Factors
     * are then unset. */
    bool has_tables;
    uint8_t
        scales[PS_LISTED_KEYS]; /* of each bfloat16 from the largest down; the last for any less */
    ps_nvfp4_bounds bounds;
    /* Between float32 and each of these. */
    ps_route to_model, from_model, to_scale, from_scale, to_zero, from_zero;
} ps_rule_context;

/* Arrays with an entry for each of `n` groups. */
typedef struct {
    size_t n;
    uint32_t *keys[2]; /* of the largest magnitudes, or of the highest and the lowest values */
    char *stored_scales, *stored_zeros; /* in their own dtypes */
    float *factors, *zeros, *spare;     /* `zeros` is for integer codes only */
    ps_scaling_formula formula;
    bool in_bf16;    /* PS_MULTIPLY, but bfloat16 values go through scale_in_bf16 */
    float bf16_zero; /* its last argument */
} ps_groups;

struct ps_scale_rule {
    const char *name;
    /* Fills in everything after the keys. With no keys, it reads the stored scales instead. */
    void (*choose)(const ps_rule_context *context, ps_groups *groups);
    int n_keys;
    bool skips_specials; /* infinities and NaNs do not count as extremes */
    /* It is exact: its scales are float8_e8m0fnu, and it takes float64 as it is. The key of a
     * float64 is made from its high 32 bits, the last of them sticky. */
    bool is_mx;
    bool reads_zeros, writes_zeros; /* the stored ones */
    /* From the largest magnitude of the whole tensor. */
    float (*choose_global)(const ps_rule_context *context, float largest);
    /* Called once, after that, if there are many values and every run will be whole groups of
     * `repeat` of them. */
    void (*prepare)(ps_rule_context *context, size_t repeat);
};

ps_status ps_rule_context_init(ps_rule_context *context, const ps_quantizing_request *request,
                               const ps_dtype *source);

#endif
