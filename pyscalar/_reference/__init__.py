"""References: a NumPy function's float64 result, with the error that a right kernel could have."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

__all__ = ["Reference", "may_round", "reference"]

# A right kernel stays within this many deviations of the noise, and the whole of the bound.
DEVIATIONS = 6.0


class Reference:
    """What `reference` gives for one output. Pass it as `expected` to assert_close or compare.

    value: the function's result in float64, which `np.asarray` gives too.
    """

    __slots__ = ("_bound", "_noise", "_replay", "value")

    def __init__(self, value: np.ndarray[Any, Any], noise: Any, bound: Any, replay: Any) -> None:
        self.value, self._noise, self._bound, self._replay = value, noise, bound, replay

    @property
    def error(self) -> np.ndarray[Any, Any]:
        """How far a right kernel may be from each value, before its last rounding."""
        # The tails of a sum's error fall off exponentially, so many elements need a little more.
        deviations = max(DEVIATIONS, (np.log(self.value.size or 1) + 9) / np.pi)
        error = np.array(self._noise, np.float64)
        with np.errstate(all="ignore"):
            error *= deviations
            error += self._bound
        return error

    @property
    def shape(self) -> tuple[int, ...]:
        """That of the value."""
        return tuple(self.value.shape)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray[Any, Any]:
        return np.array(self.value, dtype, copy=copy)

    def __reduce__(self) -> tuple[Any, ...]:
        return Reference, (self.value, self._noise, self._bound, None)

    def __repr__(self) -> str:
        return (
            f"<Reference of shape {self.shape}, with errors up to {self.error.max(initial=0):.3g}>"
        )


def reference(
    function: Callable[..., Any],
    *inputs: object,
    compute: object = "float32",
    unit: str | None = None,
) -> Any:
    """Run plain NumPy code in float64, and estimate the error that a right kernel could have.

    function: takes the inputs and returns an array, or a tuple, list or mapping of them, for which
        the result is a Reference or the same nest of them. If a check fails, it is called again to
        find the cause, so it should have no side effects.
    inputs: tensor-likes of any library, or nests of them, which count as exact and are left
        unchanged. Integers, masks and Python numbers pass as they are.
    compute: the float format in which the kernel computes. It may sum in any order.
    unit: a name from pyscalar.units, for a kernel whose products run on that matrix unit.

    The estimate is statistical, and no proof. Raises TypeError, with its name, for an operation
    that has no rule.
    """
    from .tracing import Program

    return Program(function, inputs, compute, unit).references()


def may_round(x: Any, format: object) -> Any:
    """Allow a kernel to round `x` to a float format, in a function that `reference` runs.

    Anything else is returned as it is, so the function still runs by itself.
    """
    from .elementwise import allow_rounding, float_format_of
    from .estimate import Estimate

    checked = float_format_of(format)
    return allow_rounding(x, checked) if isinstance(x, Estimate) else x
