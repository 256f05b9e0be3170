"""An ONNX model as a checkpoint, which also knows what its graph does with each tensor."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from ...checkpoint import Checkpoint
from ...contents import Contents
from . import quantized
from .graph import Graph, Node
from .tensors import TensorReader

_KEEPING_WEIGHTS = frozenset(
    {"Identity", "Cast", "Transpose", "QuantizeLinear", "DequantizeLinear"}
)
_PRODUCT = re.compile(r"MatMul|Gemm|Conv")
_NORM_OR_CONV = re.compile(
    r"Conv(Integer|Transpose)?|(Layer|Batch|Group|Instance|RMS|SimplifiedLayer)Normalization"
)
# In torch's order. The first input is the data.
_PARAMETERS = (None, "weight", "bias", "running_mean", "running_var")


class Role(NamedTuple):
    """One use of a tensor as a layer's parameter."""

    name: str  # the parameter's in the exported module, or empty if the graph does not say
    product: str  # "MatMul", "Gemm" or "Conv" for the weight of one, and otherwise empty
    transposed: bool  # from the shape (out, in) of a linear layer


def _parameter(node: Node, position: int) -> str | None:
    if node.op == "Add" or (node.op, position) in (("Gemm", 2), ("MatMulNBits", 5)):
        return "bias"
    if _NORM_OR_CONV.fullmatch(node.op):
        return _PARAMETERS[position] if position < len(_PARAMETERS) else None
    if _PRODUCT.search(node.op):
        return "weight" if position == (3 if node.op == "QLinearMatMul" else 1) else None
    return "weight" if node.op == "Mul" or (node.op.startswith("Gather") and not position) else None


def _module(node: Node) -> str:
    """From either of torch's exporters: a list of scopes, or a name such as /layers.0/mlp/Gemm."""
    for entry in getattr(node.proto, "metadata_props", ()):
        if entry.key == "pkg.torch.onnx.name_scopes":
            return "".join(re.findall(r"'([^']*)'", str(entry.value))[-2:-1])
    name = str(node.proto.name)
    scopes = name.split("/")[1:-1] if name.startswith("/") else []
    # The members of a Sequential repeat its name: /layer1/layer1.0/conv1.
    kept = [a for a, b in zip(scopes, [*scopes[1:], ""], strict=False) if not b.startswith(f"{a}.")]
    return ".".join(kept)


class OnnxModel(Checkpoint):
    def __init__(self, graph: Graph, raw: bool, metadata: dict[str, Any]) -> None:
        listed = {n: (n, e) for n, e in graph.stored.items()} if raw else quantized.decode(graph)
        super().__init__({name: entry for name, (_, entry) in listed.items()}, metadata)
        self._roles = {name: list(_roles(graph, stored)) for name, (stored, _) in listed.items()}
        # An exporter stores equal parameters once, and has Identity nodes give their other names.
        self._aliases = {
            name: [
                name,
                *(u.node.output for u in graph.uses.get(stored, ()) if u.node.op == "Identity"),
            ]
            for name, (stored, _) in listed.items()
        }
        # Those that a Constant node holds.
        self._constants = {
            name for name, (stored, _) in listed.items() if stored in graph.producers
        }


def _module_by_bias(graph: Graph, node: Node) -> str:
    """A nameless matrix belongs to the layer whose bias is added to the product."""
    adding = [use.node for use, _ in graph.uses_through(node.output, frozenset({"Cast", "Mul"}))]
    inputs = [
        name for add in (node, *adding) if add is node or add.op == "Add" for name in add.inputs
    ]
    biases = [name for name in inputs if name in graph.stored and name.endswith(".bias")]
    return biases[0].removesuffix(".bias") if len(biases) == 1 else ""


def _roles(graph: Graph, name: str) -> Iterator[Role]:
    for (node, position), transposed in graph.uses_through(name, _KEEPING_WEIGHTS):
        if parameter := _parameter(node, position):
            product = _PRODUCT.search(node.op) if parameter == "weight" else None
            module = _module(node) or (_module_by_bias(graph, node) if product else "")
            if product and product[0] != "Conv":
                transposed ^= not node.integer("transB", 0)
            yield Role(
                module and f"{module}.{parameter}", product[0] if product else "", transposed
            )


def read_model(model: Any, contents: Contents) -> Checkpoint:
    if not model.HasField("graph"):
        raise ValueError("the file is not an ONNX model: it has no graph")
    graph = Graph(model, TensorReader(contents))
    metadata = {
        **graph.strings,
        **{str(entry.key): entry.value for entry in model.metadata_props},
        "producer": f"{model.producer_name} {model.producer_version}".strip(),
        "opsets": {str(opset.domain): opset.version for opset in model.opset_import},
    }
    return OnnxModel(graph, contents.request.raw, metadata)
