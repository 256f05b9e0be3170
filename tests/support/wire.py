"""Just enough of protobuf's wire format to write test inputs by hand."""


def varint(n):
    n %= 2**64
    return bytes([n]) if n < 128 else bytes([n & 127 | 128]) + varint(n >> 7)


def field(number, value):
    if isinstance(value, int):
        return varint(number << 3) + varint(value)
    if isinstance(value, list):
        value = b"".join(map(varint, value))
    return varint(number << 3 | 2) + varint(len(value)) + value


def shape(element_type, dimensions, order=None, more=b"", layout=b""):
    order = list(range(len(dimensions)))[::-1] if order is None else order
    return field(2, element_type) + field(3, dimensions) + field(5, field(1, order) + layout) + more


def literal(*arguments, **options):
    return field(1, shape(*arguments, **options))
