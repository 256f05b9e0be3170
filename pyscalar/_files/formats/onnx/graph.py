"""A model's graphs as one: its stored tensors, and the nodes that use each value."""

from __future__ import annotations

from collections import ChainMap, defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from .... import _core
from ...checkpoint import Entry
from ...contents import check_count
from .tensors import STRING, TensorReader

# The attributes of a Constant that are not tensors: their field, and its dtype.
_NUMBERS = {
    "value_float": ("f", "f4"),
    "value_floats": ("floats", "f4"),
    "value_int": ("i", "i8"),
    "value_ints": ("ints", "i8"),
}


class Node(NamedTuple):
    op: str
    inputs: tuple[str, ...]
    output: str  # the first
    proto: Any

    def input(self, position: int) -> str:
        """Its name, which is empty for one that is left out."""
        return self.inputs[position] if position < len(self.inputs) else ""

    def integer(self, name: str, default: int) -> int:
        return next((int(a.i) for a in self.proto.attribute if a.name == name), default)


class Use(NamedTuple):
    node: Node
    position: int


class Graph:
    """A subgraph may reuse another's names. Such a value is named after its graph as well."""

    def __init__(self, model: Any, reader: TensorReader) -> None:
        self.stored: dict[str, Entry] = {}
        self.strings: dict[str, list[str]] = {}
        self.uses: defaultdict[str, list[Use]] = defaultdict(list)
        self.producers: dict[str, Node] = {}
        self._reader = reader
        self._names: set[str] = set()
        self._add_graph(model.graph, ChainMap(), "")
        for function in model.functions:
            self._add_nodes(function.node, ChainMap(), f"{function.name}/")
        check_count(len(self.stored))

    def _define(self, name: str, scope: ChainMap[str, str], prefix: str) -> str:
        if not name:
            return ""
        if not isinstance(name, str) or name in scope.maps[0]:
            raise ValueError(f"the name {name!r:.200} is not text, or one graph defines it twice")
        unique = prefix + name if name in self._names else name
        if unique in self._names:
            unique += f"#{len(self._names)}"
        self._names.add(unique)
        scope[name] = unique
        return unique

    def _add_tensor(self, name: str, proto: Any) -> None:
        if proto.data_type == STRING:
            self.strings[name] = [text.decode(errors="replace") for text in proto.string_data]
        else:
            self.stored[name] = self._reader.entry(proto, name)

    def _add_graph(self, graph: Any, scope: ChainMap[str, str], prefix: str) -> None:
        if not all(
            t.name for t in (*graph.initializer, *(s.values for s in graph.sparse_initializer))
        ):
            raise ValueError("an initializer has no name")
        for tensor in graph.initializer:
            self._add_tensor(self._define(tensor.name, scope, prefix), tensor)
        for sparse in graph.sparse_initializer:
            name = self._define(sparse.values.name, scope, prefix)
            self.stored[name] = self._reader.sparse_entry(sparse, name)
        for value in graph.input:
            if value.name not in scope.maps[0]:
                self._define(value.name, scope, prefix)
        self._add_nodes(graph.node, scope, prefix)

    def _add_constant(self, name: str, attribute: Any) -> None:
        if attribute.ref_attr_name:  # a function's caller gives the value
            return
        if attribute.name == "value":
            self._add_tensor(name, attribute.t)
        elif attribute.name == "sparse_value":
            self.stored[name] = self._reader.sparse_entry(attribute.sparse_tensor, name)
        elif attribute.name in _NUMBERS:
            field, dtype = _NUMBERS[attribute.name]
            self.stored[name] = Entry.of(
                _core.as_tensor(np.array(getattr(attribute, field), dtype))
            )

    def _add_nodes(self, protos: Any, scope: ChainMap[str, str], prefix: str) -> None:
        # Not every writer sorts its nodes, so all outputs are named before any input is looked up.
        outputs = [[self._define(name, scope, prefix) for name in proto.output] for proto in protos]
        for proto, names in zip(protos, outputs, strict=True):
            inputs = tuple(scope.get(name, "") for name in proto.input)
            node = Node(str(proto.op_type), inputs, names[0] if names else "", proto)
            self.producers[node.output] = node
            for position, name in enumerate(inputs):
                if name:
                    self.uses[name].append(Use(node, position))
            for attribute in proto.attribute:
                if node.op == "Constant" and node.output:
                    self._add_constant(node.output, attribute)
                for graph in (attribute.g,) if attribute.HasField("g") else attribute.graphs:
                    inner = f"{prefix}{proto.name or node.op}/{attribute.name}/"
                    self._add_graph(graph, scope.new_child(), inner)

    def uses_through(self, name: str, ops: frozenset[str]) -> Iterator[tuple[Use, bool]]:
        """The uses of a value, or of what these operations make of it as their first input.

        With each comes whether the value has been transposed on the way.
        """
        pending, seen = [(name, False)], {name}
        while pending:
            value, transposed = pending.pop()
            for use in self.uses.get(value, ()):
                if use.position or use.node.op not in ops:
                    yield use, transposed
                elif use.node.output not in seen:
                    seen.add(use.node.output)
                    pending.append((use.node.output, transposed != (use.node.op == "Transpose")))
