"""The pass behind `describe`."""

from __future__ import annotations

import math
import operator
from collections import Counter
from typing import Any, NamedTuple

import numpy as np

from ... import _core
from .lists import operand_of
from .pieces import Corner, Reduction, reduce
from .totals import UNIT_BITS, quotient, root_of_ratio, total_from

_LOWEST_EXPONENT = -1074


class Totals(NamedTuple):
    """All but the first three are of the finite values."""

    zeros: int
    nans: int
    infs: int
    total: int
    squares: int
    low: Any
    high: Any
    exponents: Counter[int]


def _sum_piece(corner: Corner, piece: Any) -> Totals:
    found = _core.summarize(piece)
    binades = np.frombuffer(found["binades"], np.int64)
    exponents = {at + _LOWEST_EXPONENT: int(binades[at]) for at in np.flatnonzero(binades).tolist()}
    counts = found["zeros"], found["nans"], found["infs"]
    sums = total_from(found["sum"]), total_from(found["squares"])
    return Totals._make([*counts, *sums, *found["range"], Counter(exponents)])


def _merge(a: Totals, b: Totals) -> Totals:
    sums: Any = map(operator.add, a[:5], b[:5])
    return Totals._make([*sums, min(a.low, b.low), max(a.high, b.high), a.exponents + b.exponents])


def summarize(x: object) -> dict[str, Any]:
    """The arguments of a Summary."""
    operand = operand_of(x)
    totals = reduce(Reduction(_sum_piece, _merge), [operand])
    size = math.prod(operand.shape)
    finite = size - totals.nans - totals.infs
    number = float if operand.dtype.kind in "fc" else int
    return {
        "dtype": operand.dtype,
        "shape": operand.shape,
        "size": size,
        "min": number(totals.low) if finite else math.nan,
        "max": number(totals.high) if finite else math.nan,
        "mean": quotient(totals.total, finite << UNIT_BITS) if finite else math.nan,
        "rms": root_of_ratio(totals.squares, finite << UNIT_BITS) if finite else math.nan,
        "zeros": totals.zeros,
        "nans": totals.nans,
        "infs": totals.infs,
        "exponents": dict(sorted(totals.exponents.items())),
    }
