"""How the checks build and run things."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pyscalar as ps

ROOT = Path(__file__).resolve().parents[2]
BUILD = ROOT / "build"
JOBS = os.cpu_count()
# A flag for instrumented builds, which leaves out the kernels that this processor cannot run.
ONLY_NATIVE = "" if ps.config()["isa"] == "avx512" else "-DPS_WITHOUT_AVX512"


def require(condition, message):
    if not condition:
        raise SystemExit(f"failed: {message}")


def run(*command, cwd=ROOT, quiet=False, label="", **environment):
    """Returns what the command prints, and ends the program if it fails.

    With `quiet`, only the last line of a run that passes is shown. `label` starts each line.
    """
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
    return done.stdout


def together(*calls, jobs=JOBS):
    with ThreadPoolExecutor(jobs) as pool:
        for future in [pool.submit(*call) for call in calls]:
            future.result()


def make(build, *arguments):
    settings = [f"BUILD={build}", f"ONLY_NATIVE={ONLY_NATIVE}"]
    run("make", "-s", f"-j{JOBS}", "-C", ROOT / "tests/native", *settings, *arguments)


def native(build, *programs):
    """Builds programs of tests/native, and returns their paths."""
    make(build, *programs)
    return [BUILD / build / f"{program}.bin" for program in programs]


def extension(name, flags, compiler="clang"):
    """Builds the package with other flags, and returns the folder to put on PYTHONPATH."""
    folder, flags = BUILD / name, f"{flags} {ONLY_NATIVE}"
    command = ["setup.py", "-q", "build", "--build-base", folder, "--build-lib", folder / "lib"]
    run(
        sys.executable, *command, CC=compiler, LDSHARED=f"{compiler} -shared", PYSCALAR_CFLAGS=flags
    )
    return folder / "lib"


def pytest(python, names, *options, cwd=ROOT / "tests", label="", **environment):
    """Runs the named test files under `cwd`, or all of them."""
    files = [next(cwd.rglob(f"test_{name}.py")) for name in names]
    command = [python, "-m", "pytest", "-q", "--tb=short", "-p", "no:cacheprovider", *options]
    run(*command, *files, cwd=cwd, quiet=True, label=label, **environment)
