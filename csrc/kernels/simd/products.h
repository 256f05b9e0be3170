/* The kernels of slots/products.h. Their lanes lie along a row of the result, so no order of
 * additions depends on the width of a vector. They need only the operations on float64, which
 * portable.c also defines. */

enum { DOUBLES = VECTOR_BYTES / 8 };
typedef vec_f64 loose_f64 PS_LOOSE;

#define FOR(i, n) PS_UNROLL for (int i = 0; i < (n); i++)
#define SIGN_BIT (UINT64_C(1) << 63)
#define EXPONENT_BITS (UINT64_C(0x7ff) << 52)

PS_INLINE vec_f64 load_lanes(const double *src) { return *(const loose_f64 *)src; }
PS_INLINE void store_lanes(double *dst, vec_f64 x) { *(loose_f64 *)dst = x; }
PS_INLINE vec_f64 splat_f64(double x) { return x - (vec_f64){0}; }
PS_INLINE vec_f64 magnitude_f64(vec_f64 x) { return (vec_f64)((vec_u64)x & ~SIGN_BIT); }

/* ---- Products in float64 ---- */

static void measure_columns(double *squares, double *least_bits, const double *values, size_t pitch,
                            size_t rows, size_t columns) {
    enum { WIDTH = PS_MIN(4, PS_PANEL_LANES / DOUBLES) };
    for (size_t j = 0; j < columns; j += WIDTH * DOUBLES) {
        vec_f64 sum[WIDTH], least[WIDTH];
        FOR(v, WIDTH) {
            sum[v] = load_lanes(squares + j + v * DOUBLES);
            least[v] = load_lanes(least_bits + j + v * DOUBLES);
        }
        for (size_t i = 0; i < rows; i++) {
            FOR(v, WIDTH) {
                const vec_f64 x = magnitude_f64(load_lanes(values + i * pitch + j + v * DOUBLES));
                sum[v] = multiply_add_f64(x, x, sum[v]);
                /* From a power of two this clears a bit of the exponent, and leaves half or more.
                 */
                const vec_f64 bit = x - (vec_f64)((vec_u64)x & ((vec_u64)x - 1));
                /* Zero becomes a NaN, which the minimum passes over, and nothing else changes. */
                least[v] = min_f64((vec_f64)((vec_u64)bit | (vec_u64)(bit == 0)), least[v]);
            }
        }
        FOR(v, WIDTH) {
            store_lanes(squares + j + v * DOUBLES, sum[v]);
            store_lanes(least_bits + j + v * DOUBLES, least[v]);
        }
    }
}

/* The sums from row `i` and column `j` on, `height` by `width` vectors of them, in registers. */
PS_INLINE void multiply_block(double *sums, const ps_panels *p, size_t i, size_t j, int height,
                              int width) {
    const double *left = p->left + i * p->left_pitch, *right = p->right + j;
    const size_t left_pitch = p->left_pitch, pitch = p->right_pitch, depth = p->depth;
    vec_f64 sum[6][4];
    FOR(r, height) FOR(v, width) sum[r][v] = (vec_f64){0};
    FOR(r, height) PS_PREFETCH(sums + (i + r) * pitch + j);
    PS_UNROLL_VECTORIZED for (size_t k = 0; k < depth; k++) {
        FOR(r, height) {
            const vec_f64 a = splat_f64(left[r * left_pitch + k]);
            FOR(v, width) {
                const vec_f64 b = load_lanes(right + k * pitch + v * DOUBLES);
                sum[r][v] = multiply_add_f64(a, b, sum[r][v]);
            }
        }
    }
    FOR(r, height) FOR(v, width) {
        double *place = sums + (i + r) * pitch + j + v * DOUBLES;
        store_lanes(place, load_lanes(place) + sum[r][v]);
    }
}

static void multiply_panels(double *sums, const ps_panels *p) {
    enum { HEIGHT = 6, WIDTH = 2, ROW_WIDTH = PS_MIN(4, PS_PANEL_LANES / DOUBLES) };
    const size_t whole = p->rows - p->rows % HEIGHT;
    for (size_t j = 0; j < p->columns; j += WIDTH * DOUBLES)
        for (size_t i = 0; i < whole; i += HEIGHT) multiply_block(sums, p, i, j, HEIGHT, WIDTH);
    for (size_t j = 0; j < p->columns; j += ROW_WIDTH * DOUBLES)
        for (size_t i = whole; i < p->rows; i++) multiply_block(sums, p, i, j, 1, ROW_WIDTH);
}

/* The other kernels take one row of sums at a time, this many vectors wide. */
enum { STRIP = PS_MIN(4, PS_PANEL_LANES / DOUBLES) };

PS_INLINE void compensate_strip(double *high, double *low, const double *left, const double *right,
                                size_t pitch, size_t depth) {
    vec_f64 sum[STRIP], lost[STRIP];
    FOR(v, STRIP) {
        sum[v] = load_lanes(high + v * DOUBLES);
        lost[v] = (vec_f64){0};
    }
    for (size_t k = 0; k < depth; k++) {
        const vec_f64 a = splat_f64(left[k]);
        FOR(v, STRIP) {
            const vec_f64 b = load_lanes(right + k * pitch + v * DOUBLES);
            const vec_f64 next = fma_f64(a, b, sum[v]);
            lost[v] += fma_f64(a, b, sum[v] - next);
            sum[v] = next;
        }
    }
    FOR(v, STRIP) {
        store_lanes(high + v * DOUBLES, sum[v]);
        store_lanes(low + v * DOUBLES, load_lanes(low + v * DOUBLES) + lost[v]);
    }
}

static void multiply_compensated(double *high, double *low, const ps_panels *p) {
    for (size_t j = 0; j < p->columns; j += STRIP * DOUBLES) {
        for (size_t i = 0; i < p->rows; i++) {
            const size_t at = i * p->right_pitch + j;
            compensate_strip(high + at, low + at, p->left + i * p->left_pitch, p->right + j,
                             p->right_pitch, p->depth);
        }
    }
}

/* ---- Matrix units. float64 holds all their products and sums exactly. ---- */

PS_INLINE double two_to_the(int exponent) {
    return f64_from_bits((uint64_t)(exponent + 1023) << 52);
}

/* An infinity or a NaN gives a finite power, so that scaling by it leaves them as they are. */
PS_INLINE vec_f64 power_of(vec_f64 x, vec_f64 least) {
    const vec_f64 power = (vec_f64)((vec_u64)x & EXPONENT_BITS);
    return min_f64(max_f64(power, least), splat_f64(0x1p400));
}

PS_INLINE vec_f64 power_or_zero(vec_f64 x, vec_f64 least) {
    return (vec_f64)((vec_u64)power_of(x, least) & (vec_u64)(x != 0));
}

/* 2^exponent over a power of two. */
PS_INLINE vec_f64 scaled_reciprocal(vec_f64 power, int exponent) {
    return (vec_f64)(((uint64_t)(2046 + exponent) << 52) - (vec_u64)power);
}

static void powers_of(double *powers, const double *values, size_t n, double least) {
    for (size_t i = 0; i < n; i += DOUBLES)
        store_lanes(powers + i, power_or_zero(load_lanes(values + i), splat_f64(least)));
}

/* What float64 cannot hold after this scaling, the accumulator cannot hold before it. */
PS_INLINE vec_f64 overflowed(vec_f64 x, int max_exponent) {
    return x * two_to_the(1023 - max_exponent) * two_to_the(max_exponent - 1023);
}

/* To `bits` fraction bits, in the accumulator's range. A zero comes out positive. */
PS_INLINE vec_f64 accumulated(vec_f64 x, const ps_unit *u, int bits, bool to_nearest) {
    const vec_f64 step = power_of(x, splat_f64(two_to_the(u->min_exponent))) * two_to_the(-bits);
    if (to_nearest) {
        const vec_f64 shift = step * 0x1.8p52;
        return overflowed((x + shift) - shift, u->max_exponent);
    }
    return overflowed(trunc_f64(x * scaled_reciprocal(step, 0)) * step + 0.0, u->max_exponent);
}

/* Rounding to float64 first is harmless, since it has over twice the bits of either term. */
PS_INLINE vec_f64 rounded_sum(vec_f64 x, vec_f64 y, const ps_unit *u) {
    const vec_f64 sum = x + y;
    const vec_f64 rounded = accumulated(sum, u, u->mantissa_bits, true);
    return (vec_f64)((vec_u64)rounded | ((vec_u64)sum & SIGN_BIT));
}

static void add_rounded(double *sums, const double *parts, size_t n, const ps_unit *unit) {
    for (size_t i = 0; i < n; i += DOUBLES)
        store_lanes(sums + i, rounded_sum(load_lanes(sums + i), load_lanes(parts + i), unit));
}

/* Each step of a sum waits for the one before, so several strips are worked side by side. */
enum { SUMS = 8, STRIPS = SUMS / STRIP };

/* The factors of those strips' terms, or their powers of two. */
typedef struct {
    const double *left[STRIPS], *right[STRIPS];
    size_t pitch;
} factors;

PS_INLINE vec_f64 term(const factors *f, size_t k, int v) {
    return splat_f64(f->left[v / STRIP][k]) *
           load_lanes(f->right[v / STRIP] + k * f->pitch + v % STRIP * DOUBLES);
}

/* The terms are taken in pairs, from `first` on and `step` apart. */
PS_INLINE void add_group(vec_f64 sum[SUMS], const factors *values, const factors *powers,
                         size_t first, size_t step, int run, const ps_unit *u) {
    const size_t end = first + (size_t)u->group / 2 * step;
    vec_f64 top[SUMS], scale[SUMS];
    FOR(v, SUMS) top[v] = splat_f64(two_to_the(u->floor_exponent));
    for (size_t k = first; k < end; k += step)
        FOR(v, SUMS) top[v] = max_f64(max_f64(term(powers, k, v), term(powers, k + 1, v)), top[v]);
    FOR(v, SUMS) {
        top[v] = max_f64(top[v], power_or_zero(sum[v], splat_f64(two_to_the(u->min_exponent))));
        scale[v] = scaled_reciprocal(top[v], u->term_bits);
        sum[v] = trunc_f64(sum[v] * scale[v]);
    }
    for (size_t k = first; run == 1 && k < end; k += step) {
        FOR(v, SUMS) {
            sum[v] += trunc_f64(term(values, k, v) * scale[v]) +
                      trunc_f64(term(values, k + 1, v) * scale[v]);
        }
    }
    for (size_t k = first; run > 1 && k < end; k += (size_t)run) {
        vec_f64 exact[SUMS] = {{0}};
        for (size_t t = k; t < k + (size_t)run; t++) FOR(v, SUMS) exact[v] += term(values, t, v);
        FOR(v, SUMS) sum[v] += trunc_f64(exact[v] * scale[v]);
    }
    FOR(v, SUMS) sum[v] *= scaled_reciprocal(scale[v], 0);
    if (u->to_nearest)
        FOR(v, SUMS) sum[v] = accumulated(sum[v], u, u->result_bits, true);
    else
        FOR(v, SUMS) sum[v] = accumulated(sum[v], u, u->result_bits, false);
}

/* To float32's precision and with no limit on the exponent, and only then into its range. */
PS_INLINE vec_f64 flushed_float32(vec_f64 x) {
    const uint64_t dropped = (UINT64_C(1) << 29) - 1;
    const vec_f64 rounded =
        (vec_f64)(((vec_u64)x + dropped / 2 + ((vec_u64)x >> 29 & 1)) & ~dropped);
    const vec_u64 tiny = (vec_u64)(magnitude_f64(rounded) < 0x1p-126);
    return overflowed((vec_f64)((vec_u64)rounded & ~(tiny >> 1)), 127);
}

PS_INLINE void add_terms(vec_f64 sum[SUMS], const factors *values, const factors *powers,
                         size_t depth, const ps_unit *u) {
    const size_t group = (size_t)u->group;
    if (u->summation == PS_SWAPPED_PAIRS) {
        for (size_t k = 0; k < depth; k++)
            FOR(v, SUMS) sum[v] = flushed_float32(sum[v] + term(values, k ^ 1, v));
    } else if (u->summation == PS_INTERLEAVED_GROUPS) {
        for (size_t k = 0; k < depth; k += 2 * group) {
            vec_f64 part[SUMS] = {{0}};
            for (size_t pair = 0; pair < 2; pair++)
                add_group(part, values, powers, k + 2 * pair, 4, 1, u);
            FOR(v, SUMS) sum[v] = rounded_sum(sum[v], part[v], u);
        }
    } else if (u->run > 1) {
        for (size_t k = 0; k < depth; k += group) add_group(sum, values, powers, k, 2, u->run, u);
    } else {
        for (size_t k = 0; k < depth; k += group) add_group(sum, values, powers, k, 2, 1, u);
    }
}

static void multiply_as_unit(double *sums, const ps_panels *p, const ps_panels *powers,
                             const ps_unit *unit) {
    const ps_unit u = *unit;
    const size_t n_strips = p->rows * (p->columns / (STRIP * DOUBLES));
    for (size_t first = 0; first < n_strips; first += STRIPS) {
        factors values = {.pitch = p->right_pitch}, exponents = values;
        double *places[STRIPS];
        FOR(s, STRIPS) {
            const size_t strip = PS_MIN(first + (size_t)s, n_strips - 1); /* the last may repeat */
            const size_t i = strip % p->rows, j = strip / p->rows * STRIP * DOUBLES;
            values.left[s] = p->left + i * p->left_pitch;
            values.right[s] = p->right + j;
            exponents.left[s] = powers->left + i * p->left_pitch;
            exponents.right[s] = powers->right + j;
            places[s] = sums + i * p->right_pitch + j;
        }
        vec_f64 sum[SUMS];
        FOR(v, SUMS) sum[v] = load_lanes(places[v / STRIP] + v % STRIP * DOUBLES);
        add_terms(sum, &values, &exponents, p->depth, &u);
        FOR(v, SUMS) store_lanes(places[v / STRIP] + v % STRIP * DOUBLES, sum[v]);
    }
}

static void install_products(ps_kernels *table) {
    table->products = (ps_product_kernels){
        .measure = measure_columns,
        .multiply = multiply_panels,
        .multiply_compensated = multiply_compensated,
        .powers = powers_of,
        .multiply_as_unit = multiply_as_unit,
        .add_rounded = add_rounded,
    };
}

#undef FOR
#undef SIGN_BIT
#undef EXPONENT_BITS
