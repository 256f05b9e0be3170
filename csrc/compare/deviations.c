#include "compare/deviations.h"

#include "layout/zip.h"
#include "runtime/pool.h"

#include <float.h>
#include <math.h>

#include "kernels/scalar/elements.h"

enum {
    BLOCK = 512,
    TERM_WORK = 25, /* of an element; see pool.h */
};

typedef struct {
    const ps_tensor *noise, *bound;
    const ps_deviation_step *step;
    int n_outer; /* the axes after these make one line, with one stride in every tensor */
    size_t length, blocks_per_line;
} job;

static ptrdiff_t stride_along(const ps_tensor *t, int axis, int ndim) {
    const int own = axis - (ndim - t->ndim);
    return own >= 0 && t->shape[own] > 1 ? t->strides[own] : 0;
}

/* The stride along the line, which is that of its last axis of more than one element. */
static ptrdiff_t line_stride(const ps_tensor *t, const ps_tensor *whole) {
    int axis = whole->ndim - 1;
    while (axis >= 0 && whole->shape[axis] == 1) axis--;
    return axis < 0 ? 0 : stride_along(t, axis, whole->ndim);
}

static bool continues_line(const job *j, const ps_tensor *t) {
    const ps_tensor *whole = j->step->values;
    const int axis = j->n_outer - 1;
    return !t || whole->shape[axis] == 1 ||
           stride_along(t, axis, whole->ndim) == line_stride(t, whole) * (ptrdiff_t)j->length;
}

static void find_line(job *j) {
    const ps_deviation_step *s = j->step;
    j->length = 1;
    for (j->n_outer = s->values->ndim; j->n_outer > 0; j->n_outer--) {
        bool continues = continues_line(j, s->values);
        for (int i = 0; i < s->n_terms; i++)
            continues = continues && continues_line(j, s->terms[i].factors[0]) &&
                        continues_line(j, s->terms[i].factors[1]);
        if (!continues) break;
        j->length *= (size_t)s->values->shape[j->n_outer - 1];
    }
    j->blocks_per_line = (j->length - 1) / BLOCK + 1;
}

typedef struct {
    ptrdiff_t position[PS_MAX_RANK];
    size_t start, n; /* within the line */
} block;

/* Gives a tensor's part of a block, in place or in `buffer`. If that is one number repeated, it
 * multiplies `*coefficient` instead and gives NULL. */
static const f64 *read_block(const job *j, const block *b, const ps_tensor *t, double *coefficient,
                             double *restrict buffer) {
    if (!t) return NULL;
    const ps_tensor *whole = j->step->values;
    const ptrdiff_t stride = line_stride(t, whole);
    const char *src = t->data + (ptrdiff_t)b->start * stride;
    for (int axis = 0; axis < j->n_outer; axis++)
        src += b->position[axis] * stride_along(t, axis, whole->ndim);
    const bool is_wide = t->dtype->bits == 64;
    if (!stride && coefficient) {
        *coefficient *= is_wide ? *(const f64 *)src : *(const f32 *)src;
        return NULL;
    }
    if (is_wide && stride == 8) return (const f64 *)src;
    if (!is_wide && stride == 4) {
        for (size_t i = 0; i < b->n; i++) buffer[i] = ((const f32 *)src)[i];
        return buffer;
    }
    for (size_t i = 0; i < b->n; i++, src += stride)
        buffer[i] = is_wide ? *(const f64 *)src : *(const f32 *)src;
    return buffer;
}

PS_INLINE void add_term(double *restrict sums, double coefficient, const f64 *x, const f64 *y,
                        size_t n, bool is_bound) {
    for (size_t i = 0; i < n; i++) {
        const double term = coefficient * (x ? x[i] : 1) * (y ? y[i] : 1);
        const double size = is_bound ? fabs(term) : term * term;
        sums[i] += size > 0 ? size : 0;
    }
}

/* Gives 0 where the value is not finite. */
PS_INLINE void store(const ps_tensor *t, size_t at, const double *restrict x, const f64 *values,
                     size_t n) {
    double *restrict wide = (double *)t->data;
    float *restrict narrow = (float *)t->data;
    if (t->dtype->bits == 64)
        for (size_t i = 0; i < n; i++)
            wide[at + i] = fabs(values[i]) <= DBL_MAX ? PS_MIN(x[i], DBL_MAX) : 0;
    else
        for (size_t i = 0; i < n; i++) {
            const double limit = fabs(values[i]) <= DBL_MAX ? FLT_MAX : 0;
            narrow[at + i] = (float)PS_MIN(x[i], limit);
        }
}

typedef struct {
    double squares[BLOCK], bounds[BLOCK], x[BLOCK], y[BLOCK];
} buffers;

static void add_block(const job *j, const block *b, size_t first, buffers *restrict room) {
    const ps_deviation_step *s = j->step;
    const size_t n = b->n;
    memset(room->squares, 0, n * sizeof(double));
    memset(room->bounds, 0, n * sizeof(double));
    for (int i = 0; i < s->n_terms; i++) {
        const ps_deviation_term *term = &s->terms[i];
        double coefficient = term->coefficient;
        const f64 *x = read_block(j, b, term->factors[0], &coefficient, room->x);
        const f64 *y = read_block(j, b, term->factors[1], &coefficient, room->y);
        if (coefficient == 0) continue;
        if (term->is_bound)
            add_term(room->bounds, coefficient, x, y, n, true);
        else
            add_term(room->squares, coefficient, x, y, n, false);
    }
    const f64 *values = read_block(j, b, s->values, NULL, room->x);
    const double floor = s->floor;
    if (j->noise) {
        for (size_t i = 0; i < n; i++) room->squares[i] = sqrt(room->squares[i]);
        store(j->noise, first, room->squares, values, n);
    }
    if (j->bound) {
        for (size_t i = 0; i < n; i++) room->bounds[i] += values[i] != 0 ? floor : 0;
        store(j->bound, first, room->bounds, values, n);
    }
}

static void add_blocks(const void *context, size_t begin, size_t end, char *scratch) {
    const job *j = context;
    block b;
    for (size_t number = begin; number < end; number++) {
        const size_t line = number / j->blocks_per_line;
        ps_unravel(j->step->values->shape, j->n_outer, line, b.position);
        b.start = number % j->blocks_per_line * BLOCK;
        b.n = PS_MIN(BLOCK, j->length - b.start);
        add_block(j, &b, line * j->length + b.start, (buffers *)scratch);
    }
}

static bool is_plain_float(const ps_tensor *t, const ps_tensor *values) {
    return !t || ((t->dtype == PS_TYPE(FLOAT32) || t->dtype == PS_TYPE(FLOAT64)) && !t->swapped &&
                  ps_broadcasts_to(t, values));
}

static bool can_hold(const ps_tensor *t, const ps_tensor *values) {
    return !t || (is_plain_float(t, values) && ps_same_shape(t, values) && ps_is_row_major(t));
}

ps_status ps_add_deviations(const ps_tensor *noise, const ps_tensor *bound,
                            const ps_deviation_step *step) {
    const ps_tensor *values = step->values;
    bool fits =
        is_plain_float(values, values) && can_hold(noise, values) && can_hold(bound, values);
    for (int i = 0; i < step->n_terms; i++)
        fits = fits && is_plain_float(step->terms[i].factors[0], values) &&
               is_plain_float(step->terms[i].factors[1], values);
    if (!fits) return ps_fail(PS_VALUE_ERROR, "deviations must be floats of the values' shape");
    if (!values->size) return PS_OK;

    job j = {.noise = noise, .bound = bound, .step = step};
    find_line(&j);
    const size_t n_blocks = (size_t)values->size / j.length * j.blocks_per_line;
    const size_t work = PS_MIN(j.length, BLOCK) * TERM_WORK * (size_t)(step->n_terms + 4);
    return ps_parallel_for(n_blocks, work, sizeof(buffers), add_blocks, &j);
}
