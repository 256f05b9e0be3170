"""A tensor on its way to a file: described at once, and produced a piece at a time."""

import math
from collections.abc import Callable, Iterable, Iterator

import numpy as np

from ... import _core
from ..._core import Tensor
from ..._tensors.indirect import IndirectTensor, boxes, dense, slices
from ..checkpoint import Entry

Progress = Callable[[int], object]

PIECE_BYTES = 16 << 20


class Pending:
    """`pieces` is called once, when it is time to write, and gives the elements in row-major order.

    With a `scheme`, it gives one quantized tensor, the whole, and `dtype` is of no account.
    """

    def __init__(
        self,
        shape: Iterable[int],
        dtype: object,
        pieces: Callable[[], Iterable[object]],
        scheme: str | None = None,
    ) -> None:
        self.shape = tuple(shape)
        self.dtype = _core.dtype(dtype)
        self.pieces = pieces
        self.scheme = scheme
        self.size = math.prod(self.shape)

    @staticmethod
    def of(t: Tensor) -> "Pending":
        """A dense tensor that was made for this file, and is not to be held in memory for long."""
        return Pending(t.shape, t.dtype, lambda: _split(t))

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.bits // 8

    def in_place(self) -> Tensor | None:
        """The tensor itself, if memory or a mapped file already holds the bytes to be written."""
        return None

    def chunks(self, progress: Progress) -> Iterator[np.ndarray[tuple[int], np.dtype[np.uint8]]]:
        """The bytes, row-major and little-endian, with float4 in pairs."""
        count, held = 0, np.empty(0, np.uint8)
        for piece in map(dense, self.pieces()):
            if piece.dtype is not self.dtype:
                raise ValueError(f"a piece of a {self.dtype} tensor is {piece.dtype}")
            data = as_bytes(piece)
            if self.dtype.bits == 4:
                codes = np.concatenate([held, data])
                paired, held = np.split(codes, [codes.size - codes.size % 2])
                data = (paired[::2] & 15) | (paired[1::2] << 4)
            yield data
            count += piece.size
            progress(piece.size)
        if count != self.size:
            raise ValueError(f"the pieces of a tensor of shape {self.shape} hold {count} elements")


class Existing(Pending):
    """A tensor that needs no work, other than a change of layout."""

    def __init__(self, t: Tensor, read: Callable[[], Tensor] | None = None) -> None:
        self.read = get = read or (lambda: t)
        scheme = getattr(t, "scheme", None)
        super().__init__(t.shape, t.dtype, lambda: [get()] if scheme else _split(get()), scheme)

    def in_place(self) -> Tensor | None:
        t = self.read()
        if isinstance(t, IndirectTensor) or t.dtype.bits < 8:
            return None
        array = t.numpy()
        return t if array.flags.c_contiguous and array.dtype.isnative else None


def as_bytes(t: Tensor) -> np.ndarray[tuple[int], np.dtype[np.uint8]]:
    array = t.numpy()
    if not (array.flags.c_contiguous and array.dtype.isnative):
        array = _core.from_literal(t).numpy()
    return array.reshape(-1).view(np.uint8)


def _split(t: Tensor) -> Iterator[Tensor]:
    if t.device != "cpu":
        t = dense(t)
    for box in boxes(t.shape, PIECE_BYTES // t.dtype.itemsize):
        yield t[slices(box)]


def as_pending(name: str, x: object) -> Pending:
    if isinstance(x, Pending):
        return x
    if isinstance(x, Entry) and x.copies:
        return Pending(x.shape, x.kind, lambda: _split(x.read()))
    if isinstance(x, Entry):
        return Existing(x.read(), x.read)
    try:
        t = _core.borrow(x)
    except (TypeError, ValueError) as error:
        raise type(error)(f"cannot save {name!r}: {error}") from None
    if t.device == "meta":
        raise ValueError(f"cannot save {name!r}: a meta tensor has no data")
    return Existing(t)
