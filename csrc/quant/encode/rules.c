/* Every operation here rounds to float32, in the order written, since that order is what makes the
 * scales equal their owners'. */
#include "quant/encode/rules.h"

#include <float.h>
#include <math.h>

static float largest_of(const ps_groups *g, size_t i) {
    return ps_value_of_key(g->keys[0][i], PS_MAGNITUDE);
}

static float power_of_two(int exponent) {
    return ps_value_of_key((uint32_t)(exponent + 127) << 23, PS_MAGNITUDE);
}

static void fill_zeros(const ps_rule_context *c, ps_groups *g, float zero) {
    if (!ps_is_integer(c->request->dtype)) return;
    for (size_t i = 0; i < g->n; i++) g->zeros[i] = zero;
}

/* Whether all values lie within [low, high], which a NaN does not. */
static bool all_between(const float *values, size_t n, float low, float high) {
    int within = 1;
    for (size_t i = 0; i < n; i++)
        within &= (int)(fabsf(values[i]) >= low) & (fabsf(values[i]) <= high);
    return within;
}

static void invert(float *values, size_t n) {
    for (size_t i = 0; i < n; i++) values[i] = 1 / values[i];
}

/* ---- Affine ---- */

/* Turns the scales in `factors` into a formula and its factors. */
static void use_scales(const ps_rule_context *c, ps_groups *g) {
    g->formula = c->request->divide                                ? PS_DIVIDE
                 : all_between(g->factors, g->n, FLT_MIN, FLT_MAX) ? PS_MULTIPLY
                                                                   : PS_INVERT;
    if (g->formula == PS_MULTIPLY) invert(g->factors, g->n);
}

static void read_zeros(const ps_rule_context *c, ps_groups *g) {
    if (ps_is_integer(c->request->dtype))
        ps_route_run(&c->from_zero, (char *)g->zeros, g->stored_zeros, g->n, 0);
}

static void choose_given(const ps_rule_context *c, ps_groups *g) {
    ps_route_run(&c->from_scale, (char *)g->factors, g->stored_scales, g->n, 0);
    read_zeros(c, g);
    use_scales(c, g);
}

static void choose_symmetric(const ps_rule_context *c, ps_groups *g) {
    const float max_code = c->range.high;
    for (size_t i = 0; i < g->n; i++) g->factors[i] = largest_of(g, i) / max_code;
    ps_route_run(&c->to_scale, g->stored_scales, (char *)g->factors, g->n, 0);
    read_zeros(c, g);
    use_scales(c, g);
}

static void choose_asymmetric(const ps_rule_context *c, ps_groups *g) {
    const float least = c->range.low, steps = c->range.high - least;
    for (size_t i = 0; i < g->n; i++) {
        const float highest = ps_value_of_key(g->keys[0][i], PS_HIGHEST);
        const float lowest = ps_value_of_key(g->keys[1][i], PS_LOWEST);
        const float high = highest > 0 ? highest : 0, low = lowest < 0 ? lowest : 0;
        const float scale = high - low <= FLT_MAX ? (high - low) / steps
                                                  : fminf(high / steps - low / steps, FLT_MAX);
        g->factors[i] = scale;
        g->zeros[i] = scale ? least - rintf(low / scale) : 0;
    }
    ps_route_run(&c->to_scale, g->stored_scales, (char *)g->factors, g->n, 0);
    ps_route_run(&c->to_zero, g->stored_zeros, (char *)g->zeros, g->n, 0);
    read_zeros(c, g);
    use_scales(c, g);
}

/* ---- Microscaling ---- */

enum { E8M0_BIAS = 127, E8M0_NAN = 255 };

/* An MX integer has one bit before the binary point, beside its sign. */
static int fraction_bits(const ps_dtype *element) {
    return ps_is_integer(element) ? element->bits - 2 : element->mantissa_bits;
}

static int key_mantissa_bits(const ps_rule_context *c) {
    return c->values == PS_TYPE(FLOAT64) ? 20 : 23;
}

/* The scale comes from the exponent of a group's largest magnitude, after `carry` is added to its
 * mantissa. A group that is not finite gets a NaN scale, which is all that its values depend on,
 * and its elements are not scaled. */
static void choose_mx(const ps_rule_context *c, ps_groups *g, uint32_t carry) {
    const ps_dtype *element = c->request->dtype;
    const bool is_integer = ps_is_integer(element), wide = c->values == PS_TYPE(FLOAT64);
    const int mantissa_bits = key_mantissa_bits(c), bias = wide ? 1023 : 127;
    const int32_t one = 1 << mantissa_bits, infinity = (2 * bias + 1) * one;
    const int offset = bias + (is_integer ? 0 : ps_max_exponent(element)) - E8M0_BIAS;
    const uint32_t *restrict keys = g->keys[0];
    uint8_t *restrict codes = (uint8_t *)g->stored_scales;
    float *restrict factors = g->factors;
    const size_t n = g->n;
    int all_finite = 1;
    for (size_t i = 0; i < n; i++) {
        const int32_t key = (int32_t)keys[i];
        const int32_t normal =
            key < one ? 2 * key - one : key; /* below 0 where too small to tell */
        const int32_t code = ((int32_t)((uint32_t)normal + carry) >> mantissa_bits) - offset;
        const int32_t clamped = PS_MIN(PS_MAX(code, 0), 2 * E8M0_BIAS);
        const int32_t used = key < infinity ? clamped : E8M0_BIAS;
        codes[i] = (uint8_t)(key < infinity ? clamped : E8M0_NAN);
        /* 2^(127 - used), by way of a power that is never subnormal. */
        factors[i] = power_of_two(E8M0_BIAS + 1 - PS_MAX(used, 1)) * (used ? 0.5f : 1.0f);
        all_finite &= key < infinity;
    }
    g->formula = PS_MULTIPLY;
    fill_zeros(c, g, 0);

    /* A product may underflow, which only rounding to nearest forgives, and an integer's factor may
     * overflow. Both are powers of two, so a quotient is the same otherwise. */
    const float unit = is_integer ? power_of_two(fraction_bits(element)) : 1;
    if (c->nearest_even && !wide && (!is_integer || all_between(factors, n, 0, FLT_MAX / unit))) {
        for (size_t i = 0; is_integer && i < n; i++) factors[i] *= unit;
        g->in_bf16 = all_finite && !is_integer;
        g->bf16_zero = -0.0f;
    } else {
        for (size_t i = 0; i < n; i++) factors[i] = 1 / factors[i] / unit;
        g->formula = PS_DIVIDE_STICKY;
    }
}

static void choose_mx_floor(const ps_rule_context *c, ps_groups *g) { choose_mx(c, g, 0); }

static void choose_mx_ceil(const ps_rule_context *c, ps_groups *g) {
    choose_mx(c, g, (1u << key_mantissa_bits(c)) - 1);
}

static void choose_mx_even(const ps_rule_context *c, ps_groups *g) {
    choose_mx(c, g, 1u << (key_mantissa_bits(c) - fraction_bits(c->request->dtype) - 1));
}

/* Carries from any mantissa above that of the largest element. */
static void choose_mx_rceil(const ps_rule_context *c, ps_groups *g) {
    const int bits = fraction_bits(c->request->dtype), key_bits = key_mantissa_bits(c);
    const uint32_t max_mantissa = (uint32_t)ps_max_code(c->request->dtype) & ((1u << bits) - 1);
    choose_mx(c, g, (1u << key_bits) - 1 - (max_mantissa << (key_bits - bits)));
}

/* ---- compressed-tensors, which computes in the model's dtype ---- */

static void round_to_model(const ps_rule_context *c, float *values, void *spare, size_t n) {
    if (c->model == PS_TYPE(FLOAT32)) return;
    ps_route_run(&c->to_model, spare, (char *)values, n, 0);
    ps_route_run(&c->from_model, (char *)values, spare, n, 0);
}

/* Stores `factors` as the scales, with `least` in place of any that rounds to zero, and leaves the
 * stored values there. */
static void store_nonzero_scales(const ps_rule_context *c, ps_groups *g, float least) {
    ps_route_run(&c->to_scale, g->stored_scales, (char *)g->factors, g->n, 0);
    ps_route_run(&c->from_scale, (char *)g->factors, g->stored_scales, g->n, 0);
    if (all_between(g->factors, g->n, FLT_TRUE_MIN, INFINITY)) return;
    for (size_t i = 0; i < g->n; i++)
        g->factors[i] = g->factors[i] == 0 ? least : isnan(g->factors[i]) ? NAN : g->factors[i];
    ps_route_run(&c->to_scale, g->stored_scales, (char *)g->factors, g->n, 0);
}

/* Unsigned codes stand for signed ones, offset by half their range. */
static void choose_compressed_tensors(const ps_rule_context *c, ps_groups *g) {
    const ps_dtype *type = c->request->dtype;
    const float reach = ps_is_float(type) ? c->range.high : (c->range.high - c->range.low) / 2;
    for (size_t i = 0; i < g->n; i++) g->factors[i] = largest_of(g, i) / reach;
    store_nonzero_scales(c, g, power_of_two(-c->model->mantissa_bits));
    fill_zeros(c, g, type->kind == 'u' ? reach + 0.5f : 0);
    g->formula = c->model == PS_TYPE(FLOAT32)   ? PS_DIVIDE_IN_F32
                 : c->model == PS_TYPE(FLOAT16) ? PS_DIVIDE_IN_F16
                                                : PS_DIVIDE_IN_BF16;

    /* A normal quotient of two bfloat16 is never within 2^-17 of a tie, so the product with the
     * inverse rounds the same. Under a scale above 1 it could underflow, and lose its sign. */
    if (c->values == PS_TYPE(BFLOAT16) && c->nearest_even &&
        all_between(g->factors, g->n, FLT_MIN, 1)) {
        invert(g->factors, g->n);
        g->formula = PS_MULTIPLY;
        g->in_bf16 = true;
        g->bf16_zero = 0.0f;
    }
}

/* The global scale takes the largest magnitude to the largest element under the largest scale.
 * Where the model's dtype cannot hold that, compressed-tensors takes 1, which would turn small
 * weights into zeros. It is stored as a float32, so it is then worked out as one. */
static float choose_nvfp4_global(const ps_rule_context *c, float largest) {
    const float tiny = power_of_two(ps_min_exponent(c->model));
    float scale = 1 / (largest < tiny ? tiny : largest), spare;
    round_to_model(c, &scale, &spare, 1);
    scale *= 448 * c->range.high;
    round_to_model(c, &scale, &spare, 1);
    if (isfinite(scale)) return scale;
    return largest > 0 ? fminf(448 * c->range.high / largest, 0x1p127f) : 1;
}

/* The codes are float4_e2m1fn and the scales float8_e4m3fn, with 1/8 in place of zero. */
static void compute_nvfp4_scales(const ps_rule_context *c, ps_groups *g) {
    enum { E4M3_EIGHTH = 0x20 };
    PS_ASSERT(c->request->dtype == PS_TYPE(E2M1FN) && c->request->scale->dtype == PS_TYPE(E4M3FN));
    const float max_code = c->range.high, global = c->global_scale;
    float *factors = g->factors;
    uint8_t *scales = (uint8_t *)g->stored_scales;
    const size_t n = g->n;
    for (size_t i = 0; i < n; i++) factors[i] = largest_of(g, i) / max_code;
    round_to_model(c, factors, g->spare, n);
    for (size_t i = 0; i < n; i++) factors[i] *= global;
    ps_route_run(&c->to_scale, g->stored_scales, (char *)factors, n, 0);
    /* Only a NaN can have a sign here, and that depends on the processor. */
    for (size_t i = 0; i < n; i++) scales[i] = scales[i] ? scales[i] & INT8_MAX : E4M3_EIGHTH;
}

static void choose_nvfp4(const ps_rule_context *c, ps_groups *g) {
    const size_t n = g->n;
    if (c->has_tables) {
        uint32_t *places = g->keys[0];
        const uint32_t top = c->global_key;
        for (size_t i = 0; i < n; i++)
            places[i] = (uint32_t)PS_MIN((int32_t)((top - places[i]) >> 16), PS_LISTED_KEYS - 1);
        uint8_t *restrict scales = (uint8_t *)g->stored_scales;
        PS_PRAGMA(GCC unroll 8) for (size_t i = 0; i < n; i++) scales[i] = c->scales[places[i]];
        return;
    }
    const float global = c->global_scale;
    float *factors = g->factors;
    compute_nvfp4_scales(c, g);
    ps_route_run(&c->from_scale, (char *)factors, g->stored_scales, n, 0);
    for (size_t i = 0; i < n; i++) factors[i] /= global;
    g->formula = PS_DIVIDE_IN_F32;
}

/* Returns whether the list is long enough that the last scale, and so every later one, rounds to
 * zero. It is unless the largest magnitude is extreme. */
static bool list_nvfp4_scales(ps_rule_context *c) {
    enum { N = 128 };
    uint32_t keys[N];
    float factors[N], spare[N];
    if (!isfinite(ps_value_of_key(c->global_key, PS_MAGNITUDE))) return false;
    for (uint32_t first = 0; first < PS_LISTED_KEYS; first += N) {
        for (uint32_t i = 0; i < N; i++)
            keys[i] = c->global_key - PS_MIN((first + i) << 16, c->global_key);
        ps_groups g = {N, {keys}, (char *)c->scales + first, .factors = factors, .spare = spare};
        compute_nvfp4_scales(c, &g);
    }
    return factors[N - 1] < 0x1p-10f; /* half the least float8_e4m3fn */
}

/* Under one global scale there are few divisors, and a code rises with its value's magnitude. So
 * each bound is found a bit at a time, by dividing. A negative value's code is 0, then 8 to 15. */
static void find_nvfp4_bounds(ps_rule_context *c) {
    enum { N = PS_NVFP4_SCALES, BF16_SIGN = 0x8000, BF16_INFINITY = 0x7f80 };
    uint8_t scales[N], codes[N];
    float divisors[N];
    for (int i = 0; i < N; i++) scales[i] = (uint8_t)i;
    ps_route_run(&c->from_scale, (char *)divisors, (char *)scales, N, 0);
    for (int i = 0; i < N; i++) divisors[i] /= c->global_scale;
    for (int k = 0; k < 8; k++) {
        int16_t found[N] = {0};
        for (int16_t bit = BF16_SIGN / 2; bit; bit /= 2) {
            uint16_t tried[N];
            for (int i = 0; i < N; i++)
                tried[i] = (uint16_t)(BF16_SIGN | PS_MIN(found[i] | bit, BF16_INFINITY));
            ps_active.encode.divide_to_e2m1[true](codes, tried, divisors, N, 1);
            for (int i = 0; i < N; i++) found[i] |= codes[i] < 8 + k ? bit : 0;
        }
        for (int i = 0; i < N; i++) c->bounds.of_scale[i][k] = found[i];
    }
}

static void prepare_nvfp4(ps_rule_context *c, size_t repeat) {
    c->has_tables = repeat == PS_NVFP4_GROUP && c->values == PS_TYPE(BFLOAT16) && c->nearest_even &&
                    list_nvfp4_scales(c);
    if (c->has_tables) find_nvfp4_bounds(c);
}

/* ---- The table ---- */

static const ps_scale_rule rules[] = {
    {"given", choose_given, .reads_zeros = true},
    {"symmetric", choose_symmetric, .n_keys = 1, .skips_specials = true, .reads_zeros = true},
    {"asymmetric", choose_asymmetric, .n_keys = 2, .skips_specials = true, .writes_zeros = true},
    {"floor", choose_mx_floor, .n_keys = 1, .is_mx = true},
    {"rceil", choose_mx_rceil, .n_keys = 1, .is_mx = true},
    {"ceil", choose_mx_ceil, .n_keys = 1, .is_mx = true},
    {"even", choose_mx_even, .n_keys = 1, .is_mx = true},
    {"compressed-tensors", choose_compressed_tensors, .n_keys = 1},
    {"nvfp4", choose_nvfp4, .n_keys = 1, .choose_global = choose_nvfp4_global,
     .prepare = prepare_nvfp4},
};

const ps_scale_rule *ps_find_scale_rule(const char *name) {
    for (size_t i = 0; i < PS_COUNT(rules); i++)
        if (strcmp(rules[i].name, name) == 0) return &rules[i];
    return NULL;
}

static ps_status init_both_ways(ps_route *to, ps_route *from, const ps_dtype *type,
                                ps_overflow overflow) {
    const ps_cast cast = {PS_NATURAL_ROUNDING, overflow, 0};
    PS_TRY(ps_route_init(to, type, false, PS_TYPE(FLOAT32), false, &cast));
    return ps_route_init(from, PS_TYPE(FLOAT32), false, type, false, PS_PLAIN_CAST);
}

ps_status ps_rule_context_init(ps_rule_context *c, const ps_quantizing_request *request,
                               const ps_dtype *source) {
    const ps_dtype *single = PS_TYPE(FLOAT32), *scale = request->scale->dtype;
    c->request = request;
    c->model = ps_is_float(source) && source->bits == 16 ? source : single;
    c->values = request->rule->is_mx && !ps_holds(single, source) ? PS_TYPE(FLOAT64)
                : source == PS_TYPE(BFLOAT16)                     ? source
                                                                  : single;
    c->nearest_even =
        request->cast.rounding == PS_NEAREST_EVEN || request->cast.rounding == PS_NATURAL_ROUNDING;
    c->global_scale = 1;
    c->has_tables = false;
    c->range.low = -(float)ps_sign_bit(request->dtype);
    c->range.mask = (uint32_t)ps_value_mask(request->dtype);
    const uint64_t max_code = ps_max_code(request->dtype);
    ps_cast_element(single, &c->range.high, request->dtype, &max_code, PS_PLAIN_CAST, 0);
    PS_TRY(init_both_ways(&c->to_model, &c->from_model, c->model, PS_OVERFLOW_DEFAULT));
    PS_TRY(init_both_ways(&c->to_scale, &c->from_scale, scale,
                          ps_is_small_float(scale) ? PS_SATURATE : PS_OVERFLOW_DEFAULT));
    return init_both_ways(&c->to_zero, &c->from_zero, request->zero_point->dtype,
                          PS_OVERFLOW_DEFAULT);
}
