"""Checkpoints that the owning libraries write here and now, and what they read of ours."""

import json

import numpy as np
import pytest
from support import need
from support.checkpoint_files import STORED_SCHEMES, from_torch, write_model

import pyscalar as ps


def assert_equal(t, values):
    np.testing.assert_array_equal(t.dequantize().numpy(), values, strict=True)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("quant_type", "nested", "storage"),
    [("nf4", False, "uint8"), ("nf4", True, "bfloat16"), ("fp4", True, "uint8")],
)
def test_bitsandbytes_4bit_with_no_config(tmp_path, quant_type, nested, storage):
    torch, functional = need("torch"), need("bitsandbytes.functional")
    weight = torch.randn(300, 128, generator=torch.Generator().manual_seed(0))
    codes, state = functional.quantize_4bit(
        weight,
        blocksize=128,
        compress_statistics=nested,
        quant_type=quant_type,
        quant_storage=getattr(torch, storage),
    )
    stored = {f"a.weight.{key}": from_torch(x) for key, x in state.as_dict(packed=True).items()}
    model = ps.load(write_model(tmp_path, {"a.weight": from_torch(codes), **stored}))
    assert list(model) == ["a.weight"]
    assert_equal(model["a.weight"], functional.dequantize_4bit(codes, state).numpy())

    settings = {"load_in_4bit": True, "bnb_4bit_quant_storage": storage}
    with pytest.raises(ValueError, match="quant_state is missing"):
        ps.load(write_model(tmp_path, {"a.weight": from_torch(codes)}, settings))


@pytest.mark.slow
def test_bitsandbytes_int8(tmp_path):
    torch, functional = need("torch"), need("bitsandbytes.functional")
    codes, scales, _ = functional.int8_vectorwise_quant(
        torch.linspace(-1, 2, 35).reshape(5, 7).half()
    )
    stored = {"a.weight": codes.numpy(), "a.SCB": scales.numpy(), "a.weight_format": np.uint8(0)}
    model = ps.load(write_model(tmp_path, stored, {"load_in_8bit": True}))
    assert_equal(model["a.weight"], functional.int8_vectorwise_dequant(codes, scales).numpy())
    with pytest.raises(ValueError, match="weight_format"):
        ps.load(write_model(tmp_path, {**stored, "a.weight_format": np.uint8(2)}))


@pytest.mark.parametrize(
    ("mode", "bits", "block"),
    [
        *(("affine", n, 64) for n in (2, 3, 5, 8)),
        ("mxfp4", 4, 32),
        ("mxfp8", 8, 32),
        ("nvfp4", 4, 16),
    ],
)
def test_mlx(tmp_path, mode, bits, block):
    mx = pytest.importorskip("mlx.core")  # it has no build for some systems that the others have
    settings = {"mode": mode, "bits": bits, "group_size": block}
    parts = mx.quantize(mx.random.normal((2, 5, 128), key=mx.random.key(0)), **settings)
    stored = dict(zip(("a.weight", "a.scales", "a.biases"), parts, strict=False))
    mx.save_safetensors(str(tmp_path / "model.safetensors"), stored)
    (tmp_path / "config.json").write_text(json.dumps({"quantization": settings}))
    expected = mx.dequantize(*parts, **settings, dtype=mx.float32)
    assert_equal(ps.load(tmp_path)["a.weight"], np.array(expected))


@pytest.mark.slow
def test_compressed_tensors_with_a_scheme_for_each_layer(tmp_path):
    torch, quantization = need("torch"), need("compressed_tensors.quantization")
    compressors = need("compressed_tensors.compressors")
    groups = {
        "Linear": {"num_bits": 4, "strategy": "group", "group_size": 32},
        "re:.*_3$": {"num_bits": 3, "strategy": "group", "group_size": 16, "symmetric": False},
        "x_3": {"num_bits": 8, "strategy": "channel", "symmetric": False},
        "y": {"num_bits": 8, "type": "float", "strategy": "block", "block_structure": [8, 48]},
        "z": {"num_bits": 2, "strategy": "tensor", "symmetric": False},
    }
    names = ("a", "b_3", "x_3", "y", "z", "head")
    torch.manual_seed(0)
    model = torch.nn.ModuleDict({name: torch.nn.Linear(64, 13, bias=False) for name in names})
    config = quantization.QuantizationConfig(
        config_groups={
            f"group_{n}": quantization.QuantizationScheme(targets=[target], weights=weights)
            for n, (target, weights) in enumerate(groups.items())
        },
        ignore=["head"],
    )
    quantization.apply_quantization_config(model, config)
    for name in names[:-1]:
        model[name].weight_scale.data.uniform_(0.001, 0.05)
        if not model[name].quantization_scheme.weights.symmetric:
            model[name].weight_zero_point.data.random_(-2, 2)
    compressor = compressors.ModelCompressor.from_pretrained_model(model)
    compressor.compress_model(model)
    write_model(tmp_path, {name: from_torch(x) for name, x in model.state_dict().items()}, a=1)
    compressor.update_config(str(tmp_path))
    compressor.decompress_model(model)

    loaded = ps.load(tmp_path)
    assert set(loaded) == {f"{name}.weight" for name in names}
    assert not loaded["head.weight"].is_quantized
    for name in names[:-1]:
        assert_equal(loaded[f"{name}.weight"], model[name].weight.detach().numpy())


@pytest.mark.slow
@pytest.mark.parametrize(
    "schemes", [*([name] for name in STORED_SCHEMES), STORED_SCHEMES], ids="+".join
)
def test_transformers_reads_a_saved_folder(tmp_path, schemes):
    torch, transformers = need("torch"), need("transformers")
    need("compressed_tensors")
    sizes = {"hidden_size": 128, "intermediate_size": 256, "vocab_size": 64}
    config = transformers.LlamaConfig(
        **sizes, num_hidden_layers=2, num_attention_heads=2, tie_word_embeddings=True
    )
    torch.manual_seed(0)
    transformers.LlamaForCausalLM(config).bfloat16().save_pretrained(tmp_path)
    tensors = dict(ps.load(tmp_path))
    weights = [name for name in tensors if name.endswith("proj.weight")][1:]
    for n, name in enumerate(weights):
        tensors[name] = ps.quantize(tensors[name], schemes[n % len(schemes)])
    ps.save(tmp_path, tensors, max_shard_size="100KB")

    model, report = transformers.AutoModelForCausalLM.from_pretrained(
        tmp_path, output_loading_info=True
    )
    assert not any(report.values()), report
    assert model(torch.tensor([[1, 2, 3]])).logits.isfinite().all()
    theirs = model.state_dict()
    for name, t in tensors.items():
        ps.testing.assert_close(theirs[name], t)
