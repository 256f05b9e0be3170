"""Quantized tensors, and those that are made from arrays of codes, scales and zero points."""

from __future__ import annotations

import operator
import sys
import warnings
from collections.abc import Sequence
from functools import cached_property
from typing import Any

from .. import _core
from .._core import Tensor
from .._tensors.indirect import IndirectTensor, dense, on_host
from .sources import (
    PLAINLY,
    Block,
    Grouping,
    Plane,
    Planes,
    Source,
    grouping,
    require_codes,
    reshaped,
    stored_bytes,
)

TORCH_STORAGE = {
    "torch.qint8": "int8",
    "torch.quint8": "uint8",
    "torch.qint32": "int32",
    "torch.quint4x2": "uint4",
    "torch.quint2x4": "uint2",
}

# The recipes that are a kind of code and one power of two for every 32 along a row.
_MX_SCHEMES = {"float8_e4m3fn": "mxfp8", "float6_e3m2fn": "mxfp6", "float4_e2m1fn": "mxfp4"}


class QuantizedTensor(IndirectTensor):
    """A Tensor that is stored as small codes and scales, and whose values are float32.

    `quantized_tensor`, `quantize` and `load` make them. The `dtype` is that of the codes, or uint8
    where no dtype fits them. The parts are given in the tensor's own orientation, and in most
    schemes a value is `(data - zero_point) * scale`.
    """

    _source: Source

    @property
    def is_quantized(self) -> bool:
        """True."""
        return True

    @property
    def scheme(self) -> str:
        """The name of the way it is quantized, such as "per_channel", "nvfp4" or "Q4_K"."""
        return self._source.scheme

    @property
    def nbytes(self) -> int:
        """The bytes that its codes, scales and other parts take when they are stored packed."""
        return self._source.nbytes

    @property
    def data(self) -> Tensor:
        """The codes, one for each element. Packed ones are unpacked into a new Tensor.

        A ggml type mixes codes with scales, and gives the bytes of each row's blocks.
        """
        return self._source.data()

    @property
    def scale(self) -> Tensor | None:
        """One scale, one for each channel, or one for each block. None for a ggml type."""
        return self._source.scale()

    @property
    def zero_point(self) -> Tensor | None:
        """The code that stands for zero: one, or one for each scale. None for a ggml type."""
        return self._source.zero_point()

    @property
    def axis(self) -> int | None:
        """The one axis that channels or blocks lie along, counted from 0, or None."""
        return self._source.axis

    @property
    def block(self) -> Block:
        """How many elements along `axis` share a scale, the shape of a tile that does, or None."""
        return self._source.block

    @property
    def global_scale(self) -> Tensor | None:
        """The number that divides every scale (in ModelOpt's NVFP4 it multiplies), or None."""
        return self._source.global_scale

    @property
    def bias(self) -> Tensor | None:
        """What is added to each block's values after scaling, as in MLX, or None."""
        return self._source.bias

    @property
    def groups(self) -> Tensor | None:
        """Which scale each column takes, where blocks are not consecutive columns, or None."""
        return self._source.groups

    def dequantize(self, dtype: object = "float32") -> Tensor:
        """The values as a new dense Tensor, rounded from float32 to `dtype`.

        `from_literal` does the same, and also takes `out` and the cast options.
        """
        return _core.from_literal(self, dtype)

    def _write(self, target: Tensor, options: _core.CastOptions) -> None:
        self._source.decode(target, options, None)

    def _part(self, ranges: tuple[range, ...]) -> Tensor:
        part = _core.empty(_core.float32, [len(r) for r in ranges])
        starts = [r.start if r else 0 for r in ranges]
        steps = [r.step if len(r) > 1 else 1 for r in ranges]
        self._source.decode(part, PLAINLY, (starts, steps))
        return part


def from_source(source: Source) -> QuantizedTensor:
    t = QuantizedTensor(source.dtype, source.shape, False)
    t._source = source
    return t


class Arrays(Planes):
    """An array of codes in any layout, with row-major scales that round where torch's do.

    The parts fit together, and may be filled afterwards. Their planes are made at first use.
    """

    formula = "minus zero"

    def __init__(
        self,
        data: Tensor,
        scale: Tensor,
        zero_point: Tensor,
        groups: Grouping,
        scheme: str | None = None,
        global_scale: Tensor | None = None,
    ) -> None:
        self._data, self._scale, self._zero_point = data, scale, zero_point
        self.dtype, self.shape, self.global_scale = data.dtype, data.shape, global_scale
        self.axis, self.block = groups.axis, groups.block
        self.blocks, self._counts = groups.lengths, groups.counts
        self.scheme = scheme or self._usual_scheme()
        if global_scale is not None:
            self.outer_scales = Plane(reshaped(global_scale, (1,) * data.ndim))
        if self.block is None and self.axis is None:
            self.precision = "single product"
        elif self.block is None:
            self.precision = "single parts" if zero_point.dtype.kind == "f" else "double product"

    @cached_property
    def codes(self) -> Plane:  # type: ignore[override]
        return Plane(self._data)

    @cached_property
    def scales(self) -> Plane:  # type: ignore[override]
        return Plane(reshaped(self._scale, self._counts))

    @cached_property
    def offsets(self) -> Plane:  # type: ignore[override]
        shape = (1,) * len(self.shape) if self._zero_point.size == 1 else self._counts
        return Plane(reshaped(self._zero_point, shape))

    def _usual_scheme(self) -> str:
        if self.block is None:
            return "per_tensor" if self.axis is None else "per_channel"
        in_rows_of_32 = self.block == 32 and self.axis == len(self.shape) - 1
        is_mx = in_rows_of_32 and self._scale.dtype.name == "float8_e8m0fnu"
        return _MX_SCHEMES.get(self.dtype.name, "per_block") if is_mx else "per_block"

    def check_scales(self) -> None:
        """Raises ValueError for a scale that makes no sense. A block's may be anything."""
        if self.block is None:
            _core.check_scales(self._scale)

    def check_zero_points(self) -> None:
        _core.check_zero_points(self._zero_point, self.dtype, self.precision == "single parts")

    @property
    def nbytes(self) -> int:
        zero = self._zero_point
        stored = None if zero.size == 1 and zero.item() == 0 else zero
        # Under powers of two, a global scale is a constant of the format.
        overall = None if self._scale.dtype.name == "float8_e8m0fnu" else self.global_scale
        return stored_bytes(self._data, self._scale, stored, overall)

    def data(self) -> Tensor:
        return self._data

    def scale(self) -> Tensor:
        return self._scale

    def zero_point(self) -> Tensor:
        return self._zero_point

    def pickled(self) -> tuple[Any, ...]:
        parts = self.data(), self._scale, self._zero_point, self.axis, self.block
        return "quantized", *parts, self.scheme, self.global_scale


def axis_and_block(
    axis: int | None, block: int | Sequence[int] | None, ndim: int
) -> tuple[int | None, Block]:
    """Checks a user's arguments. The axis then counts from 0, and a tile is a tuple."""
    if isinstance(block, (tuple, list)):
        if axis is not None:
            raise ValueError("a block that is a tuple lies over the last axes, and takes no axis")
        if not 1 <= len(block) <= ndim:
            raise ValueError(f"a tensor of rank {ndim} has no blocks of shape {tuple(block)}")
        return None, tuple(map(block_length, block))
    length = None if block is None else block_length(block)
    if axis is None and length is None:
        return None, None
    axis = -1 if axis is None else operator.index(axis)
    if not -ndim <= axis < ndim:
        raise ValueError(f"axis {axis} is out of range for a tensor of rank {ndim}")
    return axis % ndim, length


def block_length(block: Any) -> int:
    length: int = operator.index(block)
    if length < 1:
        raise ValueError(f"block must be at least 1, not {block}")
    return length if length < sys.maxsize else sys.maxsize


def check_parts(
    scale: Tensor, zero_point: Tensor, shape: tuple[int, ...], groups: Grouping
) -> None:
    """Checks the dtypes and shapes of the scales and zero points for data of this shape."""
    if scale.dtype.kind == "c" or zero_point.dtype.kind == "c":
        raise TypeError("a scale or zero point cannot be complex")
    one_for_all = groups.block is None and groups.axis is None
    if scale.size != 1 if one_for_all else scale.shape != groups.scale_shape:
        each = "a scale per channel" if groups.block is None else "a scale per block"
        raise ValueError(
            f"scale has shape {scale.shape}, but {'one scale for all' if one_for_all else each} "
            f"of data of shape {shape} needs {groups.scale_shape}"
        )
    if zero_point.size != 1 and zero_point.shape != scale.shape:
        raise ValueError(
            f"zero_point has shape {zero_point.shape}, but scale has shape {scale.shape}"
        )


def wrap(
    data: Tensor,
    scale: Tensor,
    zero_point: Tensor,
    axis: int | None,
    block: Block,
    scheme: str | None = None,
    global_scale: Tensor | None = None,
) -> QuantizedTensor:
    """Checks the dtypes and shapes of the parts, and reads none of them."""
    require_codes(data.dtype)
    groups = grouping(data.shape, axis, block)
    check_parts(scale, zero_point, data.shape, groups)
    scale, zero_point = _core.row_major(scale), _core.row_major(zero_point)
    return from_source(Arrays(data, scale, zero_point, groups, scheme, global_scale))


def quantized_tensor(
    data: object,
    scale: object,
    zero_point: object = 0,
    *,
    axis: int | None = None,
    block: int | Sequence[int] | None = None,
) -> QuantizedTensor:
    """View integer or small-float `data` as a tensor of the values (data - zero_point) * scale.

    With neither `axis` nor `block` there is one scale. With `axis` alone, there is one for each
    index along it. With an integer `block`, that many elements along `axis` (by default the last)
    share one, and a tuple gives tiles over the last axes. `scale` then has the shape of `data`
    divided by the block's, rounded up. `zero_point` is one number, or one for each scale.

    Any scale may be zero, and a block's may be any number or NaN. Raises ValueError for another
    scale, a zero point that `data` cannot hold or a shape that does not fit, and TypeError for
    other data. Warns of uint8 block scales with small floats, which are usually e8m0 bytes.
    """
    stored = on_host(_core.as_tensor(data))
    scales, zeros = _kept(scale), _kept(zero_point)
    t = wrap(stored, scales, zeros, *axis_and_block(axis, block, stored.ndim))
    source = t._source
    assert isinstance(source, Arrays)
    source.check_scales()
    source.check_zero_points()
    if block is not None:
        warn_of_e8m0_bytes(stored.dtype, scales.dtype, stacklevel=2)
    return t


def warn_of_e8m0_bytes(codes: _core.dtype, block_scales: _core.dtype, stacklevel: int) -> None:
    if block_scales is _core.uint8 and codes.kind == "f":
        warnings.warn(
            f"uint8 block scales of {codes} data are taken as the numbers 0 to 255. If they "
            "are e8m0 bytes, pass scale.view(float8_e8m0fnu); if not, pass them as floats.",
            stacklevel=stacklevel + 1,
        )


def _kept(x: object) -> Tensor:
    if type(x) is float or type(x) is int:
        return _core.scalar_to_tensor(x)
    return dense(_core.as_tensor(x))
