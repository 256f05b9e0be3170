"""NumPy's rules for the shapes of a product, which the extension leaves to Python."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from .. import _core
from .._core import Tensor
from .._tensors.indirect import dense


class Shapes:
    """A product seen as a batch of matrices. A vector is a row of `a` or a column of `b`."""

    def __init__(self, a: tuple[int, ...], b: tuple[int, ...]) -> None:
        problem = f"cannot multiply shapes {a} and {b}"
        if not a or not b:
            raise ValueError(f"{problem}: an operand needs at least one axis")
        self.rows, self.depth = (1, *a)[-2:]
        depth, self.columns = b[-2:] if len(b) > 1 else (*b, 1)
        if depth != self.depth:
            raise ValueError(f"{problem}: one sums over {self.depth} terms, the other over {depth}")
        try:
            self.batch = np.broadcast_shapes(a[:-2], b[:-2])
        except ValueError:
            raise ValueError(f"{problem}: their batches do not broadcast") from None
        self.result = (*self.batch, *a[-2:-1], *b[1:][-1:])
        self.matrices = (*self.batch, self.rows, self.columns)

    def batched(self, matrices: NDArray[Any]) -> Tensor:
        """Matrices with every axis of the batch."""
        if matrices.shape[:-2] != self.batch:
            matrices = np.broadcast_to(matrices, (*self.batch, *matrices.shape[-2:]))
        return _core.as_tensor(matrices)

    def addend(self, c: object) -> Tensor:
        values = dense(c).numpy()
        try:
            return _core.as_tensor(np.broadcast_to(values, self.result).reshape(self.matrices))
        except ValueError:
            raise ValueError(
                f"c has shape {values.shape}, which does not broadcast to the product's "
                f"{self.result}"
            ) from None


def as_left(x: NDArray[Any]) -> NDArray[Any]:
    return x if x.ndim > 1 else x[None]


def as_right(x: NDArray[Any]) -> NDArray[Any]:
    return x if x.ndim > 1 else x[:, None]
