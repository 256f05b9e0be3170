/* The elements of an array as text. These run between ps_float_enter and ps_float_leave. */
#ifndef PS_ELEMENTS_H
#define PS_ELEMENTS_H

#include "xla/scanner.h"

typedef enum {
    PS_SPELLING_HLO,      /* lists are in braces, and their commas are optional */
    PS_SPELLING_MLIR,     /* lists are in brackets; hex gives an integer, or a float's bits */
    PS_SPELLING_SIGNLESS, /* that, for MLIR's integers that may also be written as unsigned */
} ps_spelling;

/* Counts an array's elements, and fails if they are too many to address. */
ps_status ps_size_of_array(const ps_scanner *s, const ps_literal *array, ptrdiff_t *size);

ps_status ps_parse_element(ps_scanner *s, ps_spelling spelling, const ps_dtype *type, char *dst);
/* Allocates an array's data and fills it from nested lists, or from one element if it is 0-d. */
ps_status ps_parse_elements(ps_scanner *s, ps_spelling spelling, ps_literal *array);

#endif
