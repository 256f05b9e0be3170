"""Runs the tests of the kernels again under each weaker instruction set."""

import pytest
from support import ROOT, run_python

import pyscalar as ps

WEAKER = {
    "portable": [],
    "neon": ["portable"],
    "avx2": ["portable"],
    "avx512": ["avx2", "portable"],
}
FILES = ["casts", "layouts", "stochastic", "quantized", "mx", "testing"]
MORE_FILES = ["formats", "quantize", "quantized_layouts", "figures", "exact_product", "units"]


@pytest.mark.parametrize("isa", WEAKER[ps.config()["isa"]])
@pytest.mark.parametrize("files", [FILES, pytest.param(MORE_FILES, marks=pytest.mark.slow)])
def test_under(isa, files):
    code = """
        import sys, pytest, pyscalar
        assert pyscalar.config()["isa"] == sys.argv[1]
        sys.exit(pytest.main(["-qx", "-p", "no:cacheprovider", *sys.argv[2:]]))
    """
    paths = [next(ROOT.glob(f"tests/*/test_{name}.py")) for name in files]
    assert " passed" in run_python(code, isa, *paths, PYSCALAR_ISA=isa).stdout
