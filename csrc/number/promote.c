/* All three libraries pick the smallest of their dtypes that holds the operands. They differ in
 * which operands count, and in which mixtures they refuse. NULL stands for a refusal. */
#include "number/promote.h"

#include <stdio.h>
#include <string.h>

typedef uint64_t dtype_set;
enum { BOOLEAN, INTEGER, REAL, COMPLEX, NO_KIND = -1 };

#define SET_OF(type) ((dtype_set)1 << (type)->id)
#define FOR_EACH(type, set)                                                                        \
    for (dtype_set rest = (set); rest && (type = &ps_dtypes[ps_trailing_zeros(rest)]);             \
         rest &= rest - 1)

static dtype_set holders[PS_N_DTYPES], of_kind[4], known_to[PS_RULES_JAX + 1];
static dtype_set available, small_floats, sub_byte_integers, wide_unsigned;

static int kind_of(const ps_dtype *t) {
    return ps_is_complex(t)   ? COMPLEX
           : ps_is_float(t)   ? REAL
           : ps_is_integer(t) ? INTEGER
                              : BOOLEAN;
}

void ps_promote_init(void) {
    for (const ps_dtype *t = ps_dtypes; t < ps_dtypes + PS_N_DTYPES; t++) {
        for (const ps_dtype *outer = ps_dtypes; outer < ps_dtypes + PS_N_DTYPES; outer++)
            if (ps_holds(outer, t)) holders[t->id] |= SET_OF(outer);
        for (unsigned rules = 1; rules <= PS_RULES_JAX; rules *= 2)
            if (t->rules & rules) known_to[rules] |= SET_OF(t);
        of_kind[kind_of(t)] |= SET_OF(t);
        if (ps_is_available(t)) available |= SET_OF(t);
        if (ps_is_small_float(t)) small_floats |= SET_OF(t);
        if (ps_is_integer(t) && t->bits < 8) sub_byte_integers |= SET_OF(t);
        if (t->kind == 'u' && t->bits > 8) wide_unsigned |= SET_OF(t);
    }
}

static int highest_kind(dtype_set set) {
    int kind = set ? COMPLEX : NO_KIND;
    while (kind > NO_KIND && !(set & of_kind[kind])) kind--;
    return kind;
}

static bool is_single(dtype_set set) { return !(set & (set - 1)); }

static const ps_dtype *smallest_holder(dtype_set operands, dtype_set candidates) {
    if (is_single(operands) && operands & candidates)
        return &ps_dtypes[ps_trailing_zeros(operands)];
    const ps_dtype *t, *best = NULL;
    FOR_EACH(t, operands) candidates &= holders[t->id];
    FOR_EACH(t, candidates & available) if (!best || t->bits < best->bits) best = t;
    return best;
}

/* The dtype of a number by itself. */
static const ps_dtype *default_of(int kind, ps_rules rules) {
    if (kind < REAL) return kind == INTEGER ? PS_TYPE(INT64) : PS_TYPE(BOOL);
    if (rules == PS_RULES_TORCH) return kind == REAL ? PS_TYPE(FLOAT32) : PS_TYPE(COMPLEX64);
    return kind == REAL ? PS_TYPE(FLOAT64) : PS_TYPE(COMPLEX128);
}

/* A number matters only if its kind is higher, and a float keeps its precision in a complex. */
static const ps_dtype *with_number(const ps_dtype *type, int kind, ps_rules rules) {
    if (!type || kind <= kind_of(type)) return type;
    if (!ps_is_float(type)) return default_of(kind, rules);
    return smallest_holder(SET_OF(type), of_kind[COMPLEX] & known_to[rules]);
}

/* In torch and JAX, floats win over integers of any width. */
static dtype_set deciding(dtype_set set) {
    dtype_set inexact = set & (of_kind[REAL] | of_kind[COMPLEX]);
    return inexact ? inexact : set;
}

/* Where nothing holds the operands, NumPy and JAX settle for double precision. */
static const ps_dtype *holder_or_double(dtype_set set, ps_rules rules) {
    const ps_dtype *type =
        smallest_holder(set, known_to[rules] & ~small_floats & ~sub_byte_integers);
    return type ? type : default_of(PS_MAX(highest_kind(set), REAL), rules);
}

static const ps_dtype *promote_jax(dtype_set set, int number) {
    dtype_set decides = deciding(set), narrow = set & (small_floats | sub_byte_integers);
    if (!narrow) return with_number(holder_or_double(decides, PS_RULES_JAX), number, PS_RULES_JAX);
    /* A narrow dtype absorbs lower kinds, and is never promoted. */
    const ps_dtype *type = &ps_dtypes[ps_trailing_zeros(narrow)];
    bool alone = is_single(narrow) && (decides & ~of_kind[BOOLEAN]) == narrow;
    return alone && number <= kind_of(type) ? type : NULL;
}

/* torch.promote_types. */
static const ps_dtype *torch_peers(dtype_set set) {
    if (!is_single(set) && (set & small_floats || (set & wide_unsigned && !(set & of_kind[REAL]))))
        return NULL;
    dtype_set candidates = known_to[PS_RULES_TORCH];
    return smallest_holder(deciding(set), is_single(set) ? candidates : candidates & ~small_floats);
}

/* Arrays outrank 0-d tensors, which outrank numbers: the lower only matters by a higher kind. */
static const ps_dtype *torch_ranked(const ps_dtype *higher, const ps_dtype *lower) {
    if (!higher || !lower) return NULL;
    if (kind_of(lower) <= kind_of(higher)) return higher;
    if (!ps_is_complex(lower)) return torch_peers(SET_OF(higher) | SET_OF(lower));
    if (!ps_is_float(higher)) return lower;
    return ps_is_small_float(higher) ? NULL : with_number(higher, COMPLEX, PS_RULES_TORCH);
}

static const ps_dtype *promote_torch(const ps_operands *operands, int number) {
    const ps_dtype *type = default_of(number, PS_RULES_TORCH);
    for (int category = PS_ZERO_DIM; category >= PS_ARRAY; category--)
        if (operands->sets[category])
            type = torch_ranked(torch_peers(operands->sets[category]), type);
    return type;
}

static ps_status refuse(dtype_set set, int number, ps_rules rules) {
    static const char *const numbers[] = {"bool", "int", "float", "complex"};
    char names[400] = "";
    const ps_dtype *t;
    FOR_EACH(t, set) {
        size_t at = strlen(names);
        snprintf(names + at, sizeof names - at, "%s%s", at ? " and " : "", t->name);
    }
    return ps_fail(PS_TYPE_ERROR, "cannot promote %s%s%s under %s rules", names,
                   number == NO_KIND ? "" : " and a Python ",
                   number == NO_KIND ? "" : numbers[number],
                   rules == PS_RULES_TORCH ? "torch"
                   : rules == PS_RULES_JAX ? "jax"
                                           : "numpy");
}

ps_status ps_promote(const ps_operands *operands, ps_rules rules, const ps_dtype **result) {
    const dtype_set set = operands->sets[PS_ARRAY] | operands->sets[PS_ZERO_DIM];
    const int number = highest_kind(operands->sets[PS_NUMBER]);
    if (!set)
        *result = default_of(number, rules);
    else if (set & ~known_to[rules])
        *result = with_number(smallest_holder(set, available), number, rules);
    else if (rules == PS_RULES_TORCH)
        *result = promote_torch(operands, number);
    else if (rules == PS_RULES_JAX)
        *result = promote_jax(set, number);
    else
        *result = with_number(holder_or_double(set, rules), number, rules);
    return *result ? PS_OK : refuse(set, number, rules);
}
