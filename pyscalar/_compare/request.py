"""The options of a comparison, checked, and what they mean for each pair of tensors."""

from __future__ import annotations

import operator
from collections.abc import Mapping
from typing import Any

import numpy as np

from .. import _core
from .._formats import as_format
from .._reference import Reference
from .measure.case import Case
from .measure.lists import operand_of
from .measure.operands import Operand
from .measure.rule import Rule
from .measure.verdict import ReferenceCase
from .pairing import Path, flat_name


def _number(name: str, value: Any) -> Any:
    """A tolerance from 0 up, as the core takes it."""
    if name == "ulps":
        value = operator.index(value)
    elif not isinstance(value, int | float):
        try:
            value = _core.item(value) if hasattr(value, "dtype") else value.__float__()
        except (AttributeError, ValueError):
            raise TypeError(f"{name} must be a real number, not {type(value).__name__}") from None
    if isinstance(value, complex):
        raise TypeError(f"{name} must be a real number, not complex")
    if not value >= 0:
        raise ValueError(f"{name} must not be negative or NaN, but is {value}")
    return min(value, 2**64 - 1) if name == "ulps" else float(min(value, _core.float64.max))


def _checked(name: str, value: Any) -> Any:
    """A number, an Operand for a tensor with axes, or a mapping of those."""
    if isinstance(value, int | float):
        return _number(name, value)
    if isinstance(value, Mapping):
        return {key: _checked(name, each) for key, each in value.items()}
    if name in ("atol", "rtol") and (isinstance(value, list | tuple) or np.ndim(value)):
        return operand_of(value)
    return _number(name, value)


def _chosen(name: str, tolerance: Any, path: Path) -> Any:
    """What a mapping allows a path, by its joined name or key by key. Any other gets nothing."""
    if path and flat_name(path) in tolerance:
        tolerance, path = tolerance[flat_name(path)], ()
    for key in path:
        if isinstance(tolerance, dict):
            tolerance = tolerance.get(key, 0)
    if isinstance(tolerance, dict):
        raise TypeError(f"{name} is a mapping where the values are one tensor")
    return tolerance


class Request:
    """Takes the options of assert_close."""

    def __init__(
        self,
        *,
        dtype: object = None,
        rounding: Any = None,
        overflow: Any = "raise",
        equal_nan: bool | None = None,
        signed_zeros: bool = False,
        broadcast: bool = False,
        **tolerances: object,
    ) -> None:
        self._tolerances = {
            name: _checked(name, value)
            for name, value in tolerances.items()
            if type(value) is not int or value
        }
        self._format = None if dtype is None else as_format(dtype)
        self._options = _core.CastOptions(rounding, overflow)
        self._equal_nan, self._signed_zeros = equal_nan, bool(signed_zeros)
        self._broadcast = broadcast

    def case(self, path: Path, actual: object, expected: object) -> Case:
        numbers: dict[str, Any] = {}
        tensors: dict[str, Operand] = {}
        for name, tolerance in self._tolerances.items():
            chosen = _chosen(name, tolerance, path) if isinstance(tolerance, dict) else tolerance
            (tensors if isinstance(chosen, Operand) else numbers)[name] = chosen
        operand = operand_of(actual)
        format = self._format or operand.dtype
        rule = Rule(
            format=format._part if isinstance(format, _core.dtype) else format,
            is_complex="c" in (format.kind, operand.dtype.kind),
            options=self._options,
            equal_nan=self._equal_nan is None or bool(self._equal_nan),
            signed_zeros=self._signed_zeros,
            only_nans_pass=bool(self._equal_nan),
            **numbers,
        )
        kind: Any = ReferenceCase if isinstance(expected, Reference) else Case
        case: Case = kind(operand, expected, rule, tensors, format.name, self._broadcast)
        return case
