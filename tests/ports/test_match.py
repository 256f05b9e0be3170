"""Ports of tiny models, made here as the converters make them, and then with faults planted."""

import contextlib
import io
import json
import sys

import numpy as np
import pytest
from support import assert_same, need

import pyscalar as ps
from pyscalar._cli.main import main

F32 = np.float32
WIDTH, HEADS, KEY_HEADS, LAYERS, TOKENS = 64, 4, 2, 3, 40
LAYER = {
    "self_attn.q_proj": ("attn_q", (64, 64)),
    "self_attn.k_proj": ("attn_k", (32, 64)),
    "self_attn.v_proj": ("attn_v", (32, 64)),
    "self_attn.o_proj": ("attn_output", (64, 64)),
    "mlp.gate_proj": ("ffn_gate", (96, 64)),
    "mlp.up_proj": ("ffn_up", (96, 64)),
    "mlp.down_proj": ("ffn_down", (64, 96)),
    "input_layernorm": ("attn_norm", (64,)),
}
NAMES = {
    "model.embed_tokens.weight": ("token_embd.weight", (TOKENS, WIDTH)),
    **{
        f"model.layers.{i}.{name}.weight": (f"blk.{i}.{own}.weight", shape)
        for i in range(LAYERS)
        for name, (own, shape) in LAYER.items()
    },
    "model.norm.weight": ("output_norm.weight", (WIDTH,)),
}
EMBEDDING = "model.embed_tokens.weight"


def layer(i, name):
    return f"model.layers.{i}.{name}.weight"


def random(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape, F32) / 8


@pytest.fixture
def model():
    return {name: random(*shape, seed=i) for i, (name, (_, shape)) in enumerate(NAMES.items())}


def rotary(x, heads):
    """Row 2i of a head is the original's row i, and row 2i + 1 the same of its second half."""
    result = np.empty_like(x)
    for head, out in zip(np.split(x, heads), np.split(result, heads), strict=True):
        out[0::2], out[1::2] = np.split(head, 2)
    return result


def converted(model, architecture="llama"):
    port = {own: model[name] for name, (own, _) in NAMES.items()}
    for name, x in port.items():
        if architecture == "llama" and ("attn_q" in name or "attn_k" in name):
            port[name] = rotary(x, HEADS if "attn_q" in name else KEY_HEADS)
        if architecture.startswith("gemma") and "norm" in name:
            port[name] = x + 1
    return port


@pytest.fixture
def gguf_file(tmp_path):
    gguf = need("gguf")

    def write(tensors, architecture="llama", scheme=None):
        path = tmp_path / f"{len(list(tmp_path.iterdir()))}.gguf"
        writer = gguf.GGUFWriter(path, architecture)
        writer.add_block_count(LAYERS)
        writer.add_head_count(HEADS)
        writer.add_head_count_kv(KEY_HEADS)
        for name, x in tensors.items():
            kind = gguf.GGMLQuantizationType[scheme if scheme and x.ndim > 1 else "F32"]
            writer.add_tensor(name, gguf.quantize(np.ascontiguousarray(x), kind), raw_dtype=kind)
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()
        writer.close()
        return path

    return write


@pytest.fixture
def diff(tmp_path):
    """Takes paths or mappings, and gives the status and the output."""

    def run(*arguments):
        words = []
        for x in arguments:
            if isinstance(x, dict):
                ps.save(path := tmp_path / f"{len(list(tmp_path.iterdir()))}.safetensors", x)
            words.append(str(path if isinstance(x, dict) else x))
        with contextlib.redirect_stdout(out := io.TextIOWrapper(io.BytesIO(), "utf-8")):
            status = main(["diff", *words])
        out.seek(0)
        return status, out.read()

    return run


def assert_exact(port, original):
    for actual, expected in ((port, original), (original, port)):
        matches = ps.match(actual, expected)
        assert (matches.missing, matches.unexpected, matches.explain()) == ([], [], {})
        assert ps.compare(matches, expected).passed
    matches = ps.match(port, original)
    assert list(matches) == list(original)
    return matches


def swap(tensors, a, b):
    tensors[a], tensors[b] = tensors[b], tensors[a]


@pytest.mark.parametrize("architecture", ["llama", "qwen2", "gemma", "gemma3"])
def test_a_gguf_port_is_exact(model, gguf_file, diff, architecture):
    path = gguf_file(
        converted(model, architecture) | {"rope_freqs.weight": random(8)}, architecture
    )
    matches = assert_exact(ps.load(path), model)
    for name, x in model.items():
        assert_same(matches[name], x)
    order = ", rotary order" if architecture == "llama" else ""
    assert matches.how[layer(1, "self_attn.k_proj")] == f"blk.1.attn_k.weight{order}"
    assert diff(path, model)[0] == diff(model, path)[0] == 0


def test_a_quantized_port_keeps_its_scheme_and_passes_by_its_snr(model, gguf_file, diff):
    path = gguf_file(converted(model), scheme="Q4_0")
    name = layer(0, "self_attn.q_proj")
    t = ps.match(ps.load(path), model)[name]
    assert t.scheme == "Q4_0"
    assert_same(t.dequantize(), ps.quantize(model[name], "Q4_0").dequantize())
    for sides in ((path, model), (model, path)):
        assert [diff(*sides, *more)[0] for more in ([], ["--min-snr=18"], ["--min-snr=30"])] == [
            1,
            0,
            1,
        ]
        assert "far worse" not in diff(*sides)[1]
    worst = min(
        row["snr_db"]
        for row in json.loads(diff(path, model, "--json")[1])["tensors"].values()
        if row["mismatches"]
    )
    assert [diff(path, model, f"--min-snr={db}")[0] for db in (worst, worst + 1e-9)] == [0, 1]


def plant_layers(port, model):
    for name, _ in LAYER.values():
        swap(port, f"blk.0.{name}.weight", f"blk.2.{name}.weight")
    return {
        layer(i, name): f"holds the values of {layer(2 - i, name)}"
        for i in (0, 2)
        for name in LAYER
    }


def plant_keys_and_values(port, model):
    swap(port, "blk.1.attn_k.weight", "blk.1.attn_v.weight")
    k, v = layer(1, "self_attn.k_proj"), layer(1, "self_attn.v_proj")
    return {k: f"holds the values of {v}", v: f"holds the values of {k}"}


def plant_no_reordering(port, model):
    port["blk.1.attn_q.weight"] = model[name := layer(1, "self_attn.q_proj")]
    return {name: "rows are not in rotary order"}


def plant_transpose(port, model):
    port["blk.1.attn_output.weight"] = model[name := layer(1, "self_attn.o_proj")].T
    return {name: "transposed"}


@pytest.mark.parametrize(
    "plant", [plant_layers, plant_keys_and_values, plant_no_reordering, plant_transpose]
)
@pytest.mark.parametrize("scheme", [None, "Q4_0"])
def test_a_fault_in_a_gguf_port_fails_and_is_named(model, gguf_file, diff, plant, scheme):
    faults = plant(port := converted(model), model)
    path = gguf_file(port, scheme=scheme)
    assert ps.match(ps.load(path), model).explain() == faults
    status, out = diff(path, model, "--min-snr=15")
    assert status == 1 and all(f"{name}: {fault}" in out for name, fault in faults.items())
    status, out = diff(model, path, "--min-snr=15", "--json")
    assert status == 1 and sum(
        "fault" in row for row in json.loads(out)["tensors"].values()
    ) == len(faults)


def test_a_norm_without_its_one_fails_whatever_its_snr(model, gguf_file, diff):
    model["model.norm.weight"] += 50
    port = converted(model, "gemma") | {"output_norm.weight": model["model.norm.weight"]}
    for sides in ((path := gguf_file(port, "gemma"), model), (model, path)):
        status, out = diff(*sides, "--min-snr=15")
        assert status == 1 and "norm.weight: the port has not added 1" in out


def test_a_tensor_far_worse_than_its_scheme_is_marked(model, gguf_file, diff):
    port = converted(model)
    port["blk.1.ffn_up.weight"] = port["blk.1.ffn_up.weight"] + random(96, 64, seed=99) / 20
    status, out = diff(gguf_file(port, scheme="Q8_0"), model, "--min-snr=20")
    assert status == 0 and f"\n{layer(1, 'mlp.up_proj')}: far worse than its scheme" in out


def test_dropped_and_added_weights(model, gguf_file, diff):
    port = converted(model)
    port["blk.7.ffn_up.weight"] = port.pop("blk.1.ffn_up.weight")
    matches = ps.match(ps.load(path := gguf_file(port)), model)
    assert (matches.missing, matches.unexpected) == (
        [layer(1, "mlp.up_proj")],
        ["blk.7.ffn_up.weight"],
    )
    results = ps.compare(matches, model)
    assert (results.missing, results.unexpected) == (matches.missing, matches.unexpected)
    assert diff(path, model, "--exclude=*.1.mlp.*")[0] == 1
    assert diff(path, model, "--exclude=*.1.mlp.*", "--exclude=blk.7.*")[0] == 0


def test_tied_embeddings(model, gguf_file):
    port, table, other = converted(model), model[EMBEDDING], model[EMBEDDING].copy()
    other[17, 5] += 0.01
    assert_exact(ps.load(gguf_file(port)), model | {"lm_head.weight": table})
    assert_exact(ps.load(gguf_file(port | {"output.weight": table})), model)
    assert not ps.match(
        ps.load(gguf_file(port | {"output.weight": table}, scheme="Q4_0")), model
    ).unexpected
    untied = model | {"lm_head.weight": random(TOKENS, WIDTH, seed=99)}
    assert ps.match(ps.load(gguf_file(port)), untied).missing == ["lm_head.weight"]
    for sides in [
        (ps.load(gguf_file(port | {"output.weight": other})), model),
        (ps.load(gguf_file(port)), model | {"lm_head.weight": other}),
    ]:
        assert not any(ps.compare(ps.match(a, b), b) for a, b in (sides, sides[::-1]))


def test_a_padded_vocabulary(model, gguf_file):
    def port(table, architecture):
        return ps.load(
            gguf_file(converted(model, architecture) | {"token_embd.weight": table}, architecture)
        )

    table = model[EMBEDDING]
    assert_exact(port(np.vstack([table, random(8, WIDTH)]), "llama"), model)
    assert_exact(port(table[:-3], "gemma3"), model)
    assert EMBEDDING in ps.compare(ps.match(port(table[:-3], "llama"), model), model).incomparable


@pytest.mark.parametrize("names", [("w1", "w3", "w2"), ("gate_proj", "up_proj", "down_proj"), None])
def test_stacked_experts(gguf_file, names):
    gate, up, down = (random(3, 32, 32, seed=i) for i in range(3))
    port = {
        f"blk.0.ffn_{n}_exps.weight": x
        for n, x in zip(("gate", "up", "down"), (gate, up, down), strict=True)
    }
    prefix = "model.layers.0.mlp.experts"
    original = {f"{prefix}.gate_up_proj": np.hstack([gate, up]), f"{prefix}.down_proj": down}
    if names:
        stacked, original = (
            original,
            {
                f"{prefix}.{e}.{name}.weight": x[e]
                for e in range(3)
                for name, x in zip(names, (gate, up, down), strict=True)
            },
        )
        assert_exact(stacked, original)
        assert {
            t.scheme for t in ps.match(ps.load(gguf_file(port, scheme="Q8_0")), original).values()
        } == {"Q8_0"}
    assert_exact(ps.load(gguf_file(port)), original)
    port["blk.0.ffn_up_exps.weight"] = up[::-1]
    assert not ps.compare(ps.match(ps.load(gguf_file(port)), original), original)


def test_conv1d_layers_and_regrouped_heads(gguf_file):
    x = random(64, 64)
    assert_exact(
        ps.load(gguf_file({"blk.0.attn_output.weight": x.T}, "gpt2")), {"h.0.attn.c_proj.weight": x}
    )
    q, k, v = random(64, 64, seed=1), random(32, 64, seed=2), random(32, 64, seed=3)
    grouped = np.vstack([q[:32], k[:16], v[:16], q[32:], k[16:], v[16:]])
    port = gguf_file({"blk.0.attn_qkv.weight": np.vstack([q, k, v])}, "falcon")
    assert_exact(ps.load(port), {"transformer.h.0.self_attention.query_key_value.weight": grouped})


def test_what_cannot_be_matched(model, gguf_file, monkeypatch):
    with pytest.raises(ValueError, match="'mamba' is not known"):
        ps.match(ps.load(gguf_file(converted(model), "mamba")), model)
    for bad in ("a.gguf", {1: random(2)}):
        with pytest.raises(TypeError, match="two mappings"):
            ps.match(bad, model)
    port = ps.load(gguf_file(converted(model)))
    monkeypatch.setitem(sys.modules, "gguf", None)
    with pytest.raises(ImportError, match="pip install gguf"):
        ps.match(port, model)


def fused(model):
    port = {f"module.{name}": x for name, x in model.items()}
    for i in range(LAYERS):
        for whole, parts in (
            ("self_attn.qkv_proj", "self_attn.q self_attn.k self_attn.v"),
            ("mlp.gate_up_proj", "mlp.gate mlp.up"),
        ):
            port[f"module.{layer(i, whole)}"] = np.vstack(
                [port.pop(f"module.{layer(i, f'{part}_proj')}") for part in parts.split()]
            )
    return port


def test_a_prefix_and_fused_layers(model, diff):
    matches = assert_exact(fused(model), model)
    assert (
        matches.how[layer(2, "self_attn.v_proj")]
        == f"module.{layer(2, 'self_attn.qkv_proj')}[96:128]"
    )
    good = dict(model)
    swap(model, layer(0, "self_attn.k_proj"), layer(0, "self_attn.v_proj"))
    assert (
        diff(fused(good), good)[0],
        diff(fused(model), good)[0],
        diff(good, fused(model))[0],
    ) == (0, 1, 1)


def renamed(model):
    """As a library might have it whose words are its own, and whose matrices are (in, out)."""
    words = {name: f"part_{chr(97 + i)}" for i, name in enumerate(LAYER)}
    port = {
        f"block_{i}/{word}/kernel": model[layer(i, name)].T
        for i in range(LAYERS)
        for name, word in words.items()
    }
    return port | {"embedder/table": model[EMBEDDING], "last/scale": model["model.norm.weight"]}


def test_unknown_names_are_learned_and_hide_no_fault(model, diff):
    assert_exact(renamed(model), model)
    port = renamed(model)
    for letter in "abcdefgh":
        swap(port, f"block_0/part_{letter}/kernel", f"block_1/part_{letter}/kernel")
    assert len(ps.match(port, model).explain()) == 16
    port = renamed(model)
    swap(port, "block_1/part_b/kernel", "block_1/part_c/kernel")
    port["block_2/part_a/kernel"] = port["block_2/part_a/kernel"].T
    assert ps.match(port, model).explain() == {
        layer(1, "self_attn.k_proj"): f"holds the values of {layer(1, 'self_attn.v_proj')}",
        layer(1, "self_attn.v_proj"): f"holds the values of {layer(1, 'self_attn.k_proj')}",
        layer(2, "self_attn.q_proj"): "transposed",
    }
    assert diff(port, model)[0] == 1


def test_keys_and_values_that_are_swapped_in_every_layer(model):
    port = {
        n.replace("self_attn.k_proj", "attn.wv").replace("self_attn.v_proj", "attn.wk"): x
        for n, x in model.items()
    }
    assert len(ps.match(port, model).explain()) == 2 * LAYERS


def test_diff_does_not_pair_named_results_by_content(diff):
    a, b = random(8, 8), random(8, 8, seed=1)
    assert diff({"dq": b, "dk": a}, {"grad_q": a, "grad_k": b})[0] == 1
    status, out = diff({"arr_0": b, "arr_1": a}, {"grad_q": a, "grad_k": b})
    assert status == 0 and "paired by content" in out


def test_many_nameless_tensors_with_noise_and_repeats():
    original = {f"w{i}": random(4, 16, seed=i) * (i % 10 > 0) for i in range(1000)}
    port = {f"t{i * 7 % 1000}": ps.quantize(x, "int8") for i, x in enumerate(original.values())}
    matches = ps.match(dict(sorted(port.items())), original)
    assert not matches.missing and not matches.unexpected
    assert all(
        matches.how[f"w{i}"] == f"t{i * 7 % 1000}, by content" for i in range(1000) if i % 10
    )


def onnx_port(folder, model, named=True, transposed=lambda name: True):
    """As torch exports one: a matrix is transposed and loses its name, which its node keeps."""
    onnx = need("onnx")
    nodes, tensors = [], {"two": F32(2), "shape": np.int64([1, -1]), "cos_2": random(1, 4, 16)}
    for i, (name, x) in enumerate([*model.items(), ("lm_head.weight", model[EMBEDDING])]):
        op = "Gather" if name == EMBEDDING else "Mul" if x.ndim == 1 else "MatMul"
        own = f"onnx::MatMul_{i * 7 % 100}" if op == "MatMul" else name
        tensors[own] = x.T if op == "MatMul" and transposed(name) else x
        path = name.replace(".", "/").replace("layers/", "layers.").replace("weight", op)
        inputs = [own, f"x{i}"] if op == "Gather" else [f"x{i}", own]
        nodes.append(onnx.helper.make_node(op, inputs, [f"x{i + 1}"], f"/{path}" if named else ""))
    protos = [onnx.numpy_helper.from_array(np.asarray(x), name) for name, x in tensors.items()]
    graph = onnx.helper.make_graph(nodes, "graph", [], [], protos)
    onnx.save(onnx.helper.make_model(graph), path := folder / f"{len(list(folder.iterdir()))}.onnx")
    return path


@pytest.mark.parametrize("named", [True, False])
def test_an_onnx_port_is_exact(model, tmp_path, diff, named):
    matches = assert_exact(ps.load(path := onnx_port(tmp_path, model, named)), model)
    how = "onnx::MatMul_7, transposed" + ("" if named else ", by content")
    assert matches.how[layer(0, "self_attn.q_proj")] == how
    assert diff(path, model)[0] == diff(model, path)[0] == 0


def test_two_onnx_exports_pair_by_their_nodes(model, tmp_path, diff):
    assert (
        diff(onnx_port(tmp_path, model), onnx_port(tmp_path, dict(reversed(model.items()))))[0] == 0
    )


@pytest.mark.parametrize("named", [True, False])
def test_a_square_weight_that_an_onnx_port_has_not_transposed(model, tmp_path, diff, named):
    name = layer(1, "self_attn.o_proj")
    status, out = diff(onnx_port(tmp_path, model, named, lambda n: n != name), model)
    assert status == 1 and f"{name}: transposed" in out


def test_nodes_say_what_an_onnx_tensor_means(model, tmp_path, diff):
    k, v, wrong = layer(1, "self_attn.k_proj"), layer(1, "self_attn.v_proj"), dict(model)
    swap(wrong, k, v)
    status, out = diff(onnx_port(tmp_path, wrong), model)
    assert status == 1 and f"{k}: holds the values of {v}" in out

    onnx = need("onnx")
    rewired = onnx.load(onnx_port(tmp_path, model))
    first, second = [node for node in rewired.graph.node if node.op_type == "Mul"][:2]
    first.input[1], second.input[1] = second.input[1], first.input[1]
    onnx.save(rewired, tmp_path / "rewired.onnx")
    assert len(ps.match(ps.load(tmp_path / "rewired.onnx"), model).explain()) == 2
