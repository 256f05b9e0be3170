"""The rules of operations that only move data, which move its errors in the same way."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from .estimate import RULES, Array, Estimate, NeedsCopies, Role, operands, refuse, rule


def _plain(key: Any) -> Any:
    """Indices without their errors. A mask may have some, which `_assign` heeds."""
    if isinstance(key, tuple):
        return tuple(map(_plain, key))
    if not isinstance(key, Estimate):
        return key
    return key.value if key.dtype == bool else key.exactly("indexing").astype(np.intp)


def moved(x: Estimate, move: Callable[[Array], Any]) -> Any:
    """`move` gives an array, or a sequence of them."""
    parts = [None if part is None else move(part) for part in (x.value, x.noise, x.bound, x.codes)]

    def one(*arrays: Any) -> Estimate:
        value, noise, bound, codes = (None if part is None else np.asarray(part) for part in arrays)
        assert value is not None
        result = Estimate(x.run, value, noise, bound).like(x)
        result.codes = codes
        if value.size > x.size:
            result.role = Role.ELEMENTS
        return result

    if not isinstance(parts[0], list | tuple):
        return one(*parts)
    count = len(parts[0])
    return type(parts[0])(map(one, *([None] * count if part is None else part for part in parts)))


def _move(function: Callable[..., Any], x: Any, *args: Any, **options: Any) -> Any:
    if not isinstance(x, Estimate):
        refuse(f"np.{function.__name__} by indices that come from a float input")
    args = _plain(args)
    return moved(x, lambda part: function(part, *args, **options))


def _join(
    function: Callable[..., Any], arrays: Any, *args: Any, dtype: Any = None, **options: Any
) -> Any:
    xs = operands(*arrays)
    run = xs[0].run

    def join(parts: list[Any]) -> Any:
        return np.ascontiguousarray(function(parts, *args, **options))

    errors = [
        join(
            [
                np.zeros(x.shape, run.error_dtype) if x.noise is None else getattr(x, name)
                for x in xs
            ]
        )
        for name in ("noise", "bound")
        if any(x.noise is not None for x in xs)
    ]
    result = Estimate(run, join([x.value for x in xs]), *errors)
    result.n_terms = max(x.n_terms for x in xs)
    if len({x.format for x in xs}) == 1:
        result.format = xs[0].format
        result.codes = None if any(x.codes is None for x in xs) else join([x.codes for x in xs])
    return result if dtype is None else result.astype(dtype)


_MOVES = """
    array_split atleast_1d atleast_2d atleast_3d broadcast_to delete diag diagonal dsplit
    expand_dims flip fliplr flipud hsplit matrix_transpose moveaxis ravel real repeat reshape roll
    rollaxis rot90 split squeeze swapaxes take take_along_axis tile transpose tril triu unstack
    vsplit
"""
_JOINS = "column_stack concatenate dstack hstack stack vstack"
for _names, _rule in ((_MOVES, _move), (_JOINS, _join)):
    for _function in filter(None, (getattr(np, name, None) for name in _names.split())):
        RULES[_function] = partial(_rule, _function)
RULES[sliding_window_view] = partial(_move, sliding_window_view)
RULES[np.append] = lambda x, y, axis=None: np.concatenate([x, y], axis)

# The members of an array that differ from the function of their name.
RULES[".T"] = np.transpose
RULES[".mT"] = np.matrix_transpose
RULES[".real"] = np.real
RULES[".reshape"] = lambda x: partial(_move, np.ndarray.reshape, x)
RULES[".transpose"] = lambda x: partial(_move, np.ndarray.transpose, x)
RULES[".flatten"] = lambda x: partial(_move, np.ndarray.flatten, x)
RULES[".conj"] = lambda x: lambda: x
RULES[".fill"] = lambda x: partial(x.__setitem__, ...)
RULES[".item"] = lambda x: lambda: x.reshape(())


@rule(np.copy, np.ascontiguousarray, np.array)
def _copy(x: Estimate, dtype: Any = None, *, order: Any = None, copy: Any = None) -> Any:
    return moved(x, np.ndarray.copy) if dtype is None else x.astype(dtype)


@rule(np.pad)
def _pad(x: Estimate, pad_width: Any, mode: str = "constant", constant_values: Any = 0) -> Any:
    if mode not in ("constant", "edge", "reflect", "symmetric", "wrap"):
        refuse(f"np.pad in the mode {mode!r}")
    result = moved(x, lambda part: np.pad(part, pad_width, mode))  # type: ignore[call-overload]
    if mode == "constant" and np.any(constant_values):
        inside = np.pad(np.ones(x.shape, bool), pad_width)
        return np.where(inside, result, np.pad(x.value, pad_width, constant_values=constant_values))
    return result


@rule(np.sort)
def _sort(x: Estimate, axis: Any = -1, kind: Any = None) -> Any:
    return np.take_along_axis(x.ravel() if axis is None else x, x.value.argsort(axis), axis or 0)


def _filled(fill: Any, x: Estimate, dtype: Any = None, *, shape: Any = None) -> Any:
    shape = x.shape if shape is None else shape
    if dtype is not None and np.dtype(dtype).kind in "biu":
        return np.full(shape, fill, dtype)
    result = x.run.estimate(np.zeros(shape), [])
    result[...] = fill
    return result


RULES[np.zeros_like] = RULES[np.empty_like] = partial(_filled, 0)
RULES[np.ones_like] = partial(_filled, 1)
RULES[np.full_like] = lambda x, fill_value, *args, **options: _filled(
    fill_value, x, *args, **options
)


@rule("getitem")
def _index(x: Estimate, key: Any) -> Any:
    key = _plain(key)
    return moved(x, lambda part: part[key])


@rule("setitem")
def _assign(x: Estimate, key: Any, source: Any) -> None:
    y = x.run.operand(source)
    if x.run.tracks and x.noise is None:
        raise NeedsCopies
    if isinstance(key, Estimate) and key.dtype == bool and not y.ndim:
        chosen = key.reshape(key.shape + (1,) * (x.ndim - key.ndim))
        key, y = ..., np.where(chosen, y, x)  # type: ignore[assignment]
    key = _plain(key)
    if not np.may_share_memory(x.value, y.value):  # it is more than the end of `x[key] += ...`
        x.n_terms = max(x.n_terms, y.n_terms)
    x.value[key] = y.value
    x.codes = None
    if x.noise is not None:
        x.noise[key], x.bound[key] = (0, 0) if y.noise is None else (y.noise, y.bound)


@rule(np.copyto)
def _copy_to(x: Any, source: Any, where: Any = True) -> None:
    x[...] = np.where(where, source, x)


@rule(np.fill_diagonal)
def _fill_diagonal(x: Any, source: Any) -> None:
    x[(np.arange(min(x.shape)),) * x.ndim] = source


# ---- Questions, whose answers are no floats ----


def _ask(function: Any, is_sure: bool, x: Estimate, *args: Any, **options: Any) -> Any:
    return function(x.value if is_sure else x.exactly(f"np.{function.__name__}"), *args, **options)


for _function in (np.shape, np.ndim, np.size, np.isneginf, np.isposinf, np.iscomplexobj):
    RULES[_function] = partial(_ask, _function, True)
for _function in (np.argmax, np.argmin, np.argsort, np.argpartition, np.nonzero, np.any, np.all):
    RULES[_function] = partial(_ask, _function, False)
RULES[np.result_type] = lambda *xs: np.dtype(np.float64)
