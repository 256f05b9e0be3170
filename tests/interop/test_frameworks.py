"""torch and JAX, both ways, against the real libraries."""

import gc
import re

import numpy as np
import pytest
from support import NAMES, assert_same, need, random_array

import pyscalar as ps

torch, jax = need("torch"), need("jax")
FLOAT4 = "float4_e2m1fn"

needs_float4 = pytest.mark.skipif(
    not hasattr(torch, "float4_e2m1fn_x2"), reason="this torch has no float4"
)


def has(library, name):
    if library == "torch":
        return hasattr(torch, f"{name}_x2" if name == FLOAT4 else name)
    return library == "numpy" or (
        hasattr(jax.numpy, name) and not re.search("float6_|complex32", name)
    )


def shares(library, name):
    """torch packs float4, and JAX packs everything narrower than a byte."""
    return {"numpy": True, "torch": name != FLOAT4, "jax": ps.dtype(name).bits >= 8}[library]


def make(library, x):
    """`x` in a library, without pyscalar's help."""
    if library == "jax":
        with (jax if hasattr(jax, "enable_x64") else jax.experimental).enable_x64(True):
            return jax.device_put(x, may_alias=False)
    if library == "numpy":
        return x
    raw = torch.from_numpy(x.view(np.uint8)).clone()
    if x.dtype == FLOAT4:
        return (raw[..., ::2] | raw[..., 1::2] << 4).view(torch.float4_e2m1fn_x2)
    return raw.view(getattr(torch, x.dtype.name))


def address(x):
    if isinstance(x, np.ndarray):
        return x.ctypes.data
    return x.data_ptr() if isinstance(x, torch.Tensor) else x.unsafe_buffer_pointer()


def raw_bytes(x):
    return np.asarray(x.view(torch.uint8) if isinstance(x, torch.Tensor) else x).tobytes()


@pytest.mark.parametrize("name", NAMES)
def test_the_whole_matrix(name):
    x = random_array(name, (4, 16))
    for source in filter(lambda library: has(library, name), ("numpy", "torch", "jax")):
        original = make(source, x)
        t = ps.as_tensor(original)
        assert (t.dtype, t.shape) == (name, x.shape)
        assert_same(ps.from_literal(original), x)
        assert raw_bytes(ps.astype(original, name)) == raw_bytes(original)
        assert type(ps.astype(original, name)) is type(original)
        if name != FLOAT4 or source != "torch":
            assert repr(ps.item(make(source, x[:1, 0].copy()))) == repr(ps.item(x[0, 0]))
        for target in ("numpy", "torch", "jax"):
            if not has(target, name):
                with pytest.raises(TypeError, match=name):
                    getattr(t, target)()
                continue
            result, expected = getattr(t, target)(), make(target, x)
            assert (result.dtype, result.shape) == (expected.dtype, expected.shape)
            assert raw_bytes(result) == raw_bytes(expected)
            shared = (
                shares(source, name)
                and shares(target, name)
                and (source, target) != ("jax", "torch")
            )
            assert (address(result) == address(original)) == (
                shared or source == target == "jax"
            ), (source, target)


def test_lazy_views_and_autograd():
    z = torch.tensor([1 + 2j])
    for view, expected in [
        (z.conj(), 1 - 2j),
        (z.conj().imag, -2.0),
        (torch.nn.Parameter(z.real), 1.0),
        (z.real.clone().requires_grad_() * 2, 2.0),
    ]:
        assert (
            [ps.item(view)]
            == ps.as_tensor(view).tolist()
            == ps.from_literal(view).tolist()
            == [expected]
        )
        with pytest.raises(ValueError, match=r"lazy|requires grad"):
            ps.scalar_fill(view, 0)
    assert ps.from_literal(
        torch.tensor([1.5 - 2j]).to(torch.complex32), "complex64"
    ).numpy().tolist() == [1.5 - 2j]


def test_torch_is_never_endangered():
    assert torch.from_dlpack(ps.as_tensor(np.arange(3.0)[::-1])).tolist() == [2, 1, 0]
    data = bytes([1, 2, 3])
    assert np.asarray(ps.as_tensor(data).jax()).tolist() == [1, 2, 3]
    ps.as_tensor(data).torch().fill_(9)
    torch.from_dlpack(ps.as_tensor(data)).fill_(9)
    assert list(data) == [1, 2, 3]
    assert ps.as_tensor(np.ones((1, 0, 2))[::-1]).torch().shape == (1, 0, 2)


@needs_float4
def test_float4_between_jax_and_torch():
    x = jax.numpy.array([1, 2, 3, 4], FLOAT4)
    packed = ps.as_tensor(x).torch()
    assert packed.view(torch.uint8).tolist() == [0x42, 0x65]
    assert np.asarray(ps.as_tensor(packed).jax(), float).tolist() == [1, 2, 3, 4]
    assert (
        ps.as_tensor(x.__dlpack__()).tolist()
        == ps.as_tensor(packed.__dlpack__()).tolist()
        == [1, 2, 3, 4]
    )
    with pytest.raises(ValueError, match="pairs"):
        ps.as_tensor(x[:3]).torch()


def test_rotated_axes():
    x = np.arange(24, dtype=np.float32).reshape(2, 3, 4)
    rotated = x.transpose(1, 2, 0)
    sources = [torch.from_numpy(x).permute(1, 2, 0), ps.as_tensor(rotated).jax()]
    if jax.__version_info__[:2] != (0, 7):  # which takes only row-major capsules
        sources.append(jax.numpy.from_dlpack(ps.as_tensor(rotated)))
    for source in sources:
        assert_same(ps.from_literal(source), rotated)


def test_a_write_bumps_the_version():
    x = torch.zeros(3, dtype=torch.bfloat16)
    for count, target in enumerate([x, ps.as_tensor(x)]):
        ps.scalar_fill(target, 1)
        assert ps.from_literal([1, 2, count], out=target) is target
        assert (x._version, x.tolist()) == (2 * count + 2, [1, 2, count])
    with pytest.raises(ValueError, match="JAX"):
        ps.scalar_fill(jax.numpy.ones(2), 0)


def test_a_view_survives_what_happens_to_its_source():
    x, y = torch.arange(1e5), jax.numpy.arange(1e5)
    views = [ps.as_tensor(x), ps.as_tensor(y)]
    with pytest.raises(RuntimeError, match="resiz"):
        x.resize_(10**6)
    x.data = torch.zeros(1)
    y.delete()
    gc.collect()
    litter = [torch.full((10**5,), 7.0) for _ in range(9)]
    for view in views:
        assert_same(view, np.arange(1e5, dtype=np.float32))
        assert view.torch()[-1] == view.jax()[-1].item() == 99999 != litter[0][0]


def test_tensors_with_no_data_behind_them():
    from torch._subclasses.fake_tensor import FakeTensorMode

    with FakeTensorMode():
        fake = torch.ones(1)
    freed, deleted = torch.ones(1), jax.numpy.ones(1)
    freed.untyped_storage().resize_(0)
    deleted.delete()
    for x in (fake, freed, deleted, torch._efficientzerotensor(1), torch.ones(1, device="meta")):
        for function in (ps.item, ps.from_literal):
            with pytest.raises((ValueError, RuntimeError), match="no data"):
                function(x)
    with pytest.raises(ValueError, match="no data"):
        torch.vmap(ps.item)(torch.ones(2))
    with pytest.raises(TypeError, match="tracer"):
        jax.jit(ps.item)(1.0)
    for x in (
        torch.empty(1, dtype=torch.uint3),
        torch.empty(1, dtype=torch.bits8),
        jax.random.key(0),
    ):
        with pytest.raises(TypeError, match="dtype"):
            ps.item(x)


def test_other_layouts_of_torch():
    assert ps.as_tensor(torch.eye(2).to_mkldnn()).tolist() == [[1, 0], [0, 1]]
    with pytest.raises(ValueError, match="ragged"):
        ps.as_tensor(
            torch.nested.nested_tensor([torch.ones(1), torch.ones(2)], layout=torch.jagged)
        )


def test_flush_to_zero_changes_nothing():
    tiny = np.full(100, 2.0**-140, np.float32)
    wide, parsed = tiny.astype(np.float64), ps.Literal.from_text("f64[] 1e-310")
    assert torch.set_flush_denormal(True)
    try:
        results = ps.item(tiny[:1]), ps.astype(tiny, "float64"), ps.astype(wide, "float32")
        text = parsed.to_text()
        assert tiny.astype(np.float64)[0] == 0  # the setting is still in force
    finally:
        torch.set_flush_denormal(False)
    assert (results[0], text) == (2.0**-140, "f64[] 1e-310")
    assert_same(results[1], wide)
    assert_same(results[2], tiny)
