/* The public API: it checks each argument, and hands it to the core. This file alone makes the
 * library that programs link, which therefore exports nothing else. */
#include "include/pyscalar.h"

#include <float.h>
#include <math.h>

#include "cast/convert.h"
#include "compare/figures.h"
#include "layout/dlpack.h"
#include "library/start.h"
#include "number/promote.h"

_Static_assert(PYSCALAR_MAX_RANK == PS_MAX_RANK && (int)PYSCALAR_INTERRUPTED == PS_INTERRUPTED &&
                   (int)PYSCALAR_STOCHASTIC == PS_STOCHASTIC + 1 && (int)PYSCALAR_RAISE == PS_RAISE,
               "the public constants follow the core's");

#define TRY(call)                                                                                  \
    do {                                                                                           \
        const int failure = (call);                                                                \
        if (failure) return (pyscalar_status)failure;                                              \
    } while (0)

#define REQUIRE(pointer) TRY((pointer) ? PS_OK : ps_fail(PS_VALUE_ERROR, #pointer " is NULL"))

const char *pyscalar_error_message(void) { return ps_error_message(); }

/* ---- Dtypes ---- */

static const ps_dtype *record_of(const pyscalar_dtype *dtype) { return (const void *)dtype; }
static const pyscalar_dtype *handle_of(const ps_dtype *type) { return (const void *)type; }

pyscalar_status pyscalar_dtype_named(const char *name, const pyscalar_dtype **dtype) {
    REQUIRE(name);
    REQUIRE(dtype);
    const ps_dtype *type = ps_dtypes;
    while (type < ps_dtypes + PS_N_DTYPES && strcmp(type->name, name) != 0) type++;
    if (type == ps_dtypes + PS_N_DTYPES) TRY(ps_fail(PS_TYPE_ERROR, "unknown dtype '%s'", name));
    TRY(ps_require_available(type));
    *dtype = handle_of(type);
    return PYSCALAR_OK;
}

const char *pyscalar_dtype_name(const pyscalar_dtype *dtype) {
    return dtype ? record_of(dtype)->name : NULL;
}

size_t pyscalar_dtype_itemsize(const pyscalar_dtype *dtype) {
    return dtype ? (size_t)record_of(dtype)->itemsize : 0;
}

/* ---- Tensors ---- */

typedef struct {
    ps_tensor view;
    ptrdiff_t dims[2 * PS_MAX_RANK];
} checked;

static ps_status check_rank(int ndim) {
    if (ndim >= 0 && ndim <= PS_MAX_RANK) return PS_OK;
    return ps_fail(PS_VALUE_ERROR, "a rank must be from 0 to %d, not %d", PS_MAX_RANK, ndim);
}

/* Every call that does any work passes through here, so this also starts the core. */
static pyscalar_status check(const pyscalar_tensor *tensor, checked *t) {
    TRY(ps_start());
    REQUIRE(tensor);
    REQUIRE(tensor->dtype);
    TRY(check_rank(tensor->ndim));
    ps_tensor *view = &t->view;
    *view = (ps_tensor){tensor->data, record_of(tensor->dtype), tensor->ndim, .shape = t->dims,
                        .strides = t->dims + tensor->ndim};
    for (int axis = 0; axis < view->ndim; axis++) {
        view->shape[axis] = tensor->shape[axis];
        view->strides[axis] = tensor->strides[axis];
    }
    TRY(ps_count_elements(view->shape, view->ndim, view->dtype->itemsize, &view->size));
    TRY(ps_check_reach(view));
    if (view->size) REQUIRE(tensor->data);
    return PYSCALAR_OK;
}

static pyscalar_status check_both(const pyscalar_tensor *first, const pyscalar_tensor *second,
                                  checked t[2]) {
    TRY(check(first, &t[0]));
    TRY(check(second, &t[1]));
    const ps_tensor *a = &t[0].view, *b = &t[1].view;
    if (!ps_same_shape(a, b))
        TRY(ps_fail(PS_VALUE_ERROR, "the shapes differ: %s and %s",
                    ps_tuple_label(a->shape, a->ndim).text,
                    ps_tuple_label(b->shape, b->ndim).text));
    return PYSCALAR_OK;
}

pyscalar_status pyscalar_view(pyscalar_tensor *tensor, const void *data, const char *dtype,
                              int ndim, const int64_t *shape, const int *minor_to_major) {
    REQUIRE(tensor);
    pyscalar_tensor made = {.data = (void *)data, .ndim = ndim};
    TRY(pyscalar_dtype_named(dtype, &made.dtype));
    TRY(check_rank(ndim));
    if (ndim) REQUIRE(shape);
    for (int axis = 0; axis < ndim; axis++) made.shape[axis] = shape[axis];
    checked t;
    TRY(check(&made, &t)); /* so the strides cannot overflow */
    int64_t stride = t.view.dtype->itemsize;
    for (int i = 0; i < ndim; i++) {
        const int axis = minor_to_major ? minor_to_major[i] : ndim - 1 - i;
        if (axis < 0 || axis >= ndim || made.strides[axis])
            TRY(ps_fail(PS_VALUE_ERROR, "minor_to_major must list each of %d axes once", ndim));
        made.strides[axis] = stride;
        stride *= PS_MAX(shape[axis], 1);
    }
    *tensor = made;
    return PYSCALAR_OK;
}

pyscalar_status pyscalar_view_dlpack(pyscalar_tensor *tensor, const void *source) {
    REQUIRE(tensor);
    REQUIRE(source);
    checked t;
    TRY(ps_view_dlpack(&t.view, t.dims, source));
    const ps_tensor *view = &t.view;
    if (view->dtype->bits < 8 && view->dtype->kind != 'b')
        TRY(ps_fail(PS_TYPE_ERROR, "a DLTensor packs its %s elements, and a view cannot",
                    view->dtype->name));
    *tensor = (pyscalar_tensor){view->data, handle_of(view->dtype), .ndim = view->ndim};
    for (int axis = 0; axis < view->ndim; axis++) {
        tensor->shape[axis] = view->shape[axis];
        tensor->strides[axis] = view->strides[axis];
    }
    return PYSCALAR_OK;
}

/* ---- Converting ---- */

static pyscalar_status convert(const ps_tensor *out, const ps_tensor *source, pyscalar_cast cast) {
    if ((unsigned)cast.rounding > PYSCALAR_STOCHASTIC || (unsigned)cast.overflow > PYSCALAR_RAISE)
        TRY(ps_fail(PS_VALUE_ERROR, "unknown rounding %d or overflow %d", (int)cast.rounding,
                    (int)cast.overflow));
    const bool drops_parts =
        ps_is_complex(source->dtype) && !ps_is_complex(out->dtype) && out->dtype->kind != 'b';
    if (drops_parts && cast.overflow != PYSCALAR_RAISE)
        TRY(ps_fail(PS_TYPE_ERROR, "%s has no imaginary part for %s", out->dtype->name,
                    source->dtype->name));
    const ps_cast options = {cast.rounding ? (ps_rounding)(cast.rounding - 1) : PS_NATURAL_ROUNDING,
                             (ps_overflow)cast.overflow, cast.seed};
    TRY(ps_check_distinct_elements(out));
    return (pyscalar_status)ps_convert(out, source, &options, NULL);
}

pyscalar_status pyscalar_from_literal(const pyscalar_tensor *out, const pyscalar_tensor *literal,
                                      const pyscalar_cast *cast) {
    checked t[2];
    TRY(check_both(out, literal, t));
    return convert(&t[0].view, &t[1].view, cast ? *cast : (pyscalar_cast){0});
}

/* ---- Numbers ---- */

static const ps_dtype_id natural_dtypes[] = {
    [PYSCALAR_BOOL] = PS_ID_BOOL,          [PYSCALAR_INT] = PS_ID_INT64,
    [PYSCALAR_UINT] = PS_ID_UINT64,        [PYSCALAR_FLOAT] = PS_ID_FLOAT64,
    [PYSCALAR_COMPLEX] = PS_ID_COMPLEX128,
};

pyscalar_status pyscalar_item(const pyscalar_tensor *tensor, const int64_t *index,
                              pyscalar_scalar *value) {
    checked t;
    TRY(check(tensor, &t));
    REQUIRE(value);
    if (!index) TRY(ps_require_one_element(t.view.size));
    ptrdiff_t offset = 0;
    for (int axis = 0; index && axis < t.view.ndim; axis++) {
        const ptrdiff_t length = t.view.shape[axis], given = index[axis];
        if (given < -length || given >= length)
            TRY(ps_fail(PS_VALUE_ERROR, "index %td is out of bounds for axis %d with size %td",
                        given, axis, length));
        if (t.view.size) offset += (given < 0 ? given + length : given) * t.view.strides[axis];
    }
    const ps_scalar found = ps_load_scalar(t.view.dtype, t.view.data + offset);
    value->kind = PYSCALAR_BOOL;
    while (natural_dtypes[value->kind] != found.type->id) value->kind++;
    memcpy(&value->as, &found.as, sizeof value->as);
    return PYSCALAR_OK;
}

pyscalar_status pyscalar_scalar_to_tensor(pyscalar_tensor *tensor, const pyscalar_scalar *value,
                                          bool wrapped) {
    REQUIRE(tensor);
    REQUIRE(value);
    if ((unsigned)value->kind >= PS_COUNT(natural_dtypes))
        TRY(ps_fail(PS_VALUE_ERROR, "unknown kind of number %d", (int)value->kind));
    const ps_dtype *type = &ps_dtypes[natural_dtypes[value->kind]];
    *tensor = (pyscalar_tensor){(void *)&value->as, handle_of(type), .wrapped = wrapped};
    return PYSCALAR_OK;
}

pyscalar_status pyscalar_scalar_fill(const pyscalar_tensor *tensor, const pyscalar_scalar *value,
                                     const pyscalar_cast *cast) {
    pyscalar_tensor number;
    checked target, source;
    TRY(check(tensor, &target));
    TRY(pyscalar_scalar_to_tensor(&number, value, false));
    TRY(check(&number, &source));
    char element[16];
    ps_tensor one = source.view;
    one.data = element;
    one.dtype = target.view.dtype;
    TRY(convert(&one, &source.view, cast ? *cast : (pyscalar_cast){.overflow = PYSCALAR_RAISE}));
    return (pyscalar_status)ps_fill(&target.view, element);
}

pyscalar_status pyscalar_result_type(const pyscalar_tensor *operands, size_t n, const char *rules,
                                     const pyscalar_dtype **dtype) {
    REQUIRE(operands);
    REQUIRE(rules);
    REQUIRE(dtype);
    const ps_rules chosen = !strcmp(rules, "torch")   ? PS_RULES_TORCH
                            : !strcmp(rules, "numpy") ? PS_RULES_NUMPY
                            : !strcmp(rules, "jax")   ? PS_RULES_JAX
                                                      : 0;
    if (!chosen || !n)
        TRY(ps_fail(PS_VALUE_ERROR, "expected operands, and the rules torch, numpy or jax"));
    TRY(ps_start());
    ps_operands all = {{0}};
    for (const pyscalar_tensor *operand = operands; operand < operands + n; operand++) {
        REQUIRE(operand->dtype);
        const ps_category category = operand->ndim ? PS_ARRAY : PS_ZERO_DIM;
        ps_add_operand(&all, record_of(operand->dtype), operand->wrapped ? PS_NUMBER : category);
    }
    const ps_dtype *type;
    TRY(ps_promote(&all, chosen, &type));
    *dtype = handle_of(type);
    return PYSCALAR_OK;
}

/* ---- Comparing ---- */

/* The sums may lie far outside the range of float64, so each is fraction * 4^exponent. */
typedef struct {
    double fraction;
    int exponent;
} scaled;

static scaled scaled_sum(const ps_exact_sum *sum) {
    const ps_real x = ps_exact_value(sum);
    if (x.category != PS_FINITE) return (scaled){0, 0};
    const double fraction = ldexp((double)x.significand, x.exponent % 2 - 63);
    return (scaled){x.negative ? -fraction : fraction, x.exponent / 2};
}

/* The sum of (a - e)^2 is that of a^2 + e^2 - 2ae, where those are exact. */
static void derive_error_squares(ps_figures *f) {
    ps_exact_sum *errors = &f->sums[PS_ERROR_SQUARES], negated = f->sums[PS_PRODUCTS];
    for (int at = 0; at < PS_EXACT_WORDS; at++) negated.words[at] = ~negated.words[at];
    ps_exact_add_scaled(&negated, 1, PS_EXACT_UNIT);
    ps_exact_merge(errors, &f->sums[PS_ACTUAL_SQUARES]);
    ps_exact_merge(errors, &f->sums[PS_EXPECTED_SQUARES]);
    ps_exact_merge(errors, &negated);
    ps_exact_merge(errors, &negated);
}

static void add_ratios(pyscalar_comparison *r, ps_figures *f) {
    if (f->exact_products) derive_error_squares(f);
    const scaled actual = scaled_sum(&f->sums[PS_ACTUAL_SQUARES]);
    const scaled signal = scaled_sum(&f->sums[PS_EXPECTED_SQUARES]);
    const scaled products = scaled_sum(&f->sums[PS_PRODUCTS]);
    const scaled noise = scaled_sum(&f->sums[PS_ERROR_SQUARES]);
    const double ratio = noise.fraction ? sqrt(noise.fraction / signal.fraction) : 0;
    r->relative_rms = ldexp(ratio, noise.exponent - signal.exponent);
    r->snr_db = -20 * (log10(ratio) + log10(2) * (noise.exponent - signal.exponent));
    r->cosine = actual.fraction == signal.fraction;
    if (actual.fraction && signal.fraction) {
        const double cosine = ldexp(products.fraction / sqrt(actual.fraction * signal.fraction),
                                    2 * products.exponent - actual.exponent - signal.exponent);
        r->cosine = fmax(-1, fmin(cosine, 1));
    }
    const ps_measures *m = &f->measures;
    r->bias = (double)(int64_t)(m->larger - m->smaller) / (double)PS_MAX(m->misrounded, 1);
}

static pyscalar_comparison comparison_of(ps_figures *f, uint64_t size) {
    pyscalar_comparison r = {
        .passed = !f->mismatches,
        .size = size,
        .mismatches = f->mismatches,
        .nonfinite = f->nonfinite,
        .became_zero = f->measures.became_zero,
        .worst = f->n_worst ? (int64_t)f->worst[0].index : -1,
        .tolerance_used = f->measures.max_used,
        .max_abs = f->measures.max_abs,
        .max_rel = f->measures.max_rel,
        .max_ulp_error = f->measures.max_ulp_error,
    };
    const ps_float_state saved = ps_float_enter();
    add_ratios(&r, f);
    ps_float_leave(saved);
    if (f->nonfinite || (f->n_worst && isinf(f->worst[0].ulp_error))) {
        r.max_abs = r.max_rel = r.max_ulp_error = r.relative_rms = INFINITY;
        r.snr_db = -INFINITY;
        r.cosine = NAN;
    }
    return r;
}

pyscalar_status pyscalar_compare(const pyscalar_tensor *actual, const pyscalar_tensor *expected,
                                 const pyscalar_tolerance *tolerance, pyscalar_comparison *result) {
    checked t[2];
    TRY(check_both(actual, expected, t));
    REQUIRE(result);
    const pyscalar_tolerance allowed = tolerance ? *tolerance : (pyscalar_tolerance){0};
    if (!(allowed.ulp_error >= 0 && allowed.atol >= 0 && allowed.rtol >= 0))
        TRY(ps_fail(PS_VALUE_ERROR, "a tolerance must not be negative or NaN"));
    const ps_rule rule = {
        .format = t[0].view.dtype->part,
        .is_complex = ps_is_complex(t[0].view.dtype),
        .cast = {PS_NATURAL_ROUNDING, PS_RAISE, 0},
        .ulps = allowed.ulps,
        .ulp_error = fmin(allowed.ulp_error, DBL_MAX),
        .atol = fmin(allowed.atol, DBL_MAX),
        .rtol = fmin(allowed.rtol, DBL_MAX),
        .equal_nan = true,
    };
    ps_comparison comparison = {.actual = &t[0].view, .expected = &t[1].view, .rule = rule};
    ps_figures figures;
    TRY(ps_compare(&comparison, false, &figures));
    if (figures.only_nans && t[1].view.size > 1) { /* such a check could not fail */
        comparison.rule.equal_nan = false;
        TRY(ps_compare(&comparison, false, &figures));
    }
    *result = comparison_of(&figures, (uint64_t)t[0].view.size);
    return PYSCALAR_OK;
}
