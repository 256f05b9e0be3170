# ruff: noqa: F401, I001
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias, TypedDict, overload

import numpy as np
from numpy.typing import NDArray

from ._core import CastOptions, Tensor, _Bool, _DType, _Overflow, _Rounding, _Shape, _T

_QuantizedParts: TypeAlias = tuple[Tensor, Tensor, Tensor, int, int]

_Plane: TypeAlias = tuple[Tensor, str, int, Tensor | None]
_Request: TypeAlias = tuple[Tensor, CastOptions, tuple[Sequence[int], Sequence[int]] | None]

def decode_planar(
    request: _Request,
    geometry: tuple[_Shape, _Bool, _Shape, Tensor | None],
    planes: tuple[_Plane, _Plane, _Plane | None, str, str],
    outer_scales: tuple[_Plane | None, int, _Bool, float],
    /,
) -> None: ...
def decode_ggml(
    request: _Request, number: int, shape: _Shape, blocks: Tensor, grid: Tensor | None, /
) -> None: ...
def ggml_types() -> tuple[tuple[str, int, int, int, _Bool], ...]: ...
def check_scales(scales: Tensor, /) -> None: ...
def check_zero_points(zeros: Tensor, codes: object, fractional: _Bool, /) -> None: ...
