"""The fuzzers, and the inputs that they start from."""

import os
import sys
import tempfile
from pathlib import Path

from support import XLA_NAMES, random_array
from support.xla_text import FUZZ_SEEDS

import pyscalar as ps

from .running import BUILD, ROOT, native, run, together


def fuzz(long):
    """libFuzzer on the parsers, the planner and the decoders; atheris on files and pickles."""
    text, plan, gguf, decode = native("fuzz", "fuzz_text", "fuzz_plan", "fuzz_gguf", "fuzz_decode")
    arrays = [ps.Literal.from_array(random_array(name, (2, 3)), (0, 1)) for name in XLA_NAMES]
    nested = ps.Literal.from_text("(f32[] nan(0x1), (token, pred[1] {1}))")
    texts = [x.to_text().encode() for x in (*arrays, nested)]
    texts += [b"ROOT %c = (s8[<=2]{0:T(8)}(1), f16[]) constant(({1}, /*a*/ -1e-3)), b={} // c"]
    protos = [x.to_proto() for x in (*arrays, nested)]
    files = [
        *protos,
        texts[0],
        b"\n\5\n\3\n\1a\x12" + bytes([len(protos[0])]) + protos[0],
        b"\4\0\0\0\0\0\0\0\x10\6*\0\7",
    ]
    files += [b'shape { element_type: U8 layout { } } u8s: "\\001"']
    modules = [seed.encode() for seed in FUZZ_SEEDS]
    seeds = {
        "text": texts + modules,
        "plan": [bytes(range(96))],
        "python": [b"P" + p for p in protos] + [b"L" + f for f in files + modules] + [b"U"],
    }
    commands = {
        "text": [text],
        "plan": [plan, "-max_len=96"],
        "python": [sys.executable, "-m", "checks.fuzz_python"],
        "gguf": [gguf],
        "decode": [decode, "-max_len=200"],
        "checkpoints": [
            sys.executable,
            "-m",
            "checks.fuzz_checkpoints",
            "-max_len=120",
            "-len_control=0",
        ],
    }

    def one(name, quick_runs):
        with tempfile.TemporaryDirectory() as corpus:
            for i, seed in enumerate(seeds.get(name, [])):
                Path(corpus, str(i)).write_bytes(seed)
            limit = "-max_total_time=900" if long else f"-runs={quick_runs}"
            run(
                *commands[name],
                corpus,
                "-seed=1",
                "-timeout=20",
                limit,
                cwd=BUILD,
                quiet=True,
                label=name,
                PYTHONPATH=os.pathsep.join(map(str, (ROOT, ROOT / "tests"))),
            )

    runs = {
        "text": 100_000,
        "plan": 2000,
        "python": 30_000,
        "gguf": 100_000,
        "decode": 3000,
        "checkpoints": 5000,
    }
    together(*((one, name, count) for name, count in runs.items()))
