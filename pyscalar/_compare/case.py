"""Two tensors under one rule. Each pass over them is made when it is first needed."""

from __future__ import annotations

import math
import operator
import warnings
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .. import _core
from .._tensors.indirect import dense
from .figures import Figures, count_piece, measure_piece, merge_figures, position_of
from .lists import expected_source, source_of
from .pieces import Corner, Reduction, reduce
from .rule import Request
from .sources import ChangedError, Source
from .survey import Survey, merge_surveys, survey_piece


class ShapeError(ValueError):
    """The two tensors cannot be paired up."""


def _broadcasts(shape: Corner, to: Corner) -> bool:
    pairs = zip(reversed(shape), reversed(to), strict=False)
    return len(shape) <= len(to) and all(n in (1, wanted) for n, wanted in pairs)


def atol_of(atol: Any) -> Any:
    """A Source for an `atol` that has axes, and any other as it is."""
    if isinstance(atol, int | float) or not (isinstance(atol, list | tuple) or np.ndim(atol)):
        return atol
    return source_of(atol)


def _pick(position: tuple[NDArray[np.int64], ...], corner: Corner, piece: Any) -> list[Any]:
    """Which of the positions lie in a piece, and the values there."""
    inside = np.ones(len(position[0]), bool)
    for at, start, length in zip(position, corner, piece.shape, strict=True):
        inside &= (at >= start) & (at < start + length)
    values = piece if isinstance(piece, np.ndarray) else dense(piece).numpy()
    spans = zip(position, corner, piece.shape, strict=True)
    picked = values.squeeze()[tuple(at[inside] - start for at, start, n in spans if n != 1)]
    return [(np.flatnonzero(inside), _core.from_literal(picked, _core.complex128).numpy())]


class Case:
    def __init__(self, actual: object, expected: object, request: Request) -> None:
        self.actual = source_of(actual)
        self.rule = request.rule_for(self.actual.dtype)
        self.expected = expected_source(expected, self.rule)
        self.atol: Source | None = request.atol
        self.format_name = (request.format or self.actual.dtype).name
        self.shape = self.actual.shape
        self.size = math.prod(self.shape)
        self._check_shapes(request.broadcast)
        drops_imaginary = self.expected.dtype.kind == "c" and not self.rule.is_complex
        if (
            drops_imaginary
            and self.rule.options.overflow != "raise"
            and self.rule.format.kind != "b"
        ):
            message = "Casting complex values to real discards the imaginary part"
            warnings.warn(message, np.exceptions.ComplexWarning, stacklevel=5)

    def _check_shapes(self, broadcast: bool) -> None:
        shape = self.expected.shape
        if shape != self.shape and not (broadcast and _broadcasts(shape, self.shape)):
            raise ShapeError(f"the shapes differ: actual {self.shape}, expected {shape}")
        if self.atol and not _broadcasts(self.atol.shape, self.shape):
            raise ValueError(
                f"atol has shape {self.atol.shape}, which does not broadcast to {self.shape}"
            )

    @property
    def _sources(self) -> list[Source]:
        return [self.actual, self.expected, *([self.atol] if self.atol else [])]

    def count_mismatches(self) -> int:
        """Faster than the figures."""
        return int(reduce(Reduction(partial(count_piece, self.rule), operator.add), self._sources))

    @cached_property
    def figures(self) -> Figures:
        return reduce(Reduction(partial(measure_piece, self.rule), merge_figures), self._sources)

    @cached_property
    def survey(self) -> Survey:
        whole = self.shape, self.figures.maxima.abs, self.figures.expected_rms(self.size)
        visit = partial(survey_piece, self.rule, whole)
        survey = reduce(Reduction(visit, merge_surveys), self._sources)
        if survey.grades.sum() != self.figures.counts.mismatches:
            raise ChangedError
        return survey

    def expected_at(self, indices: NDArray[np.int64]) -> NDArray[np.complex128]:
        """The expected values at row-major indices of the whole, in one more pass."""
        shape = self.expected.shape
        spans = zip(position_of(indices, self.shape)[-len(shape) :], shape, strict=True)
        position = tuple(at * (length != 1) for at, length in spans)
        values = np.empty(len(indices), np.complex128)
        for where, found in reduce(
            Reduction(partial(_pick, position), operator.add), [self.expected]
        ):
            values[where] = found
        return values
