/* Skips the input as a GGUF value. Whatever is accepted must be refused one byte shorter. */
#include "harness.h"

#include "files/gguf.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    if (!size) return 0;
    size_t end = 1;
    const ps_status status = ps_gguf_skip_value(data, size, data[0], &end);
    REQUIRE(!status || status == PS_VALUE_ERROR, "%s", ps_error_message());
    if (status || end == size + 1) return 0;
    REQUIRE(1 < end && end <= size, "a value ends at %zu of %zu", end, size);

    size_t again = 1;
    REQUIRE(!ps_gguf_skip_value(data, end - 1, data[0], &again) && again == end,
            "a value of %zu bytes was not found to be cut short", end - 1);
    return 0;
}
