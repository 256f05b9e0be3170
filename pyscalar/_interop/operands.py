"""A Tensor as an operand of NumPy, torch or JAX, which do all the arithmetic.

A wrapped Tensor is replaced by its Python number, and any other dense one by an array of the
library that it meets. Only comparisons are our own, since those libraries' are not exact.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from .._core import Tensor, as_tensor
from .comparisons import exact_operands
from .library import Framework
from .registry import library_of

# NumPy's and torch's names of the comparisons, and Python's.
_COMPARISONS = {
    "equal": "eq",
    "not_equal": "ne",
    "less": "lt",
    "less_equal": "le",
    "greater": "gt",
    "greater_equal": "ge",
}


def _operator(name: str) -> Any:
    return divmod if name == "divmod" else getattr(operator, f"__{name}__")


def _is_array(x: object) -> bool:
    """Whether `x` is a Tensor that stands for an array, and not for a Python number."""
    return isinstance(x, Tensor) and not x.is_wrapped_number


def _unwrapped(x: Any) -> Any:
    return x.item() if isinstance(x, Tensor) and x.is_wrapped_number else x


def _replaced(x: Any, export: Callable[[Tensor], Any]) -> Any:
    """An argument with each Tensor in it replaced, inside lists, tuples and dicts too."""
    if isinstance(x, Tensor):
        return x.item() if x.is_wrapped_number else export(x)
    if type(x) is dict:
        return {key: _replaced(value, export) for key, value in x.items()}
    if type(x) in (list, tuple):
        return type(x)(_replaced(part, export) for part in x)
    return x


# ---- Python's operators ----


def compare(name: str, a: Any, b: Any) -> Any:
    """The result is an array of torch or JAX if an operand is, and otherwise NumPy's."""
    a, b = _unwrapped(a), _unwrapped(b)
    if not _is_array(a) and not _is_array(b):
        return _operator(name)(a, b)
    other = b if _is_array(a) else a
    library = library_of(other)
    if isinstance(library, Framework) and library.is_traced(other):
        return _operator(name)(*_replaced((a, b), library.export))
    result = _operator(name)(*exact_operands(name, a, b))
    if isinstance(library, Framework):
        return library.export_like(as_tensor(result), other)
    return result


def operate(name: str, a: Any, b: Any) -> Any:
    a, b = _unwrapped(a), _unwrapped(b)
    if not _is_array(a) and not _is_array(b):
        return _operator(name)(a, b)
    other = b if _is_array(a) else a
    library = library_of(other)
    if isinstance(library, Framework):
        return _operator(name)(*_replaced((a, b), library.export))
    is_numpy_like = library or isinstance(other, np.generic) or hasattr(other, "__array_ufunc__")
    if isinstance(other, Tensor) or not is_numpy_like:
        return NotImplemented
    return _operator(name)(*_replaced((a, b), Tensor.numpy))


def operate_reflected(name: str, t: Tensor, other: Any) -> Any:
    return operate(name, other, t)


def operate_unary(name: str, t: Tensor) -> Any:
    if not t.is_wrapped_number:
        raise TypeError("a Tensor has no arithmetic of its own; use its numpy(), torch() or jax()")
    return _operator(name)(t.item())


# ---- NumPy's and torch's protocols ----


def numpy_ufunc(_: Tensor, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
    if any(isinstance(x, Tensor) for x in (*options.get("out", ()), *inputs[: method == "at"])):
        raise TypeError("NumPy cannot write to a Tensor; give it the Tensor's numpy()")
    inputs = tuple(map(_unwrapped, inputs))
    comparison = _COMPARISONS.get(ufunc.__name__)
    if comparison and method in ("__call__", "outer") and any(map(_is_array, inputs)):
        inputs = exact_operands(comparison, *inputs)
    if ufunc is np.power and method == "__call__" and type(inputs[0]) is np.ndarray:
        # `**` and `**=` come here, and for some numbers they take another ufunc, such as sqrt.
        base, exponent = _replaced(inputs, Tensor.numpy)
        if not options:
            return base**exponent
        if len(options) == 1 and options.get("out", [None])[0] is base:
            return _operator("ipow")(base, exponent)
    inputs, options = _replaced((inputs, options), Tensor.numpy)
    return getattr(ufunc, method)(*inputs, **options)


def numpy_function(_: Tensor, function: Any, types: Any, arguments: Any, options: Any) -> Any:
    """Only wrapped numbers are replaced, since NumPy reads any other Tensor through __array__."""
    arguments, options = _replaced((arguments, options), lambda t: t)
    others = [kind for kind in types if not issubclass(kind, Tensor | np.ndarray)]
    if others:  # Dask or the like gets its turn
        arguments, options = _replaced((arguments, options), Tensor.numpy)
        return function(*arguments, **options)
    return getattr(function, "_implementation", function)(*arguments, **options)


def torch_function(
    _: type, function: Any, types: Any, arguments: Any = (), options: Any = None
) -> Any:
    name, options = getattr(function, "__name__", ""), options or {}
    in_place = options.get("inplace") or (name.endswith("_") and not name.endswith("__"))
    # What torch gets may be a copy, and a write to that would be lost.
    if isinstance(options.get("out"), Tensor) or (in_place and any(map(_is_array, arguments[:1]))):
        raise TypeError("torch cannot write to a Tensor; give it the Tensor's torch()")
    # torch.equal is no elementwise comparison.
    comparison = _COMPARISONS.get(name, name.strip("_")) if name != "equal" else ""
    is_exact = comparison in _COMPARISONS.values() and not in_place and not options
    if is_exact and any(map(_is_array, arguments)):
        result = compare(comparison, *arguments)
        return result if library_of(result) else as_tensor(result).torch()
    arguments, options = _replaced((arguments, options), Tensor.torch)
    return function(*arguments, **options)
