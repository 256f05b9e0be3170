# ruff: noqa: F401, I001
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias, TypedDict, overload

import numpy as np
from numpy.typing import NDArray

from ._core import CastOptions, Tensor, _Bool, _DType, _Overflow, _Rounding, _Shape, _T

_SparseParts: TypeAlias = tuple[Tensor, Tensor, tuple[int, ...], _Bool]

def from_numbers(
    numbers: tuple[Any, ...], shape: _Shape, dtype: object, options: CastOptions, /
) -> Tensor: ...
def sparse_check(parts: _SparseParts, /) -> None: ...
def sparse_item(parts: _SparseParts, /) -> Any: ...
def sparse_coalesce(parts: _SparseParts, /) -> tuple[Tensor, Tensor]: ...
def sparse_to_dense(dst: Tensor, parts: _SparseParts, options: CastOptions, /) -> None: ...
