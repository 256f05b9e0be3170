"""Joins stored codes with the scales that the graph gives them, and refuses all other codes."""

import re
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from .... import _core
from ...._core import Tensor
from ...._quant.layouts import planar_tensor
from ...._quant.schemes import find_scheme
from ...._quant.storage import reshaped
from ...._quant.tensor import QuantizedTensor, axis_and_block, wrap
from ...checkpoint import Entry
from .graph import Graph, Node, Use

# What onnxruntime's tools add to the name of a weight.
_SUFFIX = re.compile(r"(_quantized|(_DQ)?_Q[248])$")
_QUANTIZED_OP = re.compile(r"^Q[A-Z]|[Qq]uant|Integer|Bnb|NBits|Fp[48]|Float8")
# Codes stay codes through these.
_KEEPING_CODES = frozenset(
    (
        *("Identity", "Cast", "Sub", "Gather", "Slice", "Concat", "Transpose"),
        *("Reshape", "Flatten", "Squeeze", "Unsqueeze", "Expand"),
    )
)


class Parts(NamedTuple):
    """The names of what goes with some codes, and how it does."""

    scale: str
    zero_point: str
    axis: int
    block: int = 0
    # Of MatMulNBits, whose codes are bytes of the transposed matrix.
    bits: int = 0
    shape: tuple[int, ...] = ()


def _only_use(graph: Graph, node: Node, op: str) -> Node:
    uses = graph.uses.get(node.output, [])
    if len(uses) != 1 or uses[0].node.op != op:
        raise ValueError(f"the graph does not scale it as onnxruntime's tools do, with a {op}")
    return uses[0].node


def _of_dequantize(graph: Graph, node: Node) -> Parts:
    return Parts(
        node.input(1), node.input(2), node.integer("axis", 1), node.integer("block_size", 0)
    )


def _of_gather(graph: Graph, node: Node) -> Parts | None:
    if not any(use.node.op == "DequantizeLinear" for use in graph.uses.get(node.output, [])):
        return None
    parts = _of_dequantize(graph, _only_use(graph, node, "DequantizeLinear"))
    if parts.scale in graph.stored and graph.stored[parts.scale].size != 1:
        raise ValueError("its scales are for the rows that are gathered, not for the table")
    return parts


def _of_integer_product(graph: Graph, node: Node) -> Parts:
    """The result is cast, and multiplied by the product of the input's scale and the weight's."""
    cast = _only_use(graph, node, "Cast")
    factors = [name for name in _only_use(graph, cast, "Mul").inputs if name != cast.output]
    product = graph.producers.get(factors[0]) if len(factors) == 1 else None
    scales = (
        [n for n in product.inputs if n in graph.stored] if product and product.op == "Mul" else []
    )
    if len(scales) != 1 or (node.op == "ConvInteger" and graph.stored[scales[0]].size != 1):
        raise ValueError("the graph does not tell its scale from that of the layer's input")
    return Parts(scales[0], node.input(3), -1)


def _of_n_bits(graph: Graph, node: Node) -> Parts:
    if node.input(4) or node.integer("weight_prepacked", 0):
        raise ValueError("MatMulNBits is not supported with g_idx or with prepacked weights")
    shape, block = (node.integer("N", 0), node.integer("K", 0)), node.integer("block_size", 0)
    return Parts(node.input(2), node.input(3), -1, block, node.integer("bits", 4), shape)


def _of_block_gather(graph: Graph, node: Node) -> Parts:
    if graph.stored[node.input(0)].dtype.bits != 4:
        raise ValueError("GatherBlockQuantized is supported only for int4 and uint4")
    axis, block = node.integer("quantize_axis", 1), node.integer("block_size", 128)
    return Parts(node.input(2), node.input(3), axis, block)


# By the operation, and the position of the codes among its inputs.
_READERS: dict[tuple[str, int], Callable[[Graph, Node], Parts | None]] = {
    ("DequantizeLinear", 0): _of_dequantize,
    ("Gather", 0): _of_gather,
    ("MatMulInteger", 1): _of_integer_product,
    ("ConvInteger", 1): _of_integer_product,
    ("DynamicQuantizeMatMul", 1): lambda _, node: Parts(node.input(2), node.input(3), -1),
    ("MatMulIntegerToFloat", 1): lambda _, node: Parts(node.input(3), node.input(5), -1),
    ("QLinearMatMul", 3): lambda _, node: Parts(node.input(4), node.input(5), -1),
    ("MatMulNBits", 1): _of_n_bits,
    ("GatherBlockQuantized", 0): _of_block_gather,
}


def _arrays(parts: Parts, codes: Tensor, scale: Tensor, zero: Tensor | None) -> QuantizedTensor:
    zero = _core.scalar_to_tensor(0) if zero is None else zero
    if scale.size == 1 and not parts.block:
        return wrap(codes, scale, zero, None, None)
    return wrap(codes, scale, zero, *axis_and_block(parts.axis, parts.block or None, codes.ndim))


def _n_bits(parts: Parts, codes: Tensor, scale: Tensor, zero: Tensor | None) -> Tensor:
    """Each row is padded to whole blocks, and its packed zero points to whole bytes."""
    scheme, (rows, columns), bits = find_scheme(f"onnx_int{parts.bits}"), parts.shape, parts.bits
    if min(rows, columns, parts.block) < 1 or parts.block % 8 or codes.dtype is not _core.uint8:
        raise ValueError(
            f"MatMulNBits cannot have {codes.dtype} blocks of {parts.block} in {parts.shape}"
        )
    counts = rows, -(-columns // parts.block)
    row_bytes = reshaped(codes, (rows, counts[1] * parts.block * bits // 8))
    scale, bias = reshaped(scale, counts), None
    if zero is None:
        zero = _core.scalar_to_tensor(1 << bits - 1)
    elif zero.dtype is _core.uint8:
        padded = rows, -(-counts[1] * bits // 8) * 8 // bits
        zero = _core.from_bytes(zero, scheme.dtype, padded, True)[:, : counts[1]]
    else:  # onnxruntime scales the code and a float zero point separately
        s, z = (
            _core.from_literal(t, _core.float32).numpy() for t in (scale, reshaped(zero, counts))
        )
        with np.errstate(all="ignore"):
            zero, bias = None, -s * z
    return planar_tensor(
        "onnx",
        row_bytes[:, : -(-columns * bits // 8)],
        scale,
        scheme=scheme,
        shape=parts.shape,
        block=parts.block,
        zero_point=zero,
        bias=bias,
    ).T


def _weight(graph: Graph, name: str, parts: Parts) -> Entry:
    for part in (parts.scale, parts.zero_point or parts.scale):
        if part not in graph.stored:
            raise ValueError("the graph computes its scale or zero point, and does not store it")
    codes, scale, zero = (
        graph.stored[name],
        graph.stored[parts.scale],
        graph.stored.get(parts.zero_point),
    )
    if scale.dtype.kind != "f":
        raise ValueError(f"its scale is {scale.dtype}")

    def read() -> Tensor:
        build = _n_bits if parts.shape else _arrays
        return build(parts, codes.read(), scale.read(), None if zero is None else zero.read())

    return Entry.of(read(), read)._replace(check=codes.check)


def _parts_of(graph: Graph, name: str) -> Parts | None:
    found = set()
    for node, position in graph.uses.get(name, ()):
        if (reader := _READERS.get((node.op, position))) and (parts := reader(graph, node)):
            found.add(parts)
    if len(found) > 1:
        raise ValueError("its uses give it different scales")
    return found.pop() if found else None


def _takes_as_codes(entry: Entry, use: Use) -> bool:
    node, position = use
    if node.op in ("QuantizeLinear", "DequantizeLinear"):
        return position == 0  # the others are an activation's scale and zero point
    if entry.size <= 1 or entry.dtype.name in ("bool", "int64"):
        return False
    if _QUANTIZED_OP.search(node.op):
        return True
    is_standard = node.proto.domain in ("", "ai.onnx", "ai.onnx.ml")
    return entry.dtype.bits <= 8 and (node.op in ("Mul", "Div") or not is_standard)


def decode(graph: Graph) -> dict[str, tuple[str, Entry]]:
    """Under each name that is listed, the name of the stored tensor and its entry."""
    weights, claimed = {}, set()
    candidates = [n for n, e in graph.stored.items() if e.dtype.kind in "iu" or e.dtype.bits <= 8]
    name = ""
    try:
        for name in candidates:
            if parts := _parts_of(graph, name):
                weights[name] = _weight(graph, name, parts)
                claimed |= {parts.scale, parts.zero_point}
        for name in candidates:
            uses = (
                ()
                if name in weights or name in claimed
                else graph.uses_through(name, _KEEPING_CODES)
            )
            for use, _ in uses:
                if _takes_as_codes(graph.stored[name], use):
                    raise ValueError(
                        f"it holds codes for {use.node.op!r:.80}, in a way that is not supported"
                    )
    except (ValueError, TypeError, OverflowError) as error:
        raise ValueError(
            f"cannot decode {name!r}: {error}; raw=True lists the stored tensors"
        ) from None

    listed = {}
    for name, entry in graph.stored.items():
        if name in weights:
            short = _SUFFIX.sub("", name)
            listed[name if short in graph.stored or short in listed else short] = (
                name,
                weights[name],
            )
        elif name not in claimed:
            listed[name] = name, entry
    return listed
