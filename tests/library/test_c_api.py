"""The C library: from programs that include its header, and through ctypes beside Python."""

import ctypes
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from support import MODES, NAMES, ROOT, WINDOWS, assert_same, linux_only, plain_build, random_array

import pyscalar as ps

if WINDOWS:
    pytest.skip("the library is not built on Windows", allow_module_level=True)

HEADER = Path(ps.get_include(), "pyscalar.h")
(LIBRARY,) = HEADER.parent.with_name("lib").glob("libpyscalar.*")
library = ctypes.CDLL(LIBRARY)


def build_and_run(source, folder, compiler, *options):
    if not shutil.which(compiler):
        pytest.skip(f"there is no {compiler}")
    flags = subprocess.check_output([sys.executable, "-m", "pyscalar", "flags"], text=True).split()
    strict = ["-Wall", "-Wextra", "-pedantic", "-Werror", "-pthread", *options]
    subprocess.run([compiler, *strict, source, *flags, "-o", folder / "program"], check=True)
    return subprocess.run([folder / "program"], capture_output=True, text=True, check=False, env={})


@plain_build
@pytest.mark.parametrize(
    "command", [("cc", "-std=c11"), ("c++", "-std=c++11", "-xc++")], ids=["c", "c++"]
)
def test_the_program_in_the_docs(command, tmp_path):
    page = (ROOT / "docs/c-library.md").read_text(encoding="utf-8")
    (tmp_path / "check.c").write_text(re.search(r"```c\n(.*?)```", page, re.S)[1])
    done = build_and_run(tmp_path / "check.c", tmp_path, *command)
    assert (done.returncode, done.stdout) == (1, re.search(r"a\.out\n(.*\n)", page)[1])


@plain_build
def test_numbers_mistakes_and_threads(tmp_path):
    done = build_and_run(Path(__file__).with_name("calls.c"), tmp_path, "cc", "-std=c11")
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")


@linux_only
@plain_build
def test_only_the_names_of_the_header_are_exported_and_none_of_python_is_needed():
    def symbols(path, which):
        listing = subprocess.check_output(["nm", "-D", which, path], text=True)
        return {line.split()[-1] for line in listing.splitlines()}

    if not shutil.which("nm"):
        pytest.skip("there is no nm")
    declared = set(re.findall(r"\b(pyscalar_\w+)\(", HEADER.read_text()))
    assert {name for name in symbols(LIBRARY, "--defined-only") if name[0] != "_"} == declared
    for path in LIBRARY.parent.iterdir():
        assert not [name for name in symbols(path, "--undefined-only") if "Py" in name]
    assert "ps_convert" in symbols(ps._core.__file__, "--undefined-only")  # the core is there once


def structure(fields):
    pairs = [(name, kind) for kind, names in fields for name in names.split()]
    return type("Structure", (ctypes.Structure,), {"_fields_": pairs})


Tensor = structure(
    [
        (ctypes.c_void_p, "data dtype"),
        (ctypes.c_int, "ndim"),
        (ctypes.c_bool, "wrapped"),
        (ctypes.c_int64 * 64, "shape strides"),
    ]
)
Cast = structure([(ctypes.c_int, "rounding overflow"), (ctypes.c_uint64, "seed")])
Tolerance = structure([(ctypes.c_uint64, "ulps"), (ctypes.c_double, "ulp_error atol rtol")])
Comparison = structure(
    [
        (ctypes.c_bool, "passed"),
        (ctypes.c_uint64, "size mismatches nonfinite became_zero"),
        (ctypes.c_int64, "worst"),
        (ctypes.c_double, "tolerance_used max_abs max_rel max_ulp_error"),
        (ctypes.c_double, "relative_rms snr_db cosine bias"),
    ]
)


def view(x):
    t = Tensor(x.ctypes.data, None, x.ndim, False, x.shape, x.strides)
    dtype = ctypes.c_void_p()
    assert library.pyscalar_dtype_named(x.dtype.name.encode(), ctypes.byref(dtype)) == 0
    t.dtype = dtype.value
    return ctypes.byref(t)


@pytest.mark.parametrize("name", NAMES)
def test_from_literal_gives_the_bits_of_python(name):
    x = random_array("float32", (5, 9))[::-1].T
    for number, rounding in enumerate([None, *MODES, "stochastic"]):
        for policy, overflow in enumerate(["default", "saturate"]):
            out, cast = np.empty(x.shape, ps.dtype(name)), Cast(number, policy, 7)
            assert library.pyscalar_from_literal(view(out), view(x), ctypes.byref(cast)) == 0
            assert_same(out, ps.astype(x, name, rounding=rounding, overflow=overflow, seed=7))


def test_a_dltensor():
    x, t, out = np.arange(6.0).reshape(2, 3).T, Tensor(), np.empty((3, 2), "int8")
    get = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
        ("PyCapsule_GetPointer", ctypes.pythonapi)
    )

    def status(capsule):
        address = ctypes.c_void_p(get(capsule, b"dltensor"))
        return library.pyscalar_view_dlpack(ctypes.byref(t), address)

    assert status(x.__dlpack__()) == 0
    assert library.pyscalar_from_literal(view(out), ctypes.byref(t), None) == 0
    assert out.tolist() == x.tolist()
    assert status(ps.from_literal(x, "int4").__dlpack__()) == 1


def pairs():
    exact = np.random.default_rng(0).standard_normal(500)
    cut = ps.astype(exact, "bfloat16", rounding="toward_zero")
    yield from [(cut, exact), (cut, exact.astype("f4")), (-exact, exact), (exact, exact)]
    yield from [(exact * 1e200, exact * 1.1e200), (exact * 1e-200, exact * 1e100)]
    yield from [(0 * exact, exact), (exact, 0 * exact), (0 * exact, 0 * exact)]
    yield from [(exact * np.nan, exact), (exact * np.nan, exact * np.nan), (exact[:0], exact[:0])]
    yield from [(exact.astype("i1"), exact), (exact.astype("c8"), exact + 1e-3j)]
    yield np.float16([1, np.inf]), np.array([1, 1e9])


@pytest.mark.parametrize("tolerance", [{}, {"ulps": 1}, {"ulp_error": 0.9}, {"atol": 1, "rtol": 2}])
def test_compare_gives_the_figures_of_python(tolerance):
    for actual, expected in pairs():
        ours, theirs = Comparison(), ps.compare(actual, expected, **tolerance)
        arguments = ctypes.byref(Tolerance(**tolerance)), ctypes.byref(ours)
        assert library.pyscalar_compare(view(actual), view(expected), *arguments) == 0
        assert ours.passed == theirs.passed
        assert ours.worst == (theirs.worst[0].index[0] if theirs.worst else -1)
        figures = {name: getattr(ours, name) for name in theirs.to_dict()}
        assert figures == pytest.approx(theirs.to_dict(), rel=1e-12, nan_ok=True)
