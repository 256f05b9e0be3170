"""Quantized tensors over ggml's blocks."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from .. import _core
from .._core import Tensor
from .._tensors.indirect import dense, on_host
from .schemes import SCHEMES
from .storage import Slices, Storage, reshaped, stored_bytes
from .tensor import QuantizedTensor, from_storage


class GgmlType(NamedTuple):
    name: str
    id: int
    block: int
    block_bytes: int
    has_grid: bool
    has_offsets: bool
    has_encoder: bool


GGML_TYPES = {row["name"]: GgmlType(**row) for row in _core.ggml_types()}


@functools.cache
def _grid(type_name: str) -> Tensor:
    """The short vectors that a type's codes choose among, a byte for each number."""
    try:
        from gguf import quants
    except ImportError as error:
        raise ImportError(
            f"decoding {type_name} needs a lookup grid from the gguf package: pip install gguf"
        ) from error
    owner = getattr(quants, type_name)
    owner.init_grid()
    return _core.as_tensor(np.ascontiguousarray(owner.grid, np.int8))


class Blocks(Storage):
    def __init__(
        self, kind: GgmlType, data: Tensor, shape: tuple[int, ...], global_scale: Tensor | None
    ) -> None:
        if not shape or shape[-1] % kind.block:
            raise ValueError(
                f"{kind.name} needs rows of whole blocks of {kind.block}, not the shape {shape}"
            )
        rows = (*shape[:-1], shape[-1] // kind.block * kind.block_bytes)
        if data.size * data.dtype.itemsize != math.prod(rows):
            raise ValueError(
                f"{kind.name} of shape {shape} needs {math.prod(rows)} bytes, "
                f"but has {data.size * data.dtype.itemsize}"
            )
        if global_scale is not None:
            if kind.has_offsets or global_scale.dtype.kind != "f":
                raise ValueError(f"{kind.name} cannot have a second scale of {global_scale.dtype}")
            if global_scale.size != 1 and (len(shape) < 2 or global_scale.shape != shape[:1]):
                raise ValueError(
                    f"second scales of shape {global_scale.shape} do not fit the shape {shape}"
                )
            self.global_scale = _core.from_literal(global_scale, _core.float32)
        self.kind, self.stored = kind, reshaped(data, rows, _core.uint8)
        self.dtype, self.shape, self.scheme = _core.uint8, shape, SCHEMES[kind.name]
        self.axis, self.block = len(shape) - 1, kind.block

    def nbytes(self) -> int:
        return stored_bytes(self.stored, self.global_scale)

    def data(self) -> Tensor:
        return self.stored

    def decode(self, target: Tensor, options: _core.CastOptions, slices: Slices | None) -> None:
        grid = _grid(self.kind.name) if self.kind.has_grid else None
        _core.decode_ggml(
            target, options, slices, self.kind.id, self.shape, self.stored, grid, self.global_scale
        )

    def pickled(self) -> tuple[Any, ...]:
        return "ggml", self.kind.name, self.stored, self.shape, self.global_scale


def ggml_tensor(
    type_name: str, data: object, shape: Sequence[int], global_scale: object = None
) -> QuantizedTensor:
    """Views bytes as blocks of one of GGML_TYPES. Raises ValueError unless they fill the shape.

    `global_scale` multiplies the values: one float, or one for each index along the first axis.
    """
    if type_name not in GGML_TYPES:
        raise ValueError(f"{type_name!r} is not one of ggml's quantized types")
    factors = None if global_scale is None else dense(global_scale)
    blocks = on_host(_core.as_tensor(data))
    return from_storage(Blocks(GGML_TYPES[type_name], blocks, tuple(shape), factors))


def select_rows(t: Tensor, key: tuple[Any, ...]) -> QuantizedTensor | None:
    """NumPy's indexing of the axes before the last, in the same type. None unless `t` is blocks."""
    blocks = t._storage if isinstance(t, QuantizedTensor) else None
    if not isinstance(blocks, Blocks) or len(key) >= t.ndim:
        return None
    factors = blocks.global_scale
    if factors is not None and factors.size > 1:
        factors = _core.as_tensor(factors.numpy()[key[0]])
    rows = blocks.stored.numpy()[key]
    return ggml_tensor(blocks.kind.name, rows, (*rows.shape[:-1], t.shape[-1]), factors)
