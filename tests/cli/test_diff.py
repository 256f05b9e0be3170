import json
from pathlib import Path

import numpy as np
import pytest

import pyscalar as ps
from pyscalar._cli import diff

X = np.linspace(1, 1.9, 600, dtype=np.float32).reshape(20, 30)


@pytest.mark.parametrize(
    ("options", "status"),
    [
        ("", 1),
        ("--ulps 1", 1),
        ("--ulps 2", 0),
        ("--ulp-error 1.9", 1),
        ("--ulp-error 2", 0),
        ("--atol 2e-7", 1),
        ("--atol 3e-7", 0),
        ("--rtol 1e-7", 1),
        ("--rtol 3e-7", 0),
        ("--ulps -1", 2),
    ],
)
def test_tolerances_decide_the_status(pyscalar, options, status):
    np.save("actual.npy", X + np.float32(2**-22))
    np.save("expected.npy", X)
    assert pyscalar(f"diff actual.npy expected.npy {options}").status == status
    if status < 2:
        report = json.loads(pyscalar(f"diff actual.npy expected.npy --json {options}").out)
        assert report["passed"] is not bool(status)


def test_prints_what_compare_does(pyscalar):
    actual = {"good": X, "cut": ps.astype(X, "float16", rounding="toward_zero")}
    ps.save("actual.npz", actual)
    ps.save("expected.npz", expected := {"good": X, "cut": X})
    status, out, err = pyscalar("diff actual.npz expected.npz")
    results = ps.compare(actual, expected)
    (cause,) = results["cut"].explanations
    assert (status, out, err) == (1, f"{results}\ncut: {cause}\n", "") and "toward zero" in cause
    assert str(results["cut"]) in pyscalar("diff actual.npz expected.npz --include cut").out
    report = json.loads(pyscalar("diff actual.npz expected.npz --json").out)
    assert report["tensors"]["cut"] == {
        **results["cut"].to_dict(),
        "tolerance_used": "inf",
        "causes": ["toward_zero"],
    }
    assert pyscalar("diff actual.npz expected.npz --exclude cut").status == 0


def test_causes_are_sought_in_the_worst(pyscalar, monkeypatch):
    monkeypatch.setattr(diff, "MOST_EXPLAINED", 2 * X.size)
    ps.save("a.npz", {"a": 2 * X, "b": 8 * X, "c": X, "d": 8 * X})
    ps.save("b.npz", dict.fromkeys("abcd", X))
    *_, cause, last = pyscalar("diff a.npz b.npz").out.splitlines()
    assert cause.startswith("b, d: ") and "the worst 2 only" in last
    tensors = json.loads(pyscalar("diff a.npz b.npz --json").out)["tensors"]
    causes = [(name, row["causes"]) for name, row in tensors.items()]
    assert causes == [("b", ["scaled"]), ("d", ["scaled"]), ("a", None), ("c", [])]


def test_missing_names_and_other_shapes(pyscalar):
    ps.save("a.npz", {"both": X, "shape": X, "extra": X})
    ps.save("b.npz", {"both": X, "shape": X.T, "lost": X})
    report = json.loads(pyscalar("diff a.npz b.npz --json").out)
    assert (report["missing"], report["unexpected"]) == (["lost"], ["extra"])
    assert [*report["incomparable"], *report["tensors"]] == ["shape", "both"]
    for name in ("shape", "extra", "lost"):
        status, out, _ = pyscalar(f"diff a.npz b.npz --include both --include {name}")
        assert status == 1 and name in out
    assert pyscalar("diff a.npz b.npz --include both").status == 0
    assert pyscalar("diff a.npz b.npz --include typo").status == 2


def test_a_lone_array_needs_no_name(pyscalar):
    np.save("x.npy", X)
    np.save("turned.npy", X.T)
    ps.save("two.npz", {"x": X, "y": -X})
    X.tofile("x.bin")
    Path("x.txt").write_text(ps.Literal.from_array(X, (0, 1)).to_text())
    raw = "--raw-dtype float32 --shape 20,30"
    for arguments, status in [
        ("x.npy x.txt", 0),
        ("x.npy turned.npy", 1),
        ("x.txt two.npz --include x", 0),
        ("two.npz x.npy --include y", 1),
        ("x.npy two.npz", 1),
        (f"x.bin x.npy {raw}", 0),
        (f"x.txt x.bin {raw}", 0),
        (f"x.bin x.bin {raw}", 0),
        ("x.bin x.npy --raw-dtype float32", 1),
        ("x.bin x.npy --raw-dtype float32 --shape 7", 2),
        ("x.bin x.npy", 2),
    ]:
        assert pyscalar(f"diff {arguments}").status == status, arguments


@pytest.mark.parametrize("name", ["array", "literal"])
def test_a_stored_name_is_a_name_whatever_it_is(pyscalar, name):
    ps.save("a.npz", {name: X})
    ps.save("b.npz", {"x": X})
    status, out, _ = pyscalar("diff a.npz b.npz")
    assert status == 1 and "missing from actual: x" in out


def test_nan_matches_nan_and_json_stays_strict(pyscalar):
    np.save("a.npy", [np.nan, np.inf, 1j])
    np.save("b.npy", [np.nan, 1, 1j])
    assert pyscalar("diff a.npy a.npy").status == 0
    for other in ("a.npy", "b.npy"):
        out = pyscalar(f"diff a.npy {other} --json").out
        assert json.loads(out, parse_constant=pytest.fail)["passed"] is (other == "a.npy")


def test_nan_spoils_the_figures_and_only_nan_checks_nothing(pyscalar):
    np.save("nan.npy", X * np.nan)
    np.save("x.npy", X)
    row = json.loads(pyscalar("diff nan.npy x.npy --json").out)["tensors"]["array"]
    assert (row["max_abs"], row["snr_db"], row["cosine"]) == ("inf", "-inf", "nan")
    assert pyscalar("diff nan.npy nan.npy").status == 1
    assert pyscalar("diff nan.npy nan.npy --equal-nan").status == 0


def test_quantized_tensors_show_their_scheme(pyscalar):
    weight = np.random.default_rng(0).standard_normal((8, 64), np.float32)
    ps.save("a", {"fc.weight": ps.quantize(weight, "mxfp4")})
    ps.save("b.npz", {"fc.weight": weight})
    _, header, row = pyscalar("diff a b.npz").out.splitlines()
    assert header.split() == ["name", "size", "scheme", "bits", "snr_db", "max_abs"]
    assert row.split()[:4] == ["fc.weight", "512", "mxfp4", "4.25"]


def test_modules(pyscalar):
    Path("a.hlo").write_text("f { c = f32[2] constant({1, 2}) big = f32[99] constant({...}) }")
    Path("b.mlir").write_text("func @f() { %c = mhlo.constant dense<[1.0, 2.0]> : tensor<2xf32> }")
    status, _, err = pyscalar("diff a.hlo b.mlir")
    assert status == 0 and "f/big" in err
    assert pyscalar("convert b.mlir c.npz --dtype float16").status == 0
    assert pyscalar("diff c.npz b.mlir").status == 0
