"""compressed-tensors, which llm-compressor writes and vLLM reads."""

import functools
import math
import re
from collections.abc import Callable, Collection, Mapping
from typing import Any, NamedTuple

import numpy as np

from ... import _core
from ..._core import Tensor
from ..._quant.layouts import packed_codes, packed_zero_point
from ..._quant.schemes import SCHEMES, Scheme, find_scheme
from ..._quant.tensor import QuantizedTensor
from ..checkpoint import Entry
from ..json_files import field, is_counts
from ..linear_layers import output_head
from ..scales import could_be_codes, is_scale
from .model import E8M0, FLOAT8, WIDE_FLOATS, Model, decoding, module_of
from .settings import Patterns, check_keys

# The schemes that are written, and the format of each.
WRITTEN = {
    SCHEMES[key]: name
    for name, keys in {
        "float-quantized": ("fp8", "fp8_channel", "fp8_block"),
        # vLLM takes "int-quantized" only together with activations of 8 bits.
        "pack-quantized": ("int8_channel", "int8_group", "int4_channel", "int4_group"),
        "nvfp4-pack-quantized": ("nvfp4",),
        "mxfp4-pack-quantized": ("mxfp4",),
        "mxfp8-quantized": ("mxfp8",),
    }.items()
    for key in keys
}
_FORMATS = {"dense", "mixed-precision", "naive-quantized", "int-quantized", *WRITTEN.values()}
_PART_SUFFIXES = ("_packed", "_scale", "_zero_point", "_global_scale", "_shape", "_g_idx")


# ---- Reading ----


class _Targets:
    """Names of modules, patterns after "re:", and names of classes."""

    def __init__(self, targets: list[Any], patterns: Patterns) -> None:
        if any(type(target) is not str for target in targets):
            raise ValueError("targets and ignore must be lists of strings")
        self.names = set(targets)
        self.patterns = [patterns.add(t[3:]) for t in targets if t.startswith("re:")]
        self.matches = patterns.matches

    def closeness(self, module: str) -> int:
        """How specifically the module is named. A file does not record a module's class."""
        if module in self.names:
            return 3
        if any(self.matches(pattern, module) for pattern in self.patterns):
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
    model.can_be_copied &= not is_reordered  # compressed-tensors 0.21 rejects such settings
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
        zeros = model.claim_if_stored(f"{name}_zero_point")  # early versions stored them too
        if zeros and _core.from_literal(zeros.read(), _core.float32).numpy().any():
            raise ValueError("it has zero points, but its config group is symmetric")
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


def _define_by_any(model: Model, name: str, groups: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Defines a weight by the groups that its parts fit, which must agree on its values."""
    claimed, model.claimed = model.claimed, set()
    fitting, errors, readings = [], [], set()
    for group in groups:
        try:
            _define(model, name, group)
        except ValueError as error:
            errors.append(error)
        else:
            fitting.append(group)
            claimed |= model.claimed
            t: Any = model.weights.get(f"{name}_packed", model.weights.get(name))
            t = t[1].read() if len(groups) > 1 else None
            readings.add(None if t is None else (t.dtype, t.shape, t.scale.shape, t.block))
        model.claimed = set()
    model.claimed = claimed
    if not fitting:
        raise errors[0] if errors else ValueError("no config group quantizes weights")
    if len(readings) > 1:
        raise ValueError("it fits several config groups, and the targets do not say which")
    return fitting


def _checked_groups(settings: dict[str, Any]) -> dict[str, dict[str, Any]]:
    """Those that quantize weights."""
    check_keys(settings, "config_groups format quantization_status sparsity_config")
    _check_format(settings)
    _check_format(field(settings, "sparsity_config", dict, {}))
    named = field(settings, "config_groups", dict, {})
    for key in named:
        check_keys(group := field(named, key, dict), "targets weights format")
        _check_format(group)
        check_keys(
            field(group, "weights", dict, {}),
            "num_bits type symmetric group_size strategy block_structure zp_dtype",
            actorder=(False, True, "weight", "static", "group", "dynamic"),
            dynamic=(False,),
        )
    return {key: group for key, group in named.items() if group.get("weights")}


def gather(model: Model, settings: dict[str, Any]) -> None:
    groups = _checked_groups(settings)
    ignored = _Targets(field(settings, "ignore", list, []), model.patterns)
    targets = {
        key: _Targets(field(group, "targets", list, []), model.patterns)
        for key, group in groups.items()
    }
    model.can_be_copied = True
    quantized = []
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
                    if f"{name}_{part}" in model.stored:
                        model.skip(f"{name}_{part}")
        elif has_scale or stored.endswith("weight_packed"):
            quantized.append(name)

    scores = {
        name: {k: t.closeness(module_of(name)) for k, t in targets.items()} for name in quantized
    }
    # transformers renames some modules, and the targets may then be in its terms.
    lost = [key for key in groups if not any(score[key] for score in scores.values())]
    found: set[int] = set()
    for name, score in scores.items():
        best = max(score.values(), default=0)
        keys = [key for key in groups if score[key] == best or (best < 2 and key in lost)]
        with decoding(name):
            if ignored.closeness(module_of(name)) > 1:
                raise ValueError("it is quantized, but the setting 'ignore' names it")
            found.update(map(id, _define_by_any(model, name, [groups[key] for key in keys])))
    if quantized:
        model.require_used([key for key in lost if id(groups[key]) not in found], [None])


# ---- Writing ----


class _Group(NamedTuple):
    """What the weights of one config group share."""

    scheme: Scheme
    # A weight that was read from a checkpoint may have another block than its scheme's.
    block: int | tuple[int, ...] | None
    symmetric: bool

    def settings(self) -> dict[str, Any]:
        scheme = self.scheme
        weights: dict[str, object] = {
            "type": "float" if scheme.dtype.kind == "f" else "int",
            "num_bits": scheme.bits,
            "symmetric": self.symmetric,
            "dynamic": False,
        }
        if isinstance(self.block, tuple):
            weights.update(strategy="block", block_structure=list(self.block))
        elif self.block:
            strategy = "tensor_group" if scheme.global_scale else "group"
            weights.update(strategy=strategy, group_size=self.block)
        else:
            weights.update(strategy="channel" if scheme.block == "row" else "tensor")
        if scheme.scales:
            weights["scale_dtype"] = f"torch.{'uint8' if scheme.scales in E8M0 else scheme.scales}"
        return {"format": WRITTEN[scheme], "weights": weights}

    def scale_shape(self, rows: int, columns: int) -> tuple[int, ...]:
        if isinstance(self.block, tuple):
            return -(-rows // self.block[0]), -(-columns // self.block[1])
        if self.block:
            return rows, columns // self.block
        return (rows, 1) if self.scheme.block == "row" else (1,)


def _group_of(name: str, shape: tuple[int, ...], t: Any) -> _Group:
    """Raises ValueError with the reason, unless a weight like `t` can be stored."""
    scheme = t._storage.scheme
    if scheme not in WRITTEN:
        names = ", ".join(row.name for row in WRITTEN)
        raise ValueError(f"it is quantized as {t.scheme}, and not as compressed-tensors' {names}")
    if len(shape) != 2 or name.endswith(_PART_SUFFIXES):
        raise ValueError(f"compressed-tensors stores weight matrices, and its shape is {shape}")
    block = None if isinstance(scheme.block, str) else scheme.block
    axis = 1 if isinstance(block, int) else 0 if scheme.block == "row" else None
    if (t.axis != axis and t.scale.size > 1) or type(t.block) is not type(block):
        raise ValueError(f"its scales do not run as those of compressed-tensors' {t.scheme}")
    scales = (scheme.scales,) if scheme.scales else WIDE_FLOATS
    if t.dtype is not scheme.dtype or t.scale.dtype.name not in scales:
        raise ValueError(f"its {t.scheme} has {t.dtype} codes and {t.scale.dtype} scales")
    if scheme.scales and t.block != block:
        raise ValueError(f"its {t.scheme} has blocks of {t.block}, not {block}")
    if scheme.global_scale and (t.global_scale is None or t.global_scale.size != 1):
        raise ValueError("its scales are not divided by a global one, as compressed-tensors' are")
    if t.groups is not None:
        raise ValueError("its groups are reordered, which compressed-tensors no longer loads")
    if isinstance(t.block, int) and shape[1] % t.block:
        raise ValueError(f"its rows of {shape[1]} are not whole groups of {t.block}")
    symmetric = not t.zero_point.numpy().any()
    if not symmetric and "f" in (t.dtype.kind, t.zero_point.dtype.kind):
        raise ValueError("only integer codes can have zero points, and those integers")
    return _Group(scheme, t.block, symmetric)


def _parts(shape: tuple[int, ...], group: _Group, scales: str, read: Any) -> dict[str, Entry]:
    """The tensors that store a weight, by the suffix that each adds to its name."""

    def part(shape: tuple[int, ...], dtype: object, make: Callable[[Any], object]) -> Entry:
        def read_part() -> Tensor:
            return _core.from_bytes(_core.row_major(_core.as_tensor(make(read()))), dtype, shape)

        dtype = _core.dtype(dtype)
        return Entry(shape, dtype, read_part, math.prod(shape) * dtype.itemsize)

    (rows, columns), scheme, counts = shape, group.scheme, group.scale_shape(*shape)
    parts = {"_scale": part(counts, "uint8" if scales in E8M0 else scales, lambda t: t.scale)}
    if scheme.dtype.kind == "i":
        words = rows, -(-columns * scheme.bits // 32)
        parts["_packed"] = part(words, "int32", lambda t: packed_codes(t, "packed"))
        parts["_shape"] = part((2,), "int64", lambda t: np.array(t.shape, np.int64))
    elif scheme.bits == 4:
        parts["_packed"] = part((rows, columns // 2), "uint8", lambda t: packed_codes(t, "fp4"))
    else:
        parts[""] = part(shape, scheme.dtype, lambda t: t.data)
    if not group.symmetric:
        words = -(-rows * scheme.bits // 32), counts[1]
        parts["_zero_point"] = part(words, "int32", packed_zero_point)
    if scheme.global_scale:
        parts["_global_scale"] = part((1,), "float32", lambda t: np.float32(t.global_scale.item()))
    return parts


def _under_any_prefix(
    modules: list[str], others: list[str], whole_parts: bool = False
) -> list[str]:
    """Patterns that find modules after transformers has moved them, and find none of the others.

    A module is known by its name from its layer's number on. With `whole_parts`, a word that none
    of the others has, such as "vision_tower" or "lm_head", stands for all that lies under it.
    """
    words = {word for other in others for word in other.split(".")}
    endings = {_ending(other) for other in others}
    patterns = []
    for module in modules:
        own = [word for word in module.split(".") if word not in words and not word.isdigit()]
        if whole_parts and own:
            # In some models transformers calls a stored "gate" a "router".
            renamed = {"router"} - words if own[-1] == "gate" else ()
            patterns += [rf"re:(.*\.)?{re.escape(w)}(\..*)?$" for w in (own[0], own[-1], *renamed)]
        elif (ending := _ending(module)) and ending not in endings:
            patterns.append(rf"re:(.*\.)?{re.escape(ending)}$")
    return list(dict.fromkeys(patterns))


def _ending(module: str) -> str | None:
    found = re.search(r"[^.]+\.\d+\..*", module)
    return found[0] if found else None


class Writer:
    """Plans how some tensors are stored. Making one refuses a quantized weight that cannot be."""

    def __init__(self, entries: Mapping[str, Entry]) -> None:
        self._entries = entries
        self._groups: dict[_Group, list[str]] = {}
        # The parts of a weight are written in a row, so it is made once and then dropped.
        self._latest = functools.lru_cache(1)(lambda name: entries[name].read())
        # The stored tensors of each entry.
        self.stored = [self._stored(name, entry) for name, entry in entries.items()]

    def _stored(self, name: str, entry: Entry) -> dict[str, Entry]:
        if entry.scheme is None:
            return {name: entry}
        t = entry.read() if entry.like is None else entry.like
        assert isinstance(t, QuantizedTensor)
        try:
            group = _group_of(name, entry.shape, t)
        except ValueError as cause:
            raise ValueError(
                f"a model folder cannot hold {name!r}: {cause}; dequantize it to save it"
            ) from None
        for part in (name + suffix for suffix in _PART_SUFFIXES):
            if part in self._entries:
                raise ValueError(f"the name {part!r} is needed for a part of {name!r}")
        self._groups.setdefault(group, []).append(module_of(name))
        assert t.scale is not None
        read = functools.partial(self._latest, name)
        parts = _parts(entry.shape, group, t.scale.dtype.name, read)
        return {name + suffix: part for suffix, part in parts.items()}

    def _ignored(self, head: str, elsewhere: Collection[str]) -> list[str]:
        """The plain layers, and any plain tensor that would be taken for part of a weight."""
        plain = {name: entry for name, entry in self._entries.items() if entry.scheme is None}
        layers = [module_of(n) for n, e in plain.items() if n != module_of(n) and len(e.shape) == 2]
        # A head that shares the embedding's weights is a linear layer too, and is not stored.
        # One that is stored under another name may be "lm_head" once it is loaded.
        heads = [name for name in (head, "lm_head") if f"{name}.weight" not in self._entries]
        layers += [*elsewhere, *dict.fromkeys(heads)]
        quantized = [module for modules in self._groups.values() for module in modules]
        layers = [layer for layer in layers if layer not in quantized]
        parts = [name for name, entry in plain.items() if could_be_codes(entry) or is_scale(name)]
        return [*layers, *parts, *_under_any_prefix(layers, quantized, whole_parts=True)]

    def section(
        self, config: Mapping[str, Any], elsewhere: Collection[str]
    ) -> dict[str, Any] | None:
        """The quantization_config, for a model whose config.json is otherwise `config`.

        `elsewhere` names plain layers that the model has in other files.
        """
        if not self._groups:
            return None
        groups = {}
        for number, (group, modules) in enumerate(self._groups.items()):
            all_linear = len(self._groups) == 1 and not any("embed" in name for name in modules)
            others = [m for other, ms in self._groups.items() if other != group for m in ms]
            targets = ["Linear"] if all_linear else [*modules, *_under_any_prefix(modules, others)]
            groups[f"group_{number}"] = {"targets": targets, **group.settings()}
        formats = {WRITTEN[group.scheme] for group in self._groups}
        return {
            "quant_method": "compressed-tensors",
            "format": formats.pop() if len(formats) == 1 else "mixed-precision",
            "quantization_status": "compressed",
            "config_groups": groups,
            "ignore": self._ignored(output_head(config), elsewhere),
        }
