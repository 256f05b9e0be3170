"""The models that transformers is known to load rightly once they are quantized.

tests/cli/sweep_transformers.py tries each scheme on a tiny model of each type, and prints these.
"""

import re
from collections.abc import Collection

# By the schemes that do not work, the model types whose layers have the names of their weights.
_ANY_LAYERS = {
    "": (
        "albert apertus apertus1p5_text arcee bamba bart bert bert-generation big_bird "
        "bigbird_pegasus biogpt bitnet blenderbot blenderbot-small bloom camembert codegen cohere "
        "cohere2 cpmant cwm data2vec-text deberta-v2 diffllama distilbert doge electra ernie "
        "ernie4_5 exaone4 falcon_h1 flint fuyu gemma gemma2 gemma3 gemma3_text gemma3n_text "
        "gemma4 gemma4_text gemma4_unified gemma4_unified_text git glm glm4 got_ocr2 gpt_neo "
        "gpt_neox gpt_neox_japanese gptj granite granite_swa helium hunyuan_v1_dense hyperclovax "
        "idefics3 internlm3 internvl iquestcoder jais2 lfm2 llama llava llava_next "
        "llava_onevision m2m_100 marian mbart megatron-bert minicpm3 ministral ministral3 mistral "
        "mistral3 moshi moss_transcribe_diarize mpnet mpt mvp nemotron olmo olmo2 olmo3 opt "
        "paligemma pegasus persimmon phi phi3 phi4_multimodal plbart prophetnet qwen2 qwen2_5_vl "
        "qwen2_vl qwen3 qwen3_5 qwen3_5_text qwen3_vl qwen4 qwen4_text reformer rembert roberta "
        "roberta-prelayernorm roc_bert roformer seed_oss smollm3 smolvlm stablelm starcoder2 "
        "trocr vaultgemma whisper xglm xlm xlm-roberta xlm-roberta-xl xmod youtu zamba2 "
    ),
    "mxfp4 nvfp4 int8_channel int4_group": (
        "falcon falcon_mamba gpt_bigcode mamba mamba2 modernbert modernbert-decoder mt5 nanochat "
        "olmo_hybrid recurrent_gemma rwkv t5 xlstm "
    ),
}
# The types whose layers transformers renames or merges, so that it cannot be told to skip one.
_ALL_LAYERS = {
    "": ("dory exaone lfm3 "),
    "mxfp8 mxfp4 nvfp4 fp8_block int4_group": ("axk2 "),
    "mxfp8 mxfp4 nvfp4 fp8_block int8_channel int4_group": ("kimi_linear "),
    "mxfp8 nvfp4 fp8 fp8_block int8_channel int4_group": ("param2moe sarvam_moe "),
    "mxfp8 nvfp4 fp8_block": (
        "afmoe axk1 beam cohere2_moe deepseek_v2 deepseek_v3 deepseek_v32 deepseek_v4 dots1 "
        "ernie4_5_moe exaone_moe flex_olmo glm4_moe glm4_moe_lite glm_moe_dsa hunyuan_v1_moe "
        "hy_v3 jamba kolibri1 laguna lfm2_moe longcat_flash mellum mimo_v2_flash minicpm5_moe "
        "minimax minimax_m2 mixtral nemotron_h olmoe phimoe qwen2_moe qwen3_5_moe "
        "qwen3_5_moe_text qwen3_moe qwen3_next qwen4_moe qwen4_moe_text sarvam_mla solar_open "
    ),
    "nvfp4 fp8 int8_channel int4_group": ("hrm_text "),
}


# transformers merges the experts of a layer as it loads them, and cannot apply these to the result.
_FAILING_WITH_EXPERTS = ("mxfp8", "nvfp4", "fp8_block")
_EXPERT = re.compile(r"\.experts\.\d+\.")


def check(model_type: str, scheme: str, layers: Collection[str], chosen: Collection[str]) -> None:
    """Raises ValueError unless such a model works with the chosen linear layers quantized."""
    rows = [
        (table is _ALL_LAYERS, failing.split())
        for table in (_ANY_LAYERS, _ALL_LAYERS)
        for failing, types in table.items()
        if model_type in types.split()
    ]
    if not rows:
        raise ValueError(
            f"transformers is not known to run a quantized {model_type!r:.80} model; to quantize "
            "it for another engine, give the weights you choose to pyscalar.quantize and save"
        )
    ((needs_all, failing),) = rows
    # A type may have experts in some of its models only.
    if any(map(_EXPERT.search, layers)):
        needs_all, failing = True, [*dict.fromkeys([*failing, *_FAILING_WITH_EXPERTS])]
    if scheme in failing:
        raise ValueError(
            f"transformers cannot run a {model_type} model in {scheme}; "
            f"choose a scheme other than {', '.join(failing)}"
        )
    if needs_all and (left_out := next((name for name in layers if name not in chosen), None)):
        raise ValueError(
            f"transformers rearranges the layers of a {model_type} model, so all or none "
            f"must be quantized, but {left_out!r} would not be"
        )
