import struct
import tracemalloc

import numpy as np
import pytest
from support import XLA_NAMES, assert_same, need, random_array
from support.wire import field, literal

import pyscalar as ps

from_proto = ps.Literal.from_proto
PRED, S32, U8, F32, TUPLE = 1, 4, 6, 11, 13


@pytest.mark.parametrize("name", XLA_NAMES)
def test_round_trip(name):
    for shape, order in [((), ()), ((0, 2), (0, 1)), ((2, 3, 4), (1, 2, 0)), ((300, 300), (0, 1))]:
        x = random_array(name, shape)
        data = ps.Literal.from_array(x, order).to_proto()
        # An unknown field at the end sends even a large array through protobuf.
        for again in map(from_proto, (data, bytearray(data), data + field(99, 1))):
            assert again.minor_to_major == order
            assert_same(again, x)


@pytest.mark.parametrize(
    ("data", "expected"),
    [
        (
            literal(S32, [4]) + field(4, [1]) + field(4, -2) + field(99, b"?") + field(4, [3, 4]),
            [1, -2, 3, 4],
        ),
        (
            field(8, struct.pack("<f", 1)) + b"\x45" + struct.pack("<f", 2) + literal(F32, [2]),
            [1, 2],
        ),
        (literal(21, [2]) + field(21, b"\xff\x0f"), [-1, -1]),
        (literal(PRED, [2]) + field(2, [0, 300]) + field(4, [9]), [False, True]),
        (literal(U8, [3], more=field(6, [1])) + field(3, b"abc"), [97, 98, 99]),
    ],
)
def test_every_encoding_that_protobuf_allows(data, expected):
    assert ps.from_literal(from_proto(data)).tolist() == expected


def test_dynamic_dimensions():
    data = (
        literal(U8, [3, 2], [0, 1], field(6, [1, 0]))
        + field(3, bytes(range(6)))
        + field(34, [2, 2])
    )
    read = from_proto(data)
    assert ps.from_literal(read).tolist() == [[0, 3], [1, 4]]
    assert read.to_proto() == data.replace(bytes(range(6)), bytes([0, 1, 0, 3, 4, 0]))


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"", "empty"),
        (b"\xff" * 9, "not an XLA proto"),
        (field(3, b"x"), "no shape"),
        (literal(99, []), "unknown element type 99"),
        (literal(U8, [2]) + field(3, b"x"), "too few values"),
        (literal(U8, [2]) + field(3, b"xyz"), "too many values"),
        (literal(S32, [2]) + field(4, [300]), "too few values"),
        (literal(S32, [1]) + field(4, [1]) + field(4, 2), "too many values"),
        (literal(S32, [1]) + field(4, [2**40]), "s32 cannot hold"),
        (literal(S32, [1]) + field(4, b"\x80"), "truncated"),
        (literal(U8, [1, 1], [0, 0]) + field(3, b"x"), "bad layout"),
        (field(1, field(2, U8)) + field(3, b"x"), "bad layout"),
        (literal(22, [2], layout=field(7, 4)) + field(22, b"xy"), "element_size_in_bits"),
        (literal(U8, [1], layout=field(9, [1])), "sparse"),
        (literal(S32, [1]) + b"\x25abcd", "wrong wire type"),
        (literal(U8, [-1]), "negative"),
        (literal(U8, [1] * 65), "limit of 64"),
        (literal(U8, [0, 2**62, 2**62]), "overflows"),
        (literal(U8, [1], more=field(6, [1])) + field(3, b"x") + field(34, [2]), "dynamic sizes"),
        (field(1, field(2, TUPLE) + field(4, field(2, U8))), "do not match"),
        (literal(U8, [2**17]) + field(3, bytes(2**17))[:-1], "truncated"),
        (literal(U8, [2**17]) + field(3, bytes(2**17 + 1)), "too many"),
    ],
    ids=lambda x: x if isinstance(x, str) else "",
)
def test_bad_protos(data, message):
    with pytest.raises(ValueError, match=message):
        from_proto(data)


def test_nesting_limit():
    shape, data = field(2, TUPLE), b""
    for _ in range(64):
        shape, data = field(2, TUPLE) + field(4, shape), field(10, field(1, shape) + data)
    with pytest.raises(ValueError, match="limit of 64"):
        from_proto(field(1, shape) + data)


@pytest.mark.parametrize("element_type", [F32, S32, U8])
def test_a_declared_terabyte_allocates_nothing(element_type):
    from_proto(literal(U8, [0]))
    tracemalloc.start()
    with pytest.raises(ValueError, match="too few values"):
        from_proto(literal(element_type, [2**40]))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 100_000


# jaxlib cannot read protos of these.
@pytest.mark.parametrize(
    "name", [n for n in XLA_NAMES if not n.endswith("int1") and "float6_" not in n]
)
def test_jaxlib_reads_what_we_write_and_writes_what_we_read(name):
    hlo = need("jaxlib._hlo")
    x = random_array(name, (2, 3, 4))
    x[
        ~(np.abs(ps.astype(x, "complex128")) < 1e38)
        | (np.abs(ps.astype(x, "complex128")) < 1e-38) & (name == "float8_e8m0fnu")
    ] = 1
    ours = ps.Literal.from_array(x, (0, 2, 1))
    shape, values = ours.to_text().split(" ", 1)
    module = hlo.hlo_module_from_text(
        f"HloModule m\nENTRY e {{ ROOT c = {shape} constant({values}) }}"
    )
    serialized = module.as_serialized_hlo_module_proto()
    assert ours.to_proto() in serialized
    options = hlo.HloPrintOptions()
    options.print_large_constants = True
    printed = hlo.HloModule.from_serialized_hlo_module_proto(serialized).to_string(options)
    assert_same(
        ps.Literal.from_text(next(line for line in printed.splitlines() if "constant(" in line)), x
    )


@pytest.mark.parametrize("size", [1, 5000])
def test_numpy_sees_no_stray_high_bits(size):
    clean = ps.Literal(b"\x01" * size, "float4_e2m1fn", (size,)).to_proto()
    array = np.asarray(ps.Literal.from_proto(clean[:-1] + b"\xf1"))
    assert array.tobytes() == b"\x01" * size and array[-1] == 0.5


def test_an_unknown_group_is_skipped_whole():
    proto = ps.Literal.from_array(np.float32([1, 2])).to_proto()
    start, end = b"\xa3\x06", b"\xa4\x06"  # of field 100
    nested = start + b"\x08\x01" + start + end + end
    assert np.asarray(ps.Literal.from_proto(nested + proto)).tolist() == [1, 2]
    with pytest.raises(ValueError, match="truncated"):
        ps.Literal.from_proto(proto + nested[:-2])
