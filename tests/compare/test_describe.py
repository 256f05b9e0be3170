import math
from collections import Counter
from fractions import Fraction

import numpy as np
import pytest
from support import NAMES, PARTS, judging, oracle, random_array

import pyscalar as ps


@pytest.mark.parametrize("name", [name for name in NAMES if name not in PARTS])
def test_against_fractions(name):
    x = np.append(random_array(name, (150,)), oracle.boundary_inputs(name, "float16"))[::-1]
    values = oracle.reals(x)
    finite = [Fraction(v) for v in values if math.isfinite(v)]
    s = ps.describe(x)
    assert (s.size, s.min, s.max, s.zeros) == (x.size, min(finite), max(finite), finite.count(0))
    assert (s.nans, s.infs) == (sum(map(math.isnan, values)), sum(map(math.isinf, values)))
    assert s.mean == judging.nearest(sum(finite) / len(finite))
    assert s.rms == pytest.approx(judging.root(sum(v * v for v in finite) / len(finite)), rel=1e-15)
    assert s.exponents == Counter(judging.binade(v) for v in finite if v)


def test_cancellation_loses_nothing():
    assert ps.describe(np.array([1e30, 1, -1e30], "f4")).mean == 1 / 3


def test_complex_values_count_as_their_magnitudes():
    s = ps.describe(np.array([3 + 4j, 0, complex(1, np.nan), complex(np.inf, 1), -1j]))
    assert (s.size, s.min, s.max, s.mean, s.zeros, s.nans, s.infs) == (5, 0, 5, 2, 1, 1, 1)
    assert s.exponents == {0: 1, 2: 1}


@pytest.mark.parametrize("x", [np.ones((0, 3), "i8"), [np.nan, np.inf]])
def test_no_finite_values(x):
    s = ps.describe(x)
    assert all(map(math.isnan, (s.min, s.max, s.mean, s.rms))) and s.exponents == {}
    assert "nan" in str(s) and "nan" in s._repr_html_()


def test_a_mapping():
    table = ps.describe({"a": [1, 2], "b": {"c": np.float16(3)}})
    assert list(table) == ["a", "b.c"] and table.to_dict()["b.c"]["max"] == table["b.c"].max == 3
    assert str(table).splitlines()[2].split() == ["a", "2", "1", "2", "1.5", "1.581", *"000"]
    with pytest.raises(TypeError, match=r"\['a'\]"):
        ps.describe({"a": None})
