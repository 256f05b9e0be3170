"""Tells which of two models is the port, and has its format's rules link the two."""

import re
from collections.abc import Mapping

import numpy as np

from ..checkpoint import Checkpoint
from ..formats.onnx.model import OnnxModel
from . import content, gguf, onnx
from .plan import VOCABULARY, Item, Plan, matrix_group, reprefixer
from .samples import sample

# What a model of torch's stores besides its weights, and an exporter works out again.
_BUFFER = re.compile(r"(position_ids|token_type_ids|inv_freq|masked_bias|num_batches_tracked)$")
# A name such as "logits" means something, and is no parameter's that a converter would change.
_WORD = re.compile(r"[A-Za-z_]+")


def _kind(model: Checkpoint) -> str:
    if isinstance(model, OnnxModel):
        return "ONNX"
    return "GGUF" if gguf.ARCHITECTURE in model.metadata else ""


def _share_most_names(a: Checkpoint, b: Checkpoint) -> bool:
    return 2 * sum(name in b for name in a) > min(len(a), len(b))


def _is_buffer(name: str, rank: int) -> bool:
    is_causal_mask = rank == 4 and name.endswith(".bias")
    return is_causal_mask or bool(_BUFFER.search(name))


def _link_tied(plan: Plan, items: Mapping[str, Item]) -> None:
    """One side may store a head that shares the embedding's weights, where the other does not."""
    tables = [link for link in plan.links if VOCABULARY.search(link.original)]
    if not tables:
        return
    table = tables[0]
    wanted = plan.original[table.original]
    shapes = wanted.shape, plan.shape_of(table.port)
    for key, item in items.items():
        is_head = VOCABULARY.search(key) or (item.group == "MatMul" and "." not in key)
        if is_head and item.name not in plan.linked_port and plan.shape_of(item) in shapes:
            plan.add_wholes([(item, table.original)], "tied")
    for name, entry in plan.original.items():
        fits = (
            name not in plan.linked_original
            and VOCABULARY.search(name)
            and entry.shape == wanted.shape
        )
        if fits and np.array_equal(sample(entry.read()), sample(wanted.read())):
            plan.add(table._replace(original=name, note="tied"))


def _link_by_name(plan: Plan, keys: Mapping[str, str], names: Mapping[str, str]) -> dict[str, Item]:
    rename = reprefixer(keys, names)
    items: dict[str, Item] = {}
    for key, name in sorted(keys.items(), key=lambda pair: pair[0] not in names):
        new = rename(key)
        items[key if new in items else new] = Item(
            name, (), matrix_group(name, plan.port[name].shape)
        )
    plan.add_by_key(items, names)
    return items


def make_plan(actual: Checkpoint, expected: Checkpoint, trusts_names: bool) -> tuple[Plan, bool]:
    """Also says whether `actual` is the port."""
    kinds = _kind(actual), _kind(expected)
    if "GGUF" in kinds and _share_most_names(actual, expected):
        kinds = "", ""
    if set(kinds) == {"GGUF", "ONNX"}:
        raise ValueError(
            "a GGUF file cannot be matched with an ONNX model; match each with the original"
        )
    is_forward = bool(kinds[0] or not kinds[1])
    port, original = (actual, expected) if is_forward else (expected, actual)
    plan, names = Plan(port._entries, original._entries), {name: name for name in original}
    if kinds.count("GGUF") == 1:
        gguf.link(plan, port.metadata)
        _link_tied(plan, {name: Item(name) for name in port})
    else:
        if isinstance(port, OnnxModel) and isinstance(original, OnnxModel):
            plan.added, plan.dropped = onnx.non_weights(port), onnx.non_weights(original)
            names = onnx.meanings(original)
            items = _link_by_name(plan, onnx.meanings(port), names)
        elif isinstance(port, OnnxModel):
            items = onnx.link(plan, port)
        else:
            items = _link_by_name(plan, {name: name for name in port}, names)
        if any(kinds) or not trusts_names:
            content.link(plan, items, names)
        elif not _share_most_names(actual, expected):
            content.link(plan, {k: i for k, i in items.items() if not _WORD.fullmatch(k)}, names)
        _link_tied(plan, items)
    if any(kinds):
        plan.dropped.update(n for n, e in plan.original.items() if _is_buffer(n, len(e.shape)))
    return plan, is_forward
