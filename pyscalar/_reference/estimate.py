"""The array that carries an error, and the state of the run that it belongs to.

An element's error has two parts. Its *noise* is a standard deviation, independent from element to
element, so it adds in squares along a sum. Its *bound* limits what may lean one way, and adds
linearly.
"""

from __future__ import annotations

import enum
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, NoReturn

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from numpy.typing import NDArray

from .. import _core
from .._formats import round_values
from .._tensors.indirect import dense
from . import DEVIATIONS

Array = NDArray[Any]
# A product of numbers and up to two arrays. With a None among them, it is zero.
Term = tuple[Any, ...]
# Gives the terms of some of a sum's results, a row for each flat index.
TermsOf = Callable[[Array], Array]

# The rule for each NumPy function, and for each ufunc by its name, which SciPy's share.
RULES: dict[Any, Callable[..., Any]] = {}


def rule(*keys: Any) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    def register(function: Callable[..., Any]) -> Callable[..., Any]:
        RULES.update(dict.fromkeys(keys, function))
        return function

    return register


def refuse(operation: str, advice: str = "") -> NoReturn:
    raise TypeError(f"reference has no rule for the error of {operation}{advice}")


class NeedsCopies(BaseException):
    """The function writes to an array that may be the caller's, so it must start again."""


@dataclass
class Run:
    """One call of the user's function."""

    compute: Any
    unit: str | None = None
    promote: int | None = None  # the unit restarts its sum this often; 0 makes it exact
    copies: bool = False  # every array has its own memory, and its own errors
    tracks: bool = True  # if not, only the values are wanted
    # These let a replay try a fault. The first gets the number of the sum, and may change it.
    on_sum: Callable[[int, Array, TermsOf], None] | None = None
    on_factor: Callable[[Array], Array] | None = None
    sums: list[str] = field(default_factory=list)  # the kind of each so far

    def __post_init__(self) -> None:
        is_wide = self.compute.mantissa_bits > 40
        # The largest relative error of one rounding. The values have float64's themselves.
        self.u: float = self.compute.eps * (1 if is_wide else 0.5)
        self.error_dtype = np.float64 if is_wide else np.float32
        # Kernels flush the subnormals of the wide formats.
        flushes = self.compute.smallest_normal < 2**-100
        self.floor: float = self.compute.smallest_normal * (1 if flushes else self.compute.eps)

    def summed(self, kind: str, value: Array, terms_of: TermsOf) -> None:
        if self.on_sum:
            self.on_sum(len(self.sums), value, terms_of)
        self.sums.append(kind)

    def errors(
        self, value: Array, noises: Iterable[Term], bounds: Iterable[Term] = (), floor: float = 0
    ) -> tuple[Array, Array]:
        """The root of the sum of the squares of some terms, and the sum of the sizes of others."""
        noise, bound = (np.empty(value.shape, self.error_dtype) for _ in range(2))
        _core.add_deviations(noise, bound, value, _packed(noises), _packed(bounds), floor)
        return noise, bound

    def root_of_squares(self, value: Array, terms: Iterable[Term]) -> Array:
        root = np.empty(value.shape, self.error_dtype)
        _core.add_deviations(root, None, value, _packed(terms), [], 0)
        return root

    def estimate(
        self, value: Any, noises: Iterable[Term], bounds: Iterable[Term] = (), floor: float = 0
    ) -> Estimate:
        value = np.asarray(value, np.float64, order="C")
        if not self.tracks:
            return Estimate(self, value)
        return Estimate(self, value, *self.errors(value, noises, bounds, floor))

    def operand(self, x: Any) -> Estimate:
        """A constant that the kernel's format lacks is rounded, or is worked out in that format."""
        if isinstance(x, Estimate):
            return x
        if isinstance(x, list | tuple) and first_estimate(x):
            stacked: Estimate = RULES[np.stack]([self.operand(item) for item in x])
            return stacked
        t = dense(x)
        if t.dtype.kind == "c":
            refuse("complex numbers")
        value = _core.from_literal(t, _core.float64).numpy()
        held = round_values(value, self.compute, _core.float64, _core.CastOptions()).numpy()
        if not (lost := abs(value - held) > 0).any():
            return Estimate(self, value)
        if value.size == 1:
            return self.estimate(value, [], [(2 * self.u, value)], self.floor)
        return self.estimate(value, [(self.u, np.where(lost, value, 0))], [], self.floor)


def _packed(terms: Iterable[Term]) -> list[tuple[float, Any, Any]]:
    packed = []
    for term in terms:
        coefficient, arrays = 1.0, []
        for factor in term:
            if factor is None:
                coefficient = 0
            elif isinstance(factor, np.ndarray) and factor.ndim:
                arrays.append(factor if factor.dtype.kind == "f" else factor.astype(np.float32))
            else:
                coefficient *= float(factor)
        if coefficient:
            x, y = [*arrays, None, None][: max(len(arrays), 2)]
            packed.append((coefficient, x, y))
    return packed


def first_estimate(x: Any) -> Estimate | None:
    if isinstance(x, list | tuple):
        return next((found for item in x if (found := first_estimate(item)) is not None), None)
    return x if isinstance(x, Estimate) else None


def operands(*xs: Any) -> list[Estimate]:
    found = first_estimate(xs)
    if found is None:
        refuse("an operation in which only a later argument comes from the inputs")
    return list(map(found.run.operand, xs))


class Role(enum.IntEnum):
    """What becomes of an array's noise when it is broadcast."""

    ELEMENTS = 0
    EXTREME = 1  # a row's maximum, whose error cancels in a softmax
    STATISTIC = 2  # a row's sum, whose error the whole row will share


class Estimate(NDArrayOperatorsMixin):
    """It is no ndarray, so that NumPy cannot use its values and drop its error.

    The errors are None if it is exact. Otherwise they are laid out as the values are, so a view of
    one is a view of all three. A mask that rounding may change has a bound of 1 there.
    """

    # Of an input or of may_round: its narrow format, and for a matrix unit its codes.
    format: Any = None
    codes: Array | None = None
    n_terms = 1  # if it is a sum, which a kernel may go on adding to
    role = Role.ELEMENTS

    def __init__(self, run: Run, value: Array, noise: Any = None, bound: Any = None) -> None:
        if noise is None and run.copies and run.tracks:
            noise, bound = (np.zeros_like(value, run.error_dtype) for _ in range(2))
        self.run, self.value, self.noise, self.bound = run, value, noise, bound

    def like(self, other: Estimate) -> Estimate:
        """Takes on what is known of another's origin."""
        self.format, self.codes = other.format, other.codes
        self.n_terms, self.role = other.n_terms, other.role
        return self

    @property
    def is_exact(self) -> bool:
        return self.noise is None or not (self.noise.any() or self.bound.any())

    @property
    def reach(self) -> Any:
        """How far a kernel's element may be from each value."""
        return 0.0 if self.noise is None else DEVIATIONS * self.noise + self.bound

    def exactly(self, operation: str) -> Array:
        """The values, for an operation whose result carries no error."""
        if not self.is_exact:
            refuse(f"{operation} of computed values")
        return self.value

    # ---- NumPy's protocols ----

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        name = ufunc.__name__ if method == "__call__" else f"{ufunc.__name__}.{method}"
        (options["out"],) = options.get("out", (None,))[:1]
        return _call(name, name, inputs if method != "__call__" else (ufunc, *inputs), options)

    def __array_function__(self, function: Any, types: Any, args: Any, options: Any) -> Any:
        if function in (np.zeros, np.ones, np.empty, np.full):  # with like=
            return RULES[np.copy](self.run.operand(function(*args, **options)))
        name = f"{function.__module__}.{function.__name__}"
        return _call(function, name, args, dict(options))

    def __array__(self, *args: Any, **options: Any) -> NoReturn:
        refuse(
            "a value that is put in a plain array, as by np.asarray, np.array or an assignment",
            "; make the array with np.stack, or with np.zeros_like(x, shape=...) of an input",
        )

    def __getattr__(self, name: str) -> Any:
        if name in ("shape", "ndim", "size", "dtype"):
            return getattr(self.value, name)
        if name.startswith("_") or not hasattr(np.ndarray, name):
            raise AttributeError(f"an array in a reference has no attribute {name!r}")
        if f".{name}" in RULES:
            return RULES[f".{name}"](self)
        if not callable(getattr(np.ndarray, name)):
            refuse(f"ndarray.{name}")
        function = None if name in ("sort", "partition") else getattr(np, name, None)  # in place
        return lambda *args, **options: _call(function, f"ndarray.{name}", (self, *args), options)

    def __getitem__(self, key: Any) -> Any:
        return RULES["getitem"](self, key)

    def __setitem__(self, key: Any, x: Any) -> None:
        RULES["setitem"](self, key, x)

    def __len__(self) -> int:
        return len(self.value)

    def __iter__(self) -> Iterator[Any]:
        return (self[i] for i in range(len(self)))

    def __bool__(self) -> bool:
        return bool(self.exactly("a branch on a close comparison"))

    def __float__(self) -> float:
        return float(self.exactly("float()"))

    def __int__(self) -> int:
        return int(self.exactly("int()"))

    def __repr__(self) -> str:
        return f"Estimate({self.value!r})"


def _call(key: Any, name: str, args: Any, options: dict[str, Any]) -> Any:
    """Applies a rule, and the options that all of them share."""
    if key not in RULES:
        refuse(name)
    out = options.pop("out", None)
    chosen = options.pop("where", True) if out is not None else True
    try:
        result = RULES[key](*args, **options)
    except TypeError as error:
        if error.__traceback__ and not error.__traceback__.tb_next:  # the arguments do not fit
            refuse(f"{name} with these arguments", f" ({str(error).partition('() ')[2]})")
        raise
    if out is None:
        return result
    if chosen is not True:
        result = RULES[np.where](chosen, result, out)
    if not isinstance(out, Estimate):
        # `total += x` gives the name the result. Any other use of that array must not go unseen.
        if not isinstance(result, Estimate):
            out[...] = result
            return out
        if out.dtype.kind != "f":
            refuse(f"{name} into a plain array of {out.dtype}")
        out[...] = np.nan
        return result if result.shape == out.shape else np.broadcast_to(result, out.shape).copy()
    if not out.ndim:  # NumPy's scalars never change
        return result
    out[...] = result
    return out.like(result) if isinstance(result, Estimate) else out
