"""compressed-tensors, which llm-compressor writes and vLLM reads."""

import math
import re
from typing import Any

from ..._quant.schemes import SCHEMES, find_scheme
from ..checkpoint import Entry
from ..json_files import field, is_counts
from .model import E8M0, FLOAT8, WIDE_FLOATS, Model, decoding, module_of

_FORMATS = {
    *("dense", "mixed-precision", "naive-quantized", "int-quantized", "float-quantized"),
    *("pack-quantized", "nvfp4-pack-quantized", "mxfp4-pack-quantized", "mxfp8-quantized"),
}


class _Targets:
    """Names of modules, patterns after "re:", and names of classes."""

    def __init__(self, targets: list[Any]) -> None:
        if any(type(target) is not str for target in targets):
            raise ValueError("targets and ignore must be lists of strings")
        self.names = set(targets)
        self.patterns = [re.compile(t[3:]) for t in targets if t.startswith("re:")]

    def closeness(self, module: str) -> int:
        """How specifically the module is named. A file does not record a module's class."""
        if module in self.names:
            return 3
        if any(pattern.match(module) for pattern in self.patterns):
            return 2
        return int(("Embedding" if "embed" in module else "Linear") in self.names)


def _check_format(settings: dict[str, Any]) -> None:
    if (name := field(settings, "format", str, "dense")) not in _FORMATS:
        raise ValueError(f"the compressed-tensors format {name!r:.80} is not supported")


def _block(weights: dict[str, Any], strategy: str) -> int | tuple[int, ...] | None:
    if strategy in ("group", "tensor_group"):
        return field(weights, "group_size", int)
    if strategy == "block":
        tile = weights.get("block_structure")
        if isinstance(tile, str):  # as in "128x128"
            tile = [int(side) for side in tile.split("x")]
        if not is_counts(tile) or len(tile) != 2:
            raise ValueError(f"block_structure must be two integers, not {tile!r:.80}")
        return tuple(tile)
    if strategy not in ("tensor", "channel"):
        raise ValueError(f"the strategy {strategy!r:.80} is not supported")
    return None


def _check_unblocked(scale: Entry, shape: tuple[int, ...], strategy: str) -> None:
    count = math.prod(shape[:-1] if strategy == "channel" else shape[:-2])
    if math.prod(scale.shape) not in (count, count if strategy == "channel" else 1):
        raise ValueError(f"scales of shape {scale.shape} do not fit one per {strategy} of {shape}")


def _group_indices(model: Model, name: str, weights: dict[str, Any]) -> Entry | None:
    is_reordered = weights.get("actorder") in ("group", "dynamic", True)
    claim = model.claim if is_reordered else model.claim_if_stored
    groups = claim(f"{name}_g_idx", "int32", "int64")
    if groups is None or (groups.read().numpy() == -1).all():  # -1 until they are chosen
        return None
    return groups


def _unpacked_shape(model: Model, name: str) -> tuple[int, ...]:
    stored = model.claim(f"{name}_shape", "int32", "int64")
    if len(stored.shape) != 1 or stored.shape[0] > 64:
        raise ValueError(f"its weight_shape has the shape {stored.shape}, and is no list of sizes")
    return tuple(stored.read().tolist())


def _define_float4(model: Model, name: str, block: object) -> None:
    model.claim(f"{name}_packed", "uint8")
    scale = model.claim(f"{name}_scale", "float8_e4m3fn", *E8M0)
    options: dict[str, Any] = {"scheme": SCHEMES["mxfp4"], "block": block}
    if scale.kind not in E8M0:
        options.update(
            scheme=SCHEMES["nvfp4"], global_scale=model.claim(f"{name}_global_scale", *WIDE_FLOATS)
        )
    model.claim_if_stored(f"{name}_shape")
    model.define(name, f"{name}_packed", "fp4", scale, None, **options)


def _define(model: Model, name: str, group: dict[str, Any]) -> None:
    _check_format(group)
    weights = field(group, "weights", dict)
    kind, bits = field(weights, "type", str, "int"), field(weights, "num_bits", int, 8)
    implied = {0: "tensor", -1: "channel"}.get(field(weights, "group_size", int, 0), "group")
    strategy = field(weights, "strategy", str, implied)
    block = _block(weights, strategy)
    if (kind, bits) == ("float", 4):
        _define_float4(model, name, block)
        return
    if not (kind == "int" and 1 <= bits <= 8) and (kind, bits) != ("float", 8):
        raise ValueError(f"weights of the type {kind!r:.80} with {bits} bits are not supported")

    is_mx = kind == "float" and block == 32 and group.get("format") != "float-quantized"
    scale = model.claim(f"{name}_scale", *WIDE_FLOATS, *(E8M0 if is_mx else ()))
    family = "fp8" if kind == "float" else f"int{bits}"
    scheme = family if strategy == "tensor" else f"{family}_{strategy}"
    options: dict[str, Any] = {
        "scheme": find_scheme("mxfp8" if scale.kind in E8M0 else scheme),
        "block": block,
        "groups": _group_indices(model, name, weights),
    }
    if field(weights, "symmetric", bool, True):
        model.claim_if_stored(f"{name}_zero_point")  # early versions stored the zeros
    else:
        options["zero_point"] = model.claim(f"{name}_zero_point")

    if kind == "int" and f"{name}_packed" in model.stored:
        codes, layout, shape = f"{name}_packed", "packed", _unpacked_shape(model, name)
        model.claim(codes, "int32")
        options.update(shape=shape)
    else:
        codes, layout = name, "plain"
        shape = model.claim(name, *(FLOAT8 if kind == "float" else ["int8"])).shape
    if block is None:
        _check_unblocked(scale, shape, strategy)
    model.define(name, codes, layout, scale, **options)


def _define_by_any(model: Model, name: str, groups: list[dict[str, Any]]) -> None:
    """Takes the first group that fits, as transformers may have renamed the modules it targets."""
    errors = []
    for group in groups:
        try:
            return _define(model, name, group)
        except ValueError as error:
            errors.append(error)
    raise errors[0] if errors else ValueError("no config group quantizes weights")


def gather(model: Model, settings: dict[str, Any]) -> None:
    _check_format(settings)
    _check_format(field(settings, "sparsity_config", dict, {}))
    ignored = _Targets(field(settings, "ignore", list, []))
    named_groups = field(settings, "config_groups", dict, {})
    groups = [
        (_Targets(field(group, "targets", list, [])), group)
        for group in (field(named_groups, key, dict) for key in reversed(named_groups))
        if group.get("weights")
    ]

    for stored, entry in model.stored.items():
        is_packed = stored.endswith("_packed")
        name = stored.removesuffix("_packed")
        module, has_scale = module_of(name), f"{name}_scale" in model.stored
        if stored in ignored.names or (
            not has_scale and name == stored and module in ignored.names
        ):
            model.plain.add(stored)
        elif entry.kind in WIDE_FLOATS and not is_packed:
            # Until it is compressed, a model keeps its values, and scales for later.
            if name.endswith("weight") and settings.get("format", "dense") == "dense":
                for part in ("scale", "zero_point", "global_scale", "g_idx"):
                    model.claim_if_stored(f"{name}_{part}")
        elif has_scale or stored.endswith("weight_packed"):
            scores = [targets.closeness(module) for targets, _ in groups]
            best = max(scores, default=0)
            candidates = [group for (_, group), n in zip(groups, scores, strict=True) if n == best]
            with decoding(name):
                _define_by_any(model, name, candidates)
