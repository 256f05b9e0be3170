"""The ways in which checkpoints store codes, scales and zero points, as rows of a table.

A weight's shape is (..., N, K). Each part is viewed in that orientation, and checked against it.
"""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .. import _core
from .._core import Tensor
from .._tensors.indirect import on_host
from .planes import Packing, Plane, Planes
from .schemes import E8M0, Formula, Scheme, key_of
from .storage import (
    PLAINLY,
    WHOLE,
    Slices,
    Storage,
    count_blocks,
    grouping,
    require_codes,
    reshaped,
    stored_bytes,
)
from .tensor import QuantizedTensor, axis_and_block, block_length, from_storage


class Layout(NamedTuple):
    codes: Packing  # a packed signed integer is stored plus half its range
    zero_points: Packing = "none"
    in_bytes: bool = False  # whatever their dtype; otherwise packed codes are in 32-bit words
    in_blocks: bool = False  # the stored codes have one more axis, which runs through a block
    transposed: bool = False  # every stored part has its last two axes swapped
    flat: bool = False  # blocks run on from row to row
    block_axis: int = -1


LAYOUTS = {
    "plain": Layout("none"),
    "packed": Layout("rows", "columns"),
    "fp4": Layout("rows", in_bytes=True),
    "gpt_oss": Layout("columns", in_bytes=True, in_blocks=True, transposed=True, block_axis=-2),
    "gptq": Layout("rows", "less one", transposed=True),
    "gptq_v2": Layout("rows", "columns", transposed=True),
    "awq": Layout("evens first", "evens first", in_bytes=True, transposed=True),
    "onnx": Layout("rows", in_bytes=True),
    "bnb4": Layout("rows, high first", in_bytes=True, flat=True),
}

# The part that a scheme's formula, or its kind of codes, cannot do without.
_NEEDS = {"minus zero": "zero_point", "plus bias": "bias", "table": "table"}


@functools.cache
def _numbers(dtype: _core.dtype) -> Tensor:
    """The value of each code of a small float."""
    codes = _core.as_tensor(np.arange(1 << dtype.bits, dtype=np.uint8))
    return _core.from_literal(_core.reinterpret(codes, dtype), _core.float32)


def _swap_last_axes(t: Tensor) -> Tensor:
    return _core.permute(t, (*range(t.ndim - 2), t.ndim - 1, t.ndim - 2)) if t.ndim > 1 else t


def _constant(value: float, ndim: int) -> Plane:
    return Plane(_core.as_tensor(np.full((1,) * ndim, value, np.float32)))


def _packed_axis(packing: Packing) -> int:
    return -1 if packing.startswith("rows") else -2


def _require_words(name: str, t: Tensor) -> None:
    if t.dtype.kind not in "iu" or t.dtype.bits != 32:
        raise ValueError(f"the packed {name} must be 32-bit integers, not {t.dtype}")


def _floats(name: str, t: Tensor) -> Tensor:
    if t.dtype.kind != "f":
        raise ValueError(f"the {name} must be floats, not {t.dtype}")
    return t


def _table(name: str, t: Tensor, size: int) -> Tensor:
    if _floats(name, t).size != size:
        raise ValueError(f"the {name} must have {size} numbers, not {t.size}")
    return _core.row_major(t) if t.dtype is _core.float32 else _core.from_literal(t, _core.float32)


def _unpacked(plane: Plane, shape: Sequence[int], dtype: object, less: int, flat: bool) -> Tensor:
    """A packed plane's fields, each less a constant."""
    rank = plane.stored.ndim
    parts = plane._replace(table=None), _constant(1, rank), _constant(less, rank)
    result = _core.empty(dtype, shape)
    planes = Planes(tuple(shape), (WHOLE,) * rank, *parts, "minus zero", flat=flat)
    _core.decode_planar(result, PLAINLY, None, planes)
    return result


class Stored(Storage):
    """The parts of a weight as a checkpoint holds them. `planar_tensor` has the arguments."""

    def __init__(self, layout_name: str, scheme: Scheme, parts: dict[str, Any]) -> None:
        self.layout_name, self.layout = layout_name, LAYOUTS[layout_name]
        self.scheme, self.parts, given = scheme, parts, parts.get
        for need in (_NEEDS.get(scheme.formula), _NEEDS.get(scheme.codes)):
            if need and need not in parts:
                raise ValueError(f"{scheme.name} needs a {need}")
        codes = self._codes(parts["codes"], given("shape"), given("table"))
        scales, block = self._scales(parts["scale"], given("block"), given("nested"))
        counts = scales.stored.shape
        offsets, formula = self._offsets(counts, given("zero_point"), given("bias"))
        if "groups" in parts:
            self.groups = self._groups(parts["groups"], counts, block)
        planes = Planes(self.shape, block, codes, scales, offsets, formula)
        planes = planes._replace(flat=self.layout.flat, groups=self.groups)
        self.planes = self._with_outer_scales(planes, given("global_scale"), given("nested"))

    def decode(self, target: Tensor, options: _core.CastOptions, slices: Slices | None) -> None:
        _core.decode_planar(target, options, slices, self.planes)

    def _oriented(self, t: Tensor) -> Tensor:
        return _swap_last_axes(t) if self.layout.transposed else t

    def _require_shape(self, name: str, plane: Plane, entries: Sequence[int]) -> Plane:
        """Raises ValueError unless the plane has just the room for these entries."""
        shapes = list(plane.stored.shape), list(entries)
        if plane.packing != "none":
            axis, word_bits = _packed_axis(plane.packing), 8 * plane.stored.dtype.itemsize
            shapes[1][axis] = -(-entries[axis] * plane.bits // word_bits)
        if shapes[0] == shapes[1]:
            return plane
        has, needs = (tuple(s[:-2] + s[-2:][::-1] if self.layout.transposed else s) for s in shapes)
        unit = " in bytes" if name == "codes" and self.layout.in_bytes else ""
        raise ValueError(
            f"the {name} have shape {has}{unit}, but {self.scheme.name} of shape {self.shape} "
            f"needs {needs}"
        )

    def _codes(self, codes: Tensor, shape: Sequence[int] | None, table: Tensor | None) -> Plane:
        """Also sets the dtype and the shape."""
        layout, bits = self.layout, self.scheme.bits
        if layout.codes == "none":
            require_codes(codes.dtype)
            self.dtype, self.shape = codes.dtype, codes.shape if shape is None else tuple(shape)
            return self._require_shape("codes", Plane(codes), self.shape)
        words = self._oriented(self._words(codes))
        if shape is None:
            lengths, axis = list(words.shape), _packed_axis(layout.codes)
            lengths[axis] = lengths[axis] * 8 * words.dtype.itemsize // bits
            shape = lengths
        self.shape = tuple(map(operator.index, shape))
        if not layout.flat and len(self.shape) != words.ndim:
            raise ValueError(f"codes of shape {codes.shape} cannot have the shape {self.shape}")

        self.dtype = self.scheme.dtype
        if self.dtype.kind == "f":
            table = _numbers(self.dtype)
        table = None if table is None else _table("table of codes", table, 1 << bits)
        plane = Plane(words, layout.codes, bits, table)
        return self._require_shape("codes", plane, self._plane_shape())

    def _words(self, codes: Tensor) -> Tensor:
        layout = self.layout
        if layout.flat:
            return reshaped(codes, (codes.size * codes.dtype.itemsize,), _core.uint8)
        if codes.ndim < 2 + layout.in_blocks:
            raise ValueError(f"packed codes of shape {codes.shape} have too few axes")
        if not layout.in_bytes:
            _require_words("codes", codes)
            return codes
        if codes.dtype.kind not in "iu":
            raise ValueError(f"the packed codes must be integers, not {codes.dtype}")
        last = -1 - layout.in_blocks
        row_bytes = math.prod(codes.shape[last:]) * codes.dtype.itemsize
        return reshaped(codes, (*codes.shape[:last], row_bytes), _core.uint8)

    def _plane_shape(self) -> tuple[int, ...]:
        return (math.prod(self.shape),) if self.layout.flat else self.shape

    def _scales(
        self, scale: Tensor, block: Any, nested: Sequence[Any] | None
    ) -> tuple[Plane, tuple[int, ...]]:
        """The plane, and a block's length along each of its axes. Also sets `axis` and `block`."""
        shape, table = self._plane_shape(), None
        if nested is not None:
            table = _table("table of scales", nested[1], 256)
            if scale.dtype is not _core.uint8:
                raise ValueError(f"quantized scales must be uint8, not {scale.dtype}")
        elif scale.dtype is _core.uint8:
            scale = _core.reinterpret(scale, self.scheme.scales or E8M0)
        else:
            _floats("scales", scale)
        scale = self._oriented(scale)
        if self.layout.flat:
            self.block = block_length(block)
            if self.shape and self.shape[-1] % self.block == 0:
                self.axis = len(self.shape) - 1
        elif block is None:
            scale = self._take_channels(scale)
        else:
            axis = None if isinstance(block, tuple | list) else self.layout.block_axis
            self.axis, self.block = axis_and_block(axis, block, len(shape))
        lengths = (block_length(block),) if self.layout.flat else self._block_shape()
        counts = scale.shape if block is None else count_blocks(shape, lengths)
        return self._require_shape("scales", Plane(scale, table=table), counts), lengths

    def _block_shape(self) -> tuple[int, ...]:
        return grouping(self.shape, self.axis, self.block).lengths

    def _with_rank(self, name: str, t: Tensor, shape: Sequence[int]) -> Tensor:
        """One entry, or one for each index along some axes of `shape`, with an axis for each."""
        lengths = (() if t.size == 1 else t.shape) + (1,) * len(shape)
        if any(n not in (1, full) for n, full in zip(lengths, shape, strict=False)) or (
            t.ndim > len(shape) and t.size != 1
        ):
            raise ValueError(
                f"the {name} have shape {t.shape}, which does not fit {self.scheme.name} "
                f"of shape {self.shape}"
            )
        return reshaped(t, lengths[: len(shape)])

    def _take_channels(self, scale: Tensor) -> Tensor:
        scale = self._with_rank("scales", scale, self.shape)
        varying = [axis for axis, n in enumerate(scale.shape) if n != 1]
        if len(varying) > 1:
            self.block = tuple(1 if a in varying else max(n, 1) for a, n in enumerate(self.shape))
        elif varying:
            self.axis = varying[0]
        return scale

    def _half_range(self) -> int:
        """What was added to each code to pack it."""
        is_offset = self.scheme.codes == "int" and self.layout.codes != "none"
        return 1 << self.scheme.bits - 1 if is_offset else 0

    def _offsets(
        self, counts: tuple[int, ...], zero_point: Tensor | None, bias: Tensor | None
    ) -> tuple[Plane | None, Formula]:
        scheme, packing, half = self.scheme, self.layout.zero_points, self._half_range()
        if scheme.formula == "over scale" and (zero_point is not None or bias is not None or half):
            raise ValueError(f"{scheme.name} cannot have offsets")
        if bias is not None:
            self.bias = _floats("biases", bias)
            return self._require_shape("biases", Plane(bias), counts), "plus bias"
        if scheme.formula == "times factor":
            return _constant(scheme.constant or 1, len(counts)), scheme.formula
        if zero_point is None:
            return (_constant(half, len(counts)), "minus zero") if half else (None, scheme.formula)
        if packing == "none" or (half and zero_point.dtype is _core.int8):
            return self._plain_zero_points(counts, zero_point, half), "minus zero"
        _require_words("zero points", zero_point)
        plane = Plane(self._oriented(zero_point), packing, scheme.bits)
        return self._require_shape("zero points", plane, counts), "minus zero"

    def _plain_zero_points(self, counts: tuple[int, ...], zero_point: Tensor, half: int) -> Plane:
        if zero_point.dtype.kind == "c":
            raise ValueError(f"the zero points cannot be {zero_point.dtype}")
        if half:
            zero_point = _core.as_tensor(np.asarray(zero_point.numpy() + np.int16(half)))
        if zero_point.size == 1 or self.block is None:
            zero_point = self._with_rank("zero points", zero_point, counts)
        if zero_point.size == 1:
            return Plane(zero_point)
        return self._require_shape("zero points", Plane(zero_point), counts)

    def _with_outer_scales(
        self, planes: Planes, global_scale: Tensor | None, nested: Sequence[Any] | None
    ) -> Planes:
        counts = planes.scales.stored.shape
        if nested is not None:
            block, outer = block_length(nested[2]), Plane(_floats("nested scales", nested[0]))
            self._require_shape("nested scales", outer, count_blocks(counts, (block,)))
            return planes._replace(
                outer_scales=outer,
                outer_block=block,
                outer_divides=False,
                outer_bias=float(nested[3]),
            )
        if global_scale is None:
            return planes
        self.global_scale = _floats("global scales", global_scale)
        outer = Plane(self._with_rank("global scales", global_scale, (*counts[:-1], 1)))
        divides = self.scheme.global_scale != "multiplies"
        return planes._replace(outer_scales=outer, outer_divides=divides)

    def _groups(
        self, groups: Tensor, counts: tuple[int, ...], block: tuple[int, ...]
    ) -> Tensor | None:
        """None if the blocks are consecutive columns after all."""
        if self.layout.flat or not self.shape or groups.shape != self.shape[-1:]:
            raise ValueError(
                f"the group indices have shape {groups.shape}, but {self.scheme.name} of shape "
                f"{self.shape} needs one for each column"
            )
        if groups.dtype.kind not in "iu":
            raise ValueError(f"the group indices must be integers, not {groups.dtype}")
        indices, n_groups = groups.numpy(), counts[-1]
        if np.array_equal(indices, np.arange(groups.size) // block[-1]):
            return None
        for index in (int(indices.min()), int(indices.max())):
            if not 0 <= index < n_groups:
                raise ValueError(f"the group index {index} is out of range for {n_groups} groups")
        return _core.as_tensor(np.ascontiguousarray(indices, np.int32))

    def nbytes(self) -> int:
        names = "codes", "scale", "zero_point", "bias", "groups", "global_scale"
        nested_scales = self.parts.get("nested", [None])[0]
        return stored_bytes(*map(self.parts.get, names), nested_scales)

    def _fields_as_codes(self, plane: Plane, shape: Sequence[int]) -> Tensor:
        if self.dtype.kind == "f":
            return _core.reinterpret(_unpacked(plane, shape, _core.uint8, 0, False), self.dtype)
        half = self._half_range() if self.dtype.kind == "i" else 0
        return _unpacked(plane, shape, self.dtype, half, self.layout.flat)

    def _as_given(self, entries: Tensor) -> Tensor:
        """Scales or zero points in the shape that `quantized_tensor` takes."""
        if self.layout.flat and self.axis is not None:
            return reshaped(entries, count_blocks(self.shape, self._block_shape()))
        if self.block is None:
            return reshaped(entries, () if self.axis is None else (entries.size,))
        return entries

    def data(self) -> Tensor:
        codes = self.planes.codes
        return codes.stored if codes.packing == "none" else self._fields_as_codes(codes, self.shape)

    def scale(self) -> Tensor:
        planes = self.planes
        scale, table = planes.scales.stored, planes.scales.table
        if table is not None and planes.outer_scales is not None:
            outer = _core.from_literal(planes.outer_scales.stored, _core.float32).numpy()
            each = outer[np.arange(scale.size) // planes.outer_block]
            products = table.numpy()[scale.numpy()] * each
            scale = _core.as_tensor(products + np.float32(planes.outer_bias))
        return self._as_given(scale)

    def zero_point(self) -> Tensor:
        offsets = self.planes.offsets
        if offsets is None or self.planes.formula != "minus zero":
            return _core.scalar_to_tensor(0)
        zeros = offsets.stored
        if self.layout.codes != "none":
            shape = zeros.shape if offsets.packing == "none" else self.planes.scales.stored.shape
            zeros = self._fields_as_codes(offsets, shape)
        return reshaped(zeros, ()) if zeros.size == 1 else self._as_given(zeros)

    def pickled(self) -> tuple[Any, ...]:
        return "planar", self.layout_name, {**self.parts, "scheme": key_of(self.scheme)}


def planar_tensor(
    layout: str,
    codes: object,
    scale: object,
    *,
    scheme: Scheme,
    shape: Sequence[int] | None = None,
    block: int | Sequence[int] | None = None,
    zero_point: object = None,
    bias: object = None,
    groups: object = None,
    global_scale: object = None,
    table: object = None,
    nested: tuple[object, object, int, float] | None = None,
) -> QuantizedTensor:
    """Views the stored parts of a weight, in one of LAYOUTS. Raises ValueError unless they fit.

    `shape` is needed where the codes are flat or their rows are padded. Without `block`, the
    scales' shape says which axes they vary along. uint8 scales are bytes of the
    scheme's dtype for scales, or else of e8m0. `groups` gives each
    column's block, and `table` the numbers that codes stand for. `nested` decodes scales that are
    quantized themselves: it is their own scales, table, block and bias.
    """
    if layout not in LAYOUTS:
        raise ValueError(f"{layout!r} is not a layout of quantized weights")
    parts = {"codes": codes, "scale": scale, "zero_point": zero_point, "bias": bias}
    parts |= {"groups": groups, "global_scale": global_scale, "table": table}
    arguments: dict[str, Any] = {name: _view(x) for name, x in parts.items() if x is not None}
    facts = {"shape": shape, "block": block}
    arguments |= {name: value for name, value in facts.items() if value is not None}
    if nested is not None:
        arguments["nested"] = _view(nested[0]), _view(nested[1]), *nested[2:]
    return from_storage(Stored(layout, scheme, arguments))


def _view(x: object) -> Tensor:
    return on_host(_core.as_tensor(x))


def _packed_rows(fields: NDArray[Any], bits: int, word: _core.dtype) -> Tensor:
    """Each row of unsigned fields as whole words."""
    spare = -fields.shape[-1] % (word.bits // bits)
    padded = np.pad(fields.view(np.uint8), [(0, 0)] * (fields.ndim - 1) + [(0, spare)])
    packed = _core.reinterpret(_core.as_tensor(padded), f"uint{bits}").tobytes(packed=True)
    shape = (*padded.shape[:-1], padded.shape[-1] * bits // word.bits)
    return reshaped(_core.as_tensor(packed), shape, word)


def _plus_half(codes: Tensor, dtype: _core.dtype) -> NDArray[Any]:
    if dtype.kind != "i" or dtype.bits > 8:
        raise ValueError(f"only signed integers of up to 8 bits can be packed so, not {dtype}")
    fields = _core.from_literal(codes, _core.int8).numpy().view(np.uint8)
    fields += np.uint8(1 << dtype.bits - 1)
    return fields


def packed_codes(t: QuantizedTensor, layout: Literal["packed", "fp4"]) -> Tensor:
    """A tensor's codes as that layout stores them."""
    storage = t._storage
    if isinstance(storage, Stored) and storage.layout_name == layout:
        words = storage.planes.codes.stored
        return _core.reinterpret(words, _core.int32) if layout == "packed" else words
    if layout == "packed":
        return _packed_rows(_plus_half(t.data, t.dtype), t.dtype.bits, _core.int32)
    return _packed_rows(t.data.numpy(), 4, _core.uint8)


def packed_zero_point(t: QuantizedTensor) -> Tensor:
    """A zero point for each block or row, as the layout "packed" stores them."""
    storage, zero_point = t._storage, t.zero_point
    offsets = storage.planes.offsets if isinstance(storage, Stored) else None
    if offsets is not None and offsets.packing == "columns":
        return offsets.stored
    assert zero_point is not None
    zeros, counts = _plus_half(zero_point, t.dtype), grouping(t.shape, t.axis, t.block).counts
    each = np.broadcast_to(zeros.reshape(counts if zeros.size > 1 else ()), counts)
    return _swap_last_axes(_packed_rows(each.swapaxes(-1, -2), t.dtype.bits, _core.int32))
