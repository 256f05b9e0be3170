"""The values on which a cast goes wrong first."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .. import _core
from .._formats import as_format

Values = NDArray[np.float64]


def _float_points(target: Any) -> Values:
    """The ties of a float format, and the edges of its subnormal and finite ranges."""
    steps, top = 1 << target.mantissa_bits, math.frexp(target.max)[1] - 1
    bottom = math.frexp(target.smallest_normal)[1] - 1
    halves = (np.arange(steps) + 0.5) / steps
    exponents = np.arange(bottom, top + 1)[:, None]
    ties = np.append(np.ldexp(halves, bottom), np.ldexp(1 + halves, exponents))
    least, top_gap = target.smallest_normal / steps, math.ldexp(1 / steps, top)
    beyond = target.max + top_gap
    edges = [0, least, target.smallest_normal - least, target.smallest_normal, target.max, beyond]
    points = np.append(ties[ties < beyond], edges)
    return np.append(points, -points)


def _integer_points(target: Any) -> Values:
    """The ties, and the whole numbers, at which truncation steps."""
    return np.arange(2 * target.min - 2, 2 * target.max + 3) / 2


def _integers_around(points: Values, source: _core.dtype) -> NDArray[Any]:
    low, high = int(source.min), int(source.max)
    numbers = {low, high}
    for point in points[abs(points) <= 2.0**64].tolist():
        numbers.update(range(math.ceil(point) - 1, math.floor(point) + 2))
    return _core.from_literal(sorted(n for n in numbers if low <= n <= high), source).numpy()


def _floats_around(points: Values, source: _core.dtype) -> NDArray[Any]:
    def cast(values: Any, rounding: Any = None) -> NDArray[Any]:
        return _core.from_literal(values, source, rounding=rounding, overflow="saturate").numpy()

    edges = [source.max, source.smallest_normal, source.smallest_subnormal]
    found = np.concatenate(
        [
            cast(np.nextafter(points, -np.inf), "toward_negative"),
            cast(points),
            cast(np.nextafter(points, np.inf), "toward_positive"),
            cast([*edges, *(-edge for edge in edges)]),
        ]
    )
    found = np.unique(found.view(f"u{source.itemsize}")).view(found.dtype)
    wide = _core.from_literal(found, _core.float64).numpy()
    specials = [-math.inf, math.inf] * source.has_inf + [math.nan] * source.has_nan
    order = np.lexsort((~np.signbit(wide), wide))
    return np.concatenate([found[order], _core.from_literal(specials, source).numpy()])


def find_hard_cases(source_spec: object, target_spec: object) -> NDArray[Any]:
    source, target = _core.dtype(source_spec), as_format(target_spec)
    if target.bits > 16:
        raise ValueError(
            f"hard_cases takes a target of up to 16 bits, and {target.name} has {target.bits}"
        )
    with np.errstate(all="ignore"):
        points = _float_points(target) if target.kind == "f" else _integer_points(target)
        if source.kind in "biu":
            return _integers_around(points, source)
        found = _floats_around(np.append(points, [0.0, -0.0]), source._part)
    return found if source.kind == "f" else _core.from_literal(found, source).numpy()
