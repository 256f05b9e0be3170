"""A converted model keeps all that it needs, or nothing is written."""

import json
import os
import re
from pathlib import Path

import numpy as np
import pytest
from support import assert_same
from support.checkpoint_files import pack_rows, safetensors_bytes, write_model

import pyscalar as ps

RNG = np.random.default_rng(0)
W, SCALE = RNG.standard_normal((8, 128)).astype("bfloat16"), np.float32([0.5])
FP8 = {"a.weight": W.astype("float8_e4m3fn"), "a.weight_scale": SCALE}
ARGS = {"num_bits": 8, "type": "float", "strategy": "tensor"}


def compressed(group=(), **more):
    groups = {"g": {"targets": ["Linear"], "weights": ARGS, **dict(group)}}
    settings = {"quant_method": "compressed-tensors", "format": "float-quantized"}
    return {**settings, "config_groups": groups, **more}


def section_of(folder):
    return json.loads(Path(folder, "config.json").read_text()).get("quantization_config")


def assert_refused(done, cause):
    assert done.status == 2 and re.search(cause, done.err), done.err
    assert not os.path.exists("out")


@pytest.mark.parametrize(
    "layers",
    ["q_proj k_proj v_proj", "gate_proj up_proj", "to_q to_k to_v", "w1 w3"],
)
def test_layers_that_engines_fuse_share_a_global_scale(pyscalar, layers):
    names = [f"m.0.{layer}.weight" for layer in layers.split()]
    fused = {name: W * W.dtype.type(4**n) for n, name in enumerate(names)}
    others = {"m.0.o_proj.weight": W, f"m.1.{layers.split()[0]}.weight": W}
    write_model(Path("model"), fused | others)
    assert pyscalar("convert model out --scheme nvfp4").status == 0
    out = ps.load("out")
    together = ps.quantize(np.concatenate(list(fused.values())), "nvfp4")
    assert_same(np.concatenate([out[name].dequantize() for name in names]), together.dequantize())
    assert {out[name].global_scale.item() for name in names} == {together.global_scale.item()}
    for name in others:
        assert_same(out[name].dequantize(), ps.quantize(W, "nvfp4").dequantize())


def test_int8_is_packed_as_vllm_expects(pyscalar):
    write_model(Path("model"), {"a.weight": W})
    assert pyscalar("convert model out --scheme int8_channel").status == 0
    assert section_of("out")["format"] == "pack-quantized"
    codes = ps.quantize(W, "int8_channel").data.numpy().astype(int)
    assert_same(ps.load("out", raw=True)["a.weight_packed"], pack_rows(codes + 128, 8))


EXPERT = "layers.0.experts.0.w1.weight"


@pytest.mark.parametrize(
    ("model_type", "tensors", "options", "cause"),
    [
        ("gpt2", {}, "fp8", "not known to run"),
        ("never_heard_of", {}, "fp8", "not known to run"),
        ("falcon", {}, "int4_group", "cannot run a falcon model in int4_group"),
        ("mixtral", {EXPERT: W}, "nvfp4", "cannot run"),
        ("llama", {EXPERT: W}, "nvfp4", "cannot run"),
        ("mixtral", {EXPERT: W}, "fp8 --exclude *w1*", "all or none"),
        ("llama", {"mlp.experts.down_proj": W[None]}, "fp8", "all of a layer's experts"),
        (None, {"mlp.experts.down_proj": W[None]}, "fp8", "all of a layer's experts"),
    ],
)
def test_what_is_not_known_to_work_is_refused(pyscalar, model_type, tensors, options, cause):
    write_model(Path("model"), {"a.weight": W, **tensors}, model_type=model_type)
    assert_refused(pyscalar(f"convert model out --scheme {options}"), cause)


GPTQ = {"a.qweight": np.ones((4, 8), "i4"), "a.qzeros": np.ones((1, 1), "i4")}
GPTQ["a.scales"] = np.ones((1, 8), "f2")
AWQ = {**GPTQ, "a.qweight": np.ones((128, 1), "i4"), "mlp.act.scales": np.ones(8, "f2")}


@pytest.mark.parametrize(
    ("stored", "settings", "needed"),
    [
        (FP8, compressed(transform_config={"config_groups": {"u": {}}}), "transform_config"),
        (GPTQ, {"quant_method": "gptq", "bits": 4, "rotation": "hadamard"}, "rotation"),
        (AWQ, {"quant_method": "awq"}, "mlp.act.scales"),
    ],
)
def test_rotations_are_kept_or_refused(pyscalar, stored, settings, needed):
    write_model(Path("model"), stored, settings)
    for arguments in ("out --dtype bfloat16", "out --scheme mxfp8", "x.npz --dtype float32"):
        assert_refused(pyscalar(f"convert model {arguments}"), f"only together with '{needed}'")
    if needed == "transform_config":
        ps.save("out", ps.load("model"))
        assert section_of("out") == settings
    else:
        with pytest.raises(ValueError, match=needed):
            ps.save("out", ps.load("model"))


def test_scales_of_activations_and_the_cache_are_kept_or_named(pyscalar):
    stored = {**FP8, "a.input_scale": SCALE, "attn.k_scale": SCALE, "norm.weight": W[0]}
    stored |= {"b.weight": FP8["a.weight"], "b.weight_scale": SCALE}
    settings = compressed({"input_activations": ARGS}, kv_cache_scheme=ARGS)
    write_model(Path("model"), stored, settings)
    assert_refused(pyscalar("convert model out --scheme mxfp8"), "a.input_scale.*calibrated")
    assert_refused(pyscalar("convert model out --dtype float32 --include a.*"), "would lose")
    assert_refused(pyscalar("convert model out --dtype float32 --raw"), "make no model")

    ps.save("saved", ps.load("model"))
    assert pyscalar("convert model copied --max-shard-size 1") == (0, "", "")
    for folder in ("saved", "copied"):
        assert section_of(folder) == settings and set(ps.load(folder, raw=True)) == set(stored)
        for name, t in ps.load(folder, raw=True).items():
            assert_same(t, stored[name])

    status, _, err = pyscalar("convert model out --dtype bfloat16")
    assert status == 0 and section_of("out") is None
    assert all(name in err for name in ("a.input_scale", "attn.k_scale", "kv_cache_scheme"))


def test_a_model_with_only_its_cache_quantized(pyscalar):
    settings = {"quant_method": "compressed-tensors", "kv_cache_scheme": ARGS}
    write_model(Path("model"), {"a.weight": W, "attn.k_scale": SCALE}, settings)
    assert pyscalar("convert model out --dtype float16").status == 0
    assert section_of("out") == settings
    assert_same(ps.load("out", raw=True)["attn.k_scale"], SCALE)


def test_reordered_groups_are_not_written(pyscalar):
    weights = {"num_bits": 4, "strategy": "group", "group_size": 4, "actorder": "group"}
    stored = {"a.weight_packed": np.ones((2, 1), "i4"), "a.weight_shape": np.array([2, 8])}
    stored |= {"a.weight_scale": np.ones((2, 2), "f4"), "a.weight_g_idx": np.int32([0, 1] * 4)}
    write_model(Path("model"), stored, compressed({"weights": weights}, format="pack-quantized"))
    assert_refused(pyscalar("convert model out"), "reordered")
    assert pyscalar("convert model out --dtype float32").status == 0


def test_a_routers_bias_stays_float32(pyscalar):
    bias, name = np.float32([4.0001, 4.0002]), "mlp.gate.e_score_correction_bias"
    write_model(Path("model"), {"a.weight": W.astype("f4"), name: bias})
    status, _, err = pyscalar("convert model out --dtype bfloat16")
    assert status == 0 and name in err
    assert_same(ps.load("out")[name], bias)
    assert_same(ps.load("out")["a.weight"], W)


@pytest.mark.parametrize("name", ["mtp.safetensors", "model_mtp.safetensors"])
@pytest.mark.parametrize("out", ["out", "model"])
def test_a_file_outside_the_index_comes_along(pyscalar, name, out):
    write_model(Path("model"), FP8, compressed(), dtype="bfloat16")
    extra = {f"mtp.{key}": x for key, x in FP8.items()}
    Path("model", name).write_bytes(safetensors_bytes(extra))
    Path("model/consolidated.safetensors").write_bytes(safetensors_bytes({"b": W}))
    status, _, err = pyscalar(f"convert model {out} --scheme mxfp8")
    assert status == 0 and "consolidated.safetensors" in err
    assert_same(
        ps.load(Path(out, name))["mtp.a.weight"], (FP8["a.weight"].astype("f4") / 2).astype(W.dtype)
    )
    assert "mtp.a" in section_of(out)["ignore"] and list(ps.load(out)) == ["a.weight"]
    assert pyscalar(f"convert {out} again --dtype float32").status == 0
    assert Path("again", name).read_bytes() == Path(out, name).read_bytes()


@pytest.mark.parametrize(
    ("stem", "config"),
    [
        ("diffusion_pytorch_model", "config.json"),
        ("adapter_model", "adapter_config.json"),
        ("consolidated", "params.json"),
    ],
)
def test_a_weight_file_keeps_the_name_that_its_library_looks_for(pyscalar, stem, config):
    Path("model").mkdir()
    Path("model", config).write_text('{"r": 8}')
    Path(f"model/{stem}.safetensors").write_bytes(safetensors_bytes({"a.weight": W}))
    assert_refused(pyscalar("convert model out --scheme fp8"), "cannot load them quantized")
    for source in ("model", f"model/{stem}.safetensors"):
        assert pyscalar(f"convert {source} out --dtype float32").status == 0
        assert set(os.listdir("out")) == {config, f"{stem}.safetensors"}
        assert json.loads(Path("out", config).read_text()) == {"r": 8}
    ps.save("saved", ps.load("model"))
    ps.save("model", {"b": W})
    assert os.listdir("saved") == [f"{stem}.safetensors"] and len(os.listdir("model")) == 2


def test_mistrals_params_lose_their_quantization_with_the_weights(pyscalar):
    Path("model").mkdir()
    Path("model/params.json").write_text(
        '{"dim": 8, "quantization": {"qformat_weight": "fp8_e4m3"}}'
    )
    stored = {"a.weight": FP8["a.weight"], "a.qscale_weight": SCALE}
    Path("model/consolidated.safetensors").write_bytes(safetensors_bytes(stored))
    assert pyscalar("convert model out --dtype bfloat16").status == 0
    assert json.loads(Path("out/params.json").read_text()) == {"dim": 8}


def test_a_pipeline_is_converted_a_component_at_a_time(pyscalar):
    Path("model").mkdir()
    Path("model/model_index.json").write_text('{"unet": ["diffusers", "UNet"]}')
    write_model(Path("model/unet"), {"a.weight": W}, channels=3)
    assert_refused(pyscalar("convert model out --dtype float16"), "each component")
    assert pyscalar("convert model x.safetensors --dtype float16").status == 0
    assert list(ps.load("x.safetensors")) == ["unet.a.weight"]
