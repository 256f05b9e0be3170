"""The arrays of a planar scheme, as the core decodes them."""

from typing import Literal, NamedTuple

from .._core import Tensor
from .schemes import Formula
from .storage import WHOLE

# csrc/quant/decode/plane.h and csrc/kernels/slots/decode.h say what these mean.
Packing = Literal["none", "rows", "rows, high first", "columns", "evens first", "less one"]
Precision = Literal["exact product", "single product", "single parts", "double product"]


class Plane(NamedTuple):
    """One array of a scheme, in the tensor's own orientation and rank."""

    stored: Tensor
    packing: Packing = "none"
    bits: int = 0
    table: Tensor | None = None


class Planes(NamedTuple):
    """Codes, scales and offsets in separate arrays, as in csrc/quant/decode/planar.h."""

    shape: tuple[int, ...]
    block: tuple[int, ...]
    codes: Plane
    scales: Plane
    offsets: Plane | None = None
    formula: Formula = "times scale"
    precision: Precision = "exact product"
    flat: bool = False
    groups: Tensor | None = None
    outer_scales: Plane | None = None
    outer_block: int = WHOLE
    outer_divides: bool = True
    outer_bias: float = -0.0  # which changes nothing, not even a zero


class ScaledCodes(NamedTuple):
    """A tensor whose values are its codes times their scales, under at most one global scale."""

    codes: Tensor  # one for each element
    scales: Tensor  # of the same rank, with one for each block
    block: tuple[int, ...]  # its length along each axis
    global_scale: float | None
    global_divides: bool  # or else it multiplies
