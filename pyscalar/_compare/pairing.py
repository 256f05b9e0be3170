"""Pairs up the tensors in two nests of mappings, lists and tuples."""

from __future__ import annotations

from collections.abc import Container, Hashable, Iterator, Mapping
from typing import Any, Literal, NamedTuple

from .. import _core
from .._display.table import printable
from .._reference import Reference
from .measure.lists import is_number_or_list, operand_of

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


def _holds_references(x: object) -> bool:
    if isinstance(x, list | tuple) and x and not isinstance(x[0], int | float):
        return any(map(_holds_references, x))
    return isinstance(x, Reference)


def _is_one_tensor(sequence: list[Any] | tuple[Any, ...], is_expected: bool) -> bool:
    if any(isinstance(item, Mapping) for item in sequence[:1]):
        return False
    try:
        operand_of(sequence)
    except ValueError:
        return False
    except TypeError:
        # Expected numbers need no common dtype.
        try:
            return is_expected and _core.from_literal(sequence, _core.complex128) is not None
        except (TypeError, ValueError):
            return False
    return True


def _dtype_of(x: object) -> str:
    return str(getattr(x, "dtype", None))


def is_nest(actual: object, expected: object) -> bool:
    if isinstance(actual, Mapping) or isinstance(expected, Mapping):
        return True
    if not (isinstance(actual, list | tuple) and isinstance(expected, list | tuple)):
        return False
    if _holds_references(expected):
        return True
    if not any(map(is_number_or_list, actual)) and len(set(map(_dtype_of, actual))) > 1:
        return True  # each has a working format of its own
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
    # The result of `match` knows which of its tensors are left over, and which it may lack.
    for key in getattr(actual, "_only_in_actual", ()):
        yield Flaw((*path, key), "unexpected", "unexpected: it is only in actual")
    for key in wanted:
        if key not in found and key not in getattr(actual, "_not_needed", ()):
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


def new_name(path: Path, *taken: Container[Hashable]) -> Hashable:
    name = flat_name(path)
    if any(name in names for names in taken):
        raise ValueError(f"two entries have the name {name!r} once their keys are joined")
    return name


def named(path: Path, error: Exception) -> Exception:
    """A plain TypeError or ValueError, with the path of the tensors that raised it."""
    is_plain = path and type(error) in (TypeError, ValueError)
    return type(error)(f"{path_text(path)}: {error}") if is_plain else error
