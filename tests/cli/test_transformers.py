"""transformers loads what convert writes, and has the same weights."""

import os
import shutil

import pytest
from support import need
from support.checkpoint_files import STORED_SCHEMES

import pyscalar as ps

pytestmark = pytest.mark.filterwarnings("ignore:You passed `quantization_config`")


def check_loads(folder, quantized):
    torch, transformers = need("torch"), need("transformers")
    options = {"quantization_config": transformers.CompressedTensorsConfig(run_compressed=False)}
    model, report = transformers.AutoModelForCausalLM.from_pretrained(
        folder, output_loading_info=True, **(options if quantized else {})
    )
    assert not any(report.values()), report
    assert model.dtype == torch.bfloat16
    ours, theirs = ps.load(folder), model.state_dict()
    assert any(t.is_quantized for t in ours.values()) == quantized
    for name, t in ours.items():
        assert torch.equal(theirs[name], ps.from_literal(t, "bfloat16").torch()), name
    return model


@pytest.mark.parametrize("tied", [False, True])
def test_a_tiny_model(pyscalar, tied):
    torch, transformers = need("torch"), need("transformers")
    need("compressed_tensors")
    torch.manual_seed(0)
    config = transformers.LlamaConfig(
        vocab_size=32,
        hidden_size=128,
        intermediate_size=160,
        num_hidden_layers=1,
        num_attention_heads=2,
        tie_word_embeddings=tied,
    )
    transformers.LlamaForCausalLM(config).save_pretrained("float32")
    assert pyscalar("convert float32 model --dtype bfloat16 --max-shard-size 100KB").status == 0
    check_loads("model", quantized=False)
    for scheme in STORED_SCHEMES[:1] if tied else STORED_SCHEMES:
        assert pyscalar(f"convert model {scheme} --scheme {scheme}").status == 0
        decompressed = check_loads(scheme, quantized=True)
        # With no option, transformers keeps the weights compressed until the model runs.
        as_stored = transformers.AutoModelForCausalLM.from_pretrained(scheme)
        tokens = torch.tensor([[1, 2, 3]])
        with torch.no_grad():
            assert torch.equal(as_stored(tokens).logits, decompressed(tokens).logits)


@pytest.mark.parametrize("model_type", ["bert", "roberta", "distilbert", "albert", "electra"])
def test_a_tied_head_of_another_name_stays_plain(pyscalar, model_type):
    transformers = need("transformers")
    need("compressed_tensors")
    sizes = {"vocab_size": 32, "hidden_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}
    config = transformers.AutoConfig.for_model(model_type, **sizes)
    transformers.AutoModelForMaskedLM.from_config(config).save_pretrained("model")
    assert pyscalar("convert model out --scheme fp8_channel").status == 0
    _, report = transformers.AutoModelForMaskedLM.from_pretrained("out", output_loading_info=True)
    assert not any(report.values()), report


MIXTURES = ("mixtral", "qwen3_moe")


@pytest.mark.slow
@pytest.mark.parametrize("model_type", ["llama", "qwen3", "gemma3", "phi3", "llava", *MIXTURES])
def test_a_converted_model_works_or_is_refused(pyscalar, model_type):
    transformers = need("transformers")
    need("compressed_tensors")
    import tiny_models

    sees = model_type in ("gemma3", "llava")
    loader = transformers.AutoModelForImageTextToText if sees else transformers.AutoModelForCausalLM
    tiny_models.build(model_type, loader).save_pretrained("model")
    for scheme in STORED_SCHEMES:
        status = pyscalar(f"convert model {scheme} --scheme {scheme}").status
        if model_type in MIXTURES and scheme in ("fp8_block", "nvfp4", "mxfp8"):
            assert status == 2 and not os.path.exists(scheme)
            continue
        assert status == pyscalar(f"convert {scheme} {scheme}-plain --dtype bfloat16").status == 0
        quantized = [name for name, t in ps.load(scheme).items() if t.is_quantized]
        assert len(quantized) >= 8 and (model_type in MIXTURES) == ("experts" in str(quantized))
        tiny_models.assert_same_model(scheme, f"{scheme}-plain", loader)


@pytest.mark.slow
@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_models_of_other_dtypes(pyscalar, dtype):
    transformers = need("transformers")
    need("compressed_tensors")
    import tiny_models

    loader = transformers.AutoModelForCausalLM
    tiny_models.build("llama", loader).save_pretrained("bfloat16")
    assert pyscalar(f"convert bfloat16 model --dtype {dtype}").status == 0
    for scheme in ("int4_group", "nvfp4", "mxfp8"):
        status, _, err = pyscalar(f"convert model {scheme} --scheme {scheme}")
        assert status == 0 and ("bfloat16" in err) == (scheme != "int4_group")
        runs_in = "bfloat16" if err else dtype
        assert pyscalar(f"convert {scheme} {scheme}-plain --dtype {runs_in}").status == 0
        tiny_models.assert_same_model(scheme, f"{scheme}-plain", loader)


@pytest.fixture(scope="module")
def smollm2():
    patterns = ["*.json", "*.txt", "model.safetensors"]
    hub = need("huggingface_hub")
    return hub.snapshot_download("HuggingFaceTB/SmolLM2-135M-Instruct", allow_patterns=patterns)


@pytest.mark.slow
@pytest.mark.parametrize("scheme", [None, *STORED_SCHEMES])
def test_smollm2(pyscalar, smollm2, scheme):
    need("compressed_tensors")
    if scheme:
        assert pyscalar("convert", smollm2, "out", "--scheme", scheme).status == 0
    else:
        assert pyscalar("convert", smollm2, "out", "--scheme", "fp8_block").status == 0
        assert pyscalar("convert out out --dtype bfloat16").status == 0
    check_loads("out", quantized=bool(scheme))
    assert need("transformers").AutoTokenizer.from_pretrained("out").chat_template
    shutil.rmtree("out")
