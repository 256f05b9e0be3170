/* Element types that may stand at any address, and their bits. */
#ifndef PS_ELEMENTS_H
#define PS_ELEMENTS_H

#include "kernels/kernels.h"

typedef uint8_t u8;
typedef int8_t i8;
typedef uint16_t u16 PS_LOOSE;
typedef int16_t i16 PS_LOOSE;
typedef uint32_t u32 PS_LOOSE;
typedef int32_t i32 PS_LOOSE;
typedef uint64_t u64 PS_LOOSE;
typedef int64_t i64 PS_LOOSE;
typedef float f32 PS_LOOSE;
typedef double f64 PS_LOOSE;
typedef struct PS_LOOSE {
    u64 low, high;
} u128;

#define DEFINE_BITCAST(name, from, to)                                                             \
    PS_INLINE to name(from value) {                                                                \
        to result;                                                                                 \
        memcpy(&result, &value, sizeof result);                                                    \
        return result;                                                                             \
    }
DEFINE_BITCAST(f32_bits, float, uint32_t)
DEFINE_BITCAST(f64_bits, double, uint64_t)
DEFINE_BITCAST(f32_from_bits, uint32_t, float)
DEFINE_BITCAST(f64_from_bits, uint64_t, double)

/* A kernel that stores `result`, an expression of each element `x` and the constants `p`. */
#define MAP(name, from, to, result)                                                                \
    PS_KERNEL(name) {                                                                              \
        PS_UNUSED const ps_params p = *params;                                                     \
        PS_UNROLL_VECTORIZED for (size_t i = 0; i < n; i++) {                                      \
            from x = ((const from *)src)[i];                                                       \
            ((to *)dst)[i] = (result);                                                             \
        }                                                                                          \
    }

#endif
