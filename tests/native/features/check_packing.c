/* check_packing ISA: packing, unpacking and the tests of fields, bit by bit, at every length past
 * two of the widest steps and with the buffers against unreadable pages. */
#include "harness.h"

#include "layout/pack.h"

enum { LONGEST = 600, ON_THE_POOL = 1000003, ROOM = 1 << 20 };
static fenced fences[3];

static uint8_t *place(int which, size_t n_bytes, bool at_end) {
    return (uint8_t *)(at_end ? fences[which].end - n_bytes : fences[which].begin);
}

static void check_packing(size_t n, int bits, bool at_end) {
    const size_t n_bytes = ps_packed_bytes(n, bits), width = (size_t)bits;
    uint8_t *loose = place(0, n, at_end), *packed = place(1, n_bytes, at_end),
            *back = place(2, n, at_end);
    REQUIRE(!ps_pack_parallel(packed, loose, n, bits), "%s", ps_error_message());
    for (size_t bit = 0; bit < 8 * n_bytes; bit++)
        REQUIRE((packed[bit / 8] >> bit % 8 & 1) ==
                    (bit < n * width ? loose[bit / width] >> bit % width & 1 : 0),
                "bit %zu of %zu elements of %d bits", bit, n, bits);
    if (n * width % 8) packed[n_bytes - 1] |= 0x80; /* padding is ignored */
    REQUIRE(!ps_unpack_parallel(back, packed, n, bits), "%s", ps_error_message());
    for (size_t i = 0; i < n; i++)
        REQUIRE(back[i] == loose[i] % (1 << bits), "element %zu of %zu, of %d bits", i, n, bits);
}

static void check_fields(size_t n, int log2_size, bool at_end) {
    const uint8_t *x = place(0, n << log2_size, at_end);
    ps_field_test test = {n % 5 < 2 ? random_bits() : 0,
                          UINT64_MAX >> (64 - (8 << log2_size) + n % 3), 0};
    for (size_t i = 0; i < n; i++)
        test.limit = PS_MAX(
            test.limit, (ps_load_bits(x + (i << log2_size), log2_size) + test.offset) & test.mask);
    REQUIRE(ps_active.packing.all_pass[log2_size](x, n, &test), "%zu at the limit", n);
    REQUIRE(!test.limit-- || !ps_active.packing.all_pass[log2_size](x, n, &test), "%zu past it", n);
}

int main(int argc, char **argv) {
    REQUIRE(argc > 1 && use_isa(argv[1]), "no such instruction set here");
    ps_set_num_threads(3);
    for (int i = 0; i < 3; i++) {
        fences[i] = new_fenced(ROOM);
        fill_randomly(fences[i].begin, ROOM);
    }
    for (size_t n = 0; n <= LONGEST; n++)
        for (int at_end = 0; at_end < 2; at_end++) {
            for (int bits = 1; bits < 8; bits++) check_packing(n, bits, at_end);
            for (int log2_size = 0; log2_size < 4; log2_size++) check_fields(n, log2_size, at_end);
        }
    for (int bits = 1; bits < 8; bits++) check_packing(ON_THE_POOL, bits, true);
    printf("%s: every packed bit is in its place\n", argv[1]);
}
