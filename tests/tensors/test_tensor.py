"""What a Tensor offers to Python and NumPy."""

import io
import operator

import numpy as np
import pytest
from support import NAMES, assert_same, random_array

import pyscalar as ps


@pytest.mark.parametrize("name", NAMES)
def test_numpy_gets_the_same_memory_and_dtype(name):
    x = random_array(name, (3, 4))
    t = ps.as_tensor(x[::-1, ::2])
    for view in (np.asarray(t), t.numpy(), np.asarray(t, copy=False)):
        assert_same(view, x[::-1, ::2])
        assert np.shares_memory(view, x) and view.flags.writeable
    assert not np.shares_memory(np.array(t), x)
    assert t.tobytes() == bytes(t) == x[::-1, ::2].tobytes()
    assert io.BytesIO().write(ps.as_tensor(x)) == x.nbytes
    with pytest.raises(BufferError, match="contiguous"):
        io.BytesIO().write(t)
    if x.dtype.isbuiltin == 1:
        assert np.asarray(memoryview(t)).dtype == x.dtype
    else:
        with pytest.raises(BufferError, match="format"):
            memoryview(t)


def test_read_only_memory_stays_so():
    t = ps.as_tensor(b"abc")
    assert not t.numpy().flags.writeable and memoryview(t).readonly
    with pytest.raises(ValueError, match="WRITEABLE"):
        t.numpy().flags.writeable = True
    with pytest.raises(TypeError):
        io.BytesIO(b"xyz").readinto(t)


def test_python_values():
    t = ps.from_literal([[2.5]], "bfloat16")
    assert (t.item(), float(t), int(t), complex(t), bool(t), len(t)) == (2.5, 2.5, 2, 2.5, True, 1)
    assert "abc"[ps.scalar_to_tensor(1)] == "b"
    assert f"{ps.scalar_to_tensor(2.5):.2f} {ps.scalar_to_tensor(2)}" == "2.50 2"
    for refused in (
        operator.index,
        hash,
        lambda t: f"{t:.2f}",
        lambda t: -t,
        lambda t: t * t,
        lambda t: t + 1,
    ):
        with pytest.raises(TypeError):
            refused(t)
    with pytest.raises(TypeError, match="0-d"):
        len(ps.scalar_to_tensor(1))
    with pytest.raises(ValueError, match="2 elements"):
        bool(ps.as_tensor([1, 2]))
    with pytest.raises(TypeError, match="as_tensor"):
        ps.Tensor([1])


def test_comparisons_are_elementwise():
    t = ps.from_literal([1, 2, np.nan], "bfloat16")
    assert (t == t).tolist() == [True, True, False]
    assert (t != 2).tolist() == [True, False, True]
    assert (np.array([1, 0, 0]) == t).tolist() == [True, False, False]


def test_repr():
    assert (
        repr(ps.from_literal([0.1, 2], "bfloat16"))
        == "Tensor([0.100097656, 2.0], dtype=bfloat16, shape=(2,))"
    )
    assert (
        repr(ps.wrapped_scalar_tensor(1, "meta"))
        == "Tensor(..., dtype=int64, shape=(), device='meta', is_wrapped_number=True)"
    )
    for name in NAMES:
        for shape in [(10**6, 10**6), (2,) * 40, (0, 3)]:
            text = repr(ps.as_tensor(np.broadcast_to(np.ones((), name), shape)))
            assert name in text and len(text) < 1000


def test_reshape():
    x = random_array("float8_e5m2", (4, 6))
    t = ps.as_tensor(x)
    for shape in [(24,), ((2, -1, 3),), (3, 8), (-1,), ([1, 24],)]:
        assert_same(t.reshape(*shape), x.reshape(*shape))
        assert np.shares_memory(t.reshape(*shape).numpy(), x)
        assert_same(t.T.reshape(*shape), x.T.reshape(*shape))
    assert not ps.as_tensor(b"ab").reshape(2, 1).numpy().flags.writeable
    assert ps.scalar_to_tensor(1, "meta").reshape(1, 1).device == "meta"
    assert ps.quantize([[1, 2]], "int8", 0.5).reshape(2, 1).tolist() == [[1], [2]]
    assert ps.sparse_coo_tensor([[1]], [5], (2,)).reshape(2, 1).tolist() == [[0], [5]]
    with pytest.raises(ValueError, match="size 24"):
        t.reshape(5, -1)


def test_astype():
    t = ps.as_tensor([2 + 2**-7 + 2**-35, 1e39])
    assert t.astype("bfloat16").tolist() == [2.015625, np.inf]
    assert t.astype("int8", rounding="toward_positive", overflow="saturate").tolist() == [3, 127]
    assert ps.quantize([1, 2], "int8", 0.5).astype("float16").tolist() == [1, 2]
