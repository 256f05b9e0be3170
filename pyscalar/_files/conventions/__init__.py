"""How each tool names the parts of a quantized weight. A tool is a module, and a row below."""

import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from ..checkpoint import Checkpoint, Entry
from . import awq, bitsandbytes, compressed_tensors, fp8, gpt_oss, gptq, mlx, modelopt, settings
from .model import WIDE_FLOATS, Model, UndecodedError, decoding

# By `quant_method`.
_CONVENTIONS: dict[str, Callable[[Model, dict[str, Any]], None]] = {
    "awq": awq.gather,
    "bitsandbytes": bitsandbytes.gather,
    "bitsandbytes_4bit": bitsandbytes.gather,
    "bitsandbytes_8bit": bitsandbytes.gather,
    "compressed-tensors": compressed_tensors.gather,
    "compressed_tensors": compressed_tensors.gather,
    "fbgemm_fp8": fp8.gather,
    "fp8": fp8.gather,
    "gptq": gptq.gather,
    "mlx": mlx.gather,
    "modelopt": modelopt.gather,
    "mxfp4": gpt_oss.gather,
    "mxfp8": fp8.gather,
}

# `save` sets this key of the metadata where plain tensors have the names of codes and scales.
PLAIN_MARK = "pyscalar.plain"

# The scales of activations and of the attention cache, which no weight needs.
_ACTIVATION_PART = re.compile(
    r"[._](input|output|activation)_(scale|scale_ub|global_scale|zero_point)$"
    r"|\.([qkv]|kv|prob)_(scale|zero_point)$|_proj\.[kv]_bias$|\.qscale_act$"
)
# Names that only a part of a quantized weight has.
_WEIGHT_PART = re.compile(
    r"(^|[._])(weight_(packed|scale|scale_2|scale_inv|global_scale|zero_point|g_idx)"
    r"|qweight|qzeros|g_idx|SCB|weight\.(absmax|quant_map)|proj_(blocks|scales|scale_inv))$"
)
# The endings of the names of codes, and of the scales that go with them.
_PAIRS = (
    ("weight", ("weight_scale", "weight_scale_inv", "scale_weight", "scales", "SCB")),
    ("weight", ("weight.absmax",)),
    ("qweight", ("scales",)),
    ("weight_packed", ("weight_scale",)),
    ("proj", ("proj_scale_inv", "proj_weight_scale")),
    ("blocks", ("scales",)),
)


def _could_be_codes(kind: str) -> bool:
    return kind not in (*WIDE_FLOATS, "bool", "int64", "complex64", "complex128")


def could_be_part(name: str, kind: str) -> bool:
    """Whether, in a quantized model, a tensor of this name and dtype may not be listed as it is."""
    return _could_be_codes(kind) or bool(_WEIGHT_PART.search(name) or _ACTIVATION_PART.search(name))


def codes_with_scales(kinds: Mapping[str, str]) -> tuple[str, str] | None:
    """Given the dtype of each name, finds two tensors that look like codes and their scales."""
    for name, kind in kinds.items():
        if _could_be_codes(kind):
            for ending, partners in _PAIRS:
                for partner in partners if name.endswith(ending) else ():
                    if (scale := name.removesuffix(ending) + partner) in kinds:
                        return name, scale
    return None


def _suspect(stored: Mapping[str, Entry]) -> str:
    """The tensor to name when the settings of the whole model are at fault."""
    names = (name for name, entry in stored.items() if _could_be_codes(entry.kind) and entry.shape)
    return max(names, key=lambda name: stored[name].nbytes, default=next(iter(stored)))


def _check_unclaimed(name: str, entry: Entry) -> None:
    is_weight = name.rpartition(".")[2] == "weight" or (".experts." in name and entry.shape[2:])
    if is_weight and _could_be_codes(entry.kind):
        raise UndecodedError(name, f"it holds {entry.kind} codes, and their scales are missing")
    if _WEIGHT_PART.search(name):
        raise UndecodedError(name, "the other parts of its weight are missing, or do not fit it")


def _entries(model: Model) -> dict[str, Entry]:
    entries = {}
    for name, entry in model.stored.items():
        if name in model.weights:
            weight_name, weight = model.weights[name]
            entries[weight_name] = weight
        elif name in model.plain:
            entries[name] = entry
        elif name not in model.claimed and not _ACTIVATION_PART.search(name):
            _check_unclaimed(name, entry)
            entries[name] = entry
    return entries


def decode(stored: Checkpoint, folder: Path | None) -> Checkpoint:
    """The checkpoint with one entry for each quantized weight, by the settings in `folder`."""
    marked_plain = stored.metadata.pop(PLAIN_MARK, None)
    if not stored:
        return stored
    model = Model(stored._entries)
    with decoding(_suspect(model.stored)):
        found = settings.find(folder) if folder else None
        if found is None:
            if marked_plain:
                return stored
            if not bitsandbytes.describes_itself(model):
                if pair := codes_with_scales({n: e.kind for n, e in model.stored.items()}):
                    cause = f"it has the scales {pair[1]!r}, but no config.json says how they apply"
                    raise UndecodedError(pair[0], cause)
                return stored
        method, options = found or ("bitsandbytes", {})
        if method not in _CONVENTIONS:
            raise ValueError(f"the quantization method {method!r:.80} is not supported")
        _CONVENTIONS[method](model, options)
    return Checkpoint(_entries(model), stored.metadata)
