"""What a call may read of a torch tensor, and the state in which it leaves it."""

import signal
import sys

import numpy as np
import pytest
from support import need

import pyscalar as ps

torch = need("torch")
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")  # torch's, of beta features

READS = {
    "item": lambda x: ps.item(x, 0),
    "from_literal": lambda x: ps.from_literal(x, "float16"),
    "astype": lambda x: ps.astype(x, "float32"),
    "round_to": lambda x: ps.round_to(x, ps.tf32),
    "quantize": lambda x: ps.quantize(x, "int8", 0.5),
    "recipe": lambda x: ps.quantize(x, "fp8"),
    "quantize_mx": lambda x: ps.quantize_mx(x, "float8_e4m3fn"),
    "fake_quantize": lambda x: ps.fake_quantize(x, "mxfp8"),
    "its scale": lambda x: ps.fake_quantize(np.ones((64, 2)), "int8", scale=x, axis=0),
    "compare": lambda x: ps.compare(x, x),
    "bits": lambda x: ps.bits(x),
    "assert_close": lambda x: ps.testing.assert_close(x, x),
    "list": lambda x: ps.from_literal([x, x]),
    "equals": lambda x: ps.scalar_to_tensor(1) == x,
    "literal": lambda x: ps.Literal.from_array(x),
    "nextafter": lambda x: ps.nextafter(x, x),
    "spacing": lambda x: ps.spacing(x),
}
WRITES = {
    "scalar_fill": lambda x: ps.scalar_fill(x, 1),
    "out": lambda x: ps.from_literal(np.ones(x.shape), out=x),
}
KEEPS = {
    "as_tensor": ps.as_tensor,
    "quantized_tensor": lambda x: ps.quantized_tensor(x.view(torch.int32), 1.0),
    "sparse_coo_tensor": lambda x: ps.sparse_coo_tensor([np.arange(len(x))], x, x.shape),
}


def cases(calls):
    return pytest.mark.parametrize("call", calls.values(), ids=calls)


@cases({**READS, **WRITES, "first item": lambda x: ps.item(x[:1])})
@pytest.mark.parametrize("kind", [torch.Tensor, type("Subclass", (torch.Tensor,), {})])
def test_a_call_that_keeps_no_view_leaves_a_tensor_resizable(call, kind):
    x = torch.ones(64).as_subclass(kind)
    result = call(x)
    before = None if result is x else repr(result)
    x.fill_(7).resize_(10**5)
    assert result is x or repr(result) == before


@cases(KEEPS)
def test_a_view_that_is_kept_stops_resizing(call):
    x = torch.ones(64)
    call(x)
    with pytest.raises(RuntimeError, match="resiz"):
        x.untyped_storage().resize_(0)


def test_the_parts_of_sparse_and_quantized_tensors_follow_the_same_rule():
    sparse = torch.eye(3).to_sparse()
    quantized = torch.quantize_per_tensor(torch.ones(3), 0.5, 0, torch.qint8)
    for x, storage in [
        (sparse, sparse._values().untyped_storage()),
        (quantized, quantized.untyped_storage()),
    ]:
        assert ps.from_literal(x).tolist() == x.to_dense().dequantize().tolist()
        assert storage.resizable()
        ps.as_tensor(x)
        assert not storage.resizable()


@cases({**READS, **WRITES, "as_tensor": ps.as_tensor, "one element": ps.item})
@pytest.mark.parametrize("n_bytes", [0, 4, 4 * 128 - 1])
def test_nothing_is_read_beyond_the_storage(call, n_bytes):
    ps.item(torch.ones(1))  # so that the fast path is on
    x = torch.ones(128)[-1 if call is ps.item else 64 :]
    x.untyped_storage().resize_(n_bytes)
    with pytest.raises(ValueError, match="storage"):
        call(x)


@pytest.mark.skipif(not hasattr(torch.Tensor, "__dlpack_c_exchange_api__"), reason="before 2.10")
def test_a_plain_tensor_is_read_without_python_and_others_print_nothing(monkeypatch, capfd):
    assert ps.item(torch.ones(1).to_sparse()) == ps.item(torch.ones(1).to_mkldnn()) == 1
    assert ps.item(torch.tensor([2j]).conj().imag) == -2
    with pytest.raises(ValueError, match=r"torch\.func"):
        torch.vmap(ps.item)(torch.ones(2))
    assert capfd.readouterr().err == ""
    monkeypatch.delattr("pyscalar._interop.libraries.torch._view")
    for dtype in (torch.bool, torch.uint16, torch.bfloat16, torch.float8_e5m2, torch.complex64):
        x = torch.tensor([0.0, 1.0, 0.0]).to(dtype)
        assert ps.item(x[1]) == ps.item(x, 1) == 1


def test_other_kinds_of_tensor_are_checked_too():
    z = torch.ones(8, dtype=torch.complex64)
    coo, csr = torch.eye(8).to_sparse(), torch.eye(8).to_sparse_csr()
    quantized = torch.quantize_per_tensor(torch.ones(8), 0.5, 0, torch.quint8)
    nibbles = torch.quantize_per_tensor(torch.ones(8), 0.5, 0, torch.quint4x2)
    for x, part in [
        (z.conj(), z),
        (z.conj().imag, z),
        (coo, coo._indices()),
        (csr, csr.crow_indices()),
        (quantized, quantized),
        (nibbles, nibbles),
    ]:
        part.untyped_storage().resize_(2)
        with pytest.raises(ValueError, match="storage"):
            ps.from_literal(x)


@cases(WRITES)
def test_a_parameter_is_written_under_no_grad(call):
    weight = torch.nn.Parameter(torch.zeros(3, dtype=torch.bfloat16))
    loss = (weight * weight).sum()
    with pytest.raises(ValueError, match="no_grad"):
        call(weight)
    with torch.no_grad():
        assert call(weight) is weight
    assert weight.tolist() == [1, 1, 1] and weight.requires_grad
    with pytest.raises(RuntimeError, match="inplace operation"):
        loss.backward()


def test_the_version_counts_writes_through_views_but_not_errors():
    x = torch.zeros(4, dtype=torch.float16)
    ps.scalar_fill(ps.as_tensor(x)[1:][::2], 1)
    assert (x._version, x.tolist()) == (1, [0, 1, 0, 1])
    with pytest.raises(OverflowError):
        ps.scalar_fill(x, 1e9)
    with pytest.raises(ValueError, match="shape"):
        ps.from_literal([1], out=x)
    assert x._version == 1


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs a timer")
def test_an_interrupted_write_bumps_the_version():
    def interrupt(*_):
        if x[0]:  # the write has begun
            signal.setitimer(signal.ITIMER_REAL, 0)
            raise KeyboardInterrupt

    x, ones = torch.zeros(2**26, dtype=torch.int8), np.broadcast_to(1.0, 2**26)
    previous = signal.signal(signal.SIGALRM, interrupt)
    signal.setitimer(signal.ITIMER_REAL, 0.001, 0.001)
    try:
        with pytest.raises(KeyboardInterrupt):
            ps.from_literal(ones, out=x, rounding="stochastic")
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, previous)
    assert x._version > 0


@pytest.mark.skipif(not hasattr(torch, "float4_e2m1fn_x2"), reason="this torch has no float4")
@pytest.mark.parametrize("order", [(0, 1, 2), (2, 1, 0), (0, 2, 1), (2, 0, 1)])
def test_float4_pairs_stay_with_the_axis_of_stride_1(order):
    pairs = np.random.default_rng(0).integers(0, 256, (2, 3, 4), np.uint8)
    codes = np.stack([pairs & 15, pairs >> 4], -1).reshape(2, 3, 8).transpose(order)
    x = torch.from_numpy(pairs).view(torch.float4_e2m1fn_x2).permute(order)
    assert ps.as_tensor(x).tolist() == codes.view("float4_e2m1fn").tolist()
    assert ps.astype(x, "float32").shape == ps.as_tensor(x.to("meta")).shape == codes.shape
    if order[-1] != 2:
        with pytest.raises(ValueError, match="transposed"):
            ps.as_tensor(x.__dlpack__())


class Wrapper(torch.Tensor):
    @staticmethod
    def __new__(cls):
        return torch.Tensor._make_wrapper_subclass(cls, (2,))

    @classmethod
    def __torch_dispatch__(cls, function, types, args=(), kwargs=None):
        raise NotImplementedError(function)


class Packed(Wrapper):
    def dequantize(self):
        return torch.tensor([1.5, 2.5])


def test_subclasses_with_no_plain_memory():
    assert ps.as_tensor(Packed()).tolist() == ps.astype(Packed(), "float16").tolist() == [1.5, 2.5]
    for call in (ps.as_tensor, READS["astype"], WRITES["scalar_fill"]):
        with pytest.raises(ValueError, match="Wrapper"):
            call(Wrapper())
    with pytest.raises(ValueError, match="Packed"):
        ps.scalar_fill(Packed(), 0)


@pytest.mark.slow
def test_torchao():
    mx = pytest.importorskip("torchao.prototype.mx_formats.mx_tensor").MXTensor
    x = mx.to_mx(torch.linspace(-3, 3, 64).reshape(2, 32), torch.float8_e4m3fn, 32)
    assert ps.from_literal(x).tolist() == x.dequantize(torch.float32).tolist()


def test_a_dtensor_gives_its_full_tensor():
    from torch import distributed
    from torch.distributed.tensor import Replicate, distribute_tensor
    from torch.testing._internal.distributed.fake_pg import FakeStore

    distributed.init_process_group("fake", store=FakeStore(), rank=0, world_size=1)
    try:
        mesh = distributed.init_device_mesh("cpu", (1,))
        x = distribute_tensor(torch.tensor([1.5, 257], requires_grad=True), mesh, [Replicate()])
        assert ps.from_literal(x).tolist() == [1.5, 257]
        rounded = ps.round_to(x, "bfloat16")
        rounded.sum().backward()
        assert (rounded.tolist(), x.grad.full_tensor().tolist()) == ([1.5, 256], [1, 1])
    finally:
        distributed.destroy_process_group()


@pytest.mark.parametrize("shape", [(), (0,), (3, 0), (1, 5), (2, 3, 4)])
@pytest.mark.parametrize("name", ["bool", "uint16", "float16", "float8_e5m2", "complex64"])
def test_astype_gives_an_ordinary_tensor_that_outlives_its_source(shape, name):
    dtype, values = getattr(torch, name), torch.randint(4, shape).float()
    source = torch.nn.Parameter(values.clone())
    result = ps.astype(source, dtype)
    source.untyped_storage().resize_(0)
    assert (type(result), result.dtype, result.shape) == (torch.Tensor, dtype, shape)
    assert result.is_contiguous() and not result.requires_grad
    assert result.tolist() == values.to(dtype).tolist()


def test_astype_frees_its_result():
    x = torch.ones(4)
    ps.astype(x, torch.bfloat16)
    before = sys.getallocatedblocks(), sys.getrefcount(x)
    for _ in range(1000):
        ps.astype(x, torch.bfloat16)
    assert sys.getallocatedblocks() < before[0] + 100
    assert sys.getrefcount(x) == before[1]
