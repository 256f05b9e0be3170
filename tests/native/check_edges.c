/* check_edges ISA [SHIFTS]: every kernel with its buffers against unreadable pages, at every length
 * past two of the widest groups. Ending at a page, the lengths also give every misalignment that
 * whole elements can; at each length, SHIFTS more passes shift the buffers by single bytes. 65
 * takes every offset within a cache line. */
#include "harness.h"

#include "cast/streaming.h"
#include "layout/box.h"

enum { LONGEST = 134, ROOM = 1 << 17 };
static fenced fences[4];
static uint64_t n_calls;
static size_t n_shifts;

/* Placement 0 ends at the fence, 1 starts at it, and the others start a few bytes after it. */
static char *place(int which, size_t n_bytes, size_t placement) {
    return placement ? fences[which].begin + placement - 1 : fences[which].end - n_bytes;
}

/* Fence 0 holds any bits, and fence 2 small finite floats, which the kernels take the short way. */
static void check_route(const ps_dtype *to, const ps_dtype *from, const ps_cast *cast, bool swap,
                        int fence) {
    ps_route route;
    REQUIRE(!ps_route_init(&route, to, swap, from, swap, cast), "%s", ps_error_message());
    /* Only the first and last kernels meet the fences, so each also runs by itself below. */
    for (size_t n = 0; n <= LONGEST; n++)
        for (size_t turn = 0; turn <= n_shifts; turn++, n_calls++) {
            size_t placement = turn ? 1 + (n + turn) % 65 : 0;
            char *src = place(fence, n << from->log2_size, placement),
                 *dst = place(1, n << to->log2_size, placement);
            if (turn) dst[n << to->log2_size] = 0x5a;
            ps_route_run(&route, dst, src, n, 0);
            if (turn)
                REQUIRE(dst[n << to->log2_size] == 0x5a, "%s to %s wrote past %zu", from->name,
                        to->name, n);
            if (!swap && !turn) require_reference(to, dst, from, src, n, cast, 0);
        }
}

/* The twins that write past the caches, at every alignment of the target. */
static void check_streaming(const ps_dtype *to, const ps_dtype *from, int fence) {
    ps_route route;
    REQUIRE(!ps_route_init(&route, to, false, from, false, PS_PLAIN_CAST), "%s",
            ps_error_message());
    if (!ps_use_streaming_stores(&route)) return;
    for (size_t n = 0; n <= 2 * LONGEST; n++, n_calls++) {
        char *src = place(fence, n << from->log2_size, 0),
             *dst = place(1, n << to->log2_size, n % 2 ? 0 : 1 + n / 2 % 65);
        ps_route_run(&route, dst, src, n, 0);
        require_reference(to, dst, from, src, n, PS_PLAIN_CAST, 0);
    }
}

/* A kernel in the middle of one route is at the end of another, but for these. */
static void check_inner_kernels(size_t n, size_t placement) {
    const ps_params params = {.encode.nearest_even = n % 2};
    ps_kernel *const kernels[] = {ps_active.round_f64, ps_active.int64_to_odd[0],
                                  ps_active.int64_to_odd[1], ps_active.clamp[3][0],
                                  ps_active.clamp[3][1]};
    for (size_t k = 0; k < PS_COUNT(kernels); k++, n_calls++)
        kernels[k](place(1, 8 * n, placement), place(0, 8 * n, placement), n, &params, NULL);
    const ps_params upward = {.encode = {.increment = {1, n % 3 == 0}, .nearest_even = n % 2}};
    ps_kernel *const narrower[] = {ps_active.round_f32, ps_active.int32_to_odd[0],
                                   ps_active.int32_to_odd[1]};
    for (size_t k = 0; k < PS_COUNT(narrower); k++, n_calls++)
        narrower[k](place(1, 4 * n, placement), place(0, 4 * n, placement), n, &upward, NULL);
    uint32_t *noise = (uint32_t *)place(1, 4 * n, placement != 0);
    ps_active.noise(noise, UINT32_MAX - 9, 77, n);
    for (size_t i = 0; i < n; i++)
        REQUIRE(noise[i] == ps_noise_at(UINT32_MAX - 9 + (uint32_t)i, 77), "noise %zu", i);
    const char *values = place(0, 8 * n, placement);
    REQUIRE(ps_active.all_within(values, n, -1e300, 1e300) ==
                ps_portable.all_within(values, n, -1e300, 1e300),
            "all_within");
}

/* Runs a call that writes `n_bytes` at `dst` with both tables, and compares. */
#define REQUIRE_TWINS(n_bytes, call)                                                               \
    do {                                                                                           \
        static char expected[ROOM];                                                                \
        void *dst = memset(place(1, n_bytes, placement), 0, n_bytes);                              \
        ps_portable.call;                                                                          \
        memcpy(expected, dst, n_bytes);                                                            \
        memset(dst, 0, n_bytes);                                                                   \
        ps_active.call;                                                                            \
        REQUIRE(memcmp(expected, dst, n_bytes) == 0, "%s", #call);                                 \
        n_calls++;                                                                                 \
    } while (0)

static void check_distance(size_t n, size_t placement) {
    for (int log2_size = 0; log2_size < 4; log2_size++) {
        const uint64_t sign = UINT64_C(1) << ((8 << log2_size) - 1);
        const ps_ordering order = {n % 3, 2 * sign - 1, sign, sign - sign / 8, 0};
        const char *a = place(0, n << log2_size, placement),
                   *b = place(2, n << log2_size, placement);
        placement = placement != 0;
        REQUIRE_TWINS(8 * n, distance[log2_size](dst, a, b, n, &order));
    }
}

/* These take their vector loops only at lengths past LONGEST. */
static void check_long_moves(size_t n, size_t placement) {
    const char *src = place(0, n, placement);
    for (int log2_size = 0; log2_size < 4; log2_size++) {
        const ps_params params = {.table = place(2, (size_t)256 << log2_size, placement)};
        REQUIRE_TWINS(n << log2_size, lookup[log2_size](dst, src, n, &params, NULL));
    }
    if (!ps_active.stream) return;
    char *dst = place(1, n, placement);
    ps_active.stream(dst, src, n);
    ps_active.finish_streaming();
    REQUIRE(!memcmp(dst, src, n), "streaming %zu bytes", n);
}

/* A box of short axes, from a source whose axes are permuted, and some reversed, gapped or
 * broadcast. */
static void check_short_axes(int log2_size, size_t placement) {
    enum { MOST_AXES = 7, MOST_ELEMENTS = 2048 };
    ptrdiff_t extent[MOST_AXES], dst_step[MOST_AXES], src_step[MOST_AXES], n = 1;
    int order[MOST_AXES] = {0}, rank = 0;
    for (; rank < MOST_AXES && 2 * n <= MOST_ELEMENTS; n *= extent[rank++]) {
        const ptrdiff_t wanted = 2 + (ptrdiff_t)random_below(random_below(4) ? 4 : 200);
        const size_t other = random_below((size_t)rank + 1);
        extent[rank] = PS_MIN(wanted, MOST_ELEMENTS / n);
        dst_step[rank] = n << log2_size;
        order[rank] = order[other];
        order[other] = rank;
    }
    ptrdiff_t span = 1 << log2_size, first = 0;
    for (int i = 0, gaps = 1; i < rank; i++) {
        const int a = order[i];
        const size_t kind = random_below(8);
        const ptrdiff_t step = kind == 0 ? 0 : kind == 1 && gaps-- > 0 ? 2 * span : span;
        src_step[a] = kind == 2 ? -step : step;
        first += kind == 2 ? step * (extent[a] - 1) : 0;
        span += step * (extent[a] - 1);
    }
    const char *src = place(0, (size_t)span, placement) + first;
    char *dst = memset(place(1, (size_t)n << log2_size, placement), 0, (size_t)n << log2_size);
    ps_copy_box(dst, dst_step, src, src_step, extent, rank, log2_size);
    for (ptrdiff_t i = 0; i < n; i++) {
        ptrdiff_t at = 0, rest = i;
        for (int a = 0; a < rank; rest /= extent[a++]) at += rest % extent[a] * src_step[a];
        REQUIRE(!memcmp(dst + (i << log2_size), src + at, (size_t)1 << log2_size),
                "element %td of %td, of log2 size %d", i, n, log2_size);
    }
    n_calls++;
}

static void check_moves(size_t rows, size_t columns, int log2_size, size_t placement) {
    const size_t size = (size_t)1 << log2_size, n_bytes = rows * columns * size;
    char *src = place(0, n_bytes, placement), *dst = place(1, n_bytes, placement);
    ps_active.transpose[log2_size](dst, (ptrdiff_t)(rows * size), src, (ptrdiff_t)(columns * size),
                                   rows, columns);
    for (size_t r = 0; r < rows; r++)
        for (size_t c = 0; c < columns; c++)
            REQUIRE(!memcmp(dst + (c * rows + r) * size, src + (r * columns + c) * size, size),
                    "transposing %zu by %zu of log2 size %d", rows, columns, log2_size);
    const ptrdiff_t step = ((ptrdiff_t)columns % 6 - 2) * (ptrdiff_t)size,
                    reach = llabs(step) * (ptrdiff_t)(rows - 1);
    src = place(0, (size_t)reach + size, placement) + (step < 0 ? reach : 0);
    dst = place(1, rows * size, placement);
    ps_active.copy_strided[log2_size](dst, (ptrdiff_t)size, src, step, rows);
    for (size_t r = 0; r < rows; r++)
        REQUIRE(!memcmp(dst + r * size, src + (ptrdiff_t)r * step, size), "step %td", step);
    n_calls += 2;
}

int main(int argc, char **argv) {
    REQUIRE(argc > 1 && use_isa(argv[1]), "no such instruction set here");
    n_shifts = argc > 2 ? (size_t)atol(argv[2]) : 1;
    for (int i = 0; i < 4; i++) {
        fences[i] = new_fenced(ROOM);
        fill_randomly(fences[i].begin, ROOM);
        for (size_t at = 3; i >= 2 && at < ROOM; at += 4) fences[i].begin[at] &= (char)0xbf;
    }
    EACH_DTYPE(from) EACH_DTYPE(to) {
        check_route(to, from, PS_PLAIN_CAST, false, 0);
        if (from->log2_size > 1) check_route(to, from, PS_PLAIN_CAST, false, 2);
        check_route(to, from,
                    &(ps_cast){(ps_rounding)random_below(PS_STOCHASTIC + 1), PS_SATURATE, 1}, false,
                    0);
        check_streaming(to, from, 0);
        check_streaming(to, from, 2);
        if (from == to) check_route(to, from, PS_PLAIN_CAST, true, 0);
    }
    for (size_t n = 0; n <= LONGEST; n++)
        for (size_t placement = 0; placement < 2 + n_shifts; placement++) {
            check_inner_kernels(n, placement);
            check_distance(n, placement);
        }
    for (int log2_size = 0; log2_size < 5; log2_size++)
        for (size_t rows = 1; rows <= (size_t)(LONGEST >> log2_size); rows++)
            for (size_t columns = 1; columns <= 35; columns++)
                check_moves(rows, columns, log2_size, (rows + columns) % 3);
    for (size_t n = 0; n <= 4 * LONGEST; n++)
        for (size_t placement = 0; placement < 2 + n_shifts; placement++)
            check_long_moves(n, placement);
    for (int i = 0; i < 5000; i++) check_short_axes(i % 5, (size_t)i % 3);
    printf("%s: %" PRIu64 " calls stayed within their buffers\n", argv[1], n_calls);
}
