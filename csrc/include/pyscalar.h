/* pyscalar for C11 and C++: exact conversions between tensors and numbers, and comparisons.
 *
 *     cc check.c $(pyscalar flags)
 *
 * Any thread may call any function. None prints, aborts or keeps a pointer that it is given. Those
 * that can fail return a status, and then leave their outputs and the tensors as they were. */
#ifndef PYSCALAR_H
#define PYSCALAR_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* ---- Errors ---- */

typedef enum {
    PYSCALAR_OK,
    PYSCALAR_TYPE_ERROR,     /* a dtype is unknown, or will not do */
    PYSCALAR_VALUE_ERROR,    /* so is another argument: a shape, an index, an option or NULL */
    PYSCALAR_OVERFLOW_ERROR, /* a value does not fit, under PYSCALAR_RAISE */
    PYSCALAR_MEMORY_ERROR,
    PYSCALAR_INTERRUPTED /* by Ctrl-C, inside Python; a target may be partly written */
} pyscalar_status;

/* What went wrong in this thread's last call that failed. */
const char *pyscalar_error_message(void);

/* ---- Dtypes ---- */

/* There is one for each name, so pointers to them can be compared. */
typedef struct pyscalar_dtype pyscalar_dtype;

/* By its name in NumPy or ml_dtypes, such as "bfloat16" or "float8_e4m3fn". */
pyscalar_status pyscalar_dtype_named(const char *name, const pyscalar_dtype **dtype);
/* These give NULL and 0 for NULL. An element of less than a byte takes a whole one. */
const char *pyscalar_dtype_name(const pyscalar_dtype *dtype);
size_t pyscalar_dtype_itemsize(const pyscalar_dtype *dtype);

/* ---- Tensors ---- */

#define PYSCALAR_MAX_RANK 64

/* A view of memory that you own. You may also fill one in, or change it, yourself. */
typedef struct {
    void *data;
    const pyscalar_dtype *dtype;
    int ndim;
    bool wrapped; /* it counts as a plain number in pyscalar_result_type */
    int64_t shape[PYSCALAR_MAX_RANK];
    int64_t strides[PYSCALAR_MAX_RANK]; /* in bytes, of any sign */
} pyscalar_tensor;

/* Views contiguous elements of the named dtype. `minor_to_major` lists the axes from the fastest to
 * the slowest, as an XLA layout does, or is NULL for row-major order. */
pyscalar_status pyscalar_view(pyscalar_tensor *tensor, const void *data, const char *dtype,
                              int ndim, const int64_t *shape, const int *minor_to_major);

/* Views a DLTensor in CPU memory. Packed elements of less than a byte are refused. */
pyscalar_status pyscalar_view_dlpack(pyscalar_tensor *tensor, const void *dl_tensor);

/* ---- Converting ---- */

typedef enum {
    PYSCALAR_USUAL_ROUNDING, /* to nearest even for a float, and toward zero for an integer */
    PYSCALAR_NEAREST_EVEN,
    PYSCALAR_NEAREST_AWAY,
    PYSCALAR_TOWARD_ZERO,
    PYSCALAR_TOWARD_POSITIVE,
    PYSCALAR_TOWARD_NEGATIVE,
    PYSCALAR_STOCHASTIC
} pyscalar_rounding;

typedef enum {
    PYSCALAR_USUAL_OVERFLOW, /* to infinity or NaN; an integer wraps, and a float clamps to one */
    PYSCALAR_SATURATE,
    PYSCALAR_RAISE
} pyscalar_overflow;

/* All zeros is the usual cast. */
typedef struct {
    pyscalar_rounding rounding;
    pyscalar_overflow overflow;
    uint64_t seed; /* for stochastic rounding */
} pyscalar_cast;

/* Converts `literal` into `out`, which has its shape and may overlap it, rounding once. Both may
 * have any dtype and layout. A real `out` refuses complex values unless their imaginary parts are
 * zero and the overflow is PYSCALAR_RAISE. `cast` may be NULL. */
pyscalar_status pyscalar_from_literal(const pyscalar_tensor *out, const pyscalar_tensor *literal,
                                      const pyscalar_cast *cast);

/* ---- Numbers ---- */

typedef enum {
    PYSCALAR_BOOL,
    PYSCALAR_INT,
    PYSCALAR_UINT,
    PYSCALAR_FLOAT,
    PYSCALAR_COMPLEX
} pyscalar_kind;

typedef struct {
    pyscalar_kind kind;
    union {
        bool boolean;
        int64_t integer;
        uint64_t unsigned_integer;
        double real;
        double parts[2]; /* real and imaginary */
    } as;
} pyscalar_scalar;

/* Reads an element exactly. `index` has a position for each axis, which counts from the end if it
 * is negative. If it is NULL, the tensor must have one element. */
pyscalar_status pyscalar_item(const pyscalar_tensor *tensor, const int64_t *index,
                              pyscalar_scalar *value);

/* Views `*value`, which must outlive the view, as a tensor of no axes: one of bool, int64, uint64,
 * float64 or complex128. */
pyscalar_status pyscalar_scalar_to_tensor(pyscalar_tensor *tensor, const pyscalar_scalar *value,
                                          bool wrapped);

/* Converts `value` once, and writes it to every element. A NULL `cast` is PYSCALAR_RAISE. */
pyscalar_status pyscalar_scalar_fill(const pyscalar_tensor *tensor, const pyscalar_scalar *value,
                                     const pyscalar_cast *cast);

/* The dtype that arithmetic on `n` operands has under the rules "torch", "numpy" or "jax". */
pyscalar_status pyscalar_result_type(const pyscalar_tensor *operands, size_t n, const char *rules,
                                     const pyscalar_dtype **dtype);

/* ---- Comparing ---- */

/* An element matches if it is the expected value rounded once to its dtype, or if any one of these
 * allows it. All zeros allows nothing more. */
typedef struct {
    uint64_t ulps;     /* steps from that rounded value */
    double ulp_error;  /* the distance from the exact value, in steps */
    double atol, rtol; /* a distance of atol + rtol * |expected| */
} pyscalar_tolerance;

/* The figures of pyscalar.Comparison. If a pair differs and holds a NaN or an infinity, the errors
 * are infinite, `snr_db` is minus infinity and `cosine` is NaN. */
typedef struct {
    bool passed;
    uint64_t size, mismatches;
    uint64_t nonfinite, became_zero;
    int64_t worst;         /* the row-major index of the worst mismatch, or -1 */
    double tolerance_used; /* the largest error over its allowance */
    double max_abs, max_rel, max_ulp_error;
    double relative_rms, snr_db, cosine, bias;
} pyscalar_comparison;

/* Compares tensors of one shape and any dtypes. A mismatch is no failure of the call: read
 * `passed`. The two zeros match, and so do two NaNs, unless several are all that is expected.
 * `tolerance` may be NULL. */
pyscalar_status pyscalar_compare(const pyscalar_tensor *actual, const pyscalar_tensor *expected,
                                 const pyscalar_tolerance *tolerance, pyscalar_comparison *result);

#ifdef __cplusplus
}
#endif

#endif
