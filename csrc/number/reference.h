/* The cast of one element, in plain integer arithmetic. It defines what every route must give. */
#ifndef PS_REFERENCE_H
#define PS_REFERENCE_H

#include "number/dtype.h"

#include <string.h>

typedef enum {
    PS_NEAREST_EVEN,
    PS_NEAREST_AWAY,
    PS_TOWARD_ZERO,
    PS_TOWARD_POSITIVE,
    PS_TOWARD_NEGATIVE,
    PS_STOCHASTIC,
    PS_NATURAL_ROUNDING, /* nearest-even to a float, toward zero to an integer */
} ps_rounding;

typedef enum { PS_OVERFLOW_DEFAULT, PS_SATURATE, PS_RAISE } ps_overflow;

typedef struct {
    ps_rounding rounding;
    ps_overflow overflow;
    uint64_t seed;
} ps_cast;

#define PS_PLAIN_CAST (&(const ps_cast){PS_NATURAL_ROUNDING, PS_OVERFLOW_DEFAULT, 0})

PS_INLINE ps_rounding ps_rounding_to(const ps_dtype *target, ps_rounding rounding) {
    if (rounding != PS_NATURAL_ROUNDING) return rounding;
    return ps_is_float(target->part) ? PS_NEAREST_EVEN : PS_TOWARD_ZERO;
}

/* A real number of any dtype, or a wider one. */
typedef struct {
    enum { PS_ZERO, PS_FINITE, PS_INFINITE, PS_NAN } category;
    bool negative;
    bool is_integer; /* it came from an integer, so it wraps */
    /* A finite magnitude is significand * 2^(exponent - 63), with the top bit set.
     * A NaN's payload stands at the top of the significand. */
    int exponent;
    uint64_t significand;
    uint64_t tail;    /* the next 64 bits, the last of them set if any later one is */
    uint64_t wrapped; /* an integer modulo 2^64 */
} ps_real;

typedef struct {
    ps_real real, imaginary;
    bool is_complex;
} ps_number;

/* Whether a value fits its target, as overflow="raise" sees it. */
typedef enum { PS_FITS, PS_OUT_OF_RANGE, PS_IMAGINARY } ps_fit;

PS_INLINE uint64_t ps_load_bits(const void *src, int log2_size) {
    uint64_t bits = 0;
    switch (log2_size) {
    case 0: memcpy(&bits, src, 1); break;
    case 1: memcpy(&bits, src, 2); break;
    case 2: memcpy(&bits, src, 4); break;
    default: memcpy(&bits, src, 8);
    }
    return bits;
}

PS_INLINE void ps_store_bits(void *dst, int log2_size, uint64_t bits) {
    switch (log2_size) {
    case 0: memcpy(dst, &bits, 1); break;
    case 1: memcpy(dst, &bits, 2); break;
    case 2: memcpy(dst, &bits, 4); break;
    default: memcpy(dst, &bits, 8);
    }
}

/* magnitude * 2^scale. */
ps_real ps_real_from(bool negative, uint64_t magnitude, int scale);

/* Between a float format's bits and their value. Encoding returns whether the value fits. */
ps_real ps_format_decode(const ps_float_format *format, uint64_t bits);
bool ps_format_encode(const ps_float_format *format, const ps_real *value, ps_rounding rounding,
                      bool saturate, uint32_t noise, uint64_t *bits);

/* The same for any real dtype. */
ps_real ps_decode(const ps_dtype *type, uint64_t bits);
bool ps_encode(const ps_dtype *type, const ps_real *value, ps_rounding rounding, bool saturate,
               uint32_t noise, uint64_t *bits);

/* And for an element of any dtype. `index` is its row-major index. */
ps_number ps_read_number(const ps_dtype *type, const void *src);
ps_fit ps_write_number(const ps_dtype *type, void *dst, const ps_number *value, const ps_cast *cast,
                       uint64_t index);

ps_fit ps_cast_element(const ps_dtype *to, void *dst, const ps_dtype *from, const void *src,
                       const ps_cast *cast, uint64_t index);

/* The key under which ps_noise_at gives the increment of a 64-bit counter's low half. The counter
 * is the element's index, or from complex to complex twice that, plus 1 for the imaginary part. */
uint64_t ps_noise_key(uint64_t seed, uint64_t counter);
/* The increments of `n` consecutive counters. */
void ps_fill_noise(uint32_t *noise, uint64_t seed, uint64_t counter, size_t n);

#endif
