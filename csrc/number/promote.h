/* The result dtype of several operands, under one library's rules. */
#ifndef PS_PROMOTE_H
#define PS_PROMOTE_H

#include "number/dtype.h"

typedef enum { PS_ARRAY, PS_ZERO_DIM, PS_NUMBER, PS_N_CATEGORIES } ps_category;

/* The operands of each category, as a set with bit `id` for each dtype. Of a number's dtype, only
 * the kind counts. */
typedef struct {
    uint64_t sets[PS_N_CATEGORIES];
} ps_operands;

PS_INLINE void ps_add_operand(ps_operands *operands, const ps_dtype *type, ps_category category) {
    operands->sets[category] |= UINT64_C(1) << type->id;
}

/* Call once, before any ps_promote. */
void ps_promote_init(void);
ps_status ps_promote(const ps_operands *operands, ps_rules rules, const ps_dtype **result);

#endif
