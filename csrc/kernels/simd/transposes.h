/* Transposes. */

/* Each 16 bytes of the `side` vectors is a square, and log2(side) perfect shuffles transpose all.
 */
PS_INLINE void transpose_squares(vec *x, int size) {
    const int side = 16 / size;
    vec y[16];
    PS_UNROLL for (int round = size; round < 16; round *= 2) {
        PS_UNROLL for (int r = 0; r < side / 2; r++) {
            y[2 * r] = zip_low(x[r], x[r + side / 2], size);
            y[2 * r + 1] = zip_high(x[r], x[r + side / 2], size);
        }
        PS_UNROLL for (int r = 0; r < side; r++) x[r] = y[r];
    }
}

/* Transposes `n_bytes` worth of rows, which is a vector or 16, by 16 bytes of columns. A compiler
 * that saw how the pointers step would keep the address of every row, on the stack. */
PS_INLINE void transpose_block(char *dst, ptrdiff_t dst_pitch, const char *src, ptrdiff_t src_pitch,
                               int size, int n_bytes) {
    const int side = 16 / size;
    vec x[16];
    PS_UNROLL for (int r = 0; r < side; r++, src += src_pitch) {
        if (side > 4) PS_FORGET(src);
        x[r] = load_pieces(src, n_bytes > 16 ? side * src_pitch : 0);
    }
    transpose_squares(x, size);
    PS_UNROLL for (int c = 0; c < side; c++, dst += dst_pitch) {
        if (side > 4) PS_FORGET(dst);
        if (n_bytes > 16)
            vec_store(dst, x[c]);
        else
            *(loose_piece *)dst = first_piece(x[c]);
    }
}

/* A band of rows makes `band_bytes` of each target row. The last band, and the last block of a
 * band, overlap the ones before them in place of a tail. */
PS_INLINE void transpose_bands(char *dst, ptrdiff_t dst_pitch, const char *src, ptrdiff_t src_pitch,
                               ptrdiff_t rows, ptrdiff_t columns, int size, int band_bytes) {
    const int block_bytes = PS_MIN(band_bytes, VECTOR_BYTES);
    const ptrdiff_t band = band_bytes / size, height = block_bytes / size, breadth = 16 / size;
    for (ptrdiff_t next_row = 0; next_row < rows; next_row += band) {
        const ptrdiff_t first = PS_MIN(next_row, rows - band);
        for (ptrdiff_t next_column = 0; next_column < columns; next_column += breadth) {
            const ptrdiff_t c = PS_MIN(next_column, columns - breadth);
            for (ptrdiff_t r = first; r < first + band; r += height)
                transpose_block(dst + c * dst_pitch + r * size, dst_pitch,
                                src + r * src_pitch + c * size, src_pitch, size, block_bytes);
        }
    }
}

/* Splits pixels of three bytes into planes. In three runs of 16 bytes, each place holds a different
 * channel. So a channel's bytes can be merged where they are, and then put in order. */
PS_INLINE void separate_channels(char *dst, ptrdiff_t dst_pitch, const char *src, ptrdiff_t n) {
    vec_u8 channel_at, first_places; /* in the first run */
    for (int i = 0; i < VECTOR_BYTES; i++) {
        channel_at[i] = (uint8_t)(i % 16 % 3);
        first_places[i] = (uint8_t)(3 * i % 16);
    }
    for (ptrdiff_t next = 0; next < n; next += VECTOR_BYTES) {
        const ptrdiff_t i = PS_MIN(next, n - VECTOR_BYTES);
        vec runs[3];
        PS_UNROLL for (int k = 0; k < 3; k++) runs[k] = load_pieces(src + 3 * i + 16 * k, 48);
        PS_UNROLL for (int c = 0; c < 3; c++) {
            vec x = choose((vec)(channel_at == (uint8_t)((c + 2) % 3)), runs[1], runs[2]);
            x = choose((vec)(channel_at == (uint8_t)c), runs[0], x);
            vec_store(dst + c * dst_pitch + i,
                      lookup_bytes(x, (vec)((first_places + (uint8_t)c) & 15)));
        }
    }
}

/* Where it can, a band makes a whole cache line. Then the line is written while it is in the L1
 * cache, however much the target's rows crowd its sets. */
PS_INLINE void transpose_any(char *dst, ptrdiff_t dst_pitch, const char *src, ptrdiff_t src_pitch,
                             size_t n_rows, size_t n_columns, int log2_size) {
    enum { MOST_INTERLEAVED = 4 };
    const int size = 1 << log2_size;
    const ptrdiff_t rows = (ptrdiff_t)n_rows, columns = (ptrdiff_t)n_columns;
    if (columns * size >= 16 && rows * size >= VECTOR_BYTES) {
        const ptrdiff_t in_lines = rows - rows % (PS_CACHE_LINE / size);
        const ptrdiff_t rest = PS_MIN(in_lines, rows - VECTOR_BYTES / size);
        transpose_bands(dst, dst_pitch, src, src_pitch, in_lines, columns, size, PS_CACHE_LINE);
        if (in_lines < rows)
            transpose_bands(dst + rest * size, dst_pitch, src + rest * src_pitch, src_pitch,
                            rows - rest, columns, size, VECTOR_BYTES);
    } else if (VECTOR_BYTES == 32 && columns * size >= 16 && rows * size >= 16 &&
               rows > MOST_INTERLEAVED) {
        transpose_bands(dst, dst_pitch, src, src_pitch, rows, columns, size, 16);
    } else if (size == 1 && columns == 3 && src_pitch == 3 && rows >= VECTOR_BYTES) {
        separate_channels(dst, dst_pitch, src, rows);
    } else {
        inherited.transpose[log2_size](dst, dst_pitch, src, src_pitch, n_rows, n_columns);
    }
}

#define DEFINE_TRANSPOSE(log2_size)                                                                \
    static void vector_transpose_##log2_size(char *restrict dst, ptrdiff_t dst_pitch,              \
                                             const char *restrict src, ptrdiff_t src_pitch,        \
                                             size_t rows, size_t columns) {                        \
        transpose_any(dst, dst_pitch, src, src_pitch, rows, columns, log2_size);                   \
    }
DEFINE_TRANSPOSE(0)
DEFINE_TRANSPOSE(1)
DEFINE_TRANSPOSE(2)
DEFINE_TRANSPOSE(3)

static void install_vector_transposes(ps_kernels *table) {
    table->transpose[0] = vector_transpose_0;
    table->transpose[1] = vector_transpose_1;
    table->transpose[2] = vector_transpose_2;
    table->transpose[3] = vector_transpose_3;
}
