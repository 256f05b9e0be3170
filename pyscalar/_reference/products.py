"""The rule of a matrix product, and the functions that come down to one. See sums.py first."""

from __future__ import annotations

import itertools
import math
import string
from collections import Counter
from functools import partial
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from .._tensors.indirect import boxes, slices
from . import DEVIATIONS
from .elementwise import converted
from .estimate import RULES, Array, Estimate, Role, Term, operands, refuse, rule
from .likeness import EVEN, FEW_TERMS, coherent, likeness, sampled_pairs
from .moves import moved
from .sums import partial_sum_terms, thirds
from .units import cut_by_unit, for_unit, scatter_of_unit

# The elements of a block of rows, which bounds the temporaries.
_BLOCK = 3 << 15
# Matrix units cut each term toward zero. Volta's cuts most: up to this many roundings of the
# partial sum for each term, on average.
_CUT = 0.58


class _Scaled:
    """Values or their squares in float32, scaled along the sum so that none is subnormal."""

    def __init__(self, x: Array, axis: int, power: int) -> None:
        high, low = (end(x, axis, keepdims=True, initial=0) for end in (np.max, np.min))
        self.scale = np.maximum(high, -low).astype(np.float64)
        self.scaled = np.empty_like(x, np.float32)
        np.multiply(x, 1 / np.maximum(self.scale, 1e-300), self.scaled, casting="same_kind")
        if power == 2:
            self.scaled *= self.scaled
        self.scaled += np.float32(2**-60)


class _Factor:
    """One side of a product, with what is known of each of its lines along the sum."""

    def __init__(self, x: Estimate, axis: int, other_has_errors: bool) -> None:
        self.squares = _Scaled(x.value, axis, 2)
        self.values = _Scaled(x.value, axis, 1) if other_has_errors else None
        self.variances = self.bounds = None
        self.relative_bound: Any = None
        if x.noise is not None:
            # A bound limits an error that leans up or down, or toward zero or away from it. As far
            # as it does neither, it has nothing to do with the other factor's signs, and is noise.
            noise = x.run.root_of_squares(x.value, [(x.noise,), (1 / 3, x.bound)])
            self.variances, self.bounds = _Scaled(noise, axis, 2), _Scaled(x.bound, axis, 1)
            sizes = np.sqrt(self.squares.scaled).sum(axis, keepdims=True) * self.squares.scale
            self.relative_bound = (
                self.bounds.scaled.sum(axis, keepdims=True) * self.bounds.scale / sizes
            )
        n = x.shape[axis]
        self.alike = self.errs_alike = self.lean = np.zeros_like(self.squares.scale)
        if n <= FEW_TERMS:
            return
        at, others = sampled_pairs(n)
        some, partners = (x.value.take(i, axis).swapaxes(axis, -1) for i in (at, others))

        def by_line(figure: Array) -> Array:
            return np.expand_dims(figure, axis)

        # A step of a sum of n like terms is about n steps of one of them.
        self.alike = by_line(likeness(some, partners, min(n * x.run.u, 0.25) * abs(some)))
        self.lean = by_line(np.square(np.sign(some).mean(-1), dtype=np.float32))
        if x.noise is not None:
            step = 2 * x.noise.take(at, axis).swapaxes(axis, -1)
            self.errs_alike = by_line(coherent(likeness(some, partners, step), 3))


def _common_share(x: Estimate, axis: int) -> float:
    """How much of the lines along an axis is their mean. One error of the other factor then moves
    a whole line of results one way."""
    n = x.shape[axis]
    lines = x.value[(0,) * (x.ndim - 2)].swapaxes(axis, -1)[:: x.shape[-3 - axis] // 32 + 1]
    share = n * np.square(lines.mean(-1)).sum() / np.square(lines).sum()
    return float(share) if n > 1 and share > 4 / n else 0.0


def _multiply_block(
    a: Estimate, b: Estimate, right: _Factor, pick: Any, total: Array, shares: list[float]
) -> tuple[Array, Array]:
    """Fills `total`, and returns its errors. `pick` takes this block's part of an array of b's."""
    run, n, left = a.run, a.shape[-1], _Factor(a, -1, b.noise is not None)
    first, second, last = thirds(n)
    early = a.value[..., first] @ pick(b.value)[..., first, :]
    later = a.value[..., second] @ pick(b.value)[..., second, :]
    later += early
    np.matmul(a.value[..., last], pick(b.value)[..., last, :], total)
    total += later
    early, later = early.astype(run.error_dtype), later.astype(run.error_dtype)

    def times(x: _Scaled | None, y: _Scaled | None, power: int) -> Any:
        if x is None or y is None:
            return None
        product = x.scaled @ pick(y.scaled)
        product = (np.sqrt if power == 2 else np.abs)(product, product).astype(
            run.error_dtype, copy=False
        )
        product *= x.scale.astype(run.error_dtype)
        product *= pick(y.scale).astype(run.error_dtype)
        return product

    norm = times(left.squares, right.squares, 2)
    size = run.root_of_squares(total, partial_sum_terms(early, later, total, norm))
    del early, later
    noises: list[Term] = [(EVEN * run.u * math.sqrt(n + 1), size), (scatter_of_unit(a), size)]
    bounds: list[Term] = []
    if left.bounds:
        bounds.append(
            (np.fmax(times(left.bounds, right.values, 1), left.relative_bound * abs(total)),)
        )
    if right.bounds:
        bounds.append(
            (np.fmax(times(left.values, right.bounds, 1), pick(right.relative_bound) * abs(total)),)
        )
    # Two terms are equal about as often as both of their factors are, or either if those go along.
    if left.alike.any() and right.alike.any():
        alike = coherent(np.sqrt(left.alike * pick(right.alike)), 1 / EVEN)
        bounds.append((run.u * n * EVEN, size, alike))
    # Where a few terms make most of the norm, the others may vanish, and those of one sign add up.
    bounds.append((run.u * n, norm * left.lean, pick(right.lean)))
    if any(x.format is not None and x.format.mantissa_bits < 11 for x in (a, b)):
        bounds.append((_CUT * min(run.u, 2**-24) * n, size))
    carried = times(left.variances, right.squares, 2), times(left.squares, right.variances, 2)
    for noise, alike, share in zip(
        carried, (left.errs_alike, pick(right.errs_alike)), shares, strict=True
    ):
        if noise is not None:
            noises.append((math.sqrt(max(1 - share, 0)), noise))
            bounds.append((DEVIATIONS * math.sqrt(share), noise))
            bounds.append((alike, noise * (total / norm)) if alike.any() else (None,))
    return run.errors(total, noises, bounds, run.floor)


def _estimated(a: Estimate, b: Estimate, shape: tuple[int, ...]) -> Estimate:
    run, batch = a.run, shape[:-2]
    right = _Factor(b, -2, a.noise is not None)
    shares = [
        0.0 if x.noise is None else _common_share(other, axis)
        for x, other, axis in ((a, b, -1), (b, a, -2))
    ]
    result = Estimate(run, np.empty(shape), *(np.empty(shape, run.error_dtype) for _ in range(2)))
    a = moved(a, lambda part: np.broadcast_to(part, (*batch, *a.shape[-2:])))
    for box in boxes(shape[:-1], max(_BLOCK // max(a.shape[-1], shape[-1]), 64)):
        rows = slices(box)

        def pick(part: Array, matrices: tuple[slice, ...] = rows[:-1]) -> Array:
            return np.broadcast_to(part, (*batch, *part.shape[-2:]))[matrices]

        result.noise[rows], result.bound[rows] = _multiply_block(
            a[rows], b, right, pick, result.value[rows], shares
        )
    return result


def _terms(a: Array, b: Array, shape: tuple[int, ...], at: Array) -> Array:
    *batch, row, column = np.unravel_index(at, shape)
    left, right = (np.broadcast_to(x, (*shape[:-2], *x.shape[-2:])) for x in (a, b.mT))
    terms: Array = left[(*batch, row)] * right[(*batch, column)]
    return terms


def _multiply_matrices(a: Estimate, b: Estimate) -> Estimate:
    run, n = a.run, a.shape[-1]
    if n != b.shape[-2]:
        raise ValueError(f"matrices of shapes {a.shape} and {b.shape} cannot be multiplied")
    shape = (*np.broadcast_shapes(a.shape[:-2], b.shape[:-2]), a.shape[-2], b.shape[-1])
    a, b = (x * 1.0 if x.dtype == bool else x for x in (a, b))
    if not n * math.prod(shape):
        return run.estimate(np.zeros(shape), [])
    if run.unit:
        a, b = for_unit(a), for_unit(b)
    if run.tracks:
        result = _estimated(a, b, shape)
    else:
        left, right = map(run.on_factor or np.asarray, (a.value, b.value))
        result = Estimate(run, np.matmul(left, right, order="C"))
    if run.unit:
        result = cut_by_unit(a, b, result)
    run.summed("product", result.value, partial(_terms, a.value, b.value, shape))
    result.n_terms, result.role = n, Role.STATISTIC if shape[-1] == 1 else Role.ELEMENTS
    return result


def _matmul(left: Any, right: Any) -> Any:
    a, b = operands(left, right)
    if not (a.ndim and b.ndim):
        raise ValueError("matmul needs arrays with at least one axis")
    result = _multiply_matrices(a[None] if a.ndim == 1 else a, b[:, None] if b.ndim == 1 else b)
    return result[..., 0 if a.ndim == 1 else slice(None), 0 if b.ndim == 1 else slice(None)]


RULES["matmul"] = lambda ufunc, a, b, dtype=None: converted(_matmul(a, b), dtype)
RULES["matvec"] = lambda ufunc, a, b: _matmul(a, b[..., None])[..., 0]
RULES["vecmat"] = lambda ufunc, a, b: _matmul(a[..., None, :], b)[..., 0, :]
RULES["vecdot"] = lambda ufunc, a, b, axis=-1: np.sum(a * b, axis)
RULES["multiply.outer"] = lambda a, b: np.tensordot(a, b, 0)
RULES["add.outer"] = lambda a, b: a[(...,) + (None,) * np.ndim(b)] + b
RULES["subtract.outer"] = lambda a, b: a[(...,) + (None,) * np.ndim(b)] - b
RULES[np.linalg.matmul] = _matmul
RULES[np.outer] = lambda a, b: np.ravel(a)[:, None] * np.ravel(b)
RULES[np.vdot] = lambda a, b: np.sum(np.ravel(a) * np.ravel(b))
RULES[np.inner] = lambda a, b: np.tensordot(a, b, (-1, -1)) if np.ndim(a) * np.ndim(b) else a * b


@rule(np.dot)
def _dot(left: Any, right: Any) -> Any:
    a, b = operands(left, right)
    return np.tensordot(a, b, (-1, -min(b.ndim, 2))) if a.ndim and b.ndim else a * b


@rule(np.correlate)
def _correlate(left: Any, right: Any, mode: str = "valid") -> Any:
    a, v = operands(left, right)
    if len(v) > len(a):
        return _correlate(v, a, mode)[::-1]
    n = len(v)
    padding = {"valid": 0, "same": (n // 2, (n - 1) // 2), "full": n - 1}[mode]
    return sliding_window_view(np.pad(a, padding), n) @ v  # type: ignore[call-overload]


@rule(np.convolve)
def _convolve(left: Any, right: Any, mode: str = "full") -> Any:
    a, v = sorted(operands(left, right), key=len, reverse=True)
    return _correlate(a, v[::-1], mode)


# ---- Axes by name ----

_Named = tuple[Any, str]


def _arranged(x: Any, names: str, *groups: str) -> Any:
    """With the axes in the order of the groups. Those of the last two groups are merged."""
    lengths = dict(zip(names, x.shape, strict=True))
    merged = [math.prod(map(lengths.__getitem__, group)) for group in groups[1:]]
    ordered = x.transpose([names.index(name) for name in "".join(groups)])
    return ordered.reshape([*map(lengths.__getitem__, groups[0]), *merged])


def _reduced(x: Any, names: str, needed: str) -> _Named:
    """Takes the diagonals of repeated axes, and sums those that nothing else has."""
    for name, count in Counter(names).items():
        for _ in range(count - 1):
            first, last = names.index(name), names.rindex(name)
            x = np.diagonal(x, 0, first, last)
            names = names[:first] + names[first + 1 : last] + names[last + 1 :] + name
    idle = tuple(axis for axis, name in enumerate(names) if name not in needed)
    return x.sum(idle) if idle else x, "".join(name for name in names if name in needed)


def _contracted(left: _Named, right: _Named, needed: str) -> _Named:
    (a, a_names), (b, b_names) = (
        _reduced(*left, needed + right[1]),
        _reduced(*right, needed + left[1]),
    )
    batch = "".join(name for name in a_names if name in b_names and name in needed)
    summed = "".join(name for name in a_names if name in b_names and name not in needed)
    rows = "".join(name for name in a_names if name not in b_names)
    columns = "".join(name for name in b_names if name not in a_names)
    lengths = [a.shape[a_names.index(n)] for n in rows] + [
        b.shape[b_names.index(n)] for n in columns
    ]
    a, b = _arranged(a, a_names, batch, rows, summed), _arranged(b, b_names, batch, summed, columns)
    if not summed:
        product = a * b
    elif not rows and not columns:
        product = (a * b.mT).sum(-1, keepdims=True)
    else:
        product = _matmul(a, b)
    return product.reshape([*product.shape[:-2], *lengths]), batch + rows + columns


def _contract(terms: list[_Named], output: str) -> Any:
    lengths = {n: length for x, names in terms for n, length in zip(names, x.shape, strict=True)}
    while len(terms) > 1:

        def needed(pair: tuple[int, int]) -> str:
            return output + "".join(names for i, (_, names) in enumerate(terms) if i not in pair)

        def cost(pair: tuple[int, int]) -> int:
            return math.prod(
                lengths[n] for n in {*terms[pair[0]][1], *terms[pair[1]][1]} & {*needed(pair)}
            )

        i, j = min(itertools.combinations(range(len(terms)), 2), key=cost)
        terms[i] = _contracted(terms[i], terms[j], needed((i, j)))
        del terms[j]
    x, names = _reduced(*terms[0], output)
    return x.transpose([names.index(name) for name in output])


@rule(np.einsum)
def _einsum(subscripts: Any, *arrays: Any, optimize: Any = None, dtype: Any = None) -> Any:
    if not isinstance(subscripts, str):
        refuse("np.einsum with lists of axes", "; use a string")
    xs = operands(*arrays)
    # NumPy checks the subscripts, on arrays of one element.
    np.einsum(subscripts, *(np.zeros((1,) * x.ndim) for x in xs))
    given, arrow, output = subscripts.replace(" ", "").partition("->")
    spare = "".join(name for name in string.ascii_letters if name not in subscripts)
    counts = [
        x.ndim - len(n) + 3 if "..." in n else 0 for x, n in zip(xs, given.split(","), strict=True)
    ]
    if not arrow:
        output = "..." + "".join(sorted(n for n in given if n.isalpha() and given.count(n) == 1))
    terms = [
        (x, names.replace("...", spare[:count][::-1]))
        for x, names, count in zip(xs, given.split(","), counts, strict=True)
    ]
    return converted(_contract(terms, output.replace("...", spare[: max(counts)][::-1])), dtype)


@rule(np.tensordot)
def _tensordot(left: Any, right: Any, axes: Any = 2) -> Any:
    a, b = operands(left, right)
    a_axes, b_axes = (
        (range(-axes, 0), range(axes)) if np.ndim(axes) == 0 else map(np.atleast_1d, axes)
    )
    a_names, b_names = (
        string.ascii_letters[: a.ndim],
        list(string.ascii_letters[a.ndim :][: b.ndim]),
    )
    for a_axis, b_axis in zip(a_axes, b_axes, strict=True):
        if a.shape[a_axis] != b.shape[b_axis]:
            raise ValueError(f"shapes {a.shape} and {b.shape} do not match along the axes {axes}")
        b_names[b_axis] = a_names[a_axis]
    names = a_names + "".join(b_names)
    return _contract(
        [(a, a_names), (b, "".join(b_names))], "".join(n for n in names if names.count(n) == 1)
    )
