"""How tools name the parts of their weights, against formulas written out in NumPy."""

import json

import numpy as np
import pytest
from support import assert_same, random_array
from support.checkpoint_files import pack_rows, spread, write_model, write_shards

import pyscalar as ps

RNG = np.random.default_rng(0)
E4M3, E2M1, E8M0 = "float8_e4m3fn", "float4_e2m1fn", "float8_e8m0fnu"
FP8 = {"quant_method": "fp8", "weight_block_size": [128, 128]}


def numbers(shape, dtype="float32"):
    return RNG.uniform(0.1, 3, shape).astype(dtype)


def powers(shape):
    return RNG.integers(120, 130, shape, np.uint8)


def pairs(codes, word=np.uint8):
    return pack_rows(codes.view(np.uint8), 4, word)


def f32(x):
    return x.astype(np.float32)


def assert_decodes(folder, expected):
    model = ps.load(folder)
    assert set(model) == set(expected)
    for name, values in expected.items():
        actual = ps.from_literal(model[name], "float32").numpy()
        np.testing.assert_array_equal(actual, f32(values), name, strict=True)
    return model


def assert_refused(folder, name, cause):
    with pytest.raises(ValueError, match=f"cannot decode '{name}': .*{cause}.*raw=True"):
        ps.load(folder)
    assert ps.load(folder, raw=True)


@pytest.mark.parametrize("scale_name", ["a.weight_scale_inv", "a.scale", "a.qscale_weight"])
def test_fp8_with_ragged_blocks_and_plain_layers(tmp_path, scale_name):
    q, s, head = numbers((160, 300), E4M3), numbers((2, 3)), numbers((2, 2), "bfloat16")
    stored = {"a.weight": q, scale_name: s, "lm_head.weight": head, "norm.scale": s}
    stored |= {"a.activation_scale": s[0, 0], "attn.k_scale": s[0, 0]}
    expected = {"a.weight": f32(q) * spread(s, (128, 128), q.shape), "lm_head.weight": head}
    model = assert_decodes(write_model(tmp_path, stored, FP8), {**expected, "norm.scale": s})
    assert (model["a.weight"].scheme, model["lm_head.weight"].dtype) == ("fp8_block", "bfloat16")
    assert list(ps.load(tmp_path, raw=True)) == list(stored)
    assert list(ps.load(tmp_path / "model.safetensors")) == list(model)


def test_fp8_experts(tmp_path):
    q, s = numbers((3, 130, 140), E4M3), powers((3, 2, 2))
    q4, s4 = random_array(E2M1, (3, 5, 64)), powers((3, 5, 2))
    stored = {"experts.up_proj": q, "experts.up_proj_scale_inv": s}
    stored |= {
        "experts.down_proj": pairs(q4, np.int8),
        "experts.down_proj_scale_inv": s4.view(E8M0),
    }
    expected = {
        "experts.up_proj": f32(q) * spread(s.view(E8M0), (128, 128), q.shape),
        "experts.down_proj": f32(q4) * spread(s4.view(E8M0), (32,), q4.shape),
    }
    assert_decodes(write_model(tmp_path, stored, {**FP8, "expert_dtype": "fp4"}), expected)


@pytest.mark.parametrize(
    ("scale_shape", "block"),
    [((), None), ((2,), None), ((2, 1, 1), None), ((2, 6, 1), None), ((2, 2, 1), (3, 4))],
)
def test_fp8_without_blocks(tmp_path, scale_shape, block):
    q, s = numbers((2, 6, 4), E4M3), numbers(scale_shape)
    scales = spread(s, block, q.shape) if block else s.reshape(s.shape + (1,) * (3 - s.ndim))
    write_model(tmp_path, {"w": q, "w_scale": s}, {"quant_method": "fp8"})
    assert_decodes(tmp_path, {"w": f32(q) * scales})


def fp8_weight():
    q, s = numbers((4, 4), E4M3), numbers((1, 1))
    return {"a.weight": q, "a.weight_scale_inv": s}, {"a.weight": f32(q) * s}


def test_a_weight_and_its_scales_in_different_shards(tmp_path):
    stored, expected = fp8_weight()
    write_shards(tmp_path, *({name: array} for name, array in stored.items()))
    (tmp_path / "config.json").write_text(json.dumps({"text_config": {"quantization_config": FP8}}))
    assert_decodes(tmp_path, expected)
    assert_refused(tmp_path / "model-00001-of-00002.safetensors", "a.weight", "scales are missing")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-be"])
def test_a_config_saved_on_windows(tmp_path, encoding):
    stored, expected = fp8_weight()
    text = json.dumps({"name": "é", "quantization_config": FP8}, indent=1, ensure_ascii=False)
    (tmp_path / "config.json").write_bytes(text.replace("\n", "\r\n").encode(encoding))
    assert_decodes(write_model(tmp_path, stored), expected)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        (None, "no config.json says"),
        ({"quant_method": "aqlm"}, "method 'aqlm' is not supported"),
        ({"something": 1}, "not supported"),
        ("fp8", "must be an object"),
        ({**FP8, "weight_block_size": [2, 2]}, r"needs \(2, 2\)"),
        ({**FP8, "weight_block_size": [0, 2]}, "two positive integers"),
        ({"quant_method": "gptq", "bits": 4}, "scales are missing"),
        ({"quant_method": "gptq", "checkpoint_format": "marlin"}, "'marlin'"),
        ({"quant_method": "awq", "version": "GEMV"}, "'GEMV'"),
        ({"quant_method": "modelopt", "quant_algo": "W4A16_AWQ"}, "'W4A16_AWQ'"),
        ({"quant_method": "compressed-tensors", "format": "marlin-24"}, "'marlin-24'"),
        ({"sparsity_config": {"format": "sparse-24-bitmask"}}, "'sparse-24-bitmask'"),
        ({"quant_method": "compressed-tensors", "ignore": ["re:("]}, "pattern .* is invalid"),
    ],
)
def test_codes_never_pass_for_values(tmp_path, settings, cause):
    assert_refused(write_model(tmp_path, fp8_weight()[0], settings), "a.weight", cause)


def test_a_damaged_config_is_not_taken_for_none(tmp_path):
    write_model(tmp_path, {"a.weight": numbers((2, 2), E4M3)})
    assert ps.load(tmp_path)["a.weight"].dtype == E4M3
    (tmp_path / "config.json").write_text('{"quantization_config": {')
    assert_refused(tmp_path, "a.weight", "config.json is not valid JSON")


def gptq_layer(module, bits, block, order=None):
    """With zero points above 0, which both versions of the format store without a borrow."""
    q, z = RNG.integers(0, 2**bits, (32, 64)), RNG.integers(1, 2**bits, (32, 64 // block))
    s, groups = numbers(z.shape, "float16"), np.arange(64) // block if order is None else order
    stored = {"qweight": pack_rows(q, bits).T, "qzeros": pack_rows(z.T - 1, bits), "scales": s.T}
    if order is not None:
        stored["g_idx"] = order.astype(np.int32)
    values = f32(q - z[:, groups]) * f32(s)[:, groups]
    return {f"{module}.{key}": x for key, x in stored.items()}, {f"{module}.weight": values}


def test_gptq_with_settings_for_each_layer_in_a_file_of_their_own(tmp_path):
    layers = [gptq_layer("a", 4, 32), gptq_layer("mlp.b", 3, 16), gptq_layer("c", 8, 64)]
    dynamic = {"-:x": {}, r"+:mlp\.": {"bits": 3, "group_size": 16}}
    dynamic["c"] = {"bits": 8, "group_size": -1}
    settings = {"bits": 4, "group_size": 32, "dynamic": dynamic}
    (tmp_path / "quantize_config.json").write_text(json.dumps(settings))
    stored, expected = (
        {k: v for part in parts for k, v in part.items()} for parts in zip(*layers, strict=True)
    )
    assert_decodes(write_model(tmp_path, stored), expected)


def test_gptq_with_reordered_groups(tmp_path):
    stored, expected = gptq_layer("a", 4, 16, RNG.permutation(64) // 16)
    settings = {"quant_method": "gptq", "bits": 4, "group_size": 16, "desc_act": True}
    assert_decodes(write_model(tmp_path, stored, settings), expected)
    assert_refused(write_model(tmp_path, stored, {**settings, "bits": 5}), "a.weight", "5 bits")
    stored["a.g_idx"][3] = 4
    assert_refused(write_model(tmp_path, stored, settings), "a.weight", "out of range")
    del stored["a.g_idx"]
    assert_refused(write_model(tmp_path, stored, settings), "a.weight", "'a.g_idx' is missing")


def test_awq_with_its_own_settings_file(tmp_path):
    q, z = RNG.integers(0, 16, (64, 16)), RNG.integers(0, 16, (2, 16))
    s, order = numbers((2, 16), "float16"), np.add.outer([0, 8], [0, 2, 4, 6, 1, 3, 5, 7]).ravel()
    stored = {"a.qweight": pack_rows(q[:, order], 4), "a.qzeros": pack_rows(z[:, order], 4)}
    settings = {"w_bit": 4, "q_group_size": 32, "version": "GEMM"}
    (tmp_path / "quant_config.json").write_text(json.dumps(settings))
    values = f32(q - z.repeat(32, 0)) * f32(s).repeat(32, 0)
    assert_decodes(write_model(tmp_path, {**stored, "a.scales": s}), {"a.weight": values.T})


def test_gpt_oss(tmp_path):
    q, s = random_array(E2M1, (2, 3, 64)), powers((2, 3, 2))
    stored = {"e.down_proj_blocks": pairs(q).reshape(2, 3, 2, 16), "e.down_proj_scales": s}
    values = f32(q) * spread(s.view(E8M0), (32,), q.shape)
    write_model(tmp_path, stored, {"quant_method": "mxfp4"})
    assert_decodes(tmp_path, {"e.down_proj": values.transpose(0, 2, 1)})


def test_mlx_with_settings_for_each_layer(tmp_path):
    q, s, c = RNG.integers(0, 32, (2, 3, 64)), numbers((2, 3, 2)), -numbers((2, 3, 2))
    q4, s4 = random_array(E2M1, (3, 32)), numbers((3, 2), E4M3)
    q8, s8 = numbers((3, 64), E4M3), powers((3, 2))
    stored = {"a.weight": pack_rows(q, 5, np.uint32), "a.scales": s, "a.biases": c}
    stored |= {"b.weight": pairs(q4, np.uint32), "b.scales": s4.view(np.uint8)}
    stored |= {"c.weight": q8.view(np.uint32), "c.scales": s8}
    settings = {"bits": 4, "group_size": 16, "mode": "nvfp4", "b": True, "d": False}
    settings |= {"a": {"bits": 5, "group_size": 32}, "c": {"mode": "mxfp8"}}
    expected = {
        "a.weight": f32(q) * spread(s, (32,), q.shape) + spread(c, (32,), q.shape),
        "b.weight": f32(q4) * spread(s4, (16,), q4.shape),
        "c.weight": f32(q8) * spread(s8.view(E8M0), (32,), q8.shape),
    }
    assert_decodes(write_model(tmp_path, stored, quantization=settings), expected)
    stored["b.global_scale"] = numbers(())
    assert_refused(write_model(tmp_path, stored, settings), "b.weight", "global_scale")


def test_modelopt_with_mixed_algorithms(tmp_path):
    q4, s4, g = random_array(E2M1, (3, 32)), numbers((3, 2), E4M3), numbers(())
    q, s, rows = numbers((4, 6), E4M3), numbers((2, 1, 3, 1)), numbers(4)
    stored = {"moe.0.weight": pairs(q4), "moe.0.weight_scale": s4, "moe.0.weight_scale_2": g}
    stored |= {"b.weight": q, "b.weight_scale": s, "c.weight": q, "c.weight_scale": rows}
    stored |= {"e.up_proj": q[None], "e.up_proj_weight_scale": g, "e.up_proj_input_scale": g}
    layers = {"moe": {"quant_algo": "NVFP4"}, "b": {"quant_algo": "FP8_PB_WO", "group_size": 2}}
    layers["c"] = {"quant_algo": "FP8_PER_CHANNEL_PER_TOKEN"}
    settings = {"quantization": {"quant_algo": "MIXED_PRECISION", "quantized_layers": layers}}
    (tmp_path / "hf_quant_config.json").write_text(json.dumps(settings))
    expected = {
        "moe.0.weight": f32(q4) * (spread(s4, (16,), q4.shape) * g),
        "b.weight": f32(q) * spread(s.reshape(2, 3), (2, 2), q.shape),
        "c.weight": f32(q) * rows[:, None],
        "e.up_proj": f32(q[None]) * g,
    }
    assert_decodes(write_model(tmp_path, stored), expected)
    stored["e.up_proj_weight_scale"] = numbers((1, 6))
    assert_refused(write_model(tmp_path, stored), "e.up_proj", "fused experts")


def test_compressed_tensors_before_and_after_compression(tmp_path):
    def settings(format, **weights):
        group = {"targets": ["Linear"], "weights": {"num_bits": 4, **weights}}
        return {"config_groups": {"g": group}, "format": format}

    q, s, z = RNG.integers(-8, 8, (3, 10)), numbers(1), np.array([-3], np.int8)
    stored = {"a.weight_packed": pack_rows(q + 8, 4), "a.weight_shape": np.array(q.shape)}
    stored |= {"a.weight_scale": s, "a.weight_zero_point": z}
    write_model(tmp_path, stored, settings("pack-quantized", symmetric=False))
    assert_decodes(tmp_path, {"a.weight": f32(q - z) * s})
    write_model(tmp_path, stored, settings("pack-quantized", strategy="channel", symmetric=False))
    assert_refused(tmp_path, "a.weight", "one per channel")

    stored = {"a.weight": numbers((3, 10)), "a.weight_scale": s}
    assert_same(
        ps.load(write_model(tmp_path, stored, settings("dense")))["a.weight"], stored["a.weight"]
    )
    write_model(tmp_path, stored, settings("int-quantized"))
    assert_refused(tmp_path, "a.weight_scale", "do not fit")
