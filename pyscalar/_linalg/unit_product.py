"""A product as a matrix unit gives it: which instruction runs, and what happens around it."""

import operator
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .. import _core
from .._core import CastOptions, Tensor
from .._quant.tensor import QuantizedTensor, scaled_codes
from .._tensors.indirect import dense
from .shapes import Shapes, as_left, as_right
from .unit_table import SWAPPED_PAIRS, UNITS, Instruction

_NAMES = {alias.lower(): name for name, unit in UNITS.items() for alias in (name, *unit.devices)}


class _Operand(NamedTuple):
    """Matrices of codes, and the scales that the instruction takes or that follow its sum."""

    codes: NDArray[Any]
    block_scales: NDArray[Any] | None = None
    block: int = 0
    later_scales: NDArray[Any] | None = None  # float32, and of length 1 along the sum

    @property
    def scaling(self) -> tuple[str, int] | None:
        return None if self.block_scales is None else (self.block_scales.dtype.name, self.block)

    def __str__(self) -> str:
        scales = " with a {} scale for each {}".format(*self.scaling) if self.scaling else ""
        return f"{self.codes.dtype.name}{scales}"


def _unit_named(name: object) -> str:
    found = _NAMES.get(name.lower().replace(" ", "")) if isinstance(name, str) else None
    if not found:
        raise ValueError(f"unit must be one of {', '.join(_NAMES)}, not {name!r}")
    return found


def _abilities(unit: str) -> str:
    kinds = []
    for instruction in UNITS[unit].instructions:
        scales = " or ".join(f"a {dtype} scale for each {n}" for dtype, n in instruction.scales)
        kinds.append(" or ".join(instruction.inputs) + (f" with {scales}" if scales else ""))
    return f"{unit} multiplies " + "; ".join(kinds)


def _operand(t: Tensor, as_matrices: Callable[[Any], Any], sum_axis: int, unit: str) -> _Operand:
    if not isinstance(t, QuantizedTensor):
        return _Operand(as_matrices(dense(t).numpy()))
    parts = scaled_codes(t)
    if parts is None:
        raise TypeError(
            f"no unit takes {t.scheme}, whose values are more than codes times scales; convert it "
            f"with astype as a kernel would. {_abilities(unit)}"
        )
    codes, scales = as_matrices(parts.codes.numpy()), as_matrices(parts.scales.numpy())
    block = parts.block[0] if t.ndim == 1 else parts.block[sum_axis]
    lengths = (1, 1) if t.ndim == 1 else parts.block
    for axis, length in enumerate(lengths):
        if axis - codes.ndim != sum_axis and length > 1 and scales.shape[axis] > 1:
            scales = scales.repeat(length, axis).take(range(codes.shape[axis]), axis)
    later: Any = None
    if parts.global_scale is not None:
        later = np.full((1, 1), parts.global_scale, np.float32)
        later = 1 / later if parts.global_divides else later

    taken = {kind for instruction in UNITS[unit].instructions for kind in instruction.scales}
    if scales.shape[sum_axis] > 1:
        return _Operand(codes, scales, block, later)
    # A sum as short as one block, which may then be cut short too.
    fitting = [n for dtype, n in taken if dtype == scales.dtype.name and block <= n]
    if fitting and t.block is not None:
        return _Operand(codes, scales, t.block if t.block in fitting else max(fitting), later)
    scales = _core.from_literal(scales, "float32").numpy()
    return _Operand(codes, later_scales=scales if later is None else scales * later)


def _instruction(unit: str, a: _Operand, b: _Operand) -> Instruction:
    for instruction in UNITS[unit].instructions:
        takes_codes = {a.codes.dtype.name, b.codes.dtype.name} <= {*instruction.inputs}
        if takes_codes and a.scaling == b.scaling and a.scaling in (instruction.scales or [None]):
            return instruction
    raise TypeError(
        f"{unit} cannot multiply {a} by {b}. {_abilities(unit)}. It also takes one scale for a "
        "whole tensor, or for each row of a and each column of b"
    )


def _accumulator(
    instruction: Instruction, a: _Operand, dtype: _core.dtype, options: CastOptions
) -> _core.dtype:
    if dtype.kind != "f" or dtype.bits > 32:
        raise TypeError(f"a unit gives float32, float16 or a narrower float, not {dtype}")
    if dtype is _core.float16 and instruction.float16_floor is None:
        raise TypeError(
            f"no instruction adds {a} in float16; ask for float32, and round that with astype"
        )
    if dtype not in (_core.float16, _core.float32):
        return _core.float32
    if options.rounding is not None:
        raise ValueError(f"a unit rounds its {dtype} sum in its own way, and takes no rounding")
    return dtype


def _keep_payloads(sums: Tensor, a: Tensor, b: Tensor, c: Tensor | None) -> None:
    """x86 passes on the last NaN operand that it meets, and makes a negative NaN of its own."""
    bits = sums.numpy().view(np.uint32)
    is_nan = np.isnan(sums.numpy())
    if not is_nan.any():
        return
    payloads, latest = np.full(sums.shape, 0xFFC00000, np.uint32), np.full(sums.shape, -1)
    if c is not None:
        payloads = np.where(np.isnan(c.numpy()), c.numpy().view(np.uint32), payloads)
    for t, axis in ((b, -2), (a, -1)):  # `a` wins a tie
        codes = np.moveaxis(t.numpy().view(np.uint16), axis, -1)
        turns = np.where(codes & 0x7FFF > 0x7F80, np.arange(codes.shape[-1], dtype="i4") ^ 1, -1)
        last = turns.argmax(-1, keepdims=True)
        turn = np.take_along_axis(turns, last, -1).swapaxes(-1, axis)
        code = np.take_along_axis(codes, last, -1).swapaxes(-1, axis)
        payloads = np.where((turn >= 0) & (turn >= latest), code.astype(np.uint32) << 16, payloads)
        latest = np.maximum(latest, turn)
    bits[is_nan] = payloads[is_nan] | 0x400000


def _min_exponent(dtype: object) -> int:
    return int(np.log2(_core.dtype(dtype).smallest_normal))


def _sums(
    instruction: Instruction,
    a: _Operand,
    b: _Operand,
    c: Tensor | None,
    shapes: Shapes,
    accumulator: _core.dtype,
    promote: int,
) -> Tensor:
    sums = _core.empty(accumulator, shapes.matrices)
    left, right = shapes.batched(a.codes), shapes.batched(b.codes)
    if c is not None and c.dtype is not accumulator:
        c = _core.from_literal(c, accumulator)
    scales: dict[str, Any] = {}
    if a.block_scales is not None and b.block_scales is not None:
        n_blocks = -(-shapes.depth // a.block)
        a_scales = np.broadcast_to(a.block_scales, (*a.codes.shape[:-1], n_blocks))
        b_scales = np.broadcast_to(b.block_scales, (*b.codes.shape[:-2], n_blocks, shapes.columns))
        scales = {"a_scales": shapes.batched(a_scales), "b_scales": shapes.batched(b_scales)}
    _core.unit_product(
        sums,
        left,
        right,
        c,
        instruction=instruction,
        min_exponents=(
            _min_exponent(instruction.read_as or left.dtype),
            _min_exponent(instruction.read_as or right.dtype),
        ),
        promote=min(promote, shapes.depth),
        block=a.block,
        **scales,
    )
    if instruction.summation == SWAPPED_PAIRS and shapes.depth and not promote:
        _keep_payloads(sums, left, right, c)
    return sums


def unit_product(
    a: Tensor,
    b: Tensor,
    c: Tensor | None,
    shapes: Shapes,
    dtype: _core.dtype,
    name: str,
    promote: int | None,
    options: CastOptions,
) -> Tensor:
    unit = _unit_named(name)
    left, right = _operand(a, as_left, -1, unit), _operand(b, as_right, -2, unit)
    instruction = _instruction(unit, left, right)
    accumulator = _accumulator(instruction, left, dtype, options)
    if promote is not None and operator.index(promote) < 1:
        raise ValueError(f"promote must be at least 1, not {promote}")
    if promote and left.scaling:
        raise ValueError("an instruction with block scales keeps its whole sum, so has no promote")

    later = [x.later_scales for x in (left, right) if x.later_scales is not None]
    if all((scales == 1).all() for scales in later):
        result = _sums(instruction, left, right, c, shapes, accumulator, promote or 0)
    else:  # as a kernel's epilogue does it, in float32
        sums = _sums(instruction, left, right, None, shapes, accumulator, promote or 0)
        with np.errstate(all="ignore"):
            values = sums.numpy() * (later[0] * later[1] if len(later) == 2 else later[0])
            if c is not None:
                values += _core.from_literal(c, "float32").numpy()
        result = _core.row_major(_core.as_tensor(values))
    return result if result.dtype is dtype else _core.converted(result, dtype, options)
