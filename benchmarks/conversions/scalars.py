"""The calls that take nanoseconds, and other delays that a user would notice."""

import os
import signal
import statistics
import subprocess
import sys
import threading
import time
import timeit
from collections.abc import Iterator

import jax
import numpy as np
import torch
from timing import duration, print_table

import pyscalar as ps

NAMES = {
    "a": np.array([1.5], np.float32),
    "d": np.array([1.5]),
    "i": np.array([7]),
    "t": ps.as_tensor(np.array([1.5], np.float32)),
    "u": torch.tensor([1.5]),
    "j": jax.numpy.array([1.5], "float32"),
    "f16": np.dtype("float16"),
    "half": torch.half,
    "array": np.array,
    "np_result_type": np.result_type,
    **{name: getattr(ps, name) for name in ps.__all__},
}

# Ours, the peer's, and an expression that is true if ours is right.
PAIRS = [
    ("item(a)", "a.item()", "_ == 1.5"),
    ("item(d)", "d.item()", "_ == 1.5"),
    ("item(i)", "i.item()", "_ == 7"),
    ("item(t)", "a.item()", "_ == 1.5"),
    ("item(u)", "u.item()", "_ == 1.5"),
    ("scalar_to_tensor(1.5)", "array(1.5)", "_.numpy() == 1.5"),
    ("scalar_fill(a, 1.5)", "a.fill(1.5)", "_[0] == 1.5"),
    ("result_type(a, 1.5)", "np_result_type(a, 1.5)", "_ == 'float32'"),
    ("result_type(a, i, rules='numpy')", "np_result_type(a, i)", "_ == 'float64'"),
    ("from_literal(a, f16)", "a.astype(f16)", "_.numpy()[0] == 1.5"),
    ("astype(u, half)", "u.to(half)", "_.element_size() == 2 and _.item() == 1.5"),
    ("astype(j, f16)", "j.astype(f16)", "_.dtype == 'float16' and _.item() == 1.5"),
]


def _rows() -> Iterator[list[object]]:
    for ours, theirs, right in PAIRS:
        if not eval(right, {"_": eval(ours, NAMES)}):
            raise AssertionError(f"{ours} is wrong")
        timers = [timeit.Timer(code, globals=NAMES) for code in (ours, theirs)]
        n = min(50000, int(0.1 / (timers[0].timeit(100) / 100)))
        rounds = [[timer.timeit(n) / n for timer in timers] for _ in range(15)]
        mine, peer = map(statistics.median, zip(*rounds, strict=True))
        yield [f"`{ours}`", duration(mine), f"`{theirs}`", duration(peer), f"{peer / mine:.2f}"]


def _interrupt_delay() -> float:
    out, sent = np.zeros(10**9, np.float32), []

    def interrupt() -> None:
        sent.append(time.perf_counter())
        os.kill(os.getpid(), signal.SIGINT)

    signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Timer(0.1, interrupt).start()
    try:
        ps.from_literal(np.broadcast_to(1, out.shape), out=out, rounding="stochastic")
    except KeyboardInterrupt:
        return time.perf_counter() - sent[0]
    raise AssertionError("the conversion was not interrupted")


def scalars() -> None:
    print_table("Scalar calls", ["pyscalar", "time", "peer", "time", "lead"], _rows())
    code = "import numpy; from time import time; t = time(); import pyscalar; print(time() - t)"
    times = [float(subprocess.check_output([sys.executable, "-c", code])) for _ in range(9)]
    print(f"\n`import pyscalar` after NumPy takes {duration(statistics.median(times))}.")
    slowest = max(_interrupt_delay() for _ in range(5))
    print(f"Ctrl-C stops a conversion after at most {duration(slowest)}.")
    show = ps.as_tensor(np.random.default_rng(0).random((8192, 8192), np.float32))._repr_html_
    seconds = statistics.median(timeit.repeat(show, number=1))
    print(f"The heat map of 8192² elements takes {duration(seconds)} and {len(show()) // 1000} kB.")
