#include "layout/stream.h"

#include "kernels/kernels.h"

#include <stdlib.h>

enum { BYTES_PER_TURN = 512, BUFFER_BYTES = 1024, BYTES_AHEAD = 2048 };
enum { ROWS_AHEAD = 16 };

/* A large job is unlikely to find its target in a cache, or to leave it there. But the system
 * clears a fresh page through the cache, and then plain stores are faster. */
bool ps_should_stream(const ps_tensor *dst, const ps_tensor *src, ptrdiff_t least_bytes) {
    return dst->size >= least_bytes / (src->dtype->itemsize + dst->dtype->itemsize) &&
           ps_active.stream && ps_is_row_major(dst) &&
           ps_is_resident(dst->data + dst->size / 2 * dst->dtype->itemsize);
}

/* The pieces are short, so that reading and writing overlap. Each ends with a line of the target.
 */
void ps_stream_run(ps_run *run, const void *context, char *dst, const char *src, size_t n,
                   uint64_t index, const int log2_size[2]) {
    const int from = log2_size[PS_SRC], to = log2_size[PS_DST];
    const size_t longest = (size_t)BUFFER_BYTES >> PS_MAX(from - 1, to);
    _Alignas(PS_CACHE_LINE) char buffer[BUFFER_BYTES];
    for (size_t done = 0, count; done < n; done += count) {
        char *out = dst + (done << to);
        const char *in = src + (done << from);
        count = PS_MIN(longest - ((uintptr_t)out % PS_CACHE_LINE >> to), n - done);
        for (size_t at = 0; at < count << from; at += PS_CACHE_LINE)
            PS_PREFETCH((const void *)((uintptr_t)in + at + BYTES_AHEAD));
        run(context, buffer, in, count, index + done);
        ps_active.stream(out, buffer, count << to);
    }
}

/* The cache lines of a box's source, a row at a time. A row may have gaps of less than a line. */
typedef struct {
    ps_loops *rows;
    size_t row_bytes;
    uintptr_t line, end; /* what is left of this row */
} source_lines;

static void start_row(source_lines *s) {
    s->line = (uintptr_t)s->rows->src / PS_CACHE_LINE * PS_CACHE_LINE;
    s->end = (uintptr_t)s->rows->src + s->row_bytes;
}

static source_lines lines_of(ps_loops *o, ptrdiff_t itemsize) {
    ptrdiff_t row_bytes = itemsize;
    for (int a = 0; a < o->depth; a++) {
        if (llabs(o->loop[a].src_step) >= row_bytes + PS_CACHE_LINE) continue;
        const ps_loop l = ps_take_loop(o, a);
        row_bytes += (l.extent - 1) * llabs(l.src_step);
        o->src += (l.extent - 1) * PS_MIN(l.src_step, 0);
        a = -1;
    }
    source_lines s = {.rows = o, .row_bytes = (size_t)row_bytes};
    start_row(&s);
    return s;
}

PS_INLINE void prefetch_lines(source_lines *s, size_t n_lines) {
    for (; n_lines && s->line < s->end; n_lines--) {
        PS_PREFETCH((const void *)s->line);
        if ((s->line += PS_CACHE_LINE) >= s->end && ps_advance(s->rows)) start_row(s);
    }
}

static size_t count_positions(const ps_loops *o) {
    size_t count = 1;
    for (int a = 0; a < o->depth; a++) count *= (size_t)o->loop[a].extent;
    return count;
}

void ps_stream_box(ps_loops *finished, ptrdiff_t itemsize, ps_loops *next,
                   ptrdiff_t next_itemsize) {
    size_t row_bytes = (size_t)itemsize;
    for (int a; (a = ps_loop_by_dst_step(finished, (ptrdiff_t)row_bytes)) >= 0 &&
                finished->loop[a].src_step == finished->loop[a].dst_step;)
        row_bytes *= (size_t)ps_take_loop(finished, a).extent;

    source_lines ahead = lines_of(next, next_itemsize);
    const size_t n_turns = count_positions(finished) * ((row_bytes - 1) / BYTES_PER_TURN + 1);
    const size_t n_lines = count_positions(next) * ((ahead.row_bytes - 1) / PS_CACHE_LINE + 1);
    const size_t lines_per_turn = (n_lines - 1) / n_turns + 1;
    const ptrdiff_t pitch = finished->depth ? finished->loop[0].dst_step : 0;
    do {
        /* A line that two boxes share is read after all. */
        const uintptr_t later = (uintptr_t)finished->dst + (uintptr_t)(ROWS_AHEAD * pitch);
        if (later % PS_CACHE_LINE) PS_PREFETCH((const void *)later);
        if ((later + row_bytes) % PS_CACHE_LINE) PS_PREFETCH((const void *)(later + row_bytes));
        for (size_t done = 0, count; done < row_bytes; done += count) {
            char *dst = finished->dst + done;
            count = PS_MIN(BYTES_PER_TURN + -(uintptr_t)dst % PS_CACHE_LINE, row_bytes - done);
            prefetch_lines(&ahead, lines_per_turn);
            ps_active.stream(dst, finished->src + done, count);
        }
    } while (ps_advance(finished));
    prefetch_lines(&ahead, SIZE_MAX);
}
