import os

import pytest
from support import linux_only, need, run_python

import pyscalar as ps
from pyscalar import _core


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
    assert int(done.stdout) == (expected or min(cpus, _core.cpu_quota("") or 256, 256))


def version_1(folder, quota):
    return {f"cpu/{folder}/cpu.cfs_quota_us": quota, f"cpu/{folder}/cpu.cfs_period_us": 100000}


@linux_only
@pytest.mark.parametrize(
    ("groups", "files", "expected"),
    [
        ("0::/", {"cpu.max": "200000 100000"}, 2),
        ("0::/", {"cpu.max": "150000 50000"}, 3),
        ("0::/", {"cpu.max": "110000 100000"}, 2),
        ("0::/", {"cpu.max": "1000 100000"}, 1),
        ("0::/", {"cpu.max": "max 100000"}, None),
        ("0::/a/b:c", {"a/cpu.max": "300000 100000", "a/b:c/cpu.max": "max 100000"}, 3),
        ("0::/a/b", {"a/cpu.max": "300000 100000", "a/b/cpu.max": "500000 100000"}, 3),
        ("0::/a", {"b/cpu.max": "100000 100000"}, None),
        ("5:cpuset:/x\n4:cpu,cpuacct:/a\n0::/", version_1("a", 400000) | version_1("x", 1), 4),
        ("4:cpuacct,cpu:/docker/1f", version_1(".", 250000), 3),
        ("1:cpu:/", version_1(".", -1), None),
        ("0::/", {"cpu.max": "100000 0"}, None),
        ("0::/", {"cpu.max": ""}, None),
        ("junk\n\n0::/" + "a" * 5000, {}, None),
        (None, {}, None),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_containers_quota(tmp_path, groups, files, expected):
    contents = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in (contents | ({"proc/self/cgroup": groups} if groups else {})).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    assert _core.cpu_quota(str(tmp_path)) == expected


@pytest.mark.parametrize("order", ["pyscalar, threadpoolctl", "threadpoolctl, pyscalar"])
def test_threadpoolctl_sees_and_limits_the_pool(order):
    need("threadpoolctl")
    run_python(
        f"""
        import {order}
        def ours():
            return [i for i in threadpoolctl.threadpool_info() if i["user_api"] == "pyscalar"]
        [info] = ours()
        assert (info["num_threads"], info["version"]) == (5, pyscalar.__version__)
        for options in ({{"limits": 2}}, {{"limits": 2, "user_api": "pyscalar"}}):
            with threadpoolctl.threadpool_limits(**options):
                assert pyscalar.get_num_threads() == ours()[0]["num_threads"] == 2
            assert pyscalar.get_num_threads() == 5
        with threadpoolctl.threadpool_limits(1, "blas"):
            assert pyscalar.get_num_threads() == 5
        """,
        PYSCALAR_NUM_THREADS="5",
    )


@pytest.mark.parametrize("variable", ["PYSCALAR_ISA", "PYSCALAR_NUM_THREADS", "PYSCALAR_CACHE_MB"])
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
        optional.add("threadpoolctl")
        print(sorted(optional & set(sys.modules)))
    """
    assert run_python(code).stdout == "[]\n"
