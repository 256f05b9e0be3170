/* Loops that compare values. */
#include "kernels/scalar/elements.h"

/* A value's rank counts the representable values below it, with the two zeros as one. The rare
 * block that may have a NaN is done again, with one rank for all NaNs. A NaN beside a number then
 * sets every bit. No two floats are that far apart, so adding 1 before widening, and taking it off
 * after, sets the upper bits too. */
#define DEFINE_DISTANCE(type)                                                                      \
    PS_INLINE type rank_##type(type x, type code_mask, type sign) {                                \
        type negative = (type) - ((type)(x & sign) != 0);                                          \
        return (type)(((x & code_mask) ^ negative) - negative + sign);                             \
    }                                                                                              \
    PS_INLINE type difference_##type(type a, type b) {                                             \
        return (type)(PS_MAX(a, b) - PS_MIN(a, b));                                                \
    }                                                                                              \
    static void distance_##type(uint64_t *restrict dst, const void *a, const void *b, size_t n,    \
                                const ps_ordering *order) {                                        \
        const type *x = a, *y = b, mask = (type)order->mask, sign = (type)order->sign_bit;         \
        const type above = (type)order->nan_above, code = mask & (type)~sign;                      \
        const type nan = order->nan ? (type)order->nan : (type) - 1;                               \
        const type nan_mask = order->nan ? mask : 0;                                               \
        if (!order->is_float) {                                                                    \
            for (size_t i = 0; i < n; i++)                                                         \
                dst[i] = difference_##type((x[i] & mask) ^ sign, (y[i] & mask) ^ sign);            \
            return;                                                                                \
        }                                                                                          \
        type most = 0;                                                                             \
        for (size_t i = 0; !nan_mask && i < n; i++) {                                              \
            const type larger = PS_MAX((type)(x[i] & code), (type)(y[i] & code));                  \
            most = PS_MAX(most, larger);                                                           \
            dst[i] =                                                                               \
                difference_##type(rank_##type(x[i], code, sign), rank_##type(y[i], code, sign));   \
        }                                                                                          \
        if (!nan_mask && most <= above) return;                                                    \
        for (size_t i = 0; i < n; i++) {                                                           \
            type x_nan = (type) - (((type)(x[i] & code) > above) | ((x[i] & nan_mask) == nan));    \
            type y_nan = (type) - (((type)(y[i] & code) > above) | ((y[i] & nan_mask) == nan));    \
            type steps = difference_##type(rank_##type(x[i], code, sign) | x_nan,                  \
                                           rank_##type(y[i], code, sign) | y_nan);                 \
            dst[i] = (uint64_t)(type)((steps | (x_nan ^ y_nan)) + 1) - 1;                          \
        }                                                                                          \
    }
DEFINE_DISTANCE(u8)
DEFINE_DISTANCE(u16)
DEFINE_DISTANCE(u32)
DEFINE_DISTANCE(u64)

static bool all_within(const void *src, size_t n, double low, double high) {
    const f64 *x = src;
    uint64_t outside = 0;
    for (size_t i = 0; i < n; i++) outside |= ((x[i] >= low) & (x[i] <= high)) ? 0 : UINT64_MAX;
    return !outside;
}

static void install_distance(ps_kernels *table) {
    table->distance[0] = distance_u8;
    table->distance[1] = distance_u16;
    table->distance[2] = distance_u32;
    table->distance[3] = distance_u64;
    table->all_within = all_within;
}
