"""What a converter does to one tensor, in both directions."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ... import _core
from ..._core import Tensor
from ..._quant.ggml import select_rows
from ..._tensors.indirect import dense
from ..checkpoint import Entry

Shape = tuple[int, ...]


def part(t: Tensor, key: tuple[Any, ...]) -> Tensor:
    """Indexes the first axes as NumPy does. ggml's blocks stay as they are."""
    if not key:
        return t
    if (rows := select_rows(t, key)) is not None:
        return rows
    if isinstance(key[0], np.ndarray):
        return _core.as_tensor(dense(t).numpy()[key])
    return dense(t[key])


class Step:
    text: str  # for `how`

    def apply(self, t: Tensor) -> Tensor:
        raise NotImplementedError

    def undo(self, t: Tensor, original: Entry) -> Tensor:
        raise NotImplementedError

    def shape_before(self, shape: Shape) -> Shape:
        return shape


class Transpose(Step):
    text = "transposed"

    def apply(self, t: Tensor) -> Tensor:
        return t.T

    def undo(self, t: Tensor, original: Entry) -> Tensor:
        return t.T

    def shape_before(self, shape: Shape) -> Shape:
        return shape[::-1]


TRANSPOSE = Transpose()


class Reshape(Step):
    """Adds or drops axes of length 1."""

    text = "reshaped"

    def __init__(self, before: Shape, after: Shape) -> None:
        self._before, self._after = before, after

    def apply(self, t: Tensor) -> Tensor:
        return dense(t).reshape(self._after)

    def undo(self, t: Tensor, original: Entry) -> Tensor:
        return dense(t).reshape(self._before)

    def shape_before(self, shape: Shape) -> Shape:
        return self._before


class Reorder(Step):
    """The port's row i is the original's row `order[i]`."""

    def __init__(self, text: str, order: NDArray[np.intp]) -> None:
        self.text, self._order = text, order

    def apply(self, t: Tensor) -> Tensor:
        return part(t, (self._order,)) if t.shape[:1] == self._order.shape else t

    def undo(self, t: Tensor, original: Entry) -> Tensor:
        return part(t, (np.argsort(self._order),))


ROTARY = "rotary order"


def rotary_order(rows: int, heads: int) -> NDArray[np.intp]:
    """transformers rotates a head's first half against its second, and llama.cpp its neighbours."""
    return np.arange(rows).reshape(heads, 2, -1).swapaxes(1, 2).ravel()


class AddOne(Step):
    """In float32, which may round."""

    text = "stored plus one"

    def apply(self, t: Tensor) -> Tensor:
        return _core.as_tensor(_core.from_literal(t, _core.float32).numpy() + np.float32(1))

    def undo(self, t: Tensor, original: Entry) -> Tensor:
        stored = _core.from_literal(t, _core.float32).numpy()
        less_one = stored - np.float32(1)
        if original.shape != t.shape:
            return _core.as_tensor(less_one)
        # Of all the values that round to a stored one, the original's is as good as any.
        wanted = _core.from_literal(original.read(), _core.float32)
        sums = _core.from_literal(self.apply(wanted), dense(t).dtype).numpy()
        return _core.as_tensor(np.where(sums == stored, wanted.numpy(), less_one))


def shape_before(shape: Shape, steps: Sequence[Step]) -> Shape:
    for step in reversed(steps):
        shape = step.shape_before(shape)
    return shape
