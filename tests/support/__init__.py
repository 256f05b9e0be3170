"""What several test files need."""

import contextlib
import ctypes
import ctypes.util
import importlib
import os
import platform
import subprocess
import sys
import textwrap
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

import pyscalar as ps

ROOT = Path(__file__).parents[2]

INTEGERS = [f"{u}int{bits}" for u in ("", "u") for bits in (1, 2, 4, 8, 16, 32, 64)]
FLOAT8 = ["e4m3fn", "e4m3fnuz", "e5m2", "e5m2fnuz", "e4m3", "e3m4", "e4m3b11fnuz", "e8m0fnu"]
SMALL_FLOATS = [*(f"float8_{n}" for n in FLOAT8), "float6_e2m3fn", "float6_e3m2fn", "float4_e2m1fn"]
FLOATS = ["float16", "bfloat16", "float32", "float64", *SMALL_FLOATS]
PARTS = {
    "complex32": "float16",
    "bcomplex32": "bfloat16",
    "complex64": "float32",
    "complex128": "float64",
}
NAMES = ["bool", *INTEGERS, *FLOATS, *PARTS]
XLA_NAMES = [name for name in NAMES if not name.endswith("complex32")]
MODES = ["nearest_even", "nearest_away", "toward_zero", "toward_positive", "toward_negative"]

# The sanitizers' build is the one that can make allocations fail.
INSTRUMENTED = hasattr(ctypes.CDLL(ps._core.__file__), "ps_fault_countdown")
plain_build = pytest.mark.skipif(INSTRUMENTED, reason="sanitizers need more stack and memory")

WINDOWS = sys.platform == "win32"
posix_only = pytest.mark.skipif(WINDOWS, reason="Windows has no fork, FIFOs, modes or signals")
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's /proc or limits")

# The C library's fesetround, and its codes for downward, upward and toward zero, in some order.
LIBM = ctypes.CDLL("ucrtbase" if WINDOWS else ctypes.util.find_library("m"))
ROUNDING_DIRECTIONS = [
    n << (8 if WINDOWS else 10 if platform.machine() == "x86_64" else 22) for n in (1, 2, 3)
]
# On Windows and Apple silicon, longdouble is float64.
WIDE_FLOATS = [np.longdouble] if np.dtype(np.longdouble).itemsize > 8 else []


def need(module):
    """Imports an optional library, or skips. With PYSCALAR_TEST_PEERS=1, a missing one fails."""
    if os.environ.get("PYSCALAR_TEST_PEERS") == "1":
        return importlib.import_module(module)
    return pytest.importorskip(module)


def samples(name):
    """A folder of files that other libraries wrote, under PYSCALAR_SAMPLES."""
    if "PYSCALAR_SAMPLES" not in os.environ:
        pytest.skip("PYSCALAR_SAMPLES is not set")
    return Path(os.environ["PYSCALAR_SAMPLES"], name)


def symlink(path, target):
    """Makes a link, or skips. Windows needs a privilege for that, and Wine only pretends."""
    with contextlib.suppress(OSError):
        path.symlink_to(Path(target))
    if WINDOWS and not path.is_symlink():
        pytest.skip("this user cannot make symbolic links")
    assert path.is_symlink()


def value_bits(name):
    if name == "bool":
        return 1
    if name in PARTS:
        return 8 * np.dtype(name).itemsize
    return (ml_dtypes.iinfo if name in INTEGERS else ml_dtypes.finfo)(name).bits


def random_array(name, shape, seed=0):
    """Random bit patterns, in memory aligned to 64 bytes."""
    n_bytes = int(np.prod(shape)) * np.dtype(name).itemsize
    memory = np.empty(n_bytes + 64, np.uint8)
    raw = memory[-memory.ctypes.data % 64 :][:n_bytes]
    raw[:] = np.random.default_rng(seed).integers(0, 1 << min(value_bits(name), 8), n_bytes)
    return raw.view(name).reshape(shape)


def assert_same(actual, expected):
    """The same dtype, shape and bits."""
    actual, expected = np.asarray(actual), np.asarray(expected)
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    assert actual.ravel().tobytes() == expected.ravel().tobytes()


def assert_same_values(actual, expected, message=""):
    """The same as float64, signs of zero included; any NaN equals any other."""
    with np.errstate(invalid="ignore"):
        actual, expected = (np.asarray(x).astype(np.float64) for x in (actual, expected))
    np.testing.assert_array_equal(actual, expected, message, strict=True)
    numbers = ~np.isnan(expected)
    np.testing.assert_array_equal(
        np.signbit(actual[numbers]), np.signbit(expected[numbers]), message
    )


def run_python(code, *arguments, check=True, **environment):
    """Runs code in a new interpreter. A variable set to None is removed.

    The code may import from `support`.
    """
    paths = [*filter(None, [os.environ.get("PYTHONPATH")]), str(ROOT / "tests")]
    defaults = {**os.environ, "PYTHONPATH": os.pathsep.join(paths), "PYTHONIOENCODING": "utf-8"}
    env = {k: v for k, v in {**defaults, **environment}.items() if v is not None}
    command = [sys.executable, "-c", textwrap.dedent(code), *map(str, arguments)]
    done = subprocess.run(
        command, env=env, capture_output=True, encoding="utf-8", timeout=300, check=False
    )
    assert not check or done.returncode == 0, done.stdout + done.stderr
    return done
