"""Loading XLA's files."""

import statistics
import subprocess
import sys
import tempfile
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from peers import weights
from timing import duration, print_table

import pyscalar as ps

# Each job has a process of its own, so that the peak of memory is its own. Linux only. The start
# imports the readers, and each job prints a checksum, so that a wrong result cannot pass.
START = """
import io, re, sys, time, zlib, pyscalar as ps
def peak(): return 1024 * int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
ps.load(io.BytesIO(ps.Literal.from_text("f32[] 1").to_proto()))
start = time.perf_counter()
"""
JOB = """
result = ps.from_literal(ps.load(sys.argv[1]), "float32")
print(time.perf_counter() - start, peak(), zlib.crc32(result))
"""
LOAD_JOB = """
loaded = ps.load(sys.argv[1])
seconds, memory, crc = time.perf_counter() - start, peak(), 0
for x in getattr(loaded, "elements", None) or loaded.values():
    crc = zlib.crc32(ps.as_tensor(x).tobytes(), crc)
print(seconds, memory, crc)
"""


def _measured(job: str, path: Path, size: int, crc: int) -> list[str]:
    """The median of three runs: the size, the time, the speed and the peak of memory."""
    command = [sys.executable, "-c", START + job, path]
    runs = [subprocess.check_output(command).split() for _ in range(3)]
    if any(int(run[2]) != crc for run in runs):
        raise AssertionError("the file did not load right")
    seconds, peak = (statistics.median(float(run[i]) for run in runs) for i in (0, 1))
    speed = f"{size / seconds / 1e6:.0f} MB/s"
    return [f"{size / 1e6:.1f} MB", duration(seconds), speed, f"{peak / 1e6:.0f} MB"]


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
            yield [f"{dtype} {form}", *_measured(JOB, path, size, zlib.crc32(x.astype("f4")))]


def _stablehlo(x: np.ndarray, as_hex: bool, n_other_lines: int = 0) -> tuple[bytes, bytes, bytes]:
    values = (
        f'"0x{x.tobytes().hex().upper()}"' if as_hex else f"[{', '.join(f'{v:.8e}' for v in x)}]"
    )
    kind = f"tensor<{x.size}xf32>"
    lines = f"    %cst = stablehlo.constant dense<{values}> : {kind}\n"
    lines += f"    %1 = stablehlo.multiply %0, %cst : {kind} loc(#loc7)\n" * n_other_lines
    return b"module {\n  func.func @main() {\n", lines.encode(), b"  }\n}\n"


def _hlo(x: np.ndarray) -> tuple[bytes, bytes, bytes]:
    shape, values = ps.Literal.from_array(x).to_text().split(" ", 1)
    line = f"  %constant.1 = {shape} constant({values})\n"
    return b"HloModule m\n\nENTRY main {\n", line.encode(), b"}\n"


def _repeated(parts: tuple[bytes, bytes, bytes], n_bytes: int) -> tuple[bytes, int]:
    start, middle, end = parts
    count = round(n_bytes / len(middle))
    return start + middle * count + end, count


def _tuple_proto(x: np.ndarray, n_bytes: int) -> tuple[bytes, int]:
    one = ps.Literal.from_array(x)
    count = round(n_bytes / len(one.to_proto()))
    return ps.Literal._tuple([one] * count).to_proto(), count


def _module_rows(path: Path, sizes: Sequence[int]) -> Iterator[list[object]]:
    # What each file is, the elements in each of its arrays, and how to make it.
    cases = [
        ("StableHLO, hex", 500_000, lambda x, n: _repeated(_stablehlo(x, True), n)),
        ("StableHLO, decimals", 100, lambda x, n: _repeated(_stablehlo(x, False), n)),
        ("StableHLO, mostly operations", 4, lambda x, n: _repeated(_stablehlo(x, False, 20), n)),
        ("HLO, decimals", 10_000, lambda x, n: _repeated(_hlo(x), n)),
        *(("tuple proto", size, _tuple_proto) for size in (256, 4096, 250_000)),
    ]
    for name, n_elements, make in cases:
        x = weights((n_elements,), "float32")
        for n_bytes in sizes:
            data, count = make(x, n_bytes)
            size = path.write_bytes(data)
            row = _measured(LOAD_JOB, path, size, zlib.crc32(x.tobytes() * count))
            yield [name, f"{count:,} of {n_elements:,}", *row]


def modules(sizes: Sequence[int] = (20_000_000, 200_000_000)) -> None:
    with tempfile.TemporaryDirectory() as folder:
        header = ["file", "float32 arrays", "size", "load", "speed", "the process's peak"]
        print_table("Modules and tuples", header, _module_rows(Path(folder, "module"), sizes))


def files() -> None:
    with tempfile.TemporaryDirectory() as folder:
        header = ["file", "size", "load and convert to float32", "speed", "the process's peak"]
        print_table("XLA files", header, _rows(Path(folder, "literal")))
