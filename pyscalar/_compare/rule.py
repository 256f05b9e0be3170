"""What it takes for two elements to match."""

from __future__ import annotations

import operator
import sys
from typing import Any, NamedTuple

from .. import _core
from .._core import CastOptions, FloatFormat
from .._formats import as_format
from .sources import Source

_LARGEST = sys.float_info.max


class Rule(NamedTuple):
    """The fields of the core's ps_rule, in its order."""

    format: FloatFormat | _core.dtype  # of each part, if `is_complex`
    is_complex: bool
    options: CastOptions
    ulps: int
    ulp_error: float
    atol: float
    rtol: float
    equal_nan: bool
    signed_zeros: bool


def tolerance(name: str, value: Any) -> float:
    """A number from 0 up, as a finite float."""
    if not isinstance(value, int | float):
        try:
            value = _core.item(value) if hasattr(value, "dtype") else value.__float__()
        except (AttributeError, ValueError):
            raise TypeError(f"{name} must be a real number, not {type(value).__name__}") from None
    if isinstance(value, complex):
        raise TypeError(f"{name} must be a real number, not complex")
    if not value >= 0:
        raise ValueError(f"{name} must not be negative or NaN, but is {value}")
    return float(min(value, _LARGEST))


class Request:
    """The checked arguments of a call, which hold for every pair of tensors in it."""

    def __init__(
        self,
        *,
        dtype: object,
        ulps: int,
        ulp_error: float,
        atol: float | Source,
        rtol: float,
        options: CastOptions,
        equal_nan: bool = True,
        signed_zeros: bool = False,
        broadcast: bool = False,
    ) -> None:
        if operator.index(ulps) < 0:
            raise ValueError(f"ulps must not be negative, but is {ulps}")
        self.format = None if dtype is None else as_format(dtype)
        self.atol = atol if isinstance(atol, Source) else None
        self.broadcast = broadcast
        self._rule = Rule(
            _core.float32,
            False,
            options,
            min(operator.index(ulps), 2**64 - 1),
            tolerance("ulp_error", ulp_error),
            0.0 if self.atol else tolerance("atol", atol),
            tolerance("rtol", rtol),
            bool(equal_nan),
            bool(signed_zeros),
        )

    def rule_for(self, actual: _core.dtype) -> Rule:
        format = self.format or actual
        is_complex = "c" in (format.kind, actual.kind)
        part = format._part if isinstance(format, _core.dtype) else format
        return self._rule._replace(format=part, is_complex=is_complex)
