/* Loops that round to any float format. */
#include "kernels/scalar/elements.h"

/* round_magnitude finds the format's code as DEFINE_NARROW in floats.h does, and then undoes the
 * shift and the change of base. Below half the smallest value that gives too little, so the result
 * is raised to `smallest`. The last kept bit joins the increment before the shift, so that it adds
 * nothing where no bits are dropped.
 *
 * That needs a value's exponent in its exponent field. So where the format has normal values among
 * the hub's subnormals, round_scaled first scales both the value and the format up, exactly. */
#define DEFINE_FORMAT_ROUNDING(bits, mantissa)                                                     \
    PS_INLINE u##bits round_magnitude_##bits(i##bits magnitude, u##bits increment, bool noisy,     \
                                             const ps_rounding_params *p) {                        \
        const i##bits longest = bits - 1, min_field = p->min_field;                                \
        i##bits field = PS_MIN(PS_MAX(magnitude >> mantissa, 1), min_field);                       \
        u##bits base = (u##bits)(field - 1) << mantissa, fixed = (u##bits)magnitude - base;        \
        i##bits full_shift = p->dropped_bits + min_field - field;                                  \
        i##bits shift = PS_MIN(full_shift, longest);                                               \
        if (noisy) fixed >>= PS_MIN(full_shift - shift, longest);                                  \
        increment += (fixed >> shift) & (u##bits)p->ties_to_even;                                  \
        u##bits code = (fixed + (increment >> (longest - shift))) >> shift;                        \
        i##bits rounded = (i##bits)((code << PS_MIN(shift, mantissa + 1)) + base);                 \
        rounded = PS_MAX(rounded, (i##bits)p->smallest);                                           \
        return (i##bits)code < (i##bits)p->min_code ? 0 : (u##bits)rounded;                        \
    }                                                                                              \
                                                                                                   \
    static u##bits round_scaled_##bits(i##bits magnitude, u##bits increment, bool noisy,           \
                                       const ps_rounding_params *p) {                              \
        const f##bits scale = (f##bits)(INT64_C(1) << mantissa);                                   \
        ps_rounding_params scaled = *p;                                                            \
        scaled.min_field += mantissa;                                                              \
        scaled.smallest = f##bits##_bits(f##bits##_from_bits((u##bits)p->smallest) * scale);       \
        magnitude = (i##bits)f##bits##_bits(f##bits##_from_bits((u##bits)magnitude) * scale);      \
        u##bits rounded = round_magnitude_##bits(magnitude, increment, noisy, &scaled);            \
        return f##bits##_bits(f##bits##_from_bits(rounded) / scale);                               \
    }                                                                                              \
                                                                                                   \
    PS_INLINE u##bits pick_by_sign_##bits(u##bits x, const uint64_t pair[2]) {                     \
        return (u##bits)pair[0] ^ (-(x >> (bits - 1)) & (u##bits)(pair[0] ^ pair[1]));             \
    }                                                                                              \
                                                                                                   \
    PS_INLINE u##bits round_value_##bits(u##bits x, const uint32_t *noise, bool may_scale,         \
                                         const ps_rounding_params *p) {                            \
        const i##bits magnitude = (i##bits)(x << 1 >> 1);                                          \
        const i##bits infinity = INT##bits##_MAX >> mantissa << mantissa;                          \
        const u##bits increment =                                                                  \
            noise ? (u##bits)noise[0] << (bits - 32) : pick_by_sign_##bits(x, p->increment);       \
        u##bits rounded = may_scale && !(magnitude >> mantissa)                                    \
                              ? round_scaled_##bits(magnitude, increment, noise, p)                \
                              : round_magnitude_##bits(magnitude, increment, noise, p);            \
        u##bits result =                                                                           \
            rounded | (x & (rounded ? (u##bits)INT##bits##_MIN : (u##bits)p->zero_sign));          \
        result =                                                                                   \
            (i##bits)rounded > (i##bits)p->largest ? pick_by_sign_##bits(x, p->overflow) : result; \
        result = magnitude == infinity ? pick_by_sign_##bits(x, p->infinity) : result;             \
        return magnitude > infinity ? pick_by_sign_##bits(x, p->nan) | (x & (u##bits)p->payload)   \
                                    : result;                                                      \
    }                                                                                              \
                                                                                                   \
    static void round_f##bits##_to_format(void *restrict dst, const void *restrict src, size_t n,  \
                                          const ps_rounding_params *restrict params,               \
                                          const uint32_t *restrict noise) {                        \
        PS_ASSERT(params->dropped_bits >= 0 && params->min_field + mantissa >= 1);                 \
        const ps_rounding_params p = *params;                                                      \
        const u##bits *in = src;                                                                   \
        u##bits *out = dst;                                                                        \
        if (p.min_field < 1)                                                                       \
            for (size_t i = 0; i < n; i++)                                                         \
                out[i] = round_value_##bits(in[i], noise ? noise + i : NULL, true, params);        \
        else if (noise)                                                                            \
            for (size_t i = 0; i < n; i++)                                                         \
                out[i] = round_value_##bits(in[i], &(uint32_t){noise[i]}, false, &p);              \
        else                                                                                       \
            for (size_t i = 0; i < n; i++) out[i] = round_value_##bits(in[i], NULL, false, &p);    \
    }
DEFINE_FORMAT_ROUNDING(32, 23)
DEFINE_FORMAT_ROUNDING(64, 52)

static void install_rounding(ps_kernels *table) {
    table->rounding.to_format[0] = round_f32_to_format;
    table->rounding.to_format[1] = round_f64_to_format;
}
