#include "cast/table.h"

static _Atomic(void *) tables[PS_N_DTYPES][PS_N_DTYPES][PS_STOCHASTIC][2];

const void *ps_cast_table(const ps_dtype *to, const ps_dtype *from, const ps_cast *cast) {
    PS_ASSERT(ps_is_listed(to) && ps_is_listed(from));
    const ps_cast fixed = {cast->rounding == PS_STOCHASTIC ? PS_NEAREST_EVEN
                                                           : ps_rounding_to(to, cast->rounding),
                           cast->overflow, 0};
    _Atomic(void *) *slot =
        &tables[from->id][to->id][fixed.rounding][fixed.overflow == PS_SATURATE];
    void *known = atomic_load_explicit(slot, memory_order_acquire);
    if (known) return known;

    char *table = ps_alloc_or_fail((size_t)256 << to->log2_size);
    if (!table) return NULL;
    for (int code = 0; code < 256; code++)
        ps_cast_element(to, table + (code << to->log2_size), from, &(uint8_t){(uint8_t)code},
                        &fixed, 0);
    if (atomic_compare_exchange_strong(slot, &known, table)) return table;
    ps_free(table); /* another thread was first */
    return known;
}
