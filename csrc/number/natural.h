/* Whole numbers of a few thousand bits, with just the arithmetic that decimal digits need. */
#ifndef PS_NATURAL_H
#define PS_NATURAL_H

#include "platform/compiler.h"

enum { PS_NATURAL_LIMBS = 96 };

typedef struct {
    int n;                            /* the limbs in use, of which the last is not zero */
    uint32_t limbs[PS_NATURAL_LIMBS]; /* the least significant first */
} ps_natural;

void ps_natural_set(ps_natural *x, uint64_t value);
int ps_natural_bits(const ps_natural *x);

/* x becomes x * factor + addend. */
void ps_natural_multiply_add(ps_natural *x, uint32_t factor, uint32_t addend);

/* x becomes x / divisor, rounded down. Returns the remainder. */
uint32_t ps_natural_divide(ps_natural *x, uint32_t divisor);

/* x becomes x * 2^twos * 5^fives, rounded down. Returns whether that dropped anything. */
bool ps_natural_scale(ps_natural *x, int twos, int fives);

#endif
