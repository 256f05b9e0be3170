"""The pass behind `describe`."""

from __future__ import annotations

import math
import operator
from collections import Counter
from typing import Any, NamedTuple

import numpy as np

from .. import _core
from .lists import source_of
from .pieces import Corner, Reduction, reduce
from .totals import UNIT_BITS, quotient, root_of_ratio, total_from

_LOWEST_EXPONENT = -1074


class Tally(NamedTuple):
    """All but the first three are of the finite values."""

    zeros: int
    nans: int
    infs: int
    total: int
    squares: int
    low: Any
    high: Any
    exponents: Counter[int]


def _tally_piece(corner: Corner, piece: Any) -> Tally:
    counts, ends, total, squares, binades = _core.summarize(piece)
    found = np.frombuffer(binades, np.int64)
    exponents = {at + _LOWEST_EXPONENT: int(found[at]) for at in np.flatnonzero(found).tolist()}
    return Tally._make([*counts, total_from(total), total_from(squares), *ends, Counter(exponents)])


def _merge(a: Tally, b: Tally) -> Tally:
    sums: Any = map(operator.add, a[:5], b[:5])
    return Tally._make([*sums, min(a.low, b.low), max(a.high, b.high), a.exponents + b.exponents])


def summarize(x: object) -> dict[str, Any]:
    """The arguments of a Summary."""
    source = source_of(x)
    tally = reduce(Reduction(_tally_piece, _merge), [source])
    size = math.prod(source.shape)
    finite = size - tally.nans - tally.infs
    number = float if source.dtype.kind in "fc" else int
    return {
        "dtype": source.dtype,
        "shape": source.shape,
        "size": size,
        "min": number(tally.low) if finite else math.nan,
        "max": number(tally.high) if finite else math.nan,
        "mean": quotient(tally.total, finite << UNIT_BITS) if finite else math.nan,
        "rms": root_of_ratio(tally.squares, finite << UNIT_BITS) if finite else math.nan,
        "zeros": tally.zeros,
        "nans": tally.nans,
        "infs": tally.infs,
        "exponents": dict(sorted(tally.exponents.items())),
    }
