# Builds the native checks in one of several ways: make BUILD=asan check_routes
# tests/verify.py runs them.
BUILD ?= native
ZIG ?= zig
OUT := ../../build/$(BUILD)

CC_native := gcc
CC_emulated := gcc
CC_neon := aarch64-linux-gnu-gcc
CC_asan := clang
CC_tsan := clang
CC_fuzz := clang
CC_musl := musl-gcc
CC_macos_arm64 := $(ZIG) cc -target aarch64-macos.11.0
CC_macos_x86_64 := $(ZIG) cc -target x86_64-macos.11.0

SANITIZE := -fsanitize=address,undefined -fno-sanitize-recover=all
FLAGS_emulated := '-DPS_EMULATE_AVX512="$(CURDIR)/simde_avx512.h"' -Wno-psabi
FLAGS_neon := -static
FLAGS_asan := -O1 $(SANITIZE) $(ONLY_NATIVE)
FLAGS_tsan := -O1 -fsanitize=thread -DPS_FAULT_INJECTION -DPS_WITHOUT_AVX512
FLAGS_fuzz := $(FLAGS_asan) -fsanitize=fuzzer-no-link
FLAGS_musl := -O1 -static -DPS_FAULT_INJECTION $(ONLY_NATIVE)
# These builds are never run. Without optimization, zig would add UBSan.
FLAGS_macos_arm64 := -O0 -g0 -fno-sanitize=undefined -DPS_FAULT_INJECTION
FLAGS_macos_x86_64 := $(FLAGS_macos_arm64)
LINK_fuzz := -fsanitize=fuzzer -fno-sanitize-coverage=trace-cmp

CC = $(LAUNCHER) $(CC_$(BUILD))
FLAGS = -std=c11 -O3 -g1 -fno-trapping-math -fno-math-errno -ffp-contract=off \
	-I. -I../../csrc -DPS_ASSERTIONS -pthread -Wall -Wextra -Wshadow -Werror -MMD -MP $(FLAGS_$(BUILD))
SOURCES := $(filter-out ../../csrc/python/%,$(shell find ../../csrc -name '*.c'))
OBJECTS := $(SOURCES:../../csrc/%.c=$(OUT)/%.o)
BINDING := $(patsubst ../../csrc/%.c,$(OUT)/%.o,$(shell find ../../csrc/python -name '*.c'))
vpath %.c features fuzz
PROGRAMS := $(basename $(notdir $(wildcard *.c features/*.c fuzz/*.c)))

.PHONY: $(PROGRAMS) extension
.SECONDARY:
$(PROGRAMS): %: $(OUT)/%.bin

$(OUT)/%.bin: %.c $(OBJECTS)
	$(CC) $(FLAGS) $(LINK_$(BUILD)) $< $(OBJECTS) -lm -o $@

# The whole extension, as macOS links it. PYTHON_HEADERS has the flags for Python's and NumPy's.
extension: $(OUT)/_core.so
$(OUT)/_core.so: $(OBJECTS) $(BINDING)
	$(CC) -shared -undefined dynamic_lookup $^ -o $@
$(BINDING): FLAGS += $(PYTHON_HEADERS)

# Tracing each element's comparisons would only slow the fuzzers down.
../../build/fuzz/kernels/%.o: FLAGS_fuzz := $(FLAGS_asan)
../../build/fuzz/number/reference.o: FLAGS_fuzz := $(FLAGS_asan)

# SIMDe maps each operation onto AVX2 where it can, and runs four times as fast under Clang.
EMULATED := $(addprefix ../../build/emulated/kernels/isa/,avx512.o avx512_vbmi.o)
$(EMULATED): CC = $(LAUNCHER) clang
$(EMULATED): FLAGS += -mavx2 -mf16c -mfma

$(OUT)/%.o: ../../csrc/%.c
	@mkdir -p $(@D)
	$(CC) $(FLAGS) -c $< -o $@

-include $(wildcard $(OUT)/*.d $(OUT)/*/*.d $(OUT)/*/*/*.d)
