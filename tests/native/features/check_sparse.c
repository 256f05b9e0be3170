/* check_sparse ISA: making a sparse matrix dense, against sums in integers. Every stored form is
 * tried at lengths around a vector's and a block's, with its arrays against unreadable pages.
 * The exact sum behind it is held to the C library's fma. */
#include "harness.h"

#include "number/exact.h"
#include "sparse/sparse.h"

#include <math.h>

enum { MOST = 30000, MOST_CELLS = 200 * 300 };
static fenced fences[4];

typedef struct {
    ptrdiff_t shape[2];
    size_t n;
    const ps_dtype *type;
    int log2_index_size, compressed_axis;
} matrix;

static char *place(int which, size_t n_bytes) { return fences[which].end - n_bytes; }

/* Ascending along the compressed axis, if there is one. */
static void choose_positions(const matrix *m, size_t (*positions)[2]) {
    const int axis = m->compressed_axis;
    for (size_t i = 0; i < m->n; i++)
        for (int a = 0; a < 2; a++) positions[i][a] = random_below((size_t)m->shape[a]);
    for (size_t i = 0, line = 0; axis >= 0 && i < m->n; i++) {
        while (line + 1 < (size_t)m->shape[axis] && random_below(m->n + 2) < (size_t)m->shape[axis])
            line++;
        positions[i][axis] = line;
    }
}

static char *store_axis(const matrix *m, size_t (*positions)[2], int axis) {
    const int log2_size = m->log2_index_size;
    const size_t count = axis == m->compressed_axis ? (size_t)m->shape[axis] + 1 : m->n;
    char *indices = place(axis, count << log2_size);
    for (size_t i = 0, start = 0; i < count; i++) {
        while (axis == m->compressed_axis && start < m->n && positions[start][axis] < i) start++;
        ps_store_bits(indices + (i << log2_size), log2_size,
                      axis == m->compressed_axis ? start : positions[i][axis]);
    }
    return indices;
}

static void check_matrix(matrix m) {
    static size_t positions[MOST][2];
    static int64_t sums[MOST_CELLS];
    const size_t size = (size_t)m.type->itemsize, n_cells = (size_t)(m.shape[0] * m.shape[1]);
    ptrdiff_t n = (ptrdiff_t)m.n, stride = m.type->itemsize, strides[2];
    const ps_tensor values = {place(2, m.n * size), m.type, 1, .size = n, &n, &stride};
    choose_positions(&m, positions);
    memset(sums, 0, n_cells * sizeof *sums);
    for (size_t i = 0; i < m.n; i++) {
        /* Terms that a float holds, with so many bits that their sums have to be rounded. */
        const int64_t value = (int64_t)random_bits() >> (size == 8 ? 11 : 40);
        ps_cast_element(m.type, values.data + i * size, PS_TYPE(INT64), &value, PS_PLAIN_CAST, 0);
        sums[positions[i][0] * (size_t)m.shape[1] + positions[i][1]] += value;
    }
    const ps_sparse t = {.ndim = 2,
                         .sparse_axes = 2,
                         .shape = m.shape,
                         .indices = {store_axis(&m, positions, 0), store_axis(&m, positions, 1)},
                         .log2_index_size = m.log2_index_size,
                         .compressed_axis = m.compressed_axis,
                         .values = &values};
    const ps_tensor like = {.ndim = 2, .size = (ptrdiff_t)n_cells, .shape = m.shape};
    const ps_tensor dst = ps_row_major_like(&like, m.type, place(3, n_cells * size), strides);
    REQUIRE(!ps_sparse_to_dense(&dst, &t, PS_PLAIN_CAST), "%s", ps_error_message());
    require_reference(m.type, dst.data, PS_TYPE(INT64), (const char *)sums, n_cells, PS_PLAIN_CAST,
                      0);

    if (!m.n) return;
    const int axis = m.compressed_axis == 0;
    char *index = (char *)t.indices[axis] + (random_below(m.n) << m.log2_index_size);
    ps_store_bits(index, m.log2_index_size, m.n % 2 ? (uint64_t)m.shape[axis] : UINT64_MAX);
    size_t n_merged;
    static int64_t indices[2 * MOST], merged[MOST];
    REQUIRE(ps_sparse_to_dense(&dst, &t, PS_PLAIN_CAST) == PS_VALUE_ERROR &&
                ps_sparse_coalesce(&t, indices, (char *)merged, &n_merged) == PS_VALUE_ERROR,
            "a bad index among %zu", m.n);
}

static void check_forms(ptrdiff_t height, ptrdiff_t width, size_t n) {
    const ps_dtype *types[] = {PS_TYPE(FLOAT32), PS_TYPE(FLOAT64), PS_TYPE(INT8), PS_TYPE(INT32)};
    for (size_t i = 0; i < PS_COUNT(types); i++)
        for (int log2_index_size = 2; log2_index_size <= 3; log2_index_size++)
            for (int axis = -1; axis < 2; axis++)
                check_matrix((matrix){{height, width}, n, types[i], log2_index_size, axis});
}

static double random_double(void) {
    static const double specials[] = {0.0, -0.0, INFINITY, -INFINITY, NAN, 0x1p-1074, 1};
    if (!random_below(8)) return specials[random_below(PS_COUNT(specials))];
    const int exponent = random_below(2) ? (int)random_below(2100) - 1140 : -(int)random_below(99);
    return ldexp((double)(int64_t)random_bits(), exponent);
}

static void check_exact_sum(void) {
    const ps_dtype *type = PS_TYPE(FLOAT64);
    const double x[] = {random_double(), random_double(), random_double(), 0x1.23456789abcdep1023};
    ps_real terms[4];
    for (int i = 0; i < 4; i++) terms[i] = ps_decode(type, ps_load_bits(&x[i], 3));
    ps_exact_sum sum = {0}, other = {0};
    ps_exact_add_product(&sum, &terms[0], &terms[1]);
    ps_exact_add(&other, &terms[2]);
    /* musl's fma adds a zero to the rounded product, and so loses the sign of one that underflows.
     */
    const bool adds_nothing = x[2] == 0 && x[0] != 0 && x[1] != 0;
    const double wanted = adds_nothing ? x[0] * x[1] : fma(x[0], x[1], x[2]);
    if (wanted != 0) { /* a product far beyond float64 comes and goes */
        ps_real negated = terms[3];
        negated.negative = true;
        ps_exact_add_product(&sum, &terms[3], &negated);
        ps_exact_add_product(&other, &terms[3], &terms[3]);
    }
    ps_exact_merge(&sum, &other);
    const ps_real value = ps_exact_value(&sum);
    uint64_t bits;
    ps_encode(type, &value, PS_NEAREST_EVEN, false, 0, &bits);
    REQUIRE(isnan(wanted) ? value.category == PS_NAN : bits == ps_load_bits(&wanted, 3),
            "%a * %a + %a", x[0], x[1], x[2]);
}

int main(int argc, char **argv) {
    REQUIRE(argc > 1 && use_isa(argv[1]), "no such instruction set here");
    ps_set_num_threads(3);
    for (int i = 0; i < 4; i++) fences[i] = new_fenced(8 * MOST_CELLS);
    for (size_t n = 0; n <= 70; n++) {
        check_forms(3, 4, n);
        check_forms(13, 11, n);
    }
    for (size_t n = 1023; n <= 1025; n++) {
        check_forms(5, 6, n);
        check_forms(50, 60, n);
    }
    for (int i = 0; i < 100000; i++) check_exact_sum();
    check_forms(20, 30, MOST);
    check_forms(200, 300, MOST);
    printf("%s: every sparse sum is exact\n", argv[1]);
}
