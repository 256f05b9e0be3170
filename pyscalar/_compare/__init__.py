"""Judging results: is this one right, how wrong is it, and why."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Mapping
from typing import Any, TypeVar

from .. import _core

__all__ = ["Comparison", "Comparisons", "Mismatch", "Summaries", "Summary", "compare", "describe"]

_T = TypeVar("_T")


class Mismatch:
    """One element that is outside the tolerances.

    index: its position, as a tuple.
    actual, expected: the two values, as exact Python numbers.
    ulp_error: their difference in steps of the working format; infinity if either is not finite.
    """

    __slots__ = ("actual", "expected", "index", "ulp_error")

    def __init__(
        self, index: tuple[int, ...], actual: Any, expected: Any, ulp_error: float
    ) -> None:
        self.index, self.actual, self.expected, self.ulp_error = index, actual, expected, ulp_error

    def __repr__(self) -> str:
        return (
            f"Mismatch(index={self.index}, actual={self.actual!r}, expected={self.expected!r}, "
            f"ulp_error={self.ulp_error!r})"
        )

    def __eq__(self, other: object) -> bool:
        # As text, a NaN equals itself.
        return isinstance(other, Mismatch) and repr(self) == repr(other)

    def __hash__(self) -> int:
        return hash(self.index)


class Comparison:
    """How far one tensor is from another; `compare` makes it. It shows as text and in notebooks.

    Pairs that hold a NaN or an infinity are left out of the maxima and the norms. The causes and
    the views read the two tensors again, so leave those unchanged until then.
    """

    def __init__(self, case: Any) -> None:
        self._case, self._figures = case, case.figures
        self._found: list[Any] | None = None

    @property
    def size(self) -> int:
        """The number of elements."""
        return int(self._case.size)

    @property
    def mismatches(self) -> int:
        """The number of elements that are outside the tolerances."""
        return int(self._figures.counts.mismatches)

    @property
    def passed(self) -> bool:
        """Whether assert_close would pass."""
        return not self.mismatches

    @property
    def max_abs(self) -> float:
        """The largest abs(actual - expected)."""
        return float(self._figures.maxima.abs)

    @property
    def max_rel(self) -> float:
        """The largest error relative to abs(expected), skipping expected zeros."""
        return float(self._figures.maxima.rel)

    @property
    def max_ulp_error(self) -> float:
        """The largest error in steps of the working format. Nearest rounding stays within 0.5."""
        return float(self._figures.maxima.ulp_error)

    @property
    def relative_rms(self) -> float:
        """norm(actual - expected) / norm(expected); 0 if the two are equal."""
        return float(self._figures.relative_rms)

    @property
    def snr_db(self) -> float:
        """The signal-to-noise ratio in decibels, -20 * log10(relative_rms)."""
        return float(self._figures.snr_db)

    @property
    def cosine(self) -> float:
        """The cosine of the angle between the two: 1 if both are all zeros, and 0 if one is."""
        return float(self._figures.cosine)

    @property
    def bias(self) -> float:
        """Of the inexact finite pairs, the share where abs(actual) is the larger, less the share
        where it is the smaller: near 0 for nearest rounding, and -1 for truncation."""
        return float(self._figures.bias)

    @property
    def became_zero(self) -> int:
        """The number of non-zero expected values whose actual value is zero."""
        return int(self._figures.counts.became_zero)

    @property
    def nonfinite(self) -> int:
        """The number of pairs that differ and hold a NaN or an infinity."""
        return int(self._figures.counts.nonfinite)

    @property
    def worst(self) -> tuple[Mismatch, ...]:
        """Up to ten mismatches: those that are not finite, then by falling ulp error and index."""
        return tuple(Mismatch(*example[:4]) for example in self._figures.worst)

    def _causes(self) -> list[Any]:
        from .causes import find_causes

        if self._found is None:
            self._found = find_causes(self._case)
        return self._found

    @property
    def causes(self) -> tuple[str, ...]:
        """Tags for the faults that explain the mismatches, such as 'toward_zero' or 'region'.

        Noise has none. They are worked out when first asked for, in further passes; RuntimeError
        means that the tensors were seen to have changed meanwhile.
        """
        return tuple(cause.tag for cause in self._causes())

    @property
    def explanations(self) -> tuple[str, ...]:
        """A sentence for each of the causes, with its factor, bound or box."""
        return tuple(cause.sentence for cause in self._causes())

    def to_dict(self) -> dict[str, float]:
        """The figures by name, as plain numbers, for JSON or pandas."""
        names = (
            *("size", "mismatches", "max_abs", "max_rel", "max_ulp_error", "relative_rms"),
            *("snr_db", "cosine", "bias", "became_zero", "nonfinite"),
        )
        return {name: getattr(self, name) for name in names}

    def __repr__(self) -> str:
        from .showing import comparison_text

        return comparison_text(self._case, self.to_dict(), self._causes)

    def _repr_html_(self) -> str:
        from .showing import comparison_html

        return comparison_html(self._case, self.to_dict(), self._causes)


class _Table(Mapping[Hashable, _T]):
    """A read-only mapping that shows as a table."""

    def __init__(self, entries: Mapping[Hashable, _T]) -> None:
        self._entries = entries

    def __getitem__(self, name: Hashable) -> _T:
        return self._entries[name]

    def __iter__(self) -> Iterator[Hashable]:
        return iter(self._entries)

    def __len__(self) -> int:
        return len(self._entries)

    def _table(self) -> Any:
        raise NotImplementedError

    def __repr__(self) -> str:
        return str(self._table().text())

    def _repr_html_(self) -> str:
        return str(self._table().html())


class Comparisons(_Table[Comparison]):
    """A Comparison for each name that two mappings share. It shows as a table, the worst first.

    missing: the names that only `expected` has.
    unexpected: the names that only `actual` has.
    incomparable: a mapping from each name whose shapes differ to a sentence that says so.
    """

    def __init__(self) -> None:
        self._entries: dict[Hashable, Comparison] = {}
        self.missing: list[Hashable] = []
        self.unexpected: list[Hashable] = []
        self.incomparable: dict[Hashable, str] = {}

    @property
    def passed(self) -> bool:
        """Whether assert_close would pass."""
        is_flawed = self.missing or self.unexpected or self.incomparable
        return not is_flawed and all(c.passed for c in self.values())

    def to_dict(self) -> dict[Hashable, dict[str, float]]:
        """Each Comparison's `to_dict()`, by name."""
        return {name: c.to_dict() for name, c in self.items()}

    def _table(self) -> Any:
        from .showing import comparisons_table

        return comparisons_table(self.to_dict(), self.missing, self.unexpected, self.incomparable)


class Summary:
    """What one tensor holds; `describe` makes it. It shows as text and in notebooks.

    dtype, shape, size: of the values, which are float32 for a quantized tensor.
    min, max, mean, rms: of the finite values, or NaN if there are none.
    zeros, nans, infs: how many there are of each.
    exponents: maps each floor(log2(abs(x))) that occurs to its count of finite non-zero values.
    """

    dtype: _core.dtype
    shape: tuple[int, ...]
    size: int
    min: float
    max: float
    mean: float
    rms: float
    zeros: int
    nans: int
    infs: int
    exponents: dict[int, int]

    def __init__(self, x: object) -> None:
        from .summary import summarize

        vars(self).update(summarize(x))

    def to_dict(self) -> dict[str, float]:
        """The figures by name, as plain numbers, for JSON or pandas. It leaves out `exponents`."""
        names = ("size", "min", "max", "mean", "rms", "zeros", "nans", "infs")
        return {name: getattr(self, name) for name in names}

    def __repr__(self) -> str:
        from .showing import summary_text

        return summary_text(self.dtype, self.shape, self.to_dict(), self.exponents)

    def _repr_html_(self) -> str:
        from .showing import summary_html

        return summary_html(self.dtype, self.shape, self.to_dict(), self.exponents)


class Summaries(_Table[Summary]):
    """A Summary for each name of a mapping. It shows as a table."""

    def to_dict(self) -> dict[Hashable, dict[str, float]]:
        """Each Summary's `to_dict()`, by name."""
        return {name: summary.to_dict() for name, summary in self.items()}

    def _table(self) -> Any:
        from .showing import summaries_table

        return summaries_table(self.to_dict())


def compare(
    actual: object,
    expected: object,
    *,
    dtype: object = None,
    ulps: int = 0,
    ulp_error: float = 0,
    atol: object = 0,
    rtol: float = 0,
) -> Any:
    """Measure how far `actual` is from `expected`, and assert nothing.

    Two tensor-likes of one shape, in any dtypes and libraries, give a Comparison. Two mappings give
    Comparisons, in which nested names are joined by dots. The tolerances only decide which elements
    count as mismatches; they and `dtype`, the working format, are as in testing.assert_close.

    Raises ValueError if two tensors differ in shape, or for a negative tolerance, and TypeError if
    only one argument is a mapping.
    """
    from .case import Case, ShapeError, atol_of
    from .rule import Request
    from .trees import Flaw, flat_name, naming, walk

    request = Request(
        dtype=dtype,
        ulps=ulps,
        ulp_error=ulp_error,
        atol=atol_of(atol),
        rtol=rtol,
        options=_core.CastOptions(overflow="raise"),
    )
    results = Comparisons()
    for step in walk(actual, expected):
        name = flat_name(step.path)
        if not step.path:
            if isinstance(step, Flaw):
                raise TypeError(step.text)
            return Comparison(Case(step.actual, step.expected, request))
        if name in results or name in results.incomparable:
            raise ValueError(f"two entries have the name {name!r} once their keys are joined")
        if not isinstance(step, Flaw):
            try:
                with naming(step.path):
                    results._entries[name] = Comparison(Case(step.actual, step.expected, request))
            except ShapeError as error:
                results.incomparable[name] = str(error)
        elif step.kind == "incomparable":
            results.incomparable[name] = step.text
        else:
            (results.missing if step.kind == "missing" else results.unexpected).append(name)
    return results


def describe(x: object) -> Any:
    """Summarize a tensor-like in one pass: its range, mean, special values and binades.

    Returns a Summary, or for a mapping Summaries, in which nested names are joined by dots. A
    complex element counts as its magnitude. Raises TypeError for what is not a tensor-like.
    """
    from .trees import flat_name, leaves, naming

    summaries = {}
    for path, value in leaves(x):
        if not path:
            return Summary(value)
        if flat_name(path) in summaries:
            raise ValueError(
                f"two entries have the name {flat_name(path)!r} once their keys are joined"
            )
        with naming(path):
            summaries[flat_name(path)] = Summary(value)
    return Summaries(summaries)
