"""How each tool names the parts of a quantized weight. A tool is a module, and a row below."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from ..checkpoint import Checkpoint, Entry, Origin
from ..scales import (
    ACTIVATION_PART,
    WEIGHT_PART,
    UndecodedError,
    could_be_codes,
    is_scale,
    unexplained,
)
from . import autoround, awq, bitsandbytes, compressed_tensors, fp8, gpt_oss, gptq, mlx, modelopt
from . import settings as settings_files
from .model import Model, decoding

# By `quant_method`.
_CONVENTIONS: dict[str, Callable[[Model, dict[str, Any]], None]] = {
    "auto-round": autoround.gather,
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

# `save` sets this key of the metadata where plain tensors look like codes and scales.
PLAIN_MARK = "pyscalar.plain"


def _suspect(stored: Mapping[str, Entry]) -> str:
    """The tensor to name when the settings of the whole model are at fault."""
    names = (name for name, entry in stored.items() if could_be_codes(entry) and entry.shape)
    return max(names, key=lambda name: stored[name].nbytes, default=next(iter(stored)))


def _check_unclaimed(name: str, entry: Entry) -> None:
    """In a model with settings, even codes with no scale beside them are suspect."""
    is_weight = name.rpartition(".")[2] == "weight" or (".experts." in name and entry.shape[2:])
    if is_weight and could_be_codes(entry):
        raise UndecodedError(name, f"it holds {entry.kind} codes, and their scales are missing")
    if WEIGHT_PART.search(name):
        raise UndecodedError(name, "the other parts of its weight are missing, or do not fit it")


def _entries(model: Model, has_settings: bool) -> dict[str, Entry]:
    entries = {}
    for name, entry in model.stored.items():
        if name in model.weights:
            weight_name, weight = model.weights[name]
            entries[weight_name] = weight
        elif name in model.plain:
            entries[name] = entry
        elif (has_settings or model.weights) and ACTIVATION_PART.search(name):
            model.unlisted.append(name)
        elif name not in model.claimed:
            if has_settings:
                _check_unclaimed(name, entry)
            entries[name] = entry
    return entries


def decode(stored: Checkpoint, folder: Path | None, is_whole: bool = True) -> Checkpoint:
    """The checkpoint with one entry for each quantized weight, by the settings in `folder`.

    A model `is_whole` unless this is one file of several, which may lack any layer.
    """
    marked_plain = stored.metadata.pop(PLAIN_MARK, None)
    if not stored:
        return stored
    model = Model(stored._entries, is_whole)
    has_codes = any(map(could_be_codes, model.stored.values()))
    with decoding(_suspect(model.stored)):
        found = settings_files.find(folder, has_codes) if folder else None
        if found and found.method not in _CONVENTIONS:
            raise ValueError(f"the quantization method {found.method!r:.80} is not supported")
        if found:
            _CONVENTIONS[found.method](model, found.options)
        elif marked_plain or not (has_codes or unexplained(model.stored)):
            return stored
        elif bitsandbytes.describes_itself(model):
            bitsandbytes.gather(model, {})
        else:
            fp8.gather_by_names(model, stored.metadata)
    entries = _entries(model, bool(found) or bitsandbytes.describes_itself(model))

    # torch's own quantized tensors are complete, and the scales beside them are their outputs'.
    doubtful = {
        name: entry
        for name, entry in entries.items()
        if name not in model.plain and not (entry.scheme and entry is model.stored.get(name))
    }
    if not marked_plain and (pair := unexplained(doubtful)):
        cause = "nothing in the settings says" if found else "no config.json says"
        raise UndecodedError(pair[0], f"{pair[1]!r} may be its scales, but {cause} how they apply")
    decoded = Checkpoint(entries, stored.metadata)
    if found or model.claimed:
        decoded._origin = Origin(
            {name: e for name, e in model.stored.items() if entries.get(name) is not e},
            model.unlisted,
            found.options if found and found.is_standard and model.can_be_copied else None,
            [
                *(settings_files.activations(found.options) if found else []),
                *filter(is_scale, model.unlisted),
            ],
            [*model.transforms, *(settings_files.transforms(found.options) if found else [])],
        )
    return decoded
