import subprocess
import sys

import numpy as np
import pytest
from support import assert_same, need

import pyscalar as ps
from pyscalar.__main__ import main

TUPLE = "(bf16[2,2]{0,1} {{1, 2}, {3, 4}}, token, (f4e2m1fn[2] {1, 2}))"


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def run(text, *arguments):
        (tmp_path / "in").write_text(text)
        return main(["in", *arguments]), "".join(capsys.readouterr())

    return run


def test_prints_shapes_and_values():
    command = [sys.executable, "-m", "pyscalar", "-", "--dtype", "int8"]
    assert subprocess.check_output(command, input=TUPLE, text=True).splitlines() == [
        "literal.0: bf16[2,2]{0,1} as int8",
        "[[1, 2],",
        " [3, 4]]",
        "literal.1: token[]",
        "literal.2.0: f4e2m1fn[2]{0} as int8",
        "[1, 2]",
    ]


def test_numpy_files(run):
    assert (
        run("s16[2] {1, 2}", "-o", "a.npy")
        == run(TUPLE, "--dtype", "float32", "-o", "a.npz")
        == (0, "")
    )
    assert_same(np.load("a.npy"), np.int16([1, 2]))
    with np.load("a.npz") as saved:
        assert list(saved) == ["literal.0", "literal.2.0"]
        assert_same(saved["literal.0"], np.float32([[1, 2], [3, 4]]))


def test_safetensors(run, tmp_path):
    safetensors = need("safetensors")
    assert run(TUPLE, "-o", "a.safetensors") == (0, "")
    saved = dict(safetensors.deserialize((tmp_path / "a.safetensors").read_bytes()))
    assert saved["literal.0"] == {
        "dtype": "BF16",
        "shape": [2, 2],
        "data": bytes.fromhex("803f004040408040"),
    }
    assert saved["literal.2.0"] == {"dtype": "F4", "shape": [2], "data": b"\x42"}


@pytest.mark.parametrize(
    ("text", "arguments", "message"),
    [
        ("bf16[] 1", "-o old.npy", "--dtype float32"),
        ("s4[] 1", "-o old.safetensors", "--dtype int8"),
        ("f4e2m1fn[1] {1}", "-o old.safetensors", "--dtype float32"),
        ("c128[] (1, 2)", "-o old.safetensors", "--dtype complex64"),
        ("(f32[] 1, f32[] 2)", "-o old.npy", "use .npz"),
        ("token", "-o old.npy", "no arrays"),
        ("f32[] x", "-o old.npy", "line 1"),
        ("f32[] 1", "--dtype f16", "unknown dtype"),
        ("f32[] 1", "-o missing/a.npy", "no folder"),
    ],
)
def test_a_refusal_writes_nothing(run, tmp_path, text, arguments, message):
    if "safetensors" in arguments:
        need("safetensors")
    for name in ("old.npy", "old.safetensors"):
        (tmp_path / name).write_text("old")
    status, said = run(text, *arguments.split())
    assert status == 1 and message in said
    assert {p.name: p.read_text() for p in tmp_path.iterdir()} == {
        "in": text,
        "old.npy": "old",
        "old.safetensors": "old",
    }


def test_any_file_that_load_opens(pyscalar):
    ps.save("in.npz", {"a\n": np.float32([1.5, 2]), "b": np.int8(3)})
    assert pyscalar("in.npz") == (0, "a\\n: float32[2]\n[1.5, 2.0]\nb: int8[]\n3\n", "")
    assert pyscalar("in.npz --dtype float16 -o out.npz").status == 0
    assert_same(ps.load("out.npz")["b"], np.float16(3))


def test_a_file_with_the_name_of_a_command(pyscalar, tmp_path):
    (tmp_path / "show").write_text("s8[] 1")
    assert pyscalar("show").out == "literal: s8[]\n1\n"
    assert pyscalar("show --dtype int16").out == "literal: s8[] as int16\n1\n"
    assert pyscalar("show show").out == "literal  ()  int8  1 B\n1\n"
