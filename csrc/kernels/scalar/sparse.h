/* Loops that prepare sparse entries to be added up. */
#include "kernels/scalar/elements.h"

/* An index is out of bounds if it, or its distance below the last, has the sign bit. */
#define DEFINE_ADD_AXIS(key, index)                                                                \
    static bool add_##index##_axis_to_##key(void *restrict dst, const void *restrict src,          \
                                            size_t n, uint64_t length, uint64_t stride) {          \
        const index sign = (index)1 << (8 * sizeof(index) - 1), last = PS_MIN(length, sign) - 1;   \
        const index *at = src;                                                                     \
        key *keys = dst;                                                                           \
        index outside = 0;                                                                         \
        PS_UNROLL_VECTORIZED for (size_t i = 0; i < n; i++) {                                      \
            outside |= at[i] | (last - at[i]);                                                     \
            keys[i] += (key)at[i] * (key)stride;                                                   \
        }                                                                                          \
        return !(outside & sign);                                                                  \
    }
DEFINE_ADD_AXIS(u32, u32)
DEFINE_ADD_AXIS(u32, u64)
DEFINE_ADD_AXIS(u64, u32)
DEFINE_ADD_AXIS(u64, u64)

/* A line is written STEP keys at a time, and past its end where there is room. The next line
 * writes over those, so a short one costs no guess at its length. */
#define DEFINE_NUMBER_LINES(key, index)                                                            \
    static void number_##index##_lines_in_##key(void *restrict dst, size_t n, ps_lines lines,      \
                                                uint64_t stride) {                                 \
        enum { STEP = 16 };                                                                        \
        const index *starts = lines.starts;                                                        \
        key *keys = dst;                                                                           \
        for (size_t line = lines.first_line, i = 0, end; i < n; line++, i = end) {                 \
            const key value = (key)(line * stride);                                                \
            end = line < lines.last_line ? PS_MIN(starts[line + 1] - lines.first_entry, n) : n;    \
            for (; i < end && i + STEP <= n; i += STEP)                                            \
                for (size_t k = 0; k < STEP; k++) keys[i + k] = value;                             \
            for (; i < end; i++) keys[i] = value;                                                  \
        }                                                                                          \
    }
DEFINE_NUMBER_LINES(u32, u32)
DEFINE_NUMBER_LINES(u32, u64)
DEFINE_NUMBER_LINES(u64, u32)
DEFINE_NUMBER_LINES(u64, u64)

static ps_key_range range_of_keys(const uint32_t *keys, size_t n) {
    PS_ASSERT(n > 0);
    uint32_t lowest = keys[0], highest = keys[0], descents = 0;
    PS_UNROLL_VECTORIZED for (size_t i = 1; i < n; i++) {
        lowest = PS_MIN(lowest, keys[i]);
        highest = PS_MAX(highest, keys[i]);
        descents |= keys[i] <= keys[i - 1] ? UINT32_MAX : 0;
    }
    return (ps_key_range){lowest, highest, !descents};
}

#define DEFINE_FLAG_WITHIN(type)                                                                   \
    static void flag_within_##type(uint8_t *restrict flags, const void *restrict src, size_t n,    \
                                   uint64_t low, uint64_t span) {                                  \
        const type *x = src;                                                                       \
        for (size_t i = 0; i < n; i++) flags[i] = (type)(x[i] - (type)low) < (type)span;           \
    }
DEFINE_FLAG_WITHIN(u32)
DEFINE_FLAG_WITHIN(u64)

#define DEFINE_SPLIT(type)                                                                         \
    static void split_##type(double *restrict parts, const void *restrict src, size_t n,           \
                             double splitter) {                                                    \
        const type *x = src;                                                                       \
        for (size_t i = 0; i < n; i++) {                                                           \
            const double high = (x[i] + splitter) - splitter;                                      \
            parts[2 * i] = high;                                                                   \
            parts[2 * i + 1] = x[i] - high;                                                        \
        }                                                                                          \
    }
DEFINE_SPLIT(f32)
DEFINE_SPLIT(f64)

static void install_sparse(ps_kernels *table) {
    table->sparse = (ps_sparse_kernels){
        .add_axis = {{add_u32_axis_to_u32, add_u64_axis_to_u32},
                     {add_u32_axis_to_u64, add_u64_axis_to_u64}},
        .number_lines = {{number_u32_lines_in_u32, number_u64_lines_in_u32},
                         {number_u32_lines_in_u64, number_u64_lines_in_u64}},
        .range_of = range_of_keys,
        .flag_within = {flag_within_u32, flag_within_u64},
        .split = {split_f32, split_f64},
    };
}
