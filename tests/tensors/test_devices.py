import copy
import pickle

import numpy as np
import pytest
from support import assert_same, need

import pyscalar as ps
from pyscalar._interop.registry import library_named
from pyscalar._tensors.devices import DeviceTensor


def test_meta():
    t = ps.wrapped_scalar_tensor(1.5, "meta")
    assert (t.device, t.dtype, t.shape, t.is_wrapped_number) == ("meta", "float64", (), True)
    for use in (ps.item, ps.from_literal, np.asarray, float, ps.Tensor.tobytes):
        with pytest.raises(RuntimeError, match="meta"):
            use(t)


def test_torch_devices():
    torch = need("torch")
    assert ps.scalar_to_tensor(1, torch.device("cpu")).item() == 1
    assert ps.scalar_tensor(1, "bfloat16", torch.device("meta")).torch().dtype == torch.bfloat16
    result = ps.astype(torch.ones(2, 3, device="meta"), "float16")
    assert (result.device.type, result.dtype, result.shape) == ("meta", torch.float16, (2, 3))


@pytest.mark.parametrize("name", ["cuda:99", "nowhere", "cpu:7"])
def test_a_missing_device_is_named(name):
    with pytest.raises(RuntimeError, match=f"device '{name}' is not available"):
        ps.scalar_to_tensor(1, name)


def test_what_is_not_a_device():
    with pytest.raises(TypeError, match="device"):
        ps.scalar_to_tensor(1, 1.5)


@pytest.mark.parametrize("value", [2**40 + 1, 2**63, 0.1, 0.1j, True])
def test_a_jax_device_keeps_the_dtype(value):
    device = need("jax").devices("cpu")[1]
    t = ps.wrapped_scalar_tensor(value, device)
    for each in (t, copy.deepcopy(t)):
        assert (each.device, each.is_wrapped_number, each.item()) == ("cpu:1", True, value)
        assert each.jax().devices() == {device}
        assert_same(each.jax(), np.array(value))
    assert_same(pickle.loads(pickle.dumps(t)), np.array(value))
    with pytest.raises(ValueError, match="in place"):
        ps.scalar_fill(t, 0)


def test_a_sharded_array():
    jax = need("jax")
    mesh = jax.sharding.Mesh(jax.devices("cpu"), ("rows",))
    x = np.arange(12, dtype=np.float32).reshape(4, 3)
    sharded = jax.device_put(x, jax.NamedSharding(mesh, jax.sharding.PartitionSpec("rows")))
    assert ps.as_tensor(sharded).device == "cpu:0,cpu:1"
    assert_same(ps.from_literal(sharded, "bfloat16"), x.astype("bfloat16"))
    for result in (
        ps.astype(sharded, "float64"),
        ps.astype(ps.as_tensor(sharded), "float64").jax(),
    ):
        assert result.sharding == sharded.sharding
        assert_same(result, x.astype(np.float64))
    with pytest.raises(ValueError, match="12 elements"):
        ps.item(sharded)


KEYS = [1, (1, 2), (..., None), np.s_[::-1, 1:], np.s_[3:0:-2, ::2], np.s_[2:2]]


def check_indexing(t, values):
    for key in KEYS:
        assert_same(ps.from_literal(t[key]), values[key])
        assert t[key].device == t.device
    assert_same(ps.from_literal(t.T), values.T)
    assert ps.item(t, 2, 1) == values[2, 1]


@pytest.mark.parametrize("name", ["bfloat16", "int64"])
def test_indexing_stays_on_the_device(name):
    jax, values = need("jax"), np.arange(12).reshape(4, 3).astype(name)
    x = jax.device_put(values.astype(np.float32), jax.devices("cpu")[1])
    check_indexing(ps.as_tensor(ps.astype(x, name)), values)


@pytest.mark.parametrize("name", ["bfloat16", "float8_e4m3fn", "complex64"])
def test_indexing_through_torch(name):
    """A CPU tensor takes the way of one on a GPU, which test_cuda.py covers where there is one."""
    need("torch")
    values = np.arange(12).reshape(4, 3).astype(name)
    check_indexing(DeviceTensor.of(library_named("torch"), ps.as_tensor(values).torch()), values)


def test_indexing_a_meta_tensor():
    t = ps.as_tensor(need("torch").ones(4, 3, device="meta"))
    assert [(part.device, part.shape) for part in (t[1:], t.T)] == [
        ("meta", (3, 3)),
        ("meta", (3, 4)),
    ]
