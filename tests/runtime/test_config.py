import os

import pytest
from support import run_python

import pyscalar as ps


@pytest.mark.parametrize(
    ("ours", "openmp", "expected"),
    [("3", "5", 3), (None, "5,2", 5), ("", "junk", None), (None, None, None)],
)
def test_default_threads(ours, openmp, expected):
    done = run_python(
        "import pyscalar; print(pyscalar.get_num_threads())",
        PYSCALAR_NUM_THREADS=ours,
        OMP_NUM_THREADS=openmp,
    )
    cpus = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    assert int(done.stdout) == (expected or min(cpus, 256))


@pytest.mark.parametrize("variable", ["PYSCALAR_ISA", "PYSCALAR_NUM_THREADS"])
def test_a_bad_variable_is_named(variable):
    assert (
        f"{variable} must be"
        in run_python("import pyscalar", check=False, **{variable: "x"}).stderr
    )


def test_set_num_threads():
    before = ps.get_num_threads()
    ps.set_num_threads(7)
    assert ps.config() == {"isa": ps.config()["isa"], "threads": 7, "mobile": False}
    ps.set_num_threads(before)
    with pytest.raises(ValueError, match="at least 1"):
        ps.set_num_threads(0)
    with pytest.raises(TypeError):
        ps.set_num_threads(1.5)


def test_no_optional_library_is_imported():
    code = """
        import sys, pyscalar as ps
        ps.item(ps.from_literal([ps.scalar_to_tensor(1.5, "cpu").item()], "bfloat16"))
        optional = {"torch", "jax", "scipy", "dask", "ml_dtypes", "google.protobuf"}
        print(sorted(optional & set(sys.modules)))
    """
    assert run_python(code).stdout == "[]\n"
