"""Leaks, failed allocations, footprints and lifetimes."""

import contextlib
import ctypes
import gc
import mmap
import os
import sys
import tracemalloc

import numpy as np
import pytest
from support import INSTRUMENTED, run_python
from support.calls import FAILING, WATCHED, WORKING

import pyscalar as ps

N_CALLS = int(os.environ.get("PYSCALAR_TEST_CALLS", "2000"))
LIBRARY = ctypes.CDLL(ps._core.__file__)
linux = pytest.mark.skipif(
    sys.platform != "linux" or INSTRUMENTED, reason="needs a plain Linux build"
)

STATUS = """
        import re, resource, sys, numpy as np, pyscalar as ps
        def status(name):
            return 1024 * int(re.search(name + r":\\s*(\\d+)", open("/proc/self/status").read())[1])
"""


def expect_failure(call):
    try:
        call()
    except (TypeError, ValueError, OverflowError, BufferError):
        return
    raise AssertionError("the call should have failed")


@pytest.fixture(scope="module", autouse=True)
def quick_collections():
    """Each collection would otherwise walk all that the frameworks have made."""
    gc.collect()
    gc.freeze()
    yield
    gc.unfreeze()


@pytest.mark.parametrize("name", [*WORKING, *(f"failing {name}" for name in FAILING)])
def test_repeated_calls_leave_everything_flat(name):
    call = WORKING.get(name) or (lambda: expect_failure(FAILING[name.split()[1]]))

    def after(n):
        for _ in range(n):
            call()
        gc.collect()
        return [sys.getrefcount(x) for x in WATCHED], sys.getallocatedblocks()

    counts, blocks = after(500)
    later_counts, later_blocks = after(N_CALLS)
    assert later_counts == counts
    assert later_blocks - blocks < 500


@pytest.mark.skipif(not INSTRUMENTED, reason="needs a build with PS_FAULT_INJECTION")
def test_each_allocation_fails_in_turn():
    countdown, live = (
        ctypes.c_long.in_dll(LIBRARY, f"ps_{name}")
        for name in ("fault_countdown", "live_allocations")
    )
    broadcast = np.broadcast_to(np.ones(99), (999, 99))
    calls = {**WORKING, "broadcast": lambda: ps.astype(broadcast, "int8")}
    # A cast table is allocated only once in a process.
    code = """
        import ctypes, ml_dtypes, numpy as np, pyscalar as ps
        ctypes.c_long.in_dll(ctypes.CDLL(ps._core.__file__), "ps_fault_countdown").value = 1
        ps.from_literal(np.ones(9, "float8_e3m4"), out=np.zeros(9, np.uint16))
    """
    assert "MemoryError" in run_python(code, check=False).stderr
    failures = 0
    for name, call in calls.items():
        call()
        gc.collect()
        before = live.value
        for nth in range(1, 100):
            countdown.value, raised = nth, True
            with contextlib.suppress(MemoryError):
                call()
                raised = False
            reached, countdown.value = countdown.value <= 0, 0
            assert (raised, live.value) == (reached, before), (name, nth)
            failures += raised
            if not reached:
                break
    assert failures > 30
    print(f"{failures + 1} allocations failed in turn")


@linux
@pytest.mark.parametrize(
    "view", ["x", "x.T", "x[::-1, ::2]", "x.view('>f4')", "x.view('u1').T", "x.view('c16').T"]
)
def test_a_conversion_allocates_a_mebibyte_a_thread_at_most(view):
    code = f"""
        ps.set_num_threads(2)
        x = np.ones((4000, 1024), np.float32)
        outs = [np.ones({view}.shape, name) for name in ("c16", "?")]
        before = status("VmHWM")
        for out in outs:
            ps.from_literal({view}, out=out, rounding="stochastic", overflow="raise")
            ps.from_literal({view}, out=out)
        print(status("VmHWM") - before)
    """
    assert int(run_python(STATUS + code).stdout) <= 2 << 20


@linux
def test_mapped_files_convert_without_private_memory(tmp_path):
    code = """
        source = np.memmap(sys.argv[1], np.float32, "w+", shape=(6000, 8000))
        out = np.memmap(sys.argv[2], np.float16, "w+", shape=(8000, 6000))
        source[5, 7] = 1.5
        ps.set_num_threads(2)
        room = status("VmData") + (32 << 20)  # a third of the smaller file
        resource.setrlimit(resource.RLIMIT_DATA, (room, room))
        ps.from_literal(source.T, out=out)
        try:
            ps.from_literal(source, "float16")
        except MemoryError:
            print(out[7, 5])
    """
    assert run_python(STATUS + code, tmp_path / "a", tmp_path / "b").stdout == "1.5\n"


def test_tracemalloc_sees_a_result_come_and_go():
    x = np.ones(10**6)
    tracemalloc.start()
    view = np.asarray(ps.from_literal(x, "float32"))[5:]
    held = tracemalloc.get_traced_memory()[0]
    del view
    left = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert left < 10**5 < 4 * 10**6 <= held < 4.1 * 10**6


@pytest.mark.parametrize("view", [ps.as_tensor, lambda data: ps.Literal(data, "uint8", (64,))])
def test_viewed_memory_cannot_be_resized_or_closed(view):
    data, mapped = bytearray(64), mmap.mmap(-1, 64)
    views = [view(data), view(mapped)]
    for release in (data.clear, mapped.close):
        with pytest.raises(BufferError):
            release()
    views.clear()
    data.clear()
    mapped.close()
    with pytest.raises(ValueError, match="closed"):
        view(mapped)


@pytest.mark.parametrize(
    "view",
    [
        "ps.as_tensor(x).numpy()",
        "np.asarray(ps.as_tensor(x))",
        "ps.as_tensor(ps.as_tensor(x).__dlpack__(max_version=(1, 0)))",
        "ps.as_tensor(ps.Literal(x, 'float64', (3,)))",
    ],
)
def test_a_long_chain_of_views_is_freed_whole(view):
    code = f"""
        import threading, weakref, numpy as np, pyscalar as ps
        def chain():
            x = np.ones(3)
            root = weakref.ref(x)
            for _ in range(30_000):
                x = {view}
            print(np.sum(x), root() is None, end=" ")
            del x
            print(root() is None)
        threading.stack_size(512 << 10)
        threading.Thread(target=chain).start()
    """
    assert run_python(code).stdout == "3.0 False True\n"


@pytest.mark.skipif(
    "PYSCALAR_TEST_HUGE" not in os.environ, reason="needs 9 GB; set PYSCALAR_TEST_HUGE"
)
def test_more_than_2_to_the_32_elements():
    pattern = np.arange(65_537).astype(np.int8)
    x = np.tile(pattern, (65_600, 1))
    result = ps.astype(x, "float8_e4m3fn").view(np.uint8)
    assert x.size > 2**32
    expected = pattern.astype("float8_e4m3fn").view(np.uint8)
    assert all((row == expected).all() for row in result)
    ps.from_literal(x.T, out=result.reshape(x.T.shape))
    assert all(
        (row == value).all()
        for row, value in zip(result.reshape(x.T.shape), pattern.view(np.uint8), strict=True)
    )
