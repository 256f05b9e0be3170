import json
import os
import re
from pathlib import Path

import numpy as np
import pytest
from support import WINDOWS, assert_same, need
from support.checkpoint_files import write_model

import pyscalar as ps
from pyscalar._files.conversion import tensors
from pyscalar._files.linear_layers import linear_weights

RNG = np.random.default_rng(0)
TENSORS = {
    "model.embed_tokens.weight": RNG.standard_normal((8, 128)).astype("bfloat16"),
    "model.layers.0.up.weight": RNG.standard_normal((96, 128)).astype("bfloat16"),
    "model.layers.0.down.weight": RNG.standard_normal((128, 96)).astype("bfloat16"),
    "model.norm.weight": RNG.standard_normal(128).astype("bfloat16"),
    "lm_head.weight": RNG.standard_normal((8, 128)).astype("bfloat16"),
    "positions": np.arange(5),
}
UP, DOWN = "model.layers.0.up.weight", "model.layers.0.down.weight"
CONFIG = {"name": "é", "torch_dtype": "bfloat16", "text_config": {"dtype": "bfloat16"}}


@pytest.fixture
def model(pyscalar):
    ps.save("model", TENSORS, max_shard_size=30_000, metadata={"note": "kept"})
    Path("model/config.json").write_text("\ufeff" + json.dumps(CONFIG), "utf-8")
    Path("tokens").write_text("tokens")
    if WINDOWS:  # where a hub's cache holds copies
        Path("model/tokenizer.json").write_text("tokens")
    else:
        Path("model/tokenizer.json").symlink_to("../tokens")


def config_of(folder):
    return json.loads(Path(folder, "config.json").read_bytes())


def files_under(folder):
    return {path: path.is_dir() or path.read_bytes() for path in Path(folder).rglob("*")}


def test_a_folder_in_another_dtype(pyscalar, model):
    assert pyscalar("convert model out --dtype float16") == (0, "", "")
    assert sorted(os.listdir("out")) == ["config.json", "model.safetensors", "tokenizer.json"]
    assert not Path("out/tokenizer.json").is_symlink()
    assert config_of("out") == json.loads(json.dumps(CONFIG).replace("bfloat16", "float16"))
    out = ps.load("out")
    assert out.keys() == TENSORS.keys() and out.metadata["note"] == "kept"
    for name, x in TENSORS.items():
        assert_same(out[name], x if name == "positions" else x.astype("f4").astype("f2"))


def test_tensors_that_are_not_chosen_are_copied(pyscalar, model):
    assert pyscalar("convert model out --dtype float32 --include *.norm.*").status == 0
    out = ps.load("out")
    assert_same(out[UP], TENSORS[UP])
    assert_same(out["model.norm.weight"], TENSORS["model.norm.weight"].astype("f4"))
    assert config_of("out") == CONFIG
    assert pyscalar("convert model out --scheme fp8 --exclude *.up.*").status == 0
    assert [name for name, t in ps.load("out").items() if t.is_quantized] == [DOWN]


@pytest.mark.parametrize(
    "scheme",
    ["fp8", "fp8_channel", "fp8_block", "int8_channel", "int4_group", "nvfp4", "mxfp4", "mxfp8"],
)
def test_to_a_scheme_and_back(pyscalar, model, scheme):
    status, _, err = pyscalar(f"convert model small --scheme {scheme}")
    quantized = [UP] if scheme == "int4_group" else [UP, DOWN]
    assert status == 0 and ("1 of 2 weights stay unquantized" in err) == (scheme == "int4_group")
    assert config_of("small")["quantization_config"]["quant_method"] == "compressed-tensors"
    assert pyscalar("convert small back --dtype bfloat16").status == 0
    assert config_of("back") == CONFIG
    small, back = ps.load("small"), ps.load("back")
    for name, x in TENSORS.items():
        assert getattr(small[name], "scheme", None) == (scheme if name in quantized else None)
        expected = ps.quantize(x, scheme).dequantize("bfloat16") if name in quantized else x
        assert_same(back[name], expected)


def test_from_one_scheme_to_another(pyscalar, model):
    assert pyscalar("convert model a --scheme mxfp8").status == 0
    assert pyscalar("convert a b --scheme int4_group --rounding stochastic --seed 3").status == 0
    a, b = ps.load("a"), ps.load("b")
    expected = ps.quantize(a[UP], "int4_group", rounding="stochastic", seed=3)
    assert_same(b[UP].dequantize(), expected.dequantize())
    assert_same(b[DOWN], a[DOWN].dequantize("bfloat16"))


@pytest.mark.parametrize(
    "options",
    [{"rounding": "stochastic", "seed": 5, "overflow": "default"}, {"overflow": "saturate"}],
)
def test_pieces_give_the_bits_of_the_whole(pyscalar, monkeypatch, options):
    monkeypatch.setattr(tensors, "PIECE_SIZE", 16)
    x = np.asfortranarray(RNG.standard_normal((3, 5, 21)) * 1e5)
    arrays = {"x": x, "scalar": x[0, 0, 0], "empty": x[:0], "same": np.float16([np.inf])}
    np.savez_compressed("in.npz", **arrays)
    flags = [f"--{name}={value}" for name, value in options.items()]
    assert pyscalar("convert in.npz out.npz --dtype float16", *flags).status == 0
    for name, array in arrays.items():
        assert_same(ps.load("out.npz")[name], ps.from_literal(array, "float16", **options))


def test_in_place_and_inside_the_source(pyscalar, model):
    for _ in range(2):
        assert pyscalar("convert model model/half --dtype float16").status == 0
    assert sorted(os.listdir("model/half")) == [
        "config.json",
        "model.safetensors",
        "tokenizer.json",
    ]
    assert pyscalar("convert model model --dtype float32").status == 0
    assert_same(ps.load("model")[UP], TENSORS[UP].astype("f4"))
    assert Path("model/tokenizer.json").read_text() == "tokens"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("model old --dtype float6_e2m3fn", "cannot hold"),
        ("model old.npz --dtype bfloat16", "--dtype float32"),
        ("model new.npy --dtype float32", "one array"),
        ("model new.gguf --dtype float32", "cannot be written"),
        ("model old --dtype f16", "unknown dtype"),
        ("large.npy old.npz --dtype float16", "in 'array'.* 70000.0 .*--overflow saturate"),
        ("large.npy old --dtype float8_e4m3fn", "in 'array'.* 70000.0 .*--overflow saturate"),
        ("large.npy old --dtype int8", "in 'array'.* 70000.0 .*--overflow saturate"),
        ("model old --dtype float32 --scheme fp8", "not allowed with"),
        ("model old --scheme fp9", "no scheme 'fp9'"),
        ("model old --scheme Q4_0", "a model folder cannot hold 'Q4_0'"),
        ("model new.safetensors --scheme fp8", "model folder"),
        ("model old --scheme fp8 --overflow raise", "saturates"),
        ("model old --scheme fp8 --include *embed*", "no weight of a linear layer"),
        ("model old --scheme int4_group --include *down*", "whole groups of 128"),
        ("model old --dtype float16 --seed -1", "seed"),
        ("large.npy old.npz --dtype float16 --overflow raise", "in 'array'.* 70000.0 .*(1, 0)"),
        ("splat.mlir old --dtype float32", "the output needs"),
        ("missing old --dtype float32", "missing: No such file"),
    ],
)
def test_a_refusal_is_one_line_and_changes_nothing(pyscalar, model, arguments, message):
    ps.save("old", {"a": [1]})
    ps.save("old.npz", {"a": [1]})
    np.save("large.npy", [[1.0], [70000.0]])
    Path("splat.mlir").write_text("dense<1.0> : tensor<1000000000x1000000000xf32>")
    before = files_under(".")
    status, out, err = pyscalar(f"convert {arguments}")
    assert (status, out, err.count("\n")) == (2, "", 1) and re.search(message, err), err
    assert files_under(".") == before


def test_which_weights_are_linear():
    linear = [
        "model.layers.0.mlp.gate_proj.weight",
        "bert.encoder.layer.0.output.dense.weight",
        "blk.0.attn_output.weight",
        "time_embedding.linear_1.weight",
    ]
    others = [
        "bert.embeddings.word_embeddings.weight",
        "transformer.wte.weight",
        "token_embd.weight",
        "output.weight",
        "language_model.lm_head.weight",
        "embed_out.weight",
        "model.layers.0.mlp.gate.weight",
        "model.layers.0.A_log",
        "model.layers.0.mlp.shared_expert_gate.weight",
        "model.layers.0.mlp.gate.wg.weight",
        "model.layers.0.self_attn.q_norm.weight",
        "vision_tower.encoder.layers.0.mlp.fc1.weight",
    ]
    assert linear_weights(dict.fromkeys(linear + others, (2, 2)), {}) == linear
    assert linear_weights({"w": (2, 2), "b": (2,)}, {}) == ["w"]


def test_integers_of_less_than_a_byte_get_a_byte(pyscalar):
    Path("m.hlo").write_text("f { a = s4[2] constant({-8, 7}) b = u2[] constant(3) }")
    status, _, err = pyscalar("convert m.hlo out.npz --dtype float32")
    assert status == 0 and "int4, uint2" in err
    with np.load("out.npz") as out:
        assert (out["f/a"].dtype, out["f/a"].tolist()) == (np.int8, [-8, 7])
        assert (out["f/b"].dtype, out["f/b"].tolist()) == (np.uint8, 3)


def test_a_quantized_weight_is_never_taken_for_its_codes(pyscalar):
    stored = {"a.weight": np.arange(6, dtype="i1")[None], "a.weight_scale": np.float32([0.5])}
    group = {"targets": ["Linear"], "weights": {"num_bits": 8, "strategy": "tensor"}}
    write_model(Path("model"), stored, {"config_groups": {"g": group}, "format": "int-quantized"})
    for dtype in ("bfloat16", "float32"):
        assert pyscalar(f"convert model x.safetensors --dtype {dtype}").status == 0
        assert ps.load("x.safetensors")["a.weight"].tolist() == [[0, 0.5, 1, 1.5, 2, 2.5]]
    assert "quantized as int8" in pyscalar("convert model x.npz").err


TUPLE = "(bf16[2,2]{0,1} {{1, 2}, {3, 4}}, token, (f4e2m1fn[2] {1, 2}))"


def test_literals_to_numpy_files(pyscalar):
    Path("a").write_text("s16[2] {1, 2}")
    Path("b").write_text(TUPLE)
    assert pyscalar("convert a a.npy") == pyscalar("convert b b.npz --dtype float32") == (0, "", "")
    assert_same(np.load("a.npy"), np.int16([1, 2]))
    with np.load("b.npz") as saved:
        assert list(saved) == ["literal.0", "literal.2.0"]
        assert_same(saved["literal.0"], np.float32([[1, 2], [3, 4]]))


def test_literals_to_safetensors(pyscalar):
    Path("in").write_text(TUPLE)
    assert pyscalar("convert in a.safetensors") == (0, "", "")
    saved = dict(need("safetensors").deserialize(Path("a.safetensors").read_bytes()))
    data = bytes.fromhex("803f004040408040")
    assert saved["literal.0"] == {"dtype": "BF16", "shape": [2, 2], "data": data}
    assert saved["literal.2.0"] == {"dtype": "F4", "shape": [2], "data": b"\x42"}


@pytest.mark.parametrize(
    ("text", "out", "message"),
    [
        ("bf16[] 1", "old.npy", "--dtype float32"),
        ("f4e2m1fn[1] {1}", "old.safetensors", "--dtype float32"),
        ("c128[] (1, 2)", "old.safetensors", "--dtype complex64"),
        ("(f32[] 1, f32[] 2)", "old.npy", "use .npz"),
        ("token", "old.npy", "no tensors"),
        ("f32[] x", "old.npy", "line 1"),
        ("f32[] 1", "missing/a.npy", "no folder"),
    ],
)
def test_a_literal_that_is_refused_writes_nothing(pyscalar, text, out, message):
    for name in ("old.npy", "old.safetensors", "in"):
        Path(name).write_text(text)
    before = files_under(".")
    status, _, err = pyscalar(f"convert in {out}")
    assert status == 2 and message in err and files_under(".") == before
