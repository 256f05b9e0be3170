#include "cast/entries.h"

#include "cast/range.h"
#include "cast/round.h"
#include "number/decimal.h"
#include "runtime/pool.h"

ps_status ps_convert_entries(const ps_tensor *dst, const ps_tensor *src, const ps_tensor *indices,
                             const ps_dtype *format, const ps_cast *cast, const ps_frame *frame) {
    PS_ASSERT(dst->size == src->size && indices->size == src->size);
    ps_rounder rounder;
    if (format) PS_TRY(ps_rounder_init(&rounder, dst->dtype, format, src->dtype, false, cast));
    const ps_dtype *target = format ? &rounder.format : dst->dtype;
    for (ptrdiff_t i = 0; i < src->size; i++) {
        PS_TRY(ps_poll_at((size_t)i, 1));
        const uint64_t index = ps_load_bits(indices->data + i * (ptrdiff_t)sizeof index, 3);
        const char *entry = src->data + i * src->dtype->itemsize;
        char code[16], *result = dst->data + i * dst->dtype->itemsize;
        const ps_fit fit =
            ps_cast_element(target, format ? code : result, src->dtype, entry, cast, index);
        if (fit && cast->overflow == PS_RAISE)
            return ps_refuse(fit, target, ps_element_label(src->dtype, entry).text, frame, index);
        if (format) ps_cast_element(dst->dtype, result, target, code, PS_PLAIN_CAST, 0);
    }
    return PS_OK;
}
