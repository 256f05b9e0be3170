"""The rules of operations on single elements."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from .. import _core
from .._formats import as_format
from . import DEVIATIONS
from .estimate import RULES, Array, Estimate, Role, Term, operands, refuse, rule
from .likeness import EVEN, FEW_TERMS, coherent, likeness

# A slope holds while an operand's reach stays under an amount, plus a share of its size.
_NEAR_ONE, _NEAR_ITSELF, _NOWHERE = (2**-5, 2**-12), (0, 2**-5), (0, 0)


class Function(NamedTuple):
    """The errors of approximate instructions are in roundings, and may lean one way."""

    # For each operand, the factors of the slope, from the result and the operands.
    slopes: Sequence[Callable[..., Term]]
    linear: tuple[float, float] | None = None  # where the slopes hold, unless that is everywhere
    relative: float = 0
    absolute: float = 0
    rounds_argument: bool = False  # it is scaled or reduced first, as for exp2
    rounds: bool = True


def _unary(slope: Callable[[Array, Array], Any], *fields: Any, **named: Any) -> Function:
    return Function([lambda r, x: (slope(r, x),)], *fields, **named)


def _bell(x: Array) -> Any:
    return np.exp(-x * x) * (2 / math.sqrt(math.pi))


_KEEPS = _unary(lambda r, x: 1, rounds=False)
_STEPS = _unary(lambda r, x: 0, _NOWHERE, rounds=False)
_POWER = Function(
    [lambda r, x, y: (y, x ** (y - 1)), lambda r, x, y: (r, np.log(abs(x)))], _NEAR_ITSELF, 12
)

# GPUs divide and take roots within about 2 ulps. Their log, tanh, erf, sin and cos have an absolute
# error. The limits here leave as much again, for a kernel that uses another formula.
FUNCTIONS = {
    "add": Function([lambda r, x, y: (1,)] * 2),
    "subtract": Function([lambda r, x, y: (1,)] * 2),
    "multiply": Function([lambda r, x, y: (y,), lambda r, x, y: (x,)]),
    "divide": Function([lambda r, x, y: (1 / y,), lambda r, x, y: (r, 1 / y)], _NEAR_ITSELF, 6),
    "power": _POWER,
    "float_power": _POWER,
    "hypot": Function([lambda r, x, y: (x / r,), lambda r, x, y: (y / r,)], _NEAR_ITSELF, 6),
    "arctan2": Function(
        [lambda r, y, x: (x / (x * x + y * y),), lambda r, y, x: (y / (x * x + y * y),)],
        _NEAR_ITSELF,
        12,
    ),
    "logaddexp": Function(
        [lambda r, x, y: (np.exp(x - r),), lambda r, x, y: (np.exp(y - r),)], _NEAR_ONE, 6, 12
    ),
    "copysign": Function([lambda r, x, y: (1,), lambda r, x, y: (0,)], _NEAR_ITSELF, rounds=False),
    **dict.fromkeys(("negative", "positive", "absolute", "fabs", "conjugate"), _KEEPS),
    **dict.fromkeys(("floor", "ceil", "trunc", "rint", "sign"), _STEPS),
    "sqrt": _unary(lambda r, x: 0.5 / r, _NEAR_ITSELF, 6),
    "cbrt": _unary(lambda r, x: r / x / 3, _NEAR_ITSELF, 12),
    "reciprocal": _unary(lambda r, x: r * r, _NEAR_ITSELF, 6),
    "exp": _unary(lambda r, x: r, _NEAR_ONE, 12, rounds_argument=True),
    "exp2": _unary(lambda r, x: r * math.log(2), _NEAR_ONE, 12, rounds_argument=True),
    "expm1": _unary(lambda r, x: r + 1, _NEAR_ONE, 12, rounds_argument=True),
    "log": _unary(lambda r, x: 1 / x, _NEAR_ITSELF, 12, 12),
    "log2": _unary(lambda r, x: 1 / (x * math.log(2)), _NEAR_ITSELF, 12, 12),
    "log10": _unary(lambda r, x: 1 / (x * math.log(10)), _NEAR_ITSELF, 12, 12),
    "log1p": _unary(lambda r, x: 1 / (1 + x), _NEAR_ONE, 12),
    "sin": _unary(lambda r, x: np.cos(x), _NEAR_ONE, 0, 16, rounds_argument=True),
    "cos": _unary(lambda r, x: np.sin(x), _NEAR_ONE, 0, 16, rounds_argument=True),
    "tan": _unary(lambda r, x: 1 + r * r, _NEAR_ONE, 16, rounds_argument=True),
    "arcsin": _unary(lambda r, x: (1 - x * x) ** -0.5, _NOWHERE, 12),
    "arccos": _unary(lambda r, x: (1 - x * x) ** -0.5, _NOWHERE, 12),
    "arctan": _unary(lambda r, x: 1 / (1 + x * x), _NEAR_ONE, 12),
    "sinh": _unary(lambda r, x: np.cosh(x), _NEAR_ONE, 12, 12, rounds_argument=True),
    "cosh": _unary(lambda r, x: np.sinh(x), _NEAR_ONE, 12, rounds_argument=True),
    "tanh": _unary(lambda r, x: 1 - r * r, _NEAR_ONE, 0, 16),
    "arcsinh": _unary(lambda r, x: 1 / np.hypot(1, x), _NEAR_ONE, 12, 12),
    "arctanh": _unary(lambda r, x: 1 / (1 - x * x), _NOWHERE, 12, 12),
    "erf": _unary(lambda r, x: _bell(x), _NEAR_ONE, 0, 16),
    "erfc": _unary(lambda r, x: _bell(x), _NEAR_ONE, 0, 16),
    "ndtr": _unary(lambda r, x: _bell(x / math.sqrt(2)) / math.sqrt(8), _NEAR_ONE, 0, 8),
    "expit": _unary(lambda r, x: r * (1 - r), _NEAR_ONE, 12, 8, rounds_argument=True),
    "log_expit": _unary(lambda r, x: np.expm1(r), _NEAR_ONE, 6, 12),
}


def _is_shared(x: Estimate, shape: tuple[int, ...]) -> bool:
    """Whether broadcasting gives one error to elements that may well be summed."""
    return x.size < math.prod(shape) and (bool(x.role) or x.shape[-1:] in ((), (1,)))


def carried(
    xs: Sequence[Estimate], slopes: Sequence[Term], shape: tuple[int, ...], name: str = ""
) -> tuple[list[Term], list[Term]]:
    """The operands' errors, through their slopes."""
    noises, bounds = [], []
    for x, slope in zip(xs, slopes, strict=True):
        if x.role == Role.EXTREME and name == "subtract" and x.size < math.prod(shape):
            noises.append((x.noise, *slope))  # and it leans as the rest of its row does
        elif _is_shared(x, shape):
            bounds.append((x.reach, *slope))
        else:
            noises.append((x.noise, *slope))
            bounds.append((x.bound, *slope))
    return noises, bounds


def _two_factors(slope: Term) -> Term:
    """The error takes one of a term's two arrays."""
    return slope if sum(np.ndim(factor) > 0 for factor in slope) < 2 else (slope[0] * slope[1],)


def _own_errors(name: str, r: Array, xs: Sequence[Estimate]) -> Iterator[tuple[bool, Term]]:
    """What the operation adds by itself, and whether each is a bound."""
    function, run = FUNCTIONS[name], xs[0].run
    x, y = xs[0], xs[-1]
    yield False, (function.rounds * EVEN * run.u, r)
    yield True, (function.relative * run.u, r)
    yield True, (function.absolute * run.u,)
    if function.rounds_argument:
        yield False, (run.u, x.value, *function.slopes[0](r, x.value))
    if name in ("add", "subtract"):
        # A kernel may scale both sides first, or add the terms of one to the other one by one.
        yield False, (EVEN * run.u * math.sqrt(y.n_terms), x.value)
        yield False, (EVEN * run.u * math.sqrt(x.n_terms), y.value)
        longer = max(xs, key=lambda z: z.n_terms)
        if longer.n_terms > FEW_TERMS / 2 and longer.size >= 64:
            # The terms are gone, but sums that are equal to each other tell of equal terms.
            some = longer.value.flat[np.random.default_rng(0).permutation(64) * longer.size // 64]
            share = coherent(likeness(some[:32], some[32:], 0), 1 / EVEN) * EVEN / 2 * run.u
            yield True, (share * y.n_terms, x.value)
            yield True, (share * x.n_terms, y.value)
    elif name == "multiply" and x.noise is not None and y.noise is not None:
        for left, right in itertools.product(*(((DEVIATIONS, z.noise), (z.bound,)) for z in xs)):
            yield True, (*left, *right)  # all that is left where both values are zero
    elif name == "divide" and (overflows := abs(y.value) > run.compute.max / 4).any():
        yield True, (r, overflows)  # the divisor is infinite, or its reciprocal is flushed
    elif function is _POWER:  # as exp(y * log(x))
        yield False, (run.u, r, y.value * np.log(abs(x.value)))


def _widen_where_curved(ufunc: Any, result: Estimate, xs: Sequence[Estimate]) -> None:
    """Where an operand reaches too far for a slope, tries the function at the ends of its reach."""
    limit = FUNCTIONS[ufunc.__name__].linear
    curved: Any = False
    for x in xs[ufunc is np.divide :]:
        if x.noise is None or not x.size or limit is None:
            continue
        if DEVIATIONS * x.noise.max() + x.bound.max() > limit[0]:
            curved = curved | (x.reach > limit[0] + limit[1] * abs(x.value))
    if not np.any(curved):
        return
    curved = np.broadcast_to(curved, result.shape) & np.isfinite(result.value)
    ends = []
    for x in xs:
        value, reach = (np.broadcast_to(part, result.shape)[curved] for part in (x.value, x.reach))
        low, high = value - reach, value + reach
        ends.append([value] if x.noise is None else [low, high, np.clip(0, low, high)])
    farthest, middle = result.bound[curved], result.value[curved]
    for corner in itertools.product(*ends):
        farthest = np.fmax(farthest, abs(ufunc(*corner) - middle))
    largest = np.finfo(result.bound.dtype).max
    is_steep = result.noise[curved] >= largest  # as at the root of zero
    result.bound[curved] = np.minimum(farthest, largest)
    result.noise[curved] *= ~is_steep


def _role_of(xs: Sequence[Estimate], shape: tuple[int, ...]) -> Role:
    if any(x.role and x.size < math.prod(shape) for x in xs):
        return Role.ELEMENTS
    return max(x.role for x in xs)


@rule(*FUNCTIONS)
def _apply(ufunc: Any, *inputs: Any, dtype: Any = None) -> Any:
    name, xs = ufunc.__name__, operands(*inputs)
    function, run = FUNCTIONS[name], xs[0].run
    if function is _POWER and not xs[1].ndim and xs[1].value == 2 and xs[1].is_exact:
        return converted(xs[0] * xs[0], dtype)
    values = [x.value.astype(np.float64, copy=False) for x in xs]
    r = np.asarray(ufunc(*values, order="C"))
    if not run.tracks or not (function.rounds or any(x.noise is not None for x in xs)):
        result = Estimate(run, r)
    else:
        slopes = [
            (0,) if x.noise is None else _finite(_two_factors(slope(r, *values)), function)
            for x, slope in zip(xs, function.slopes, strict=True)
        ]
        if name in ("add", "multiply") and xs[0] is xs[1]:  # one error, twice
            slopes = [(2, *slopes[0]), (0,)]
        noises, bounds = carried(xs, slopes, r.shape, name)
        for is_bound, term in _own_errors(name, r, xs):
            (bounds if is_bound else noises).append(term)
        result = run.estimate(r, noises, bounds, run.floor * function.rounds)
        _widen_where_curved(ufunc, result, xs)
    if name in ("add", "subtract"):
        result.n_terms = xs[0].n_terms + xs[1].n_terms
    elif name in ("multiply", "divide"):  # a kernel may apply a scale after its product
        scaled = [x for x in xs[: 1 + (name == "multiply")] if x.shape == r.shape]
        if scaled and (any(x.size < r.size for x in xs) or len(scaled) == 1):
            result.like(scaled[0])
    result.role = _role_of(xs, r.shape)
    return converted(result, dtype)


def _finite(slope: Term, function: Function) -> Term:
    """An infinite slope says nothing, and the ends of the reach will be tried there."""
    if function.linear not in (_NEAR_ITSELF, _NOWHERE) or np.isfinite(np.sum(slope[-1])):
        return slope
    return (*slope[:-1], np.nan_to_num(slope[-1], posinf=0, neginf=0))


@rule("square")
def _square(ufunc: Any, x: Estimate, dtype: Any = None) -> Any:
    return converted(x * x, dtype)


# ---- Choices. Any branch that rounding could have taken counts. ----


def _mask(run: Any, value: Any, doubt: Any) -> Any:
    """A plain array, unless rounding could change it."""
    if not np.any(doubt):
        return value
    value = np.asarray(value, order="C")
    bound = np.broadcast_to(doubt, value.shape).astype(run.error_dtype, order="C")
    return Estimate(run, value, np.zeros_like(bound), bound)


@rule("less", "less_equal", "greater", "greater_equal", "equal", "not_equal")
def _compare(ufunc: Any, a: Any, b: Any) -> Any:
    x, y = operands(a, b)
    doubt = x is not y and abs(np.subtract(x.value, y.value, dtype=float)) < x.reach + y.reach
    return _mask(x.run, ufunc(x.value, y.value), doubt)


@rule("logical_and", "logical_or", "logical_xor", "logical_not")
@rule("bitwise_and", "bitwise_or", "bitwise_xor", "invert")
def _combine(ufunc: Any, *masks: Any) -> Any:
    xs = operands(*masks)
    truths = [x.value != 0 for x in xs]
    doubts = [x.reach >= abs(x.value * 1.0) if x.dtype != bool else x.reach > 0 for x in xs]
    doubts = [doubt & (x.reach > 0) for x, doubt in zip(xs, doubts, strict=True)]
    value, doubt = ufunc(*truths), False
    for flips in itertools.product(*((False, each) for each in doubts)):
        doubt = doubt | (ufunc(*map(np.logical_xor, truths, flips)) != value)
    return _mask(xs[0].run, value, doubt)


@rule("isnan", "isinf", "isfinite")
def _classify(ufunc: Any, x: Estimate) -> Any:
    return ufunc(x.value)


def _chosen(value: Array, xs: Sequence[Estimate], takes: Sequence[Any], jump: Term) -> Estimate:
    run = xs[0].run
    if all(x.noise is None for x in xs) and jump[0] is None:
        result = Estimate(run, np.asarray(value, np.float64))
    else:
        noises, bounds = carried(xs, [(taken,) for taken in takes], value.shape)
        result = run.estimate(value, noises, [*bounds, jump])
    result.role = _role_of(xs, value.shape)
    formats = {x.format for x in xs if x.size > 1}
    result.format = formats.pop() if len(formats) == 1 else None
    return result


@rule(np.where)
def _where(condition: Any, *branches: Any) -> Any:
    if not branches:
        return np.nonzero(condition.exactly("np.where with one argument"))
    mask, x, y = operands(condition, *branches)
    if mask.dtype != bool and mask.noise is not None:
        mask = mask.run.operand(mask != 0)
    truth = mask.value != 0
    value = np.where(truth, x.value, y.value)
    if mask.dtype != bool:
        return _chosen(value, (x, y), (truth, ~truth), (None,))
    doubt = mask.reach > 0
    jump = np.subtract(x.value, y.value, dtype=float)
    return _chosen(value, (x, y), (truth | doubt, ~truth | doubt), (jump, doubt))


@rule("maximum", "minimum", "fmax", "fmin")
def _extreme(ufunc: Any, a: Any, b: Any) -> Estimate:
    x, y = operands(a, b)
    value = np.asarray(ufunc(x.value, y.value), np.float64)
    reach = x.reach + y.reach
    takes = [z.noise is not None and abs(z.value - value) <= reach for z in (x, y)]
    return _chosen(value, (x, y), takes, (None,))


@rule(np.clip)
def _clip(x: Any, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None) -> Any:
    low, high = a_min if min is None else min, a_max if max is None else max
    x = x if low is None else np.maximum(x, low)
    return x if high is None else np.minimum(x, high)


@rule(np.nan_to_num)
def _nan_to_num(x: Estimate, *, nan: float = 0, posinf: Any = None, neginf: Any = None) -> Any:
    replaced = np.nan_to_num(x.value, nan=nan, posinf=posinf, neginf=neginf)
    return np.where(np.isfinite(x.value), x, replaced)


@rule(np.round, np.around)
def _round(x: Any, decimals: int = 0) -> Any:
    return np.rint(x * 10.0**decimals) / 10.0**decimals if decimals else np.rint(x)


# ---- Roundings on the way ----


def float_format_of(spec: object) -> Any:
    format = as_format(spec)
    if format.kind != "f":
        raise TypeError(f"a float format is needed, not {format.name}")
    return format


def allow_rounding(x: Estimate, format: Any) -> Estimate:
    """At the format's widest relative gap, since a kernel may round a multiple of `x`."""
    noises, bounds = carried([x], [(1,)], x.shape)
    noises.append((EVEN * format.eps / 2, x.value))
    if x.run.tracks and format.smallest_normal > x.run.floor:
        half_gap, sizes = format.smallest_normal * format.eps / 2, abs(x.value)
        noises.append((EVEN, np.minimum(sizes, half_gap)))
        bounds.append((sizes, sizes <= half_gap))  # these all vanish
    result = x.run.estimate(x.value.astype(np.float64, order="C"), noises, bounds, x.run.floor)
    result.format, result.role = format, x.role
    if x.run.unit and isinstance(format, _core.dtype):
        result.codes = _core.from_literal(x.value, format, overflow="saturate").numpy()
    return result


def converted(x: Any, dtype: Any) -> Any:
    """`x` as if it were cast. A float that is narrower than the kernel's own allows a rounding."""
    if dtype is None:
        return x
    target = _core.dtype(dtype if isinstance(dtype, str | _core.dtype) else np.dtype(dtype))
    if target.kind == "b":
        return x != 0
    if target.kind in "iu":
        whole = np.trunc(x)
        return whole.value.astype(target.dtype) if whole.is_exact else whole
    if target.kind == "c":
        refuse("complex numbers")
    if target.mantissa_bits < x.run.compute.mantissa_bits and not (
        x.format is target and x.is_exact
    ):
        return allow_rounding(x, target)
    return x if x.dtype != bool else x * 1.0


@rule(np.astype)
def _astype(x: Estimate, dtype: Any, *, copy: bool = True) -> Any:
    result = converted(x, dtype)
    # An exact array is not written to without a fresh start, so it needs no copy.
    return (
        RULES[np.copy](x)
        if result is x and copy and (x.noise is not None or not x.run.tracks)
        else result
    )
