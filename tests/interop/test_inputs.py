"""Buffers, lists and protocols as inputs."""

import array
import ctypes

import numpy as np
import pytest
from support import WIDE_FLOATS, assert_same, run_python

import pyscalar as ps


class Offers:
    """Has only the given attributes."""

    def __init__(self, **attributes):
        vars(self).update(attributes)


def test_memory_is_shared():
    x = np.arange(6, dtype=np.int16).reshape(2, 3).T
    offers = [
        x,
        memoryview(x),
        np.ma.array(x),
        ps.Literal(x, "int16", (3, 2), (0, 1)),
        Offers(__array__=x.__array__),
        Offers(__array_interface__=x.__array_interface__),
    ]
    if np.lib.NumpyVersion(np.__version__) >= "2.1.0":  # an older capsule counts as read-only
        offers.append(Offers(__dlpack__=x.__dlpack__))
    for offer in offers:
        t = ps.as_tensor(offer)
        assert (t.shape, t.strides, t.ndim, t.size, t.device) == ((3, 2), (2, 6), 2, 6, "cpu")
        assert t.numpy().ctypes.data == x.ctypes.data
        assert ps.from_literal(np.ones((3, 2)), out=offer) is offer
        assert (x == 1).all()
        x[...] = 0
    assert ps.as_tensor(t) is t


@pytest.mark.parametrize(
    ("x", "name"),
    [
        (b"\1\2", "uint8"),
        (array.array("d", [1, 2]), "float64"),
        (array.array("q", [1, 2]), "int64"),
        ((ctypes.c_int16.__ctype_be__ * 2)(1, 2), "int16"),
    ],
)
def test_buffers(x, name):
    assert_same(ps.as_tensor(x), np.array([1, 2], name))


@pytest.mark.parametrize(
    "x",
    [
        [],
        [[], []],
        [True],
        [True, 2],
        [1, 2.5],
        (1, 2j),
        [2**63],
        [2**63, -1],
        [np.float16(1)],
        [np.float32(1), 2],
        [[1], (2,)],
        [np.ones(2, np.int8), np.zeros(2, np.uint8)],
        [np.ones(2, "bfloat16")],
        [np.ones((0, 3), np.int8)],
        [np.array(1.5), 2],
    ],
)
def test_a_list_takes_numpys_dtype(x):
    assert_same(ps.as_tensor(x), np.array(x))


def test_list_elements_convert_from_their_own_values():
    odd = 2**60 + 2**36 + 1
    assert ps.from_literal([odd, 0.5], "float32").tolist() == [2**60 + 2**37, 0.5]
    assert ps.from_literal([2**63 + 1, -1], "uint64", overflow="saturate").tolist() == [
        2**63 + 1,
        0,
    ]
    assert ps.from_literal([[2**100]], out=np.zeros((1, 1), np.float32)).tolist() == [[2.0**100]]
    assert ps.from_literal([ps.scalar_to_tensor(odd), 0.5], "int64").tolist() == [odd, 0]
    with pytest.raises(OverflowError, match=r"300 at index \(1, 0\)"):
        ps.from_literal([[1], [300]], "uint8", overflow="raise")


@pytest.mark.parametrize(
    "x",
    [
        np.array([None]),
        np.array(["a"]),
        np.array([b"a"]),
        np.array([1], "M8[s]"),
        *(np.ones(1, wide) for wide in WIDE_FLOATS),
        np.zeros(1, "i4,i4"),
        np.array(["a"], np.dtypes.StringDType()),
        "1",
        None,
        {1: 2},
        ["a"],
        [None],
        [1, "a"],
        [2**64, 1],
        object(),
    ],
)
def test_what_is_not_numeric(x):
    for function in (ps.as_tensor, ps.from_literal):
        with pytest.raises(TypeError):
            function(x)


@pytest.mark.parametrize(
    "x",
    [
        [[1], [1, 2]],
        [1, [2]],
        [[1], 2],
        [[], [1]],
        [np.ones(2), np.ones(3)],
        [np.ones((0, 2)), np.ones((0, 3))],
    ],
)
def test_ragged_lists(x):
    with pytest.raises(ValueError, match="ragged"):
        ps.from_literal(x, "float32")


def test_a_list_that_holds_itself():
    loop = []
    loop += [loop, loop]
    with pytest.raises(ValueError, match="limit of 64"):
        ps.as_tensor(loop)


@pytest.mark.parametrize("x", [np.ma.masked, np.ma.array([1], mask=[True]), [np.ma.masked]])
def test_masked_elements(x):
    for function in (ps.item, ps.from_literal):
        with pytest.raises(ValueError, match="masked"):
            function(x)


@pytest.mark.parametrize("protocol", ["__array__", "__dlpack__"])
def test_a_protocol_that_fails_or_returns_nonsense(protocol):
    def fails(*args, **kwargs):
        raise KeyError("theirs")

    with pytest.raises(KeyError, match="theirs"):
        ps.from_literal(Offers(**{protocol: fails}))
    for nonsense in (None, 5, "text"):
        with pytest.raises((TypeError, ValueError), match=r"__array__|DLPack capsule"):
            ps.from_literal(Offers(**{protocol: lambda *a, result=nonsense, **k: result}))


def test_astype_answers_in_kind():
    assert type(ps.astype(np.ones(2), "int8")) is np.ndarray
    assert type(ps.astype(np.float64(2), "int8")) is np.int8
    assert type(ps.astype([1], "int8")) is ps.Tensor
    assert (
        ps.astype(ps.Literal.from_array(np.eye(2), (0, 1)), "int8").to_text()
        == "s8[2,2]{0,1} { { 1, 0 }, { 0, 1 } }"
    )
    assert ps.astype(ps.scalar_to_tensor(1, "meta"), "int8").device == "meta"


def refuse(*args, **kwargs):
    raise RuntimeError("not this way")


def test_the_next_protocol_is_tried_after_any_refusal():
    x = np.arange(3.0)
    for offer in (
        Offers(__dlpack__=refuse, __array__=x.__array__),
        Offers(__dlpack__=x.__dlpack__, __dlpack_device__=refuse),
        Offers(__dlpack__=refuse, __dlpack_device__=lambda: (2, 0), __array__=x.__array__),
        Offers(__dlpack__=lambda **options: None, __array__=x.__array__),
    ):
        assert_same(ps.as_tensor(offer), x)


def test_a_copy_is_never_written_in_place_of_the_target():
    x = np.zeros(3)

    def copy_to_cpu(**options):
        if options.get("copy") is False:
            raise BufferError("only a copy")
        return ps.from_literal(x).__dlpack__(max_version=(1, 0))

    for offer in (
        Offers(__dlpack__=copy_to_cpu, __dlpack_device__=lambda: (2, 0)),
        Offers(__dlpack__=copy_to_cpu, __dlpack_device__=lambda: (2, 0), __array__=x.__array__),
        Offers(__dlpack__=copy_to_cpu),
    ):
        assert_same(ps.from_literal(offer), x)
        with pytest.raises(ValueError, match="in place"):
            ps.from_literal([1, 2, 3], out=offer)


@pytest.mark.parametrize(
    ("name", "other_name"),
    [("float4_e2m1fn", "int8"), ("float8_e4m3fn", "uint8"), ("int4", "float6_e2m3fn")],
)
def test_equality_never_narrows_an_array(name, other_name):
    every = [np.arange(1 << ps.dtype(n).bits, dtype=np.uint8).view(n) for n in (name, other_name)]
    for a, b in (every, every[::-1]):
        expected = a.astype(float)[:, None] == b.astype(float)
        t = ps.as_tensor(a[:, None])
        for other in (b, ps.as_tensor(b), b.tolist()):
            assert_same(t == other, expected)
            assert_same(t != other, ~expected)
        assert_same(t == b[-1], expected[:, -1:])


def test_a_library_is_loaded_only_for_its_own_objects():
    run_python("""
        import sys, types, pyscalar as ps
        sys.modules["torch"] = sys.modules["jax"] = types.ModuleType("half installed")
        assert ps.astype(b"a", "int16").tolist() == [97] and ps.item([1.5]) == 1.5
        assert not any(name.endswith((".torch", ".jax")) for name in sys.modules)
    """)
