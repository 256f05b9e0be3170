/* Between floats and decimal digits, whatever the locale. */
#ifndef PS_DECIMAL_H
#define PS_DECIMAL_H

#include "number/reference.h"

/* No double needs more digits than this to be told from a tie; a reader keeps that many, and
 * one more digit that is 1 if any later one is not 0. */
enum { PS_MAX_DIGITS = 780, PS_FORMAT_BYTES = 32 };

/* The next two run between ps_float_enter and ps_float_leave. */

/* Rounds digits * 10^exponent once to the nearest of a float dtype, and returns whether it fits.
 * `digits` has `n` characters, at most PS_MAX_DIGITS + 1, and no leading zero. */
bool ps_parse_decimal(const ps_dtype *type, bool negative, const char *digits, int n, int exponent,
                      uint64_t *bits);

/* Writes a real element, a float with the fewest digits that read back, and returns the length,
 * which is under PS_FORMAT_BYTES. Every NaN is "nan". */
int ps_format_real(char *text, const ps_dtype *type, uint64_t bits);

/* An element as a Python user would write it. */
ps_label ps_element_label(const ps_dtype *type, const char *element);

#endif
