"""transformers loads what convert writes, and has the same weights."""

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
