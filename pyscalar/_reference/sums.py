"""The rules of sums, and of the other reductions.

Each addition rounds a partial sum, so a sum's variance is that of one relative rounding times the
sum of the squared partial sums. That assumes independent errors, and three things break it: equal
terms err alike, terms under half a step of the partial sum all vanish, and the partial sums may be
large midway and cancel by the end.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from . import DEVIATIONS
from .elementwise import converted
from .estimate import RULES, Array, Estimate, Role, Term, refuse, rule
from .likeness import EVEN, FEW_TERMS, coherent, likeness, sampled_pairs
from .moves import moved

_LANES = 8


def thirds(n: int) -> list[slice]:
    """Partial sums are taken at the thirds, which no pattern of a power of two hides from."""
    return [slice(n * i // 3, n * (i + 1) // 3) for i in range(3)]


def partial_sum_terms(first: Any, second: Any, total: Any, norm: Any) -> list[Term]:
    """Terms whose squares add up to the mean square of the partial sums, or a little more.

    In a random order that is total**2 / 3 + norm**2 / 6, for terms of that Euclidean norm, and
    single orders stray above it. The two sums on the way speak for the given order.
    """
    return [(0.5, first), (0.5, second), (math.sqrt(1 / 3), total), (math.sqrt(1 / 2), norm)]


def _norm(x: Any) -> Any:
    return None if x is None else np.sqrt(np.einsum("...k,...k", x, x, dtype=np.float64))


def _sum_errors(x: Estimate, total: Array) -> tuple[list[Term], list[Term]]:
    """Of the sums along the last axis."""
    run, n, terms = x.run, x.shape[-1], x.value
    first, second = (terms[..., third].sum(-1) for third in thirds(n)[:2])
    norm, noise = _norm(terms), _norm(x.noise)
    # Vector code keeps a sum in each lane, which alternating signs do not keep small.
    whole = n // _LANES * _LANES
    lanes = _norm(
        np.einsum("...kl->...l", terms[..., :whole].reshape(*total.shape, whole // _LANES, _LANES))
    )
    sizes = [*partial_sum_terms(first, first + second, total, norm), (math.sqrt(1 / 12), lanes)]
    size = run.root_of_squares(total, sizes)
    # Sums that were made in steps are one longer sum to a kernel.
    roundings = (n - 1) * x.n_terms if x.role == Role.STATISTIC else n - 1
    noises: list[Term] = [(EVEN * run.u * math.sqrt(max(roundings, 0)), size), (noise,)]
    bounds: list[Term] = [(None if x.bound is None else x.bound.sum(-1, dtype=np.float64),)]
    if n > FEW_TERMS:
        at, others = sampled_pairs(n)
        some, partners = terms.take(at, -1), terms.take(others, -1)
        step = 2 * run.u * size[..., None].astype(np.float64)
        alike = likeness(some, partners, step)
        if alike.any():
            # Whole numbers of steps add exactly. A kernel that scales them first loses that, but
            # only a nearly constant row is then far enough out to matter.
            steps = np.ldexp(some, -1 - np.frexp(step)[1])
            alike = np.where((steps == np.rint(steps)).all(-1) & (alike < 0.5), 0, alike)
            bounds.append((run.u * n * EVEN, size, coherent(alike, 1 / EVEN)))
        small = abs(some)
        bounds.append((n / len(at), np.where(small <= step, small, 0).sum(-1)))
        if noise is not None:
            alike = coherent(likeness(some, partners, 2 * x.noise.take(at, -1)), 3)
            bounds.append((alike, noise * abs(total) / norm))
    return noises, bounds


def _along_last(x: Any, axis: Any, keepdims: bool) -> tuple[Estimate, tuple[int, ...]]:
    """With the axes to reduce as one last axis, and the shape of the result."""
    axes = sorted(normalize_axis_tuple(range(x.ndim) if axis is None else axis, x.ndim))
    kept = [a for a in range(x.ndim) if a not in axes]
    lengths, n = [x.shape[a] for a in kept], math.prod(x.shape[a] for a in axes)
    shape = tuple(1 if a in axes else x.shape[a] for a in range(x.ndim) if keepdims or a in kept)
    return x.transpose(*kept, *axes).reshape(*lengths, n) if x.ndim else x.reshape(1), shape


@rule(np.sum)
def _sum(
    x: Any, axis: Any = None, dtype: Any = None, *, keepdims: bool = False, where: Any = True
) -> Any:
    x = x * 1.0 if x.dtype == bool else x
    x, shape = _along_last(x if where is True else np.where(where, x, 0), axis, keepdims)
    total = np.asarray(x.value.sum(-1), order="C")
    x.run.summed(
        "sum",
        total,
        lambda at: x.value[np.unravel_index(at, total.shape)] if total.ndim else x.value[None][at],
    )
    noises, bounds = _sum_errors(x, total) if x.run.tracks else ([], [])
    result = x.run.estimate(total, noises, bounds, x.run.floor)
    result.n_terms, result.role = max(x.shape[-1], 1) * x.n_terms, Role.STATISTIC
    return converted(result.reshape(shape), dtype)


def _count(x: Estimate, axis: Any) -> int:
    axes = normalize_axis_tuple(range(x.ndim) if axis is None else axis, x.ndim)
    return math.prod(x.shape[a] for a in axes)


@rule(np.mean)
def _mean(
    x: Any, axis: Any = None, dtype: Any = None, *, keepdims: bool = False, where: Any = True
) -> Any:
    count = (
        _count(x, axis)
        if where is True
        else np.broadcast_to(where, x.shape).sum(axis, keepdims=keepdims)
    )
    mean = _sum(x, axis, keepdims=keepdims, where=where) / count
    mean.n_terms = 1
    return converted(mean, dtype)


@rule(np.average)
def _average(x: Any, axis: Any = None, weights: Any = None, *, keepdims: bool = False) -> Any:
    if weights is None:
        return _mean(x, axis, keepdims=keepdims)
    if np.shape(weights) != x.shape:
        weights = np.moveaxis(weights[(...,) + (None,) * (x.ndim - 1)], 0, axis)
    return np.sum(x * weights, axis, keepdims=keepdims) / np.sum(weights, axis, keepdims=keepdims)


@rule(np.var)
def _var(
    x: Any,
    axis: Any = None,
    dtype: Any = None,
    *,
    ddof: float = 0,
    keepdims: bool = False,
    correction: float = 0,
) -> Any:
    mean = _mean(x, axis, keepdims=True)
    if x.run.tracks:
        # The mean's error cancels but for its square. A running mean's does so only in part.
        reach = mean.reach
        mean = x.run.estimate(mean.value, [(1 / DEVIATIONS, reach)], [(1 / 8, reach)])
    centred = x - moved(mean, lambda part: np.broadcast_to(part, x.shape))
    variance = _sum(centred * centred, axis, keepdims=keepdims) / max(
        _count(x, axis) - ddof - correction, 0
    )
    variance.n_terms = 1
    return converted(variance, dtype)


@rule(np.std)
def _std(*args: Any, **options: Any) -> Any:
    return np.sqrt(np.var(*args, **options))


@rule(np.linalg.vector_norm)
def _vector_norm(x: Any, *, axis: Any = None, keepdims: bool = False, ord: Any = 2) -> Any:
    if ord == 2:
        return np.sqrt(_sum(x * x, axis, keepdims=keepdims))
    if abs(ord) == math.inf:
        return (np.max if ord > 0 else np.min)(abs(x), axis, keepdims=keepdims)
    if ord == 1:
        return _sum(abs(x), axis, keepdims=keepdims)
    return (
        _sum(abs(x) ** ord, axis, keepdims=keepdims) ** (1 / ord)
        if ord
        else refuse("a norm of order 0")
    )


@rule(np.linalg.norm)
def _linalg_norm(x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Any:
    if ord in (None, "fro"):
        ord = 2
    elif (x.ndim if axis is None else np.size(axis)) != 1:
        refuse(f"a matrix's np.linalg.norm of order {ord!r}")
    return _vector_norm(x, axis=axis, keepdims=keepdims, ord=ord)


@rule(np.cumsum)
def _cumsum(x: Any, axis: Any = None, dtype: Any = None) -> Any:
    """Each result inherits the errors of those before it, so they all count as leaning."""
    x, axis = (x.ravel(), 0) if axis is None else (x, axis)
    x = np.moveaxis(x * 1.0 if x.dtype == bool else x, axis, -1)
    run, terms, n = x.run, x.value, x.shape[-1]
    totals = np.cumsum(terms, -1)
    bounds: list[Term] = []
    if run.tracks:
        counts, squares = np.arange(1.0, n + 1), totals * totals
        size = np.sqrt(
            np.maximum(
                np.cumsum(squares, -1) / counts, (squares + np.cumsum(terms * terms, -1)) / 2
            )
        )
        variance = (EVEN * run.u * size) ** 2 * counts
        alike: Any = 0.0
        if n > FEW_TERMS:
            some, partners = (terms.take(at, -1) for at in sampled_pairs(n))
            alike = likeness(some, partners, 2 * run.u * size[..., -1:])[..., None]
            bounds.append((EVEN * run.u * counts * coherent(alike, 1 / EVEN), size))
            bounds.append((np.cumsum(np.where(abs(terms) <= 2 * run.u * size, abs(terms), 0), -1),))
        if x.noise is not None:
            variance += np.cumsum(np.square(x.noise, dtype=float), -1)
            bounds.append((coherent(alike, 3), np.cumsum(x.noise, -1, float)))
            bounds.append((np.cumsum(x.bound, -1, float),))
        bounds.append((DEVIATIONS, np.sqrt(variance)))
    return converted(np.moveaxis(run.estimate(totals, [], bounds, run.floor), -1, axis), dtype)


@rule(np.diff)
def _diff(x: Any, n: int = 1, axis: int = -1) -> Any:
    x = np.moveaxis(x, axis, 0)
    for _ in range(n):
        x = x[1:] - x[:-1]
    return np.moveaxis(x, 0, axis)


def _extreme(
    sign: int,
    x: Any,
    axis: Any = None,
    *,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
) -> Any:
    """The error is that of the winner, and as much more as any other could overtake it by."""
    x, shape = _along_last(x if where is True else np.where(where, x, initial), axis, keepdims)
    at = (np.argmax if sign > 0 else np.argmin)(x.value, -1, keepdims=True)
    result: Any = np.take_along_axis(x, at, -1)
    if x.noise is not None:
        ends = (x.value + x.reach).max(-1) if sign > 0 else (x.value - x.reach).min(-1)
        beyond = np.fmax(abs(ends[..., None] - result.value) - result.reach, 0)
        result = x.run.estimate(
            result.value, [(result.noise,), (1 / DEVIATIONS, beyond)], [(result.bound,)]
        )
    result.n_terms, result.role = 1, Role.EXTREME
    result = result.reshape(shape)
    return result if initial is None else (np.maximum if sign > 0 else np.minimum)(result, initial)


def _from_first_axis(
    function: Callable[..., Any], x: Any, axis: Any = 0, dtype: Any = None, **options: Any
) -> Any:
    return converted(function(x, axis, **options), dtype)


RULES[np.max] = RULES[np.amax] = partial(_extreme, 1)
RULES[np.min] = RULES[np.amin] = partial(_extreme, -1)
RULES[np.trace] = lambda x, *args, **options: np.diagonal(x, *args, **options).sum(-1)
RULES[np.nansum] = lambda x, *args, **options: np.sum(np.where(np.isnan(x), 0, x), *args, **options)
RULES["add.reduce"] = partial(_from_first_axis, np.sum)
RULES["add.accumulate"] = partial(_from_first_axis, np.cumsum)
RULES["maximum.reduce"] = partial(_from_first_axis, np.max)
RULES["minimum.reduce"] = partial(_from_first_axis, np.min)
