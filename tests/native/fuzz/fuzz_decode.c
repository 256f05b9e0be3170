/* Decodes part of a quantized tensor that the input describes; see random_sources.h. */
#include "random_sources.h"

static const uint8_t *next_choice, *end_of_choices;
static char *memory[MOST_ARRAYS];

static int choose(int n) { return next_choice < end_of_choices ? *next_choice++ % n : 0; }

static char *allocate(int slot, size_t n_bytes) {
    const size_t skew = choose(4) == 1;
    free(memory[slot]);
    return (memory[slot] = malloc(n_bytes + skew)) + skew;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    if (!ps_active.name) REQUIRE(ps_select_kernels(getenv("PYSCALAR_ISA")), "bad PYSCALAR_ISA");
    next_choice = data;
    end_of_choices = data + size;
    check_one_source();
    return 0;
}
