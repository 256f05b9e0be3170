# ruff: noqa: F401, I001
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias, TypedDict, overload

import numpy as np
from numpy.typing import NDArray

from ._core import CastOptions, Tensor, _Bool, _DType, _Overflow, _Rounding, _Shape, _T

_Parsed: TypeAlias = tuple[Tensor, tuple[int, ...]] | list[_Parsed] | str

def parse_text(text: str | bytes, /) -> _Parsed: ...
def print_values(t: Tensor, /) -> str: ...
def decode_varints(dst: Tensor, data: bytes, /) -> None: ...
def encode_varints(t: Tensor, /) -> bytes: ...
