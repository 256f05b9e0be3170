"""What `matmul` does: it checks its arguments, and works out the exact product itself."""

import math
from collections.abc import Iterator
from typing import Any

from .. import _core
from .._core import CastOptions, Tensor
from .._interop import outputs
from .._tensors.indirect import IndirectTensor, Rounding, dense
from .shapes import Shapes, as_left, as_right
from .unit_product import unit_product

# A quantized or sparse operand is made dense about this many elements at a time.
_TILE_ELEMENTS = 1 << 21


def _default_dtype(operands: list[Tensor]) -> _core.dtype:
    dtypes = [_core.float32 if t.is_quantized else t.dtype for t in operands]
    if _core.float64 in dtypes:
        return _core.float64
    return _core.float32 if any(dtype.kind == "f" for dtype in dtypes) else _core.int64


def _tiles(t: Tensor, axis: int) -> Iterator[tuple[slice, Tensor]]:
    """Dense parts of an operand along the axis that the result keeps, and where they lie."""
    if not isinstance(t, IndirectTensor) or t.ndim < 2 or t.size <= _TILE_ELEMENTS:
        yield slice(None), dense(t)
        return
    step = 16 * math.ceil(_TILE_ELEMENTS * t.shape[axis] / t.size / 16)
    for start in range(0, t.shape[axis], step):
        part = slice(start, start + step)
        yield part, dense(t[..., part] if axis == -1 else t[..., part, :])


def _exact_product(
    a: Tensor, b: Tensor, c: Tensor | None, shapes: Shapes, dtype: _core.dtype, options: CastOptions
) -> Tensor:
    result = _core.empty(dtype, shapes.matrices)
    for rows, a_tile in _tiles(a, -2):
        left = shapes.batched(as_left(a_tile.numpy()))
        for columns, b_tile in _tiles(b, -1):
            right = shapes.batched(as_right(b_tile.numpy()))
            addend = None if c is None else c[..., rows, columns]
            _core.exact_product(result[..., rows, columns], left, right, addend, options)
    return result


def matmul(
    a: object,
    b: object,
    dtype: object,
    c: object,
    unit: str | None,
    promote: int | None,
    rounding: Rounding | None,
) -> Any:
    if rounding == "stochastic":
        raise ValueError("a product takes only the deterministic rounding modes")
    options = CastOptions(rounding)
    operands = [_core.borrow(x) for x in ((a, b) if c is None else (a, b, c))]
    if any(t.dtype.kind == "c" for t in operands):
        raise TypeError("a product takes real operands, not complex ones")
    left, right = operands[:2]
    shapes = Shapes(left.shape, right.shape)
    addend = None if c is None else shapes.addend(operands[2])
    if dtype is None and unit is None:
        # A Python number widens the result only from an integer to a float.
        is_number = type(c) in (bool, int, float) or operands[-1].is_wrapped_number
        dtype = _default_dtype(operands[:2] if is_number else operands)
        if is_number and dtype is _core.int64 and operands[-1].dtype.kind == "f":
            dtype = _core.float32
    target = _core.dtype("float32" if dtype is None else dtype)
    if target.kind in "bc":
        raise TypeError(f"a product gives a float or an integer dtype, not {target}")
    if unit is not None:
        result = unit_product(left, right, addend, shapes, target, unit, promote, options)
    elif promote is not None:
        raise ValueError("promote needs a unit, since the exact product rounds only once")
    else:
        result = _exact_product(left, right, addend, shapes, target, options)
    return outputs.like(a, _core.from_bytes(result, target, shapes.result))
