/* Comparing and describing tensors, a piece at a time. */
#include "python/support/python_api.h"

#include "compare/deviations.h"
#include "compare/distance.h"
#include "compare/figures.h"
#include "compare/summary.h"
#include "compare/profile.h"
#include "python/interop/operand.h"
#include "python/support/arguments.h"
#include "python/support/errors.h"
#include "python/support/fields.h"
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
    if (!acquire_source(object, x)) {
        x->holder = NULL;
        return 0;
    }
    if (!is_indirect(x)) return 1;
    PyErr_SetString(PyExc_TypeError, "expected a dense tensor in CPU memory");
    return 0;
}

static int optional_converter(PyObject *object, void *address) {
    return object == Py_None || dense_converter(object, address);
}

static const ps_tensor *view_of(const operand *x) { return x->holder ? &x->view : NULL; }

/* An "O&" converter to a ps_rule, from a Rule. */
static int rule_converter(PyObject *record, void *address) {
    ps_rule *rule = address;
    int is_complex, equal_nan, signed_zeros;
    unsigned long long ulps;
    if (!read_field(record, "format", "O&", format_converter, &rule->format) ||
        !read_field(record, "is_complex", "p", &is_complex) ||
        !read_field(record, "options", "O&", cast_converter, &rule->cast) ||
        !read_field(record, "ulps", "K", &ulps) ||
        !read_field(record, "ulp_error", "d", &rule->ulp_error) ||
        !read_field(record, "atol", "d", &rule->atol) ||
        !read_field(record, "rtol", "d", &rule->rtol) ||
        !read_field(record, "equal_nan", "p", &equal_nan) ||
        !read_field(record, "signed_zeros", "p", &signed_zeros))
        return 0;
    rule->format = rule->format->part;
    rule->is_complex = is_complex;
    rule->ulps = ulps;
    rule->equal_nan = equal_nan;
    rule->signed_zeros = signed_zeros;
    return 1;
}

/* A pass over one piece. Only a profile needs `whole`, which says where the piece lies. */
typedef PyObject *pass(const ps_comparison *comparison, PyObject *whole);

/* Takes the arguments (rule, actual, expected, atol or None, whole). */
static PyObject *run_pass(PyObject *args, pass *run) {
    operand *x = PyMem_Calloc(3, sizeof *x); /* they are too large for a small stack */
    if (!x) return PyErr_NoMemory();
    ps_comparison c = {.actual = &x[0].view, .expected = &x[1].view};
    PyObject *whole = Py_None, *result = NULL;
    if (PyArg_ParseTuple(args, "O&O&O&O&|O", rule_converter, &c.rule, dense_converter, &x[0],
                         dense_converter, &x[1], optional_converter, &x[2], &whole)) {
        c.atol = view_of(&x[2]);
        result = run(&c, whole);
    }
    for (int i = 0; i < 3; i++) Py_XDECREF(x[i].holder);
    PyMem_Free(x);
    return result;
}

/* ---- Results, as dicts with the fields of the records in pyscalar/_compare/measure/ ---- */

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
        "{sK sN sN sd sd sN si sK s(KK) s(KK)}", "index", index, "actual",
        element_object(c->actual->dtype, x.actual), "expected",
        element_object(c->expected->dtype, x.expected), "ulp_error",
        x.pair.finite ? x.pair.ulp_error : INFINITY, "used", x.details.used, "finite",
        PyBool_FromLong(x.pair.finite), "reason", x.pair.reason, "distance", x.pair.distance,
        "actual_codes", codes[0][0], codes[0][1], "rounded_codes", codes[1][0], codes[1][1]);
    if (!fields || PyList_Append(list, fields) < 0) Py_CLEAR(list);
    Py_XDECREF(fields);
    return list;
}

static PyObject *figures_object(const ps_comparison *c, const ps_figures *f) {
    PyObject *worst = PyList_New(0);
    for (int i = 0; worst && i < f->n_worst; i++)
        worst = append_example(worst, c, f->worst[i].index);
    const ps_measures *m = &f->measures;
    PyObject *counts =
        Py_BuildValue("{sK sK sK sK sL}", "mismatches", f->mismatches, "nonfinite", f->nonfinite,
                      "became_zero", m->became_zero, "misrounded", m->misrounded, "net_growth",
                      (long long)(m->larger - m->smaller));
    PyObject *maxima = Py_BuildValue("{sd sd sd sd}", "abs", m->max_abs, "rel", m->max_rel,
                                     "ulp_error", m->max_ulp_error, "used", m->max_used);
    PyObject *sums = Py_BuildValue("{sy# sy# sy# sy#}", "actual_squares",
                                   BYTES_OF(f->sums[PS_ACTUAL_SQUARES].words), "expected_squares",
                                   BYTES_OF(f->sums[PS_EXPECTED_SQUARES].words), "products",
                                   BYTES_OF(f->sums[PS_PRODUCTS].words), "error_squares",
                                   BYTES_OF(f->sums[PS_ERROR_SQUARES].words));
    return Py_BuildValue("{sN sN sN sN si si}", "counts", counts, "maxima", maxima, "sums", sums,
                         "worst", worst, "exact_products", f->exact_products, "only_nans",
                         f->only_nans);
}

static PyObject *groups_object(const ps_sample *sample) {
    PyObject *groups = PyTuple_New(PS_GROUPS);
    for (int i = 0; groups && i < PS_GROUPS; i++) {
        PyObject *group =
            Py_BuildValue("iy#", atomic_load(&sample->lowest_rank[i]), sample->pairs[i],
                          (Py_ssize_t)(sample->counts[i] * sizeof(ps_sampled)));
        if (!group || PyTuple_SetItem(groups, i, group) < 0) Py_CLEAR(groups);
    }
    return groups;
}

static PyObject *profile_object(const ps_comparison *c, const ps_profile *s,
                                const ps_sample *sample) {
    PyObject *examples = PyList_New(0);
    for (int kind = 0; examples && kind < PS_REASONS; kind++)
        if (s->reasons[kind]) examples = append_example(examples, c, s->first_with[kind]);
    const ps_needs *n = &s->needs;
    PyObject *needs =
        Py_BuildValue("{sK sd sd sd sd}", "ulps", n->ulps, "ulp_error", n->ulp_error, "atol",
                      n->atol, "rtol", n->rtol, "kept_ulp_error", n->kept_ulp_error);
    const Py_ssize_t span_bytes = (Py_ssize_t)(ps_profile_bytes(c->actual->ndim) - sizeof *s);
    return Py_BuildValue("{sy# sy# sy# sy# sy# sN sd sd sN sN}", "histogram",
                         BYTES_OF(s->histogram), "reasons", BYTES_OF(s->reasons), "grades",
                         BYTES_OF(s->grades), "map", BYTES_OF(s->map), "spans", s->spans,
                         span_bytes, "needs", needs, "lowest", s->lowest, "highest", s->highest,
                         "examples", examples, "groups", groups_object(sample));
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
    return Py_BuildValue("{sK sK sK sN sy# sy# sy#}", "zeros", s->zeros, "nans", s->nans, "infs",
                         s->infinities, "range", range, "sum", BYTES_OF(s->sum.words), "squares",
                         BYTES_OF(s->squares.words), "binades", BYTES_OF(s->binades));
}

/* ---- The passes ---- */

static PyObject *run_count(const ps_comparison *c, PS_UNUSED PyObject *whole) {
    ps_figures f;
    bool ok;
    RUN_CORE(ok, c->actual->size, ps_compare(c, true, &f));
    return ok ? PyBool_FromLong(!f.mismatches && !f.only_nans) : NULL;
}

static PyObject *run_figures(const ps_comparison *c, PS_UNUSED PyObject *whole) {
    ps_figures f;
    bool ok;
    RUN_CORE(ok, c->actual->size, ps_compare(c, false, &f));
    return ok ? figures_object(c, &f) : NULL;
}

static bool lies_within(const ps_tensor *t, const shape_argument *shape,
                        const shape_argument *corner) {
    bool fits = shape->ndim == t->ndim && corner->ndim == t->ndim;
    for (int axis = 0; fits && axis < t->ndim; axis++)
        fits = corner->dims[axis] >= 0 && corner->dims[axis] <= shape->dims[axis] - t->shape[axis];
    if (!fits) PyErr_SetString(PyExc_ValueError, "the piece does not lie within the whole");
    return fits;
}

static PyObject *run_profile(const ps_comparison *c, PyObject *record) {
    shape_argument shape, corner;
    ps_whole whole = {.shape = shape.dims, .corner = corner.dims};
    if (!read_field(record, "shape", "O&", shape_converter, &shape) ||
        !read_field(record, "corner", "O&", shape_converter, &corner) ||
        !read_field(record, "max_abs", "d", &whole.max_abs) ||
        !read_field(record, "rms", "d", &whole.rms) || !lies_within(c->actual, &shape, &corner))
        return NULL;
    ps_profile *profile = ps_alloc(ps_profile_bytes(c->actual->ndim));
    ps_sample *sample = ps_alloc(sizeof *sample);
    bool ok = (profile && sample) || PyErr_NoMemory();
    if (ok) RUN_CORE(ok, c->actual->size, ps_take_profile(c, &whole, profile, sample));
    PyObject *result = ok ? profile_object(c, profile, sample) : NULL;
    ps_free(profile);
    ps_free(sample);
    return result;
}

FUNCTION(compare_passes) { return run_pass(args, run_count); }
FUNCTION(compare_figures) { return run_pass(args, run_figures); }
FUNCTION(compare_profile) { return run_pass(args, run_profile); }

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

/* ---- The errors of a reference ---- */

/* Appends a list of (coefficient, factor or None, factor or None). `held` is room for two operands
 * for each term of the step. */
static bool read_terms(PyObject *list, bool is_bound, operand *held, ps_deviation_step *step) {
    for (Py_ssize_t i = 0; i < PyList_GET_SIZE(list); i++) {
        if (step->n_terms == PS_MAX_DEVIATION_TERMS) {
            PyErr_SetString(PyExc_ValueError, "too many terms");
            return false;
        }
        operand *x = held + 2 * step->n_terms;
        ps_deviation_term *term = &step->terms[step->n_terms++];
        if (!PyArg_Parse(PyList_GET_ITEM(list, i), "(dO&O&)", &term->coefficient,
                         optional_converter, &x[0], optional_converter, &x[1]))
            return false;
        term->is_bound = is_bound;
        for (int k = 0; k < 2; k++) term->factors[k] = view_of(&x[k]);
    }
    return true;
}

FUNCTION(add_deviations) {
    enum { N_HELD = 3 + 2 * PS_MAX_DEVIATION_TERMS };
    operand *x = PyMem_Malloc(N_HELD * sizeof *x);
    if (!x) return PyErr_NoMemory();
    for (int i = 0; i < N_HELD; i++) x[i].holder = NULL;
    ps_deviation_step step = {.values = &x[2].view};
    PyObject *noises, *bounds;
    bool ok = PyArg_ParseTuple(args, "O&O&O&O!O!d", optional_converter, &x[0], optional_converter,
                               &x[1], dense_converter, &x[2], &PyList_Type, &noises, &PyList_Type,
                               &bounds, &step.floor) &&
              read_terms(noises, false, x + 3, &step) && read_terms(bounds, true, x + 3, &step);
    if (ok)
        RUN_CORE(ok, step.values->size, ps_add_deviations(view_of(&x[0]), view_of(&x[1]), &step));
    for (int i = 0; i < N_HELD; i++) Py_XDECREF(x[i].holder);
    PyMem_Free(x);
    return none_if(ok);
}

PyMethodDef compare_functions[] = {
    {"ulp_distance", ulp_distance, METH_VARARGS, "The steps between two row-major Tensors."},
    {"compare_passes", compare_passes, METH_VARARGS, "Whether one piece plainly passes."},
    {"compare_figures", compare_figures, METH_VARARGS, "The figures of one piece of a comparison."},
    {"compare_profile", compare_profile, METH_VARARGS, "The profile of one piece of a comparison."},
    {"summarize", summarize, METH_VARARGS, "The summary of one piece of a tensor."},
    {"add_deviations", add_deviations, METH_VARARGS, "One step of a reference's error estimate."},
    {0},
};
