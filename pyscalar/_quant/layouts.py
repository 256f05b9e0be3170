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
from .sources import (
    PLAINLY,
    Packing,
    Plane,
    Planes,
    count_blocks,
    require_codes,
    reshaped,
    stored_bytes,
)
from .tensor import QuantizedTensor, axis_and_block, block_length, from_source


class Layout(NamedTuple):
    codes: Packing
    # What a packed code stands for. A signed one is stored plus half its range.
    numbers: Literal["unsigned", "signed", "e2m1", "table"] = "unsigned"
    bits: int | None = None  # unless the caller says
    zero_points: Packing = "none"
    in_bytes: bool = False  # whatever their dtype; otherwise packed codes are in 32-bit words
    in_blocks: bool = False  # the stored codes have one more axis, which runs through a block
    transposed: bool = False  # every stored part has its last two axes swapped
    flat: bool = False  # blocks run on from row to row
    divides: bool = True  # whether a global scale does
    factor: float | None = None  # multiplies last
    needs: str | None = None  # a part that must be given
    block_axis: int = -1


LAYOUTS = {
    "plain": Layout("none"),
    "packed": Layout("rows", "signed", zero_points="columns"),
    "fp4": Layout("rows", "e2m1", 4, in_bytes=True),
    "modelopt_fp4": Layout("rows", "e2m1", 4, in_bytes=True, divides=False),
    "gpt_oss": Layout(
        "columns", "e2m1", 4, in_bytes=True, in_blocks=True, transposed=True, block_axis=-2
    ),
    "gptq": Layout("rows", zero_points="less one", transposed=True, needs="zero_point"),
    "gptq_v2": Layout("rows", zero_points="columns", transposed=True, needs="zero_point"),
    "awq": Layout(
        "evens first",
        bits=4,
        zero_points="evens first",
        in_bytes=True,
        transposed=True,
        needs="zero_point",
    ),
    "bnb4": Layout("rows, high first", "table", 4, in_bytes=True, flat=True, needs="table"),
    "bnb8": Layout("none", factor=1 / 127),
    "mlx": Layout("rows", needs="bias"),
}


@functools.cache
def _e2m1_numbers() -> Tensor:
    codes = _core.as_tensor(np.arange(16, dtype=np.uint8))
    return _core.from_literal(_core.reinterpret(codes, "float4_e2m1fn"), _core.float32)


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
    fields = Planes()
    fields.shape, fields.flat, fields.blocks = tuple(shape), flat, (fields.outer_block,) * rank
    fields.codes, fields.scales = Plane(plane.stored, plane.packing, plane.bits), _constant(1, rank)
    fields.offsets, fields.formula = _constant(less, rank), "minus zero"
    result = _core.empty(dtype, shape)
    fields.decode(result, PLAINLY, None)
    return result


class Stored(Planes):
    """The parts of a weight as a checkpoint holds them. `planar_tensor` has the arguments."""

    def __init__(self, layout_name: str, arguments: dict[str, Any]) -> None:
        self.layout_name, self.layout = layout_name, LAYOUTS[layout_name]
        self.arguments, self.scheme, self.flat = arguments, arguments["scheme"], self.layout.flat
        if self.layout.needs and self.layout.needs not in arguments:
            raise ValueError(f"{self.scheme} needs a {self.layout.needs}")
        given = arguments.get
        self._take_codes(arguments["codes"], given("bits"), given("shape"), given("table"))
        self._take_scales(arguments["scale"], given("block"), given("nested"))
        self._take_offsets(given("zero_point"), given("bias"))
        if "global_scale" in arguments:
            self._take_global_scale(arguments["global_scale"])
        if "groups" in arguments:
            self._take_groups(arguments["groups"])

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
            f"the {name} have shape {has}{unit}, but {self.scheme} of shape {self.shape} "
            f"needs {needs}"
        )

    def _take_codes(
        self, codes: Tensor, bits: int | None, shape: Sequence[int] | None, table: Tensor | None
    ) -> None:
        layout = self.layout
        if layout.codes == "none":
            require_codes(codes.dtype)
            self.dtype, self.shape = codes.dtype, codes.shape if shape is None else tuple(shape)
            self.codes = self._require_shape("codes", Plane(codes), self.shape)
            return
        bits = layout.bits if bits is None else operator.index(bits)
        if bits is None or not 1 <= bits <= 8 or layout.bits not in (None, bits):
            raise ValueError(f"{self.scheme} cannot have codes of {bits} bits")
        words = self._oriented(self._words(codes))
        if shape is None:
            lengths, axis = list(words.shape), _packed_axis(layout.codes)
            lengths[axis] = lengths[axis] * 8 * words.dtype.itemsize // bits
            shape = lengths
        self.shape = tuple(map(operator.index, shape))
        if not layout.flat and len(self.shape) != words.ndim:
            raise ValueError(f"codes of shape {codes.shape} cannot have the shape {self.shape}")

        self.dtype = _core.uint8
        if layout.numbers == "e2m1":
            self.dtype, table = _core.dtype("float4_e2m1fn"), _e2m1_numbers()
        elif layout.numbers != "table" and bits in (1, 2, 4, 8):
            self.dtype = _core.dtype(f"{'int' if layout.numbers == 'signed' else 'uint'}{bits}")
        table = None if table is None else _table("table of codes", table, 1 << bits)
        plane = Plane(words, layout.codes, bits, table)
        self.codes = self._require_shape("codes", plane, self._plane_shape())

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
        return (math.prod(self.shape),) if self.flat else self.shape

    def _take_scales(self, scale: Tensor, block: Any, nested: Sequence[Any] | None) -> None:
        shape, table = self._plane_shape(), None
        if nested is not None:
            table = _table("table of scales", nested[1], 256)
            if scale.dtype is not _core.uint8:
                raise ValueError(f"quantized scales must be uint8, not {scale.dtype}")
        elif scale.dtype is _core.uint8:
            scale = _core.reinterpret(scale, "float8_e8m0fnu")
        else:
            _floats("scales", scale)
        scale = self._oriented(scale)
        if self.flat:
            self.block = block_length(block)
            self.blocks = (self.block,)
            if self.shape and self.shape[-1] % self.block == 0:
                self.axis = len(self.shape) - 1
        elif block is None:
            scale = self._take_channels(scale)
        else:
            axis = None if isinstance(block, tuple | list) else self.layout.block_axis
            self.axis, self.block = axis_and_block(axis, block, len(shape))
            self.blocks = self.block_shape()
        counts = scale.shape if block is None else count_blocks(shape, self.blocks)
        self.scales = self._require_shape("scales", Plane(scale, table=table), counts)
        if nested is not None:
            self.outer_block, self.outer_bias = block_length(nested[2]), float(nested[3])
            self.outer_divides = False
            outer = Plane(_floats("nested scales", nested[0]))
            entries = count_blocks(counts, (self.outer_block,))
            self.outer_scales = self._require_shape("nested scales", outer, entries)

    def _with_rank(self, name: str, t: Tensor, shape: Sequence[int]) -> Tensor:
        """One entry, or one for each index along some axes of `shape`, with an axis for each."""
        lengths = (() if t.size == 1 else t.shape) + (1,) * len(shape)
        if any(n not in (1, full) for n, full in zip(lengths, shape, strict=False)) or (
            t.ndim > len(shape) and t.size != 1
        ):
            raise ValueError(
                f"the {name} have shape {t.shape}, which does not fit {self.scheme} "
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
        self.blocks = self.block_shape()
        return scale

    def _take_offsets(self, zero_point: Tensor | None, bias: Tensor | None) -> None:
        layout, counts, bits = self.layout, self.scales.stored.shape, self.codes.bits
        half = 1 << bits - 1 if layout.numbers == "signed" else 0
        if bias is not None:
            self.bias, self.formula = _floats("biases", bias), "plus bias"
            self.offsets = self._require_shape("biases", Plane(bias), counts)
        elif layout.factor is not None:
            self.offsets, self.formula = _constant(layout.factor, len(counts)), "times factor"
        elif zero_point is None:
            if half:
                self.offsets, self.formula = _constant(half, len(counts)), "minus zero"
        elif layout.zero_points == "none" or (half and zero_point.dtype is _core.int8):
            self.offsets, self.formula = self._plain_zero_points(zero_point, half), "minus zero"
        else:
            _require_words("zero points", zero_point)
            plane = Plane(self._oriented(zero_point), layout.zero_points, bits)
            self.offsets = self._require_shape("zero points", plane, counts)
            self.formula = "minus zero"

    def _plain_zero_points(self, zero_point: Tensor, half: int) -> Plane:
        counts = self.scales.stored.shape
        if zero_point.dtype.kind == "c":
            raise ValueError(f"the zero points cannot be {zero_point.dtype}")
        if half:
            zero_point = _core.as_tensor(np.asarray(zero_point.numpy() + np.int16(half)))
        if zero_point.size == 1 or self.block is None:
            zero_point = self._with_rank("zero points", zero_point, counts)
        if zero_point.size == 1:
            return Plane(zero_point)
        return self._require_shape("zero points", Plane(zero_point), counts)

    def _take_global_scale(self, global_scale: Tensor) -> None:
        self.global_scale = _floats("global scales", global_scale)
        rows = (*self.scales.stored.shape[:-1], 1)
        self.outer_scales = Plane(self._with_rank("global scales", global_scale, rows))
        self.outer_divides = self.layout.divides

    def _take_groups(self, groups: Tensor) -> None:
        if self.flat or not self.shape or groups.shape != self.shape[-1:]:
            raise ValueError(
                f"the group indices have shape {groups.shape}, but {self.scheme} of shape "
                f"{self.shape} needs one for each column"
            )
        if groups.dtype.kind not in "iu":
            raise ValueError(f"the group indices must be integers, not {groups.dtype}")
        indices, n_groups = groups.numpy(), self.scales.stored.shape[-1]
        if np.array_equal(indices, np.arange(groups.size) // self.blocks[-1]):
            return
        for index in (int(indices.min()), int(indices.max())):
            if not 0 <= index < n_groups:
                raise ValueError(f"the group index {index} is out of range for {n_groups} groups")
        self.groups = _core.as_tensor(np.ascontiguousarray(indices, np.int32))

    @property
    def nbytes(self) -> int:
        names = "codes", "scale", "zero_point", "bias", "groups", "global_scale"
        nested_scales = self.arguments.get("nested", [None])[0]
        return stored_bytes(*map(self.arguments.get, names), nested_scales)

    def _fields_as_codes(self, plane: Plane, shape: Sequence[int]) -> Tensor:
        if self.dtype.kind == "f":
            return _core.reinterpret(_unpacked(plane, shape, _core.uint8, 0, False), self.dtype)
        half = 1 << self.codes.bits - 1 if self.dtype.kind == "i" else 0
        return _unpacked(plane, shape, self.dtype, half, self.flat)

    def _as_given(self, entries: Tensor) -> Tensor:
        """Scales or zero points in the shape that `quantized_tensor` takes."""
        if self.flat and self.axis is not None:
            return reshaped(entries, count_blocks(self.shape, self.block_shape()))
        if self.block is None:
            return reshaped(entries, () if self.axis is None else (entries.size,))
        return entries

    def data(self) -> Tensor:
        if self.codes.packing == "none":
            return self.codes.stored
        return self._fields_as_codes(self.codes, self.shape)

    def scale(self) -> Tensor:
        scale, table = self.scales.stored, self.scales.table
        if table is not None and self.outer_scales is not None:
            outer = _core.from_literal(self.outer_scales.stored, _core.float32).numpy()
            products = (
                table.numpy()[scale.numpy()] * outer[np.arange(scale.size) // self.outer_block]
            )
            scale = _core.as_tensor(products + np.float32(self.outer_bias))
        return self._as_given(scale)

    def zero_point(self) -> Tensor:
        if self.offsets is None or self.formula != "minus zero":
            return super().zero_point()
        zeros = self.offsets.stored
        if self.codes.packing != "none":
            is_packed = self.offsets.packing != "none"
            shape = self.scales.stored.shape if is_packed else zeros.shape
            zeros = self._fields_as_codes(self.offsets, shape)
        return reshaped(zeros, ()) if zeros.size == 1 else self._as_given(zeros)

    def pickled(self) -> tuple[Any, ...]:
        return "planar", self.layout_name, self.arguments


def planar_tensor(
    layout: str,
    codes: object,
    scale: object,
    *,
    scheme: str,
    shape: Sequence[int] | None = None,
    bits: int | None = None,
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
    scales' shape says which axes they vary along. uint8 scales are e8m0 bytes. `groups` gives each
    column's block, and `table` the numbers that codes stand for. `nested` decodes scales that are
    quantized themselves: it is their own scales, table, block and bias.
    """
    if layout not in LAYOUTS:
        raise ValueError(f"{layout!r} is not a layout of quantized weights")
    parts = {"codes": codes, "scale": scale, "zero_point": zero_point, "bias": bias}
    parts |= {"groups": groups, "global_scale": global_scale, "table": table}
    arguments: dict[str, Any] = {name: _view(x) for name, x in parts.items() if x is not None}
    facts = {"scheme": scheme, "shape": shape, "bits": bits, "block": block}
    arguments |= {name: value for name, value in facts.items() if value is not None}
    if nested is not None:
        arguments["nested"] = _view(nested[0]), _view(nested[1]), *nested[2:]
    return from_source(Stored(layout, arguments))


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
    source = t._source
    if isinstance(source, Stored) and source.layout_name == layout:
        words = source.codes.stored
        return _core.reinterpret(words, _core.int32) if layout == "packed" else words
    if layout == "packed":
        return _packed_rows(_plus_half(t.data, t.dtype), t.dtype.bits, _core.int32)
    return _packed_rows(t.data.numpy(), 4, _core.uint8)


def packed_zero_point(t: QuantizedTensor) -> Tensor:
    """A zero point for each block or row, as the layout "packed" stores them."""
    source = t._source
    assert isinstance(source, Planes)
    if source.offsets is not None and source.offsets.packing == "columns":
        return source.offsets.stored
    zeros, counts = _plus_half(source.zero_point(), t.dtype), source.scales.stored.shape
    each = np.broadcast_to(zeros.reshape(counts if zeros.size > 1 else ()), counts)
    return _swap_last_axes(_packed_rows(each.swapaxes(-1, -2), t.dtype.bits, _core.int32))
