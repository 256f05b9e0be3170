#include "compare/summary.h"

#include "cast/route.h"
#include "compare/pair.h"
#include "layout/zip.h"

#include <math.h>

#include "kernels/scalar/elements.h"

/* The cost of an element, as pool.h counts it. */
enum { SUMMARY_WORK = 100 };

typedef struct {
    const ps_tensor *t;
    ps_route widen;
} job;

/* `values` has room for the parts of a complex block. */
typedef struct {
    double values[2 * PS_COMPARE_BLOCK], rest[PS_COMPARE_BLOCK];
} buffers;

static void take_magnitudes(double *values, size_t n) {
    for (size_t i = 0; i < n; i++) {
        const double real = values[2 * i], imaginary = values[2 * i + 1];
        const bool finite = isfinite(real) && isfinite(imaginary);
        values[i] = finite ? ps_modulus(real, imaginary) : fabs(real) + fabs(imaginary);
    }
}

static void add_range(ps_summary *s, double low, double high) {
    s->low = PS_MIN(low + 0.0, s->low);
    s->high = PS_MAX(high + 0.0, s->high);
}

static void add_value(ps_summary *s, double x) {
    if (!isfinite(x)) {
        ++*(isnan(x) ? &s->nans : &s->infinities);
        return;
    }
    add_range(s, x, x);
    ++*(x == 0 ? &s->zeros : &s->binades[ilogb(x) - PS_LOWEST_EXPONENT]);
    ps_exact_add_rounded(&s->sum, x, 1, 0);
    ps_exact_add_rounded(&s->squares, x, x, 0);
}

/* Takes the values that are not ordinary out of a block, and returns how many are left. */
static size_t add_unusual(ps_summary *s, double *values, size_t n) {
    size_t kept = 0;
    for (size_t i = 0; i < n; i++) {
        const double magnitude = fabs(values[i]);
        if (magnitude <= PS_ORDINARY_MAX && (magnitude >= PS_ORDINARY_MIN || magnitude == 0))
            values[kept++] = values[i];
        else
            add_value(s, values[i]);
    }
    return kept;
}

/* Fills up the last group, and returns the length then. */
static size_t pad(double *values, size_t n, double filler) {
    for (; n % PS_COMPARE_GROUP; n++) values[n] = filler;
    return n;
}

static void add_block(ps_summary *s, double *values, size_t n, int mantissa_bits, double *rest) {
    ps_extent extent = ps_active.compare.extent(values, pad(values, n, values[0]));
    if (extent.has_nan || extent.below_least < PS_ORDINARY_MIN ||
        PS_MAX(extent.high, -extent.low) > PS_ORDINARY_MAX) {
        if (!(n = add_unusual(s, values, n))) return;
        extent = ps_active.compare.extent(values, pad(values, n, values[0]));
    }
    add_range(s, extent.low, extent.high);
    uint64_t zeros = 0;
    for (size_t i = 0; i < n; i++) {
        const int field = (int)(f64_bits(values[i]) << 1 >> 53);
        s->binades[field - 1023 - PS_LOWEST_EXPONENT] += field != 0;
        zeros += field == 0;
    }
    s->zeros += zeros;
    n = pad(values, n, 0);
    const ps_factors x = {values, extent, mantissa_bits};
    ps_exact_add_block(&s->sum, &x, NULL, n, rest);
    ps_exact_add_block(&s->squares, &x, &x, n, rest);
}

/* 64-bit integers are widened with a sticky last bit, which keeps their binades. This adds what
 * that leaves out of their range and their sum. */
static void add_low_bits(const ps_tensor *t, ps_summary *s, const char *stored,
                         const double *values, size_t n) {
    const uint64_t sign = ps_sign_bit(t->dtype);
    int64_t dropped = 0;
    for (size_t i = 0; i < n; i++) {
        uint64_t bits;
        ps_copy_element(t, (char *)&bits, stored + 8 * i);
        s->low_bits = PS_MIN(s->low_bits, bits ^ sign);
        s->high_bits = PS_MAX(s->high_bits, bits ^ sign);
        dropped += (int64_t)(bits - (sign ? (uint64_t)(int64_t)values[i] : (uint64_t)values[i]));
    }
    ps_exact_add_rounded(&s->sum, (double)dropped, 1, 0);
}

static void visit(const void *context, void *state, const ps_tile *tile, void *scratch) {
    const job *j = context;
    const ps_dtype *type = j->t->dtype;
    buffers *b = scratch;
    for (size_t start = 0; start < tile->size; start += PS_COMPARE_BLOCK) {
        const size_t n = PS_MIN(PS_COMPARE_BLOCK, tile->size - start);
        const char *stored = tile->data[0] + (start << type->log2_size);
        ps_route_run(&j->widen, (char *)b->values, stored, n, 0);
        if (ps_is_complex(type)) take_magnitudes(b->values, n);
        if (ps_is_integer(type) && type->bits == 64)
            add_low_bits(j->t, state, stored, b->values, n);
        add_block(state, b->values, n, ps_is_complex(type) ? 52 : ps_mantissa_bits_of(type),
                  b->rest);
    }
}

static void merge(PS_UNUSED const void *context, void *state, const void *other_state) {
    ps_summary *s = state;
    const ps_summary *other = other_state;
    s->zeros += other->zeros;
    s->nans += other->nans;
    s->infinities += other->infinities;
    for (int i = 0; i < PS_BINADES; i++) s->binades[i] += other->binades[i];
    ps_exact_merge(&s->sum, &other->sum);
    ps_exact_merge(&s->squares, &other->squares);
    add_range(s, other->low, other->high);
    s->low_bits = PS_MIN(s->low_bits, other->low_bits);
    s->high_bits = PS_MAX(s->high_bits, other->high_bits);
}

ps_status ps_summarize(const ps_tensor *t, ps_summary *summary) {
    job j = {.t = t};
    const ps_dtype *wide = ps_is_complex(t->dtype) ? PS_TYPE(COMPLEX128) : PS_TYPE(FLOAT64);
    PS_TRY(ps_route_init_widening(&j.widen, wide, t->dtype, t->swapped));
    memset(summary, 0, sizeof *summary);
    summary->low = INFINITY;
    summary->high = -INFINITY;
    summary->low_bits = UINT64_MAX;
    const ps_reduction reduction = {visit,           merge,           &j,
                                    sizeof *summary, sizeof(buffers), j.widen.work + SUMMARY_WORK};
    return ps_zip_reduce(&reduction, summary, &t, 1);
}
