/* The slots of the kernels that work on fields of bits. kernels.h includes this. */

/* Moves `n` elements between a byte each and `bits` bits each, the first element lowest. */
typedef void ps_packing_kernel(uint8_t *restrict dst, const uint8_t *restrict src, size_t n,
                               int bits);

/* A test that an element's bits pass if `(bits + offset) & mask` is at most `limit`. */
typedef struct {
    uint64_t offset, mask, limit;
} ps_field_test;

typedef struct {
    /* By `bits`. Packing ignores each byte's high bits, and pads the last byte with zeros. */
    ps_packing_kernel *pack[8], *unpack[8];
    bool (*all_pass[4])(const void *src, size_t n, const ps_field_test *test);
} ps_packing_kernels;
