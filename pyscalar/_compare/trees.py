"""Pairs up the tensors in two nests of mappings, lists and tuples."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, Literal, NamedTuple

from .. import _core
from .._display.table import printable
from .lists import source_of

Path = tuple[Hashable, ...]


class Leaf(NamedTuple):
    """Two tensor-likes at one path."""

    path: Path
    actual: Any
    expected: Any


class Flaw(NamedTuple):
    """A place where the two nests differ in form."""

    path: Path
    kind: Literal["missing", "unexpected", "incomparable"]
    text: str


def path_text(path: Path) -> str:
    return "".join(f"[{printable(repr(key))}]" for key in path)


def flat_name(path: Path) -> Hashable:
    """A key of the top mapping as it is, and a deeper path joined by dots."""
    return path[0] if len(path) == 1 else ".".join(map(str, path))


def _is_one_tensor(sequence: list[Any] | tuple[Any, ...], is_expected: bool) -> bool:
    if any(isinstance(item, Mapping) for item in sequence[:1]):
        return False
    try:
        source_of(sequence)
    except ValueError:
        return False
    except TypeError:
        # Expected numbers need no common dtype.
        try:
            return is_expected and _core.from_literal(sequence, _core.complex128) is not None
        except (TypeError, ValueError):
            return False
    return True


def is_nest(actual: object, expected: object) -> bool:
    if isinstance(actual, Mapping) or isinstance(expected, Mapping):
        return True
    if not (isinstance(actual, list | tuple) and isinstance(expected, list | tuple)):
        return False
    return not (_is_one_tensor(actual, False) and _is_one_tensor(expected, True))


def _children(path: Path, actual: Any, expected: Any) -> Iterator[Leaf | Flaw]:
    if isinstance(actual, Mapping) != isinstance(expected, Mapping):
        kinds = f"actual is a {type(actual).__name__}, expected a {type(expected).__name__}"
        yield Flaw(path, "incomparable", f"only one is a mapping: {kinds}")
        return
    found, wanted = (x if isinstance(x, Mapping) else range(len(x)) for x in (actual, expected))
    for key in found:
        if key in wanted:
            value = actual[key]
            yield Leaf((*path, key), value, value if expected is actual else expected[key])
        else:
            yield Flaw((*path, key), "unexpected", "unexpected: it is only in actual")
    for key in wanted:
        if key not in found:
            yield Flaw((*path, key), "missing", "missing: it is only in expected")


def walk(actual: object, expected: object) -> Iterator[Leaf | Flaw]:
    """Each pair of tensors in turn, fetched only when it is reached. Any depth will do."""
    levels: list[Iterator[Leaf | Flaw]] = [iter([Leaf((), actual, expected)])]
    # The nests that are being walked, by their ids. Holding them keeps the ids from being reused.
    entered: dict[tuple[int, int], Leaf] = {}
    while levels:
        step = next(levels[-1], None)
        if step is None:
            levels.pop()
            if entered:
                entered.popitem()
        elif isinstance(step, Flaw) or not is_nest(step.actual, step.expected):
            yield step
        elif (id(step.actual), id(step.expected)) in entered:
            raise ValueError(f"the nest contains itself at {path_text(step.path)}")
        else:
            entered[id(step.actual), id(step.expected)] = step
            levels.append(_children(*step))


def leaves(x: object) -> Iterator[tuple[Path, Any]]:
    """The tensor-likes in one nest."""
    return ((step.path, step.actual) for step in walk(x, x) if isinstance(step, Leaf))


@contextmanager
def naming(path: Path) -> Iterator[None]:
    """Adds a path to the errors that its tensors raise."""
    try:
        yield
    except (TypeError, ValueError) as error:
        if path and type(error) in (TypeError, ValueError):
            raise type(error)(f"{path_text(path)}: {error}") from None
        raise
