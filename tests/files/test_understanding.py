"""What is not understood is refused, and the other ways in which people have their models."""

import argparse
import io
import json
import pickle
import struct

import numpy as np
import pytest
from support import assert_same, need, random_array
from support.checkpoint_files import (
    gguf_bytes,
    gguf_string,
    pack_rows,
    safetensors_bytes,
    spread,
    write_model,
)
from test_conventions import (
    E2M1,
    E4M3,
    E8M0,
    FP8,
    RNG,
    assert_decodes,
    assert_refused,
    f32,
    fp8_weight,
    gptq_layer,
    numbers,
    pairs,
    powers,
)

import pyscalar as ps

Q, INTS, ONE, ROWS = numbers((8, 16), E4M3), np.ones((8, 16), "i1"), numbers(()), numbers((8, 1))


def text(content):
    return np.frombuffer(json.dumps(content).encode(), np.uint8)


# ---- Codes beside what could be their scales ----


@pytest.mark.parametrize(
    "stored",
    [
        {"a.weight._data": INTS, "a.weight._scale": ROWS, "a.input_scale": ONE},  # quanto
        {"a._weight_qdata": Q, "a._weight_scale": ROWS},  # torchao
        {"a.W_q": INTS.view("u1"), "a.scale": ROWS, "a.zero": ROWS},  # HQQ
        {"a.codes": np.ones((8, 2, 1), "i2"), "a.codebooks": numbers((1, 256, 1, 8))},  # AQLM
        {"a.weight": Q, "a.scale_weight": ONE},  # ComfyUI's, with no marker
        {"a.weight": Q, "a.scale": ONE},
        {"a.weight": Q, "a.gain": ROWS, "a.bias": ROWS},
        {"a.weight": INTS, "a.shift": np.ones(8, "i4")},
        {"a.weight": INTS, "a.weight.alpha": ONE},
        {"a.mat": Q, "a.mult": ONE},
        {"a.qweight": np.ones((8, 2), "i8"), "a.s": ONE},
        {"weight": Q, "s": ONE},
        {"w": INTS, "w_scale": ONE},
    ],
    ids=" ".join,
)
def test_codes_beside_any_scale_are_refused(tmp_path, stored):
    name = next(iter(stored))
    assert_refused(write_model(tmp_path, stored), name, "may be its scales")
    with pytest.raises(ValueError, match="may be its scales"):
        ps.load(io.BytesIO(safetensors_bytes(stored)))
    with pytest.raises(ValueError, match="cannot decode"):
        ps.load(write_model(tmp_path, stored, {"quant_method": "gptq", "bits": 4}))
    ps.save(tmp_path / "saved", stored)
    assert list(ps.load(tmp_path / "saved")) == list(stored)


@pytest.mark.parametrize(
    "stored",
    [
        {"a.weight": Q, "a.bias": numbers(8)},
        {"a.weight": Q, "a.bias": Q[0], "b.scale": Q[0], "a.cls_token": Q[0]},
        {"e.position_ids": np.arange(9)[None], "e.class_embedding": numbers(4)},
        {"a.relative_position_index": INTS.astype("i8"), "a.logit_scale": ONE},
        {"attn.bias": np.ones((1, 1, 8, 8), "u1"), "attn.masked_bias": ONE},
        {"bn.weight": Q[0], "bn.running_var": numbers(16), "bn.num_batches_tracked": np.int64(3)},
        {"gate.tid2eid": INTS.astype("i4"), "gate.weight": numbers((2, 2))},
        {"images": INTS.view("u1"), "scale": ONE, "train.x": INTS.view("u1"), "train.y": ROWS},
    ],
    ids=" ".join,
)
def test_plain_tensors_stay_plain(tmp_path, stored):
    assert_decodes(write_model(tmp_path, stored), stored)


@pytest.mark.parametrize("extra", ["a.pre_quant_scale", "a.scale", "a.zeros"])
def test_a_second_scale_beside_a_decoded_weight(tmp_path, extra):
    write_model(tmp_path, {**fp8_weight()[0], extra: numbers(4)}, FP8)
    assert_refused(tmp_path, "a.weight", f"'{extra}' may be its scales")


def test_a_model_in_an_npz_file(tmp_path):
    stored = {"a.weight": np.ones((2, 4), "u4"), "a.scales": ROWS[:2], "a.biases": ROWS[:2]}
    np.savez(tmp_path / "weights.npz", **stored)
    assert_refused(tmp_path, "a.weight", "may be its scales")
    (tmp_path / "config.json").write_text('{"quantization": {"bits": 4, "group_size": 32}}')
    assert ps.load(tmp_path)["a.weight"].shape == (2, 32)


# ---- FP8 under other names ----


def test_mistrals_own_files(tmp_path):
    s = numbers(1, "bfloat16")
    stored = {"a.weight": Q, "a.qscale_weight": s, "a.qscale_act": s}
    (path := tmp_path / "consolidated.safetensors").write_bytes(safetensors_bytes(stored))
    assert_decodes(path, {"a.weight": f32(Q) * f32(s)})
    section = {"qformat_weight": "fp8_e4m3", "qscheme_act": "TENSOR"}
    (tmp_path / "params.json").write_text(json.dumps({"quantization": section}))
    assert_decodes(tmp_path, {"a.weight": f32(Q) * f32(s)})

    s = numbers((2, 2))
    path.write_bytes(safetensors_bytes({"a.weight": Q, "a.qscale_weight": s}))
    section |= {"qscheme_weight": "BLOCK", "block_size_out": 4, "block_size_in": 12}
    (tmp_path / "params.json").write_text(json.dumps({"quantization": section}))
    assert_decodes(tmp_path, {"a.weight": f32(Q) * spread(s, (4, 12), Q.shape)})
    (tmp_path / "params.json").write_text('{"quantization": {"qformat_weight": "fp6"}}')
    assert_refused(tmp_path, "a.weight", "'qformat_weight' is 'fp6'")


def test_deepseeks_inference_files(tmp_path):
    q, s = numbers((160, 300), E4M3), numbers((2, 3))
    write_model(tmp_path, {"a.weight": q, "a.scale": s})
    assert_decodes(tmp_path, {"a.weight": f32(q) * spread(s, (128, 128), q.shape)})
    assert_refused(write_model(tmp_path, {"a.weight": q, "a.scale": s.T}), "a.weight", "scales")


def test_comfyui(tmp_path):
    expected = {"m.a.weight": f32(Q) * ONE, "m.b.weight": ROWS}
    old = {"m.a.weight": Q, "m.a.scale_weight": ONE, "m.a.scale_input": ONE, "m.b.weight": ROWS}
    assert_decodes(write_model(tmp_path, {**old, "m.scaled_fp8": Q[0, :0]}), expected)

    new = {"m.a.weight": Q, "m.a.weight_scale": ONE, "m.b.weight": ROWS}
    for codes in (Q, Q.view("u1")):
        marker = {"m.a.comfy_quant": text({"format": E4M3}), "m.a.weight": codes}
        assert_decodes(write_model(tmp_path, {**new, **marker}), expected)
    metadata = {"_quantization_metadata": json.dumps({"layers": {"m.a": {"format": E4M3}}})}
    (tmp_path / "model.safetensors").write_bytes(safetensors_bytes(new, metadata))
    assert assert_decodes(tmp_path, expected).metadata == {}

    for settings, cause in (({"format": "nvfp4"}, "nvfp4"), ({"convrot": True}, "convrot")):
        write_model(tmp_path, {**new, "m.a.comfy_quant": text(settings)})
        assert_refused(tmp_path, "m.a.weight", cause)


@pytest.mark.parametrize(("shape", "block"), [((), None), ((8,), None), ((2, 2), [4, 8])])
def test_gptqmodels_inverse_scales(tmp_path, shape, block):
    s = numbers(shape)
    settings = {"quant_method": "fp8", "weight_scale_semantics": "inverse", "format": E4M3}
    settings |= {"bits": 8, "weight_block_size": block, "meta": {"uri": "x"}}
    write_model(tmp_path, {"a.weight": Q, "a.weight_scale_inv": s}, settings)
    scales = spread(s, block, Q.shape) if block else s.reshape(-1, 1)
    assert_decodes(tmp_path, {"a.weight": f32(Q) / scales})


def test_nvfp4_experts_in_an_fp8_model(tmp_path):
    q, s, g = random_array(E2M1, (3, 32)), numbers((3, 2), E4M3), numbers(())
    stored, expected = fp8_weight()
    stored |= {"e.0.w1.weight": pairs(q), "e.0.w1.weight_scale": s, "e.0.w1.weight_scale_2": g}
    expected["e.0.w1.weight"] = f32(q) * (spread(s, (16,), q.shape) * g)
    settings = {**FP8, "moe_quant_algo": "NVFP4", "scale_fmt": "ue8m0", "fmt": "e4m3"}
    assert_decodes(write_model(tmp_path, {**stored, "e.0.w1.input_scale": g}, settings), expected)


@pytest.mark.parametrize("inputs", [4, 6])
def test_fbgemms_fused_experts(tmp_path, inputs):
    """Both have a scale for each output, which is the last axis, even where they are square."""
    q, s = numbers((2, inputs, 6), E4M3), numbers((2, 1, 6))
    stored = {"e.gate_up_proj": q, "e.gate_up_proj_scale": s}
    stored |= {"e.down_proj": q, "e.down_proj_scale": s.reshape(2, 6, 1)}
    write_model(tmp_path, stored, {"quant_method": "fbgemm_fp8", "activation_scale_ub": 1200.0})
    assert_decodes(tmp_path, dict.fromkeys(["e.gate_up_proj", "e.down_proj"], f32(q) * s))


def test_deepseeks_float4_experts_with_no_config(tmp_path):
    q, s = random_array(E2M1, (3, 64)), powers((3, 2)).view(E8M0)
    ps.save(path := tmp_path / "x.safetensors", {"a.weight": q, "a.scale": s})
    path.write_bytes(path.read_bytes().replace(b"pyscalar.plain", b"something.else"))
    assert_decodes(path, {"a.weight": f32(q) * spread(s, (32,), q.shape)})


# ---- GGUF ----


def write_gguf(path, type_id, shape, blocks, scale, scale_name="e.scale", keys=()):
    start = -(-len(blocks) // 32) * 32
    tensors = [(scale_name.rpartition(".")[0] + ".weight", shape[::-1], type_id, 0)]
    tensors.append((scale_name, scale.shape, 0, start))
    path.write_bytes(gguf_bytes(keys, tensors, blocks.ljust(start, b"\0") + scale.tobytes()))
    return path


@pytest.mark.parametrize("count", [1, 2])
def test_nvfp4_in_gguf_with_its_second_scale(tmp_path, count):
    gguf = need("gguf")
    blocks, g = RNG.integers(0, 120, (2, 3, 36), np.uint8), numbers(count)
    path = write_gguf(tmp_path / "x.gguf", 40, (2, 3, 64), blocks.tobytes(), g)
    values = gguf.dequantize(blocks, gguf.GGMLQuantizationType.NVFP4) * g[:, None, None]
    assert assert_decodes(path, {"e.weight": values})["e.weight"].scheme == "NVFP4"
    assert list(ps.load(path, raw=True)) == ["e.weight", "e.scale"]


def test_float8_in_gguf_with_its_scale(tmp_path):
    path = write_gguf(tmp_path / "x.gguf", 43, Q.shape, Q.tobytes(), g := numbers(1))
    assert_decodes(path, {"e.weight": f32(Q) * g})


def test_other_scales_in_gguf(tmp_path):
    path, blocks = tmp_path / "x.gguf", bytes(2 * 3 * 36)
    assert_refused(write_gguf(path, 40, (2, 3, 64), blocks, numbers(3)), "e.weight", "shape")
    write_gguf(path, 40, (2, 3, 64), blocks, numbers(1), "e.scale_2")
    assert_refused(path, "e.weight", "may be its scales")
    assert_refused(write_gguf(path, 24, (3, 64), bytes(192), numbers(1)), "e.weight", "scales")
    keys = [("general.architecture", 8, gguf_string("gemma4"))]
    write_gguf(path, 12, (2, 1, 256), bytes(288), numbers(2), "blk.0.ffn_down_exps.scale", keys)
    assert len(ps.load(path)) == 2


def test_q2_0_in_gguf(tmp_path):
    codes = RNG.integers(0, 4, (1, 64))
    block = struct.pack("<e", 0.5) + pack_rows(codes, 2, np.uint8).tobytes()
    (path := tmp_path / "x.gguf").write_bytes(gguf_bytes([], [("w", [64, 1], 42, 0)], block))
    assert_decodes(path, {"w": (codes - 1) * 0.5})


# ---- Settings ----


def ct(*groups, **settings):
    named = {f"g{n}": {"targets": [target], "weights": w} for n, (target, w) in enumerate(groups)}
    return {"quant_method": "compressed-tensors", "config_groups": named, **settings}


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        *(
            ({"quant_method": method, "bits": 4, "interleaved": True}, "is unknown")
            for method in ("gptq", "awq", "fp8", "mxfp4", "bitsandbytes", "modelopt", "auto-round")
        ),
        ({**FP8, "hadamard": False}, "'hadamard' is unknown"),
        ({**FP8, "scale_fmt": "e5m3"}, "'scale_fmt' is 'e5m3'"),
        ({**FP8, "weight_scale_semantics": "log"}, "'weight_scale_semantics' is 'log'"),
        ({"quant_method": "modelopt", "pre_quant_scale": True}, "'pre_quant_scale' is True"),
        ({"bits": 4, "group_size": 32, "signed": 1}, "'signed' is unknown"),
        ({"bits": 4, "group_size": 32, "signed": True}, "'signed' is unknown"),
        (ct(("Linear", {"num_bits": 8}), shuffle=2), "'shuffle' is unknown"),
        (ct(("Linear", {"sub_block_structure": [1, 4]})), "'sub_block_structure' is unknown"),
        (ct(("Linear", {"type": "float"}), ignore=["re:a"]), "'ignore' names it"),
        ({"quant_method": "auto-round", "packing_format": "auto_round:fp8"}, "auto_round:fp8"),
    ],
)
def test_settings_are_read_key_by_key(tmp_path, settings, cause):
    stored = {"a.weight": Q, "a.weight_scale": numbers(1)}
    assert_refused(write_model(tmp_path, stored, settings), "a.weight", cause)


@pytest.mark.parametrize("bits", [2, 3, 4, 8])
@pytest.mark.parametrize("label", ["gptq", "gptq_v2"])
@pytest.mark.parametrize("less", [0, 1])
def test_symmetric_gptq_has_its_zero_in_the_middle(tmp_path, bits, label, less):
    q, s, middle = RNG.integers(0, 2**bits, (32, 64)), numbers((32, 1), "f2"), 2 ** (bits - 1)
    stored = {"a.qweight": pack_rows(q, bits).T, "a.scales": s.T}
    stored["a.qzeros"] = pack_rows(np.full((1, 32), middle - less), bits)
    settings = {"quant_method": "gptq", "bits": bits, "sym": True, "checkpoint_format": label}
    assert_decodes(write_model(tmp_path, stored, settings), {"a.weight": f32(q - middle) * f32(s)})
    stored["a.qzeros"][0, -1] = 0
    assert_refused(write_model(tmp_path, stored, settings), "a.weight", "'sym' is true")


def test_gptq_patterns_must_fit_the_layers(tmp_path):
    stored, settings = gptq_layer("a", 4, 32)[0], {"quant_method": "gptq", "bits": 4}
    for dynamic, cause in (({"b": {"bits": 8}}, "match no"), ({"-:a": {}}, "excludes it")):
        write_model(tmp_path, stored, {**settings, "group_size": 32, "dynamic": dynamic})
        assert_refused(tmp_path, r"a\.\w+", cause)


@pytest.mark.parametrize("packing", ["auto_round:auto_gptq", "auto_round", "auto_round:gptqmodel"])
def test_autoround_as_gptq(tmp_path, packing):
    stored, expected = {}, {}
    for module, bits, block in (("a", 4, 32), ("x.b", 8, 64), ("x.mlp.c", 2, 32)):
        parts, values = gptq_layer(module, bits, block)
        if packing != "auto_round:auto_gptq":
            parts[f"{module}.qzeros"] += pack_rows(np.ones((1, 32), int), bits)
        stored, expected = stored | parts, expected | values
    extra = {"x.b": {"bits": 8, "group_size": 64}, r"mlp\..": {"bits": 2}, "head": {"bits": 16}}
    settings = {"quant_method": "auto-round", "packing_format": packing, "extra_config": extra}
    settings |= {"bits": 4, "group_size": 32, "sym": False, "data_type": "int", "iters": 0}
    assert_decodes(write_model(tmp_path, stored, settings), expected)
    write_model(tmp_path, stored, {**settings, "data_type": "int_asym_dq"})
    assert_refused(tmp_path, ".*", "'data_type' is")


def test_autoround_as_awq(tmp_path):
    q, z, s = RNG.integers(0, 16, (32, 8)), RNG.integers(0, 16, (1, 8)), numbers((1, 8), "f2")
    order = [0, 2, 4, 6, 1, 3, 5, 7]
    stored = {"a.qweight": pack_rows(q[:, order], 4), "a.qzeros": pack_rows(z[:, order], 4)}
    settings = {"quant_method": "auto-round", "packing_format": "auto_round:auto_awq"}
    write_model(tmp_path, {**stored, "a.scales": s}, {**settings, "bits": 4, "group_size": 32})
    assert_decodes(tmp_path, {"a.weight": (f32(q - z) * f32(s)).T})


def test_an_mlx_override_under_another_prefix(tmp_path):
    q, s, c = RNG.integers(0, 256, (3, 64)), numbers((3, 2)), numbers((3, 2))
    stored = {"m.a.weight": pack_rows(q, 8, np.uint32), "m.a.scales": s, "m.a.biases": c}
    values = f32(q) * spread(s, (32,), q.shape) + spread(c, (32,), q.shape)
    common, own = {"bits": 4, "group_size": 64}, {"bits": 8, "group_size": 32}
    write_model(tmp_path, stored, {**common, "language_model.m.a": own})
    assert_decodes(tmp_path, {"m.a.weight": values})
    write_model(tmp_path, stored, {**common, "m.language_model.a": own})
    assert_refused(tmp_path, "m.a.weight", "match no")
    write_model(tmp_path, stored, {**common, "m.a": False})
    assert_refused(tmp_path, "m.a.weight", "say that it is not")


def test_a_layer_takes_the_config_group_that_its_parts_fit(tmp_path):
    z = np.full((8, 1), 3, "i1")
    stored = {"a.weight": INTS, "a.weight_scale": ROWS, "a.weight_zero_point": z}
    stored |= {"b.weight": INTS, "b.weight_scale": ROWS}
    symmetric, asymmetric = {"strategy": "channel"}, {"strategy": "channel", "symmetric": False}
    expected = {"a.weight": f32(INTS - z) * ROWS, "b.weight": f32(INTS) * ROWS}
    for groups in (
        [("Linear", symmetric), ("renamed.a", asymmetric)],
        [("x", asymmetric), ("y", symmetric)],
    ):
        assert_decodes(write_model(tmp_path, stored, ct(*groups)), expected)
    write_model(tmp_path, stored, ct(("re:a|b", symmetric), ("x", asymmetric)))
    assert_refused(tmp_path, "a.weight", "has zero points")
    write_model(tmp_path, stored, ct(("a", asymmetric), ("b", symmetric), ("c", symmetric)))
    assert_refused(tmp_path, "a.weight", "'g2' match no")


def test_config_groups_that_both_fit_must_agree(tmp_path):
    stored = {"a.weight": Q, "a.weight_scale": numbers((1, 2))}
    tiles = [{"type": "float", "strategy": "block", "block_structure": [8, n]} for n in (8, 12)]
    write_model(tmp_path, stored, ct(("x", tiles[0]), ("y", tiles[1])))
    assert_refused(tmp_path, "a.weight", "several config groups")


# ---- Folders and files ----


def write(path, value, name="w"):
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(safetensors_bytes({name: np.float32([value])}))


def held(path, **options):
    return {name: t.item() for name, t in ps.load(path, **options).items()}


@pytest.mark.parametrize("stem", ["model", "diffusion_pytorch_model", "adapter_model"])
def test_variants(tmp_path, stem):
    write(tmp_path / f"{stem}.fp16.safetensors", 2)
    assert held(tmp_path) == {"w": 2}
    write(tmp_path / f"{stem}.ema-00001-of-00002.safetensors", 3)
    write(tmp_path / f"{stem}.ema-00002-of-00002.safetensors", 4, "v")
    with pytest.raises(ValueError, match="give variant="):
        ps.load(tmp_path)
    write(tmp_path / f"{stem}.safetensors", 1)
    assert (held(tmp_path), held(tmp_path, variant="fp16")) == ({"w": 1}, {"w": 2})
    assert held(tmp_path, variant="ema") == {"w": 3, "v": 4}
    index = {"weight_map": {"w": f"{stem}.ema-00001-of-00002.safetensors"}}
    (tmp_path / f"{stem}.safetensors.index.ema.json").write_text(json.dumps(index))
    assert (held(tmp_path), held(tmp_path, variant="ema")) == ({"w": 1}, {"w": 3})
    with pytest.raises(ValueError, match="no variant 'bf16'"):
        ps.load(tmp_path, variant="bf16")
    with pytest.raises(ValueError, match="one file"):
        ps.load(tmp_path / f"{stem}.safetensors", variant="fp16")


def test_a_diffusers_pipeline(tmp_path):
    parts = {name: ["library", "Class"] for name in ("unet", "text_encoder", "scheduler")}
    index = {"_class_name": "P", **parts, "safety_checker": [None, None]}
    (tmp_path / "model_index.json").write_text(json.dumps(index))
    write(tmp_path / "unet/diffusion_pytorch_model.safetensors", 1)
    write(tmp_path / "unet/diffusion_pytorch_model.fp16.safetensors", 2)
    write(tmp_path / "text_encoder/model.safetensors", 3)
    write(tmp_path / "all-in-one.safetensors", 4)
    (tmp_path / "scheduler").mkdir()
    (tmp_path / "scheduler/scheduler_config.json").write_text("{}")
    assert held(tmp_path) == {"unet.w": 1, "text_encoder.w": 3}
    assert held(tmp_path, variant="fp16") == {"unet.w": 2, "text_encoder.w": 3}
    (tmp_path / "text_encoder/model.safetensors").rename(tmp_path / "text_encoder/config.json")
    with pytest.raises(ValueError, match="holds no weights"):
        ps.load(tmp_path)


def test_a_peft_adapter_among_a_trainers_files(tmp_path):
    write(tmp_path / "adapter_model.safetensors", 1, "a.lora_A.weight")
    for name in ("adapter_config.json", "optimizer.pt", "training_args.bin", "rng_state.pth"):
        (tmp_path / name).write_text("{}")
    assert held(tmp_path) == {"a.lora_A.weight": 1}


def test_a_training_checkpoint_with_its_arguments(tmp_path):
    torch = need("torch")
    arguments, before = argparse.Namespace(lr=0.1), set(torch.serialization.get_safe_globals())
    torch.save({"state_dict": {"w": torch.ones(2)}, "args": arguments}, tmp_path / "last.ckpt")
    model = ps.load(tmp_path)
    assert_same(model["state_dict.w"], np.ones(2, "f4"))
    assert model.metadata == {"args": arguments}
    assert set(torch.serialization.get_safe_globals()) == before


@pytest.mark.filterwarnings("ignore")
def test_an_intact_file_is_never_called_truncated(tmp_path):
    torch = need("torch")
    torch.jit.trace(torch.nn.ReLU(), torch.ones(1)).save(tmp_path / "script.pt")
    (tmp_path / "pickle.pt").write_bytes(pickle.dumps({"a": 1}))
    for is_zip in (False, True):
        options = {"pickle_protocol": 4, "_use_new_zipfile_serialization": is_zip}
        torch.save({"w": torch.ones(1)}, tmp_path / f"{is_zip}.pt", **options)
    causes = {"script": "TorchScript", "pickle": "did not write it"}
    for name, cause in (causes | dict.fromkeys(["False", "True"], "weights_only=True")).items():
        with pytest.raises(ValueError, match=cause) as caught:
            ps.load(tmp_path / f"{name}.pt")
        assert "truncated" not in str(caught.value)


def test_plain_tensors_that_version_0_2_saved_like_codes_and_scales_can_be_migrated(tmp_path):
    """Nothing told its files from another tool's. What is saved now says that it is plain."""
    tensors = {"a.weight": np.arange(16, dtype="i1").reshape(4, 4), "a.alpha": np.ones(4, "f4")}
    need("safetensors.numpy").save_file(tensors, tmp_path / "model.safetensors", {"format": "pt"})
    with pytest.raises(ValueError, match="raw=True"):
        ps.load(tmp_path)
    ps.save(tmp_path, dict(ps.load(tmp_path, raw=True)))
    ps.testing.assert_close(ps.load(tmp_path), tensors)
