"""Tells which tensors could be codes, and which could be their scales, whoever wrote them.

A convention claims what it understands. What is left is plain only if it could not be both.
"""

import re
from collections import defaultdict
from collections.abc import Mapping

from .. import _core
from .checkpoint import Entry

# The scales of activations and of the attention cache, which no weight needs.
ACTIVATION_PART = re.compile(
    r"[._](input|output|activation)_(scale|scale_ub|global_scale|zero_point)$"
    r"|\.([qkv]|kv|prob)_(scale|zero_point)$|_proj\.[kv]_bias$|\.(qscale_act|scale_input)$"
)
# Names that only a part of a quantized weight has.
WEIGHT_PART = re.compile(
    r"(^|[._])(weight_(packed|scale|scale_2|scale_inv|global_scale|zero_point|g_idx)"
    r"|qweight|qzeros|g_idx|SCB|weight\.(absmax|quant_map)|proj_(blocks|scales|scale_inv))$"
)

# These three are about the last part of a name.
_WEIGHT = re.compile(r"(?i)(^|_)(q?weights?|q?w|q?data|kernel|codes|packed|blocks|proj)($|_)")
_SCALE = re.compile(
    r"(?i)scale(?!_shift)|zero|absmax|amax|codebook|centroid|q(uant_)?map|(^|_)(zp|lut|scb)($|_)"
)
# What layers hold that is neither: biases, a batch norm's statistics, masks and counters.
_BUFFER = re.compile(r"(?i)(^|_)(bias|running_\w+|tracked|ids?|index|indices|mask|labels|step)$")


_CODES = {d for d in _core.dtypes if d.bits <= {"f": 8, "i": 32, "u": 32}.get(d.kind, 0)}


class UndecodedError(ValueError):
    def __init__(self, name: str, cause: object) -> None:
        super().__init__(f"cannot decode {name!r}: {cause}; raw=True lists the stored tensors")


def is_scale(name: str) -> bool:
    """Whether only a quantized model has a tensor of this name."""
    return bool(WEIGHT_PART.search(name) or ACTIVATION_PART.search(name))


def could_be_codes(entry: Entry) -> bool:
    """By its dtype alone. int64 is left out, as it nearly always holds indices."""
    return entry.scheme is not None or entry.dtype in _CODES


def _could_scale(leaf: str, entry: Entry, codes_leaf: str, codes: Entry, crowd: int) -> bool:
    """Whether one tensor of a layer could be the scales, zero points or table of another.

    `crowd` counts the layer's tensors, and is 0 for names that have no layer.
    """
    is_weight = bool(_WEIGHT.search(codes_leaf)) and not _SCALE.search(codes_leaf)
    is_matrix = could_be_codes(codes) and len(codes.shape) > 1
    if _SCALE.search(leaf):
        is_related = crowd > 0 or not codes.scheme or leaf.startswith(codes_leaf)
        return (is_weight and is_related) or (is_matrix and crowd > 0)
    # Any other name will do beside a weight, or beside a matrix that is the heart of its layer.
    # Other integers than int8 are more often data, such as pixels or tokens.
    is_heart = is_matrix and 0 < crowd <= 4 and (codes.dtype.kind == "f" or codes.kind == "int8")
    is_smaller = entry.size < codes.size and (len(entry.shape) < 2 or 4 * entry.size <= codes.size)
    return (
        (is_heart or (is_weight and (crowd > 0 or codes_leaf == "weight")))
        and not codes.scheme
        and is_smaller
        and leaf != "weight"
        and not _BUFFER.search(leaf)
        and entry.dtype is not codes.dtype  # as when a whole model was cast to float8
        and (entry.dtype.kind == "f" or (is_weight and could_be_codes(entry)))
    )


def unexplained(entries: Mapping[str, Entry]) -> tuple[str, str] | None:
    """The name of a tensor that could be codes, and of one that could be its scales.

    A weight that is already decoded counts too, if a second scale lies beside it.
    """
    suspects = [
        name
        for name, entry in entries.items()
        if entry.shape and (could_be_codes(entry) or entry.dtype.kind in "iu")
    ]
    if not suspects:
        return None
    layers: dict[str, list[tuple[str, str]]] = defaultdict(list)
    for name, entry in entries.items():
        if not entry.scheme and not ACTIVATION_PART.search(name):
            layer, _, leaf = name.rpartition(".")
            layers[layer].append((name, leaf))
    for name in suspects:
        layer, _, codes_leaf = name.rpartition(".")
        if layer not in layers and name not in layers:
            continue
        if _BUFFER.search(codes_leaf) or ACTIVATION_PART.search(name):
            continue
        # A layer has few tensors. Among very many, only those named after the codes are theirs.
        beside = layers[layer] if len(layers[layer]) <= 64 else []
        crowd = max(len(layers[layer]), 1) if layer else 0
        named = [(name + end, codes_leaf + end) for end in ("_scale", "_scales", "_scale_inv")]
        for other, leaf in (*beside, *layers.get(name, ()), *named):
            if other == name or other not in entries or entries[other].scheme:
                continue
            if _could_scale(leaf, entries[other], codes_leaf, entries[name], crowd):
                return name, other
    return None
