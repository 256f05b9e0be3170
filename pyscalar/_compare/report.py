"""The message of a failed assert_close."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from .. import _core
from .._core import Tensor
from .._display.text import number_text

_WORST, _BAR = 5, 30
_NAN_DISTANCE = 2**64 - 1
_EDGES = (0, 1, 2, 3, 5, 17, 257, _NAN_DISTANCE)


def _bits(value: Any) -> str:
    data, size = _core.as_tensor(value).tobytes(), _core.dtype(value.dtype)._part.itemsize
    return " ".join("0x" + data[at : at + size][::-1].hex() for at in range(0, len(data), size))


def _table(rows: list[tuple[str, ...]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  " + "  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]


def _histogram(distances: NDArray[np.uint64], floats: bool) -> list[str]:
    edges = _EDGES if floats else _EDGES[:-1]
    from_edge = [int(np.count_nonzero(distances >= edge)) for edge in edges]
    counts = [n - beyond for n, beyond in zip(from_edge, [*from_edge[1:], 0], strict=True)]
    labels = ("0", "1", "2", "3-4", "5-16", "17-256", "257+", "NaN")
    rows: list[tuple[str, ...]] = [
        (label, str(n), "#" * -(-_BAR * n // max(counts)))
        for label, n in zip(labels, counts, strict=False)
        if n
    ]
    return _table([("ulps", "count", ""), *rows])


def mismatch_report(
    actual: Tensor, expected: Tensor, distances: NDArray[np.uint64], ulps: int
) -> str:
    flat, floats = distances.ravel(), actual.dtype.kind in "fc"
    failing = np.flatnonzero(flat > ulps)
    rows: list[tuple[str, ...]] = [("index", "actual", "bits", "expected", "bits", "ulps")]
    left = flat[failing]
    for _ in range(min(_WORST, failing.size)):
        worst = left.argmax()
        distance, left[worst] = int(left[worst]), 0
        index = tuple(map(int, np.unravel_index(failing[worst], actual.shape)))
        got, wanted = actual.numpy()[index], expected.numpy()[index]
        apart = "NaN" if floats and distance == _NAN_DISTANCE else str(distance)
        rows.append(
            (str(index), number_text(got), _bits(got), number_text(wanted), _bits(wanted), apart)
        )
    heading = (
        f"{failing.size} of {flat.size} {actual.dtype} elements "
        f"({100 * failing.size / flat.size:.3g}%) differ by more than {ulps} ulp{'s' * (ulps != 1)}"
    )
    return "\n".join([heading, "worst:", *_table(rows), "distances:", *_histogram(flat, floats)])
