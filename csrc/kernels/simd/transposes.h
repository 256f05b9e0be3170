/* Transposes. */

/* Transposes a vector's worth of rows by 16 bytes of columns. Each 16 bytes of the `side`
 * registers is a square, and log2(side) perfect shuffles transpose all the squares at once. */
PS_INLINE void transpose_block(char *dst, ptrdiff_t dst_pitch, const char *src, ptrdiff_t src_pitch,
                               int size) {
    const int side = 16 / size;
    vec x[16], y[16];
    PS_UNROLL for (int r = 0; r < side; r++) {
        x[r] = load_pieces(src + r * src_pitch, side * src_pitch);
    }
    PS_UNROLL for (int round = size; round < 16; round *= 2) {
        PS_UNROLL for (int r = 0; r < side / 2; r++) {
            y[2 * r] = zip_low(x[r], x[r + side / 2], size);
            y[2 * r + 1] = zip_high(x[r], x[r + side / 2], size);
        }
        PS_UNROLL for (int r = 0; r < side; r++) x[r] = y[r];
    }
    PS_UNROLL for (int c = 0; c < side; c++) vec_store(dst + c * dst_pitch, x[c]);
}

/* The last block of each direction overlaps the one before it, in place of a tail. */
PS_INLINE void transpose_blocks(char *dst, ptrdiff_t dst_pitch, const char *src,
                                ptrdiff_t src_pitch, ptrdiff_t rows, ptrdiff_t columns, int size) {
    const ptrdiff_t height = VECTOR_BYTES / size, breadth = 16 / size;
    for (ptrdiff_t next_column = 0; next_column < columns; next_column += breadth) {
        ptrdiff_t c = PS_MIN(next_column, columns - breadth);
        for (ptrdiff_t next_row = 0; next_row < rows; next_row += height) {
            ptrdiff_t r = PS_MIN(next_row, rows - height);
            transpose_block(dst + c * dst_pitch + r * size, dst_pitch,
                            src + r * src_pitch + c * size, src_pitch, size);
        }
    }
}

#define DEFINE_TRANSPOSE(log2_size)                                                                \
    static void vector_transpose_##log2_size(char *restrict dst, ptrdiff_t dst_pitch,              \
                                             const char *restrict src, ptrdiff_t src_pitch,        \
                                             size_t rows, size_t columns) {                        \
        if (rows << log2_size < VECTOR_BYTES || columns << log2_size < 16)                         \
            inherited.transpose[log2_size](dst, dst_pitch, src, src_pitch, rows, columns);         \
        else                                                                                       \
            transpose_blocks(dst, dst_pitch, src, src_pitch, (ptrdiff_t)rows, (ptrdiff_t)columns,  \
                             1 << log2_size);                                                      \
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
