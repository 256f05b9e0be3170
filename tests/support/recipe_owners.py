"""Quantizes torch tensors with the libraries that own the recipes, for tests and benchmarks."""

import torch

# The preset of compressed-tensors, and the element type of torchao, for each recipe.
PRESETS = {
    "nvfp4": "NVFP4A16",
    "fp8": "FP8",
    "fp8_channel": "FP8_DYNAMIC",
    "fp8_block": "FP8_BLOCK",
    "int8_channel": "W8A8",
    "int4_group": "W4A16",
}
MX_ELEMENTS = {
    "float8_e4m3fn": torch.float8_e4m3fn,
    "float8_e5m2": torch.float8_e5m2,
    "float6_e2m3fn": "fp6_e2m3",
    "float6_e3m2fn": "fp6_e3m2",
    "float4_e2m1fn": torch.float4_e2m1fn_x2,
}


def _extremes(weight, args):
    """As llm-compressor's min-max observer finds them."""
    rows, columns = weight.shape
    if args.strategy == "tensor":
        return weight.amin().reshape(1), weight.amax().reshape(1)
    height, width = args.block_structure or (1, args.group_size or columns)
    if rows % height or columns % width:
        weight = torch.nn.functional.pad(weight, (0, -columns % width, 0, -rows % height))
    tiles = weight.unflatten(1, (-1, width)).unflatten(0, (-1, height))
    return tiles.amin((1, 3)), tiles.amax((1, 3))


def by_compressed_tensors(weight, scheme):
    """The tensors that a checkpoint stores for this weight, by name."""
    from compressed_tensors import compressors
    from compressed_tensors.quantization import preset_name_to_scheme
    from compressed_tensors.quantization.utils import calculate_qparams, generate_gparam

    preset = preset_name_to_scheme(PRESETS[scheme], ["Linear"])
    low, high = _extremes(weight, preset.weights)
    state, global_scale = {"weight": weight}, None
    if scheme == "nvfp4":
        state["weight_global_scale"] = global_scale = generate_gparam(low.amin(), high.amax())
    scale, zero = calculate_qparams(low, high, preset.weights, global_scale)
    state |= {"weight_scale": scale, "weight_zero_point": zero}
    formats = {"nvfp4": "nvfp4-pack", "int4_group": "pack", "int8_channel": "int"}
    name = formats.get(scheme, "float") + "-quantized"
    return compressors.BaseCompressor.get_value_from_registry(name).compress(state, preset)


def by_torchao(weight, element, rule="floor"):
    """The scales and the elements, packed if they have 4 bits."""
    from torchao.prototype.mx_formats.mx_tensor import ScaleCalculationMode, to_mx

    return to_mx(weight.contiguous(), MX_ELEMENTS[element], 32, ScaleCalculationMode(rule))


def by_bitsandbytes(weight):
    """The packed codes, and the state that holds the scales."""
    from bitsandbytes.functional import quantize_4bit

    return quantize_4bit(weight, blocksize=64, quant_type="nf4")


def by_gguf(weight, scheme):
    """The bytes of the blocks."""
    import gguf

    return gguf.quantize(weight.float().numpy(), gguf.GGMLQuantizationType[scheme])
