/* Uses the C library as a program does. It prints only what is wrong. */
#include <math.h>
#include <pthread.h>
#include <pyscalar.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define CHECK(condition)                                                                           \
    do {                                                                                           \
        if (condition) break;                                                                      \
        printf("line %d; the last error was: %s\n", __LINE__, pyscalar_error_message());           \
        exit(1);                                                                                   \
    } while (0)
#define FAILS(call, kind, text)                                                                    \
    CHECK((call) == PYSCALAR_##kind##_ERROR && strstr(pyscalar_error_message(), text))

static const int64_t two_by_three[] = {2, 3};

static void layouts_and_items(void) {
    const float columns[] = {1, 4, 2, 5, 3, 1e5f};
    uint16_t rows[6] = {0};
    pyscalar_tensor literal, out;
    pyscalar_scalar value;
    CHECK(!pyscalar_view(&literal, columns, "float32", 2, two_by_three, (int[]){0, 1}));
    CHECK(!pyscalar_view(&out, rows, "float16", 2, two_by_three, NULL));
    CHECK(!strcmp(pyscalar_dtype_name(out.dtype), "float16"));
    CHECK(pyscalar_dtype_itemsize(out.dtype) == 2);

    const pyscalar_cast raising = {.overflow = PYSCALAR_RAISE};
    FAILS(pyscalar_from_literal(&out, &literal, &raising), OVERFLOW, "(1, 2)");
    CHECK(rows[0] == 0);
    CHECK(!pyscalar_from_literal(&out, &literal, NULL) && rows[1] == 0x4000 && rows[5] == 0x7c00);
    CHECK(!pyscalar_item(&out, (int64_t[]){-1, 0}, &value));
    CHECK(value.kind == PYSCALAR_FLOAT && value.as.real == 4);
    FAILS(pyscalar_item(&out, (int64_t[]){0, 3}, &value), VALUE, "out of bounds for axis 1");
    FAILS(pyscalar_item(&out, NULL, &value), VALUE, "6 elements");

    const pyscalar_scalar large = {PYSCALAR_INT, .as.integer = 70000};
    FAILS(pyscalar_scalar_fill(&out, &large, NULL), OVERFLOW, "70000");
    CHECK(!pyscalar_scalar_fill(&out, &large, &(pyscalar_cast){.overflow = PYSCALAR_SATURATE}));
    CHECK(rows[0] == 0x7bff && rows[5] == 0x7bff);
}

static void numbers_and_promotion(void) {
    const pyscalar_scalar numbers[] = {
        {PYSCALAR_BOOL, .as.boolean = true},
        {PYSCALAR_INT, .as.integer = INT64_MIN},
        {PYSCALAR_UINT, .as.unsigned_integer = UINT64_MAX},
        {PYSCALAR_COMPLEX, .as.parts = {1, 2}},
        {PYSCALAR_FLOAT, .as.real = 1.5},
    };
    pyscalar_tensor operands[2];
    for (int i = 0; i < 5; i++) {
        pyscalar_scalar back;
        CHECK(!pyscalar_scalar_to_tensor(&operands[1], &numbers[i], true));
        CHECK(!pyscalar_item(&operands[1], NULL, &back) && back.kind == numbers[i].kind);
        CHECK(!memcmp(&back.as, &numbers[i].as, pyscalar_dtype_itemsize(operands[1].dtype)));
    }
    uint16_t half;
    const pyscalar_dtype *result;
    CHECK(!pyscalar_view(&operands[0], &half, "float16", 0, NULL, NULL));
    CHECK(!pyscalar_result_type(operands, 2, "numpy", &result) && result == operands[0].dtype);
    operands[1].wrapped = false;
    CHECK(!pyscalar_result_type(operands, 2, "torch", &result) && result == operands[1].dtype);
    FAILS(pyscalar_result_type(operands, 2, "c", &result), VALUE, "rules");
    FAILS(pyscalar_scalar_fill(&operands[0], &numbers[3], &(pyscalar_cast){0}), TYPE, "imaginary");
}

static void mistakes(void) {
    float data[6] = {0};
    pyscalar_tensor t, other;
    pyscalar_comparison result;
    FAILS(pyscalar_view(&t, data, "f32", 2, two_by_three, NULL), TYPE, "unknown dtype 'f32'");
    FAILS(pyscalar_view(&t, NULL, "float32", 2, two_by_three, NULL), VALUE, "data is NULL");
    FAILS(pyscalar_view(&t, data, "float32", 65, two_by_three, NULL), VALUE, "rank");
    FAILS(pyscalar_view(&t, data, "float32", 1, (int64_t[]){-1}, NULL), VALUE, "negative");
    FAILS(pyscalar_view(&t, data, "float32", 1, (int64_t[]){INT64_MAX}, NULL), VALUE, "overflow");
    FAILS(pyscalar_view(&t, data, "float32", 2, two_by_three, (int[]){1, 1}), VALUE, "each of 2");
    CHECK(!pyscalar_view(&t, data, "float32", 2, two_by_three, NULL));
    CHECK(!pyscalar_view(&other, data, "float32", 1, two_by_three, NULL));
    FAILS(pyscalar_compare(&t, &other, NULL, &result), VALUE, "(2, 3) and (2,)");
    FAILS(pyscalar_compare(&t, NULL, NULL, &result), VALUE, "NULL");
    FAILS(pyscalar_compare(&t, &t, &(pyscalar_tolerance){.atol = NAN}, &result), VALUE, "NaN");
    FAILS(pyscalar_from_literal(&t, &t, &(pyscalar_cast){.rounding = 9}), VALUE, "rounding 9");
    other = t;
    other.strides[0] = 0;
    CHECK(pyscalar_from_literal(&other, &t, NULL) == PYSCALAR_VALUE_ERROR);
}

/* Large enough for the pool. Each thread has its own message. */
static void *convert_and_fail(void *name) {
    const int64_t n = 1 << 20;
    pyscalar_tensor from, to;
    pyscalar_comparison result;
    int32_t *integers = malloc(4 * n);
    float *floats = malloc(4 * n);
    for (int32_t i = 0; i < n; i++) integers[i] = i;
    CHECK(!pyscalar_view(&from, integers, "int32", 1, &n, NULL));
    CHECK(!pyscalar_view(&to, floats, "float32", 1, &n, NULL));
    CHECK(pyscalar_view(&to, floats, name, 1, &n, NULL));
    CHECK(!pyscalar_from_literal(&to, &from, NULL) && floats[n - 1] == n - 1);
    CHECK(!pyscalar_compare(&to, &from, NULL, &result) && result.passed);
    CHECK(strstr(pyscalar_error_message(), name));
    free(integers);
    free(floats);
    return NULL;
}

int main(void) {
    char *names[] = {"first", "second", "third", "fourth"};
    pthread_t threads[4];
    for (int i = 0; i < 4; i++)
        CHECK(!pthread_create(&threads[i], NULL, convert_and_fail, names[i]));
    for (int i = 0; i < 4; i++) pthread_join(threads[i], NULL);
    layouts_and_items();
    numbers_and_promotion();
    mistakes();
}
