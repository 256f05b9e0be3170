"""Times convert and diff on a generated checkpoint that is larger than the memory they may use.

The cap is Linux's RLIMIT_DATA, which counts allocated memory and not mapped files.
"""

import os
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from timing import duration, print_table

import pyscalar as ps

GIB = 2**30
SHAPE = (8192, 4096)  # 64 MiB in bfloat16
PYSCALAR = [sys.executable, "-m", "pyscalar"]


def _generate(folder: Path, gib: float) -> int:
    """Writes one safetensors file of layers that all differ, and returns its size."""
    count, size = max(1, round(gib * GIB / (2 * SHAPE[0] * SHAPE[1]))), SHAPE[0] * SHAPE[1]
    noise = np.random.default_rng(0).standard_normal(size + 64 * count, np.float32)
    pool = ps.astype(noise * np.float32(0.02), "bfloat16")
    layers = {f"layers.{i}.up.weight": pool[64 * i :][:size].reshape(SHAPE) for i in range(count)}
    ps.save(folder, layers, max_shard_size=2 * size * count)
    return (folder / "model.safetensors").stat().st_size


def _seconds(command: list[str], folder: Path, cap_bytes: int, status: int = 0) -> float:
    def cap() -> None:
        resource.setrlimit(resource.RLIMIT_DATA, (cap_bytes, cap_bytes))

    os.sync()  # so that no command waits for the writes of the one before
    start = time.perf_counter()
    done = subprocess.run(command, cwd=folder, preexec_fn=cap, stdout=subprocess.DEVNULL)
    seconds = time.perf_counter() - start
    if done.returncode != status:
        raise AssertionError(f"{' '.join(command)} ended with {done.returncode}, not {status}")
    return seconds


def _rows(folder: Path, nbytes: int, cap_bytes: int) -> Iterator[list[object]]:
    # Each group writes `out`, and then compares it with the model; the first is the yardstick.
    groups = [
        [
            ("cp -r --reflink=never model out", 0),
            ("cmp out/model.safetensors model/model.safetensors", 0),
            ("pyscalar diff out model", 0),
        ],
        [
            ("pyscalar convert model out --dtype float16", 0),
            ("pyscalar diff out model", 0),
        ],
        [
            ("pyscalar convert model out --scheme fp8_block", 0),
            ("pyscalar diff out model", 1),
        ],
        [
            ("pyscalar convert model out --scheme nvfp4", 0),
            ("pyscalar diff out model", 1),
        ],
    ]
    yardsticks: list[float] = []
    for group in groups:
        for step, (text, status) in enumerate(group):
            program, *arguments = text.split()
            command = [*(PYSCALAR if program == "pyscalar" else [program]), *arguments]
            seconds = _seconds(command, folder, cap_bytes, status)
            if program != "pyscalar":
                yardsticks.append(seconds)
            ratio = f"{seconds / yardsticks[min(step, 1)]:.2f} of {'cmp' if step else 'cp'}"
            yield [f"`{text}`", duration(seconds), f"{nbytes / seconds / 1e9:.2f} GB/s", ratio]
        shutil.rmtree(folder / "out")


def large_checkpoint(gib: float = 8, cap_gib: float = 2, parent: str | None = None) -> None:
    with tempfile.TemporaryDirectory(dir=parent) as name:
        nbytes = _generate(Path(name, "model"), gib)
        print_table(
            f"A bfloat16 checkpoint of {nbytes / GIB:.3g} GiB, with {cap_gib:g} GiB to allocate",
            ["command", "time", "speed", "time as a multiple"],
            _rows(Path(name), nbytes, int(cap_gib * GIB)),
        )
