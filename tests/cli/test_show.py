import json
from pathlib import Path

import numpy as np
import pytest
from support.xla_text import HLO

import pyscalar as ps


@pytest.fixture
def model(pyscalar):
    weight = ps.quantize(np.float32([[0.5, -63.75], [6, -255]]), "int8_channel")
    norm = np.array([0, np.nan, -np.inf, 4], "bfloat16")
    ps.save("model", {"a.weight": weight, "a.norm": norm, "steps": np.arange(1000)})


def test_lists_in_aligned_columns(pyscalar, model):
    status, out, err = pyscalar("show model")
    header, *rows, totals = out.splitlines()
    assert (status, err, header.split()) == (0, "", ["name", "shape", "type", "size"])
    assert sorted(rows) == [
        "a.norm    (4,)     bfloat16          8 B",
        "a.weight  (2, 2)   int8_channel     16 B",
        "steps     (1000,)  int64         7.8 KiB",
    ]
    assert totals == "3 tensors, 1,008 elements, 7.8 KiB"
    assert "a.weight_scale" in pyscalar("show model --raw").out


def test_prints_one(pyscalar, model):
    assert pyscalar("show model a.weight").out.splitlines()[1:] == [
        "[[0.5, -64.0],",
        " [6.0, -256.0]]",
    ]
    assert str(ps.describe(np.arange(1000))) in pyscalar("show model --stats steps").out
    assert pyscalar("show model a.wieght") == (
        2,
        "",
        "pyscalar: model has no tensor 'a.wieght'; did you mean 'a.weight'?\n",
    )


def test_statistics(pyscalar, model):
    header, row, _ = pyscalar("show model --stats --include steps").out.splitlines()
    assert header.split()[4:] == ["min", "max", "mean", "rms", "zeros", "nans", "infs"]
    assert row.split()[5:] == ["0", "999", "499.5", "576.9", "1", "0", "0"]


def test_json_is_strict(pyscalar, model):
    def report(arguments):
        return json.loads(
            pyscalar(f"show model --json {arguments}").out, parse_constant=pytest.fail
        )

    assert report("")["tensors"]["a.weight"] == {
        "shape": [2, 2],
        "dtype": "int8",
        "scheme": "int8_channel",
        "size": 4,
        "nbytes": 16,
    }
    (norm,) = report("a.norm --stats")["tensors"].values()
    assert norm["values"] == [0, "nan", "-inf", 4]
    assert (norm["stats"]["nans"], norm["stats"]["infs"]) == (1, 1)


def test_patterns(pyscalar, model):
    def listed(arguments):
        return sorted(json.loads(pyscalar(f"show model --json {arguments}").out)["tensors"])

    assert listed("--include a.*") == ["a.norm", "a.weight"]
    assert listed("--include a.* --include step? --exclude *.norm") == ["a.weight", "steps"]
    assert "'x' matches no tensor" in pyscalar("show model --exclude x").err
    status, out, err = pyscalar("show model --include weight")
    assert (status, out, err.count("\n")) == (2, "", 1) and "whole name" in err


@pytest.mark.parametrize(
    ("data", "options", "values"),
    [
        ("803f0040", "bfloat16", [1, 2]),
        ("010203040506", "int8 --shape 2,3", [[1, 2, 3], [4, 5, 6]]),
        ("010203040506", "int8 --shape (3x2)", [[1, 2], [3, 4], [5, 6]]),
        ("0102", "int16 --shape=", 513),
        ("210f", "int4 --shape 3", [1, 2, -1]),
        ("01020f", "int4 --shape 3", [1, 2, -1]),
        ("", "float32 --shape 0,2", []),
    ],
)
def test_raw_dumps(pyscalar, data, options, values):
    Path("dump").write_bytes(bytes.fromhex(data))
    out = pyscalar(f"show dump --json --raw-dtype {options}").out
    assert json.loads(out)["tensors"]["array"]["values"] == values


@pytest.mark.parametrize("options", ["int16", "int8 --shape 2", "int8 --shape 4", "int4 --shape 4"])
def test_a_raw_dump_of_another_size(pyscalar, options):
    Path("dump").write_bytes(bytes(3))
    status, _, err = pyscalar(f"show dump --raw-dtype {options}")
    assert status == 2 and "dump: the file has 3 bytes" in err


def test_a_void_array_takes_the_raw_dtype(pyscalar):
    np.save("void.npy", np.array([1, 2], "bfloat16"))
    assert "--raw-dtype" in pyscalar("show void.npy").err
    assert pyscalar("show void.npy --raw-dtype bfloat16").out.endswith("[1.0, 2.0]\n")


def test_a_module_reports_what_it_left_out(pyscalar):
    Path("m.txt").write_text(HLO)
    status, out, err = pyscalar("show m.txt")
    assert status == 0 and "main/c.1.1" in out
    assert "main/gone, main/pair" in err and "--xla_dump_large_constants" in err
    assert json.loads(pyscalar("show m.txt --json").out)["elided"] == ["main/gone", "main/pair"]
    assert pyscalar("show m.txt main/gone").status == 2


def test_names_never_reach_the_terminal_raw(pyscalar):
    name = "a\x1b[2J\n\u202eb"
    ps.save("a.npz", {name: np.ones(1), "plain": np.ones(1)})
    ps.save("b.npz", {name: np.zeros(1), name + "2": np.full(1, 1e9)})
    for done in [
        pyscalar("show a.npz --stats"),
        pyscalar("show a.npz", name),
        pyscalar("show a.npz", name + "x"),
        pyscalar("diff a.npz b.npz"),
        pyscalar("convert b.npz c.npz --dtype float16 --overflow raise"),
    ]:
        said = done.out + done.err
        assert r"a\x1b[2J\n\u202eb" in said and said.replace("\n", "").isprintable()
