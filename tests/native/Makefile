# Builds the native checks in one of several ways: make BUILD=asan check_routes
# tests/verify.py runs them.
BUILD ?= native
OUT := ../../build/$(BUILD)

CC_native := gcc
CC_emulated := gcc
CC_neon := aarch64-linux-gnu-gcc
CC_asan := clang
CC_tsan := clang
CC_fuzz := clang

SANITIZE := -fsanitize=address,undefined -fno-sanitize-recover=all
FLAGS_emulated := '-DPS_EMULATE_AVX512="$(CURDIR)/simde_avx512.h"' -Wno-psabi
FLAGS_neon := -static
FLAGS_asan := -O1 $(SANITIZE)
FLAGS_tsan := -O1 -fsanitize=thread -DPS_FAULT_INJECTION
FLAGS_fuzz := -O1 $(SANITIZE) -fsanitize=fuzzer-no-link
LINK_fuzz := -fsanitize=fuzzer -fno-sanitize-coverage=trace-cmp

CC = $(LAUNCHER) $(CC_$(BUILD))
FLAGS := -std=c11 -O3 -g1 -fno-trapping-math -fno-math-errno -ffp-contract=off \
	-I../../csrc -DPS_ASSERTIONS -pthread -Wall -Wextra -Wshadow -Werror -MMD -MP $(FLAGS_$(BUILD))
SOURCES := $(filter-out ../../csrc/python/%,$(shell find ../../csrc -name '*.c'))
OBJECTS := $(SOURCES:../../csrc/%.c=$(OUT)/%.o)
PROGRAMS := $(basename $(wildcard *.c))

.PHONY: $(PROGRAMS)
.SECONDARY:
$(PROGRAMS): %: $(OUT)/%.bin

$(OUT)/%.bin: %.c $(OBJECTS)
	$(CC) $(FLAGS) $(LINK_$(BUILD)) $< $(OBJECTS) -lm -o $@

# Tracing each element's comparisons would only slow the fuzzers down.
../../build/fuzz/kernels/%.o: FLAGS += -fno-sanitize=fuzzer-no-link
../../build/fuzz/number/reference.o: FLAGS += -fno-sanitize=fuzzer-no-link

# SIMDe maps each operation onto AVX2 where it can, and runs four times as fast under Clang.
../../build/emulated/kernels/isa/avx512.o: CC = $(LAUNCHER) clang
../../build/emulated/kernels/isa/avx512.o: FLAGS += -mavx2 -mf16c -mfma

$(OUT)/%.o: ../../csrc/%.c
	@mkdir -p $(@D)
	$(CC) $(FLAGS) -c $< -o $@

-include $(wildcard $(OUT)/*.d $(OUT)/*/*.d $(OUT)/*/*/*.d)
