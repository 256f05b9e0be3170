/* For clang-cl, which uses Microsoft's math.h. There, NAN is an expression whose sign depends on
 * the compiler, and each test of a number is a call into the C library. */
#ifndef PS_MICROSOFT_MATH_H
#define PS_MICROSOFT_MATH_H

#include <math.h>

#undef NAN
#undef INFINITY
#undef isnan
#undef isinf
#undef isfinite
#undef isunordered
#undef signbit

#define NAN __builtin_nanf("")
#define INFINITY __builtin_inff()
#define isnan(x) __builtin_isnan(x)
#define isinf(x) __builtin_isinf(x)
#define isfinite(x) __builtin_isfinite(x)
#define isunordered(a, b) __builtin_isunordered(a, b)
#define signbit(x) __builtin_signbit(x)

#endif
