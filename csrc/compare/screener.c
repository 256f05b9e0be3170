#include "compare/screener.h"

#include <math.h>

/* With values up to here, and tolerances up to MOST_FACTOR times those, no bound overflows. */
#define HIGHEST 0x1p100
#define MOST_FACTOR 0x1p20

static bool suits_float32(const ps_judge *j) {
    const ps_dtype *format = j->rule->format;
    return j->n_parts == 1 && ps_fits_float32(j->inputs[0]->dtype) &&
           ps_fits_float32(j->inputs[1]->dtype) && ps_is_listed(format) && ps_is_float(format) &&
           ps_fits_float32(format) && ps_sign_bit(format) && j->holds_actual &&
           j->judging.nearest_even && !j->rule->signed_zeros;
}

/* Whether a tolerance keeps its precision in float32. */
static bool is_moderate(double x, double most) { return x == 0 || (x >= 0x1p-126 && x <= most); }

/* Returns whether the rule has a form in float32. */
static bool narrow_rule(const ps_judge *j, ps_screening *narrow) {
    const ps_judging *rule = &j->judging;
    const double reach = (rule->ulps + 0.5) / rule->steps,
                 per_binade = rule->ulp_error / rule->steps;
    if (!is_moderate(reach, MOST_FACTOR) || !is_moderate(per_binade, MOST_FACTOR) ||
        !is_moderate(rule->rtol, MOST_FACTOR) || !is_moderate(rule->atol, HIGHEST))
        return false;
    const double highest = fmin(ps_highest_value(j->rule->format), HIGHEST);
    *narrow = (ps_screening){.min_binade = (float)rule->min_binade,
                             .highest = (float)highest,
                             .reach = (float)reach,
                             .per_binade = (float)per_binade,
                             .atol = (float)rule->atol,
                             .rtol = (float)rule->rtol,
                             .ulps = (float)rule->ulps,
                             .steps = (float)rule->steps,
                             .rounder = rule->steps < 0x1p23 ? (float)(0x1p23 / rule->steps) : 0};
    return true;
}

ps_status ps_screener_init(ps_screener *s, const ps_judge *j) {
    const ps_float_state saved = ps_float_enter();
    s->applies = suits_float32(j) && narrow_rule(j, &s->rule);
    ps_float_leave(saved);
    s->n_inputs = j->n_inputs;
    for (int i = 0; s->applies && i < s->n_inputs; i++)
        PS_TRY(ps_route_init(&s->widen[i], PS_TYPE(FLOAT32), false, j->inputs[i]->dtype,
                             j->inputs[i]->swapped, PS_PLAIN_CAST));
    return PS_OK;
}

void ps_screen_read(const ps_screener *s, const ps_tile *tile, size_t start, size_t n, ps_block *b,
                    const char **values) {
    PS_ASSERT(s->applies && ps_is_compare_block(n));
    double *const buffers[] = {b->found.errors, b->found.distances, b->found.used};
    values[2] = NULL;
    for (int i = 0; i < s->n_inputs; i++) {
        const int log2_size = s->widen[i].from->log2_size;
        values[i] = tile->data[i] + (start << log2_size);
        ps_prefetch_after(values[i], n << log2_size);
        if (ps_route_is_copy(&s->widen[i])) continue;
        ps_route_run(&s->widen[i], (char *)buffers[i], values[i], n, 0);
        values[i] = (const char *)buffers[i];
    }
}
