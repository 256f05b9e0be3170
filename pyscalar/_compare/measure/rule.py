"""What it takes for two elements to match."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ... import _core
from ..._core import CastOptions, FloatFormat
from ..._formats import round_values

Values = NDArray[np.float64]


def rounded(values: Values, format: Any, rounding: Any, overflow: Any = "default") -> Values:
    """Values rounded to a float format."""
    return round_values(values, format, _core.float64, CastOptions(rounding, overflow)).numpy()


class Rule(NamedTuple):
    """The fields of the core's ps_rule."""

    format: FloatFormat | _core.dtype  # of each part, if `is_complex`
    is_complex: bool
    options: CastOptions
    equal_nan: bool
    signed_zeros: bool
    only_nans_pass: bool  # the caller wrote equal_nan=True; the core does not read this
    ulps: int = 0
    ulp_error: float = 0
    atol: float = 0
    rtol: float = 0

    @property
    def rounding(self) -> Any:
        mode = self.options.rounding
        return "nearest_even" if mode in (None, "stochastic") else mode

    def store(self, values: Values, rounding: Any = None) -> Values:
        """What a correct cast to the working format gives. Where the rule lets no result stand for
        a value out of range, and the format has no infinity or NaN to give, that value stays."""
        rounding, format = rounding or self.rounding, self.format
        saturates = self.options.overflow == "saturate"
        if format.kind == "f":
            result = rounded(values, format, rounding, "saturate" if saturates else "default")
            if self.options.overflow != "raise" or format.has_inf or format.has_nan:
                return result
            return np.where(abs(values) >= format.max + self.gap(result) / 2, values, result)
        whole = _core.from_literal(values, _core.int64, rounding=rounding).numpy().astype(float)
        result = np.where(abs(values) < 2**62, whole, values)
        return result.clip(float(format.min), float(format.max)) if saturates else result

    def gap(self, values: Values) -> Values:
        """The working format's spacing."""
        if self.format.kind != "f":
            return np.ones_like(values)
        magnitudes = np.nan_to_num(abs(values)).clip(self.format.smallest_normal, self.format.max)
        gaps: Values = np.ldexp(self.format.eps, np.frexp(magnitudes)[1] - 1)
        return gaps
