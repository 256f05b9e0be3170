#include "layout/short_axes.h"

#include "kernels/kernels.h"

#include <stdlib.h>

enum { PIECE = PS_SHUFFLE_BYTES, MAX_PLACES = 64, MIN_REPEATS = 16 };

/* The source offsets of `n` consecutive elements of the target. They lie within [low, high). */
typedef struct {
    ptrdiff_t offsets[PS_MAX_PATTERN], n, low, high;
    int log2_size;
} pattern;

static void start_pattern(pattern *p, int log2_size) {
    p->offsets[0] = p->low = 0;
    p->n = 1;
    p->high = 1 << log2_size;
    p->log2_size = log2_size;
}

/* The loop that goes on from the pattern's end in the target, or -1. */
static int next_loop(const pattern *p, const ps_loops *o) {
    return ps_loop_by_dst_step(o, p->n << p->log2_size);
}

/* Returns false if that would make the pattern too long. */
static bool repeat_pattern(pattern *p, ptrdiff_t times, ptrdiff_t step) {
    if (times > PS_MAX_PATTERN / p->n) return false;
    for (ptrdiff_t i = p->n; i < p->n * times; i++) p->offsets[i] = p->offsets[i - p->n] + step;
    p->n *= times;
    *(step < 0 ? &p->low : &p->high) += (times - 1) * step;
    return true;
}

/* ---- An element at a time ---- */

PS_INLINE void follow_pattern(ps_loops *o, const pattern *p, size_t size) {
    const ptrdiff_t n = p->n;
    do {
        char *restrict dst = o->dst;
        const char *restrict src = o->src;
        PS_PRAGMA(GCC unroll 8)
        for (ptrdiff_t i = 0; i < n; i++) memcpy(dst + (size_t)i * size, src + p->offsets[i], size);
    } while (ps_advance(o));
}

bool ps_copy_by_list(ps_loops *o, ptrdiff_t least, int log2_size) {
    pattern p;
    uint64_t listed = 0;
    start_pattern(&p, log2_size);
    for (int a;
         (a = next_loop(&p, o)) >= 0 && repeat_pattern(&p, o->loop[a].extent, o->loop[a].src_step);)
        listed |= UINT64_C(1) << a;
    if (p.n < least) return false;
    ps_take_loops(o, listed);
    switch (log2_size) {
    case 0: follow_pattern(o, &p, 1); break;
    case 1: follow_pattern(o, &p, 2); break;
    case 2: follow_pattern(o, &p, 4); break;
    case 3: follow_pattern(o, &p, 8); break;
    default: follow_pattern(o, &p, 16);
    }
    return true;
}

/* ---- 16 bytes at a time ---- */

/* How often the pattern must repeat along a loop to be whole pieces in the target, and to span at
 * least one in the source. If the loop is too short for that, the result is past its extent. */
static ptrdiff_t repeats_for_pieces(const pattern *p, const ps_loop *l) {
    ptrdiff_t times = 2;
    while (times <= PS_MIN(l->extent, PS_MAX_PATTERN) &&
           ((times * p->n << p->log2_size) % PIECE ||
            p->high - p->low + (times - 1) * llabs(l->src_step) < PIECE))
        times *= 2;
    return times;
}

/* Covers the elements of one piece with as few loads as it can, all within the pattern's span. */
static void plan_shuffle(ps_shuffle *s, const pattern *p, ptrdiff_t first) {
    const ptrdiff_t *offsets = p->offsets + first;
    const int size = 1 << p->log2_size, n = PIECE >> p->log2_size;
    s->n_loads = 0;
    for (uint32_t left = (1u << n) - 1; left; s->n_loads++) {
        ptrdiff_t start = p->high - PIECE;
        for (int i = 0; i < n; i++)
            if (left >> i & 1) start = PS_MIN(start, offsets[i]);
        uint8_t *picks = memset(s->picks[s->n_loads], PS_NO_PICK, PIECE);
        s->offsets[s->n_loads] = start;
        for (int i = 0; i < n; i++) {
            if (!(left >> i & 1) || offsets[i] + size > start + PIECE) continue;
            for (int k = 0; k < size; k++) picks[i * size + k] = (uint8_t)(offsets[i] - start + k);
            left &= ~(1u << i);
        }
    }
}

/* Lists the places that the inner loops visit, as many as there is room for, and takes those loops
 * out. The last of them may have only its first turns listed, so it is returned. */
static ps_loop list_places(ps_loops *o, ps_place *places, ptrdiff_t *per_turn) {
    ps_loop l = {.extent = 1};
    places[0] = (ps_place){0, 0};
    for (*per_turn = 1; o->depth && l.extent <= MAX_PLACES / 2 / *per_turn;) {
        const ptrdiff_t n = *per_turn *= l.extent;
        l = ps_take_loop(o, 0);
        const ptrdiff_t turns = PS_MIN(l.extent, MAX_PLACES / n);
        for (ptrdiff_t i = 0; i < n; i++) {
            const ps_place first = places[i];
            for (ptrdiff_t turn = 1; turn < turns; turn++)
                places[turn * n + i] =
                    (ps_place){first.dst + turn * l.dst_step, first.src + turn * l.src_step};
        }
    }
    return l;
}

/* In this order, each line of the target is finished before the next is begun. */
static void insert_by_dst_step(ps_loops *o, ps_loop l) {
    int at = o->depth++;
    for (; at > 0 && llabs(o->loop[at - 1].dst_step) > llabs(l.dst_step); at--)
        o->loop[at] = o->loop[at - 1];
    o->loop[at] = l;
}

/* Copies the pattern at each position of the loops whose bits are not set in `skipped`. */
static void shuffle_everywhere(const ps_loops *loops, uint64_t skipped, const pattern *p) {
    ps_loops o;
    o.dst = loops->dst;
    o.src = loops->src;
    o.depth = 0;
    for (int a = 0; a < loops->depth; a++)
        if (!(skipped >> a & 1)) insert_by_dst_step(&o, loops->loop[a]);
    ps_place places[MAX_PLACES];
    ptrdiff_t per_turn;
    const ps_loop last = list_places(&o, places, &per_turn);
    const ptrdiff_t turns = MAX_PLACES / per_turn;
    for (ptrdiff_t first = 0; first < p->n; first += PIECE >> p->log2_size) {
        ps_shuffle s;
        plan_shuffle(&s, p, first);
        do {
            for (ptrdiff_t turn = 0; turn < last.extent; turn += turns)
                ps_active.shuffle(o.dst + turn * last.dst_step + (first << p->log2_size),
                                  o.src + turn * last.src_step, places,
                                  (size_t)(per_turn * PS_MIN(turns, last.extent - turn)), &s);
        } while (ps_advance(&o));
    }
}

bool ps_copy_by_shuffles(ps_loops *o, int log2_size) {
    if (!ps_active.shuffle || 1 << log2_size >= PIECE) return false;
    pattern p;
    uint64_t listed = 0;
    ptrdiff_t n_elements = 1, times;
    for (int a = 0; a < o->depth; a++) n_elements *= o->loop[a].extent;
    start_pattern(&p, log2_size);
    int a;
    for (;; listed |= UINT64_C(1) << a) {
        if ((a = next_loop(&p, o)) < 0) return false;
        times = repeats_for_pieces(&p, &o->loop[a]);
        if (!repeat_pattern(&p, PS_MIN(times, o->loop[a].extent), o->loop[a].src_step))
            return false;
        if (times <= o->loop[a].extent) break;
    }
    if (n_elements < MIN_REPEATS * p.n) return false;

    /* The pattern ends partway along this loop. A last one that overlaps does what is left over. */
    const ps_loop split = o->loop[a];
    o->loop[a] = (ps_loop){split.extent / times, split.dst_step * times, split.src_step * times, 0};
    shuffle_everywhere(o, listed, &p);
    if (split.extent % times == 0) return true;
    o->dst += (split.extent - times) * split.dst_step;
    o->src += (split.extent - times) * split.src_step;
    shuffle_everywhere(o, listed | UINT64_C(1) << a, &p);
    return true;
}
