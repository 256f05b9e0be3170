"""Lists as operands. Each element keeps its exact value, whatever dtype NumPy would infer."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from typing import Any

import numpy as np

from ... import _core
from ..._tensors.indirect import dense
from .operands import (
    DaskOperand,
    IncomparableError,
    Operand,
    Reader,
    StackOperand,
    TensorOperand,
    array_operand,
)
from .rule import Rule

_NUMBERS = (int, float, complex, np.generic)
# float64 holds every integer up to here.
_EXACT = 2**53


def is_number_or_list(x: object) -> bool:
    return isinstance(x, (*_NUMBERS, list, tuple))


def operand_of(x: object) -> Operand:
    """The operand for any tensor-like."""
    if not isinstance(x, list | tuple):
        return array_operand(x)
    if x and not any(map(is_number_or_list, x)):
        items = [array_operand(item) for item in x]
        alike = len({(item.shape, item.dtype.name) for item in items}) == 1
        if alike and not any(isinstance(item, DaskOperand) for item in items):
            return StackOperand(items)
        if len({item.shape for item in items}) > 1:
            raise ValueError("the list is ragged: its tensors differ in shape")
    return TensorOperand(x)


class _NumbersOperand(Operand):
    """Numbers that no one dtype holds. Each is a piece, in a dtype of its own."""

    piece_size = 1

    def __init__(self, numbers: list[Any], shape: tuple[int, ...], dtype: _core.dtype) -> None:
        self._numbers, self.shape, self.dtype = (
            np.array(numbers, object).reshape(shape),
            shape,
            dtype,
        )

    def open(self) -> Reader:
        def read(box: tuple[range, ...]) -> Any:
            number = self._numbers[tuple(r.start for r in box)]
            return _core.scalar_to_tensor(number).numpy().reshape([1] * len(box))

        return read


def _numbers_in(x: Any) -> Iterator[Any]:
    if isinstance(x, list | tuple):
        for item in x:
            yield from _numbers_in(item)
    elif isinstance(x, int | float | complex):
        yield x
    else:
        yield from _numbers_in(dense(x).tolist())


def _wraps(rule: Rule) -> bool:
    """Whether an integer out of range wraps, where a float of the same value would be clamped."""
    return rule.format.kind in "iu" and rule.options.overflow == "default"


def _stand_in(n: Any, rule: Rule) -> Any:
    """A number of up to 64 bits that the working format rounds as it does `n`."""
    if isinstance(n, int) and _wraps(rule):
        return _core.scalar_tensor(n, rule.format, overflow="default").item()
    if not isinstance(n, int) or -(2**63) <= n < 2**64:
        return n
    if rule.format.kind == "f" and rule.format.mantissa_bits > 50:
        options = {"rounding": rule.options.rounding, "overflow": rule.options.overflow}
        try:
            return _core.scalar_tensor(n, "float64", **options).item()  # type: ignore[arg-type]
        except OverflowError:
            raise IncomparableError(
                f"the expected value of {n.bit_length()} bits cannot be converted to float64 "
                "without overflow; pass overflow= to say what it becomes"
            ) from None
    # An odd last bit stands for those dropped, so that a second rounding is as good as the first.
    dropped = abs(n).bit_length() - 53
    odd = (abs(n) >> dropped | (abs(n) % (1 << dropped) != 0)) << dropped
    magnitude = float(min(odd, int(sys.float_info.max)))
    return -magnitude if n < 0 else magnitude


def expected_operand(x: object, rule: Rule) -> Operand:
    """As `operand_of`, but integers stay exact beside floats, and may have any size."""
    if not isinstance(x, list | tuple | int):
        return array_operand(x)
    try:
        operand = operand_of(x)
        if isinstance(operand, StackOperand) or operand.dtype.kind in "biu":
            return operand
    except (TypeError, OverflowError):  # perhaps only because NumPy has no dtype for them all
        pass
    wide = _core.from_literal(x, _core.complex128).numpy()
    dtype = _core.complex128 if wide.imag.any() else _core.float64
    if not (_wraps(rule) or (abs(wide.real) >= _EXACT).any()):
        return TensorOperand(wide if dtype.kind == "c" else wide.real)
    numbers = [_stand_in(n, rule) for n in _numbers_in(x)]
    if any(isinstance(n, int) and float(n) != n for n in numbers):
        return _NumbersOperand(numbers, wide.shape, dtype)
    return TensorOperand(np.array(numbers).reshape(wide.shape))
