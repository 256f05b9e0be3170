/* The table of loops over raw memory, and their contract.
 *
 * A kernel cannot fail. Its buffers are contiguous unless it takes strides, may have any
 * alignment, do not overlap, and are touched only within their `n` elements. It runs between
 * ps_float_enter and ps_float_leave. Every instruction set gives the same bits. A kernel from
 * float64 or an integer to float32 may also run in another of the hardware's rounding modes.
 *
 * Slots indexed by size take log2 of the element's bytes. */
#ifndef PS_KERNELS_H
#define PS_KERNELS_H

#include "platform/platform.h"

/* Whether two buffers do not overlap. */
PS_INLINE bool ps_apart(const void *a, size_t a_bytes, const void *b, size_t b_bytes) {
    return (uintptr_t)a + a_bytes <= (uintptr_t)b || (uintptr_t)b + b_bytes <= (uintptr_t)a;
}

/* How to round to a float format. A code is an element's bits without the sign.
 *
 * All modes are one operation: add a fraction of a step, the increment, to the magnitude, then
 * truncate. An increment has 31 bits. Arrays of two are indexed by the value's sign bit.
 *
 * Kernels with float16, bfloat16 or float32 targets need a format that does not saturate. */
typedef struct {
    uint32_t mantissa_bits;
    int32_t min_exponent; /* of the smallest normal value */
    uint32_t sign_bit;
    uint32_t zero_sign; /* sign_bit, or 0 where there is no negative zero */
    uint32_t limit[2];  /* the largest code that a finite value may get */
    uint32_t infinity;  /* the code that an infinity gets */
    uint32_t nan;       /* the code that a NaN gets */
    uint32_t payload;   /* the mantissa bits that a NaN keeps */
    uint32_t increment[2];
    uint32_t ties_to_even; /* 1 adds the last kept bit to the increment */
    bool nearest_even;
} ps_encoding;

/* How to read a signed float of one byte or less as a float16 times a scale. */
typedef struct {
    uint32_t bits, mantissa_bits;
    uint32_t max_code; /* groups with a larger code, or with `nan`, use the table instead */
    uint32_t nan;
    float scale;
} ps_decoding;

/* The constants of one conversion. Each kernel reads the few that concern it. */
typedef struct {
    ps_encoding encode;
    ps_decoding decode;
    const void *table;    /* 256 results, by source byte */
    uint64_t source_mask; /* the source bits that `extend` and `nonzero` look at */
    uint8_t source_sign;  /* the sign bit of a sub-byte source, or 0 */
    uint8_t target_mask;  /* the bits of a sub-byte target */
    uint64_t infinity;    /* the code that `clamp_infinity` replaces */
    int64_t low;          /* the range to clamp integers to */
    uint64_t high;
} ps_params;

/* `noise`, if not NULL, holds one increment for each element, in place of the encoding's. */
typedef void ps_kernel(void *restrict dst, const void *restrict src, size_t n,
                       const ps_params *restrict params, const uint32_t *restrict noise);

#define PS_KERNEL(name)                                                                            \
    static void name(void *restrict dst, const void *restrict src, size_t n,                       \
                     PS_UNUSED const ps_params *restrict params,                                   \
                     PS_UNUSED const uint32_t *restrict noise)

/* The float layouts that kernels tell apart. PS_AS_BYTE is any signed float of 8 bits or fewer. */
typedef enum {
    PS_AS_BYTE,
    PS_AS_F16,
    PS_AS_BF16,
    PS_AS_F32,
    PS_AS_F64,
    PS_FLOAT_LAYOUTS
} ps_layout;

/* The pairs of layouts that pass through float32 in registers. */
/* clang-format off */
#ifdef PS_MOBILE
#define PS_BYTE_PAIRS(X)
#else
#define PS_BYTE_PAIRS(X)                                                                           \
    X(byte, BYTE, f16, F16) X(byte, BYTE, bf16, BF16) X(byte, BYTE, f32, F32)                      \
    X(f16, F16, byte, BYTE) X(bf16, BF16, byte, BYTE) X(f32, F32, byte, BYTE)                      \
    X(f64, F64, byte, BYTE)
#endif
#define PS_FLOAT_PAIRS(X)                                                                          \
    X(f16, F16, bf16, BF16) X(f16, F16, f32, F32) X(bf16, BF16, f16, F16) X(bf16, BF16, f32, F32)  \
    X(f32, F32, f16, F16) X(f32, F32, bf16, BF16)                                                  \
    X(f64, F64, f16, F16) X(f64, F64, bf16, BF16) X(f64, F64, f32, F32) PS_BYTE_PAIRS(X)
/* clang-format on */

/* The sources and targets of `widen`. A complex target gets a zero imaginary part. */
typedef enum { PS_BOOL8, PS_U8, PS_I8, PS_U16, PS_I16, PS_U32, PS_I32, PS_NARROW_TYPES } ps_narrow;
typedef enum { PS_32, PS_64, PS_F32, PS_F64, PS_C64, PS_C128, PS_WIDE_TYPES } ps_wide;

PS_INLINE size_t ps_narrow_size(ps_narrow type) {
    return type >= PS_U32 ? 4 : type >= PS_U16 ? 2 : 1;
}
PS_INLINE size_t ps_wide_size(ps_wide type) {
    return type == PS_C128 ? 16 : type == PS_32 || type == PS_F32 ? 4 : 8;
}

/* clang-format off */
#define PS_PAST_INT32(X, from) X(from, 64) X(from, F32) X(from, F64) X(from, C64) X(from, C128)
#define PS_TO_ANY_WIDE(X, from) X(from, 32) PS_PAST_INT32(X, from)
#define PS_WIDENINGS(X)                                                                            \
    PS_TO_ANY_WIDE(X, BOOL8) PS_TO_ANY_WIDE(X, U8) PS_TO_ANY_WIDE(X, I8) PS_TO_ANY_WIDE(X, U16)    \
    PS_TO_ANY_WIDE(X, I16) PS_PAST_INT32(X, U32) PS_PAST_INT32(X, I32)
/* clang-format on */

/* The sources of `float_to_int`. X takes a source's name, and the type that it is read as. */
typedef enum {
    PS_OF_F32,
    PS_OF_F64,
    PS_OF_C64,
    PS_OF_C128,
    PS_OF_BF16,
    PS_TRUNCATED_TYPES
} ps_truncated;
#define PS_TRUNCATED(X) X(F32, f32) X(F64, f64) X(C64, f32) X(C128, f64) X(BF16, f32)

/* Keeps 13 significant bits of a float64 and a sticky last bit: float32 holds that exactly down
 * to 2^-137, and rounding it to nearest again at 11 bits or fewer equals rounding once. */
#define PS_STICKY_BITS ((UINT64_C(1) << 40) - 1)

/* How a real dtype's bits are ordered. Its value bits are `mask`. */
typedef struct {
    bool is_float;
    uint64_t mask, sign_bit;
    uint64_t nan_above; /* a float with a larger code is NaN, */
    uint64_t nan;       /* and so is one with these bits, unless they are 0 */
} ps_ordering;

/* How to put 16 bytes together from loads of 16 bytes each. For each byte of the result, one load's
 * `picks` says which of its bytes goes there, and the others have PS_NO_PICK. */
enum { PS_SHUFFLE_BYTES = 16, PS_NO_PICK = 0x80 };
typedef struct {
    int n_loads;
    ptrdiff_t offsets[PS_SHUFFLE_BYTES];
    uint8_t picks[PS_SHUFFLE_BYTES][PS_SHUFFLE_BYTES];
} ps_shuffle;

/* Offsets into a target and a source. */
typedef struct {
    ptrdiff_t dst, src;
} ps_place;

#include "kernels/slots/compare.h"
#include "kernels/slots/decode.h"
#include "kernels/slots/encode.h"
#include "kernels/slots/rounding.h"
#include "kernels/slots/packing.h"
#include "kernels/slots/products.h"
#include "kernels/slots/sparse.h"

typedef struct {
    const char *name;

    /* Integers. An index of two is whether the source is signed. */
    ps_kernel *widen[PS_NARROW_TYPES][PS_WIDE_TYPES]; /* to nearest */
    ps_kernel *byte_to_16[PS_I8 + 1];
    ps_kernel *pad_64;         /* with 64 zero bits */
    ps_kernel *low_bits[5][4]; /* [source][target] */
    ps_kernel *clamp[4][2];
    ps_kernel *bool_to_byte;
    ps_kernel *extend; /* sub-byte integer to byte */
    ps_kernel *mask;   /* byte to sub-byte */
    ps_kernel *nonzero[5];
    ps_kernel *int64_to_f64[2]; /* to nearest */
    ps_kernel *int64_to_odd[2]; /* to float64 with a sticky last bit */
    ps_kernel *int32_to_odd[2]; /* to float32, with 16 bits or more, the last sticky */

    /* Floats. */
    ps_kernel *convert[PS_FLOAT_LAYOUTS][PS_FLOAT_LAYOUTS]; /* from float64, nearest-even only */
    ps_kernel *narrow_f64[3];                               /* any mode */
    ps_kernel *f64_to_f32_away;                             /* ties away from zero */
    /* As `convert` to nearest-even, but writing past the caches; NULL where there is none. */
    ps_kernel *convert_streaming[PS_FLOAT_LAYOUTS][PS_FLOAT_LAYOUTS];
    ps_kernel *f32_to_power_of_two, *f64_to_power_of_two;
    ps_kernel *power_of_two_to_f32, *power_of_two_to_bf16;
    /* Between float32 and float64, to nearest, and between real and complex. The indices are
     * whether the source is complex, and whether its parts are float64. */
    ps_kernel *recast_part[2][2];
    ps_kernel *clamp_infinity[4];
    ps_kernel *round_f32, *round_f64; /* to a whole number; only float64 takes noise */
    /* These truncate and clamp. An int32 or uint32 target has its full range. */
    ps_kernel *float_to_int[PS_TRUNCATED_TYPES][3];
    ps_kernel *f64_to_int64;

    /* Moving elements. */
    ps_kernel *lookup[4];
    ps_kernel *swap_bytes[4];
    void (*copy_strided[5])(char *restrict dst, ptrdiff_t dst_step, const char *restrict src,
                            ptrdiff_t src_step, size_t n);
    /* Element c of source row r becomes element r of target row c. */
    void (*transpose[5])(char *restrict dst, ptrdiff_t dst_pitch, const char *restrict src,
                         ptrdiff_t src_pitch, size_t rows, size_t columns);
    /* Does a shuffle at each of `n` places. NULL where bytes cannot be shuffled. */
    void (*shuffle)(char *restrict dst, const char *restrict src, const ps_place *places, size_t n,
                    const ps_shuffle *shuffle);
    /* A memcpy that writes past the caches, or NULL. Other threads may not see what it wrote until
     * finish_streaming. */
    void (*stream)(char *restrict dst, const char *restrict src, size_t n_bytes);
    void (*finish_streaming)(void);

    /* The increments of n consecutive counters; see ps_noise_at. */
    void (*noise)(uint32_t *restrict dst, uint32_t counter, uint64_t key, size_t n);

    /* Comparison. */
    void (*distance[4])(uint64_t *restrict dst, const void *a, const void *b, size_t n,
                        const ps_ordering *order);
    /* Whether every float64 lies within [low, high]. */
    bool (*all_within)(const void *src, size_t n, double low, double high);

    ps_compare_kernels compare;
    ps_decode_kernels decode;
    ps_encode_kernels encode;
    ps_rounding_kernels rounding;
    ps_packing_kernels packing;
    ps_product_kernels products;
    ps_sparse_kernels sparse;
} ps_kernels;

/* Stochastic rounding's generator: a keyed permutation of a 32-bit counter, cut to an increment. */
#define PS_NOISE_STEP 0x9e3779b9u
PS_INLINE uint32_t ps_noise_from(uint32_t scaled_counter, uint64_t key) {
    uint32_t x = scaled_counter + (uint32_t)key;
    x = (x ^ (x >> 16)) * 0x7feb352du + (uint32_t)(key >> 32);
    x = (x ^ (x >> 15)) * 0x846ca68bu;
    return x >> 1;
}

PS_INLINE uint32_t ps_noise_at(uint32_t counter, uint64_t key) {
    return ps_noise_from(counter * PS_NOISE_STEP, key);
}

/* Each instruction set's file overwrites the slots in which it does better. */
void ps_install_portable(ps_kernels *table);
void ps_install_avx2(ps_kernels *table);
void ps_install_avx512(ps_kernels *table);
void ps_install_avx512_vbmi(ps_kernels *table);
void ps_install_neon(ps_kernels *table);

extern ps_kernels ps_portable; /* the twins, which also finish the SIMD kernels' tails */
extern ps_kernels ps_active;

/* Fills both tables, `ps_active` with the best set up to `cap` (NULL for any).
 * Returns false if `cap` is not one of PS_ISA_NAMES. Not thread-safe. */
bool ps_select_kernels(const char *cap);
#define PS_ISA_NAMES "portable, avx2, avx512 or neon"

#endif
