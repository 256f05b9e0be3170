# ruff: noqa: F401, I001
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias, TypedDict, overload

import numpy as np
from numpy.typing import NDArray

from ._core import CastOptions, Tensor, _Bool, _DType, _Overflow, _Rounding, _Shape, _T

def ulp_distance(a: Tensor, b: Tensor, /) -> Tensor: ...

# A rule, and one piece each of actual, expected and atol. csrc/python/api/compare.c lays out the
# results, which the records in pyscalar/_compare/ read.
_Pieces: TypeAlias = tuple[tuple[Any, ...], object, object, object]

def count_mismatches(pieces: _Pieces, /) -> int: ...
def compare_figures(pieces: _Pieces, /) -> tuple[Any, ...]: ...
def compare_survey(
    pieces: _Pieces, shape: Sequence[int], corner: Sequence[int], max_abs: float, rms: float, /
) -> tuple[Any, ...]: ...
def summarize(x: object, /) -> tuple[Any, ...]: ...
