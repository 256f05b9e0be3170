"""Lists every case in which a peer wins: over all pairs of dtypes, and over awkward shapes.

In benchmarks/, `python -m conversions.losses [shapes | SOURCE_DTYPE ...]` runs a part of the sweep.
"""

import itertools
import math
import sys
import time
import warnings
from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple, get_args

import numpy as np
from peers import PEERS, contenders, offered_calls, weights
from timing import SETTLE_SECONDS, Call, duration, geometric_mean, interleaved, print_table

import pyscalar as ps
from pyscalar._tensors.indirect import Rounding

MODES = get_args(Rounding)
SHAPE_PAIRS = [
    ("float32", "bfloat16"),
    ("float32", "float32"),
    ("float64", "float32"),
    ("bfloat16", "float32"),
    ("uint8", "uint8"),
]
# A case whose lead is below this in the quick timing is timed again, with care.
CLOSE = 1.25
Cases = dict[str, dict[str, Call]]
Times = dict[str, float]


class Result(NamedTuple):
    lead: float
    row: list[object]


def _screen(cases: Cases) -> dict[str, Times]:
    """Quick timings. A contender takes all the cases in one go, so that its threads stay awake."""
    times: dict[str, Times] = {label: {} for label in cases}
    for name in dict.fromkeys(name for calls in cases.values() for name in calls):
        time.sleep(SETTLE_SECONDS)
        for label, calls in cases.items():
            if name in calls:
                times[label] |= interleaved({name: calls[name]}, 3, 0.0002, settle=False)
    return times


def _result(label: str, times: Times, ours: str = "pyscalar") -> Result:
    peer = min((name for name in PEERS if name in times), key=times.__getitem__)
    lead = times[peer] / times[ours]
    return Result(lead, [label, duration(times[ours]), peer, duration(times[peer]), f"{lead:.2f}"])


def _judge(label: str, calls: dict[str, Call], quick: Times) -> Result:
    close = [name for name in PEERS if quick.get(name, math.inf) < CLOSE * quick["pyscalar"]]
    if not close:
        return _result(label, quick)
    rivals = {name: calls[name] for name in ("pyscalar", *close)}
    # NumPy leaves no thread spinning.
    return _result(label, interleaved(rivals, 7, 0.003, settle=close != ["NumPy"]))


def _report(title: str, results: list[Result], most_rows: int | None = None) -> None:
    lost = [row for lead, row in sorted(results, key=lambda result: result.lead) if lead < 1]
    print_table(title, ["case", "pyscalar", "fastest peer", "time", "lead"], lost[:most_rows])
    leads = [result.lead for result in results]
    print(
        f"\n{len(lost)} of {len(results)} cases are slower. Lead over the fastest peer: "
        f"geometric mean {geometric_mean(leads):.2f}, least {min(leads):.2f}."
    )


def _working(calls: dict[str, Call]) -> dict[str, Call]:
    """The calls of the libraries that have this cast."""
    kept = {}
    for name, call in calls.items():
        try:
            call()
            kept[name] = call
        except (TypeError, ValueError, RuntimeError):
            if name == "pyscalar":
                raise
    return kept


def _pair_cases(source: str) -> Iterator[tuple[str, dict[str, Call]]]:
    """The values are small whole numbers, on which all libraries must agree."""
    values = np.floor(np.abs(weights((256, 256), "float64")) % 2 + 1)
    x = ps.astype(values, source, overflow="saturate")
    for target in ps.dtypes:
        calls = _working(offered_calls(x, target.name))
        if "NumPy" in calls and target.max >= 2:
            assert calls["pyscalar"]().tobytes() == calls["NumPy"]().tobytes()
        if len(calls) > 1:
            modes = {mode: partial(calls["pyscalar"], rounding=mode, seed=1) for mode in MODES}
            yield f"{source} → {target}", calls | modes


def pairs(sources: Sequence[str]) -> None:
    """No peer has a choice of rounding, so the other modes are held to their plain cast."""
    plain, others = [], []
    for source in sources:
        cases = dict(_pair_cases(source))
        for label, times in _screen(cases).items():
            plain.append(_judge(label, cases[label], times))
            others += [_result(f"{label}, {mode}", times, mode) for mode in MODES]
    _report("Pairs of dtypes on which a peer wins, at 256²", plain)
    _report("The rounding modes furthest behind a peer's plain cast", others, most_rows=12)


def _shapes(power: int, dtype: str) -> Iterator[tuple[str, np.ndarray]]:
    n = 1 << power
    yield "N x 2 from 2 x N", weights((2, n // 2), dtype).T
    yield "2 x N from N x 2", weights((n // 2, 2), dtype).T
    yield "N x 4 from 4 x N", weights((4, n // 4), dtype).T
    yield "4 x N from N x 4", weights((n // 4, 4), dtype).T
    yield "N x 2 of N x 3", weights((n // 2, 3), dtype)[:, :2]
    yield "N x 2, rows reversed", weights((n // 2, 2), dtype)[::-1]
    yield "N x 2, columns swapped", weights((n // 2, 2), dtype)[:, ::-1]
    yield "N x 2 broadcast from N x 1", np.broadcast_to(weights((n // 2, 1), dtype), (n // 2, 2))
    yield "N transposes of 2 x 2", weights((n // 4, 2, 2), dtype).transpose(0, 2, 1)
    yield "N transposes of 8 x 8", weights((n // 64, 8, 8), dtype).transpose(0, 2, 1)
    fours = weights((4,) * (power // 2), dtype)
    yield "axes of 4, reversed", fours.T
    yield "axes of 4, shuffled", fours.transpose(np.random.default_rng(0).permutation(fours.ndim))


def shapes(powers: Sequence[int] = (16, 22)) -> None:
    results = []
    for power, (source, target) in itertools.product(powers, SHAPE_PAIRS):
        cases = {
            f"{label}, {source} → {target}, 2^{power}": contenders(x, target)
            for label, x in _shapes(power, source)
        }
        results += [_judge(label, cases[label], times) for label, times in _screen(cases).items()]
    _report("Awkward shapes on which a peer wins", results)


def losses(parts: Sequence[str] = ()) -> None:
    parts = parts or [*(dtype.name for dtype in ps.dtypes), "shapes"]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        if sources := [part for part in parts if part != "shapes"]:
            pairs(sources)
        if "shapes" in parts:
            shapes()


if __name__ == "__main__":
    losses(sys.argv[1:])
