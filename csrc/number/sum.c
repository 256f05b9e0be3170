#include "number/sum.h"

/* A two's complement integer in units of 2^LOWEST, wide enough for 2^63 of any float. */
enum { LOWEST = -1152, N_WORDS = 36 };

typedef struct {
    uint64_t words[N_WORDS];
    ps_real special; /* the sum of the infinities and NaNs, or else of the zeros */
} accumulator;

static void add_word(uint64_t *words, int at, uint64_t amount, bool negative) {
    for (; amount && at < N_WORDS; at++) {
        uint64_t before = words[at];
        words[at] = negative ? before - amount : before + amount;
        amount = negative ? words[at] > before : words[at] < before;
    }
}

static void add(accumulator *sum, const ps_real *value) {
    ps_real *special = &sum->special;
    if (value->category == PS_FINITE) {
        int place = value->exponent - 63 - LOWEST, shift = place % 64;
        add_word(sum->words, place / 64, value->significand << shift, value->negative);
        add_word(sum->words, place / 64 + 1, value->significand >> 1 >> (63 - shift),
                 value->negative);
    }
    if (special->category == PS_NAN || value->category == PS_NAN) {
        *special = (ps_real){.category = PS_NAN};
    } else if (value->category == PS_INFINITE) {
        bool cancels = special->category == PS_INFINITE && special->negative != value->negative;
        *special = cancels ? (ps_real){.category = PS_NAN} : *value;
    } else if (special->category == PS_ZERO) {
        special->negative &= value->category == PS_ZERO && value->negative;
    }
}

static ps_real total(accumulator *sum) {
    if (sum->special.category != PS_ZERO) return sum->special;
    uint64_t *words = sum->words;
    bool negative = words[N_WORDS - 1] >> 63;
    if (negative) {
        for (int i = 0; i < N_WORDS; i++) words[i] = ~words[i];
        add_word(words, 0, 1, false);
    }
    int top = N_WORDS - 1;
    while (top && !words[top]) top--;
    if (!top) return sum->special; /* no float has a bit in the lowest word */
    ps_real value = ps_real_from(negative, words[top], LOWEST + 64 * top);
    int shift = ps_leading_zeros(words[top]);
    value.significand |= words[top - 1] >> 1 >> (63 - shift);
    value.tail = words[top - 1] << shift;
    for (int i = 0; i < top - 1; i++) value.tail |= words[i] != 0;
    return value;
}

static uint64_t sum_reals(const ps_dtype *type, const char *values, const size_t *rows,
                          size_t pitch, size_t n) {
    accumulator sum = {.special = {.category = PS_ZERO, .negative = true}};
    uint64_t bits = 0;
    for (size_t i = 0; i < n; i++) {
        ps_real value =
            ps_decode(type, ps_load_bits(values + (rows ? rows[i] : i) * pitch, type->log2_size));
        if (value.is_integer)
            bits += value.wrapped;
        else
            add(&sum, &value);
    }
    if (!ps_is_float(type)) return type->kind == 'b' ? bits != 0 : bits & ps_value_mask(type);
    ps_real value = total(&sum);
    ps_encode(type, &value, PS_NEAREST_EVEN, false, 0, &bits);
    return bits;
}

void ps_sum(const ps_dtype *type, char *dst, const char *values, const size_t *rows, size_t pitch,
            size_t n) {
    const ps_dtype *part = type->part;
    for (int at = 0; at < type->itemsize; at += part->itemsize)
        ps_store_bits(dst + at, part->log2_size, sum_reals(part, values + at, rows, pitch, n));
}
