"""How every benchmark here takes its timings and prints them."""

import gc
import math
import platform
import re
import statistics
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path

import pyscalar as ps

Call = Callable[[], object]

# Idle OpenMP and XLA workers spin for a while, and would take a core from the next contender.
SETTLE_SECONDS = 0.012

# Freeing one large block stops glibc from handing smaller ones back to the system each time.
# Otherwise page faults hit whichever contender the state of the heap happens to pick.
bytearray(24 << 20)


def interleaved(
    calls: Mapping[str, Call],
    rounds: int = 11,
    batch_seconds: float = 0.01,
    settle: bool = True,
    keep: bool = False,
) -> dict[str, float]:
    """Seconds per call: the median over rounds in which each contender runs one batch in turn.

    Every call makes its own output, and drops it unless `keep` is set. A batch follows an untimed
    call. Kept outputs live until the last round is over, so none gets the memory of another.
    """
    batches, samples = {}, {name: [] for name in calls}
    if keep:
        kept = []
        calls = {name: lambda call=call: kept.append(call()) for name, call in calls.items()}
    for name, call in calls.items():
        call()
        start = time.perf_counter()
        call()
        batches[name] = max(1, min(20000, int(batch_seconds / (time.perf_counter() - start))))
    gc.disable()
    for _ in range(rounds):
        for name, call in calls.items():
            if settle:
                time.sleep(SETTLE_SECONDS)
            call()
            start = time.perf_counter()
            for _ in range(batches[name]):
                call()
            samples[name].append((time.perf_counter() - start) / batches[name])
    gc.enable()
    return {name: statistics.median(times) for name, times in samples.items()}


def geometric_mean(values: Iterable[float]) -> float:
    return math.exp(statistics.fmean(map(math.log, values)))


def duration(seconds: float | None) -> str:
    if seconds is None:
        return "-"
    scale, unit = next(
        ((s, u) for s, u in ((1e-6, "ns"), (1e-3, "µs"), (1, "ms")) if seconds < s), (1e3, "s")
    )
    value = 1000 * seconds / scale
    return f"{value:.{max(0, 2 - math.floor(math.log10(value)))}f} {unit}"


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Prints Markdown, a row as soon as it is ready."""
    print(f"\n### {title}\n\n| {' | '.join(header)} |\n|{'---|' * len(header)}")
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)


def machine() -> str:
    info = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    processor = model[1] if model else platform.machine()
    return f"{processor}, Python {platform.python_version()}, {ps.config()}"
