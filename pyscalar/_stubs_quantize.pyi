# ruff: noqa: F401, I001
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias, TypedDict, overload

import numpy as np
from numpy.typing import NDArray

from ._core import CastOptions, Tensor, _Bool, _DType, _Overflow, _Rounding, _Shape, _T
from ._stubs_decode import _QuantizedParts

def quantize_affine(parts: _QuantizedParts, src: Tensor, /) -> None: ...
def quantize_blocks(
    parts: _QuantizedParts, src: Tensor, round_up: _Bool, options: CastOptions, /
) -> None: ...
