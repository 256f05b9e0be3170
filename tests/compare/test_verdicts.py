"""A verdict never looks better than the result."""

import inspect
import math
import os
import re
import threading
import weakref

import numpy as np
import pytest
from support import run_python

import pyscalar as ps
from pyscalar._compare.explain import causes
from pyscalar.testing import assert_close

X = np.random.default_rng(0).standard_normal((64, 96))


def test_truth_is_the_verdict():
    assert ps.compare(X, X) and not ps.compare(X + 1, X)
    assert ps.compare({"a": X}, {"a": X}) and ps.compare({}, {})
    for actual in {"a": X + 1}, {}, {"a": X, "b": X}, {"a": X.T}:
        assert not ps.compare(actual, {"a": X})


@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_one_bad_value_spoils_the_errors(bad):
    actual = X + 0.25
    actual[3, 4] = bad
    for c in ps.compare(actual, X), ps.compare(X, actual), ps.compare(X + bad, X):
        assert c.max_abs == c.max_rel == c.max_ulp_error == c.relative_rms == math.inf
        assert c.snr_db == -math.inf and math.isnan(c.cosine) and c.tolerance_used == math.inf
    assert "of the finite pairs alone: max_abs 0.25" in str(ps.compare(actual, X))
    assert ps.compare(actual, actual).snr_db == math.inf


def test_expecting_only_nans_checks_nothing():
    nans = np.full((3, 700), np.nan)
    for x in nans, nans.astype("bfloat16"), nans.astype("c8"), [math.nan] * 2:
        with pytest.raises(AssertionError, match="every expected value is NaN"):
            assert_close(x, x)
        assert_close(x, x, equal_nan=True)
        assert not ps.compare(x, x) and ps.compare(x, x).snr_db == -math.inf
    assert_close(math.nan, math.nan)
    assert_close(nans, math.nan, broadcast=True)
    nans[-1, -1] = 1
    assert_close(nans, nans)


@pytest.mark.parametrize("fails", [False, True])
def test_a_result_keeps_no_input(fails):
    arrays = [X.T.reshape(X.shape) if fails else X.copy(), X.copy(), 0 * X]
    wanted = str(ps.compare(*arrays[:2], atol=arrays[2]))
    c = ps.compare(*arrays[:2], atol=arrays[2])
    alive = list(map(weakref.ref, arrays))
    arrays[0][...] = arrays[1][...] = 7
    arrays.clear()
    assert not any(ref() is not None for ref in alive) and str(c) == wanted
    assert c.causes == (("transposed",) if fails else ())


def test_a_large_tensor_that_fails_all_over_is_only_sampled():
    x = np.random.default_rng(1).standard_normal((1500, 1500), np.float32)
    cut = ps.astype(x, "bfloat16", rounding="toward_zero")
    c = ps.compare(cut, x)
    assert c.causes == ("toward_zero",) and "sampled" in str(c) and "sample" in c._repr_html_()
    advice = re.findall(r"(ulps|ulp_error|atol|rtol)=([\d.]+)", str(c))
    assert advice and all(ps.compare(cut, x, **{name: float(value)}) for name, value in advice)
    for box, text in (np.s_[3:5, 7:20], "[3:5, 7:20]"), (np.s_[901:], "[901:1500, 0:1500]"):
        actual = cut.copy()
        actual[box] = 9
        assert text in ps.compare(actual, x).explanations[-1]


def test_the_worst_are_those_furthest_beyond_their_allowance():
    expected = np.array([1e-3, 1.0, 100.0, 5.0])
    c = ps.compare(expected + np.array([0.5, 1, 2, 0.125]), expected, atol=0.25)
    assert [x.index for x in c.worst] == [(2,), (1,), (0,)] and c.tolerance_used == 8
    assert ps.compare(1.125, 1.0, atol=0.5).tolerance_used == 0.25
    assert ps.compare(np.int8(7), 5, ulps=4).tolerance_used == 0.5
    assert ps.compare(X.astype("f2"), X).tolerance_used == 0
    assert ps.compare(X * 1.001, X).tolerance_used == math.inf


def test_correct_rounding_has_no_bias():
    softplus = np.logaddexp(0, np.linspace(20, 30, 999).astype("f4").astype("f8"))
    assert ps.compare(softplus.astype("f4"), softplus).bias == 0
    assert ps.compare(ps.astype(X, "float16", rounding="toward_zero"), X).bias == -1
    ties = np.array([1 + 2**-11] * 3)
    assert ps.compare(ps.astype(ties, "float16", rounding="nearest_away"), ties).bias == 1


@pytest.mark.parametrize("dtype", ["bfloat16", "float32", "int16"])
def test_no_advice_would_let_anything_pass(dtype):
    for actual in 0 * X, -100 * X, 100 * X[::-1]:
        assert "would pass" not in str(ps.compare(ps.astype(actual, dtype), 100 * X))


def test_compare_takes_every_option():
    assert [*inspect.signature(ps.compare).parameters] == [
        *inspect.signature(assert_close).parameters
    ]
    assert ps.compare(np.int8([1, 127]), [1.5, 300], rounding="toward_zero", overflow="saturate")
    assert not ps.compare(0.0, -0.0, signed_zeros=True)
    assert not ps.compare(math.nan, math.nan, equal_nan=False)
    assert ps.compare(np.ones(3), 1, broadcast=True)
    for x in 1, {"a": 1}:
        assert str(ps.compare(x, x, msg="layer 3")).startswith("layer 3\n")


def test_a_tensor_rtol():
    expected = np.full((300, 400), 8.0)
    actual, rtol = expected + np.arange(400), np.arange(400) / 8
    assert_close(actual, expected, rtol=rtol)
    rtol[-1] -= 1
    assert ps.compare(actual, expected, rtol=rtol).mismatches == 300
    assert ps.compare(actual, expected, rtol=rtol, atol=8)
    assert ps.compare(actual, expected, rtol=rtol, atol=np.arange(300)[:, None]).mismatches == 8
    for bad in [1, -1], [1, np.nan]:
        with pytest.raises(ValueError, match="rtol must not be negative"):
            assert_close([1, 2], [1, 2], rtol=bad, atol=9)


def test_a_tolerance_for_each_name():
    expected = {"a": X, "b": {"c": X, "d": X}}
    actual = {"a": X + 1, "b": {"c": X + 2, "d": X}}
    for atol in {"a": 1.5, "b": 3}, {"a": X * 0 + 2, "b.c": 3}, {"a": 2, "b": {"c": 3}}:
        assert_close(actual, expected, atol=atol)
    table = ps.compare(actual, expected, atol={"a": 2}, ulps={"b.d": 1})
    assert [c.passed for c in table.values()] == [True, False, True]
    with pytest.raises(TypeError, match="atol is a mapping"):
        assert_close(X, X, atol={"a": 1})


def test_each_output_keeps_its_own_format():
    assert_close((X.astype("bfloat16"), X.astype("f4")), (X, X))
    with pytest.raises(AssertionError, match=r"\[1\]"):
        assert_close((X.astype("bfloat16"), X.astype("f2").astype("f4")), (X, X))


def test_a_table_of_quantized_tensors():
    table = ps.compare({"q": ps.quantize(X, "mxfp4"), "x": X}, {"q": X, "x": X})
    header, first, second = (line.split() for line in str(table).splitlines()[1:])
    assert header == ["name", "size", "scheme", "bits", "snr_db", "max_abs"]
    assert (first[2:4], second[2:4]) == (["mxfp4", "4.25"], ["float64", "64"])
    mixed = ps.compare({"q": ps.quantize(X, "mxfp4"), "x": -X}, {"q": X, "x": X})
    assert [line.split()[-1] for line in str(mixed).splitlines()[1:]] == ["mismatches", "6144", "-"]


def test_threads_do_not_wait_for_each_other(monkeypatch):
    both = threading.Barrier(2, timeout=60)
    monkeypatch.setattr(causes, "find_region", lambda *_: [] * both.wait())
    other = threading.Thread(target=lambda: ps.compare(X[::-1], X).causes)
    other.start()
    assert ps.compare(X[::-1], X).causes == ()
    other.join()


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_child_compares_while_its_parent_is_in_the_middle():
    code = """
        import os, signal, threading, warnings, numpy as np, pyscalar as ps
        from pyscalar._compare.measure import case
        warnings.simplefilter("ignore")
        x, inside, done = np.arange(99.0), threading.Event(), threading.Event()
        measure = case.measure_piece
        def slowly(*arguments):
            case.measure_piece = measure
            inside.set(), done.wait()
            return measure(*arguments)
        case.measure_piece = slowly
        threading.Thread(target=ps.compare, args=(x, x)).start()
        inside.wait()
        if not os.fork():
            signal.alarm(60)
            os._exit(ps.compare(2 * x, x).causes != ("scaled",))
        print(os.wait()[1])
        done.set()
    """
    assert run_python(code).stdout.strip() == "0"
