"""Indexing, iteration, T, item with an index, and frombuffer, against NumPy."""

import gc
import mmap
import weakref

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from support import NAMES, assert_same, need, random_array, value_bits

import pyscalar as ps


@st.composite
def shapes_and_keys(draw):
    shape = draw(arrays.array_shapes(min_dims=0, max_dims=4, min_side=0, max_side=5))
    return shape, draw(arrays.basic_indices(shape, allow_newaxis=True))


@given(shapes_and_keys())
@settings(max_examples=300, deadline=None, derandomize=True)
def test_basic_indexing_gives_numpys_views(case):
    shape, key = case
    x = random_array("bfloat16", shape[::-1]).T
    part = ps.as_tensor(x)[key]
    assert type(part) is ps.Tensor
    assert_same(part, x[key])
    assert not part.size or np.shares_memory(part.numpy(), x)
    assert_same(part.T, x[key].T)


def indirect_tensors():
    x = np.arange(-60, 60, dtype=np.float32).reshape(4, 5, 6) * np.float32([0, 1] * 3)
    positions = np.array(np.nonzero(x))
    yield ps.sparse_coo_tensor(np.tile(positions, 2), np.tile(x[x != 0] / 2, 2), x.shape), x
    scales = np.array([0.5, 1, 2, 4, 8], np.float32)
    yield ps.quantized_tensor(x.astype(np.int8), scales, axis=1), x * scales[:, None]


@given(arrays.basic_indices((4, 5, 6), allow_newaxis=True))
@settings(max_examples=100, deadline=None, derandomize=True)
def test_sparse_and_quantized_tensors_give_dense_parts(key):
    for t, values in indirect_tensors():
        assert type(t[key]) is ps.Tensor and t[key].dtype == "float32"
        np.testing.assert_array_equal(t[key].numpy(), values[key], strict=True)


def test_sparse_and_quantized_tensors_iterate_and_transpose():
    for t, values in indirect_tensors():
        assert [row.tolist() for row in t] == values.tolist()
        assert t.T.tolist() == values.T.tolist()
        assert ps.item(t, 1, -2, 3) == t.item(51) == values[1, -2, 3]


def test_extreme_slices():
    x = np.arange(5)
    for key in (slice(None, None, 2**70), slice(2**70, -(2**70), -(2**63)), slice(9, 9)):
        assert_same(ps.as_tensor(x)[key], x[key])


def test_any_integer_is_an_index():
    t = ps.as_tensor([10, 11, 12])
    for index in (np.uint8(1), np.array(1), ps.scalar_tensor(1, "int4")):
        assert t[index].shape == () and t[index].item() == ps.item(t, index) == 11


@pytest.mark.parametrize(
    ("key", "message"),
    [
        (2, "index 2 is out of bounds for axis 0 with size 2"),
        ((0, -4), "index -4 is out of bounds for axis 1 with size 3"),
        (2**70, "cannot fit"),
        ((0, 0, 0), "too many indices"),
        ((..., 0, ...), "single ellipsis"),
        ((None,) * 63, "limit of 64"),
        *((key, "only integers") for key in (True, 1.0, "a", [0], np.array([0]), np.array(True))),
    ],
)
def test_bad_keys(key, message):
    with pytest.raises(IndexError, match=message):
        ps.as_tensor(np.zeros((2, 3)))[key]


def test_a_view_keeps_its_memory_and_flags_but_no_chain():
    first = ps.from_literal(np.arange(100), "int16")[1:]
    watched, last = weakref.ref(first), first[1:][1:]
    del first
    gc.collect()
    assert watched() is None and last.tolist() == list(range(3, 100))
    assert ps.scalar_to_tensor(7)[None][0].item() == 7
    with pytest.raises(ValueError, match="read-only"):
        ps.scalar_fill(ps.as_tensor(b"abc")[1:].T, 0)
    x = np.zeros((2, 2))
    ps.scalar_fill(ps.as_tensor(x)[:, 1], 5)
    assert x.tolist() == [[0, 5], [0, 5]]


def test_iteration():
    t = ps.from_literal([[1, 2], [3, 4], [5, 6]], "float8_e4m3fn")
    assert [[float(x) for x in row] for row in t] == [[1, 2], [3, 4], [5, 6]]
    assert [row.tolist() for row in reversed(t)] == [[5, 6], [3, 4], [1, 2]]
    assert list(t[:0]) == list(reversed(t[:0])) == []
    assert 4 in t and 7 not in t
    with pytest.raises(TypeError, match="0-d"):
        iter(t[0, 0])


@pytest.mark.parametrize("name", NAMES)
def test_item_at_an_index(name):
    x = random_array(name, (4, 3, 2)).transpose(1, 2, 0)[::-1]
    for index in [(0, 1, 2), (-1, -2, -4), ((2, 0, 3),), (13,), (-1,), ((7,),)]:
        position = (
            np.ravel(index)
            if np.size(index) == 3
            else np.unravel_index(np.ravel(index)[0] % 24, x.shape)
        )
        expected = repr(ps.item(x[tuple(position)]))
        assert repr(ps.item(x, *index)) == repr(ps.as_tensor(x).item(*index)) == expected


def test_item_indexes_as_numpy_does():
    x = np.arange(6, dtype=">i4").reshape(2, 3)
    for index in [(4,), (1, 2), ((1, 0),), (-6,)]:
        assert ps.item(x, *index) == ps.item(x.tolist(), *index) == x.item(*index)
    assert ps.item(2.5, 0) == ps.item(2.5, ()) == ps.item(x=2.5) == 2.5
    for index, error in [
        ((6,), IndexError),
        ((0, 3), IndexError),
        ((0, 0, 0), ValueError),
        ((0.0,), TypeError),
        ((slice(1), 0), TypeError),
    ]:
        for read in (x.item, ps.as_tensor(x).item):
            with pytest.raises(error):
                read(*index)
    with pytest.raises(TypeError, match="keyword"):
        ps.item(x, 0, index=0)


@pytest.mark.parametrize("name", NAMES)
def test_frombuffer_reads_what_tobytes_writes(name):
    x = random_array(name, (3, 8))
    memory = bytearray(b"?" + x.tobytes())
    t = ps.frombuffer(memory, name, (3, 8), offset=1)
    assert_same(t, x)
    assert np.shares_memory(t.numpy(), np.frombuffer(memory, np.uint8))
    assert_same(ps.frombuffer(x, name), x.ravel())
    packed = t.tobytes(packed=True)
    assert len(packed) == (24 if name == "bool" else 3 * value_bits(name))
    assert_same(ps.frombuffer(packed, name, (-1, 8), packed=True), x)


def test_frombuffer_sizes():
    assert ps.frombuffer(b"\x21\x03", "uint4", 3, packed=True).tolist() == [1, 2, 3]
    assert ps.frombuffer(b"\1\0\2\0\3", "int16", (2,)).tolist() == [1, 2]
    assert ps.frombuffer(b"", "float32").shape == (0,)
    assert ps.frombuffer(b"\0\0\x80\x3f", "float32", ()).item() == 1
    for arguments, options, message in [
        (("int16",), {}, "whole number"),
        (("int8", (-1, 2)), {}, "whole number"),
        (("int16", 3), {}, "needs 6 bytes, but the buffer has 5"),
        (("int4", 11), {"packed": True}, "needs 6 bytes"),
        (("int8",), {"offset": 6}, "offset"),
        (("int8",), {"offset": -1}, "offset"),
        (("int8", (-1, -1)), {}, "negative"),
        (("int8", (2**62, 4)), {}, "overflows"),
    ]:
        with pytest.raises(ValueError, match=message):
            ps.frombuffer(b"12345", *arguments, **options)
    with pytest.raises(ValueError, match="contiguous"):
        ps.frombuffer(np.zeros(4)[::2], "int8")
    with pytest.raises(TypeError, match="bytes-like"):
        ps.frombuffer([1], "int8")


def test_frombuffer_holds_its_buffer():
    assert not ps.frombuffer(b"ab", "int8").numpy().flags.writeable
    memory = mmap.mmap(-1, 16)
    part = ps.frombuffer(memory, "int8")[2:]
    with pytest.raises(BufferError):
        memory.close()
    del part
    memory.close()


def test_numpy_still_reads_a_tensor_as_an_array():
    t = ps.from_literal([[1, 2], [3, 4]], "bfloat16")
    assert np.array([t, t]).dtype == np.array(list(t)).dtype == t.dtype.dtype
    assert np.arange(5)[ps.as_tensor([1, 3])].tolist() == [1, 3]
    assert np.zeros(ps.scalar_to_tensor(2)).shape == (2,)
    for indirect, _ in indirect_tensors():
        with pytest.raises(TypeError, match="from_literal"):
            np.asarray(indirect)


def test_torch_still_reads_a_tensor_as_an_array():
    torch = need("torch")
    t = ps.from_literal([[1, 2], [3, 4]], "bfloat16")
    assert torch.from_dlpack(t.T).tolist() == [[1, 3], [2, 4]]
    assert t[torch.tensor(1)].tolist() == [3, 4]
    for key in (torch.tensor([1]), torch.tensor(True)):
        with pytest.raises(IndexError, match="only integers"):
            t[key]
    x = torch.arange(6.0).reshape(2, 3).T
    assert ps.item(x, 1) == ps.item(x, 0, 1) == 3


@pytest.mark.parametrize("name", ["float32", "int16", "bfloat16"])
def test_pandas_and_matplotlib(name):
    pandas, figures = need("pandas"), need("matplotlib.figure")
    t = ps.from_literal([[1, 2, 3], [4, 5, 6]], name)
    assert_same(pandas.DataFrame(t).to_numpy(), t)
    assert_same(pandas.Series(t[0]).to_numpy(), t[0])
    assert_same(pandas.DataFrame({"a": t[0], "b": t[1]}).to_numpy(), t.T)
    assert_same(figures.Figure().subplots().imshow(t).get_array().data, t)
