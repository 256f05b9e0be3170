"""What a matrix unit does to a product."""

from __future__ import annotations

from typing import Any

import numpy as np

from .. import _core
from .._formats import tf32
from .._linalg import matmul
from .._linalg.unit_product import _unit_named
from .._linalg.unit_table import UNITS
from .elementwise import allow_rounding
from .estimate import Array, Estimate

# Kernels restart a float8 sum this often, or never. The last makes the unit exact.
PROMOTIONS = (None, 128, 0)


def for_unit(x: Estimate) -> Estimate:
    """A unit reads what is not in a narrow format as TF32, which a library may round to first."""
    if x.codes is not None:
        return x
    result = allow_rounding(x, tf32)
    result.codes = x.value.astype(np.float32)
    return result


def scatter_of_unit(a: Estimate) -> float:
    """In another order a unit would cut about as much, but not the same. This is the deviation of
    the difference, relative to the partial sums."""
    run, n = a.run, a.shape[-1]
    if not run.unit or a.codes is None or run.promote == 0:
        return 0.0
    instructions = UNITS[_unit_named(run.unit)].instructions
    bits = min((i.term_bits for i in instructions if a.codes.dtype.name in i.inputs), default=23)
    return float(2.0**-bits * np.sqrt(min(run.promote or n, n) / 3))


def _scales(x: Estimate, codes: Array, part: Any, axis: int) -> Any:
    """What the codes stand for, along each line. A kernel applies that after the sum."""
    values, sizes = (abs(y).sum(axis, keepdims=True) for y in (x.value[part], codes))
    return np.nan_to_num(values / sizes)


def cut_by_unit(a: Estimate, b: Estimate, exact: Estimate) -> Estimate:
    """Takes from the product what the unit takes from that of the codes."""
    run, n = a.run, a.shape[-1]
    assert a.codes is not None and b.codes is not None
    step = run.promote or n
    lost = np.zeros(exact.shape)
    for start in range(0, n, step):
        left, right = np.s_[..., start : start + step], np.s_[..., start : start + step, :]
        x, y = (
            _core.from_literal(z, _core.float64).numpy() for z in (a.codes[left], b.codes[right])
        )
        scales = _scales(a, x, left, -1) * _scales(b, y, right, -2)
        cut = (x @ y - matmul(a.codes[left], b.codes[right], unit=run.unit)) * scales
        lost += np.where(np.isfinite(cut), cut, 0)
    return run.estimate(exact.value - lost * (run.promote != 0), [(exact.noise,)], [(exact.bound,)])
