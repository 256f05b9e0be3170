"""Pairs an ONNX model's tensors by the nodes that use them, and only then by their own names."""

import re
from collections import Counter

from ..formats.onnx.model import OnnxModel, Role
from .plan import VOCABULARY, Item, Plan, reprefixer
from .steps import TRANSPOSE

_POSITION_TABLE = re.compile(r"inv_freq|(cos|sin)_cache")


def _item(name: str, role: Role | None) -> Item:
    if role is None:
        return Item(name)
    return Item(name, (TRANSPOSE,) if role.transposed else (), role.product)


def _first_role(model: OnnxModel, name: str) -> Role | None:
    return max(model._roles[name], key=lambda role: bool(role.name), default=None)


def non_weights(model: OnnxModel) -> set[str]:
    """The scalars, shapes, masks and tables of positions that a graph computes with."""
    found = set()
    for name, entry in model._entries.items():
        is_number = entry.size <= 1 or (entry.dtype.kind in "biu" and not entry.scheme)
        # An exporter works out what does not depend on the input, in the shape of a batch.
        is_folded = name in model._constants or ("." not in name and len(entry.shape) > 2)
        is_multiplied = any(role.product for role in model._roles[name])
        if is_number or (is_folded and not is_multiplied) or _POSITION_TABLE.search(name):
            found.add(name)
    return found


def meanings(model: OnnxModel) -> dict[str, str]:
    """Each tensor's name, under the parameter that it stands for if the graph says so."""
    ignored = non_weights(model)
    roles = {name: _first_role(model, name) for name in model if name not in ignored}
    counts = Counter(role.name for role in roles.values() if role)
    known = {name: r.name for name, r in roles.items() if r and r.name and counts[r.name] == 1}
    return {known.get(name, name): name for name in model}


def _link_by_node(plan: Plan, model: OnnxModel) -> None:
    uses = dict.fromkeys((name, role) for name in model for role in model._roles[name] if role.name)
    rename = reprefixer(dict.fromkeys(role.name for _, role in uses), plan.original)
    pairs = []
    for name, role in uses:
        target, size = rename(role.name), plan.port[name].size
        # A layer also adds and multiplies by constants, such as a norm's epsilon.
        if target in plan.original:
            may_differ = role.product or (VOCABULARY.search(target) and size > 1)
            if may_differ or size == plan.original[target].size:
                pairs.append((_item(name, role), target))
    plan.add_wholes(pairs)
    items = {rename(role.name): _item(name, role) for name, role in uses if name not in plan.added}
    plan.add_fusions(items, {name: name for name in plan.original})


def _link_by_name(plan: Plan, model: OnnxModel) -> None:
    owners = {alias: name for name in model for alias in model._aliases[name]}
    rename = reprefixer(owners, plan.original)
    items = {rename(alias): _item(name, _first_role(model, name)) for alias, name in owners.items()}
    plan.add_by_key(items, {n: n for n in plan.original if n not in plan.linked_original})


def link(plan: Plan, model: OnnxModel) -> dict[str, Item]:
    """Returns every tensor, under what it stands for."""
    plan.added = non_weights(model)
    _link_by_node(plan, model)
    _link_by_name(plan, model)
    return {key: _item(name, _first_role(model, name)) for key, name in meanings(model).items()}
