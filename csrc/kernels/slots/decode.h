/* The slots of the kernels that decode quantized data. kernels.h includes this. */
#include "kernels/slots/ggml_blocks.h"

/* How a code's number x, its scale s and its offset t give a value. Each operation rounds.
 * Processors differ in the NaNs that they make, so every NaN is written as the positive one. */
typedef enum {
    PS_TIMES_SCALE,  /* x * s */
    PS_OVER_SCALE,   /* x / s */
    PS_MINUS_ZERO,   /* (x - t) * s */
    PS_PLUS_BIAS,    /* x * s + t */
    PS_TIMES_FACTOR, /* x * s * t */
} ps_formula;

PS_INLINE bool ps_has_offsets(ps_formula formula) { return formula >= PS_MINUS_ZERO; }

/* How a code gives its number. All but the last take a byte each. */
typedef enum {
    PS_SIGNED_CODES,
    PS_UNSIGNED_CODES,
    PS_NIBBLE_CODES,      /* below 16, and looked up in the table */
    PS_SMALL_FLOAT_CODES, /* looked up in the table, with which `decoding` agrees */
    PS_FLOAT32_CODES,
} ps_code_kind;

typedef struct {
    ps_code_kind kind;
    ps_formula formula;
    const float *table;
    ps_decoding decoding;
} ps_dequantizing;

PS_INLINE size_t ps_code_size(ps_code_kind kind) { return kind == PS_FLOAT32_CODES ? 4 : 1; }

/* How values are written. The narrow types are rounded on from float32, to nearest. */
typedef struct {
    enum { PS_WRITE_FLOAT32, PS_WRITE_BFLOAT16, PS_WRITE_FLOAT16 } type;
    bool streaming; /* past the cache where that pays; other threads see them after `fence` */
} ps_writing;

PS_INLINE size_t ps_written_size(ps_writing writing) {
    return writing.type == PS_WRITE_FLOAT32 ? 4 : 2;
}

/* A band is a few rows that are decoded together, and `ps_rows` is where they go. */
enum { PS_BAND_ROWS = 4 };
typedef struct {
    char *data;
    ptrdiff_t pitch;
    size_t n;
} ps_rows;

/* A band in which column i takes the scale and the offset of group `groups[i]`. Those of group g
 * in row r are at g * PS_BAND_ROWS + r. A band with fewer rows is filled up with any valid ones. */
typedef struct {
    const char *codes[PS_BAND_ROWS];
    const float *scales, *offsets;
    const uint32_t *groups;
    size_t n_groups;
} ps_grouped_band;

/* Where (x - z) * s rounds, for operands that float32 may not hold. */
typedef enum {
    PS_EXACT_PRODUCT,  /* once, at the end */
    PS_SINGLE_PRODUCT, /* f32(x - z) * f32(s) */
    PS_SINGLE_PARTS,   /* (f32(x) - f32(z)) * f32(s) */
    PS_DOUBLE_PRODUCT, /* f32(f64(f32(x) - f32(z)) * s) */
} ps_precision;

typedef enum {
#define PS_GGML_TYPE(name, ...) PS_GGML_##name,
#include "kernels/slots/ggml_types.def"
#undef PS_GGML_TYPE
    PS_N_GGML_TYPES
} ps_ggml_index;

/* Takes `n` of ggml's blocks apart. A type with PS_TIMES_SCALE writes no offsets. */
typedef void ps_ggml_kernel(uint8_t *restrict codes, float *restrict scales,
                            float *restrict offsets, const uint8_t *restrict blocks, size_t n,
                            const uint8_t *restrict grid);

typedef struct {
    /* Writes `n` values. Each scale and offset serves `repeat` codes, and the last may serve fewer.
     * A formula without offsets does not read them. */
    void (*scale)(void *restrict dst, ps_writing writing, const void *restrict codes,
                  const float *scales, const float *offsets, size_t n, size_t repeat,
                  const ps_dequantizing *how);
    /* As `scale`, for the columns from `begin` to `end` of each row of `dst`. */
    void (*scale_by_group)(ps_rows dst, ps_writing writing, const ps_grouped_band *band,
                           size_t begin, size_t end, const ps_dequantizing *how);
    void (*fence)(void);
    /* As `scale`, in float64 and to float32. The index is whether the codes are float64, not
     * float32. */
    void (*scale_wide[2])(void *restrict dst, const void *restrict codes, const double *scales,
                          const double *zeros, size_t n, size_t repeat, ps_precision precision);

    /* The two halves of each byte, the high one first. */
    void (*split_high_first)(uint8_t *restrict dst, const uint8_t *restrict src, size_t n_bytes);
    /* The `bits` bits at `shift` in each byte. */
    void (*field_of_bytes)(uint8_t *restrict dst, const uint8_t *restrict src, size_t n, int shift,
                           int bits);
    /* The same of each 32-bit word plus `addend`. A field past the top goes on in `next`. */
    void (*field_of_words)(uint8_t *restrict dst, const void *words, const void *next, size_t n,
                           int shift, int bits, uint32_t addend);

    ps_ggml_kernel *ggml[PS_N_GGML_TYPES];
} ps_decode_kernels;
