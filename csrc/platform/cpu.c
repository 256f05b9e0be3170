/* Processor features and the floating-point environment. */
#include "platform/system.h"

#if defined(__x86_64__)

#include <cpuid.h>
#include <immintrin.h>

/* The processor is asked directly, since __builtin_cpu_supports needs a library that clang-cl
 * does not link. */
static bool has_basic(unsigned features) {
    unsigned eax, ebx, ecx, edx;
    return __get_cpuid(1, &eax, &ebx, &ecx, &edx) && (ecx & features) == features;
}

static bool has_extended(unsigned features) {
    unsigned eax, ebx, ecx, edx;
    return __get_cpuid_count(7, 0, &eax, &ebx, &ecx, &edx) && (ebx & features) == features;
}

/* Bits of the register XCR0, which says what the system saves when it switches threads. */
enum { AVX_REGISTERS = 0x06, AVX512_REGISTERS = 0xe0 };

static bool system_saves(unsigned registers) {
    if (!has_basic(bit_OSXSAVE)) return false;
    unsigned low, high;
    __asm__ volatile("xgetbv" : "=a"(low), "=d"(high) : "c"(0));
    return (low & registers) == registers;
}

bool ps_cpu_has_avx2(void) {
    return has_basic(bit_AVX | bit_FMA | bit_F16C) && has_extended(bit_AVX2) &&
           system_saves(AVX_REGISTERS);
}

bool ps_cpu_has_avx512(void) {
    return ps_cpu_has_avx2() &&
           has_extended(bit_AVX512F | bit_AVX512BW | bit_AVX512DQ | bit_AVX512VL) &&
           (system_saves(AVX512_REGISTERS) || ps_enables_avx512_on_demand());
}

bool ps_cpu_has_avx512_vbmi(void) {
    unsigned eax, ebx, ecx, edx;
    return ps_cpu_has_avx512() && __get_cpuid_count(7, 0, &eax, &ebx, &ecx, &edx) &&
           (ecx & bit_AVX512VBMI);
}

void ps_cpu_relax(void) { _mm_pause(); }

enum { MXCSR_FLAGS = 0x3f, MXCSR_DEFAULT = 0x1f80, X87_DEFAULT = 0x37f };

/* The C library keeps a second rounding mode in the x87 unit, which strtod and printf follow. */
static void set_x87_control(uint16_t word) { __asm__ volatile("fldcw %0" ::"m"(word)); }

PS_NOINLINE ps_float_state ps_float_enter(void) {
    unsigned saved = _mm_getcsr();
    if ((saved & ~(unsigned)MXCSR_FLAGS) != MXCSR_DEFAULT) _mm_setcsr(MXCSR_DEFAULT);
    uint16_t x87;
    __asm__ volatile("fnstcw %0" : "=m"(x87));
    if (x87 != X87_DEFAULT) set_x87_control(X87_DEFAULT);
    return (ps_float_state){.control = saved, .status = x87};
}

PS_NOINLINE void ps_float_leave(ps_float_state saved) {
    _mm_setcsr((unsigned)saved.control);
    if (saved.status != X87_DEFAULT) set_x87_control((uint16_t)saved.status);
}

#elif defined(__aarch64__)

void ps_cpu_relax(void) { __asm__ volatile("yield"); }

PS_NOINLINE ps_float_state ps_float_enter(void) {
    ps_float_state saved;
    __asm__ volatile("mrs %0, fpcr\n\tmrs %1, fpsr" : "=r"(saved.control), "=r"(saved.status));
    if (saved.control) __asm__ volatile("msr fpcr, xzr" ::: "memory");
    return saved;
}

PS_NOINLINE void ps_float_leave(ps_float_state saved) {
    if (saved.control) __asm__ volatile("msr fpcr, %0" ::"r"(saved.control) : "memory");
    __asm__ volatile("msr fpsr, %0" ::"r"(saved.status) : "memory");
}

#else
#error "pyscalar needs this file's functions for your processor"
#endif
