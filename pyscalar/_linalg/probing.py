"""Finds how a function adds, from sums of two or three terms and from random hard ones."""

import math
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .. import _core
from .._tensors.indirect import dense
from .product import matmul
from .unit_table import UNITS

# A size that every kernel takes, and too short a sum for one to split or promote.
_SIDE = 128
_Terms = dict[int, float]  # by position, each a small multiple of a power of two
_ROUNDINGS = {
    # The steps beyond a power of two, for 3/4 and -3/4 of a step and for half a step.
    (0, 0, 0): "toward_zero",
    (1, 0, 1): "toward_positive",
    (0, -1, 0): "toward_negative",
    (1, -1, 0): "nearest_even",
    (1, -1, 1): "nearest_away",
}


class _Subject:
    """The function, and the range of the terms that its dtype can make."""

    def __init__(self, function: Callable[[Any, Any], object], dtype: _core.dtype) -> None:
        self.function, self.dtype = function, dtype
        # A float16 accumulator holds the large term, and the least is a product of subnormals.
        self.top = min(int(math.log2(dtype.max)), 7)
        self.bottom = max(int(math.log2(dtype.smallest_subnormal)), -12)
        self.large = 4.0**self.top
        self.depths = range(1, 2 * (self.top - self.bottom) + 1)

    def matrix(self, values: object) -> NDArray[Any]:
        return _core.from_literal(values, self.dtype, overflow="saturate").numpy()

    def product(self, a: NDArray[Any], b: NDArray[Any]) -> _core.Tensor:
        result = _core.from_literal(dense(self.function(a.copy(), b.copy())))
        if result.shape != (_SIDE, _SIDE) or result.dtype.kind != "f":
            raise ValueError(
                f"the function gave {result.dtype} of shape {result.shape} for two matrices of "
                f"shape {a.shape}, so it does not multiply them"
            )
        return result

    def sums(self, cases: Iterable[_Terms]) -> list[float]:
        """Each case is one row times one column, on the diagonal of a single product."""
        listed = list(cases)
        a, b = np.zeros((_SIDE, _SIDE)), np.zeros((_SIDE, _SIDE))
        for i, terms in enumerate(listed):
            for k, term in terms.items():
                b[k, i] = 2.0 ** ((math.frexp(term)[1] - 1) // 2)
                a[i, k] = term / b[k, i]
        result = self.product(self.matrix(a), self.matrix(b))
        return [result.item(i, i) for i in range(len(listed))]

    def kept_bits(self, case: Callable[[float], _Terms], rest: float = 0) -> int | None:
        """The depth below the large term down to which a small one counts, if there is a limit."""
        smalls = [self.large / 2**depth for depth in self.depths]
        sums = self.sums(map(case, smalls))
        kept = [total == rest + small for total, small in zip(sums, smalls, strict=True)]
        return kept.index(False) if False in kept else None

    def shows_fractions_below(self, bits: int | None) -> bool:
        return bits is not None and bits + 4 <= self.depths[-1]


def _group_and_bits(s: _Subject) -> tuple[int | None, int | None]:
    """Two large terms cancel, and leave whatever the alignment has kept of a small one."""
    least = s.large / 2 ** s.depths[-1]
    sums = s.sums({0: s.large, 1: -s.large, k: least} for k in range(2, _SIDE))
    lost = [k for k, total in enumerate(sums, 2) if total != least]
    # A BLAS may add some rows in one order and the rest in another, which no unit does.
    if not lost or least in s.sums([{0: s.large, 1: -s.large, lost[0]: least}] * _SIDE):
        bits = s.kept_bits(lambda small: {0: s.large, 1: small, 2: -s.large})
        return bits and 1, bits
    bits = s.kept_bits(lambda small: {0: s.large, 1: -s.large, lost[0]: small})
    if bits and s.shows_fractions_below(bits):
        # A sum in several lanes also loses small terms, but it rounds them, and not alike in every
        # row. A unit keeps a whole step of either sign, and cuts what is less.
        step = s.large / 2**bits
        smalls = [step, -step, 0.75 * step, -0.75 * step] * (_SIDE // 4)
        sums = s.sums({0: s.large, 1: -s.large, lost[0]: small} for small in smalls)
        if sums != [step, -step, 0, 0] * (_SIDE // 4):
            return 1, bits
    return len(lost) + 2, bits


def _rounding(s: _Subject) -> str | None:
    bits = s.kept_bits(lambda small: {0: s.large, 1: small}, rest=s.large)
    if bits is None or not s.shows_fractions_below(bits):
        return None
    step = s.large / 2**bits
    cases = [(s.large, 0.75 * step), (-s.large, -0.75 * step), (s.large, 0.5 * step)]
    sums = s.sums(dict(enumerate(case)) for case in cases)
    steps: Any = tuple((total - case[0]) / step for total, case in zip(sums, cases, strict=True))
    return _ROUNDINGS.get(steps)


def _hard_matrices(s: _Subject) -> Iterator[tuple[NDArray[Any], NDArray[Any]]]:
    """Sums that grow, and sums whose terms differ widely in size. float16 holds them all."""
    rng = np.random.default_rng(0)
    shape = (2, _SIDE, _SIDE)
    a, b = rng.uniform(0.5, 2, shape)
    yield s.matrix(a), s.matrix(b)
    a, b = rng.standard_normal(shape) * 2.0 ** rng.integers(s.bottom, min(s.top, 4) + 1, shape)
    yield s.matrix(a), s.matrix(b)


def _gives(unit: str, a: NDArray[Any], b: NDArray[Any], result: _core.Tensor) -> bool:
    """The function may have converted what the accumulator held to another dtype."""
    for accumulator in ("float32", "float16"):
        try:
            sums = matmul(a, b, accumulator, None, unit, None, None)
        except TypeError:  # the unit has no such instruction
            continue
        if (_core.from_literal(sums, result.dtype) == result).all():
            return True
    return False


def probe(
    function: Callable[[Any, Any], object], dtype: object
) -> tuple[int | None, int | None, str | None, tuple[str, ...]]:
    inputs = _core.dtype(dtype)
    if inputs.kind != "f" or inputs.min >= 0:
        raise TypeError(f"probe needs a signed float dtype, not {inputs}")
    s = _Subject(function, inputs)
    if s.sums([{0: 1, 5: 1}, {1: -2, _SIDE - 1: 1}, {}]) != [2, -1, 0]:
        raise ValueError("the function does not give the product of its two matrices")
    units = tuple(UNITS)
    for a, b in _hard_matrices(s):
        result = s.product(a, b)
        units = tuple(unit for unit in units if _gives(unit, a, b, result))
    return *_group_and_bits(s), _rounding(s), units
