"""The checks that go beyond pytest: other processors, sanitizers, fuzzers and clean installs.

By default each runs in a quick, seeded form. docs/guarantees.md says what they need installed.
"""

import argparse
import os
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from support import XLA_NAMES, random_array
from xla_text import FUZZ_SEEDS

import pyscalar as ps

ROOT = Path(__file__).resolve().parent.parent
BUILD = ROOT / "build"
JOBS = os.cpu_count()
NATIVE_SETS = {"avx512": ["portable", "avx2", "avx512"], "avx2": ["portable", "avx2"]}.get(
    ps.config()["isa"], ["portable"]
)
MAIN_JOB = """
import platform, numpy as np, pyscalar as ps
literal = ps.Literal(np.arange(6, dtype=np.float32), "float32", (2, 3), minor_to_major=(0, 1))
assert np.asarray(ps.from_literal(literal, "bfloat16")).tolist() == [[0, 2, 4], [1, 3, 5]]
print(f"main job passed with Python {platform.python_version()} and NumPy {np.__version__}")
"""
# The tests that need no other process and no framework.
CORE_TESTS = [
    "casts",
    "layouts",
    "lists",
    "scalars",
    "formats",
    "neighbours",
    "inputs",
    "tensor",
    "indexing",
    "dlpack",
    "sparse",
    "quantized",
    "quantized_layouts",
    "quantize",
    "mx",
    "testing",
    "figures",
    "pickle",
    "gguf",
    "safetensors",
    "conventions",
    "xla_text",
    "xla_proto",
    "stablehlo",
    "memory",
]
# These take only the name of an instruction set.
FEATURE_CHECKS = [
    f"check_{name}"
    for name in ("compare", "decode", "new_dtypes", "packing", "quantize", "rounding")
]


def run(*command, cwd=ROOT, quiet=False, label="", **environment):
    """With `quiet`, only the last line of a run that passes is shown. `label` starts each line."""
    done = subprocess.run(
        list(map(str, command)),
        cwd=cwd,
        env=os.environ | environment,
        check=False,
        text=True,
        errors="replace",
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
    )
    lines = done.stdout.splitlines(keepends=True)[-1 if quiet and not done.returncode else -150 :]
    print("".join(f"{label}: {line}" if label else line for line in lines), end="", flush=True)
    if done.returncode:
        raise SystemExit(f"failed with status {done.returncode}: {' '.join(map(str, command))}")


def together(*calls, jobs=JOBS):
    with ThreadPoolExecutor(jobs) as pool:
        for future in [pool.submit(*call) for call in calls]:
            future.result()


def native(build, *programs):
    run("make", "-s", f"-j{JOBS}", "-C", ROOT / "tests/native", f"BUILD={build}", *programs)
    return [BUILD / build / f"{program}.bin" for program in programs]


def extension(name, flags, compiler="clang"):
    """Builds the package with other flags, and returns the folder to put on PYTHONPATH."""
    folder = BUILD / name
    command = ["setup.py", "-q", "build", "--build-base", folder, "--build-lib", folder / "lib"]
    run(
        sys.executable, *command, CC=compiler, LDSHARED=f"{compiler} -shared", PYSCALAR_CFLAGS=flags
    )
    return folder / "lib"


def pytest(python, names, *options, cwd=ROOT / "tests", **environment):
    files = [next(ROOT.glob(f"tests/*/test_{name}.py")) for name in names] or [ROOT / "tests"]
    command = [python, "-m", "pytest", "-q", "--tb=short", "-p", "no:cacheprovider", *options]
    run(*command, *files, cwd=cwd, quiet=True, **environment)


def kernels(long):
    """Every instruction set against the reference: here, through SIMDe, and under QEMU."""
    sets = [
        ("emulated" if "avx512" not in NATIVE_SETS else "native", isa, [])
        for isa in dict.fromkeys([*NATIVE_SETS, "avx512"])
    ]
    sets += [("neon", isa, ["qemu-aarch64"]) for isa in ("portable", "neon")]
    calls = []
    for build, isa, runner in sets:
        routes, edges, layouts, exhaustive = native(
            build, "check_routes", "check_edges", "check_layouts", "check_exhaustive"
        )
        calls += [
            (run, *runner, routes, isa, 0 if long else 100),
            (run, *runner, edges, isa, 65 if long else 1),
            (run, *runner, layouts, isa, 20_000 if long else 1000),
        ]
        if isa != "portable" or not runner:
            calls += [(run, *runner, check, isa) for check in native(build, *FEATURE_CHECKS)]
            stride = (61 if runner else 1) if long else 4099  # QEMU would need five hours for all
            calls += [(run, *runner, exhaustive, stride, isa)]
    together(*calls)


def sanitizers(long):
    """ASan and UBSan on the native checks and the test suite, and TSan on the pool."""
    programs = native("asan", "check_edges", "check_layouts")
    together(
        *(
            (run, program, NATIVE_SETS[-1], n)
            for program, n in zip(programs, (1, 1000), strict=True)
        ),
        *((run, check, NATIVE_SETS[-1]) for check in native("asan", *FEATURE_CHECKS)),
        (run, *native("tsan", "check_threads")),
    )
    flags = "-O1 -g1 -fno-wrapv -fsanitize=address,undefined -fno-sanitize-recover=all"
    flags += " -DPS_ASSERTIONS -DPS_FAULT_INJECTION -fvisibility=default"
    runtime = subprocess.check_output(
        ["clang", "-print-file-name=libclang_rt.asan-x86_64.so"], text=True
    )
    # CPython leaks by design; test_memory counts our own allocations instead.
    environment = {
        "PYTHONPATH": str(extension("sanitized", flags)),
        "PYTHONMALLOC": "malloc",
        "PYSCALAR_TEST_CALLS": "10",
        "LD_PRELOAD": f"{runtime.strip()} libstdc++.so.6",
        "ASAN_OPTIONS": "detect_leaks=0:allocator_may_return_null=1",
    }
    run(
        sys.executable,
        "-c",
        "import ctypes, pyscalar; ctypes.CDLL(pyscalar._core.__file__).ps_fault_countdown",
        cwd=BUILD,
        **environment,
    )
    pytest(sys.executable, [] if long else CORE_TESTS, "-s", **environment)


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
        "python": [sys.executable, ROOT / "tests/fuzz_python.py"],
        "gguf": [gguf],
        "decode": [decode, "-max_len=200"],
        "checkpoints": [
            sys.executable,
            ROOT / "tests/fuzz_checkpoints.py",
            "-max_len=120",
            "-len_control=0",
        ],
    }

    def one(name, quick_runs):
        with tempfile.TemporaryDirectory() as corpus:
            for i, seed in enumerate(seeds.get(name, [])):
                Path(corpus, str(i)).write_bytes(seed)
            limit = "-max_total_time=600" if long else f"-runs={quick_runs}"
            run(
                *commands[name],
                corpus,
                "-seed=1",
                "-timeout=20",
                limit,
                cwd=BUILD,
                quiet=True,
                label=name,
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


def stress(long):
    """Repeated calls of each function, and more than 2**32 elements."""
    huge = {"PYSCALAR_TEST_HUGE": "1"} if long else {}
    pytest(sys.executable, ["memory"], PYSCALAR_TEST_CALLS=str(10**6 if long else 5000), **huge)


def installs(long):
    """Fresh environments outside the checkout. PYSCALAR_PYTHONS lists more interpreters to try."""
    with tempfile.TemporaryDirectory() as folder:
        folder = Path(folder)
        run("git", "clone", "-q", ROOT, folder / "clone")
        run(sys.executable, "-m", "build", "--sdist", "-o", folder, folder / "clone", quiet=True)
        (sdist,) = folder.glob("*.tar.gz")

        def install(name, source, python=sys.executable, packages=(), tests=None, **environment):
            run(python, "-m", "venv", folder / name)
            python = folder / name / "bin/python"

            def pip(*arguments):
                run(python, "-m", "pip", "-qq", *arguments, "--no-cache-dir", **environment)

            if name == "wheel":
                pip("wheel", "--no-deps", "-w", folder, source)
                (source,) = folder.glob("*.whl")
            tools = [] if tests is None else ["pytest", "hypothesis", "gfloat", "protobuf"]
            pip("install", source, *packages, *tools)
            run(python, "-c", MAIN_JOB, cwd=folder, label=name)
            (binary,) = (folder / name).glob("lib/*/site-packages/pyscalar/_core*.so")
            print(f"{name}: the extension has {binary.stat().st_size} bytes")
            if tests is not None:
                pytest(python, tests, cwd=folder, label=name, PYSCALAR_TEST_PEERS="0")

        oldest = ["numpy==2.0.0", "ml_dtypes==0.6.0", "protobuf==5.26.0", "safetensors==0.8.0"]
        calls = [
            lambda: install(
                "sdist-oldest",
                sdist,
                packages=oldest,
                tests=[] if long else ["tensor", "scalars", "xla_proto"],
            ),
            lambda: install(
                "wheel",
                sdist,
                packages=["safetensors"],
                tests=[] if long else ["casts"],
                CC="clang",
                LDSHARED="clang -shared",
            ),
            lambda: install("git", f"git+{(folder / 'clone').as_uri()}"),
            lambda: install("mobile", sdist, tests=["mobile"], PYSCALAR_MOBILE="1"),
        ]
        others = filter(None, os.environ.get("PYSCALAR_PYTHONS", "").split(os.pathsep))
        calls += [
            lambda i=i, python=python: install(f"python-{i}", sdist, python, tests=[])
            for i, python in enumerate(others)
        ]
        together(*((call,) for call in calls))


def coverage(_):
    """The share of the C code's lines that the test suite reaches."""
    shutil.rmtree(BUILD / "coverage", ignore_errors=True)
    library = extension("coverage", "-O1 -fprofile-instr-generate -fcoverage-mapping")
    pytest(
        sys.executable,
        [],
        PYTHONPATH=str(library),
        LLVM_PROFILE_FILE=str(BUILD / "coverage/%m.profraw"),
    )
    profile = BUILD / "coverage/all.profdata"
    run("llvm-profdata", "merge", "-o", profile, *(BUILD / "coverage").glob("*.profraw"))
    binary = library / f"pyscalar/_core{sysconfig.get_config_var('EXT_SUFFIX')}"
    run(
        "llvm-cov",
        "report",
        binary,
        f"-instr-profile={profile}",
        "--show-region-summary=false",
        ROOT / "csrc",
    )


def main():
    checks = {
        check.__name__: check for check in (kernels, sanitizers, fuzz, stress, installs, coverage)
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checks", nargs="*", help=f"any of {', '.join(checks)}; by default, all")
    parser.add_argument(
        "--long", action="store_true", help="the full form, which takes over an hour"
    )
    args = parser.parse_args()
    if unknown := set(args.checks) - set(checks):
        parser.error(f"unknown checks: {', '.join(unknown)}")
    for name in args.checks or checks:
        print(f"== {name}: {checks[name].__doc__}", flush=True)
        checks[name](args.long)


if __name__ == "__main__":
    main()
