"""What it takes for two elements to match."""

from __future__ import annotations

from typing import NamedTuple

from ... import _core
from ..._core import CastOptions, FloatFormat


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
