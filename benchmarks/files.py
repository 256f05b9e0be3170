"""Loading XLA's files."""

import statistics
import subprocess
import sys
import tempfile
import zlib
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from peers import weights
from timing import duration, print_table

import pyscalar as ps

# A process of its own, so that its peak memory is this job's. Linux only.
JOB = """
import re, sys, time, zlib, pyscalar as ps
def peak(): return 1024 * int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
ps.Literal.from_proto(ps.Literal.from_text("f32[] 1").to_proto())
start = time.perf_counter()
result = ps.from_literal(ps.load(sys.argv[1]), "float32")
print(time.perf_counter() - start, peak(), zlib.crc32(result))
"""


def _rows(path: Path) -> Iterator[list[object]]:
    jobs = [("proto", "float32", 64_000_000), ("proto", "bfloat16", 128_000_000)]
    jobs += [
        ("text", "float32", 4_000_000),
        ("text", "bfloat16", 4_000_000),
        ("text", "int8", 4_000_000),
    ]
    for form, dtype, most in jobs:
        for n in (most // 10, most):
            x = weights((n // 1000, 1000), dtype)
            literal = ps.Literal(x, dtype, x.shape)
            size = path.write_bytes(
                literal.to_proto() if form == "proto" else literal.to_text().encode()
            )
            runs = [
                subprocess.check_output([sys.executable, "-c", JOB, path]).split() for _ in range(3)
            ]
            if any(int(run[2]) != zlib.crc32(x.astype(np.float32)) for run in runs):
                raise AssertionError(f"{dtype} {form} did not load right")
            seconds, peak = (statistics.median(float(run[i]) for run in runs) for i in (0, 1))
            yield [
                f"{dtype} {form}",
                f"{size / 1e6:.1f} MB",
                duration(seconds),
                f"{size / seconds / 1e6:.0f} MB/s",
                f"{peak / 1e6:.0f} MB",
            ]


def files() -> None:
    with tempfile.TemporaryDirectory() as folder:
        header = ["file", "size", "load and convert to float32", "speed", "the process's peak"]
        print_table("XLA files", header, _rows(Path(folder, "literal")))
