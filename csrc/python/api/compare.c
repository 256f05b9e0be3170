#include "python/api/compare.h"

#include "compare/distance.h"
#include "compare/figures.h"
#include "compare/summary.h"
#include "compare/survey.h"
#include "python/interop/operand.h"
#include "python/support/arguments.h"
#include "python/support/errors.h"
#include "python/types/cast_options.h"
#include "python/types/dtype_object.h"
#include "python/types/scalar_object.h"
#include "python/types/tensor_object.h"

FUNCTION(ulp_distance) {
    const ps_tensor *a, *b;
    if (!PyArg_ParseTuple(args, "O&O&", row_major_converter, &a, row_major_converter, &b))
        return NULL;
    if (a->dtype != b->dtype)
        return PyErr_Format(PyExc_TypeError, "ulp_distance needs one dtype, not %s and %s",
                            a->dtype->name, b->dtype->name);
    if (!ps_same_shape(a, b))
        return PyErr_Format(PyExc_ValueError, "the shapes differ: %s and %s",
                            ps_tuple_label(a->shape, a->ndim).text,
                            ps_tuple_label(b->shape, b->ndim).text);
    Tensor *t = new_tensor(PS_TYPE(UINT64), a->ndim, a->shape);
    bool ok = t;
    if (ok) RUN_CORE(ok, a->size, ps_ulp_distance((uint64_t *)t->view.data, a, b));
    if (!ok) Py_CLEAR(t);
    return (PyObject *)t;
}

/* ---- Arguments ---- */

/* An "O&" converter to an operand with data. The caller releases its holder, which starts NULL. */
static int dense_converter(PyObject *object, void *address) {
    operand *x = address;
    if (!acquire_source(object, x)) return x->holder = NULL, 0;
    if (!is_indirect(x)) return 1;
    PyErr_SetString(PyExc_TypeError, "expected a dense tensor in CPU memory");
    return 0;
}

static int optional_converter(PyObject *object, void *address) {
    return object == Py_None || dense_converter(object, address);
}

/* An "O&" converter to a ps_rule, from a tuple of its fields. */
static int rule_converter(PyObject *fields, void *address) {
    ps_rule *rule = address;
    int is_complex, equal_nan, signed_zeros;
    unsigned long long ulps;
    if (!PyArg_ParseTuple(fields, "O&pO&Kdddpp", format_converter, &rule->format, &is_complex,
                          cast_converter, &rule->cast, &ulps, &rule->ulp_error, &rule->atol,
                          &rule->rtol, &equal_nan, &signed_zeros))
        return 0;
    rule->format = rule->format->part, rule->is_complex = is_complex, rule->ulps = ulps;
    rule->equal_nan = equal_nan, rule->signed_zeros = signed_zeros;
    return 1;
}

typedef struct {
    operand actual, expected, atol;
    ps_comparison comparison;
} comparison_argument;

/* An "O&" converter from (rule, actual, expected, atol or None), between `prepare` and `release`.
 */
static int comparison_converter(PyObject *fields, void *address) {
    comparison_argument *x = address;
    ps_comparison *c = &x->comparison;
    if (!PyArg_ParseTuple(fields, "O&O&O&O&", rule_converter, &c->rule, dense_converter, &x->actual,
                          dense_converter, &x->expected, optional_converter, &x->atol))
        return 0;
    c->actual = &x->actual.view, c->expected = &x->expected.view;
    c->atol = x->atol.holder ? &x->atol.view : NULL;
    return 1;
}

/* The operands are too large for a small stack. */
static comparison_argument *prepare(void) {
    comparison_argument *x = PyMem_Calloc(1, sizeof *x);
    if (!x) PyErr_NoMemory();
    return x;
}

static PyObject *release(comparison_argument *x, PyObject *result) {
    Py_XDECREF(x->actual.holder);
    Py_XDECREF(x->expected.holder);
    Py_XDECREF(x->atol.holder);
    PyMem_Free(x);
    return result;
}

/* ---- Results ---- */

/* The arguments of "y#" for an array or a record. */
#define BYTES_OF(object) (const char *)&(object), (Py_ssize_t)sizeof(object)

static PyObject *element_object(const ps_dtype *type, const char *element) {
    const ps_scalar value = ps_load_scalar(type, element);
    return scalar_object(&value);
}

/* Appends the fields of an Example to a list, which it releases if that fails. */
static PyObject *append_example(PyObject *list, const ps_comparison *c, uint64_t index) {
    ps_example x;
    ps_find_example(c, index, &x);
    uint64_t (*codes)[2] = x.details.codes;
    PyObject *fields = Py_BuildValue(
        "KNNdNiK(KK)(KK)", index, element_object(c->actual->dtype, x.actual),
        element_object(c->expected->dtype, x.expected), x.pair.finite ? x.pair.ulp_error : INFINITY,
        PyBool_FromLong(x.pair.finite), x.pair.obstacle, x.pair.distance, codes[0][0], codes[0][1],
        codes[1][0], codes[1][1]);
    if (!fields || PyList_Append(list, fields) < 0) Py_CLEAR(list);
    Py_XDECREF(fields);
    return list;
}

static PyObject *figures_object(const ps_comparison *c, const ps_figures *f) {
    PyObject *worst = PyList_New(0);
    for (int i = 0; worst && i < f->n_worst; i++)
        worst = append_example(worst, c, f->worst[i].index);
    const ps_measures *m = &f->measures;
    return Py_BuildValue("(KKKKL)(ddd)(y#y#y#y#)iN", f->mismatches, f->nonfinite, m->became_zero,
                         m->inexact, (long long)(m->larger - m->smaller), m->max_abs, m->max_rel,
                         m->max_ulp_error, BYTES_OF(f->sums[PS_ACTUAL_SQUARES].words),
                         BYTES_OF(f->sums[PS_EXPECTED_SQUARES].words),
                         BYTES_OF(f->sums[PS_PRODUCTS].words),
                         BYTES_OF(f->sums[PS_ERROR_SQUARES].words), f->exact_products, worst);
}

static PyObject *strata_object(const ps_sample *sample) {
    PyObject *strata = PyTuple_New(PS_STRATA);
    for (int i = 0; strata && i < PS_STRATA; i++) {
        PyObject *stratum =
            Py_BuildValue("iy#", atomic_load(&sample->lowest_rank[i]), sample->pairs[i],
                          (Py_ssize_t)(sample->counts[i] * sizeof(ps_sampled)));
        if (!stratum || PyTuple_SetItem(strata, i, stratum) < 0) Py_CLEAR(strata);
    }
    return strata;
}

static PyObject *survey_object(const ps_comparison *c, const ps_survey *s,
                               const ps_sample *sample) {
    PyObject *examples = PyList_New(0);
    for (int kind = 0; examples && kind < PS_OBSTACLES; kind++)
        if (s->obstacles[kind]) examples = append_example(examples, c, s->first_with[kind]);
    const ps_needs *needs = &s->needs;
    return Py_BuildValue("(y#y#y#y#y#y#)(Kdddd)ddNN", BYTES_OF(s->histogram),
                         BYTES_OF(s->obstacles), BYTES_OF(s->grades), BYTES_OF(s->map_counts),
                         BYTES_OF(s->map_errors), s->spans,
                         (Py_ssize_t)(ps_survey_bytes(c->actual->ndim) - sizeof *s), s->needed_ulps,
                         needs->ulp_error, needs->atol, needs->rtol, needs->kept_ulp_error,
                         s->lowest, s->highest, examples, strata_object(sample));
}

static PyObject *summary_object(const ps_dtype *type, const ps_summary *s) {
    PyObject *range;
    if (ps_is_integer(type) && type->bits == 64) {
        const uint64_t ends[2] = {s->low_bits ^ ps_sign_bit(type),
                                  s->high_bits ^ ps_sign_bit(type)};
        range = Py_BuildValue(type->kind == 'i' ? "LL" : "KK", ends[0], ends[1]);
    } else {
        range = Py_BuildValue("dd", s->low, s->high);
    }
    return Py_BuildValue("(KKK)Ny#y#y#", s->zeros, s->nans, s->infinities, range,
                         BYTES_OF(s->sum.words), BYTES_OF(s->squares.words), BYTES_OF(s->binades));
}

/* ---- The passes ---- */

static PyObject *run_figures(const ps_comparison *c, bool count_only) {
    ps_figures figures;
    bool ok;
    RUN_CORE(ok, c->actual->size, ps_compare(c, count_only, &figures));
    if (!ok) return NULL;
    return count_only ? PyLong_FromUnsignedLongLong(figures.mismatches)
                      : figures_object(c, &figures);
}

static PyObject *find_figures(PyObject *args, bool count_only) {
    comparison_argument *x = prepare();
    if (!x) return NULL;
    const bool parsed = PyArg_ParseTuple(args, "O&", comparison_converter, x);
    return release(x, parsed ? run_figures(&x->comparison, count_only) : NULL);
}

FUNCTION(count_mismatches) { return find_figures(args, true); }
FUNCTION(compare_figures) { return find_figures(args, false); }

static bool lies_within(const ps_tensor *t, const shape_argument *shape,
                        const shape_argument *corner) {
    bool fits = shape->ndim == t->ndim && corner->ndim == t->ndim;
    for (int axis = 0; fits && axis < t->ndim; axis++)
        fits = corner->dims[axis] >= 0 && corner->dims[axis] <= shape->dims[axis] - t->shape[axis];
    if (!fits) PyErr_SetString(PyExc_ValueError, "the piece does not lie within the whole");
    return fits;
}

static PyObject *run_survey(const ps_comparison *c, const ps_whole *whole) {
    ps_survey *survey = ps_alloc(ps_survey_bytes(c->actual->ndim));
    ps_sample *sample = ps_alloc(sizeof *sample);
    bool ok = (survey && sample) || PyErr_NoMemory();
    if (ok) RUN_CORE(ok, c->actual->size, ps_take_survey(c, whole, survey, sample));
    PyObject *result = ok ? survey_object(c, survey, sample) : NULL;
    ps_free(survey);
    ps_free(sample);
    return result;
}

FUNCTION(compare_survey) {
    comparison_argument *x = prepare();
    if (!x) return NULL;
    shape_argument shape, corner;
    ps_whole whole = {.shape = shape.dims, .corner = corner.dims};
    const bool parsed =
        PyArg_ParseTuple(args, "O&O&O&dd", comparison_converter, x, shape_converter, &shape,
                         shape_converter, &corner, &whole.max_abs, &whole.rms) &&
        lies_within(x->comparison.actual, &shape, &corner);
    return release(x, parsed ? run_survey(&x->comparison, &whole) : NULL);
}

FUNCTION(summarize) {
    operand x = {.holder = NULL};
    ps_summary *summary = ps_alloc(sizeof *summary);
    bool ok = (summary || PyErr_NoMemory()) && PyArg_ParseTuple(args, "O&", dense_converter, &x);
    if (ok) RUN_CORE(ok, x.view.size, ps_summarize(&x.view, summary));
    PyObject *result = ok ? summary_object(x.view.dtype, summary) : NULL;
    ps_free(summary);
    Py_XDECREF(x.holder);
    return result;
}

PyMethodDef compare_functions[] = {
    {"ulp_distance", ulp_distance, METH_VARARGS, "The steps between two row-major Tensors."},
    {"count_mismatches", count_mismatches, METH_VARARGS, "The pairs that break a rule."},
    {"compare_figures", compare_figures, METH_VARARGS, "The figures of one piece of a comparison."},
    {"compare_survey", compare_survey, METH_VARARGS, "The survey of one piece of a comparison."},
    {"summarize", summarize, METH_VARARGS, "The summary of one piece of a tensor."},
    {0},
};
