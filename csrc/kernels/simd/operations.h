/* The vector types of the SIMD kernels, and the operations that an instruction set's file defines
 * for them. That file sets VECTOR_BYTES before it includes this one. */
#include "kernels/scalar/elements.h"

typedef uint32_t vec PS_VECTOR(VECTOR_BYTES);
typedef int32_t vec_i32 PS_VECTOR(VECTOR_BYTES);
typedef float vec_f32 PS_VECTOR(VECTOR_BYTES);
typedef double vec_f64 PS_VECTOR(VECTOR_BYTES);
typedef uint64_t vec_u64 PS_VECTOR(VECTOR_BYTES);
typedef int8_t vec_i8 PS_VECTOR(VECTOR_BYTES);
typedef uint8_t vec_u8 PS_VECTOR(VECTOR_BYTES);
typedef int16_t vec_i16 PS_VECTOR(VECTOR_BYTES);
typedef uint16_t vec_u16 PS_VECTOR(VECTOR_BYTES);
typedef int64_t vec_i64 PS_VECTOR(VECTOR_BYTES);
typedef uint16_t half PS_VECTOR(VECTOR_BYTES / 2); /* as many lanes as `vec` */
typedef uint8_t piece PS_VECTOR(16);
typedef piece loose_piece PS_LOOSE;
typedef vec loose_vec PS_LOOSE;
typedef half loose_half PS_LOOSE;

/* A kernel takes a group of four vectors at a time. */
enum { LANES = VECTOR_BYTES / 4, GROUP = 4 * LANES, N_PIECES = VECTOR_BYTES / 16 };
#define EACH(k) PS_UNROLL for (int k = 0; k < 4; k++)

/* The slots as this set found them. They take what its own kernels leave. */
static ps_kernels inherited;

/* Unsigned. */
PS_INLINE vec vec_min(vec a, vec b);
PS_INLINE vec vec_max(vec a, vec b);
PS_INLINE vec vec_max_u16(vec a, vec b);
PS_INLINE vec vec_min_u16(vec a, vec b);
PS_INLINE vec vec_min_u8(vec a, vec b);
/* a - b in lanes of 16 bits, or 0 where that is negative. */
PS_INLINE vec subtract_saturated_u16(vec a, vec b);
/* The two products of each lane's signed halves, added up. */
PS_INLINE vec multiply_add_shorts(vec a, vec b);
/* `a` where a < b, or a > b, and otherwise `b`; so `b` if either is NaN. */
PS_INLINE vec_f32 min_f32(vec_f32 a, vec_f32 b);
PS_INLINE vec_f32 max_f32(vec_f32 a, vec_f32 b);
PS_INLINE vec_f64 min_f64(vec_f64 a, vec_f64 b);
PS_INLINE vec_f64 max_f64(vec_f64 a, vec_f64 b);
/* a * b + c, rounded once. */
PS_INLINE vec_f32 fma_f32(vec_f32 a, vec_f32 b, vec_f32 c);
PS_INLINE vec_f64 fma_f64(vec_f64 a, vec_f64 b, vec_f64 c);
/* The same where either way of rounding will do. */
PS_INLINE vec_f64 multiply_add_f64(vec_f64 a, vec_f64 b, vec_f64 c) { return fma_f64(a, b, c); }
/* To a whole number, toward zero. */
PS_INLINE vec_f64 trunc_f64(vec_f64 x);
/* Within each 16 bytes, the bytes of `table` at `indices`, which are below 16. */
PS_INLINE vec lookup_bytes(vec table, vec indices);
/* The bytes of `x` at `indices`, which are below 16, or PS_NO_PICK for a zero. */
PS_INLINE piece pick_bytes(piece x, piece indices);
/* The top bit of each byte, the first lowest. */
PS_INLINE uint64_t top_bits_of_bytes(vec x);
/* Whether any lane of a comparison's result is true, whatever the lanes' width. */
PS_INLINE bool vec_any(vec mask);
/* Whether any lane of four float32 vectors is NaN. */
PS_INLINE bool any_nan(const vec x[4]);
/* Takes `negative` in the lanes where the top bit of `x` is set. */
PS_INLINE vec choose_by_sign(vec x, vec negative, vec positive);

/* Reads LANES bytes and extends their signs. */
PS_INLINE half load_i8(const void *src);
/* Reads LANES integers of one or two bytes. */
PS_INLINE vec load_extended(const void *src, size_t size, bool is_signed);
/* Puts each lane in the high 16 bits. */
PS_INLINE vec widen_high(half x);
/* Conversions to and from float32, in the thread's rounding mode. They make a NaN quiet and keep
 * its payload. */
PS_INLINE vec widen_f16(half x);
PS_INLINE half narrow_f16(vec x);
PS_INLINE vec narrow_f64(vec_u64 first, vec_u64 second);

/* To int32. A NaN, or a value out of range, gives INT32_MIN or what the cast rules ask of int32. */
PS_INLINE vec f32_to_i32(vec x);
PS_INLINE vec f64_to_i32(vec_u64 first, vec_u64 second);

/* Pack signed lanes into 16 bits, with saturation, in order. */
PS_INLINE vec pack_u16(vec a, vec b);
PS_INLINE vec pack_i16(vec a, vec b);
/* The high 16 bits of each lane of `a`, and then those of `b`. */
PS_INLINE vec high_shorts(vec a, vec b);
PS_INLINE vec concatenate(half first, half second);
/* Pack four vectors into bytes, with saturation, in an order that order_bytes undoes. */
PS_INLINE vec pack_u8(const vec x[4]);
PS_INLINE vec pack_i8(const vec x[4]);
PS_INLINE vec order_bytes(vec packed);
/* The order from which two rounds of zips, of bytes and then of pairs, give four vectors in order.
 * order_bytes undoes it. */
PS_INLINE vec order_for_two_zips(vec x);
/* Within each 16 bytes, packs the signed 16-bit lanes of `a` and then those of `b` into bytes,
 * with saturation. order_halves puts the result in order. */
PS_INLINE vec pack_shorts_u8(vec a, vec b);
PS_INLINE vec pack_shorts_i8(vec a, vec b);

/* Reads each 16 bytes of a vector from a place of its own. */
PS_INLINE vec gather_pieces(const char *const src[N_PIECES]);
/* Within each 16 bytes, interleaves the low or the high elements of `size` bytes. */
PS_INLINE vec zip_low(vec a, vec b, int size);
PS_INLINE vec zip_high(vec a, vec b, int size);
/* Within each 16 bytes, takes lanes 0 and 2 of `a` and then those of `b`. */
PS_INLINE vec even_lanes(vec a, vec b);
/* Moves the low 8 of every 16 bytes into the first half of a vector, and back. */
PS_INLINE vec order_halves(vec x);
PS_INLINE vec order_for_zip(vec x);

/* Stores a vector at an aligned address without reading its cache line first. Other threads may
 * not see it until finish_streaming. */
PS_INLINE void vec_stream(void *dst, vec x);
/* The same at a multiple of 16 bytes, which is all that NumPy promises of an array. */
PS_INLINE void vec_stream_pieces(void *dst, vec x);
PS_INLINE void finish_streaming(void);

PS_INLINE vec vec_load(const void *src) { return *(const loose_vec *)src; }
PS_INLINE void vec_store(void *dst, vec x) { *(loose_vec *)dst = x; }
PS_INLINE piece first_piece(vec x) { return *(const loose_piece *)&x; }
PS_INLINE vec splat(uint32_t x) { return (vec){0} + x; }
PS_INLINE vec choose(vec mask, vec yes, vec no) { return no ^ (mask & (yes ^ no)); }
/* For lanes below 2^31. */
PS_INLINE vec greater(vec a, vec b) { return (vec)((vec_i32)a > (vec_i32)b); }

/* Reads each 16 bytes of a vector from `pitch` bytes after the 16 before. */
PS_INLINE vec load_pieces(const char *src, ptrdiff_t pitch) {
    const char *pieces[N_PIECES];
    PS_UNROLL for (int p = 0; p < N_PIECES; p++) pieces[p] = src + p * pitch;
    return gather_pieces(pieces);
}

/* Interleaves the elements of `size` bytes of two vectors that order_for_zip has arranged. */
PS_INLINE void store_zipped(char *dst, vec low, vec high, int size) {
    vec_store(dst, zip_low(low, high, size));
    vec_store(dst + VECTOR_BYTES, zip_high(low, high, size));
}
