/* The slots of the kernels that prepare sparse entries to be added up. kernels.h includes this. */

/* Some entries of a matrix that is stored by compressed rows or columns, which are its lines. */
typedef struct {
    const void *starts; /* the first entry of every line */
    size_t first_entry, first_line;
    size_t last_line; /* of the matrix; it takes whatever entries are left */
} ps_lines;

typedef struct {
    uint32_t lowest, highest;
    bool ascending; /* strictly */
} ps_key_range;

/* A pair of kernels is for elements of 4 and of 8 bytes. Two pairs go by the size of a key, which
 * is unsigned, and then by that of an index, which is signed. */
typedef struct {
    /* Adds `stride` times each index to its key. Returns whether all lie from 0 to `length - 1`. */
    bool (*add_axis[2][2])(void *restrict keys, const void *restrict indices, size_t n,
                           uint64_t length, uint64_t stride);
    /* Sets each key to `stride` times the number of its entry's line. */
    void (*number_lines[2][2])(void *restrict keys, size_t n, ps_lines lines, uint64_t stride);
    ps_key_range (*range_of)(const uint32_t *keys, size_t n); /* n > 0 */
    /* Writes 1 for an unsigned element that is one of `span` numbers from `low` on, and else 0. */
    void (*flag_within[2])(uint8_t *restrict flags, const void *restrict src, size_t n,
                           uint64_t low, uint64_t span);
    /* Writes two doubles for each float: what is left of it beside `splitter`, and the rest. They
     * add up to it exactly, or else the second is not finite. */
    void (*split[2])(double *restrict parts, const void *restrict floats, size_t n,
                     double splitter);
} ps_sparse_kernels;
