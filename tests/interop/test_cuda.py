"""torch, JAX and CuPy on a GPU. Everything here skips without one."""

import copy

import numpy as np
import pytest
from support import NAMES, assert_same, need, random_array

import pyscalar as ps

torch = need("torch")
if not torch.cuda.is_available():
    pytest.skip("no CUDA device", allow_module_level=True)

X = np.random.default_rng(0).standard_normal((6, 64)).astype(np.float32)
CALLS = {
    "astype": lambda x: ps.astype(x, "bfloat16", rounding="stochastic", seed=1),
    "round_to": lambda x: ps.round_to(x, ps.tf32, rounding="toward_zero"),
    "fake_quantize": lambda x: ps.fake_quantize(x, "nvfp4"),
}


def on_gpu(library, x):
    if library == "torch":
        return torch.from_numpy(x).cuda()
    if library == "cupy":
        return pytest.importorskip("cupy").asarray(x)
    jax = need("jax")
    if jax.default_backend() != "gpu":
        pytest.skip("JAX has no GPU")
    return jax.device_put(x, jax.devices()[0])


def test_scalars():
    t = ps.wrapped_scalar_tensor(0.1, "cuda:0")
    for each in (t, copy.deepcopy(t)):
        assert (each.device, each.dtype, each.item()) == ("cuda:0", "float64", 0.1)
        assert each.is_wrapped_number and each.torch().is_cuda and torch.from_dlpack(each).is_cuda
    with pytest.raises(RuntimeError, match="cuda:99"):
        ps.scalar_to_tensor(1, "cuda:99")


@pytest.mark.parametrize("name", [n for n in NAMES if hasattr(torch, n) or n == "float4_e2m1fn"])
def test_every_dtype_of_torch_goes_there_and_back(name):
    values = random_array(name, (4, 6))
    x = ps.astype(on_gpu("torch", X), name)
    assert x.is_cuda
    assert_same(ps.from_literal(x), ps.astype(X, name))
    host = ps.as_tensor(values).torch()
    x = host.view(torch.uint8).cuda().view(host.dtype)
    assert_same(ps.from_literal(x.T), values.T)
    assert_same(ps.from_literal(ps.as_tensor(x)[::-1, 1:3]), values[::-1, 1:3])


@pytest.mark.parametrize("library", ["torch", "jax", "cupy"])
def test_reading_and_refusing_to_write(library):
    x = on_gpu(library, X)
    assert_same(ps.from_literal(x.T, "float16"), X.T.astype(np.float16))
    assert ps.item(x, 2, 3) == ps.item(x[2, 3]) == X[2, 3]
    with pytest.raises(ValueError, match="in place"):
        ps.from_literal(X, out=x)


@pytest.mark.parametrize("library", ["torch", "jax"])
def test_indexing_stays_on_the_device(library):
    t = ps.as_tensor(on_gpu(library, X))
    for part, expected in [
        (t[1], X[1]),
        (t[::-2, 3:9], X[::-2, 3:9]),
        (t.T, X.T),
        (t[2:2], X[2:2]),
    ]:
        assert part.device == t.device != "cpu"
        assert_same(ps.from_literal(part), expected)


def test_other_kinds_of_torch_tensor():
    x = on_gpu("torch", X)
    for view, expected in [(x.to_sparse(), X), (x.to_sparse_csr(), X), ((x * 1j).conj().imag, -X)]:
        assert_same(ps.from_literal(view), expected)
    assert_same(ps.as_tensor(x.cpu().pin_memory()), X)
    kept, tail = ps.as_tensor(x), x[3:]
    x.untyped_storage().resize_(0)
    for use in (lambda: ps.from_literal(tail), kept.tolist, lambda: kept[::-1]):
        with pytest.raises(ValueError, match="storage"):
            use()


@pytest.mark.parametrize("name", CALLS)
@pytest.mark.parametrize("mode", ["default", "reduce-overhead"])
def test_torch_compile(name, mode):
    torch.compiler.reset()
    call = CALLS[name]
    compiled = torch.compile(lambda x: call(x * 2).float() * 2, fullgraph=True, mode=mode)
    for scale in (1, 3, 5, 7):  # a CUDA graph is replayed from the third run
        x = on_gpu("torch", X * scale).requires_grad_()
        result = compiled(x)
        assert result.is_cuda and call(x).is_cuda
        assert_same(ps.from_literal(result), call(X * scale * 2).astype(np.float32) * 2)
        if name != "astype":
            result.sum().backward()
            assert x.grad.eq(4).all()


def test_a_cuda_generator():
    def draws():
        generator = torch.Generator("cuda").manual_seed(1)
        return [ps.astype(X, "bfloat16", rounding="stochastic", seed=generator) for _ in range(2)]

    first, second = draws()
    assert_same(draws(), [first, second])
    assert (first != second).any()


@pytest.mark.parametrize("name", CALLS)
def test_jax_jit(name):
    jax, call, x = need("jax"), CALLS[name], on_gpu("jax", X)
    for result in (call(x), jax.jit(call)(x)):
        assert result.devices() == x.devices()
        assert_same(result, call(X))
    if name != "astype":
        assert (jax.jit(jax.grad(lambda x: call(x).sum()))(x) == 1).all()
