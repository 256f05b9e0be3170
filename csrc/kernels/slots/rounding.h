/* The slots of the kernels that round to any float format. kernels.h includes this. */

/* How to round a float32 or a float64, the hub, to a signed format whose values are all the hub's.
 * The result stays in the hub. Arrays of two are indexed by the value's sign bit. */
typedef struct {
    int32_t dropped_bits; /* the mantissa bits that the hub has beyond the format's */
    /* The hub's exponent field at the format's smallest normal value. It is below 1 if that value
     * is one of the hub's subnormals. */
    int32_t min_field;
    uint64_t min_code; /* a smaller code becomes zero */
    /* As in ps_encoding, but an increment has all the hub's bits below the sign. */
    uint64_t increment[2], ties_to_even;
    /* The rest are the hub's bits. */
    uint64_t smallest, largest; /* the format's positive finite values */
    uint64_t vanishing[2];      /* the largest magnitude that a directed mode or ties-away zeroes */
    uint64_t zero_sign;         /* the sign bit, or 0 where there is no negative zero */
    uint64_t overflow[2];       /* what a finite value past `largest` becomes, with its sign */
    uint64_t infinity[2], nan[2];
    uint64_t payload; /* the bits that a NaN keeps */
} ps_rounding_params;

/* `noise`, if not NULL, holds one increment of 31 bits for each element. */
typedef void ps_rounding_kernel(void *restrict dst, const void *restrict src, size_t n,
                                const ps_rounding_params *restrict params,
                                const uint32_t *restrict noise);

typedef struct {
    ps_rounding_kernel *to_format[2]; /* by whether the hub is float64 */
} ps_rounding_kernels;
