#include "number/scalar.h"

double ps_float_value(const ps_dtype *type, uint64_t bits) {
    if (type != PS_TYPE(FLOAT64)) {
        const ps_float_format *f = &type->float_format;
        const int mantissa_bits = f->mantissa_bits;
        uint64_t sign = ps_format_sign_bit(f), code = bits & ps_value_mask(type) & ~sign;
        if (code >> mantissa_bits && code <= ps_format_max_code(f) && f->bias <= 1023) {
            /* A normal number only moves its fields. */
            bits = (uint64_t)((bits & sign) != 0) << 63 |
                   ((code << (52 - mantissa_bits)) + ((uint64_t)(1023 - type->bias) << 52));
        } else if (bits || !sign) {
            ps_real value = ps_decode(type, bits);
            ps_encode(PS_TYPE(FLOAT64), &value, PS_NEAREST_EVEN, false, 0, &bits);
        }
    }
    double value;
    memcpy(&value, &bits, sizeof value);
    return value;
}
