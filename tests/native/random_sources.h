/* Makes a decoder from a string of choices, decodes a part of it, and compares that with values
 * that are worked out one at a time. Every array gets memory of just its size. */
#include "harness.h"

#include "layout/pack.h"
#include "quant/decode/ggml.h"
#include "quant/decode/planar.h"

#include <math.h>

enum { MOST_AXES = 4, MOST_ELEMENTS = 1 << 14, MOST_ARRAYS = 9 };

/* The program defines these. `slot` is below MOST_ARRAYS, and its memory lasts for the case. */
static int choose(int n);
static char *allocate(int slot, size_t n_bytes);

typedef struct {
    ps_tensor view;
    ptrdiff_t shape[MOST_AXES], strides[MOST_AXES];
} array;

static array arrays[MOST_ARRAYS];
static int n_arrays;

/* Random bytes. Unless it is to be row-major, its axes are in any order and direction. */
static ps_tensor *new_array(const ps_dtype *type, int ndim, const ptrdiff_t *shape,
                            bool row_major) {
    array *a = &arrays[n_arrays];
    a->view = (ps_tensor){NULL, type, ndim, .size = 1, .shape = a->shape, .strides = a->strides};
    const int innermost = row_major || choose(2) ? ndim - 1 : choose(PS_MAX(ndim, 1));
    ptrdiff_t span = type->itemsize, first = 0;
    for (int i = 0; i < ndim; i++) {
        const int axis = (innermost - i + ndim) % ndim;
        const bool reversed = !row_major && shape[axis] && choose(16) == 1;
        a->shape[axis] = shape[axis];
        a->strides[axis] = reversed ? -span : span;
        first += reversed ? span * (shape[axis] - 1) : 0;
        span *= PS_MAX(shape[axis], 1);
        a->view.size *= shape[axis];
    }
    const size_t n_bytes = (size_t)a->view.size * (size_t)type->itemsize;
    char *memory = allocate(n_arrays++, n_bytes);
    const uint64_t key = (uint64_t)choose(256);
    for (size_t i = 0; i < n_bytes; i++) memory[i] = (char)(ps_noise_at((uint32_t)i, key) >> 8);
    a->view.data = memory + (n_bytes ? first : 0);
    return &a->view;
}

/* Wide dtypes get numbers that float32 holds, so that every precision gives the same. */
static void make_narrow(const ps_tensor *t) {
    for (uint64_t i = 0; t->dtype->bits > 16 && i < (uint64_t)t->size; i++) {
        char *element = ps_element_at(t, i);
        const int8_t small = (int8_t)*element;
        ps_cast_element(t->dtype, element, PS_TYPE(INT8), &small, PS_PLAIN_CAST, 0);
    }
}

static ps_plane new_plane(int ndim, const ptrdiff_t *entries, bool packed, const ps_dtype *type) {
    ps_plane p = {0};
    ptrdiff_t shape[MOST_AXES] = {0};
    for (int a = 0; a < ndim; a++) shape[a] = choose(24) == 1 ? 1 : entries[a];
    if (packed && ndim) {
        p.packing = (ps_plane_packing)(1 + choose(ndim > 1 ? PS_N_PLANE_PACKINGS - 1 : 2));
        p.bits = choose(2) ? 1 + choose(8) : 4;
        type = choose(2) ? PS_TYPE(INT32) : PS_TYPE(UINT8);
        const int axis = ndim - 1 - ps_runs_down_columns(&p);
        const size_t n_bytes = ps_packed_bytes((size_t)entries[axis], p.bits);
        shape[axis] = ((ptrdiff_t)n_bytes + type->itemsize - 1) / type->itemsize;
    }
    if (ndim && choose(64) == 1) shape[choose(ndim)] /= 2;
    p.stored = new_array(type, ndim, shape, false);
    if (!p.packing) make_narrow(p.stored);
    return p;
}

static const ps_dtype *any_of(const ps_dtype_id *ids, size_t n) {
    return &ps_dtypes[ids[choose((int)n)]];
}
#define ANY_OF(...) any_of((ps_dtype_id[]){__VA_ARGS__}, PS_COUNT(((ps_dtype_id[]){__VA_ARGS__})))

static const char *word_at(const ps_tensor *t, const ptrdiff_t *at) {
    const char *word = t->data;
    for (int a = 0; a < t->ndim; a++) word += t->shape[a] > 1 ? at[a] * t->strides[a] : 0;
    return word;
}

static unsigned field_of(const ps_plane *p, const ptrdiff_t *entry) {
    const int axis = p->stored->ndim - 1 - ps_runs_down_columns(p);
    const int word_bits = 8 * p->stored->dtype->itemsize;
    const bool less_one = p->packing == PS_DOWN_COLUMNS_LESS_ONE, by_word = 32 % p->bits == 0;
    ptrdiff_t at[MOST_AXES], place = entry[axis];
    memcpy(at, entry, sizeof at);
    if (p->packing == PS_ALONG_ROWS_HIGH_FIRST) place ^= 1;
    if (p->packing == PS_DOWN_COLUMNS_EVENS_FIRST)
        place += (int[]){0, 4, 1, 5, 2, 6, 3, 7}[place % 8] - place % 8;
    unsigned field = 0;
    for (int i = 0; i < p->bits; i++) {
        const ptrdiff_t bit = place * p->bits + i;
        at[axis] = bit / word_bits;
        uint64_t word = ps_load_bits(word_at(p->stored, at), p->stored->dtype->log2_size);
        for (int one = 0; less_one && by_word && one < 32; one += p->bits) word += 1u << one;
        field |= (unsigned)(word >> bit % word_bits & 1) << i;
    }
    return (field + (less_one && !by_word)) % (1u << p->bits);
}

static float number_at(const ps_plane *p, const ptrdiff_t *entry) {
    float x;
    if (p->table) {
        const unsigned code = p->packing ? field_of(p, entry) : (uint8_t)*word_at(p->stored, entry);
        memcpy(&x, p->table->data + 4 * code, 4);
        return x;
    }
    if (p->packing) return (float)field_of(p, entry);
    ps_cast_element(PS_TYPE(FLOAT32), &x, p->stored->dtype, word_at(p->stored, entry),
                    PS_PLAIN_CAST, 0);
    return x;
}

static float planar_value(const ps_planar *p, uint64_t index) {
    const int rank = p->flat ? 1 : p->ndim;
    ptrdiff_t at[MOST_AXES] = {(ptrdiff_t)index}, entry[MOST_AXES] = {0};
    if (!p->flat) ps_unravel(p->shape, rank, index, at);
    for (int a = 0; a < rank; a++) entry[a] = at[a] / p->block[a];
    if (p->groups) {
        const uint64_t group = ps_load_bits(p->groups->data + 4 * at[rank - 1], 2);
        entry[rank - 1] = PS_MIN((ptrdiff_t)group, p->scales.stored->shape[rank - 1] - 1);
    }
    const float x = number_at(&p->codes, at),
                t = ps_has_offsets(p->formula) ? number_at(&p->offsets, entry) : 0;
    float s = number_at(&p->scales, entry);
    if (p->outer_scales.stored) {
        if (rank) entry[rank - 1] /= p->outer_block;
        const float outer = number_at(&p->outer_scales, entry);
        s = p->outer_divides ? s / outer : s * outer + p->outer_bias;
    }
    return (float[]){x * s, x / s, (x - t) * s, x * s + t, x * s * t}[p->formula];
}

static const ps_tensor *new_table(int bits) {
    const ps_tensor *table = new_array(PS_TYPE(FLOAT32), 1, &(ptrdiff_t){1 << bits}, true);
    if (choose(2)) make_narrow(table);
    return table;
}

static void choose_planes(ps_planar *p, ptrdiff_t size, ptrdiff_t *block) {
    const bool plain = choose(3) == 1;
    p->flat = !plain && choose(8) == 1;
    p->block = block;
    const int rank = p->flat ? 1 : p->ndim;
    const ptrdiff_t *lengths = p->flat ? &size : p->shape;
    ptrdiff_t entries[MOST_AXES] = {0};
    for (int a = 0; a < rank; a++) {
        block[a] = (ptrdiff_t[]){1, PTRDIFF_MAX, 8 << choose(5), 1 + choose(100)}[choose(4)];
        entries[a] = lengths[a] ? (lengths[a] - 1) / block[a] + 1 : 0;
    }
    p->codes = new_plane(rank, lengths, !plain && choose(4),
                         ANY_OF(PS_ID_INT8, PS_ID_UINT8, PS_ID_INT4, PS_ID_INT16, PS_ID_INT32,
                                PS_ID_E4M3FN, PS_ID_E5M2, PS_ID_E2M1FN));
    if (p->codes.packing && choose(3) == 1) p->codes.table = new_table(p->codes.bits);
    if (!plain && rank && choose(6) == 1) {
        entries[rank - 1] = choose(2) ? choose(40) : 200 + choose(100);
        p->groups = new_array(PS_TYPE(INT32), 1, &lengths[rank - 1], true);
        for (ptrdiff_t i = 0; i < p->groups->size; i++)
            if (i % 50) {
                memset(p->groups->data + 4 * i + 1, 0, 3);
                p->groups->data[4 * i] &= 63;
            }
    }
    p->scales = new_plane(rank, entries, false,
                          ANY_OF(PS_ID_FLOAT32, PS_ID_FLOAT16, PS_ID_BFLOAT16, PS_ID_FLOAT64,
                                 PS_ID_E8M0FNU, PS_ID_UINT8));
    if (p->scales.stored->dtype == PS_TYPE(UINT8) && choose(2)) p->scales.table = new_table(8);
    p->formula = (ps_formula)choose(5);
    p->precision = (ps_precision)choose(4);
    if (ps_has_offsets(p->formula))
        p->offsets =
            new_plane(rank, entries, !plain && choose(2), ANY_OF(PS_ID_INT8, PS_ID_FLOAT32));
    if (p->codes.stored->dtype->kind == 'f' && p->formula == PS_MINUS_ZERO)
        p->precision = PS_SINGLE_PARTS; /* the difference may round */
    if (plain || choose(4) != 1) return;
    p->outer_block = 1 + choose(20);
    p->outer_divides = choose(2);
    p->outer_bias = (float)choose(2);
    if (rank) entries[rank - 1] = (entries[rank - 1] + p->outer_block - 1) / p->outer_block;
    p->outer_scales = new_plane(rank, entries, false, PS_TYPE(FLOAT16));
}

/* ggml's values are checked against its own decoders elsewhere. Here the portable loops, run on
 * one block at a time, stand for them. */
static float ggml_value(const ps_ggml_type *type, const ps_tensor *blocks, const ps_tensor *grid,
                        uint64_t index) {
    uint8_t codes[256];
    float scales[16], offsets[16], value;
    const size_t at = index % type->n_values, j = at / type->repeat;
    ps_portable.decode.ggml[type - ps_ggml_types](
        codes, scales, offsets, (uint8_t *)blocks->data + index / type->n_values * type->n_bytes, 1,
        (uint8_t *)grid->data);
    const ps_dequantizing how = {type->numbers ? PS_NIBBLE_CODES : PS_SIGNED_CODES, type->formula,
                                 .table = type->numbers};
    ps_portable.decode.scale(&value, (ps_writing){0}, codes + at, scales + j, offsets + j, 1, 1,
                             &how);
    return value;
}

/* Returns whether the choices made a decoder. */
static bool check_one_source(void) {
    n_arrays = 0;
    const ps_ggml_type *type = choose(4) == 1 ? &ps_ggml_types[choose(PS_N_GGML_TYPES)] : NULL;
    const int ndim = choose(MOST_AXES + 1);
    ptrdiff_t shape[MOST_AXES] = {0}, block[MOST_AXES], size = 1;
    ptrdiff_t room = choose(8) == 1 ? MOST_ELEMENTS : MOST_ELEMENTS / 8;
    for (int a = ndim - 1; a >= 0; a--) {
        const ptrdiff_t n = choose(256);
        ptrdiff_t length = (ptrdiff_t[]){n % 5, 1 + n % 20, 1 + n, 32 * n}[choose(4)];
        if (type && a == ndim - 1) length = PS_MIN(length * 256, room);
        size *= shape[a] = PS_MIN(length, room);
        room /= PS_MAX(shape[a], 1);
    }

    ps_planar planar = {.ndim = ndim, .shape = shape};
    const ps_tensor *blocks = NULL, *grid = NULL, *factors = NULL;
    ps_decoder *decoder;
    if (type) {
        ptrdiff_t n_bytes = size / (ptrdiff_t)type->n_values * (ptrdiff_t)type->n_bytes;
        n_bytes -= n_bytes && choose(64) == 1;
        blocks = new_array(PS_TYPE(UINT8), 1, &n_bytes, true);
        grid = new_array(PS_TYPE(INT8), 1, &(ptrdiff_t){(ptrdiff_t)type->grid_bytes}, true);
        if (choose(4) == 1)
            factors = new_array(PS_TYPE(FLOAT32), 1, choose(2) ? shape : &(ptrdiff_t){1}, true);
        if (ps_ggml_decoder(type, ndim, shape, blocks, grid, factors, &decoder)) return false;
    } else {
        choose_planes(&planar, size, block);
        if (ps_planar_decoder(&planar, &decoder)) return false;
    }

    ptrdiff_t start[MOST_AXES], step[MOST_AXES], part[MOST_AXES] = {0};
    const bool sliced = choose(2);
    for (int a = 0; a < ndim; a++) {
        start[a] = 0;
        step[a] = 1;
        part[a] = shape[a];
        if (!sliced || !shape[a] || choose(3) == 1) continue;
        start[a] = choose(256) * shape[a] / 256;
        step[a] = (ptrdiff_t[]){1, 1, -1, 2, -3, 70}[choose(6)];
        const ptrdiff_t most = (step[a] > 0 ? shape[a] - 1 - start[a] : -start[a]) / step[a] + 1;
        part[a] = most - choose(2) * choose(256) * most / 256;
    }
    const ps_tensor *dst =
        new_array(ANY_OF(PS_ID_FLOAT32, PS_ID_BFLOAT16, PS_ID_FLOAT16, PS_ID_FLOAT64, PS_ID_INT8),
                  ndim, part, choose(2));
    const ps_cast cast = {choose(4) == 1 ? PS_STOCHASTIC : PS_NATURAL_ROUNDING,
                          (ps_overflow)choose(3), 5};
    const ps_status status =
        ps_dequantize(dst, decoder, sliced ? &(ps_slices){start, step} : NULL, &cast);
    ps_free(decoder);

    bool all_fit = true;
    for (uint64_t i = 0; i < (uint64_t)dst->size; i++) {
        ptrdiff_t at[MOST_AXES], index = 0;
        ps_unravel(part, ndim, i, at);
        for (int a = 0; a < ndim; a++) index = index * shape[a] + start[a] + at[a] * step[a];
        float value = type ? ggml_value(type, blocks, grid, (uint64_t)index)
                           : planar_value(&planar, (uint64_t)index);
        if (factors)
            value *= number_at(&(ps_plane){.stored = factors},
                               &(ptrdiff_t){index / (size / factors->size)});
        if (isnan(value)) value = NAN;
        char wanted[16];
        const char *got = ps_element_at(dst, i);
        all_fit &= !ps_cast_element(dst->dtype, wanted, PS_TYPE(FLOAT32), &value, &cast, i) ||
                   cast.overflow != PS_RAISE;
        if (!status)
            require_reference(dst->dtype, got, PS_TYPE(FLOAT32), (const char *)&value, 1, &cast, i);
    }
    REQUIRE(all_fit == !status, "%s", ps_error_message());
    return true;
}
