"""FP8 as DeepSeek, Mistral, ComfyUI, fbgemm, GPTQModel, transformers and vLLM store it.

The scale multiplies, whatever its name, unless the settings say that it is an inverse.
"""

import math
from typing import Any

from ..._quant.schemes import SCHEMES, Scheme
from ..checkpoint import Entry
from ..json_files import field, is_counts, parse_object
from . import gptq
from .model import E8M0, FLOAT8, WIDE_FLOATS, Model, decoding, module_of, reshaped
from .settings import check_keys

# With `expert_dtype: fp4`, these hold pairs of float4, in blocks of 32.
_FLOAT4_STORAGE = ("int8", "float4_e2m1fn")
_DEFAULT_TILE = (128, 128)

# ModelOpt adds its own description where it has made a model's experts NVFP4.
_KEYS = f"weight_block_size quant_algo quantized_layers config_groups {gptq.KEYS}"
_CHOICES: dict[str, tuple[object, ...]] = {
    "fmt": ("e4m3", "e5m2", *FLOAT8),
    "scale_fmt": ("float", "ue8m0"),
    "expert_dtype": ("fp8", "fp4"),
    "moe_quant_algo": ("nvfp4",),
    "weight_scale_method": ("tensor", "row", "block"),
    "weight_scale_semantics": ("inverse",),
    "weight_per_tensor": (True, False),
    "act_per_tensor": (True, False),
}
_COMFY_MARKER, _COMFY_LAYER, _COMFY_METADATA = "scaled_fp8", "comfy_quant", "_quantization_metadata"


def _scale_name(model: Model, name: str) -> str | None:
    module = module_of(name)
    names = (f"{name}_scale_inv", f"{name}_scale", f"{module}.scale", f"{module}.qscale_weight")
    return next((name for name in names if name in model.stored), None)


def scheme_of(scale: Entry, shape: tuple[int, ...], inverse: str = "") -> Scheme:
    """That of float8 codes of this shape that are not scaled by blocks."""
    return SCHEMES[("fp8" if scale.size <= math.prod(shape[:-2]) else "fp8_channel") + inverse]


def _tile(settings: dict[str, Any], shape: tuple[int, ...], scale: Entry) -> tuple[int, ...] | None:
    if scale.shape in ((), (1,)):
        return None
    tile = settings.get("weight_block_size")
    if tile is not None:
        if not is_counts(tile) or len(tile) != 2 or not all(tile):
            raise ValueError(f"weight_block_size must be two positive integers, not {tile!r:.80}")
        return tuple(tile)
    if len(shape) == 3 and scale.shape == (shape[0], 2, 1) and shape[1] % 2 == 0:
        return shape[1] // 2, shape[2]  # experts' fused gate and up halves, with a scale each
    per_tensor_or_row = math.prod(scale.shape) in (1, math.prod(shape[:-2]), math.prod(shape[:-1]))
    return None if per_tensor_or_row or "weight_block_size" in settings else _DEFAULT_TILE


def _define_fbgemm_experts(model: Model, name: str, scale: Entry) -> None:
    """Llama 4's are (experts, in, out) with a scale for each output, however those are shaped."""
    experts, inputs, outputs = model.stored[name].shape
    if scale.shape not in ((experts, 1, outputs), (experts, outputs, 1)):
        raise ValueError(f"scales of shape {scale.shape} are not one for each expert's output")
    scale = reshaped(scale, (experts, 1, outputs))
    model.define(name, name, "plain", scale, scheme=SCHEMES["fp8_block"], block=(inputs, 1))


def _define(model: Model, name: str, scale_name: str, settings: dict[str, Any]) -> None:
    check_keys(settings, _KEYS, **_CHOICES)
    codes, inverse = (
        model.stored[name],
        "_inverse" if settings.get("weight_scale_semantics") else "",
    )
    if codes.kind not in FLOAT8 and f"{name}_scale_2" in model.stored:
        scale = model.claim(scale_name, "float8_e4m3fn")
        overall = model.claim(f"{name}_scale_2", *WIDE_FLOATS)
        scheme = SCHEMES["nvfp4_modelopt"]
        return model.define(name, name, "fp4", scale, scheme=scheme, block=16, global_scale=overall)
    model.claim(name, *FLOAT8, *(() if inverse else _FLOAT4_STORAGE))
    scale = model.claim(scale_name, *WIDE_FLOATS, *E8M0)
    if codes.kind in _FLOAT4_STORAGE:
        model.define(name, name, "fp4", scale, scheme=SCHEMES["mxfp4"], block=32)
    elif len(codes.shape) == 3 and str(settings.get("quant_method")).lower() == "fbgemm_fp8":
        _define_fbgemm_experts(model, name, scale)
    elif (tile := _tile(settings, codes.shape, scale)) is None:
        model.define(name, name, "plain", scale, scheme=scheme_of(scale, codes.shape, inverse))
    elif tile == (1, 32) and scale.kind in E8M0 and not inverse:
        model.define(name, name, "plain", scale, scheme=SCHEMES["mxfp8"], block=32)
    else:
        model.define(name, name, "plain", scale, scheme=SCHEMES[f"fp8_block{inverse}"], block=tile)


def gather(model: Model, settings: dict[str, Any]) -> None:
    check_keys(settings, _KEYS, **_CHOICES)
    model.can_be_copied = True
    found = {
        module_of(name): (name, scale_name)
        for name, codes in model.stored.items()
        if codes.kind in (*FLOAT8, *_FLOAT4_STORAGE, "uint8")
        and (scale_name := _scale_name(model, name))
        and not name.endswith(("scale", "scale_inv", ".bias"))
    }
    gptq.each_layer(model, list(found), settings, lambda m, own: _define(model, *found[m], own))


# ---- Files with no settings beside them ----


def _comfy_layers(model: Model, metadata: dict[str, Any]) -> dict[str, Any]:
    """The settings of each layer, by the prefix of its tensors, in any of ComfyUI's three forms."""
    layers: dict[str, Any] = {}
    for start in model.prefixes(_COMFY_MARKER):
        model.skip(start + _COMFY_MARKER)
        layers |= {
            prefix: {} for prefix in model.prefixes("scale_weight") if prefix.startswith(start)
        }
    if isinstance(text := metadata.pop(_COMFY_METADATA, None), str):
        listed = field(parse_object(text, _COMFY_METADATA), "layers", dict, {})
        layers |= {
            f"{n}.": {"format": own} if type(own) is str else own for n, own in listed.items()
        }
    for prefix in model.prefixes(_COMFY_LAYER):
        if (stored := model.claim(prefix + _COMFY_LAYER, "uint8")).nbytes > 1 << 16:
            raise ValueError(f"{prefix + _COMFY_LAYER!r} is far too large")
        layers[prefix] = parse_object(stored.read().tobytes(), repr(prefix + _COMFY_LAYER))
        model.skip(prefix + _COMFY_LAYER)
    return layers


def _define_comfy(model: Model, prefix: str, settings: dict[str, Any]) -> None:
    check_keys(settings, "full_precision_matrix_mult orig_dtype", format=FLOAT8)
    codes = model.claim(name := f"{prefix}weight")
    scale = model.claim_if_stored(f"{prefix}weight_scale", *WIDE_FLOATS)
    scale = scale or model.claim_if_stored(f"{prefix}scale_weight", *WIDE_FLOATS)
    if scale is not None and scale.size != 1:
        raise ValueError(f"ComfyUI's FP8 has one scale, not {scale.size}")
    if codes.kind == "uint8" and scale and "format" in settings:
        codes = reshaped(codes, codes.shape, settings["format"].lower())
    if scale and codes.kind in FLOAT8:
        model.define(name, name, "plain", scale, codes, scheme=SCHEMES["fp8"])
    elif codes.dtype.kind == "f" and (scale is None or scale.read().item() == 1):
        model.plain.add(name)
    else:
        raise ValueError(f"it is {codes.kind}, and not scaled float8")


def gather_by_names(model: Model, metadata: dict[str, Any]) -> None:
    """Decodes what its names and shapes leave in no doubt."""
    layers = _comfy_layers(model, metadata)
    for prefix in layers:
        with decoding(f"{prefix}weight"):
            _define_comfy(model, prefix, field(layers, prefix, dict))
    for module in model.prefixes(".weight"):
        codes = model.stored[name := f"{module}.weight"]
        if name in model.claimed or codes.kind not in (*FLOAT8, "float4_e2m1fn") or codes.scheme:
            continue
        scale = model.stored.get(f"{module}.scale")
        tile = _DEFAULT_TILE if codes.kind in FLOAT8 else (1, 32)
        counts = tuple(-(-n // side) for n, side in zip(codes.shape, tile, strict=False))
        with decoding(name):
            if f"{module}.qscale_weight" in model.stored:  # Mistral's
                _define(model, name, f"{module}.qscale_weight", {})
            elif scale and len(codes.shape) == 2 and scale.shape == counts:  # DeepSeek's
                _define(model, name, f"{module}.scale", {"weight_block_size": list(tile)})
