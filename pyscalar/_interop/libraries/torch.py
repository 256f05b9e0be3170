"""To and from torch. Imported only once a torch object is in play or asked for."""

import ctypes
import sys
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from ... import _core
from ..._core import Tensor
from ..._quant.tensor import TORCH_STORAGE, quantized_tensor
from ..._tensors.devices import DeviceTensor, MetaTensor
from ..._tensors.indirect import on_host
from ..._tensors.sparse import from_axes, sparse_coo_tensor
from ..conversion import Conversion
from ..library import Framework

_FLOAT4 = getattr(torch, "float4_e2m1fn_x2", None)
# Every release can copy and exchange these, so data of the same item size travels as one of them.
_CARRIERS = {1: "uint8", 2: "int16", 4: "int32", 8: "int64", 16: "complex128"}
# The dtypes that DLPack carries to and from torch as they are.
_EXCHANGED = frozenset(
    dtype
    for dtype in _core.dtypes
    if dtype.bits >= 8 and dtype is not _core.bcomplex32 and hasattr(torch, dtype.name)
)
# How subclasses with no plain memory give their values: DTensor, torchao's, and a pending
# collective's result.
_VALUE_METHODS = ("full_tensor", "get_original_weight", "dequantize", "wait")
# The tensors that hold the positions of each compressed layout.
_ROWS, _COLUMNS = ("crow_indices", "col_indices"), ("ccol_indices", "row_indices")
_POSITIONS = {
    torch.sparse_csr: _ROWS,
    torch.sparse_bsr: _ROWS,
    torch.sparse_csc: _COLUMNS,
    torch.sparse_bsc: _COLUMNS,
}


def _c_interface() -> tuple[int | None, ...] | None:
    """The addresses of five getters in torch's stable C interface, and the codes that they give.

    They answer in a tenth of the time of the Python methods. Releases before 2.10 lack some.
    A sixth is from its C++ interface, and has the address 0 where its name is spelled otherwise.
    """
    library = ctypes.CDLL("torch_cpu" if sys.platform == "win32" else torch._C.__file__)
    asked = ("device_type", "layout", "dtype", "storage_size", "storage_offset")
    getters = [getattr(library, f"aoti_torch_get_{name}", None) for name in asked]
    if None in getters:
        return None
    is_neg = getattr(library, "_ZN2at6native6is_negERKNS_6TensorE", 0)
    codes = [getattr(library, f"aoti_torch_dtype_{dtype.name}", None) for dtype in _EXCHANGED]
    return (
        *(ctypes.cast(getter, ctypes.c_void_p).value for getter in getters if getter),
        ctypes.cast(is_neg, ctypes.c_void_p).value or 0,
        library.aoti_torch_device_type_cpu(),
        library.aoti_torch_layout_strided(),
        sum(1 << code() for code in codes if code),
    )


class _PartsForC:
    """What the extension needs to read a plain tensor with no help from Python."""

    tensor_class = torch.Tensor
    parameter_class = torch.nn.Parameter
    exchange_capsule = getattr(torch.Tensor, "__dlpack_c_exchange_api__", None)
    is_neg = torch.Tensor.is_neg
    is_conj = torch.Tensor.is_conj
    untyped_storage = torch.Tensor.untyped_storage
    storage_offset = torch.Tensor.storage_offset
    nbytes = torch.UntypedStorage.nbytes
    # make_fx traces through either kind of mode.
    count_dispatch_modes = torch._C._len_torch_dispatch_stack
    count_function_modes = torch._C._len_torch_function_stack
    is_jit_tracing = torch._C._is_tracing
    our_dtypes = _EXCHANGED
    c_interface = _c_interface()


_core.register_torch(_PartsForC)


def torch_dtype(dtype: _core.dtype) -> Any:
    found = _FLOAT4 if dtype is _core.float4_e2m1fn else getattr(torch, dtype.name, None)
    if found is None:
        raise TypeError(f"torch {torch.__version__} has no dtype {dtype}")
    return found


def _carrier(dtype: _core.dtype) -> Any:
    return getattr(torch, _CARRIERS[dtype.itemsize])


# ---- Shapes. torch counts float4 elements in pairs. ----


def _pair_axis(x: Any) -> int:
    """The axis along which two float4 elements share a byte. A transpose takes it along."""
    axes = [axis for axis, stride in enumerate(x.stride()) if stride == 1]
    if not axes or axes[-1] == x.ndim - 1:
        return int(x.ndim) - 1
    return max(axes, key=lambda axis: x.shape[axis])


def _shape_of(x: Any) -> tuple[int, ...]:
    if x.is_nested:
        raise ValueError("a nested torch tensor is ragged")
    if x.dtype != _FLOAT4:
        return tuple(x.shape)
    shape = list(x.shape) or [1]
    shape[_pair_axis(x)] *= 2
    return tuple(shape)


def torch_shape(shape: tuple[int, ...], dtype: _core.dtype) -> tuple[int, ...]:
    if dtype is not _core.float4_e2m1fn:
        return shape
    if not shape or shape[-1] % 2:
        raise ValueError(f"torch holds float4 in pairs along the last axis, so not shape {shape}")
    return (*shape[:-1], shape[-1] // 2)


# ---- Reading ----


def is_tracing() -> bool:
    """Whether make_fx is recording, which it may do with tensors that look ordinary."""
    if not (torch._C._len_torch_dispatch_stack() or torch._C._len_torch_function_stack()):
        return False
    tracer = sys.modules.get("torch.fx.experimental.proxy_tensor")
    return tracer is not None and tracer.get_proxy_mode() is not None


def _is_transformed(x: Any) -> bool:
    """Whether `x` is a wrapper made by vmap, grad or another transform of torch.func."""
    return bool(torch._C._functorch.is_functorch_wrapped_tensor(x))


def _overrides(x: Any, name: str) -> bool:
    return getattr(type(x), name, None) is not getattr(torch.Tensor, name, None)


def _value_method(x: Any) -> str | None:
    if not _overrides(x, "__torch_dispatch__"):
        return None
    return next((name for name in _VALUE_METHODS if _overrides(x, name)), None)


def unwrapped(x: Any) -> Any:
    """A tensor with the values of `x`, from its class's own method if it needs one."""
    if not (method := _value_method(x)):
        return x
    values = getattr(x, method)()
    return values if type(values) is type(x) else unwrapped(values)


def _address(x: Any) -> int:
    if _is_transformed(x):
        raise ValueError("a tensor under a transform of torch.func has no data in plain memory")
    try:
        storage = x.untyped_storage()
        allocated = storage.device.type != "meta" and storage.data_ptr()
    except RuntimeError:
        allocated = False
    if not allocated and _overrides(x, "__torch_dispatch__"):
        raise ValueError(
            f"a torch {type(x).__name__} has no data in plain memory, and no method that is known "
            "to give its values; pass an ordinary tensor"
        )
    return int(x.data_ptr()) if allocated else 0


def _view(x: Any, dtype: _core.dtype) -> Tensor:
    """The memory of `x`, to be read only if it is on the CPU.

    Raises ValueError if the storage does not hold `x`, which torch's own kernels do not check.
    """
    return _core.view_torch(x, dtype, _address(x), x.shape, x.stride())


def _stop_resizing(x: Any) -> None:
    """numpy() is torch's only way to have a storage never move."""
    torch.empty(0, dtype=torch.uint8, device="cpu").set_(x.untyped_storage()).numpy()


def _unpack_pairs(pairs: Tensor, axis: int) -> Tensor:
    packed = np.moveaxis(np.atleast_1d(pairs.numpy()), axis, -1)
    shape = (*packed.shape[:-1], 2 * packed.shape[-1])
    codes = _core.from_bytes(_core.row_major(_core.as_tensor(packed)), "float4_e2m1fn", shape, True)
    return _core.as_tensor(np.moveaxis(codes.numpy(), -1, axis))


def _from_strided(x: Any, lasting: bool) -> Tensor:
    """A view where `x` is on the CPU and holds its values as they are, and otherwise a copy."""
    dtype = _core.dtype(x.dtype)
    view, in_place = _view(x, dtype), x.is_cpu and not (x.is_conj() or x.is_neg())
    if not in_place:
        values = x.detach().resolve_conj().resolve_neg()
        view = _view(values.view(_carrier(dtype)).cpu(), dtype)
    if x.dtype == _FLOAT4:
        return _unpack_pairs(_core.reinterpret(view, _core.uint8), _pair_axis(x))
    if not (in_place and lasting):
        return view
    _stop_resizing(x)
    return _core.reinterpret(view, dtype, x.detach(), x.requires_grad)


def _from_sparse(x: Any, lasting: bool) -> Tensor:
    coo, shape = x.detach(), tuple(x.shape)
    if not x.is_sparse:
        parts = [getattr(coo, name)() for name in (*_POSITIONS[x.layout], "values")]
        if x.layout in (torch.sparse_csr, torch.sparse_csc) and parts[0].ndim == 1:
            starts, along, values = (_from_strided(part, lasting) for part in parts)
            if x.layout == torch.sparse_csr:
                return from_axes((starts, along), values, shape, lasting, compressed_axis=0)
            return from_axes((along, starts), values, shape, lasting, compressed_axis=1)
        for part in parts:
            _view(part, _core.dtype(part.dtype))
        coo = coo.cpu().to_sparse_coo()
    indices, values = (_from_strided(part, lasting) for part in (coo._indices(), coo._values()))
    coalesced = x.is_sparse and x.is_coalesced()
    if lasting:
        return sparse_coo_tensor(indices, values, shape, is_coalesced=coalesced)
    return from_axes(indices, values, shape, lasting, is_coalesced=coalesced)


def _from_quantized(x: Any, lasting: bool) -> Tensor:
    x = x.cpu()
    dtype = _core.dtype(TORCH_STORAGE[str(x.dtype)])
    if dtype.bits < 8:
        n_bytes = (x.numel() * dtype.bits + 7) // 8
        packed = _core.view_torch(x, _core.uint8, _address(x), (n_bytes,), (1,))
        data = _core.from_bytes(packed, dtype, x.shape, True)
    else:
        data = _view(x, dtype)
        if lasting:
            _stop_resizing(x)
    if x.qscheme() in (torch.per_tensor_affine, torch.per_tensor_symmetric):
        return quantized_tensor(data, x.q_scale(), x.q_zero_point())
    scales = _from_strided(x.q_per_channel_scales(), lasting)
    zeros = _from_strided(x.q_per_channel_zero_points(), lasting)
    return quantized_tensor(data, scales, zeros, axis=x.q_per_channel_axis())


def _draw_seed(generator: Any) -> int:
    high, low = torch.randint(2**32, (2,), generator=generator, device=generator.device).tolist()
    return int(high * 2**32 + low)


class Torch(Framework):
    def owns(self, x: object) -> bool:
        return isinstance(x, torch.Tensor)

    def owns_device(self, device: object) -> bool:
        return isinstance(device, torch.device)

    def dtype_name(self, dtype: Any) -> str:
        return str(dtype).removeprefix("torch.").replace("e2m1fn_x2", "e2m1fn")

    def shape_of(self, x: Any) -> tuple[int, ...]:
        return _shape_of(x)

    def device_name(self, x: Any) -> str:
        return str(x.device)

    def duplicate(self, x: Any) -> Any:
        _view(x, _core.dtype(x.dtype))
        return x.detach().clone()

    def select(self, x: Any, ranges: tuple[range, ...], shape: tuple[int, ...]) -> Any:
        _view(x, _core.dtype(x.dtype))
        # torch has no negative steps, so those axes are cut forwards and flipped into a copy.
        forwards = (r[::-1] if r.step < 0 else r for r in ranges)
        part = x[tuple(slice(r.start, r.stop, r.step) if r else slice(0) for r in forwards)]
        if backwards := [axis for axis, r in enumerate(ranges) if r.step < 0]:
            values = part.resolve_conj().resolve_neg()
            part = values.view(_carrier(_core.dtype(x.dtype))).flip(backwards).view(x.dtype)
        return part.reshape(shape)

    def transpose(self, x: Any) -> Any:
        return x.permute(tuple(reversed(range(x.ndim))))

    def to_host(self, x: Any) -> Tensor:
        return _from_strided(x, False)

    def is_traced(self, x: Any) -> bool:
        return is_tracing() or x.is_meta or _is_transformed(x)

    def refuse_if_traced(self, x: Any) -> None:
        if is_tracing():
            raise TypeError(
                "a torch tensor has no values yet while make_fx is tracing; only astype, round_to "
                "and fake_quantize can be traced"
            )

    def read(self, x: Any, lasting: bool) -> Tensor:
        self.refuse_if_traced(x)
        x = unwrapped(x)
        shape = _shape_of(x)
        if x.is_meta:
            return MetaTensor(x.dtype, shape, False)
        if x.is_quantized:
            return _from_quantized(x, lasting)
        if x.is_mkldnn:
            return _from_strided(x.detach().to_dense(), lasting)
        if x.layout != torch.strided:
            return _from_sparse(x, lasting)
        if x.is_cpu:
            return _from_strided(x, lasting)
        _view(x, _core.dtype(x.dtype))
        return DeviceTensor.of(self, x.detach())

    def why_not_writable(self, x: Any) -> str | None:
        if x.requires_grad and torch.is_grad_enabled():
            return "a torch tensor that requires grad, outside torch.no_grad()"
        if x.is_conj() or x.is_neg():
            return "a lazy conjugate or negative view"
        if x.is_mkldnn or x.dtype == _FLOAT4:
            return "packed in a layout of torch's own"
        if x.is_inference() and not torch.is_inference_mode_enabled():
            return "an inference tensor, outside inference mode"
        if not x.is_cpu or x.is_quantized or x.is_nested or x.layout != torch.strided:
            return "not a dense tensor on the CPU"
        if _value_method(x):
            return f"a {type(x).__name__}, which holds no plain memory"
        return None

    def read_for_writing(self, x: Any) -> Tensor:
        dtype = _core.dtype(x.dtype)
        return _core.reinterpret(_view(x, dtype), dtype, x)

    def mark_written(self, x: Any) -> None:
        torch.autograd.graph.increment_version(x)

    def export(self, t: Tensor) -> Any:
        if isinstance(t._origin, torch.Tensor) and not t._readonly:
            return t._origin.detach().resolve_conj().resolve_neg()
        return self._placed(t, torch.device("meta" if isinstance(t, MetaTensor) else "cpu"))

    def export_like(self, t: Tensor, x: Any) -> Any:
        return self._placed(t, x.device)

    def _placed(self, t: Tensor, device: Any) -> Any:
        dtype, shape = torch_dtype(t.dtype), torch_shape(t.shape, t.dtype)
        if device.type == "meta":
            return torch.empty(shape, dtype=dtype, device=device)
        host = on_host(t)
        if dtype == _FLOAT4:
            host = _core.as_tensor(
                np.frombuffer(host.tobytes(packed=True), np.uint8).reshape(shape)
            )
        raw = _core.reinterpret(host, _CARRIERS[t.dtype.itemsize])
        # Detached, so that autograd does not take the result for a view.
        return torch.from_dlpack(raw.__dlpack__()).to(device).view(dtype).detach()

    def put(self, t: Tensor, device: Any) -> Any:
        if torch.device(device).type == "cpu":
            raise RuntimeError("torch has only one CPU device")
        return self._placed(t, torch.device(device))

    def convert(self, x: Any, conversion: Conversion) -> Any:
        if x.is_meta:
            return self.export(MetaTensor(conversion.dtype, _shape_of(x), False))
        return self._placed(conversion.apply(x), x.device)

    def seed_source(self, seed: object) -> Callable[[], int] | None:
        if isinstance(seed, torch.Generator):
            return lambda: _draw_seed(seed)
        return None


LIBRARY = Torch()
