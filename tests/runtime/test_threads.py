"""Threads, processes and signals."""

import multiprocessing
import sysconfig
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support import SMALL_FLOATS, assert_same, linux_only, posix_only, run_python

import pyscalar as ps

PRELUDE = """
        import os, signal, threading, time, numpy as np, pyscalar as ps
        from support.process import Alarms
        ps.set_num_threads(3)
        x = np.arange(4_000_000) % 100
        def convert():
            assert (ps.astype(x, "int8") == x).all()
"""


def test_many_callers_while_the_thread_count_changes():
    x, before = np.arange(600_000) % 2 * 1.0 + 1, ps.get_num_threads()

    def work(i):
        ps.set_num_threads(i % 5 + 1)
        small = ps.from_literal(x[: 600_000 >> i % 7], SMALL_FLOATS[i % 11])
        assert_same(
            ps.astype(small.numpy(), "float64", rounding="toward_negative"), x[: small.size]
        )

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(work, range(200)))
    ps.set_num_threads(before)


@posix_only
def test_fork_during_a_conversion():
    code = """
        def churn():
            while True:
                ps.astype(x, "float16")
        threading.Thread(target=churn, daemon=True).start()
        for _ in range(8):
            time.sleep(0.01)
            if not (child := os.fork()):
                signal.alarm(120)
                convert()
                os._exit(0)
            assert os.waitpid(child, 0)[1] == 0
        print("exiting with a conversion under way")
    """
    assert "exiting" in run_python(PRELUDE + code).stdout


@pytest.mark.parametrize("method", [pytest.param("fork", marks=posix_only), "spawn"])
def test_multiprocessing(method):
    assert method in multiprocessing.get_all_start_methods()
    code = f"""
        import multiprocessing
        convert()
        with multiprocessing.get_context("{method}").Pool(2) as pool:
            results = pool.starmap(ps.from_literal, [(ps.as_tensor(x), ps.bfloat16)] * 2)
        print(all((ps.astype(t.numpy(), "int64") == x).all() for t in results))
    """
    assert run_python(PRELUDE + code).stdout == "True\n"


@linux_only
def test_workers_start_only_for_large_jobs_and_then_sleep():
    code = """
        before = set(os.listdir("/proc/self/task"))
        for _ in range(100):
            ps.astype(x[:1000], "int8")
        assert set(os.listdir("/proc/self/task")) == before
        convert()
        workers = set(os.listdir("/proc/self/task")) - before
        def states():
            return {open(f"/proc/self/task/{w}/stat").read().split()[2] for w in workers}
        while states() != {"S"}:
            time.sleep(0.01)
        print(len(workers))
    """
    assert run_python(PRELUDE + code).stdout == "2\n"


def ends_after_interrupt(setup, call, interval):
    """The first and last elements of `out`, after a handler has seen from inside `call` that the
    job has begun, and has stopped it."""
    code = f"""
        {setup}
        def interrupt():
            if out[0]:
                raise KeyboardInterrupt
        try:
            with Alarms(interrupt, {interval}):
                {call}
        except KeyboardInterrupt:
            convert()
            print(out[0], out[-1])
    """
    return run_python(PRELUDE + code).stdout


def test_ctrl_c_stops_a_conversion_part_way():
    setup = "out = np.zeros(200_000_000, np.float32)"
    call = "ps.from_literal(np.broadcast_to(1, out.shape), out=out, rounding='stochastic')"
    assert ends_after_interrupt(setup, call, 0.01) == "1.0 0.0\n"


def test_ctrl_c_works_after_an_import_on_another_thread():
    code = """
        import threading, numpy as np
        from support.process import Alarms
        (importer := threading.Thread(target=__import__, args=["pyscalar"])).start()
        importer.join()
        import pyscalar as ps
        ps.set_num_threads(1)
        out = np.zeros(500_000_000, np.int8)
        def interrupt():
            if out[0]:
                raise KeyboardInterrupt
        try:
            with Alarms(interrupt, 0.01):
                ps.from_literal(np.broadcast_to(1.0, out.shape), out=out, rounding="stochastic")
        except KeyboardInterrupt:
            print(out[0], out[-1])
    """
    assert run_python(code).stdout == "1 0\n"


def test_ctrl_c_stops_the_check_of_an_interleaved_target():
    code = """
        memory = np.zeros(250_000_000, np.uint8)
        out = np.lib.stride_tricks.as_strided(memory, (2, 100_000_000), (3, 2))
        def interrupt():
            raise KeyboardInterrupt
        source = np.broadcast_to(1, out.shape)
        try:
            with Alarms(interrupt, 0.05):
                ps.from_literal(source, out=out)
        except KeyboardInterrupt:
            print(memory[0])
    """
    assert run_python(PRELUDE + code).stdout == "0\n"


def test_ctrl_c_stops_a_sparse_conversion_part_way():
    setup = """
        n = 3_000_000
        sparse = ps.sparse_coo_tensor(np.arange(n)[None], np.ones(n, np.float16), (n,))
        out = np.zeros(n, np.float32)
    """
    assert ends_after_interrupt(setup, "ps.from_literal(sparse, out=out)", 0.001) == "1.0 0.0\n"


def test_a_free_threaded_python_keeps_its_gil_off():
    if not sysconfig.get_config_var("Py_GIL_DISABLED"):
        pytest.skip("this Python has a GIL")
    assert run_python("import sys, pyscalar; print(sys._is_gil_enabled())").stdout == "False\n"
