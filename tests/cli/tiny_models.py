"""Tiny random models of transformers, and the check that a converted one works."""

import torch
import transformers

# Rows of 256 hold several groups and blocks of every scheme, so that a misplaced scale shows.
SIZES = {
    256: "hidden_size d_model n_embd dim embed_dim emb_dim embedding_size intermediate_size "
    "ffn_dim "
    "d_ff n_inner ffn_hidden_size moe_intermediate_size shared_expert_intermediate_size hidden_dim "
    "moe_shared_expert_intermediate_size shared_intermediate_size intermediate_size_mlp dff "
    "encoder_ffn_dim decoder_ffn_dim word_embed_proj_dim expert_ffn_hidden_size lru_width "
    "out_hidden_size attention_hidden_size dense_intermediate_size prefix_dense_intermediate_size "
    "moe_ffn_hidden_size expert_intermediate_size vocab_size vocab_size_per_layer_input",
    128: "q_lora_rank kv_lora_rank",
    64: "head_dim d_kv v_head_dim kv_channels",
    32: "qk_rope_head_dim qk_nope_head_dim",
    4: "num_attention_heads n_head n_heads num_heads num_key_value_heads encoder_attention_heads "
    "decoder_attention_heads num_experts num_local_experts n_routed_experts moe_num_experts",
    2: "num_hidden_layers n_layer n_layers num_layers encoder_layers decoder_layers depth moe_k "
    "num_decoder_layers num_encoder_layers num_experts_per_tok moe_topk top_k_experts",
    1: "n_group topk_group first_k_dense_replace pad_token_id bos_token_id eos_token_id",
    0: "num_kv_shared_layers num_nextn_predict_layers",
}
SIZES = {key: size for size, keys in SIZES.items() for key in keys.split()}
# These are needed even where a type leaves them None.
UNSET = ("head_dim", "num_key_value_heads")
MAMBA = {"mamba_n_heads": 8, "mamba_d_head": 64, "mamba_d_state": 16, "mamba_chunk_size": 8}
# What some types need besides.
SPECIAL = {
    "mamba2": {"num_heads": 8, "n_groups": 1, "chunk_size": 8},
    "bamba": {**MAMBA, "attn_layer_indices": [1]},
    "falcon_h1": {**MAMBA, "mamba_d_ssm": 512},
    "granitemoehybrid": MAMBA,
    "jamba": {"attn_layer_period": 2, "attn_layer_offset": 1},
    "gpt_neo": {"attention_types": [[["global", "local"], 1]]},
    "lfm2_moe": {"layer_types": ["conv", "full_attention"], "num_dense_layers": 1},
    "dots1": {"n_shared_experts": 1, "n_routed_experts": 4, "num_experts_per_tok": 2},
    "dbrx": {"attn_config": {"kv_n_heads": 4, "rope_theta": 1e4, "clip_qkv": 8.0}},
    "deepseek_v2": {"num_experts_per_tok": 2},
    "recurrent_gemma": {"block_types": ["recurrent", "attention"]},
    "bailing_hybrid": {"head_dim": 64},
    "kimi_linear": {"num_experts_per_token": 2},
    "longcat_flash": {"head_dim": 32, "zero_expert_num": 2},
    "mimo_v2_flash": {"num_key_value_heads": 2},
    "reformer": {"is_decoder": True, "axial_pos_embds": False},
    "zamba2": {"attention_hidden_size": 512, "attention_head_dim": 128},
    "zaya": {"num_experts_per_tok": 1},
    "xmod": {"default_language": "en_XX"},
}
TOKENS = torch.tensor([[5, 9, 17, 33, 65, 99, 7, 8]])


def _shrunk(config):
    options = {}
    for key, value in config.to_dict().items():
        if isinstance(part := vars(config).get(key), transformers.PreTrainedConfig):
            options[key] = {"model_type": part.model_type, **_shrunk(part)}
        elif key in SIZES and (type(value) is int or key in UNSET):
            options[key] = SIZES[key]
        elif type(value) is list and len(value) == vars(config).get("num_hidden_layers", 0) > 2:
            options[key] = [value[0], next((kind for kind in value if kind != value[0]), value[0])]
    if vars(config).get("per_layer_config") or "per_layer_config" in config.to_dict():
        options["per_layer_config"] = {}
    if "qk_rope_head_dim" in options:
        options.pop("head_dim", None)
    if config.model_type.endswith(("_vl_text", "_vl_moe_text")) and config.rope_parameters:
        options["rope_parameters"] = {**config.rope_parameters, "mrope_section": [8, 12, 12]}
    return options


def build(model_type, loader, **options):
    """A bfloat16 model. Raises whatever transformers does if the sizes do not suit the type."""
    options = {**_shrunk(transformers.AutoConfig.for_model(model_type)), **options}
    config = transformers.AutoConfig.for_model(model_type, **options | SPECIAL.get(model_type, {}))
    with torch.device("meta"):
        size = sum(p.numel() for p in loader.from_config(config).parameters())
    if size > 70e6:
        raise MemoryError(f"{size} parameters are not tiny")
    torch.manual_seed(0)
    return loader.from_config(config).bfloat16().eval()


def run(folder, loader):
    """The logits, and the weights once the model has run, and so decompressed them."""
    model, report = loader.from_pretrained(folder, output_loading_info=True)
    options = {"decoder_input_ids": TOKENS} if model.config.is_encoder_decoder else {}
    with torch.no_grad():
        logits = model(input_ids=TOKENS, use_cache=False, **options).logits
    return logits.float(), model.state_dict(), {key: set(names) for key, names in report.items()}


def assert_same_model(quantized, dequantized, loader):
    logits, weights, report = run(quantized, loader)
    expected_logits, expected_weights, expected_report = run(dequantized, loader)
    assert report == expected_report and not report["missing_keys"], report
    for name, expected in expected_weights.items():
        # compressed-tensors multiplies in the model's dtype, which may round once more.
        torch.testing.assert_close(weights[name].float(), expected.float(), rtol=2**-7, atol=1e-7)
    limit = 0.02 * expected_logits[expected_logits > -1e30].abs().max().item()
    torch.testing.assert_close(logits, expected_logits, rtol=0, atol=limit)
