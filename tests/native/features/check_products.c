/* The exact product equals the exact sum of its terms, and a unit's product has the bits that the
 * portable kernels give. Usage: check_products ISA */
#include "harness.h"

#include "linalg/product.h"
#include "number/exact.h"

#include <math.h>

enum { MOST = 40, DEEPEST = 300 };

typedef struct {
    ps_tensor view;
    ptrdiff_t shape[2], strides[2];
    uint64_t data[MOST * DEEPEST];
} matrix;

static void describe(matrix *m, const ps_dtype *type, size_t rows, size_t columns) {
    const bool by_rows = random_below(2);
    m->shape[0] = (ptrdiff_t)rows;
    m->shape[1] = (ptrdiff_t)columns;
    m->strides[0] = type->itemsize * (by_rows ? m->shape[1] : 1);
    m->strides[1] = type->itemsize * (by_rows ? 1 : m->shape[0]);
    m->view = (ps_tensor){(char *)m->data, type,      2, .size = (ptrdiff_t)(rows * columns),
                          m->shape,        m->strides};
}

/* Small whole numbers, which tie; numbers of any size; or any bits. */
static void make_up(matrix *m, const ps_dtype *type, size_t rows, size_t columns, size_t kind) {
    describe(m, type, rows, columns);
    for (size_t i = 0; i < rows * columns; i++) {
        char *element = m->view.data + (i << type->log2_size);
        const double value =
            kind == 0 ? (double)random_below(9) - 4
                      : ldexp((double)(int64_t)random_bits(), (int)random_below(12) - 70);
        ps_cast_element(type, element, PS_TYPE(FLOAT64), &value, PS_PLAIN_CAST, 0);
        if (kind == 2 && random_below(50) == 0)
            ps_store_bits(element, type->log2_size, random_bits() & ps_value_mask(type));
    }
}

static uint64_t bits_at(const matrix *m, size_t i, size_t j) {
    const char *element =
        m->view.data + (ptrdiff_t)i * m->strides[0] + (ptrdiff_t)j * m->strides[1];
    return ps_load_bits(element, m->view.dtype->log2_size);
}

static matrix a, b, c, result, twin;
static const ps_product product = {&result.view, &a.view, &b.view, &c.view};

static void make_up_product(const ps_dtype *inputs, const ps_dtype *output) {
    const size_t m = 1 + random_below(14), k = random_below(DEEPEST), n = 1 + random_below(MOST);
    const size_t kind = random_below(3);
    make_up(&a, inputs, m, k, kind);
    make_up(&b, inputs, k, n, kind);
    make_up(&c, output, m, n, kind);
    describe(&result, output, m, n);
}

static void check_exact(const ps_dtype *inputs, const ps_dtype *output) {
    make_up_product(inputs, output);
    const ps_rounding rounding = (ps_rounding)random_below(PS_STOCHASTIC);
    REQUIRE(ps_exact_product(&product, rounding) == PS_OK, "%s", ps_error_message());
    for (size_t at = 0; at < (size_t)result.view.size; at++) {
        const size_t i = at / (size_t)result.shape[1], j = at % (size_t)result.shape[1];
        ps_exact_sum sum = {0};
        ps_exact_add_scaled(&sum, 0, 0);
        const ps_real addend = ps_decode(output, bits_at(&c, i, j));
        ps_exact_add(&sum, &addend);
        for (size_t k = 0; k < (size_t)a.shape[1]; k++) {
            const ps_real x = ps_decode(inputs, bits_at(&a, i, k));
            const ps_real y = ps_decode(inputs, bits_at(&b, k, j));
            ps_exact_add_product(&sum, &x, &y);
        }
        const ps_real value = ps_exact_value(&sum);
        uint64_t wanted;
        ps_encode(output, &value, rounding, false, 0, &wanted);
        REQUIRE(bits_at(&result, i, j) == wanted, "%s: %s to %s, rounding %d, element %zu",
                ps_active.name, inputs->name, output->name, rounding, at);
    }
}

static void check_unit(const char *isa, const ps_dtype *inputs, const ps_dtype *output) {
    const ps_summation summation = (ps_summation)random_below(output->bits == 32 ? 3 : 2);
    const int run = summation == PS_ALIGNED_GROUPS && inputs->bits == 4 ? 16 : 1;
    const ps_unit unit = {
        .summation = summation,
        .group = summation == PS_SWAPPED_PAIRS ? 1
                 : run > 1                     ? 64
                                               : 4 << random_below(4),
        .run = run,
        .term_bits = 13 + (int)random_below(23),
        .floor_exponent = ps_min_exponent(output) - 7,
        .mantissa_bits = output->mantissa_bits,
        .min_exponent = ps_min_exponent(output),
        .max_exponent = ps_max_exponent(output),
        .result_bits = output->mantissa_bits,
        .to_nearest = output->bits == 16,
    };
    const ps_unit_operand operand = {.min_exponent = ps_min_exponent(inputs)};
    const ps_unit_operand operands[] = {operand, operand};
    const size_t promote = random_below(2) * random_below(100);
    make_up_product(inputs, output);
    use_isa("portable");
    REQUIRE(ps_unit_product(&product, &unit, operands, promote) == PS_OK, "%s", ps_error_message());
    twin = result;
    use_isa(isa);
    REQUIRE(ps_unit_product(&product, &unit, operands, promote) == PS_OK, "%s", ps_error_message());
    REQUIRE(memcmp(twin.data, result.data, (size_t)result.view.size << output->log2_size) == 0,
            "%s: %s to %s, summation %d, group %d", isa, inputs->name, output->name, summation,
            unit.group);
}

int main(int argc, char **argv) {
    REQUIRE(argc == 2 && use_isa(argv[1]), "name an instruction set that this machine has");
    const ps_dtype *const types[] = {PS_TYPE(FLOAT64),  PS_TYPE(FLOAT32), PS_TYPE(FLOAT16),
                                     PS_TYPE(BFLOAT16), PS_TYPE(E5M2),    PS_TYPE(E2M1FN)};
    enum { ROUNDS = 150 };
    for (int round = 0; round < ROUNDS; round++) {
        check_exact(types[random_below(6)], types[random_below(5)]);
        check_unit(argv[1], types[1 + random_below(5)], types[1 + random_below(2)]);
    }
    printf("%s: %d exact products and as many of units agree\n", argv[1], ROUNDS);
}
