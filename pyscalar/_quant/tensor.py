"""Quantized tensors, and those that are made from arrays of codes, scales and zero points."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from .. import _core
from .._core import Tensor
from .._tensors.indirect import IndirectTensor, dense, on_host
from .schemes import SCHEMES, Scheme, key_of
from .storage import (
    PLAINLY,
    WHOLE,
    Block,
    Grouping,
    Slices,
    Storage,
    grouping,
    require_codes,
    reshaped,
    stored_bytes,
)

if TYPE_CHECKING:
    from .planes import Planes, Precision, ScaledCodes

TORCH_STORAGE = {
    "torch.qint8": "int8",
    "torch.quint8": "uint8",
    "torch.qint32": "int32",
    "torch.quint4x2": "uint4",
    "torch.quint2x4": "uint2",
}

# The recipes that a user's arrays can be recognized as, by their codes, block and scales.
_BY_PARTS = {
    (row.codes, row.block, row.scales, row.global_scale is not None): row
    for row in SCHEMES.values()
    if row.recipe and row.scales
}


class QuantizedTensor(IndirectTensor):
    """A Tensor that is stored as small codes and scales, and whose values are float32.

    `quantized_tensor`, `quantize` and `load` make them. The `dtype` is that of the codes, or uint8
    where no dtype fits them. The parts are given in the tensor's own orientation, and in most
    schemes a value is `(data - zero_point) * scale`.
    """

    _storage: Storage

    @property
    def is_quantized(self) -> bool:
        """True."""
        return True

    @property
    def scheme(self) -> str:
        """The name of the way it is quantized, such as "per_channel", "nvfp4" or "Q4_K"."""
        return self._storage.scheme.name

    @property
    def nbytes(self) -> int:
        """The bytes that its codes, scales and other parts take when they are stored packed."""
        return self._storage.nbytes()

    @property
    def data(self) -> Tensor:
        """The codes, one for each element. Packed ones are unpacked into a new Tensor.

        A ggml type mixes codes with scales, and gives the bytes of each row's blocks.
        """
        return self._storage.data()

    @property
    def scale(self) -> Tensor | None:
        """One scale, one for each channel, or one for each block. None for a ggml type."""
        return self._storage.scale()

    @property
    def zero_point(self) -> Tensor | None:
        """The code that stands for zero: one, or one for each scale. None for a ggml type."""
        return self._storage.zero_point()

    @property
    def axis(self) -> int | None:
        """The one axis that channels or blocks lie along, counted from 0, or None."""
        return self._storage.axis

    @property
    def block(self) -> Block:
        """How many elements along `axis` share a scale, the shape of a tile that does, or None."""
        return self._storage.block

    @property
    def global_scale(self) -> Tensor | None:
        """The number that divides every scale (ModelOpt's and ggml's multiply), or None."""
        return self._storage.global_scale

    @property
    def bias(self) -> Tensor | None:
        """What is added to each block's values after scaling, as in MLX, or None."""
        return self._storage.bias

    @property
    def groups(self) -> Tensor | None:
        """Which scale each column takes, where blocks are not consecutive columns, or None."""
        return self._storage.groups

    def dequantize(self, dtype: object = "float32") -> Tensor:
        """The values as a new dense Tensor, rounded from float32 to `dtype`.

        `from_literal` does the same, and also takes `out` and the cast options.
        """
        return _core.from_literal(self, dtype)

    def _write(self, target: Tensor, options: _core.CastOptions) -> None:
        self._storage.decode(target, options, None)

    def _part(self, ranges: tuple[range, ...]) -> Tensor:
        part = _core.empty(_core.float32, [len(r) for r in ranges])
        starts = [r.start if r else 0 for r in ranges]
        steps = [r.step if len(r) > 1 else 1 for r in ranges]
        self._storage.decode(part, PLAINLY, Slices(starts, steps))
        return part

    def _item_at(self, position: tuple[int, ...]) -> Any:
        ones = (1,) * len(position)
        part = _core.empty(_core.float32, ones)
        self._storage.decode(part, PLAINLY, Slices(position, ones))
        return part.item()

    def _transposed(self) -> QuantizedTensor:
        storage = self._storage
        if isinstance(storage, Transposed):
            return storage.original
        return from_storage(Transposed(self)) if self.ndim > 1 else self


def from_storage(storage: Storage) -> QuantizedTensor:
    t = QuantizedTensor(storage.dtype, storage.shape, False)
    t._storage = storage
    return t


def _reversed_axes(part: Tensor | None) -> Tensor | None:
    return None if part is None else part.T


class Transposed(Storage):
    """Another quantized tensor with its axes reversed."""

    def __init__(self, original: QuantizedTensor) -> None:
        self.original, self._inner = original, original._storage
        self.scheme, self.dtype, self.shape = (
            self._inner.scheme,
            original.dtype,
            original.shape[::-1],
        )
        self.axis = None if original.axis is None else original.ndim - 1 - original.axis
        self.block, self.groups = original.block, original.groups
        if isinstance(self.block, tuple):
            self.block = grouping(original.shape, None, self.block).lengths[::-1]
        self.global_scale = _reversed_axes(original.global_scale)
        self.bias = _reversed_axes(original.bias)

    def nbytes(self) -> int:
        return self._inner.nbytes()

    def data(self) -> Tensor:
        return self._inner.data().T

    def scale(self) -> Tensor | None:
        return _reversed_axes(self._inner.scale())

    def zero_point(self) -> Tensor | None:
        return _reversed_axes(self._inner.zero_point())

    def decode(self, target: Tensor, options: _core.CastOptions, slices: Slices | None) -> None:
        slices = None if slices is None else Slices(slices.starts[::-1], slices.steps[::-1])
        if options.rounding != "stochastic" and options.overflow != "raise":
            self._inner.decode(target.T, options, slices)
            return
        # Those two depend on each element's index, which the original counts in another order.
        values = _core.empty(_core.float32, target.shape[::-1])
        self._inner.decode(values, PLAINLY, slices)
        _core.convert(target, values.T, options)

    def pickled(self) -> tuple[Any, ...]:
        return "transposed", self.original


class Arrays(Storage):
    """An array of codes in any layout, with row-major scales that round where torch's do.

    The parts fit together, and may be filled afterwards.
    """

    _planes: Planes | None = None  # made at first use, which a small tensor's `quantize` would feel

    def __init__(
        self,
        data: Tensor,
        scale: Tensor,
        zero_point: Tensor,
        groups: Grouping,
        scheme: Scheme | None = None,
        global_scale: Tensor | None = None,
    ) -> None:
        self._data, self._scale, self._zero_point, self._grouping = data, scale, zero_point, groups
        self.dtype, self.shape, self.global_scale = data.dtype, data.shape, global_scale
        self.axis, self.block = groups.axis, groups.block
        self.scheme = scheme or self._usual_scheme()

    def _usual_scheme(self) -> Scheme:
        if self.block is None:
            return SCHEMES["per_tensor" if self.axis is None else "per_channel"]
        parts = self.dtype.name, self.block, self._scale.dtype.name, self.global_scale is not None
        along_rows = self.axis == len(self.shape) - 1
        return _BY_PARTS[parts] if along_rows and parts in _BY_PARTS else SCHEMES["per_block"]

    def _precision(self) -> Precision:
        if self.block is not None:
            return "exact product"
        if self.axis is None:
            return "single product"
        return "single parts" if self._zero_point.dtype.kind == "f" else "double product"

    def decode(self, target: Tensor, options: _core.CastOptions, slices: Slices | None) -> None:
        if self._planes is None:
            from .planes import Plane, Planes

            counts, ones = self._grouping.counts, (1,) * len(self.shape)
            zeros, outer = self._zero_point, self.global_scale
            self._planes = Planes(
                self.shape,
                self._grouping.lengths,
                Plane(self._data),
                Plane(reshaped(self._scale, counts)),
                Plane(reshaped(zeros, ones if zeros.size == 1 else counts)),
                "minus zero",
                self._precision(),
                outer_scales=None if outer is None else Plane(reshaped(outer, ones)),
            )
        _core.decode_planar(target, options, slices, self._planes)

    def check_scales(self) -> None:
        """Refuses scales that make no sense. A block's may be any number."""
        if self.dtype.kind == "f" and self._scale.dtype in (_core.uint8, _core.int8):
            raise TypeError(
                f"{self._scale.dtype} scales of {self.dtype} data are bytes whose meaning is "
                "unknown. Name their dtype: scale.view(float8_e8m0fnu) for MX, or "
                "scale.view(float8_e4m3fn) for NVFP4; "
                "or convert them to float32 if they are plain numbers"
            )
        if self.block is None:
            _core.check_scales(self._scale)

    def check_zero_points(self) -> None:
        _core.check_zero_points(self._zero_point, self.dtype, self._precision() == "single parts")

    def nbytes(self) -> int:
        zero = self._zero_point
        stored = None if zero.size == 1 and zero.item() == 0 else zero
        overall = None if self.scheme.constant else self.global_scale
        return stored_bytes(self._data, self._scale, stored, overall)

    def data(self) -> Tensor:
        return self._data

    def scale(self) -> Tensor:
        return self._scale

    def zero_point(self) -> Tensor:
        return self._zero_point

    def pickled(self) -> tuple[Any, ...]:
        parts = self._data, self._scale, self._zero_point, self.axis, self.block
        return "quantized", *parts, key_of(self.scheme), self.global_scale


def scaled_codes(t: QuantizedTensor) -> ScaledCodes | None:
    """The parts that a matrix unit would be given, or None if the values need more than those."""
    from .planes import ScaledCodes

    scheme, scale, zero_point, overall = t._storage.scheme, t.scale, t.zero_point, t.global_scale
    if scale is None or zero_point is None or scheme.formula != "times scale":
        return None
    if scheme.codes == "table" or t.groups is not None or zero_point.numpy().any():
        return None
    if overall is not None and overall.size != 1:
        return None
    groups = grouping(t.shape, t.axis, t.block)
    return ScaledCodes(
        t.data,
        reshaped(scale, groups.counts),
        tuple(min(length, max(n, 1)) for length, n in zip(groups.lengths, t.shape, strict=True)),
        None if overall is None else overall.item(),
        scheme.global_scale != "multiplies",
    )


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
    return min(length, WHOLE)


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
    scheme: Scheme | None = None,
    global_scale: Tensor | None = None,
) -> QuantizedTensor:
    """Checks the dtypes and shapes of the parts, and reads none of them."""
    require_codes(data.dtype)
    groups = grouping(data.shape, axis, block)
    check_parts(scale, zero_point, data.shape, groups)
    scale, zero_point = _core.row_major(scale), _core.row_major(zero_point)
    return from_storage(Arrays(data, scale, zero_point, groups, scheme, global_scale))


def quantized_tensor(
    data: object,
    scale: object,
    zero_point: object = 0,
    *,
    axis: int | None = None,
    block: int | Sequence[int] | None = None,
    global_scale: object = None,
) -> QuantizedTensor:
    """View integer or small-float `data` as a tensor of the values (data - zero_point) * scale.

    With neither `axis` nor `block` there is one scale. With `axis` alone, there is one for each
    index along it. With an integer `block`, that many elements along `axis` (by default the last)
    share one, and a tuple gives tiles over the last axes. `scale` then has the shape of `data`
    divided by the block's, rounded up. `zero_point` is one number, or one for each scale.
    `global_scale` is a positive number that divides every block's scale, as in NVFP4.

    Any scale may be zero, and a block's may be any number or NaN. Raises ValueError for another
    scale, a zero point that `data` cannot hold or a shape that does not fit, and TypeError for
    other data. Float data also refuses scales that are integer bytes, whose meaning is unknown.
    """
    stored = on_host(_core.as_tensor(data))
    scales, zeros = _kept(scale), _kept(zero_point)
    if global_scale is not None and block is None:
        raise TypeError("global_scale divides the scales of blocks, so it needs a block")
    overall = None if global_scale is None else checked_global_scale(global_scale)
    t = wrap(stored, scales, zeros, *axis_and_block(axis, block, stored.ndim), None, overall)
    arrays = t._storage
    assert isinstance(arrays, Arrays)
    arrays.check_scales()
    arrays.check_zero_points()
    return t


def checked_global_scale(x: object) -> Tensor:
    given = dense(x)
    if given.size != 1 or given.dtype.kind == "c":
        raise ValueError(
            f"global_scale must be one real number, not {given.dtype} of shape {given.shape}"
        )
    single = reshaped(_core.from_literal(given, _core.float32), (1,))
    if not 0 < single.item() < math.inf:
        raise ValueError(f"global_scale must be positive and finite in float32, not {given.item()}")
    return single


def _kept(x: object) -> Tensor:
    if type(x) is float or type(x) is int:
        return _core.scalar_to_tensor(x)
    return dense(_core.as_tensor(x))
