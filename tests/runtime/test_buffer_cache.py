"""The pages of new results, and the reuse of large buffers that were freed a moment ago."""

import sys
from pathlib import Path

import numpy as np
import pytest
from support import INSTRUMENTED, WINDOWS, run_python

import pyscalar as ps

linux = pytest.mark.skipif(
    sys.platform != "linux" or INSTRUMENTED, reason="needs a plain Linux build"
)

# glibc always hands results of this size back to the system, so what stays is the cache's.
PRELUDE = """
        import os, re, time, numpy as np, pyscalar as ps
        ps.set_num_threads(1)
        def status(name):
            return int(re.search(name + r":\\s*(\\d+)", open("/proc/self/status").read())[1])
        def result(mebibytes=40):
            return ps.from_literal(np.broadcast_to(np.uint8(1), (mebibytes << 20,)))
        def held(name="VmRSS"):
            return round((status(name) - start) / 1024 / 40)
        start, threads = status("VmRSS"), status("Threads")
"""


@linux
def test_a_freed_result_is_reused_and_then_given_back():
    code = """
        result()
        print(held(), end=" ")
        again = result()
        print(held(), end=" ")
        del again
        while status("Threads") > threads:
            time.sleep(0.05)
        print(held())
    """
    assert run_python(PRELUDE + code).stdout == "1 1 0\n"


@pytest.mark.skipif(not WINDOWS, reason="asks Windows for the memory in use")
def test_on_windows_too_a_freed_result_is_reused_and_then_given_back():
    code = """
        import time, numpy as np, pyscalar as ps
        from support.process import windows_working_set
        def held():
            return round((windows_working_set()[1] - start) / (40 << 20))
        ones, start = np.broadcast_to(np.uint8(1), (40 << 20,)), windows_working_set()[1]
        ps.from_literal(ones)
        print(held(), end=" ")
        again = ps.from_literal(ones)
        print(held())
        del again
        while held():
            time.sleep(0.05)
    """
    assert run_python(code).stdout == "1 1\n"


@linux
@pytest.mark.parametrize(("limit", "kept"), [("0", 0), ("100", 2)])
def test_the_setting_bounds_what_is_kept(limit, kept):
    code = """
        [result() for _ in range(4)]
        print(held())
    """
    assert int(run_python(PRELUDE + code, PYSCALAR_CACHE_MB=limit).stdout) == kept


@pytest.mark.parametrize("limit", ["-1", "much", "1.5"])
def test_a_bad_setting_is_named(limit):
    done = run_python("import pyscalar", check=False, PYSCALAR_CACHE_MB=limit)
    assert "ValueError: PYSCALAR_CACHE_MB" in done.stderr


@linux
def test_results_of_other_sizes_do_not_pile_up():
    code = """
        for mebibytes in (34, 36, 38, 40):
            result(mebibytes)
        print(held("VmHWM"))
    """
    assert run_python(PRELUDE + code).stdout == "1\n"


@linux
def test_a_forked_child_starts_empty_and_sweeps_its_own():
    code = """
        result()
        if not os.fork():
            inherited = held()
            result()
            kept = held()
            while status("Threads") > 1:
                time.sleep(0.05)
            print(kept - inherited, kept - held(), inherited <= 0, flush=True)
            os._exit(0)
        os.wait()
    """
    assert run_python(PRELUDE + code).stdout == "1 1 True\n"


def test_a_reused_buffer_shows_no_old_data_and_a_live_view_keeps_its_own():
    ones = np.ones(5 << 20, np.uint8)
    view = ps.astype(ones, "int8")[::1000]
    ps.astype(ones, "int8")
    assert not ps.from_literal(ps.sparse_coo_tensor([[0]], np.int8([0]), ones.shape)).numpy().any()
    assert not ps.astype(ones - 1, "int8").any()
    assert view.all()


@linux
@pytest.mark.parametrize("mebibytes", [0.1, 1.9, 4.1, 5.4, 7.2, 9.0])
def test_kept_results_are_whole_and_take_at_most_an_eighth_more_memory(mebibytes):
    setting = Path("/sys/kernel/mm/transparent_hugepage/enabled")
    if setting.exists() and "[always]" in setting.read_text():
        pytest.skip("this system gives huge pages unasked")
    code = f"""
        source = np.arange(int({mebibytes} * 2**20) // 4, dtype=np.int32)
        ps.set_num_threads(2)
        first = ps.from_literal(source)
        start = status("VmRSS")
        kept = [ps.from_literal(source) for _ in range(int(100 / {mebibytes}))]
        print((status("VmRSS") - start) * 1024 / (len(kept) * source.nbytes))
        assert all(np.array_equal(t.numpy(), source) for t in kept)
    """
    assert 0.9 < float(run_python(PRELUDE + code).stdout) < 1.14
