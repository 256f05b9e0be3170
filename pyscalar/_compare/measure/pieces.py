"""Reduces operands side by side, in pieces of bounded size. Dask's chunks are pieces too."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import numpy as np

from ..._tensors import indirect
from .operands import Box, DaskOperand, Operand, array_operand

T = TypeVar("T")
Corner = tuple[int, ...]

# How many results one Dask task merges.
_FAN_IN = 8
# One piece in this many is read. A prime keeps in step with no tile.
_THINNING = 17


@dataclass(frozen=True)
class Reduction(Generic[T]):
    """`visit` takes a piece's first index and its values from each operand. Neither the pieces nor
    the order of merging may change the result. Both functions must pickle."""

    visit: Callable[..., T]
    merge: Callable[[T, T], T]


def _broadcast_box(box: Box, shape: Sequence[int]) -> Box:
    """The part of a tensor of this shape that broadcasts to a box."""
    spans = box[len(box) - len(shape) :]
    return tuple(range(1) if n == 1 else span for n, span in zip(shape, spans, strict=True))


def _reduce_here(
    reduction: Reduction[T], operands: Sequence[Operand], origin: Corner, thinly: bool = False
) -> T:
    readers = [(operand.open(), operand.shape) for operand in operands]
    shape = operands[0].shape

    def visit(box: Box) -> T:
        corner = tuple(start + span.start for start, span in zip(origin, box, strict=True))
        pieces = [read(box if own == shape else _broadcast_box(box, own)) for read, own in readers]
        return reduction.visit(corner, *pieces)

    limit = min(operand.piece_size for operand in operands)
    boxes = indirect.boxes(shape, min(limit, math.prod(shape) // _THINNING**2) if thinly else limit)
    if thinly:
        boxes = itertools.islice(boxes, _THINNING // 2, None, _THINNING)
    return functools.reduce(reduction.merge, map(visit, boxes))


def reduce(reduction: Reduction[T], operands: Sequence[Operand], thinly: bool = False) -> T:
    """The first operand gives the shape, to which the others broadcast. `thinly` allows it to read
    only evenly spread pieces of a large tensor."""
    if any(isinstance(operand, DaskOperand) for operand in operands):
        return _reduce_with_dask(reduction, operands)
    return _reduce_here(reduction, operands, (0,) * len(operands[0].shape), thinly)


# ---- Dask ----


class _Window(Operand):
    """A box of another operand."""

    def __init__(self, box: Box, whole: Operand) -> None:
        self._box, self._whole = box, whole
        self.shape, self.dtype = tuple(map(len, box)), whole.dtype
        self.piece_size = whole.piece_size

    def open(self) -> Callable[[Box], Any]:
        read = self._whole.open()
        return lambda box: read(
            tuple(
                outer[inner.start : inner.stop] for outer, inner in zip(self._box, box, strict=True)
            )
        )


def _reduce_chunk(reduction: Reduction[T], box: Box, views: Sequence[Any], *chunks: Any) -> T:
    operands = [
        chunk
        if isinstance(chunk, Operand)
        else array_operand(chunk if view is None else chunk.view(view))
        for chunk, view in zip(chunks, views, strict=True)
    ]
    if operands[0].shape != tuple(map(len, box)):
        raise ValueError(f"a Dask chunk has shape {operands[0].shape}, not the one declared")
    return _reduce_here(reduction, operands, tuple(span.start for span in box))


def _as_codes(array: Any) -> tuple[Any, Any]:
    """distributed cannot send chunks of float8_e5m2 or complex32, so those travel as integers.
    Returns the array to send, and the dtype to view its chunks as, if any."""
    if array.dtype.isbuiltin != 2 or array.dtype.kind == "V":
        return array, None
    codes = np.dtype(f"u{array.dtype.itemsize}")
    return array.map_blocks(np.ndarray.view, codes, dtype=codes), array.dtype


def _chunks_of(
    operand: Operand, shape: Corner, chunks: Any, boxes: Sequence[Box]
) -> tuple[Any, Any]:
    """What each task reads of an operand, and the dtype to view it as, if any."""
    import dask.array

    if isinstance(operand, DaskOperand):
        array, view = _as_codes(operand.array)
        return dask.array.broadcast_to(array, shape).rechunk(chunks).to_delayed().ravel(), view
    boxes = [_broadcast_box(box, operand.shape) for box in boxes]
    if operand.piece_size == Operand.piece_size:
        read = operand.open()
        return [array_operand(read(box)) for box in boxes], None
    # Packed or sparse data is sent as it is, once, and each task decodes its own part.
    whole = dask.delayed(operand, traverse=False)
    return [dask.delayed(functools.partial(_Window, box))(whole) for box in boxes], None


def _reduce_with_dask(reduction: Reduction[T], operands: Sequence[Operand]) -> T:
    import dask.array

    shape = operands[0].shape
    lead = max((s.array for s in operands if isinstance(s, DaskOperand)), key=lambda a: a.size)
    chunks = dask.array.broadcast_to(lead, shape).chunks
    edges = (itertools.pairwise([0, *itertools.accumulate(lengths)]) for lengths in chunks)
    boxes = list(itertools.product(*([range(*ends) for ends in axis] for axis in edges)))
    columns, views = zip(*(_chunks_of(s, shape, chunks, boxes) for s in operands), strict=True)
    results = [
        dask.delayed(functools.partial(_reduce_chunk, reduction, box, views))(*parts)
        for box, *parts in zip(boxes, *columns, strict=True)
    ]
    merge = dask.delayed(functools.partial(functools.reduce, reduction.merge))
    while len(results) > 1:
        results = [merge(results[at : at + _FAN_IN]) for at in range(0, len(results), _FAN_IN)]
    result: T = results[0].compute()
    return result
