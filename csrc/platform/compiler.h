/* What the project needs from GCC and Clang beyond C11. */
#ifndef PS_COMPILER_H
#define PS_COMPILER_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#if !(defined(__GNUC__) || defined(__clang__)) || __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__ ||     \
    __SIZEOF_POINTER__ != 8
#error "pyscalar needs GCC or Clang and a little-endian 64-bit target"
#endif
#if defined(_WIN32) && !defined(__clang__)
#error "on Windows, pyscalar needs Clang: GCC does not align the stack for AVX there"
#endif

#ifdef _MSC_VER
#include "platform/microsoft_math.h"
#endif

#ifdef _WIN32
#define PS_EXPORT __declspec(dllexport)
#else
#define PS_EXPORT __attribute__((visibility("default")))
#endif

#define PS_INLINE static inline __attribute__((always_inline))
#define PS_NOINLINE __attribute__((noinline))
#define PS_PRINTF(text, first) __attribute__((format(printf, text, first)))
#define PS_UNUSED __attribute__((unused))
#define PS_UNLIKELY(condition) __builtin_expect(!!(condition), 0)
#define PS_PREFETCH(address) __builtin_prefetch((address), 0, 2)
/* Makes the compiler forget what it knows of a variable's value. */
#define PS_FORGET(variable) __asm__("" : "+r"(variable))

enum { PS_CACHE_LINE = 64 }; /* bytes; where it is longer, that costs only time */

PS_INLINE size_t ps_whole_lines(size_t n_bytes) {
    return (n_bytes + PS_CACHE_LINE - 1) / PS_CACHE_LINE * PS_CACHE_LINE;
}

/* Asks for the lines of `n_bytes` at `ahead` bytes from `data`, which may lie outside its array. */
PS_INLINE void ps_prefetch_ahead(const char *data, ptrdiff_t ahead, size_t n_bytes) {
    const uintptr_t start = (uintptr_t)data + (uintptr_t)ahead;
    for (uintptr_t line = start - start % PS_CACHE_LINE; line < start + n_bytes;
         line += PS_CACHE_LINE)
        PS_PREFETCH((const void *)line);
}

/* Marks a type that may stand at any address and alias any other. */
#define PS_LOOSE __attribute__((aligned(1), may_alias))
/* Marks a SIMD type, on which the arithmetic operators work lane by lane. */
#define PS_VECTOR(bytes) __attribute__((vector_size(bytes)))
#define PS_CONVERT_LANES(vector, type) __builtin_convertvector(vector, type)

#define PS_PRAGMA(text) _Pragma(#text)

/* PS_UNROLL is for loops whose bounds are constant once they are inlined. Given a count, older
 * Clangs would unroll them before that, and keep their vectors in memory. Clang also unrolls what
 * it vectorizes by itself, and the second hint would get in its way. */
#ifdef __clang__
#define PS_UNROLL PS_PRAGMA(clang loop unroll(full))
#define PS_UNROLL_VECTORIZED
#else
#define PS_UNROLL PS_PRAGMA(GCC unroll 16)
#define PS_UNROLL_VECTORIZED PS_PRAGMA(GCC unroll 4)
#endif

/* Functions between these two are compiled for the given CPU features. */
#ifdef __clang__
#define PS_TARGET_BEGIN(features)                                                                  \
    PS_PRAGMA(clang attribute push(__attribute__((target(features))), apply_to = function))
#define PS_TARGET_END PS_PRAGMA(clang attribute pop)
#else
#define PS_TARGET_BEGIN(features) PS_PRAGMA(GCC push_options) PS_PRAGMA(GCC target(features))
#define PS_TARGET_END PS_PRAGMA(GCC pop_options)
#endif

/* `x` must not be zero. */
PS_INLINE int ps_leading_zeros(uint64_t x) { return __builtin_clzll(x); }
PS_INLINE int ps_trailing_zeros(uint64_t x) { return __builtin_ctzll(x); }

PS_INLINE bool ps_multiply_overflows(ptrdiff_t a, ptrdiff_t b, ptrdiff_t *product) {
    return __builtin_mul_overflow(a, b, product);
}

PS_INLINE bool ps_add_overflows(ptrdiff_t a, ptrdiff_t b, ptrdiff_t *sum) {
    return __builtin_add_overflow(a, b, sum);
}

/* States a contract between parts of the core. It is checked only in the builds for tests. */
#ifdef PS_ASSERTIONS
#undef NDEBUG
#include <assert.h>
#define PS_ASSERT(condition) assert(condition)
#else
#define PS_ASSERT(condition) ((void)sizeof(!(condition)))
#endif

#define PS_MIN(a, b) ((a) < (b) ? (a) : (b))
#define PS_MAX(a, b) ((a) > (b) ? (a) : (b))
#define PS_COUNT(array) (sizeof(array) / sizeof((array)[0]))

#endif
