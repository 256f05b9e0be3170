"""Shapes, strides and targets. The layout must never change a value."""

from functools import partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import MODES, NAMES, assert_same, random_array

import pyscalar as ps

pytestmark = pytest.mark.filterwarnings("ignore::numpy.exceptions.ComplexWarning")
shapes = st.lists(st.integers(0, 7), max_size=5) | st.lists(
    st.integers(1, 150), min_size=1, max_size=2
)


def strided(data, name, shape):
    """An array of that shape with its axes permuted, stepped and reversed in memory."""
    order = data.draw(st.permutations(range(len(shape))))
    steps = [data.draw(st.sampled_from([1, 1, 1, 2, -1, -3])) for _ in shape]
    base = random_array(name, [shape[axis] * abs(steps[axis]) for axis in order])
    return base.transpose(np.argsort(order))[(*(slice(None, None, step) for step in steps), ...)]


@given(
    st.data(),
    st.sampled_from(NAMES),
    st.sampled_from(NAMES),
    shapes,
    st.sampled_from([*MODES, "stochastic"]),
)
def test_any_strides_give_the_contiguous_result(data, source, target, shape, mode):
    x, out = strided(data, source, shape), strided(data, target, shape)
    expected = ps.astype(x.copy(order="C"), target, rounding=mode, seed=1)
    assert_same(ps.from_literal(x, target, rounding=mode, seed=1), expected)
    assert ps.from_literal(x, out=out, rounding=mode, seed=1) is out
    assert_same(out, expected)


@given(st.sampled_from(NAMES), st.sampled_from(NAMES), st.integers(0, 200), st.integers(0, 63))
def test_every_tail_and_alignment_gives_the_result_of_single_elements(source, target, n, skew):
    x = np.frombuffer(bytes(skew) + random_array(source, n, n).tobytes(), source, offset=skew)
    singles = b"".join(ps.from_literal(x[i : i + 1], target).tobytes() for i in range(n))
    assert ps.from_literal(x, target).tobytes() == singles


@given(st.data(), st.sampled_from(NAMES), shapes)
def test_minor_to_major(data, name, shape):
    order = data.draw(st.permutations(range(len(shape))))
    x = random_array(name, shape)
    physical = x.transpose(order[::-1]).tobytes()
    literal = ps.Literal(physical, name, shape, order)
    assert (literal.dtype, literal.shape, literal.minor_to_major) == (
        name,
        tuple(shape),
        tuple(order),
    )
    assert_same(ps.from_literal(literal), x)
    assert np.asarray(ps.Literal.from_array(x, order)).transpose(order[::-1]).flags.c_contiguous
    assert_same(ps.Literal.from_array(x, order), x)


@pytest.mark.parametrize("threads", [1, 2, 5])
@pytest.mark.parametrize(
    ("source", "target"),
    [
        ("float32", "bfloat16"),
        ("uint8", "uint8"),
        ("uint8", "float64"),
        ("int64", "int64"),
        ("complex128", "complex128"),
    ],
)
def test_large_layouts_on_threads(source, target, threads):
    base = (np.arange(1031 * 1200) % 251).astype(source).reshape(1031, 1200)
    views = [
        base,
        base.T,
        base[5:256, 1:264].T,
        base[508::-1, :131].T,
        base[:33, :1025].T,
        base[:1025, :65].T,
        base[::-1, ::3],
        base.reshape(-1, 3).T,
        base.reshape(3, -1).T,
        base.reshape(-1, 4)[:, :3],
    ]
    views += [
        base.reshape(1031, 4, 5, 6, 10).transpose(3, 0, 4, 2, 1),
        np.broadcast_to(base[:, :1], base.shape),
        np.broadcast_to(base[0], base.shape),
    ]
    before = ps.get_num_threads()
    ps.set_num_threads(threads)
    try:
        for x in views:
            assert_same(ps.from_literal(x, target), x.astype(target))
    finally:
        ps.set_num_threads(before)


@pytest.mark.parametrize("name", [name for name in NAMES if np.dtype(name).itemsize > 1])
def test_either_byte_order(name):
    x = random_array(name, 100)
    size = ps.dtype(name).itemsize // (1 + (ps.dtype(name).kind == "c"))
    swapped = x.view(f"u{size}").byteswap().view(x.dtype.newbyteorder(">"))
    assert_same(ps.from_literal(swapped), x)
    assert_same(ps.as_tensor(swapped), x)
    assert repr(ps.item(swapped[:1])) == repr(ps.item(x[:1]))
    assert ps.from_literal(x, out=np.zeros_like(swapped)).tobytes() == swapped.tobytes()


@pytest.mark.parametrize("view", [np.transpose, np.flip, lambda x: x, lambda x: x.view(np.int32)])
def test_out_may_overlap_its_source(view):
    x = np.arange(90_000, dtype=np.float32).reshape(300, 300)
    expected = x.astype(view(x).dtype)
    assert_same(ps.from_literal(x, out=view(x)), expected)


def test_out_may_interleave_its_axes_but_not_overlap_itself():
    memory, as_strided = np.zeros(9, np.int8), np.lib.stride_tricks.as_strided
    ps.from_literal([[1, 2, 3], [4, 5, 6]], out=as_strided(memory, (2, 3), (3, 2)))
    assert memory.tolist() == [1, 0, 2, 4, 3, 5, 0, 6, 0]
    for strides in [(0, 1), (1, 1), (4, 2)]:
        with pytest.raises(ValueError, match="overlaps itself"):
            ps.from_literal(np.ones((2, 3)), out=as_strided(memory, (2, 3), strides))


@pytest.mark.parametrize(
    ("out", "message"),
    [
        (np.zeros(4), r"shape \(4,\), but the source has shape \(3,\)"),
        (np.zeros((1, 3)), "shape"),
        (np.frombuffer(bytes(24)), "read-only"),
        (bytes(3), "read-only"),
        ([0, 0, 0], "list"),
        (1.0, "float"),
        (np.float32(1), "float32"),
        (ps.scalar_to_tensor(1, "meta"), "dense tensor on the CPU"),
    ],
)
def test_bad_out(out, message):
    with pytest.raises(ValueError, match=message):
        ps.from_literal(np.ones(3), out=out)


def test_dtype_must_be_that_of_out():
    with pytest.raises(ValueError, match="float16, but out has dtype float64"):
        ps.from_literal(np.ones(3), "float16", out=np.zeros(3))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((bytes(23), "float32", (2, 3)), "needs 24 bytes, but the buffer has 23"),
        ((bytes(24), "float32", (2, 3), (0, 0)), "permutation"),
        ((bytes(24), "float32", (2, 3), (0,)), "permutation"),
        ((bytes(24), "float32", (2, 3), (-1, 0)), "permutation"),
        ((b"", "float32", (2**40, 2**40)), "overflows"),
        ((b"", "float32", (2**70,)), "overflows"),
        ((b"", "float32", (-1,)), "negative"),
        ((bytes(4), "float32", (1,) * 65), "limit of 64"),
        ((np.zeros(6)[::2], "float64", (3,)), "contiguous"),
    ],
)
def test_bad_literals(arguments, message):
    with pytest.raises(ValueError, match=message):
        ps.Literal(*arguments)


def test_an_output_whose_size_overflows():
    with pytest.raises(ValueError, match="overflows"):
        ps.from_literal(np.broadcast_to(np.int8(0), (2**31, 2**31)), "float64")


def test_rank_64():
    x = np.arange(8.0).reshape((2, 2, 2) + (1,) * 61).T
    assert_same(ps.from_literal(x, "int8"), x.astype(np.int8))


@pytest.mark.parametrize(
    ("name", "codes", "packed"),
    [
        ("uint4", [1, 2, 3], "2103"),
        ("int2", [1, 2, 3, 0, 1], "3901"),
        ("uint1", [1, 0, 1], "05"),
        ("float6_e2m3fn", [1, 2, 3, 63], "8130fc"),
    ],
)
def test_packing(name, codes, packed):
    x = np.array(codes, np.uint8).view(name)
    assert ps.as_tensor(x).tobytes(packed=True).hex() == packed
    assert_same(ps.Literal(bytes.fromhex(packed), name, x.shape, packed=True), x)


@pytest.mark.parametrize("source", ["float64", "bfloat16", "int16", "int64", "float32"])
def test_a_target_larger_than_the_caches(source):
    """Such a target is written with streaming stores, once its pages are in memory."""
    x = np.resize(np.random.default_rng(0).normal(size=4099).astype(source), 7_100_003)
    memory = np.ones(x.size + 2, np.float32)
    ps.from_literal(x, out=memory[1:-1])
    assert_same(memory[1:-1], x.astype(np.float32))
    assert memory[0] == memory[-1] == 1


def assert_copies_between_guards(x, target):
    memory = np.ones(x.size + 2, target)
    out = ps.from_literal(x, out=memory[1:-1].reshape(x.shape))
    assert_same(out, x.astype(target, order="C"))
    assert memory[0] == memory[-1] == 1


@pytest.mark.parametrize("source", ["float64", "float32", "int16"])
@pytest.mark.parametrize("shape", [(2051, 2049), (22, 21, 23, 20, 21), (4,) * 11])
def test_a_transpose_larger_than_the_caches(source, shape):
    values = np.random.default_rng(0).normal(0, 999, 4099).astype(source)
    assert_copies_between_guards(np.resize(values, shape)[::-1].T, "float32")


@pytest.mark.parametrize(("source", "target"), [("uint8", "uint8"), ("float32", "bfloat16")])
@pytest.mark.parametrize("shape", [(3301, 3299), (2816, 4096), (1023, 10753), (3, 1024, 3584)])
def test_a_narrow_transpose_larger_than_the_caches(source, target, shape):
    """Rows of whole cache lines are padded on their way, and these tiles are the largest."""
    values = np.random.default_rng(0).integers(0, 256, 4099).astype(source)
    assert_copies_between_guards(np.resize(values, shape).swapaxes(-1, -2), target)


@pytest.mark.parametrize("order", "CF")
def test_stochastic_rounding_into_a_target_larger_than_the_caches(order):
    x = np.resize(np.random.default_rng(0).normal(size=4099), (1901, 1899)).copy(order)
    cast = partial(ps.astype, x, "float32", rounding="stochastic", seed=1)
    gapped = np.ones((1901, 1900), np.float32)[:, 1:]  # which is never streamed
    assert_same(cast(out=np.ones(x.shape, np.float32)), cast(out=gapped))


@pytest.mark.parametrize("view", [lambda x: x, np.transpose, lambda x: x[::-1, 1::2]])
@pytest.mark.parametrize("fresh", [True, False])
def test_raise_names_the_first_misfit_in_any_layout(view, fresh):
    x = view(np.full((400, 600), -128.0, np.float32))
    options = {"overflow": "raise", "out": None if fresh else np.zeros(x.shape, np.int8)}
    assert_same(ps.from_literal(x, "int8", **options), x.astype(np.int8))
    x[...] = 1
    x[300, 2], x[7, 250] = 128, 129
    with pytest.raises(OverflowError, match=r"129.0 at index \(7, 250\)"):
        ps.from_literal(x, "int8", **options)
    assert fresh or (options["out"] == -128).all()


@pytest.mark.parametrize("name", ["uint8", "int16", "int32", "int64", "complex128"])
@pytest.mark.parametrize("shape", [(2,) * 12, (4,) * 6, (3, 5, 3, 4, 7, 3), (70, 8, 8), (999, 4)])
def test_many_short_axes(name, shape):
    x = np.arange(np.prod(shape)).astype(name).reshape(shape)
    for seed in range(4):
        view = x.transpose(np.random.default_rng(seed).permutation(x.ndim))[
            ..., :: 1 - seed % 2 * 2
        ]
        assert_same(ps.from_literal(view), view.copy())
        assert_same(ps.from_literal(view, "complex128"), view.astype(complex))
