# ruff: noqa: F401, I001
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias, TypedDict, overload

import numpy as np
from numpy.typing import NDArray

from ._core import CastOptions, Tensor, _Bool, _DType, _Overflow, _Rounding, _Shape, _T
