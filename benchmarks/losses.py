"""Lists every case in which a peer wins: over all pairs of dtypes, and over awkward shapes.

python benchmarks/losses.py [shapes | SOURCE_DTYPE ...] runs a part of the sweep.
"""

import sys
import warnings
from collections.abc import Iterator, Sequence
from functools import partial
from typing import get_args

import numpy as np
from peers import PEERS, contenders, offered_calls, weights
from timing import Call, duration, geometric_mean, interleaved, print_table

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
Case = tuple[str, dict[str, Call]]
Result = tuple[float, list[object]]


def _judge(label: str, calls: dict[str, Call]) -> Result:
    """A quick timing settles most cases, and a careful one the close ones."""
    for options in ({"rounds": 3, "batch_seconds": 0.0005, "settle": False}, {"rounds": 5}):
        times = interleaved(calls, **options)
        best = min((name for name in PEERS if name in times), key=times.__getitem__)
        lead = times[best] / times["pyscalar"]
        if lead > 1.2:
            break
        calls = {name: calls[name] for name in ("pyscalar", best)}
    return lead, [label, duration(times["pyscalar"]), best, duration(times[best]), f"{lead:.2f}"]


def _report(title: str, results: list[Result], most_rows: int | None = None) -> None:
    lost = [row for lead, row in sorted(results, key=lambda result: result[0]) if lead < 1]
    print_table(title, ["case", "pyscalar", "fastest peer", "time", "lead"], lost[:most_rows])
    mean = geometric_mean(lead for lead, _ in results)
    print(
        f"\n{len(lost)} of {len(results)} cases are slower; the geometric mean lead is {mean:.2f}."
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


def _pair_cases(source: str) -> Iterator[Case]:
    """The values are small whole numbers, on which all libraries must agree."""
    values = np.floor(np.abs(weights((256, 256), "float64")) % 2 + 1)
    x = ps.astype(values, source, overflow="saturate")
    for target in ps.dtypes:
        calls = _working(offered_calls(x, target.name))
        if "NumPy" in calls and target.max >= 2:
            assert calls["pyscalar"]().tobytes() == calls["NumPy"]().tobytes()
        if len(calls) > 1:
            yield f"{source} → {target}", calls


def pairs(sources: Sequence[str]) -> None:
    """No peer has a choice of rounding, so the other modes are held to their plain cast."""
    plain, others = [], []
    for label, calls in (case for source in sources for case in _pair_cases(source)):
        plain.append(_judge(label, calls))
        peer = plain[-1][1][2]
        modes = {mode: partial(calls["pyscalar"], rounding=mode, seed=1) for mode in MODES}
        times = interleaved({**modes, peer: calls[peer]}, 3, 0.0005, settle=False)
        for mode in MODES:
            lead = times[peer] / times[mode]
            shown = [duration(times[mode]), peer, duration(times[peer]), f"{lead:.2f}"]
            others.append((lead, [f"{label}, {mode}", *shown]))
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
    results = [
        _judge(f"{label}, {source} → {target}, 2^{power}", contenders(x, target))
        for power in powers
        for source, target in SHAPE_PAIRS
        for label, x in _shapes(power, source)
    ]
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
