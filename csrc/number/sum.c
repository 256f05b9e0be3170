/* A float sum is first tried in two doubles. The rare one that they cannot hold, or that meets an
 * infinity or a NaN, is done again as a ps_exact_sum. */
#include "number/sum.h"

#include "number/exact.h"
#include "runtime/pool.h"

/* The rows to add, as real numbers. */
typedef struct {
    const ps_dtype *type;
    const char *values;
    const size_t *rows;
    size_t width, n;
    size_t steps; /* taken so far, for polling */
} terms;

PS_INLINE const char *term_at(const terms *t, size_t i, size_t column, int log2_size) {
    return t->values + (((t->rows ? t->rows[i] : i) * t->width + column) << log2_size);
}

PS_INLINE ps_status take_steps(terms *t, size_t n) {
    t->steps += n;
    return ps_poll_at(t->steps - n, n);
}

static PS_NOINLINE ps_status sum_long(terms *t, size_t column, uint64_t *bits) {
    const int log2_size = t->type->log2_size;
    ps_exact_sum sum = {0};
    for (size_t i = 0; i < t->n; i++) {
        PS_TRY(take_steps(t, 1));
        const ps_real value =
            ps_decode(t->type, ps_load_bits(term_at(t, i, column, log2_size), log2_size));
        ps_exact_add(&sum, &value);
    }
    const ps_real value = ps_exact_value(&sum);
    ps_encode(t->type, &value, PS_NEAREST_EVEN, false, 0, bits);
    return PS_OK;
}

uint64_t ps_short_sum_narrow(const ps_dtype *type, ps_short_sum sum) {
    const double nearest = ps_short_sum_value(sum);
    uint64_t bits = ps_load_bits(&nearest, 3);

    /* Of the two doubles around an inexact sum, the odd one rounds as the sum itself does. */
    const double error = ps_rounding_error(sum.high, sum.low, nearest);
    if (error != 0) bits = (bits - ((error < 0) != (nearest < 0))) | 1;
    double odd;
    memcpy(&odd, &bits, sizeof odd);
    if (type->bits == 32) return ps_load_bits(&(float){(float)odd}, 2);
    if (!ps_round_ordinary(type, odd, &bits)) {
        const ps_real value = ps_decode(PS_TYPE(FLOAT64), bits);
        ps_encode(type, &value, PS_NEAREST_EVEN, false, 0, &bits);
    }
    return bits;
}

/* Columns are summed side by side, which reads each row in order and lets a compiler vectorize. */
enum { COLUMNS = 64 };

PS_INLINE ps_status sum_floats(terms *t, char *dst, size_t first, size_t count, int log2_size) {
    double high[COLUMNS], low[COLUMNS], lost[COLUMNS];
    const char *row = term_at(t, 0, first, log2_size);
    for (size_t c = 0; c < count; c++) {
        high[c] = ps_load_float(t->type, row + (c << log2_size), log2_size);
        low[c] = lost[c] = high[c] - high[c]; /* zero, unless it is not finite */
    }
    for (size_t i = 1; i < t->n; i++) {
        PS_TRY(take_steps(t, count));
        row = term_at(t, i, first, log2_size);
        for (size_t c = 0; c < count; c++) { /* ps_short_sum_add, with no branch */
            const double value = ps_load_float(t->type, row + (c << log2_size), log2_size);
            const double new_high = high[c] + value;
            const double error = ps_rounding_error(high[c], value, new_high);
            const double new_low = low[c] + error;
            lost[c] += __builtin_fabs(ps_rounding_error(low[c], error, new_low));
            high[c] = new_high;
            low[c] = new_low;
        }
    }
    for (size_t c = 0; c < count; c++) {
        uint64_t bits;
        if (lost[c] == 0)
            bits = ps_short_sum_bits(t->type, (ps_short_sum){high[c], low[c]}, log2_size);
        else
            PS_TRY(sum_long(t, first + c, &bits));
        ps_store_bits(dst + ((first + c) << log2_size), log2_size, bits);
    }
    return PS_OK;
}

PS_INLINE ps_status sum_integers(terms *t, char *dst, size_t first, size_t count, int log2_size) {
    uint64_t sums[COLUMNS];
    for (size_t c = 0; c < count; c++) sums[c] = 0;
    for (size_t i = 0; i < t->n; i++) {
        PS_TRY(take_steps(t, count));
        const char *row = term_at(t, i, first, log2_size);
        for (size_t c = 0; c < count; c++)
            sums[c] += ps_load_bits(row + (c << log2_size), log2_size);
    }
    for (size_t c = 0; c < count; c++)
        ps_store_bits(dst + ((first + c) << log2_size), log2_size,
                      t->type->kind == 'b' ? sums[c] != 0 : sums[c] & ps_value_mask(t->type));
    return PS_OK;
}

PS_INLINE ps_status sum_columns(terms *t, char *dst, int log2_size) {
    const bool is_float = ps_is_float(t->type);
    if (t->width == 1) /* the usual case, with its sums in registers */
        return is_float ? sum_floats(t, dst, 0, 1, log2_size)
                        : sum_integers(t, dst, 0, 1, log2_size);
    for (size_t first = 0; first < t->width; first += COLUMNS) {
        const size_t count = PS_MIN(COLUMNS, t->width - first);
        PS_TRY(is_float ? sum_floats(t, dst, first, count, log2_size)
                        : sum_integers(t, dst, first, count, log2_size));
    }
    return PS_OK;
}

ps_status ps_sum(const ps_dtype *type, char *dst, const char *values, const size_t *rows,
                 size_t width, size_t n) {
    PS_ASSERT(n > 0);
    terms t = {type->part, values, rows, width << ps_is_complex(type), n, 0};
    switch (t.type->log2_size) {
    case 0: return sum_columns(&t, dst, 0);
    case 1: return sum_columns(&t, dst, 1);
    case 2: return sum_columns(&t, dst, 2);
    default: return sum_columns(&t, dst, 3);
    }
}
