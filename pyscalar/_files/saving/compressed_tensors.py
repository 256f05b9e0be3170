"""Stores quantized weights as compressed-tensors does, and writes their settings."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ... import _core
from ..._quant.layouts import packed_codes, packed_zero_point
from ..._quant.schemes import SCHEMES as ROWS
from ..._quant.tensor import QuantizedTensor
from .. import conventions
from ..conventions.model import WIDE_FLOATS, module_of
from ..linear_layers import output_head
from .pending import Existing, Pending

_PART_SUFFIXES = ("_packed", "_scale", "_zero_point", "_global_scale", "_shape", "_g_idx")


class Storage(NamedTuple):
    """What the weights of one config group share."""

    format: str
    codes: str
    strategy: str
    block: int | tuple[int, ...] | None = None
    scales: tuple[str, ...] = WIDE_FLOATS
    symmetric: bool = True
    reordered: bool = False

    def settings(self) -> dict[str, Any]:
        dtype = _core.dtype(self.codes)
        weights: dict[str, object] = {
            "type": "float" if dtype.kind == "f" else "int",
            "num_bits": dtype.bits,
            "strategy": self.strategy,
            "symmetric": self.symmetric,
            "dynamic": False,
        }
        if isinstance(self.block, tuple):
            weights["block_structure"] = list(self.block)
        elif self.block:
            weights["group_size"] = self.block
        if self.scales != WIDE_FLOATS:
            weights["scale_dtype"] = f"torch.{'uint8' if self.scales == _E8M0 else self.scales[0]}"
        if self.reordered:
            weights["actorder"] = "group"
        return {"format": self.format, "weights": weights}


_E2M1, _E8M0 = "float4_e2m1fn", ("float8_e8m0fnu",)
# By scheme. A weight that was read from a checkpoint may have another block, and zero points.
_FORMATS = {
    "fp8": "float-quantized",
    "fp8_channel": "float-quantized",
    "fp8_block": "float-quantized",
    "int8_channel": "int-quantized",
    "int8_group": "pack-quantized",
    "int4_channel": "pack-quantized",
    "int4_group": "pack-quantized",
    "nvfp4": "nvfp4-pack-quantized",
    "mxfp4": "mxfp4-pack-quantized",
    "mxfp8": "mxfp8-quantized",
}
SCHEMES = tuple(_FORMATS)


def _refusal(name: str, cause: str) -> ValueError:
    return ValueError(f"a model folder cannot hold {name!r}: {cause}; dequantize it to save it")


def _planned(name: str, scheme: str, shape: tuple[int, ...]) -> Storage:
    if scheme not in _FORMATS:
        raise _refusal(name, f"it is quantized as {scheme}, not as one of {', '.join(SCHEMES)}")
    if len(shape) != 2 or name.endswith(_PART_SUFFIXES):
        raise _refusal(name, f"compressed-tensors stores weight matrices, and its shape is {shape}")
    row = ROWS[scheme]
    if isinstance(row.block, str):
        strategy, block = {"tensor": "tensor", "row": "channel"}[row.block], None
    elif isinstance(row.block, tuple):
        return Storage(_FORMATS[scheme], row.dtype.name, "block", row.block)
    else:
        strategy, block = "tensor_group" if row.global_scale else "group", row.block
    scales = (row.scales,) if row.scales else WIDE_FLOATS
    return Storage(_FORMATS[scheme], row.dtype.name, strategy, block, scales)


def _check_whole_groups(name: str, shape: tuple[int, ...], storage: Storage) -> None:
    if isinstance(storage.block, int) and shape[1] % storage.block:
        raise _refusal(name, f"its rows of {shape[1]} are not whole groups of {storage.block}")


def _scale_and_zero_point(t: QuantizedTensor) -> tuple[NDArray[Any], NDArray[Any]]:
    scale, zero_point = t.scale, t.zero_point
    assert scale is not None and zero_point is not None  # only ggml's types lack them
    return scale.numpy(), zero_point.numpy()


def _storage_of(name: str, t: QuantizedTensor) -> Storage:
    storage = _planned(name, t.scheme, t.shape)
    scale, zero_point = _scale_and_zero_point(t)
    axis = {"tensor": None, "channel": 0, "block": None}.get(storage.strategy, 1)
    if (t.axis != axis and scale.size > 1) or type(t.block) is not type(storage.block):
        raise _refusal(name, f"its scales do not run as those of compressed-tensors' {t.scheme}")
    if t.dtype.name != storage.codes or scale.dtype.name not in storage.scales:
        raise _refusal(name, f"its {t.scheme} has {t.dtype} codes and {scale.dtype} scales")
    if storage.scales != WIDE_FLOATS and t.block != storage.block:
        raise _refusal(name, f"its {t.scheme} has blocks of {t.block}, not {storage.block}")
    rule, overall = t._storage.scheme.global_scale, t.global_scale
    if rule and (rule != "divides" or overall is None or overall.size != 1):
        raise _refusal(
            name, "its scales are not divided by a global one, as compressed-tensors' are"
        )
    symmetric = not zero_point.any()
    if not symmetric and (t.dtype.kind == "f" or zero_point.dtype.kind == "f"):
        raise _refusal(name, "only integer codes can have zero points, and those integers")
    storage = storage._replace(block=t.block, symmetric=symmetric, reordered=t.groups is not None)
    _check_whole_groups(name, t.shape, storage)
    return storage


def _stored_parts(t: QuantizedTensor, storage: Storage) -> dict[str, object]:
    """By the suffix that each adds to the weight's name."""
    shapes = {"tensor": (1,), "channel": (t.shape[0], 1)}
    scale, zero_point = _scale_and_zero_point(t)
    scale = scale.reshape(shapes.get(storage.strategy, scale.shape))
    parts: dict[str, object] = {
        "_scale": scale.view(np.uint8) if storage.scales == _E8M0 else scale
    }
    if storage.format == "pack-quantized":
        parts.update(_packed=packed_codes(t, "packed"), _shape=np.array(t.shape, np.int64))
        if not storage.symmetric:
            parts["_zero_point"] = packed_zero_point(t)
    elif storage.codes == _E2M1:
        parts["_packed"] = packed_codes(t, "fp4")
    else:
        parts[""] = t.data
        if not storage.symmetric:
            zero_point = zero_point.astype(np.int8).reshape(-1, 1)
            parts["_zero_point"] = np.broadcast_to(zero_point, scale.shape)
    if t.global_scale is not None:
        parts["_global_scale"] = _core.from_literal(t.global_scale, "float32").numpy().reshape(1)
    if t.groups is not None:
        parts["_g_idx"] = _core.from_literal(t.groups, "int32")
    return parts


class Weights:
    """The quantized weights among some tensors. Making this refuses those that cannot be stored."""

    def __init__(self, tensors: Mapping[str, Pending]) -> None:
        self._tensors = tensors
        self._groups: dict[Storage, list[str]] = {}
        for name, tensor in tensors.items():
            if tensor.scheme is None:
                continue
            if isinstance(tensor, Existing) and isinstance(t := tensor.read(), QuantizedTensor):
                _storage_of(name, t)
            else:
                _check_whole_groups(name, tensor.shape, _planned(name, tensor.scheme, tensor.shape))
            for part in (name + suffix for suffix in _PART_SUFFIXES):
                if part in tensors:
                    raise ValueError(f"the name {part!r} is needed for a part of {name!r}")

    def parts(self, name: str, tensor: Pending) -> dict[str, Pending]:
        """Produces a weight, and gives the tensors that store it."""
        (t,) = tensor.pieces()
        assert isinstance(t, QuantizedTensor)
        storage = _storage_of(name, t)
        self._groups.setdefault(storage, []).append(module_of(name))
        parts = _stored_parts(t, storage)
        return {name + suffix: Pending.of(_core.as_tensor(x)) for suffix, x in parts.items()}

    def _ignored(self, head: str) -> list[str]:
        """The plain layers, and any plain tensor that would be taken for part of a weight."""
        plain = {name: t for name, t in self._tensors.items() if t.scheme is None}
        names = [module_of(n) for n, t in plain.items() if n != module_of(n) and len(t.shape) == 2]
        names += [n for n, t in plain.items() if conventions.could_be_part(n, t.dtype.name)]
        # A head that shares the embedding's weights is a linear layer too, and is not stored.
        return names if f"{head}.weight" in self._tensors else [*names, head]

    def quantization_config(self, config: Mapping[str, Any]) -> dict[str, Any] | None:
        """The section of config.json for the weights whose parts have been taken."""
        if not self._groups:
            return None
        groups = {}
        for number, (storage, modules) in enumerate(self._groups.items()):
            all_linear = len(self._groups) == 1 and not any("embed" in name for name in modules)
            targets = ["Linear"] if all_linear else modules
            groups[f"group_{number}"] = {"targets": targets, **storage.settings()}
        formats = {storage.format for storage in self._groups}
        return {
            "quant_method": "compressed-tensors",
            "format": formats.pop() if len(formats) == 1 else "mixed-precision",
            "quantization_status": "compressed",
            "config_groups": groups,
            "ignore": self._ignored(output_head(config)),
        }
