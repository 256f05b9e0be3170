import json
import re
from xml.etree import ElementTree

import numpy as np
import pytest

import pyscalar as ps

X = np.random.default_rng(0).standard_normal((96, 96))


def parsed(view):
    """Every view is well-formed, and has no scripts and nothing from elsewhere."""
    html = view._repr_html_()
    assert not re.search(r"<script|<img|<style|http", html) and len(html) < 100_000
    return ElementTree.fromstring(html)


def test_a_comparison_shows_where_and_why():
    actual = ps.astype(X, "bfloat16")
    actual[92:, 94:] = 0
    c = ps.compare(actual, X)
    page = parsed(c)
    assert c.explanations[1] in page.itertext() and c.explanations[0] in str(c)
    histogram, error_map = page.iter("svg")
    assert "9,208" in histogram.itertext()
    assert [path.get("d") for path in error_map.iter("path")] == [
        "M235 230h5v5h-5zM235 235h5v5h-5z"
    ]
    assert json.loads(json.dumps(c.to_dict()))["became_zero"] == 8


@pytest.mark.parametrize(
    "shape", [(), (0,), (3, 0), (1,), (5000,), (5000, 1), (7, 3, 50), (1,) * 64]
)
def test_any_shape(shape):
    x = np.random.default_rng(1).uniform(1, 2, shape)
    for actual in x, ps.astype(x, "float16"), x * 3, x * np.nan:
        c = ps.compare(actual, x)
        assert str(c).startswith(f"{c.mismatches} of {x.size} ")
        assert len(list(parsed(c).iter("svg"))) == (0 if c else 2)


def test_a_summary_shows_what_would_overflow_or_vanish():
    texts = list(parsed(ps.describe([1e-9, 1, 1, 1e3])).itertext())
    assert texts[texts.index("float16") :][:3] == ["float16", "25%", "-"]
    assert texts[texts.index("float8_e4m3fn") :][:3] == ["float8_e4m3fn", "25%", "25%"]


def test_mappings_put_the_worst_first():
    expected = {"same": X, "near": X, "far": X, "nan": X, "gone": X, "shape": X}
    actual = {"same": X, "near": X * 1.001, "far": X * 2, "nan": X * np.nan, "new": X, "shape": 1}
    table = ps.compare(actual, expected)
    assert (table.missing, table.unexpected, list(table.incomparable)) == (
        ["gone"],
        ["new"],
        ["shape"],
    )
    assert list(table) == list(table.to_dict()) == ["same", "near", "far", "nan"]
    assert [line.split()[0] for line in str(table).splitlines()[2:6]] == [
        "nan",
        "far",
        "near",
        "same",
    ]
    assert not table.passed and ps.compare(expected, expected).passed
    with pytest.raises(TypeError, match="mapping"):
        ps.compare(actual, X)
    with pytest.raises(ValueError, match="shapes differ"):
        ps.compare(X, 1)
    with pytest.raises(ValueError, match=r"a\.b"):
        ps.compare(*[{"a": {"b": 1}, "a.b": 1}] * 2)


def test_names_stay_text():
    name = "<script>\x1b[2J&"
    for view in ps.compare({name: 1, name * 2: 1}, {name: 2}), ps.describe({name: 1}):
        assert r"<script>\x1b[2J&" in parsed(view).itertext() and "\x1b" not in str(view)
