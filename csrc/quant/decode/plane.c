#include "quant/decode/plane.h"

#include "kernels/kernels.h"
#include "layout/box.h"
#include "layout/pack.h"

enum { STRIP_BYTES = 32 };

/* Eight fields fill whole bytes. */
static size_t whole_eights(size_t n) { return n - n % 8; }

/* The words that hold the first `n` entries of a packed row or column. */
static size_t words_for(const ps_plane *p, size_t n) {
    if (p->packing == PS_DOWN_COLUMNS_EVENS_FIRST) n = whole_eights(n + 7);
    const ps_dtype *word = p->stored->dtype;
    return (ps_packed_bytes(n, p->bits) + (size_t)word->itemsize - 1) >> word->log2_size;
}

static bool is_well_packed(const ps_plane *p, int ndim) {
    const ps_dtype *word = p->stored->dtype;
    if (p->packing == PS_NOT_PACKED) return !ps_is_complex(word);
    if (p->packing >= PS_N_PLANE_PACKINGS || p->bits < 1 || p->bits > 8 || p->stored->swapped ||
        (word->itemsize != 1 && word->itemsize != 4) || ndim < 1 + ps_runs_down_columns(p))
        return false;
    if (p->packing == PS_ALONG_ROWS_HIGH_FIRST || p->packing == PS_DOWN_COLUMNS_EVENS_FIRST)
        return p->bits == 4;
    if (p->packing == PS_DOWN_COLUMNS_LESS_ONE) return word->itemsize == 4;
    return p->packing == PS_ALONG_ROWS || word->itemsize == 4 || 8 % p->bits == 0;
}

static bool has_whole_table(const ps_plane *p) {
    const int bits = p->packing ? p->bits : 8 * p->stored->dtype->itemsize;
    return bits <= 8 && p->table->dtype == PS_TYPE(FLOAT32) && p->table->size == 1 << bits &&
           ps_is_row_major(p->table);
}

ps_status ps_check_plane(const ps_plane *p, const char *name, int ndim, const ptrdiff_t *entries) {
    const ps_tensor *t = p->stored;
    if (!is_well_packed(p, ndim))
        return ps_fail(PS_VALUE_ERROR, "the %s cannot be packed so in %s", name, t->dtype->name);
    if (p->table && !has_whole_table(p))
        return ps_fail(PS_VALUE_ERROR, "the %s need a table with a float32 for each code", name);
    const int packed_axis = p->packing ? ndim - 1 - ps_runs_down_columns(p) : -1;
    bool covers = t->ndim == ndim;
    for (int a = 0; covers && a < ndim; a++)
        covers = a == packed_axis ? (size_t)t->shape[a] >= words_for(p, (size_t)entries[a])
                                  : t->shape[a] == entries[a] || t->shape[a] == 1;
    if (covers) return PS_OK;
    return ps_fail(PS_VALUE_ERROR, "the %s have shape %s, which does not hold %s of them", name,
                   ps_tuple_label(t->shape, t->ndim).text, ps_tuple_label(entries, ndim).text);
}

/* Rows of a stage that are a multiple of 4 KiB apart would crowd into the same cache sets. */
static size_t stage_pitch(const ps_plane *p, size_t n_words) {
    const size_t n_bytes = n_words << p->stored->dtype->log2_size;
    return n_bytes % 512 ? n_bytes : n_bytes + 64;
}

size_t ps_window_bytes(const ps_plane *p, size_t n_rows, size_t n_columns) {
    size_t *packed = ps_runs_down_columns(p) ? &n_rows : &n_columns;
    if (p->packing) *packed = words_for(p, *packed + 8) + 1;
    return n_rows * ((n_columns << p->stored->dtype->log2_size) + 64);
}

/* A transposed window has each of its columns in a few cache lines of their own, far from the next
 * column's. So it is copied in narrow strips, and the lines of the next strip are fetched ahead. */
static void copy_words(char *stage, ptrdiff_t pitch, const char *words, const ptrdiff_t strides[2],
                       size_t n_rows, size_t n_columns, int log2_size) {
    const bool transposes = strides[0] == 1 << log2_size && strides[1] >= PS_CACHE_LINE &&
                            n_rows << log2_size >= STRIP_BYTES;
    const size_t strip = transposes ? (size_t)STRIP_BYTES >> log2_size : n_columns;
    for (size_t done = 0; done < n_columns; done += strip) {
        for (size_t c = done + strip; c < PS_MIN(done + 2 * strip, n_columns); c++)
            for (size_t at = 0; at < (n_rows << log2_size) + PS_CACHE_LINE - 1; at += PS_CACHE_LINE)
                PS_PREFETCH(words + (ptrdiff_t)c * strides[1] +
                            PS_MIN(at, (n_rows << log2_size) - 1));
        const ptrdiff_t extent[2] = {(ptrdiff_t)n_rows, (ptrdiff_t)PS_MIN(strip, n_columns - done)};
        ps_copy_box(stage + (done << log2_size), (ptrdiff_t[]){pitch, 1 << log2_size},
                    words + (ptrdiff_t)done * strides[1], strides, extent, 2, log2_size);
    }
}

ps_window ps_open_window(const ps_plane *p, const char *matrix, const ptrdiff_t strides[2],
                         const size_t first[2], const size_t count[2], char *stage) {
    const ps_dtype *word = p->stored->dtype;
    size_t begin[2] = {first[0], first[1]}, end[2] = {first[0] + count[0], first[1] + count[1]};
    size_t skipped = 0; /* bytes of the first word */
    if (p->packing) {
        const int a = !ps_runs_down_columns(p);
        const size_t byte = ps_packed_bytes(whole_eights(first[a]), p->bits);
        begin[a] = byte >> word->log2_size;
        end[a] = words_for(p, end[a]);
        if (a) skipped = byte - (begin[a] << word->log2_size);
    }
    ps_window w = {matrix + (ptrdiff_t)begin[0] * strides[0] + (ptrdiff_t)begin[1] * strides[1],
                   strides[0], begin[0], first[1], count[1]};
    const size_t n_words = end[1] - begin[1];
    if (strides[1] != word->itemsize && n_words > 1) {
        w.pitch = strides[0] ? (ptrdiff_t)stage_pitch(p, n_words) : 0;
        copy_words(stage, w.pitch, w.data, strides, strides[0] ? end[0] - begin[0] : 1, n_words,
                   word->log2_size);
        w.data = stage;
    }
    w.data += skipped;
    return w;
}

static const char *words_of_row(const ps_window *w, size_t word_row) {
    return w->data + (ptrdiff_t)(word_row - w->first_word_row) * w->pitch;
}

static const void *unpack_along(const ps_plane *p, const ps_window *w, size_t row,
                                uint8_t *buffer) {
    const uint8_t *bytes = (const uint8_t *)words_of_row(w, row);
    const size_t lead = w->first_column % 8, n = lead + w->n_columns;
    if (p->bits == 8) return bytes + lead;
    if (p->packing == PS_ALONG_ROWS)
        ps_unpack(buffer, bytes, n, p->bits);
    else
        ps_active.decode.split_high_first(buffer, bytes, (n + 1) / 2);
    return buffer + lead;
}

/* GPTQ's first format stores each field less one. Where fields divide a word, the ones were taken
 * from the whole word, so that a 0 borrowed from the next field. */
static const void *unpack_down(const ps_plane *p, const ps_window *w, size_t row, uint8_t *buffer) {
    if (p->packing == PS_DOWN_COLUMNS_EVENS_FIRST)
        row = whole_eights(row) + row % 8 / 2 + row % 2 * 4;
    const size_t bit = row * (size_t)p->bits, n = w->n_columns;
    if (p->stored->dtype->itemsize == 1) {
        ps_active.decode.field_of_bytes(buffer, (const uint8_t *)words_of_row(w, bit / 8), n,
                                        (int)(bit % 8), p->bits);
        return buffer;
    }
    const uint32_t mask = (1u << p->bits) - 1;
    const bool less_one = p->packing == PS_DOWN_COLUMNS_LESS_ONE, by_word = 32 % p->bits == 0;
    ps_active.decode.field_of_words(
        buffer, words_of_row(w, bit / 32), words_of_row(w, (bit + (size_t)p->bits - 1) / 32), n,
        (int)(bit % 32), p->bits, less_one && by_word ? UINT32_MAX / mask : 0);
    if (less_one && !by_word)
        for (size_t i = 0; i < n; i++) buffer[i] = (uint8_t)((buffer[i] + 1) & mask);
    return buffer;
}

const void *ps_plane_row(const ps_plane *p, const ps_window *w, size_t row, uint8_t *buffer) {
    if (!p->packing) return words_of_row(w, row);
    return (ps_runs_down_columns(p) ? unpack_down : unpack_along)(p, w, row, buffer);
}
