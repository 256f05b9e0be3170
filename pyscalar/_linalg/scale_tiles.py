"""Block scales in the tiles of cuBLAS and CUTLASS.

A tile has 128 rows and 4 columns. Its rows 0, 32, 64 and 96 come first, then 1, 33, 65 and 97,
and so on. The tiles themselves are in row-major order.
"""

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from .. import _core
from .._interop import outputs
from .._tensors.indirect import dense

# From (tile row, 32 rows, row, tile column, column) to the stored order, and back.
_AXES = (0, 3, 2, 1, 4)


def _tile_counts(shape: Sequence[int]) -> tuple[int, int]:
    if len(shape) != 2 or min(map(operator.index, shape)) < 0:
        raise ValueError(f"block scales are a matrix, so cannot have shape {tuple(shape)}")
    return -(-shape[0] // 128), -(-shape[1] // 4)


def to_blocked(scales: object) -> Any:
    matrix = dense(scales).numpy()
    down, across = _tile_counts(matrix.shape)
    padded = np.zeros((128 * down, 4 * across * matrix.itemsize), np.uint8).view(matrix.dtype)
    padded[: matrix.shape[0], : matrix.shape[1]] = matrix
    tiles = _core.from_literal(padded.reshape(down, 4, 32, across, 4).transpose(_AXES))
    return outputs.like(scales, tiles.reshape(-1))


def from_blocked(blocked: object, shape: Sequence[int]) -> Any:
    stored = dense(blocked).numpy()
    down, across = _tile_counts(shape)
    if stored.size != 512 * down * across:
        raise ValueError(
            f"the tiles of scales of shape {tuple(shape)} have {512 * down * across} elements, "
            f"not {stored.size}"
        )
    tiles = stored.reshape(down, across, 32, 4, 4).transpose(_AXES)
    padded = tiles.reshape(128 * down, 4 * across)
    return outputs.like(blocked, _core.from_literal(padded[: shape[0], : shape[1]]))
