/* check_layouts ISA COUNT: the planner's fuzz target on seeded random inputs, with no fuzzer. */
#include "fuzz/fuzz_plan.c"

int main(int argc, char **argv) {
    REQUIRE(argc > 2 && use_isa(argv[1]), "no such instruction set here");
    for (long i = atol(argv[2]); i > 0; i--) {
        char input[96];
        fill_randomly(input, sizeof input);
        LLVMFuzzerTestOneInput((const uint8_t *)input, sizeof input);
    }
    printf("%s: %s layouts equal the reference\n", argv[1], argv[2]);
}
