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


@pytest.mark.parametrize("isa", WEAKER[ps.config()["isa"]])
def test_under(isa):
    code = """
        import sys, pytest, pyscalar
        assert pyscalar.config()["isa"] == sys.argv[1]
        sys.exit(pytest.main(["-qx", "-p", "no:cacheprovider", *sys.argv[2:]]))
    """
    paths = [path for name in FILES for path in ROOT.glob(f"tests/*/test_{name}.py")]
    assert " passed" in run_python(code, isa, *paths, PYSCALAR_ISA=isa).stdout
