# ruff: noqa: F401, I001
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias, TypedDict, overload

import numpy as np
from numpy.typing import NDArray

from ._core import CastOptions, Tensor, _Bool, _DType, _Overflow, _Rounding, _Shape, _T

_QuantizedParts: TypeAlias = tuple[Tensor, Tensor, Tensor, int, int]

def quantized_check(parts: _QuantizedParts, /) -> None: ...
def dequantize(dst: Tensor, parts: _QuantizedParts, options: CastOptions, /) -> None: ...
