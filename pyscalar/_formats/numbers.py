"""Python numbers and lists on their way to a float format."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .. import _core
from .._core import CastOptions, Tensor


def _number_at(nested: object, position: Sequence[Any]) -> Any:
    while isinstance(nested, list | tuple):
        nested, position = nested[position[0]], position[1:]
    return _core.item(nested, *position)


def widened(nested: object, format: object, dtype: object, options: CastOptions) -> Tensor:
    """The numbers in float64, or in complex128 for a complex `dtype`, ready to be rounded.

    An integer that float64 may not hold is rounded to `format` here, from its exact value.
    """
    is_complex = _core.dtype(dtype).kind == "c"
    wide = _core.converted(nested, _core.complex128 if is_complex else _core.float64, options)
    values = wide.numpy().reshape(-1)
    for index in np.flatnonzero(np.abs(values.real) >= 2**53).tolist():
        number = _number_at(nested, np.unravel_index(index, wide.shape))
        if isinstance(number, int):
            values[index] = _core.rounded_integer(number, format, options, wide.shape, index)
    return wide
