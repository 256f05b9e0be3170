"""Products of matrices: the exact one, and those of matrix units."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from .._tensors.indirect import Rounding
from .unit_table import UNITS

__all__ = ["Probe", "from_blocked", "matmul", "probe", "to_blocked", "units"]

units: tuple[str, ...] = (*UNITS, *(name for unit in UNITS.values() for name in unit.devices))
"""The names that `matmul` takes as a `unit`: the matrix units, and then devices that have them."""


def matmul(
    a: object,
    b: object,
    dtype: object = None,
    *,
    c: object = None,
    unit: str | None = None,
    promote: int | None = None,
    rounding: Rounding | None = None,
) -> Any:
    """`a @ b + c`: exact and rounded once, or with the very bits that a matrix unit gives.

    a, b: real tensor-likes, with NumPy's rules for shapes and batches. The result is in the
        library of `a` and on its device, as with astype.
    dtype: that of the result. By default it is float32, or float64 if an input is, or int64 if
        all are integers. With a unit it is the accumulator's, float32 or float16, and any
        other narrow float is one more rounding of the float32 result.
    c: what to add, which is broadcast to the result. A unit starts its sum from it.
    unit: a name from pyscalar.units, in any letter case. float32 inputs are read as TF32.
    promote: with a unit, restart the sum every so many terms and add the parts with rounding.
    rounding: as in astype, but not 'stochastic'.

    Raises OverflowError if an integer result does not fit, ValueError for shapes that do not
    match, and TypeError or ValueError for what the unit cannot do.
    """
    from . import product

    return product.matmul(a, b, dtype, c, unit, promote, rounding)


class Probe(NamedTuple):
    """How a function adds the terms of a matrix product, as `probe` found."""

    group: int | None
    bits: int | None
    rounding: str | None
    units: tuple[str, ...]


Probe.group.__doc__ = (
    "How many terms are aligned and cut together. It is 1 for ordinary rounded additions, and "
    "None if no term was seen to lose a bit."
)
Probe.bits.__doc__ = "The fraction bits that a term keeps below the largest one, or None."
Probe.rounding.__doc__ = "How a sum is rounded, or None if the dtype's range cannot show it."
Probe.units.__doc__ = "The matrix units that give the function's very bits. It may be empty."


def probe(function: Callable[[Any, Any], object], dtype: object) -> Probe:
    """Find out how `function(a, b)`, which multiplies two matrices, adds its terms.

    It is called a few times with NumPy arrays of `dtype` and shape (128, 128), and may return any
    tensor-like. Raises ValueError if what it returns is not their product.
    """
    from . import probing

    return Probe(*probing.probe(function, dtype))


def to_blocked(scales: object) -> Any:
    """A matrix of block scales in the flat order that cuBLAS and CUTLASS take on Blackwell.

    That order has tiles of 128 rows and 4 columns, which are filled up with zero bits. The result
    is in the library of `scales`. Raises ValueError unless it has two axes.
    """
    from . import scale_tiles

    return scale_tiles.to_blocked(scales)


def from_blocked(blocked: object, shape: Sequence[int]) -> Any:
    """The matrix of scales of `shape` from which to_blocked gives these elements.

    Raises ValueError if `blocked` does not have as many as that shape's tiles.
    """
    from . import scale_tiles

    return scale_tiles.from_blocked(blocked, shape)
