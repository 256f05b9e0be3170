/* The slots of the kernels that multiply matrices. kernels.h includes this. */

enum { PS_PANEL_LANES = 16 };

/* Row-major float64 pieces of two matrices, `rows` by `depth` and `depth` by `columns`. The columns
 * are a multiple of PS_PANEL_LANES, and the sums are laid out as `right` is. */
typedef struct {
    double *left, *right;
    size_t left_pitch, right_pitch;
    size_t rows, depth, columns;
} ps_panels;

typedef enum {
    /* Each group and the sum so far are aligned, cut toward zero and added. */
    PS_ALIGNED_GROUPS,
    /* Two such groups, whose terms alternate in pairs, start from zero. An ordinary rounded
     * addition joins their result to the sum. */
    PS_INTERLEAVED_GROUPS,
    /* A fused multiply-add in float32 for each term, the second of each pair first. Subnormal
     * results become zero. */
    PS_SWAPPED_PAIRS,
} ps_summation;

/* How a matrix unit adds. */
typedef struct {
    ps_summation summation;
    int group;          /* the terms that are aligned together */
    int run;            /* of those, this many are added exactly before they are cut */
    int term_bits;      /* the fraction bits that a term keeps, below the largest exponent */
    int floor_exponent; /* no group is aligned to less */
    /* The accumulator. */
    int mantissa_bits, min_exponent, max_exponent;
    int result_bits; /* the fraction bits that a group's result keeps, */
    bool to_nearest; /* rounded to nearest even or else toward zero */
} ps_unit;

typedef struct {
    /* For each column, adds its squares, and lowers `least_bits` to a number that is at most the
     * lowest set bit of any value, and at least half of that. */
    void (*measure)(double *squares, double *least_bits, const double *values, size_t pitch,
                    size_t rows, size_t columns);
    /* Sums the products from zero, and adds that to `sums`. It may or may not round each product,
     * so only the error bound is the same on every instruction set. */
    void (*multiply)(double *sums, const ps_panels *panels);
    /* Adds each product to `high`, which must stay within a factor of two, and what that rounds
     * away to `low`. */
    void (*multiply_compensated)(double *high, double *low, const ps_panels *panels);

    /* The power of two of each value's exponent, or `least` if that is more. A zero gives zero.
     * Here and below, `n` is a multiple of PS_PANEL_LANES. */
    void (*powers)(double *powers, const double *values, size_t n, double least);
    /* Adds the products as a unit does. The depth is a whole number of its instructions. */
    void (*multiply_as_unit)(double *sums, const ps_panels *values, const ps_panels *powers,
                             const ps_unit *unit);
    /* An ordinary addition in the unit's accumulator. */
    void (*add_rounded)(double *sums, const double *parts, size_t n, const ps_unit *unit);
} ps_product_kernels;
