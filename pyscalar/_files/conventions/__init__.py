"""How each tool names the parts of a quantized weight. A tool is a module, and a row below."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from ..checkpoint import Checkpoint, Entry
from . import awq, bitsandbytes, compressed_tensors, fp8, gpt_oss, gptq, mlx, modelopt, settings
from .model import ACTIVATION_PART, WEIGHT_PART, Model, UndecodedError, could_be_codes, decoding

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

# The endings of the names of codes, and of the scales that go with them.
_PAIRS = (
    ("weight", ("weight_scale", "weight_scale_inv", "scale_weight", "scales", "SCB")),
    ("weight", ("weight.absmax",)),
    ("qweight", ("scales",)),
    ("weight_packed", ("weight_scale",)),
    ("proj", ("proj_scale_inv", "proj_weight_scale")),
    ("blocks", ("scales",)),
)


def _codes_with_scales(entries: Mapping[str, Entry]) -> tuple[str, str] | None:
    """Finds two tensors that look like codes and their scales."""
    for name, entry in entries.items():
        if could_be_codes(entry):
            for ending, partners in _PAIRS:
                for partner in partners if name.endswith(ending) else ():
                    if (scale := name.removesuffix(ending) + partner) in entries:
                        return name, scale
    return None


def look_quantized(entries: Mapping[str, Entry]) -> bool:
    """Whether these are plain tensors that `load` would take for codes and scales."""
    all_plain = all(entry.scheme is None for entry in entries.values())
    return all_plain and _codes_with_scales(entries) is not None


def _suspect(stored: Mapping[str, Entry]) -> str:
    """The tensor to name when the settings of the whole model are at fault."""
    names = (name for name, entry in stored.items() if could_be_codes(entry) and entry.shape)
    return max(names, key=lambda name: stored[name].nbytes, default=next(iter(stored)))


def _check_unclaimed(name: str, entry: Entry) -> None:
    is_weight = name.rpartition(".")[2] == "weight" or (".experts." in name and entry.shape[2:])
    if is_weight and could_be_codes(entry):
        raise UndecodedError(name, f"it holds {entry.kind} codes, and their scales are missing")
    if WEIGHT_PART.search(name):
        raise UndecodedError(name, "the other parts of its weight are missing, or do not fit it")


def _entries(model: Model) -> dict[str, Entry]:
    entries = {}
    for name, entry in model.stored.items():
        if name in model.weights:
            weight_name, weight = model.weights[name]
            entries[weight_name] = weight
        elif name in model.plain:
            entries[name] = entry
        elif name not in model.claimed and not ACTIVATION_PART.search(name):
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
        found = (
            settings.find(folder, any(map(could_be_codes, model.stored.values())))
            if folder
            else None
        )
        if found is None:
            if marked_plain:
                return stored
            if not bitsandbytes.describes_itself(model):
                if pair := _codes_with_scales(model.stored):
                    cause = f"it has the scales {pair[1]!r}, but no config.json says how they apply"
                    raise UndecodedError(pair[0], cause)
                return stored
        method, options = found or ("bitsandbytes", {})
        if method not in _CONVENTIONS:
            raise ValueError(f"the quantization method {method!r:.80} is not supported")
        _CONVENTIONS[method](model, options)
    return Checkpoint(_entries(model), stored.metadata)
