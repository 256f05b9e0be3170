"""What it costs to open a checkpoint, and to read from it."""

import subprocess
import sys
import tempfile
import timeit
from pathlib import Path

import gguf
import numpy as np
import safetensors
from timing import duration, interleaved, print_table

import pyscalar as ps

VOCABULARY, LAYERS, SIDE = 150_000, 16, 4096

READ_IN_TURN = """
import re, sys, pyscalar as ps
def peak():
    return int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]) / 1024
model = ps.load(sys.argv[1])
before = peak()
for t in model.values():
    ps.from_literal(t)
print(f"{peak() - before:.0f} MiB")
"""


def write_gguf(path: Path) -> None:
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_token_list([f"token{n}" for n in range(VOCABULARY)])
    writer.add_token_types([1] * VOCABULARY)
    blocks = np.ones((SIDE, SIDE // 256 * 144), np.uint8)
    for n in range(LAYERS):
        writer.add_tensor(f"blk.{n}.weight", blocks, raw_dtype=gguf.GGMLQuantizationType.Q4_K)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def opening() -> None:
    with tempfile.TemporaryDirectory() as folder:
        model, many = Path(folder, "model.gguf"), Path(folder, "many.safetensors")
        write_gguf(model)
        ps.save(many, {f"layers.{n}.weight": np.ones((4, 4), "f4") for n in range(1000)})

        theirs = timeit.timeit(lambda: gguf.GGUFReader(model), number=1)  # it takes seconds
        weight = ps.load(model)["blk.7.weight"]
        times = interleaved(
            {
                "gguf": lambda: ps.load(model),
                "metadata": lambda: ps.load(model).metadata,
                "safetensors": lambda: ps.load(many),
                "safe_open": lambda: safetensors.safe_open(many, "np").keys(),
                "item": lambda: ps.item(weight, 2000, 3000),
            },
            rounds=5,
        )
        rows = [
            (f"GGUF with {VOCABULARY:,} tokens", times["gguf"], theirs, "gguf.GGUFReader"),
            ("the same, and its `.metadata`", times["metadata"], theirs, "gguf.GGUFReader"),
            (
                "safetensors with 1,000 tensors",
                times["safetensors"],
                times["safe_open"],
                "safe_open",
            ),
        ]
        print_table(
            "Opening a checkpoint",
            ["file", "`ps.load`", "its owner", "times as fast"],
            [
                (what, duration(a), f"{duration(b)} (`{by}`)", f"{b / a:,.1f}")
                for what, a, b, by in rows
            ],
        )
        command = [sys.executable, "-c", READ_IN_TURN, model]
        growth = subprocess.run(command, capture_output=True, text=True, check=True).stdout.strip()
        print_table(
            f"Reading {LAYERS} Q4_K tensors of {SIDE}², each 9 MiB stored and 64 MiB as float32",
            ["task", "cost"],
            [
                ("one element", duration(times["item"])),
                ("each to float32 in turn: growth of peak resident memory", growth),
            ],
        )
