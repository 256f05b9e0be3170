"""Runs the user's function on estimates, and again with a fault that is being tried."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from .. import _core
from .._linalg.unit_product import _unit_named
from .._quant.tensor import QuantizedTensor, scaled_codes
from .._tensors.indirect import dense
from . import Reference, products  # noqa: F401  # which brings in every rule
from .elementwise import float_format_of
from .estimate import Array, Estimate, NeedsCopies, Run, refuse
from .units import PROMOTIONS

Path = tuple[Any, ...]


def _is_list_of_floats(x: Any) -> bool:
    return type(x) is list and any(type(item) is float or _is_list_of_floats(item) for item in x)


def _mapped(function: Callable[[Path, Any], Any], x: Any, path: Path = ()) -> Any:
    """A nest of the same form."""
    if isinstance(x, Mapping):
        return {key: _mapped(function, item, (*path, key)) for key, item in x.items()}
    if not isinstance(x, list | tuple) or _is_list_of_floats(x):
        return function(path, x)
    items = [_mapped(function, item, (*path, i)) for i, item in enumerate(x)]
    return type(x)(*items) if hasattr(x, "_fields") else type(x)(items)


def _input(run: Run, x: Any) -> Any:
    if isinstance(x, int | float | np.generic) or not (hasattr(x, "shape") or type(x) is list):
        return x
    if isinstance(x, Reference):
        return Estimate(
            run, x.value.copy(), *(e.astype(run.error_dtype) for e in (x._noise, x._bound))
        )
    t = _core.borrow(x)
    values = dense(t)
    if values.dtype.kind == "c":
        refuse("complex numbers")
    if values.dtype.kind != "f":
        return _core.from_literal(values).numpy()
    is_ready = type(x) is np.ndarray and x.dtype == np.float64 and not run.copies
    result = Estimate(run, x if is_ready else _core.from_literal(values, _core.float64).numpy())
    parts = scaled_codes(t) if isinstance(t, QuantizedTensor) else None
    codes = values if parts is None else parts.codes
    if codes.dtype.kind == "f" and codes.dtype.bits < 32:
        result.format = codes.dtype
        result.codes = _core.from_literal(codes).numpy() if run.unit else None
    elif t.is_quantized:  # kernels multiply these in 16 bits
        result.format = _core.float16
    return result


class Program:
    """A function with its inputs."""

    def __init__(
        self, function: Callable[..., Any], inputs: tuple[Any, ...], compute: object, unit: Any
    ) -> None:
        self._function, self._inputs = function, inputs
        self.unit = None if unit is None else _unit_named(unit)
        self._options = {"compute": float_format_of(compute), "unit": self.unit, "copies": False}

    def run(
        self, alter: Callable[[int, Array], Array] | None = None, **options: Any
    ) -> tuple[Run, Any]:
        """`alter` gets the number and the values of each float input."""
        run, count = Run(**self._options | options), itertools.count()

        def take(path: Path, x: Any) -> Any:
            x = _input(run, x)
            if alter and isinstance(x, Estimate):
                x.value = alter(next(count), x.value)
            return x

        try:
            with np.errstate(all="ignore"):
                return run, self._function(*_mapped(take, self._inputs))
        except NeedsCopies:
            self._options["copies"] = True
        return self.run(alter, **options)

    def references(self, **options: Any) -> Any:
        run, outputs = self.run(**options)

        def finish(path: Path, x: Any) -> Any:
            if x is None:
                return None
            if not isinstance(x, Estimate) and dense(x).dtype.kind in "biu":
                x = Estimate(run, _core.from_literal(x, _core.float64).numpy())
            if not isinstance(x, Estimate) and not run.operand(x).is_exact:
                refuse("a result that comes from no float input", "; pass its arrays as floats")
            x = run.operand(x)
            replay = Replay(self, path, options)
            if x.noise is not None:
                return Reference(x.value.astype(np.float64, copy=False), x.noise, x.bound, replay)
            zeros = np.broadcast_to(np.float32(0), x.shape)
            return Reference(x.value.copy(), zeros, zeros, replay)

        with np.errstate(all="ignore"):
            return _mapped(finish, outputs)


class Replay:
    """Runs the function again, for one of its outputs."""

    def __init__(self, program: Program, path: Path, options: dict[str, Any]) -> None:
        self._program, self._path, self._options = program, path, options

    def _output(self, outputs: Any) -> Any:
        for key in self._path:
            outputs = outputs[key]
        return outputs

    def values(self, at: Array, **faults: Any) -> tuple[Array, list[str]]:
        """The values at some flat indices, and the kinds of the sums that the function has."""
        try:
            run, outputs = self._program.run(tracks=False, **self._options, **faults)
        except Exception:  # the function's own checks may refuse a fault, which then fits nothing
            return np.full(len(at), np.nan), []
        return run.operand(self._output(outputs)).value.flat[at] * 1.0, run.sums

    def variants(self) -> Any:
        """The references for the other ways in which a right kernel may use the matrix unit."""
        for promote in PROMOTIONS[1:] if self._program.unit else ():
            yield self._output(self._program.references(promote=promote))
