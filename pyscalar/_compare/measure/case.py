"""Two tensors under one rule, and the passes over them."""

from __future__ import annotations

import math
import operator
import warnings
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ... import _core
from ..._tensors.indirect import dense
from .figures import measure_piece, merge_figures, position_of
from .lists import expected_operand
from .operands import PIECE_BYTES, IncomparableError, Operand
from .outcome import Outcome
from .pieces import Corner, Reduction, T, reduce
from .profile import Needs, Profile, Whole, merge_profiles, profile_piece
from .rule import Rule

_LARGE = 1 << 21


def _broadcasts(shape: Corner, to: Corner) -> bool:
    pairs = zip(reversed(shape), reversed(to), strict=False)
    return len(shape) <= len(to) and all(n in (1, wanted) for n, wanted in pairs)


def _pick(position: tuple[NDArray[np.int64], ...], corner: Corner, piece: Any) -> list[Any]:
    """Which of the positions lie in a piece, and the values there."""
    inside = np.ones(len(position[0]), bool)
    for at, start, length in zip(position, corner, piece.shape, strict=False):
        inside &= (at >= start) & (at < start + length)
    values = piece if isinstance(piece, np.ndarray) else dense(piece).numpy()
    spans = zip(position, corner, piece.shape, strict=False)
    picked = values.squeeze()[tuple(at[inside] - start for at, start, n in spans if n != 1)]
    return [(np.flatnonzero(inside), _core.from_literal(picked, _core.complex128).numpy())]


def _wide(piece: Any) -> NDArray[Any]:
    t = dense(piece)
    return _core.from_literal(t, _core.complex128 if t.dtype.kind == "c" else _core.float64).numpy()


def _atol_for(rule: Rule, expected: Any, tolerances: Mapping[str, Any]) -> Any:
    """The core takes one tensor of tolerances, so any others are added to it here."""
    if len(tolerances) == 1 and "rtol" not in tolerances and not rule.atol:
        return next(iter(tolerances.values()))
    total: Any = rule.atol
    for name, piece in tolerances.items():
        values = _wide(piece)
        if (values < 0).any() or (name == "rtol" and np.isnan(values).any()):
            raise ValueError(f"{name} must not be negative or NaN")
        with np.errstate(all="ignore"):
            if name == "rtol":
                values = np.minimum(values, _core.float64.max) * abs(_wide(expected))
            total = total + values
    return total


def _visit(
    visit: Callable[..., T], rule: Rule, names: tuple[str, ...], corner: Corner, *pieces: Any
) -> T:
    actual, expected, *tolerances = pieces
    atol = _atol_for(rule, expected, dict(zip(names, tolerances, strict=True))) if names else None
    return visit(rule, corner, actual, expected, atol)


def _passes(rule: Rule, corner: Corner, actual: Any, expected: Any, atol: Any) -> bool:
    return _core.compare_passes(rule, actual, expected, atol)


class Case:
    """`tolerances` has those that are tensors, by name."""

    def __init__(
        self,
        actual: Operand,
        expected: object,
        rule: Rule,
        tolerances: Mapping[str, Operand],
        format_name: str,
        broadcast: bool,
    ) -> None:
        self.actual, self.expected = actual, expected_operand(expected, rule)
        self.rule, self.tolerances, self.format_name = rule, tolerances, format_name
        self.shape, shape = actual.shape, self.expected.shape
        if shape != self.shape and not (broadcast and _broadcasts(shape, self.shape)):
            raise IncomparableError(f"the shapes differ: actual {self.shape}, expected {shape}")
        for name, tolerance in tolerances.items():
            if tolerance.dtype.kind == "c":
                raise TypeError(f"{name} must be real, not {tolerance.dtype}")
            if not _broadcasts(tolerance.shape, self.shape):
                raise ValueError(
                    f"{name} has shape {tolerance.shape}, which does not broadcast to {self.shape}"
                )
            if (
                name == "rtol" or len(tolerances) > 1 or rule.atol
            ):  # bounds the temporaries of _atol_for
                tolerance.piece_size = min(tolerance.piece_size, PIECE_BYTES // 16)
        drops_imaginary = self.expected.dtype.kind == "c" and not rule.is_complex
        if drops_imaginary and rule.options.overflow != "raise" and rule.format.kind != "b":
            message = "Casting complex values to real discards the imaginary part"
            warnings.warn(message, np.exceptions.ComplexWarning, stacklevel=6)

    def _reduce(
        self, visit: Callable[..., T], merge: Callable[[T, T], T], thinly: bool = False
    ) -> T:
        reduction = Reduction(partial(_visit, visit, self.rule, tuple(self.tolerances)), merge)
        return reduce(reduction, [self.actual, self.expected, *self.tolerances.values()], thinly)

    def plainly_passes(self) -> bool:
        """Faster than `measure`, which has the last word if this is false."""
        return bool(self._reduce(_passes, operator.and_))

    def measure(self) -> Outcome:
        figures = self._reduce(measure_piece, merge_figures)
        several = max(self.expected.shape, default=1) > 1
        if figures.only_nans and several and self.rule.equal_nan and not self.rule.only_nans_pass:
            self.rule = self.rule._replace(equal_nan=False)
            figures = self._reduce(measure_piece, merge_figures)
        names = tuple(self.tolerances)
        return Outcome(self.rule, self.format_name, self.shape, self.actual.storage, names, figures)

    def profile(self, outcome: Outcome) -> Profile:
        figures = outcome.figures
        whole = Whole(self.shape, figures.maxima.abs, figures.expected_rms(outcome.size))
        visit = partial(profile_piece, whole)
        # It costs many times the first pass, and a part tells as much where errors are everywhere.
        if outcome.size >= _LARGE and 8 * figures.counts.mismatches >= outcome.size:
            part = self._reduce(visit, merge_profiles, thinly=True)
            if part.histogram.sum() == outcome.size:
                return part
            if part.stands_for(figures, self.shape):
                maxima = figures.maxima
                needs = Needs(2**64 - 1, maxima.ulp_error, maxima.abs, math.inf, math.inf)
                return part._replace(needs=needs, is_partial=True)
        return self._reduce(visit, merge_profiles)

    def values_at(self, operand: Operand, indices: NDArray[np.int64]) -> NDArray[np.complex128]:
        """An operand's values at row-major indices of the whole, in one more pass."""
        shape = operand.shape
        spans = zip(
            position_of(indices, self.shape)[len(self.shape) - len(shape) :], shape, strict=True
        )
        position = tuple(at * (length != 1) for at, length in spans) or (0 * indices,)
        values = np.empty(len(indices), np.complex128)
        for where, found in reduce(Reduction(partial(_pick, position), operator.add), [operand]):
            values[where] = found
        return values
