"""To and from torch. Imported only once a torch object is in play or asked for."""

from typing import Any

import numpy as np
import torch

from ... import _core
from ..._core import CastOptions, Tensor
from ..._tensors.devices import DeviceTensor, MetaTensor
from ..._tensors.indirect import on_host
from ..._tensors.quantized import TORCH_STORAGE, quantized_tensor
from ..._tensors.sparse import sparse_coo_tensor
from ..library import Framework

_FLOAT4 = torch.float4_e2m1fn_x2
# torch gives NumPy these, whatever they are then viewed as.
_CARRIERS = {1: torch.uint8, 2: torch.int16, 4: torch.int32, 8: torch.int64, 16: torch.complex128}
_SHELLS = frozenset(getattr(torch, f"{u}int{bits}") for u in ("", "u") for bits in range(1, 8))

_core.register_torch(
    torch.Tensor,
    torch.nn.Parameter,
    torch.Tensor.__dlpack_c_exchange_api__,
    torch.Tensor.is_neg,
    torch.Tensor.is_conj,
    "dtype",
    _SHELLS,
)


def _torch_dtype(dtype: _core.dtype) -> Any:
    found = _FLOAT4 if dtype is _core.float4_e2m1fn else getattr(torch, dtype.name, None)
    if found is None:
        raise TypeError(f"torch has no dtype {dtype}")
    return found


def _shape_of(x: Any) -> tuple[int, ...]:
    if x.is_nested:
        raise ValueError("a nested torch tensor is ragged")
    shape = tuple(x.shape)
    return (*shape[:-1], 2 * shape[-1] if shape else 2) if x.dtype == _FLOAT4 else shape


def _packed_shape(shape: tuple[int, ...]) -> tuple[int, ...]:
    if not shape or shape[-1] % 2:
        raise ValueError(f"torch holds float4 in pairs along the last axis, so not shape {shape}")
    return (*shape[:-1], shape[-1] // 2)


def _require_data(x: Any) -> None:
    try:
        storage = x.untyped_storage()
        held = storage.nbytes() if storage.device.type != "meta" and storage.data_ptr() else 0
    except RuntimeError:  # wrappers, such as those of vmap and of distributed tensors
        held = 0
    last = x.storage_offset() + sum((n - 1) * s for n, s in zip(x.shape, x.stride(), strict=True))
    if x.numel() and held < (last + 1) * x.element_size():
        raise ValueError(f"this torch {type(x).__name__} has no data behind it")


def _from_strided(x: Any) -> Tensor:
    dtype = _core.dtype(x.dtype)
    _require_data(x)
    lazy = x.is_conj() or x.is_neg()
    values = x.detach().resolve_conj().resolve_neg()
    # numpy() also stops torch from resizing the storage under the view.
    raw = _core.as_tensor(values.view(_CARRIERS[dtype.itemsize]).numpy())
    if x.dtype == _FLOAT4:
        return _core.from_bytes(_core.row_major(raw), dtype, _shape_of(x), True)
    return _core.reinterpret(raw, dtype, None if lazy else x.detach(), x.requires_grad)


def _from_sparse(x: Any) -> Tensor:
    coo = x.detach().cpu()
    if coo.layout != torch.sparse_coo:
        coo = coo.to_sparse_coo()
    return sparse_coo_tensor(
        coo._indices(), coo._values(), coo.shape, is_coalesced=x.is_sparse and x.is_coalesced()
    )


def _from_quantized(x: Any) -> Tensor:
    x = x.cpu()
    dtype = _core.dtype(TORCH_STORAGE[str(x.dtype)])
    if dtype.bits < 8:
        data = _core.from_bytes(_core.as_tensor(x.int_repr()), dtype, x.shape, True)
    else:
        plain = torch.empty(0, dtype=_torch_dtype(dtype))
        data = _from_strided(
            plain.set_(x.untyped_storage(), x.storage_offset(), x.shape, x.stride())
        )
    if x.qscheme() in (torch.per_tensor_affine, torch.per_tensor_symmetric):
        return quantized_tensor(data, x.q_scale(), x.q_zero_point())
    scales, zeros = x.q_per_channel_scales(), x.q_per_channel_zero_points()
    return quantized_tensor(data, scales, zeros, axis=x.q_per_channel_axis())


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
        return x.detach().clone()

    def to_host(self, x: Any) -> Tensor:
        return self.as_tensor(x.detach().cpu())

    def as_tensor(self, x: Any) -> Tensor:
        shape = _shape_of(x)
        if x.is_meta:
            return MetaTensor(x.dtype, shape, False)
        if x.is_quantized:
            return _from_quantized(x)
        if x.is_mkldnn:
            return _from_strided(x.to_dense())
        if x.layout != torch.strided:
            return _from_sparse(x)
        return _from_strided(x) if x.is_cpu else DeviceTensor.of(self, x.detach())

    def why_not_writable(self, x: Any) -> str | None:
        if x.requires_grad:
            return "a torch tensor that requires grad"
        if x.is_conj() or x.is_neg():
            return "a lazy conjugate or negative view"
        if x.is_mkldnn or x.dtype == _FLOAT4:
            return "packed in a layout of torch's own"
        if x.is_inference() and not torch.is_inference_mode_enabled():
            return "an inference tensor, outside inference mode"
        return None

    def mark_written(self, x: Any) -> None:
        torch.autograd.graph.increment_version(x)

    def export(self, t: Tensor) -> Any:
        dtype = _torch_dtype(t.dtype)
        if isinstance(t, MetaTensor):
            shape = _packed_shape(t.shape) if dtype == _FLOAT4 else t.shape
            return torch.empty(shape, dtype=dtype, device="meta")
        if isinstance(t._origin, torch.Tensor) and not t._readonly:
            return t._origin.detach().resolve_conj().resolve_neg()
        host = on_host(t)
        if dtype == _FLOAT4:
            packed = np.frombuffer(host.tobytes(packed=True), np.uint8).reshape(
                _packed_shape(t.shape)
            )
            host = _core.as_tensor(packed)
        elif t.dtype.bits < 8:
            host = _core.reinterpret(host, _core.uint8)
        return torch.from_dlpack(host).view(dtype)

    def put(self, t: Tensor, device: Any) -> Any:
        if torch.device(device).type == "cpu":
            raise RuntimeError("torch has only one CPU device")
        return self.export(t).to(device)

    def astype(self, x: Any, dtype: _core.dtype, options: CastOptions) -> Any:
        if x.is_meta:
            return self.export(MetaTensor(dtype, _shape_of(x), False))
        return self.export(_core.converted(x, dtype, options)).to(x.device)


LIBRARY = Torch()
