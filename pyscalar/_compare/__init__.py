"""Judging results: is this one right, how wrong is it, and why."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, TypeVar

from .. import _core
from .._tensors.indirect import Overflow, Rounding

if TYPE_CHECKING:
    from .measure.case import Case
    from .measure.outcome import Outcome
    from .request import Request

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

    It is true if it passed, and holds neither tensor. If a pair differs and holds a NaN or an
    infinity, the errors are infinite, `snr_db` is -inf and `cosine` is NaN.
    """

    _msg: object = None

    def __init__(self, outcome: Outcome) -> None:
        self._outcome = outcome
        self._figures: dict[str, Any] | None = None
        self._found: list[Any] | None = None

    def _figure(self, name: str) -> Any:
        if self._figures is None:
            self._figures = self._outcome.to_dict()
        return self._figures[name]

    def __bool__(self) -> bool:
        return self.passed

    @property
    def size(self) -> int:
        """The number of elements."""
        return int(self._figure("size"))

    @property
    def mismatches(self) -> int:
        """The number of elements that are outside the tolerances."""
        return int(self._figure("mismatches"))

    @property
    def passed(self) -> bool:
        """Whether assert_close would pass."""
        return self._outcome.passed

    @property
    def tolerance_used(self) -> float:
        """The largest error over its allowance: at most 1 if all pass, and 0 or inf with none."""
        return float(self._figure("tolerance_used"))

    @property
    def max_abs(self) -> float:
        """The largest abs(actual - expected)."""
        return float(self._figure("max_abs"))

    @property
    def max_rel(self) -> float:
        """The largest error relative to abs(expected), skipping expected zeros."""
        return float(self._figure("max_rel"))

    @property
    def max_ulp_error(self) -> float:
        """The largest error in steps of the working format. Nearest rounding stays within 0.5."""
        return float(self._figure("max_ulp_error"))

    @property
    def relative_rms(self) -> float:
        """norm(actual - expected) / norm(expected); 0 if the two are equal."""
        return float(self._figure("relative_rms"))

    @property
    def snr_db(self) -> float:
        """The signal-to-noise ratio in decibels, -20 * log10(relative_rms)."""
        return float(self._figure("snr_db"))

    @property
    def cosine(self) -> float:
        """The cosine of the angle between the two: 1 if both are all zeros, and 0 if one is."""
        return float(self._figure("cosine"))

    @property
    def bias(self) -> float:
        """Of the finite pairs that are not correctly rounded, the share where abs(actual) is the
        larger, less the share where it is the smaller: near 0 for noise, and -1 for truncation."""
        return float(self._figure("bias"))

    @property
    def became_zero(self) -> int:
        """The number of non-zero expected values whose actual value is zero."""
        return int(self._figure("became_zero"))

    @property
    def nonfinite(self) -> int:
        """The number of pairs that differ and hold a NaN or an infinity."""
        return int(self._figure("nonfinite"))

    @property
    def worst(self) -> tuple[Mismatch, ...]:
        """Up to ten mismatches: non-finite ones, then by error over allowance, then by ulps."""
        return tuple(Mismatch(*example[:4]) for example in self._outcome.figures.worst)

    def _causes(self) -> list[Any]:
        from .explain.causes import find_causes

        if self._found is None:
            self._found = find_causes(self._outcome)
        return self._found

    @property
    def causes(self) -> tuple[str, ...]:
        """Tags for the faults that explain the mismatches, such as 'toward_zero' or 'region'.

        Noise has none.
        """
        return tuple(cause.tag for cause in self._causes())

    @property
    def explanations(self) -> tuple[str, ...]:
        """A sentence for each of the causes, with its factor, bound or box."""
        return tuple(cause.sentence for cause in self._causes())

    def to_dict(self) -> dict[str, float]:
        """The figures by name, as plain numbers, for JSON or pandas."""
        return self._outcome.to_dict()

    def __repr__(self) -> str:
        from .report.views import comparison_text

        return comparison_text(self._outcome, self._causes(), self._msg)

    def _repr_html_(self) -> str:
        from .report.views import comparison_html

        return comparison_html(self._outcome, self._causes(), self._msg)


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

    It is true if it passed.

    missing: the names that only `expected` has.
    unexpected: the names that only `actual` has.
    incomparable: a mapping from each name whose shapes differ to a sentence that says so.
    """

    _msg: object = None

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

    def __bool__(self) -> bool:
        return self.passed

    def _outcomes(self) -> dict[Hashable, Outcome]:
        return {name: c._outcome for name, c in self.items()}

    def to_dict(self) -> dict[Hashable, dict[str, float]]:
        """Each Comparison's `to_dict()`, by name."""
        return {name: c.to_dict() for name, c in self.items()}

    def _table(self) -> Any:
        from .report.views import comparisons_table

        table = comparisons_table(
            self._outcomes(), self.missing, self.unexpected, self.incomparable
        )
        return table._replace(msg=self._msg)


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
        from .measure.summary import summarize

        vars(self).update(summarize(x))

    def to_dict(self) -> dict[str, float]:
        """The figures by name, as plain numbers, for JSON or pandas. It leaves out `exponents`."""
        names = ("size", "min", "max", "mean", "rms", "zeros", "nans", "infs")
        return {name: getattr(self, name) for name in names}

    def __repr__(self) -> str:
        from .report.views import summary_text

        return summary_text(self.dtype, self.shape, self.to_dict(), self.exponents)

    def _repr_html_(self) -> str:
        from .report.views import summary_html

        return summary_html(self.dtype, self.shape, self.to_dict(), self.exponents)


class Summaries(_Table[Summary]):
    """A Summary for each name of a mapping. It shows as a table."""

    def to_dict(self) -> dict[Hashable, dict[str, float]]:
        """Each Summary's `to_dict()`, by name."""
        return {name: summary.to_dict() for name, summary in self.items()}

    def _table(self) -> Any:
        from .report.views import summaries_table

        return summaries_table(self.to_dict())


def compare_by(
    actual: object, expected: object, request: Request, judge: Callable[[Case], Outcome]
) -> Any:
    """`compare`, with the judging of a pair as a function."""
    from .driver import judge_each
    from .pairing import Flaw, new_name

    results = Comparisons()
    for path, found in judge_each(actual, expected, request, lambda _, case: judge(case)):
        if not path:
            if not isinstance(found, Flaw):
                return Comparison(found)
            is_mixed = isinstance(actual, Mapping) or isinstance(expected, Mapping)
            raise (TypeError if is_mixed else ValueError)(found.text)
        name = new_name(path, results, results.incomparable)
        if not isinstance(found, Flaw):
            results._entries[name] = Comparison(found)
        elif found.kind == "incomparable":
            results.incomparable[name] = found.text
        else:
            (results.missing if found.kind == "missing" else results.unexpected).append(name)
    return results


def compare(
    actual: object,
    expected: object,
    *,
    ulps: int | Mapping[Any, Any] = 0,
    rounding: Rounding | None = None,
    overflow: Overflow = "raise",
    ulp_error: float | Mapping[Any, Any] = 0,
    atol: object = 0,
    rtol: object = 0,
    dtype: object = None,
    equal_nan: bool | None = None,
    signed_zeros: bool = False,
    broadcast: bool = False,
    msg: str | None = None,
) -> Any:
    """Measure how far `actual` is from `expected`, and assert nothing.

    Two tensor-likes of one shape, in any dtypes and libraries, give a Comparison. Two mappings give
    Comparisons, in which nested names are joined by dots. Either is true if assert_close would
    pass. The options are those of testing.assert_close, and `msg` heads the printed result.

    Raises ValueError if two tensors differ in shape, or for a negative tolerance, and TypeError if
    only one argument is a mapping.
    """
    from .driver import judge_fully
    from .request import Request

    request = Request(
        ulps=ulps,
        rounding=rounding,
        overflow=overflow,
        ulp_error=ulp_error,
        atol=atol,
        rtol=rtol,
        dtype=dtype,
        equal_nan=equal_nan,
        signed_zeros=signed_zeros,
        broadcast=broadcast,
    )
    result = compare_by(actual, expected, request, judge_fully)
    result._msg = msg
    return result


def describe(x: object) -> Any:
    """Summarize a tensor-like in one pass: its range, mean, special values and binades.

    Returns a Summary, or for a mapping Summaries, in which nested names are joined by dots. A
    complex element counts as its magnitude. Raises TypeError for what is not a tensor-like.
    """
    from .pairing import Leaf, named, new_name, walk

    summaries: dict[Hashable, Summary] = {}
    for step in walk(x, x):
        assert isinstance(step, Leaf)
        try:
            summary = Summary(step.actual)
        except (TypeError, ValueError) as error:
            raise named(step.path, error) from error.__cause__
        if not step.path:
            return summary
        summaries[new_name(step.path, summaries)] = summary
    return Summaries(summaries)
