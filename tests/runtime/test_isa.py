"""Runs the tests of the kernels again under each weaker instruction set."""

from pathlib import Path

import pytest
from support import run_python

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
    paths = [Path(__file__).with_name(f"test_{name}.py") for name in FILES]
    assert " passed" in run_python(code, isa, *paths, PYSCALAR_ISA=isa).stdout
